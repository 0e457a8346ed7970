"""The speedup from threads on large maps and on a single cell.

python benchmarks/threads.py [DEEP.cool ...] [--threads 2 16] [--repeats 2]

The inputs are a simulated sparse genome of 30,000 bins, a real cell at 100 kb, and any maps that
are named, such as those of deep_simulation.py. Each time is the minimum of --repeats runs.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from common import DATA, time_call

from genome3d import PoissonModel, PopulationModel, SingleCellModel
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import read_contacts
from genome3d.preprocessing import prepare


def list_cases(paths):
    """Yield a label, a map and an estimator type. The first case of a type loads its kernels."""
    genome = make_genome([9000, 7500, 6000, 4500, 3000], random_state=30_000)
    sparse_map = prepare(simulate_counts(genome, counts_per_bin=300))
    cell = read_contacts(DATA / "cells" / "stevens2017_cell1.pairs.gz", resolution="100kb")
    for label, contacts, estimator_type in (
        ("sparse, 30,000 bins", sparse_map, PoissonModel),
        ("sparse, 30,000 bins", sparse_map, PopulationModel),
        ("one cell at 100 kb", cell, SingleCellModel),
    ):
        estimator_type().fit(contacts)
        yield label, contacts, estimator_type
    for path in paths:
        yield path.name, prepare(read_contacts(path)), PopulationModel


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path, nargs="*")
    parser.add_argument("--threads", type=int, nargs="+", default=[os.cpu_count()])
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    print("| Fit | Seconds on one thread", *(f"| Speedup on {n}" for n in options.threads), "|")
    for label, contacts, estimator_type in list_cases(options.maps):
        fits = [estimator_type(n_threads=n).fit_transform for n in (1, *options.threads)]
        results = [time_call(fit, contacts, repeats=options.repeats) for fit in fits]
        serial_coords, serial_seconds = results[0]
        for coords, _ in results:
            np.testing.assert_array_equal(coords, serial_coords)
        speedups = (f"| {serial_seconds / seconds:.2f}" for _, seconds in results[1:])
        name = estimator_type.__name__
        print(f"| `{name}`, {label} | {serial_seconds:.3g}", *speedups, "|", flush=True)


if __name__ == "__main__":
    main()

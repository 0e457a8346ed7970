"""Wall time and peak memory of large fits, each in a process of its own.

python benchmarks/scale.py
"""

import multiprocessing
import pickle
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import DATA, compute_error, time_call

import genome3d
from genome3d._kernels.rows import pair_sum
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import read_contacts
from genome3d.preprocessing import prepare

CHROMOSOME_FRACTIONS = 0.3, 0.25, 0.2, 0.15, 0.1
OTHERS = "MetricMDS", "NonMetricMDS", "MaxLikelihood3D", "ShortestPathMDS", "PopulationModel"


def simulate_map(n_beads, path):
    truth = make_genome(
        [round(fraction * n_beads) for fraction in CHROMOSOME_FRACTIONS], random_state=n_beads
    )
    path.write_bytes(pickle.dumps((truth, simulate_counts(truth, counts_per_bin=300))))


def time_fit(path, method="PoissonModel", exact=False):
    if path.suffix == ".cool":
        truth, contacts = None, prepare(read_contacts(path))
    else:
        with path.open("rb") as file:
            truth, contacts = pickle.load(file)
    if exact:
        pair_sum.MIN_FAR_FIELD_SPEEDUP = np.inf
    model = getattr(genome3d, method)()
    model.fit(simulate_counts(make_genome([1200, 1000]), counts_per_bin=100))  # Loads the kernels.
    _, seconds = time_call(model.fit, contacts, repeats=3 if len(contacts) < 5000 else 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    name = f"`{method}`" + ", exact loop" * exact + ("" if truth else f", {path.stem}")
    print(
        f"| {name} | {len(contacts):,} | {contacts.counts.nnz:,} | {seconds:.3g} | {peak:.2f} | "
        f"{f'{compute_error(truth, model.coords_):.4f}' if truth else ''} |",
        flush=True,
    )


def run_in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(function, *arguments).result()


if __name__ == "__main__":
    print("| Fit | Beads | Non-zeros | Seconds | Peak GiB | Error |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        for size in (8000, 30_000, 250_000):
            file = Path(directory, str(size))
            run_in_new_process(simulate_map, size, file)
            run_in_new_process(time_fit, file)
            if size <= 8000:
                run_in_new_process(time_fit, file, "PoissonModel", True)
        for other in OTHERS:
            run_in_new_process(time_fit, Path(directory, "30000"), other)
        run_in_new_process(time_fit, Path(directory, "250000"), "PopulationModel")
    run_in_new_process(time_fit, DATA / "maps/mouse_chr1_20kb_sparse.cool", "PopulationModel")

"""How the time of the papers' five methods grows with the non-zeros, beside an earlier version.

python benchmarks/growth.py [--earlier CHECKOUT] [--sizes 4000 10000 40000] [--counts-per-bin 1000]
    [--methods ShortestPathMDS]

The input is a simulated genome with biases, after `prepare`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import ROOT, time_call
from scipy import sparse

import genome3d
from genome3d.datasets import make_genome, simulate_counts
from genome3d.metrics import dscc
from genome3d.preprocessing import prepare

METHODS = "PoissonModel", "MetricMDS", "NonMetricMDS", "MaxLikelihood3D", "ShortestPathMDS"


def simulate_map(n_bins, counts_per_bin, path):
    rng = np.random.default_rng(n_bins + 1)
    lengths = [round(fraction * n_bins) for fraction in (0.35, 0.3, 0.2, 0.15)]
    truth = make_genome(lengths, random_state=rng)
    bias = rng.uniform(0.6, 1, len(truth))
    contacts = prepare(
        simulate_counts(truth, counts_per_bin=counts_per_bin, bias=bias, random_state=rng)
    )
    counts = contacts.counts
    parts = {"data": counts.data, "indices": counts.indices, "indptr": counts.indptr}
    np.savez(path, lengths=lengths, bias=contacts.bias, **parts)


def load_map(path):
    saved = np.load(path)
    parts = (saved["data"], saved["indices"], saved["indptr"])
    shape = saved["bias"].shape * 2
    return genome3d.ContactMap(sparse.csr_array(parts, shape), saved["lengths"], bias=saved["bias"])


def time_methods(names, paths):
    maps = [load_map(path) for path in paths]
    print("| Seconds (dSCC) for", *(f"| {contacts.counts.nnz:,}" for contacts in maps), "| Power |")
    for name in names:
        model = getattr(genome3d, name)().fit(maps[0])  # Loads the kernels.
        measurements = [
            (time_call(model.fit, contacts)[1], dscc(contacts, model.coords_)) for contacts in maps
        ]
        sizes = [contacts.counts.nnz for contacts in maps]
        power = np.polyfit(np.log(sizes), np.log(np.array(measurements)[:, 0]), 1)[0]
        columns = (f"| {seconds:.2g} ({score:.4f})" for seconds, score in measurements)
        print(f"| `{name}`", *columns, f"| {power:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[4000, 10_000, 40_000])
    parser.add_argument("--counts-per-bin", type=float, default=1000)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--maps", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.maps:
        return time_methods(options.methods, options.maps)
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{size}.npz") for size in options.sizes]
        for size, path in zip(options.sizes, paths, strict=True):
            simulate_map(size, options.counts_per_bin, path)
        for checkout in filter(None, [ROOT, options.earlier]):
            environment = os.environ | {"PYTHONPATH": str(checkout)}
            subprocess.run(
                [sys.executable, __file__, "--methods", *options.methods, "--maps", *paths],
                env=environment,
                check=True,
            )


if __name__ == "__main__":
    main()

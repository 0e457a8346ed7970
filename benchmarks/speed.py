"""Wall time against other implementations in one run, and of the command as a whole process.

python benchmarks/speed.py [--pastis PYTHON]    # an interpreter that has pastis 0.4.0
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, SHARED, compute_error, draw_counts, read_yeast, time_call
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from sklearn.manifold import MDS
from sklearn.model_selection import KFold

from genome3d import ContactMap, PoissonModel
from genome3d.bins import chromosome_codes
from genome3d.datasets import make_genome, simulate_counts

MAX_BEADS_FOR_MDS = 2000  # Larger maps also get fewer repeats.
MAX_BEADS_FOR_PASTIS = 1000
REFERENCE_METHOD = "`PoissonModel`"  # The denominator of the time ratios.

PASTIS_SCRIPT = """
import time, numpy as np
from pastis.optimization.pastis_algorithms import pastis_poisson
start_time = time.perf_counter()
coords, _ = pastis_poisson(
    ["counts.npy"], "lengths.bed", ploidy=1, outdir="out", alpha=-3.0,
    normalize=False, filter_threshold=0, verbose=False, print_freq=None,
)
np.savez("result.npz", coords=coords, seconds=time.perf_counter() - start_time)
"""


def fit_shortest_path_mds(counts, init):
    edge_lengths = sparse.csr_array(counts)
    edge_lengths.data **= -1 / 3
    model = MDS(3, metric="precomputed", init=init, n_init=1, random_state=0)
    return model.fit_transform(shortest_path(edge_lengths, directed=False))


def run_pastis(python, counts, truth):
    """Return the coordinates and the seconds of PASTIS, run by the interpreter `python`."""
    with tempfile.TemporaryDirectory() as directory:
        np.save(Path(directory, "counts.npy"), np.triu(counts))
        bins = truth.bins.assign(id=range(len(truth)))
        bins.to_csv(Path(directory, "lengths.bed"), sep="\t", header=False, index=False)
        command = [python, "-W", "ignore", "-c", PASTIS_SCRIPT]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        with np.load(Path(directory, "result.npz")) as result:
            return result["coords"], float(result["seconds"])


def time_methods(truth, counts, fit_prototype, pastis_python):
    """Return the coordinates and the seconds of each method, by its label."""
    is_small = len(truth) < MAX_BEADS_FOR_MDS
    contacts = ContactMap(counts, bins=truth.bins)
    results = {}
    for label, n_threads, X in (
        (REFERENCE_METHOD, None, contacts),
        ("the same, one thread", 1, contacts),
        ("the same, from a dense array", None, counts),
    ):
        model = PoissonModel(n_threads=n_threads)
        results[label] = time_call(model.fit_transform, X, repeats=5 if is_small else 2)
    chains = chromosome_codes(truth.bins)
    results["prototype"] = time_call(fit_prototype, counts, chains, repeats=2 if is_small else 1)
    if is_small:
        for init in ("random", "classical_mds"):
            label = f"shortest paths + `sklearn.manifold.MDS`, {init} initialization"
            results[label] = time_call(fit_shortest_path_mds, counts, init)
    if pastis_python and len(truth) < MAX_BEADS_FOR_PASTIS:
        results["`pastis_poisson`"] = run_pastis(pastis_python, counts, truth)
    return results


def compare_methods(pastis_python):
    fit_prototype = runpy.run_path(str(SHARED / "prototype.py"))["fit"]
    cases = [
        (truth, draw_counts(truth.coords, beta=0.1)) for truth in (read_yeast(350), read_yeast())
    ]
    large_genome = make_genome([2500, 2200, 1800, 1500], random_state=11)
    cases.append((large_genome, np.asarray(simulate_counts(large_genome, counts_per_bin=300))))
    print("| Beads | Method | Seconds | Error | Times ours |\n|---|---|---|---|---|")
    for truth, counts in cases:
        results = time_methods(truth, counts, fit_prototype, pastis_python)
        _, reference_seconds = results[REFERENCE_METHOD]
        for label, (coords, seconds) in results.items():
            ratio = seconds / reference_seconds
            fit_error = compute_error(truth, coords)
            print(f"| {len(truth):,} | {label} | {seconds:.3g} | {fit_error:.4f} | {ratio:.1f} |")


def time_cross_validation_fold():
    counts = draw_counts(read_yeast().coords, beta=0.1)
    train, test = next(KFold(3, shuffle=True, random_state=0).split(counts))
    model = PoissonModel()
    test_rows = counts[np.ix_(test, train)]
    for method, X in (
        (model.fit, counts[np.ix_(train, train)]),
        (model.transform, test_rows),
        (model.score, test_rows),
    ):
        _, seconds = time_call(method, X, repeats=3)
        print(f"One fold of 1,216 beads, {method.__name__}: {seconds:.3f} s")


def run_command(directory, arguments):
    """Run genome3d in `directory`, which also holds its kernel cache."""
    environment = os.environ | {"NUMBA_CACHE_DIR": directory}
    command = [sys.executable, "-m", "genome3d", *map(str, arguments)]
    subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)


def time_commands():
    gm06990 = sorted((DATA / "gm06990" / "hindiii_yaffe_tanay").glob("*.gz"))
    fly = DATA / "genomes" / "drosophila_genome_100kb_1Mb_dm6.mcool"
    commands = {
        "demo": ["demo"],
        "--help": ["--help"],
        f"3dmax on {len(gm06990)} files": ["fit", *gm06990, "--method", "3dmax", "-o", "out"],
        "fly at 100 kb": ["fit", fly, "--resolution", "100kb", "-o", "fly.tsv"],
    }
    with tempfile.TemporaryDirectory() as directory:
        _, seconds = time_call(run_command, directory, ["demo"])
        print(f"demo, first run: {seconds:.2f} s")
        for label, arguments in commands.items():
            _, seconds = time_call(run_command, directory, arguments, repeats=4)
            print(f"{label}: {seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pastis", metavar="PYTHON")
    compare_methods(parser.parse_args().pastis)
    time_cross_validation_fold()
    time_commands()

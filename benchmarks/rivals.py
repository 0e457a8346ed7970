"""The default beside PHi-C2, HIPPS-DIMES and an earlier version, each on one thread.

python benchmarks/rivals.py [--phic PROGRAM] [--hipps PYTHON SCRIPT] [--earlier CHECKOUT]

The rivals get our balanced map, with their default settings. Times are CPU seconds; theirs
include starting the program.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import DATA, ROOT
from microscopy import read_imaging_sets

from genome3d import PopulationModel
from genome3d.preprocessing import prepare

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
TIMING = """
import sys, time
from genome3d import PopulationModel
from genome3d.io import read_contacts
from genome3d.preprocessing import prepare
raw, times = read_contacts(sys.argv[1], resolution=sys.argv[2]), []
for _ in range(3):
    began = time.perf_counter()
    model = PopulationModel().fit(prepare(raw))
    times.append(time.perf_counter() - began)
print(f"{model.structure_.placed.sum()} bins, {min(times):.3f} s")
"""
TIMED_MAPS = {
    "imaging/takei2021/chr1_hic_25kb.txt.gz": "25kb",
    "imaging/rao2014_IMR90_chr21_100kb_hg19.RAWobserved.txt": "100kb",
    "maps/rao2014_chr20_25kb_hg19.txt.gz": "50kb",
    "genomes/yeast_genome_10kb.cool": "10kb",
    "genomes/rao2014_GM12878_primary_genome_2500kb_hg19.cool": "2.5Mb",
    "genomes/drosophila_genome_100kb_1Mb_dm6.mcool": "100kb",
    "maps/mouse_chr1_20kb_sparse.cool": "100kb",
}


def get_cpu_seconds():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run(*arguments):
    subprocess.run(arguments, env=ONE_THREAD, check=True, capture_output=True)


def fit_default(contacts):
    return PopulationModel(n_threads=1).fit(contacts).mean_distances()


def run_on_balanced_map(rival, contacts):
    prepared = prepare(contacts)
    rows = np.flatnonzero(prepared.coverage() > 0)
    balanced = np.asarray(prepared.select(rows))
    distances = np.full(contacts.shape, np.nan)
    with tempfile.TemporaryDirectory() as directory:
        distances[np.ix_(rows, rows)] = rival(np.nan_to_num(balanced), Path(directory))
    return distances


def run_phic(program, balanced, directory):
    """Write what its preprocessing would, and run its optimization."""
    probabilities = balanced / np.sqrt(np.outer(balanced.diagonal(), balanced.diagonal()))
    np.savez(
        directory / "C_normalized.npz",
        C_normalized=probabilities,
        C_normalized_with_nan_bands=probabilities,
    )
    decay = [(k, probabilities.diagonal(k).mean()) for k in range(len(probabilities))]
    np.savez(directory / "P_normalized.npz", P_normalized=decay)
    (directory / "_meta_data").mkdir()
    (directory / "_meta_data/_removed_segments.txt").write_text("index\n")
    run(program, "optimization", "--name", directory, "--no-json")
    spring_constants = np.load(directory / "data_optimization/K_optimized.npz")["K_optimized"]
    inverse = np.linalg.pinv(
        np.diag(spring_constants.sum(axis=0)) - spring_constants, hermitian=True
    )
    return np.sqrt(np.abs(inverse.diagonal()[:, None] + inverse.diagonal() - 2 * inverse))


def run_hipps(command, balanced, directory):
    np.savetxt(directory / "map.txt", balanced)
    options = "--input-type", "cmap", "--input-format", "text", "--no-xyzs"
    run(*command, directory / "map.txt", directory / "out", *options)
    return np.loadtxt(directory / "out_dmap_final.txt")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phic")
    parser.add_argument("--hipps", nargs=2)
    parser.add_argument("--earlier", type=Path)
    options = parser.parse_args()
    methods = {"PopulationModel": fit_default}
    for name, rival, program in (
        ("PHi-C2", run_phic, options.phic),
        ("HIPPS-DIMES", run_hipps, options.hipps),
    ):
        methods |= {name: partial(run_on_balanced_map, partial(rival, program))} if program else {}
    fit_default(read_imaging_sets()["Wang chr21"][0].contacts)  # Loads the kernels.
    for title, regions in read_imaging_sets().items() if len(methods) > 1 else ():
        for name, method in methods.items():
            start_time = get_cpu_seconds()
            try:
                results = [method(region.contacts) for region in regions]
            except (subprocess.CalledProcessError, np.linalg.LinAlgError):
                print(f"{title}, {name}: failed")
                continue
            seconds = (get_cpu_seconds() - start_time) / len(regions)
            scores = [region.score(d) for region, d in zip(regions, results, strict=True)]
            print(
                f"{title}, {name}: {np.mean(scores, axis=0).round(3)}, {seconds:.3g} s", flush=True
            )
    for name, resolution in TIMED_MAPS.items() if options.earlier else ():
        command = [sys.executable, "-W", "ignore", "-c", TIMING, DATA / name, resolution]
        environment = os.environ | {"PYTHONPATH": "."}
        times = (
            subprocess.check_output(command, cwd=c, env=environment, text=True)
            for c in (ROOT, options.earlier)
        )
        print(Path(name).name, *map(str.strip, times), sep="; ", flush=True)


if __name__ == "__main__":
    main()

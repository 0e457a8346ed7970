"""Whole processes on small maps, with an empty and a full kernel cache, beside another version.

python benchmarks/startup.py [--earlier CHECKOUT] [--genome MAP] [--first-runs 3] [--warm-runs 7]

The versions alternate, and each time is a median. Bytecode is cached, as after an installation.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, ROOT, time_call

CHROMOSOME = DATA / "replicates" / "rao2014_GM12878_primary_chr21_100kb_hg19.txt.gz"
GENOME = DATA / "genomes" / "rao2014_GM12878_primary_genome_2500kb_hg19.cool"
POISSON_SCRIPT = """
import sys
from genome3d import PoissonModel
from genome3d.io import read_contacts
PoissonModel().fit(read_contacts(sys.argv[1]))
"""


def time_process(checkout, arguments, directory, kernel_cache):
    """Return the seconds of ``python *arguments`` on the package in `checkout`."""
    environment = os.environ | {
        "PYTHONPATH": str(checkout),
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(directory / "bytecode"),
        "NUMBA_CACHE_DIR": str(kernel_cache),
    }
    command = [sys.executable, *map(str, arguments)]
    options = {"cwd": directory, "env": environment, "check": True, "capture_output": True}
    return time_call(lambda: subprocess.run(command, **options))[1]


def compare(label, checkouts, arguments, directory, run_count, *, is_first_run):
    seconds = np.zeros((run_count, len(checkouts)))
    for run, index in np.ndindex(seconds.shape):
        kernel_cache = tempfile.mkdtemp(dir=directory) if is_first_run else directory / "kernels"
        seconds[run, index] = time_process(checkouts[index], arguments, directory, kernel_cache)
    medians = np.median(seconds, axis=0)
    columns = [f"{value:.2f}" for value in (*medians, medians[-1] / medians[0])]
    print(f"| {label} |", " | ".join(columns), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", type=Path)
    parser.add_argument("--genome", type=Path, default=GENOME)
    parser.add_argument("--first-runs", type=int, default=3)
    parser.add_argument("--warm-runs", type=int, default=7)
    parser.add_argument("--directory", type=Path, help="Keeps the caches of the warm runs.")
    options = parser.parse_args()
    checkouts = [ROOT, *filter(None, [options.earlier])]
    fit_command = ["-m", "genome3d", "fit", "-o", "out.tsv"]
    cases = {
        "`genome3d fit`, chr21": [*fit_command, CHROMOSOME],
        "`PoissonModel().fit`, chr21": ["-c", POISSON_SCRIPT, CHROMOSOME],
        f"`genome3d fit`, {options.genome.name}": [*fit_command, options.genome.resolve()],
    }
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (options.directory or Path(temporary_directory)).resolve()
        for checkout in checkouts:
            for arguments in cases.values():
                time_process(checkout, arguments, directory, directory / "kernels")
        print("| Seconds for | This version | Earlier | Ratio |\n|---|---|---|---|")
        for label, arguments in cases.items() if options.warm_runs else ():
            compare(label, checkouts, arguments, directory, options.warm_runs, is_first_run=False)
        for label, arguments in list(cases.items())[:2] if options.first_runs else ():
            label = f"{label}, first run"
            compare(label, checkouts, arguments, directory, options.first_runs, is_first_run=True)


if __name__ == "__main__":
    main()

"""What the benchmarks share: the public data, known structures, and timing."""

import sys
import time
from pathlib import Path

import numpy as np

from genome3d import Structure
from genome3d.io import read_structure

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
DATA = SHARED / "data"

# The independent simulator and oracle are those of the tests.
sys.path.insert(0, str(ROOT / "tests"))
from simulations import compute_error, draw_counts, fit_oracle, make_confined_walk  # noqa: E402

__all__ = [
    "DATA",
    "ROOT",
    "SHARED",
    "compute_error",
    "draw_counts",
    "fit_oracle",
    "make_confined_walk",
    "read_yeast",
    "time_call",
]


def read_yeast(n_beads: int = 1216) -> Structure:
    """The first beads of the yeast model of hiclib/pastis; 350 are five chromosomes."""
    genome = read_structure(DATA / "simulated" / "yeast_structure_10kb.tsv")
    return Structure(genome.coords[:n_beads], genome.bins[:n_beads])


def time_call(function, *arguments, repeats=1):
    """Return the result, and the minimum wall time of several calls."""
    seconds = np.inf
    for _ in range(repeats):
        start_time = time.perf_counter()
        result = function(*arguments)
        seconds = min(seconds, time.perf_counter() - start_time)
    return result, seconds

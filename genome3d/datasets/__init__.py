"""Structures with known coordinates, and contact counts simulated from any structure."""

from genome3d.datasets._cells import simulate_cell, simulate_phasing
from genome3d.datasets._counts import simulate_counts
from genome3d.datasets._structures import make_genome, make_globule, make_helix

__all__ = [
    "make_genome",
    "make_globule",
    "make_helix",
    "simulate_cell",
    "simulate_counts",
    "simulate_phasing",
]

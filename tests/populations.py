"""Populations with known parameters."""

import numpy as np

from genome3d import CountModel, Structure
from genome3d._data.ensemble import NucleusEnsemble
from genome3d.bins import get_chromosome_codes, make_bins

RESOLUTION = 100_000


def make_population(lengths, n_modes=6, excluded_rows=(), ring=False, seed=0):
    """Chromosomes chr1, chr2, ... in bins of 100 kb. The embedding is the first three modes."""
    rng = np.random.default_rng(seed)
    sizes = {f"chr{number}": RESOLUTION * length for number, length in enumerate(lengths, 1)}
    bins = make_bins(sizes, RESOLUTION)
    bin_count = len(bins)
    modes = 0.3 * rng.normal(size=(bin_count, n_modes)).cumsum(axis=0)
    modes[list(excluded_rows)] = np.nan
    contour_positions = rng.uniform(0.05, 0.3, bin_count).cumsum()
    count_model = CountModel(
        modes=modes,
        wobble=rng.uniform(1.4, 1.6, bin_count),
        along=contour_positions,
        ring=np.full(bin_count, contour_positions[-1] + 0.2 if ring else np.inf),
        chains=get_chromosome_codes(bins),
        bias=np.ones(bin_count),
        fading=0.6,
        alpha=-4,
        beta=300,
    )
    return Structure(modes[:, :3], bins, count_model=count_model)


def make_nucleus(units="nm"):
    """A population with three conformations of two copies of chr1 and one of chr2.

    Bin 1 has no bead.
    """
    population = make_population([5, 3], excluded_rows=[1])
    population.ensemble = NucleusEnsemble(
        conformations=1000 * np.random.default_rng(0).uniform(-1, 1, (3, 11, 3)),
        bead_bins=[0, 2, 3, 4, 0, 2, 3, 4, 5, 6, 7],
        bead_copies=np.repeat([0, 1, 0], [4, 4, 3]),
        bead_chains=np.repeat([0, 1, 2], [4, 4, 3]),
        semi_axes=[2000, 1900, 1800],
        bead_radius=150.0,
        units=units,
    )
    return population

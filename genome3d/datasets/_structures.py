"""Structures with known coordinates."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from genome3d._data.structure import Structure, interpolate_chains
from genome3d._kernels.formulas.physical import excluded_volume, harmonic_bond
from genome3d._typing import Array, Seed
from genome3d.bins import make_bins

# The number of beads per cubic bond length in the confining sphere.
_BEAD_DENSITY = 0.3
# The gradient steps after every doubling of the beads.
_RELAXATION_STEPS = 25
# The spring constant of bonds and of excluded volume, for gradient steps of size 1.
_SPRING_CONSTANT = 0.25
# In every step, a bead outside the sphere loses this fraction of its excess log radius.
_CONFINEMENT_RATE = 0.2
# The standard deviation of the noise after every doubling, in bond lengths.
_JITTER = 0.25


def make_helix(n_bins: int = 100, *, turns: float = 5.0, resolution: int = 10_000) -> Structure:
    """Make a helix of radius 1 and pitch 1.

    Parameters
    ----------
    n_bins : int
        The number of beads.
    turns : float
        The number of turns.
    resolution : int
        The bin size, in base pairs.

    Returns
    -------
    Structure
        One chromosome, with coordinates of shape (n_bins, 3).
    """
    bins = make_bins(_make_chromosome_sizes([n_bins], resolution), resolution)
    height = np.linspace(0, turns, n_bins)
    angle = 2 * np.pi * height
    return Structure(np.column_stack([np.cos(angle), np.sin(angle), height]), bins)


def make_globule(
    n_bins: int = 500, *, resolution: int = 10_000, random_state: Seed = 0
) -> Structure:
    """Make one compact, self-avoiding chain.

    Parameters
    ----------
    n_bins : int
        The number of beads.
    resolution : int
        The bin size, in base pairs.
    random_state : int, Generator or None

    Returns
    -------
    Structure
        One chromosome, with coordinates of shape (n_bins, 3) and bonds of about 1.
    """
    return make_genome([n_bins], resolution=resolution, random_state=random_state)


def make_genome(
    lengths: Sequence[int] = (300, 240, 180, 120),
    *,
    resolution: int = 10_000,
    random_state: Seed = 0,
) -> Structure:
    """Make self-avoiding chains that form territories in a sphere.

    The chains grow by doubling their beads and relaxing, which crumples them at every scale.

    Parameters
    ----------
    lengths : sequence of int
        Bins per chromosome.
    resolution : int
        The bin size, in base pairs.
    random_state : int, Generator or None

    Returns
    -------
    Structure
        Coordinates of shape (sum(lengths), 3), with bonds of about 1.

    Examples
    --------
    >>> make_genome([60, 40])
    Structure(100 of 100 bins placed, 2 chromosome(s))
    """
    bins = make_bins(_make_chromosome_sizes(lengths, resolution), resolution)
    rng = np.random.default_rng(random_state)
    chains = np.arange(len(lengths))
    positions = np.full(len(lengths), 0.5)
    coords = rng.normal(size=(len(lengths), 3))
    for depth in range(int(np.log2(max(lengths))), -1, -1):
        sizes = np.ceil(np.divide(lengths, 2**depth)).astype(int)
        new_chains = np.repeat(np.arange(len(sizes)), sizes)
        new_positions = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])
        scale = np.cbrt(len(new_chains) / len(chains))
        coords = scale * interpolate_chains(chains, positions, coords, new_chains, new_positions)
        chains = new_chains
        positions = new_positions
        coords = _relax_chains(coords + rng.normal(scale=_JITTER, size=coords.shape), chains)
    return Structure(coords, bins)


def _make_chromosome_sizes(lengths: Sequence[int], resolution: int) -> dict[str, int]:
    if min(lengths, default=0) < 1:
        raise ValueError(f"Every chromosome needs at least one bin, but the lengths are {lengths}.")
    if resolution < 1:
        raise ValueError(f"`resolution` must be at least one base pair, not {resolution}.")
    return {f"chr{number}": length * resolution for number, length in enumerate(lengths, 1)}


def _relax_chains(coords: Array, chains: Array) -> Array:
    """Relax `coords` (n, 3) in place, under bonds and excluded volume of length 1, in a sphere."""
    radius = np.cbrt(len(coords) / _BEAD_DENSITY * 3 / (4 * np.pi))
    bonded = np.flatnonzero(np.diff(chains) == 0)
    n_bonds = len(bonded)
    for _ in range(_RELAXATION_STEPS):
        overlapping = KDTree(coords, balanced_tree=False).query_pairs(1.0, output_type="ndarray")
        first = np.concatenate([bonded, overlapping[:, 0]])
        second = np.concatenate([bonded + 1, overlapping[:, 1]])
        offsets = coords[second] - coords[first]
        # With every pair's distance as its unit of length, a derivative is a factor on its offset.
        rest_lengths = 1 / np.linalg.norm(offsets, axis=1, keepdims=True)
        _, bond_factors = harmonic_bond(1.0, rest_lengths[:n_bonds], _SPRING_CONSTANT)
        _, overlap_factors = excluded_volume(1.0, rest_lengths[n_bonds:], _SPRING_CONSTANT)
        gradient = offsets * np.concatenate([bond_factors, overlap_factors])
        np.add.at(coords, first, gradient)
        np.add.at(coords, second, -gradient)
        relative_radii = np.linalg.norm(coords, axis=1, keepdims=True) / radius
        coords /= np.maximum(relative_radii, 1) ** _CONFINEMENT_RATE
    return coords

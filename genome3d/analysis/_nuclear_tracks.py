"""Per-bin measurements that need the envelope and the beads of a `NucleusEnsemble`."""

import numpy as np
from scipy.spatial import KDTree

from genome3d._data.ensemble import NucleusEnsemble
from genome3d._typing import Array

# Beads within this many bead radii are neighbors. It is the range of a contact in `NucleusModel`.
_NEIGHBOR_CUTOFF = 4.0
# Of Newton's method in `compute_envelope_distances`, which needs one step on a sphere.
_MAX_ITERATIONS = 100
_TOLERANCE = 1e-9


def compute_radial_tracks(ensemble: NucleusEnsemble, bin_count: int) -> dict[str, Array]:
    """Return ``radial``, ``radial_sd`` and ``envelope_distance``, each (bin_count,).

    A radius is the fraction of the way from the center to the envelope, times the radius of the
    sphere of equal volume. In a spherical nucleus, that is the distance from the center.
    """
    axis_scales = np.cbrt(ensemble.semi_axes.prod()) / ensemble.semi_axes
    sums = np.zeros((3, len(ensemble.bead_bins)))
    for coords in ensemble.conformations:
        radii = np.linalg.norm(coords * axis_scales, axis=1)
        sums += [radii, radii**2, compute_envelope_distances(coords, ensemble.semi_axes)]
    sample_counts = np.full(len(ensemble.bead_bins), len(ensemble))
    mean, mean_square, envelope_distance = (
        _divide_bin_sums(ensemble, bead_sums, sample_counts, bin_count) for bead_sums in sums
    )
    return {
        "radial": mean,
        "radial_sd": np.sqrt((mean_square - mean**2).clip(min=0)),
        "envelope_distance": envelope_distance,
    }


def compute_envelope_distances(coords: Array, semi_axes: Array) -> Array:
    """Return the (n,) distances of (n, 3) points from an ellipsoid; 0 for a point outside.

    The nearest point is ``a**2 * p / (a**2 - min(a)**2 + u)`` for the u > 0 that puts it on the
    surface. The reciprocal of its ellipsoidal norm is concave in u, so Newton's method converges
    monotonically from the lower bound at which it starts.
    """
    points = np.maximum(np.abs(coords, dtype=float), _TOLERANCE * semi_axes)
    offsets = semi_axes**2 - semi_axes.min() ** 2
    numerators = semi_axes * points
    u = (numerators - offsets).max(axis=1, keepdims=True)
    for _ in range(_MAX_ITERATIONS):
        squared_terms = (numerators / (offsets + u)) ** 2
        squared_norms = squared_terms.sum(axis=1, keepdims=True)
        if squared_norms.max() < 1 + _TOLERANCE:
            break
        slopes = (squared_terms / (offsets + u)).sum(axis=1, keepdims=True)
        u += squared_norms * (np.sqrt(squared_norms) - 1) / slopes
    distances = np.linalg.norm(semi_axes * numerators / (offsets + u) - points, axis=1)
    return np.where(((points / semi_axes) ** 2).sum(axis=1) < 1, distances, 0)


def compute_trans_fractions(ensemble: NucleusEnsemble, chromosomes: Array) -> Array:
    """Return the fraction of each bin's neighbors that lie on another chromosome or homolog.

    `chromosomes` has the code of each bin. The result is (n_bins,), and NaN without neighbors.
    """
    copies = ensemble.bead_copies
    molecules = chromosomes[ensemble.bead_bins] * (copies.max() + 1) + copies
    neighbor_counts, trans_counts = np.zeros((2, len(molecules)))
    cutoff = _NEIGHBOR_CUTOFF * ensemble.bead_radius
    for coords in ensemble.conformations:
        pairs = KDTree(coords).query_pairs(cutoff, output_type="ndarray")
        is_trans = molecules[pairs[:, 0]] != molecules[pairs[:, 1]]
        neighbor_counts += np.bincount(pairs.ravel(), minlength=len(molecules))
        trans_counts += np.bincount(pairs[is_trans].ravel(), minlength=len(molecules))
    return _divide_bin_sums(ensemble, trans_counts, neighbor_counts, len(chromosomes))


def _divide_bin_sums(
    ensemble: NucleusEnsemble, numerators: Array, denominators: Array, bin_count: int
) -> Array:
    """Sum two (n_beads,) arrays over each bin's beads, and divide; NaN for a zero denominator."""
    totals = np.bincount(ensemble.bead_bins, denominators, bin_count)
    return np.bincount(ensemble.bead_bins, numerators, bin_count) / np.where(totals, totals, np.nan)

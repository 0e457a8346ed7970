"""Agreement of a structure with another structure, or with a contact map.

Bins without coordinates in either structure are skipped, and mirror images count as equal.
Above `MAX_PAIRS` pairs (3,162 bins), metrics over all pairs use a fixed random sample of a million.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist

from genome3d._data.contacts import ContactMap, as_contact_map, compute_band_positions
from genome3d._data.structure import Structure, compute_pair_distances
from genome3d._typing import Array, MatrixLike

__all__ = [
    "distance_error",
    "dpcc",
    "drmse",
    "dscc",
    "procrustes_align",
    "procrustes_error",
    "rmsd",
    "separation_dscc",
    "snr",
]

# The largest number of pairs that is evaluated exhaustively.
MAX_PAIRS = 5_000_000
# The sample size for the three digits that `fit` and `report` print.
SUMMARY_PAIRS = 200_000
# The sample size above MAX_PAIRS.
_SAMPLE_SIZE = 1_000_000
# The number of points that determines an alignment.
_MIN_SHARED_BINS = 3


def procrustes_align(reference: ArrayLike, model: ArrayLike, *, scale: bool = True) -> Array:
    """Translate, rotate, reflect and scale `model` onto `reference`.

    Parameters
    ----------
    reference, model : Structure or array of shape (n_bins, 3)
    scale : bool
        Whether `model` may be rescaled.

    Returns
    -------
    ndarray of shape (n_bins, 3)
        The aligned coordinates of `model`, in the units of `reference` if `scale` is true.
    """
    reference_coords, model_coords = _select_shared_coords(reference, model)
    reference_center = reference_coords.mean(axis=0)
    model_center = model_coords.mean(axis=0)
    centered = model_coords - model_center
    covariance = centered.T @ (reference_coords - reference_center)
    left, singular_values, right = np.linalg.svd(covariance)
    factor = singular_values.sum() / ((centered**2).sum() or 1.0) if scale else 1.0
    return factor * (np.asarray(model) - model_center) @ left @ right + reference_center


def rmsd(reference: ArrayLike, model: ArrayLike, *, scale: bool = True) -> float:
    """Compute the root mean square deviation after Procrustes alignment.

    Parameters
    ----------
    reference, model : Structure or array of shape (n_bins, 3)
    scale : bool
        Whether `model` may be rescaled.

    Returns
    -------
    float
        The RMSD, in the units of `reference`.
    """
    aligned = procrustes_align(reference, model, scale=scale)
    reference_coords, aligned_coords = _select_shared_coords(reference, aligned)
    return float(np.sqrt(((reference_coords - aligned_coords) ** 2).sum(axis=1).mean()))


def procrustes_error(reference: ArrayLike, model: ArrayLike) -> float:
    """Compute the RMSD divided by the radius of gyration of `reference`.

    Parameters
    ----------
    reference, model : Structure or array of shape (n_bins, 3)

    Returns
    -------
    float
        Dimensionless: 0 for identical shapes, and near 1 for unrelated ones.

    Examples
    --------
    >>> coords = np.random.default_rng(0).normal(size=(20, 3))
    >>> round(procrustes_error(coords, -5 * coords + 1), 9)
    0.0
    """
    reference_coords, _ = _select_shared_coords(reference, model)
    radius_of_gyration = float(np.sqrt(reference_coords.var(axis=0).sum()))
    return rmsd(reference, model) / radius_of_gyration


def dscc(reference: MatrixLike, model: ArrayLike, *, max_pairs: int = MAX_PAIRS) -> float:
    """Compute the Spearman correlation of the distances of `model` and `reference` (dSCC).

    Parameters
    ----------
    reference : Structure, array of shape (n_bins, 3), or contact map
        A map gives target distances for its non-zero pairs; their ranks do not depend on alpha.
    model : Structure or array of shape (n_bins, 3)
    max_pairs : int
        Above this number of pairs, a fixed random sample is used.

    Returns
    -------
    float
        The correlation, from -1 to 1.
    """
    reference_distances, model_distances = _compute_distances(reference, model, 1.0, max_pairs)
    return compute_spearman(reference_distances, model_distances)


def compute_summary_dscc(
    contacts: ContactMap, distance_function: Callable[[Array, Array], Array]
) -> float:
    """Compute the dSCC of a distance function, on at most `SUMMARY_PAIRS` non-zero pairs.

    Parameters
    ----------
    contacts : ContactMap
    distance_function : callable
        Maps two arrays of bin indices, each of shape (n_pairs,), to distances in any unit.

    Returns
    -------
    float
        The correlation, from -1 to 1.
    """
    frequencies, rows, columns = _sample_nonzero_pairs(contacts, SUMMARY_PAIRS)
    return compute_spearman(1 / frequencies, distance_function(rows, columns))


def separation_dscc(contacts: ContactMap) -> float:
    """Compute the dSCC of genomic separation alone, as a baseline.

    Parameters
    ----------
    contacts : ContactMap

    Returns
    -------
    float
        The correlation, from -1 to 1. Trans pairs are ranked as the most distant.
    """
    positions, band_end = compute_band_positions(contacts.bins, None)

    def compute_separations(rows: Array, columns: Array) -> Array:
        return np.minimum(np.abs(positions[rows] - positions[columns]), band_end)

    return compute_summary_dscc(contacts, compute_separations)


def dpcc(reference: MatrixLike, model: ArrayLike, *, alpha: float = -3.0) -> float:
    """Compute the Pearson correlation of the distances of `model` and `reference` (dPCC).

    Parameters
    ----------
    reference : Structure, array of shape (n_bins, 3), or contact map
    model : Structure or array of shape (n_bins, 3)
    alpha : float
        Converts a map to target distances: count ~ d^alpha if negative, d = F^-alpha if positive.

    Returns
    -------
    float
        The correlation, from -1 to 1.
    """
    reference_distances, model_distances = _compute_distances(reference, model, alpha)
    return compute_pearson(reference_distances, model_distances)


def drmse(reference: MatrixLike, model: ArrayLike, *, alpha: float = -3.0) -> float:
    """Compute the root mean square difference of pairwise distances (dRMSE).

    Parameters
    ----------
    reference : Structure, array of shape (n_bins, 3), or contact map
    model : Structure or array of shape (n_bins, 3)
        It is scaled to a structure by Procrustes alignment, and to a map by least squares.
    alpha : float
        As in `dpcc`.

    Returns
    -------
    float
        The error, in the units of `reference`, or of its target distances.
    """
    if _is_structure(reference):
        aligned = procrustes_align(np.asarray(reference), model)
        targets, distances = _compute_distances(reference, aligned, alpha)
    else:
        targets, distances = _compute_distances(reference, model, alpha)
        distances = distances * (targets @ distances) / (distances @ distances)
    return float(np.sqrt(((targets - distances) ** 2).mean()))


def distance_error(reference: ArrayLike, model: ArrayLike) -> float:
    """Compute the Euclidean norm of the differences of all pairwise distances, after alignment.

    Parameters
    ----------
    reference, model : Structure or array of shape (n_bins, 3)

    Returns
    -------
    float
        The error, in the units of `reference`.
    """
    reference_coords, _ = _select_shared_coords(reference, model)
    n_bins = len(reference_coords)
    return drmse(reference, model) * float(np.sqrt(n_bins * (n_bins - 1) / 2))


def snr(counts: MatrixLike, expected: ArrayLike) -> float:
    """Compute the signal-to-noise ratio, ``sum(c) / sqrt(sum((expected - c)^2))``.

    Parameters
    ----------
    counts : ContactMap or matrix of shape (n_bins, n_bins)
        The observed counts c. Only measured pairs above the diagonal are used.
    expected : array of shape (n_bins, n_bins)
        The mean counts.

    Returns
    -------
    float
        The dimensionless ratio.
    """
    observed = np.asarray(as_contact_map(counts).with_scaling(None))
    expected = np.asarray(expected, float)
    if expected.shape != observed.shape:
        raise ValueError(
            f"`expected` has shape {expected.shape}, but `counts` has shape {observed.shape}."
        )
    is_measured = np.triu(~np.isnan(observed - expected), 1)
    residuals = observed[is_measured] - expected[is_measured]
    return float(observed[is_measured].sum() / np.linalg.norm(residuals))


def compute_ranks(values: Array) -> Array:
    """Rank values with ties averaged, as `scipy.stats.rankdata` does with a slower, stable sort.

    Parameters
    ----------
    values : ndarray of shape (n_values,)

    Returns
    -------
    ndarray of shape (n_values,)
        The ranks, from 1.
    """
    order = np.argsort(values)
    tie_edges = np.flatnonzero(np.diff(values[order], prepend=np.nan, append=np.nan) != 0)
    ranks = np.empty(len(values))
    ranks[order] = np.repeat((tie_edges[:-1] + tie_edges[1:] + 1) / 2, np.diff(tie_edges))
    return ranks


def compute_pearson(first: Array, second: Array) -> float:
    """Compute the Pearson correlation of two vectors.

    Parameters
    ----------
    first, second : ndarray of shape (n_values,)

    Returns
    -------
    float
        The correlation, or NaN if a vector is constant.
    """
    first = first - first.mean()
    second = second - second.mean()
    norm_product = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / norm_product) if norm_product else np.nan


def compute_spearman(first: Array, second: Array) -> float:
    """Compute the Spearman rank correlation of two vectors.

    Parameters
    ----------
    first, second : ndarray of shape (n_values,)

    Returns
    -------
    float
        The correlation, or NaN if a vector is constant.
    """
    return compute_pearson(compute_ranks(first), compute_ranks(second))


def _is_structure(reference: MatrixLike) -> bool:
    if isinstance(reference, Structure | ContactMap):
        return isinstance(reference, Structure)
    return np.shape(reference)[1:] == (3,)


def _select_shared_coords(reference: ArrayLike, model: ArrayLike) -> tuple[Array, Array]:
    """Return the coordinates, each (n_shared, 3), of the bins that both structures place."""
    reference_coords = np.asarray(reference, float)
    model_coords = np.asarray(model, float)
    if reference_coords.shape != model_coords.shape or reference_coords.shape[1:] != (3,):
        raise ValueError(
            "`reference` and `model` must have the same shape (n_bins, 3), not "
            f"{reference_coords.shape} and {model_coords.shape}. "
            "Structure.resample converts one to the bins of the other."
        )
    is_shared = ~np.isnan(reference_coords + model_coords).any(axis=1)
    if is_shared.sum() < _MIN_SHARED_BINS:
        raise ValueError(
            f"Only {is_shared.sum()} bin(s) have a position in both structures; "
            f"at least {_MIN_SHARED_BINS} are required."
        )
    return reference_coords[is_shared], model_coords[is_shared]


def _compute_distances(
    reference: MatrixLike, model: ArrayLike, alpha: float, max_pairs: int = MAX_PAIRS
) -> tuple[Array, Array]:
    """Return the distances of `reference` and of `model` on the same pairs, each (n_pairs,)."""
    if _is_structure(reference):
        return _compute_structure_distances(np.asarray(reference), model, max_pairs)
    contacts = as_contact_map(reference)
    coords = np.asarray(model, float)
    if coords.shape != (len(contacts), 3):
        raise ValueError(f"The map has {len(contacts)} bins, but `model` has shape {coords.shape}.")
    contacts = contacts.with_scaling(contacts.bias, ~np.isnan(coords).any(axis=1))
    frequencies, rows, columns = _sample_nonzero_pairs(contacts, max_pairs)
    exponent = 1 / alpha if alpha < 0 else -alpha
    return frequencies**exponent, compute_pair_distances(coords, rows, columns)


def _compute_structure_distances(
    reference: ArrayLike, model: ArrayLike, max_pairs: int
) -> tuple[Array, Array]:
    """Return the distances of two structures on all pairs, or on a sample, each (n_pairs,)."""
    reference_coords, model_coords = _select_shared_coords(reference, model)
    n_bins = len(reference_coords)
    if n_bins * (n_bins - 1) // 2 <= max_pairs:
        return pdist(reference_coords), pdist(model_coords)
    sample_size = min(max_pairs, _SAMPLE_SIZE)
    rng = np.random.default_rng(0)
    rows = rng.integers(n_bins, size=sample_size)
    columns = (rows + rng.integers(1, n_bins, size=sample_size)) % n_bins
    return (
        compute_pair_distances(reference_coords, rows, columns),
        compute_pair_distances(model_coords, rows, columns),
    )


def _sample_nonzero_pairs(contacts: ContactMap, max_pairs: int) -> tuple[Array, Array, Array]:
    """Return the balanced values, rows and columns of the non-zero pairs, or of a sample."""
    pairs = contacts.pair_rows
    if pairs.nnz < 2:
        raise ValueError("The map has fewer than two contacts between placed bins.")
    if pairs.nnz > max_pairs:
        sample_size = min(max_pairs, _SAMPLE_SIZE)
        indices = np.sort(np.random.default_rng(0).integers(pairs.nnz, size=sample_size))
    else:
        indices = np.arange(pairs.nnz)
    rows, columns, counts = pairs.get_entries(indices)
    exposure = contacts.exposure
    return counts / (exposure[rows] * exposure[columns]), rows, columns

"""Contact counts simulated from any structure."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._data.structure import Structure
from genome3d._kernels.rows.pair_sum import sum_expected_counts
from genome3d._kernels.threads import ThreadPool
from genome3d._typing import Array, Seed
from genome3d.datasets._sampler import CountSampler


def simulate_counts(
    structure: Structure | ArrayLike,
    *,
    alpha: float = -3.0,
    beta: float | None = None,
    counts_per_bin: float = 1000.0,
    bias: ArrayLike | None = None,
    dispersion: float | None = None,
    random_state: Seed = 0,
) -> ContactMap:
    """Sample counts with mean ``beta * bias[i] * bias[j] * distance**alpha``.

    Parameters
    ----------
    structure : Structure or array of shape (n_bins, 3)
        Bins without a position get no counts.
    alpha : float
        The exponent of the power law; negative.
    beta : float, optional
        The mean count at a distance of 1, in the units of `structure`. By default, the value
        that gives `counts_per_bin`.
    counts_per_bin : float
        The mean row sum of the symmetric map.
    bias : array of shape (n_bins,), optional
        It is not attached to the result: as in an experiment, it has to be estimated.
    dispersion : float, optional
        Counts are Poisson, or negative binomial with variance ``mean + mean**2 / dispersion``.
    random_state : int, Generator or None

    Returns
    -------
    ContactMap of shape (n_bins, n_bins)
        Raw counts.

    Examples
    --------
    >>> from genome3d.datasets import make_helix
    >>> simulate_counts(make_helix(50)).shape
    (50, 50)
    """
    if not isinstance(structure, Structure):
        structure = Structure(structure)
    n_bins = len(structure)
    if not alpha < 0:
        raise ValueError(f"alpha must be negative, as in count ~ distance^alpha, not {alpha}.")
    positive_parameters = {"beta": beta, "counts_per_bin": counts_per_bin, "dispersion": dispersion}
    for name, value in positive_parameters.items():
        if value is not None and not 0 < value < np.inf:
            raise ValueError(f"{name} must be positive, not {value}.")
    weights = np.ones(n_bins) if bias is None else np.asarray(bias, float)
    if weights.shape != (n_bins,) or (weights < 0).any():
        raise ValueError(f"bias needs one positive value for each of the {n_bins} bins.")
    if structure.placed.sum() < 2:
        raise ValueError("A contact needs at least two bins with a position in `structure`.")
    rows = np.flatnonzero(structure.placed & (weights > 0)).astype(np.int32)
    coords = structure.coords[rows]
    weights = weights[rows]
    if len(np.unique(coords, axis=0)) < len(coords):
        raise ValueError("Two bins of `structure` have the same position: their count is infinite.")
    if beta is None:
        beta = counts_per_bin * len(rows) / 2 / _sum_power_law(coords, weights, alpha)

    sampler = CountSampler(coords, weights * np.sqrt(beta), alpha, dispersion, random_state)
    first, second, counts = map(np.concatenate, zip(*sampler.sample_pixels(), strict=True))
    pixels = sparse.csr_array((counts, (rows[first], rows[second])), shape=(n_bins, n_bins))
    return ContactMap(pixels, bins=structure.bins)


def _sum_power_law(coords: Array, weights: Array, alpha: float) -> float:
    """Sum ``weights[i] * weights[j] * distance**alpha`` over all pairs of `coords` (n, 3)."""
    n_beads = len(coords)
    # The float32 kernel needs centered coordinates with bonds of about 1.
    bond_length = np.median(np.linalg.norm(np.diff(coords, axis=0), axis=1))
    total = sum_expected_counts(
        (coords - coords.mean(axis=0)) / bond_length,
        weights,
        chains=np.zeros(n_beads),
        alpha=alpha,
        squared_trans_offset=0.0,
        unmeasured=sparse.csr_array((n_beads, n_beads)),
        band_end=np.full(n_beads, n_beads),
        thread_pool=ThreadPool(),
    )
    return total * bond_length**alpha

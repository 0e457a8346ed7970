"""The pairs within chromosomes, from which the alpha of a genome is estimated.

In a population, the counts between chromosomes vary little, because each pair of territories is
adjacent in some cells only. One structure imitates that with a shallow alpha and tiny chromosomes,
and since most pairs of a genome are trans pairs, that would be the joint optimum.
"""

from dataclasses import replace

import numpy as np
import scipy
from scipy import sparse

from genome3d._data.levels import ResolutionLevel
from genome3d._data.pair_rows import PairRows
from genome3d._data.pixels import get_row_indices, keep_entries
from genome3d._typing import Array

# The cis pairs that are required for each degree of freedom of the chromosomes' shapes.
_MIN_PAIRS_PER_PARAMETER = 2
# The beads on either side of a boundary whose contacts are compared with the expected ones.
_WINDOW_SIZE = 6
# The observed/expected ratio below which a window spans two chromosomes.
_MAX_BOUNDARY_RATIO = 0.25
# Added to the observed and the expected reads, so that sampling noise gives no boundary.
_PSEUDOCOUNT = 3
# A single boundary may be the centromere of one chromosome.
_MIN_BOUNDARY_COUNT = 2


def can_estimate_alpha_in_cis(level: ResolutionLevel) -> bool:
    """Return whether there are several chains, and they are long enough to determine alpha."""
    lengths = np.unique(level.chains, return_counts=True)[1]
    pair_count = (lengths * (lengths - 1) // 2).sum()
    parameter_count = np.maximum(3 * lengths - 6, lengths - 1).sum()
    return bool(len(lengths) > 1 and pair_count > _MIN_PAIRS_PER_PARAMETER * parameter_count)


def drop_trans_pairs(level: ResolutionLevel) -> ResolutionLevel:
    """Return the level with the pairs between chains as not measured."""

    def keep_cis(matrix: sparse.csr_array) -> sparse.csr_array:
        is_cis = level.chains[get_row_indices(matrix)] == level.chains[matrix.indices]
        return keep_entries(matrix, is_cis)

    chain_end = np.searchsorted(level.chains, level.chains, side="right")
    return replace(
        level,
        pairs=PairRows(keep_cis(level.counts)),
        unmeasured=keep_cis(level.unmeasured),
        band_end=np.minimum(level.band_end, chain_end),
    )


def detect_chromosomes(level: ResolutionLevel) -> Array:
    """Return chromosome codes (n_beads,) that change where few contacts cross a bond."""
    ratios = _compute_crossing_ratios(level)
    is_boundary = ratios == scipy.ndimage.minimum_filter1d(ratios, 2 * _WINDOW_SIZE + 1)
    is_boundary &= ratios < _MAX_BOUNDARY_RATIO
    if is_boundary.sum() < _MIN_BOUNDARY_COUNT:
        return level.chains
    return np.append(0, is_boundary.cumsum())


def _compute_crossing_ratios(level: ResolutionLevel) -> Array:
    """Return observed/expected for the window around each bond, of shape (n_beads - 1,)."""
    unmeasured = PairRows(level.unmeasured.astype(np.float32))
    observed = np.full(len(level) - 1, float(_PSEUDOCOUNT))
    expected = observed.copy()
    for before, after in np.ndindex(_WINDOW_SIZE, _WINDOW_SIZE):
        bonds = np.arange(before, len(level) - 1 - after)
        first = bonds - before
        second = bonds + 1 + after
        counts = level.pairs.look_up(first, second)
        is_measured = unmeasured.look_up(first, second) == 0
        exposure = level.weight[first] * level.weight[second] * is_measured
        observed[bonds] += counts
        expected[bonds] += exposure * counts.sum() / (exposure.sum() or 1)
    return observed / expected

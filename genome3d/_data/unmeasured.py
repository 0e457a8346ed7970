"""Detection of pairs that the protocol did not measure: short-range ones, or unbaited ones."""

from functools import partial

import numpy as np
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._data.diagonals import Diagonals
from genome3d._data.pixels import get_row_indices, make_indicator
from genome3d._typing import Array
from genome3d.bins import argsort_bins, compute_bin_width, get_chromosome_codes, has_positions

# The largest number of unbaited pairs that are listed explicitly, which bounds memory.
MAX_UNBAITED_PAIRS = 30_000_000
# A statistic of a diagonal needs more pairs than this.
_MIN_PAIRS = 20

# The largest number of leading diagonals that can be unmeasured.
_MAX_TRUNCATED_DIAGONALS = 50
# The largest minimum separation in base pairs. Pipelines drop pairs under 1 to 25 kb.
_MAX_TRUNCATED_SEPARATION = 25_000
# A diagonal is depleted below this fraction of the mean extrapolated from the next two.
_DEPLETION_THRESHOLD = 0.8
# The quantile at which the counts of a diagonal are winsorized.
_WINSORIZING_QUANTILE = 0.99
# The margin on the mean of a diagonal, in standard errors.
_STANDARD_ERROR_MARGIN = 3

# In a capture, unbaited neighbors have under this fraction of the count of baited neighbors.
_MAX_OFF_TARGET_RATIO = 0.1
# The quantile of the neighbor counts that is unbaited in any capture.
_OFF_TARGET_QUANTILE = 0.2
# The quantile of the neighbor counts that is baited in any capture.
_ON_TARGET_QUANTILE = 0.999
# A capture needs more nonzero baited neighbor pairs than this.
_MIN_BAITED_PAIRS = 4
# Baits have more than this multiple of the median coverage of the other bins.
_MIN_BAIT_ENRICHMENT = 2
# Baits are under this fraction of the bins.
_MAX_BAIT_FRACTION = 0.4
# The coverage of the weakest bait, relative to the median of the strong ones.
_MIN_RELATIVE_BAIT_COVERAGE = 0.05
# Rounds of detecting and removing the strongest baits.
_BAIT_SEARCH_ROUNDS = 3


def mark_short_range_unmeasured(contacts: ContactMap) -> ContactMap:
    """Mark the first diagonals as unmeasured if a minimum separation emptied or depleted them."""
    if contacts.findings.all_measured:
        return contacts
    n_diagonals = _count_truncated_diagonals(contacts)
    if not n_diagonals:
        return contacts
    order = argsort_bins(contacts.bins)
    codes = get_chromosome_codes(contacts.bins)
    pair_bins = np.hstack([[order[:-k], order[k:]] for k in range(1, n_diagonals + 1)])
    is_cis = codes[pair_bins[0]] == codes[pair_bins[1]]
    rows, columns = np.sort(pair_bins[:, is_cis], axis=0)
    return contacts.without_pairs(make_indicator(rows, columns, contacts.shape))


def find_baits(contacts: ContactMap) -> Array | None:
    """Return the mask of the bait bins, of shape (n_bins,), or None if the map is no capture."""
    if contacts.findings.all_measured:
        return None
    return contacts.pair_rows.get_or_compute("baits", partial(_detect_baits, contacts))


def list_unbaited_pairs(contacts: ContactMap, is_bait: Array) -> sparse.csr_array | None:
    """Return the upper indicator matrix of the pairs without a bait; None if they are too many."""
    unbaited_bins = np.flatnonzero(~is_bait & (contacts.coverage() > 0)).astype(np.int32)
    if len(unbaited_bins) ** 2 / 2 > MAX_UNBAITED_PAIRS:
        return None
    row_lengths = np.zeros(len(contacts) + 1, np.int32)
    row_lengths[unbaited_bins + 1] = np.arange(len(unbaited_bins))[::-1]
    indptr = row_lengths.cumsum(dtype=np.int32)
    columns = np.concatenate([unbaited_bins[k + 1 :] for k in range(len(unbaited_bins))])
    return sparse.csr_array((np.ones(len(columns)), columns, indptr), shape=contacts.shape)


def _count_truncated_diagonals(contacts: ContactMap) -> int:
    """Return the number of leading diagonals that are empty or depleted, and not yet marked."""
    diagonals = Diagonals(contacts, include_empty_bins=True)
    for n_truncated in range(_MAX_TRUNCATED_DIAGONALS):
        counts = diagonals[n_truncated + 1].counts
        if counts.any():
            break
    if np.count_nonzero(counts) <= _MIN_PAIRS:
        return 0
    if n_truncated and not len(diagonals[n_truncated].counts):
        return 0
    bins = contacts.bins
    if not has_positions(bins):
        return n_truncated
    # A threshold in base pairs depletes the next diagonal, and one on inward pairs several.
    limit = min(_MAX_TRUNCATED_SEPARATION // compute_bin_width(bins), _MAX_TRUNCATED_DIAGONALS)
    if 0 < n_truncated < limit:
        n_truncated += 1
    while n_truncated < limit and _is_depleted(diagonals, n_truncated + 1):
        n_truncated += 1
    return n_truncated


def _is_depleted(diagonals: Diagonals, offset: int) -> bool:
    """Return whether a diagonal is significantly below the extrapolation from the next two."""
    counts = [diagonals[offset + k].counts for k in range(3)]
    if min(np.count_nonzero(counts[1]), np.count_nonzero(counts[2])) <= _MIN_PAIRS:
        return False
    means = [
        values.clip(max=np.quantile(values, _WINSORIZING_QUANTILE)).mean() for values in counts
    ]
    margins = [_STANDARD_ERROR_MARGIN * values.std() / np.sqrt(len(values)) for values in counts]
    # Each margin is applied in the direction that speaks against depletion.
    observed = means[0] + margins[0]
    second_mean = means[1] - margins[1]
    third_mean = means[2] + margins[2]
    # The decay is log-convex, so a geometric extrapolation is a lower bound.
    return observed <= _DEPLETION_THRESHOLD * second_mean * max(second_mean / third_mean, 1)


def _detect_baits(contacts: ContactMap) -> Array | None:
    """Compute `find_baits`. The fast tests come first, and reject nearly all Hi-C maps."""
    diagonals = Diagonals(contacts)
    neighbors = diagonals[1]
    if len(neighbors.counts) <= _MIN_PAIRS:
        return None
    low_count, high_count = np.quantile(
        neighbors.counts, [_OFF_TARGET_QUANTILE, _ON_TARGET_QUANTILE]
    )
    if low_count >= _MAX_OFF_TARGET_RATIO * high_count:
        return None
    coverage = diagonals.coverage[diagonals.ordered_bins]
    if coverage.max() < _MIN_BAIT_ENRICHMENT * np.median(coverage):
        return None

    is_bait = _find_dominant_bins(contacts)
    is_baited = is_bait[neighbors.first_bins] | is_bait[neighbors.second_bins]
    on_target = neighbors.counts[is_baited]
    off_target = neighbors.counts[~is_baited]
    if np.count_nonzero(on_target) <= _MIN_BAITED_PAIRS or len(off_target) <= _MIN_PAIRS:
        return None
    # Twice the lower quartile keeps a few strong baits from dominating the mean.
    on_target_mean = min(on_target.mean(), np.quantile(on_target[on_target > 0], 0.25) * 2)
    if off_target.mean() >= _MAX_OFF_TARGET_RATIO * on_target_mean:
        return None
    bait_mask = is_bait[diagonals.ordered_bins]
    min_coverage = _MIN_BAIT_ENRICHMENT * np.median(coverage[~bait_mask])
    is_enriched = np.median(coverage[bait_mask]) > min_coverage
    return is_bait if is_enriched and bait_mask.mean() < _MAX_BAIT_FRACTION else None


def _find_dominant_bins(contacts: ContactMap) -> Array:
    """Return the mask of the bins that are the better-covered end of most of their contacts.

    The first two diagonals are ignored. Weak baits dominate only after the strong ones are masked.
    """
    short_range = sum(sparse.eye_array(len(contacts), k=k, format="csr") for k in (1, 2))
    contacts = contacts.without_pairs(short_range)
    is_dominant = np.zeros(len(contacts), bool)
    min_coverage = 0.0
    for round_index in range(_BAIT_SEARCH_ROUNDS):
        coverage = contacts.coverage()
        dominated_sums = sum(contacts.pair_rows.map_blocks(partial(_sum_by_dominant_bin, coverage)))
        is_new = dominated_sums > np.maximum(coverage / 2, min_coverage)
        if not is_new.any():
            break
        is_dominant |= is_new
        if round_index == 0:
            min_coverage = _MIN_RELATIVE_BAIT_COVERAGE * np.median(coverage[is_new])
        contacts = contacts.with_scaling(None, ~is_new)
    return is_dominant


def _sum_by_dominant_bin(coverage: Array, first_row: int, block: sparse.csr_array) -> Array:
    """Add each count of a block to the bin of its pair that has the higher coverage."""
    rows = first_row + get_row_indices(block)
    columns = block.indices
    dominant_bins = np.where(coverage.take(rows) > coverage.take(columns), rows, columns)
    return np.bincount(dominant_bins, block.data, len(coverage))

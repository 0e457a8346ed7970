"""Normalization of maps whose rows are partly unmeasured, and so must not get equal sums."""

import numpy as np
import pandas as pd

from genome3d._data.bias_detection import has_bin_bias
from genome3d._data.contacts import ContactMap
from genome3d._data.diagonals import Diagonals
from genome3d._data.pair_rows import PairRows
from genome3d._data.pixels import get_row_indices, keep_entries
from genome3d._data.unmeasured import MAX_UNBAITED_PAIRS, find_baits, list_unbaited_pairs
from genome3d._typing import Array
from genome3d.preprocessing._noise import estimate_robust_std

# A bait has under this fraction of its pairs unmeasured.
_MAX_BAIT_UNMEASURED_FRACTION = 0.25
# In a capture, the median bin has over this fraction of its pairs unmeasured.
_MIN_MEDIAN_UNMEASURED_FRACTION = 0.5
# The standard deviation of the baits' log row norms that structure alone causes.
_STRUCTURAL_LOG_STD = 0.2
# Row norms are clipped from below at their mean divided by this.
_MAX_NORM_RATIO = 100
# Pairs beyond this offset, in bins, estimate the enrichment of pairs with two baits.
_MIN_ENRICHMENT_OFFSET = 10
# The number of leading diagonals that count as short-range pairs.
_SHORT_RANGE_DIAGONALS = 3
# The width in bins of the moving average that `balance_locally` subtracts.
_SMOOTHING_WINDOW = 5


def mark_unbaited_unmeasured(contacts: ContactMap) -> ContactMap:
    """If the map is a capture, mark the pairs without a bait as unmeasured."""
    is_bait = find_baits(contacts)
    if is_bait is None:
        return contacts
    unbaited_pairs = list_unbaited_pairs(contacts, is_bait)
    if unbaited_pairs is None:
        raise ValueError(
            f"The map is a capture of {is_bait.sum():,} baits, and over "
            f"{MAX_UNBAITED_PAIRS:,} of its pairs have no bait and are unmeasured. "
            "Fit a smaller `region`, or use a coarser `resolution`."
        )
    return contacts.without_pairs(unbaited_pairs)


def find_marked_baits(contacts: ContactMap) -> Array | None:
    """Return the mask of the mostly measured bins, if most bins are mostly unmeasured."""
    if not contacts.unmeasured.nnz:
        return None
    has_contacts = contacts.coverage() > 0
    weights = has_contacts.astype(np.float64)
    unmeasured_counts = contacts.sum_unmeasured(weights)
    pair_counts = unmeasured_counts + contacts.partner_sums(weights)
    unmeasured_fractions = unmeasured_counts / np.maximum(pair_counts, 1)
    is_bait = has_contacts & (unmeasured_fractions < _MAX_BAIT_UNMEASURED_FRACTION)
    if not is_bait.any():
        return None
    is_capture = np.median(unmeasured_fractions[has_contacts]) > _MIN_MEDIAN_UNMEASURED_FRACTION
    return is_bait if is_capture else None


def balance_baits(contacts: ContactMap, is_bait: Array) -> ContactMap:
    """Equalize the L2 norms of the baits' rows, shrinking the log biases toward 0.

    The other bins keep a bias of 1: their rows measure the distance to a bait, not their bias.
    """
    has_contacts = contacts.coverage() > 0
    norms = np.sqrt(contacts.pair_rows.sum_rows(~is_bait, power=2)[is_bait])
    log_norms = np.log(norms.clip(norms.mean() / _MAX_NORM_RATIO))
    log_norms -= np.median(log_norms)
    total_variance = max(estimate_robust_std(log_norms) ** 2, _STRUCTURAL_LOG_STD**2)
    shrinkage = 1 - _STRUCTURAL_LOG_STD**2 / total_variance
    bias = np.ones(len(contacts))
    bias[is_bait] = np.exp(log_norms * shrinkage)

    # Two baits enrich a pair more than one does. The bins adjacent to a bait are the control.
    pairs = contacts.pairs()
    offsets = pairs.indices - get_row_indices(pairs)
    long_range_pairs = PairRows(keep_entries(pairs, offsets > _MIN_ENRICHMENT_OFFSET))
    bait_contacts = long_range_pairs.sum_rows(is_bait / bias) / bias
    is_control = has_contacts & ~is_bait & (np.roll(is_bait, 1) | np.roll(is_bait, -1))
    if bait_contacts[is_bait].any() and bait_contacts[is_control].any():
        bias[is_bait] *= bait_contacts[is_bait].mean() / bait_contacts[is_control].mean()
    return contacts.with_scaling(bias, has_contacts)


def lacks_short_range_pairs(contacts: ContactMap) -> bool:
    """Return whether the first diagonals, on which SCN relies, are unmeasured."""
    if not contacts.unmeasured.nnz:
        return False
    diagonals = Diagonals(contacts, include_empty_bins=True)
    offsets = range(1, _SHORT_RANGE_DIAGONALS + 1)
    return not any(len(diagonals[offset].counts) for offset in offsets)


def balance_locally(contacts: ContactMap) -> ContactMap:
    """Use the high-pass filtered log coverage as the log bias, if the rows show a bias.

    The smooth component of the coverage reflects the local density of the structure.
    """
    bias = np.ones(len(contacts))
    if has_bin_bias(contacts):
        ordered_bins = Diagonals(contacts).ordered_bins
        log_coverage = pd.Series(np.log(contacts.coverage()[ordered_bins]))
        trend = log_coverage.rolling(_SMOOTHING_WINDOW, min_periods=1, center=True).mean()
        bias[ordered_bins] = np.exp(log_coverage - trend)
    return contacts.with_scaling(bias)

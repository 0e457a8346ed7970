"""Tests of whether a map holds raw counts with per-bin biases or is already normalized."""

import numpy as np

from genome3d._data.contacts import ContactMap
from genome3d._data.count_unit import estimate_count_unit

# Bias correlation that suggests a bias. Real raw maps gave 0.29 to 0.97, and simulations without
# biases up to 0.15.
WEAK_BIAS_CORRELATION = 0.2
# Bias correlation that is conclusive.
STRONG_BIAS_CORRELATION = 0.6
# In a balanced map, three row sums in four are within this relative deviation from their median.
# In the most uniform raw map, half were within 0.04.
_MAX_BALANCED_DEVIATION = 0.01
# The number of diagonals that count as short-range contacts.
_SHORT_RANGE_DIAGONALS = 3
# The bias correlation is 0 if fewer bins have both short-range and long-range contacts.
_MIN_BINS = 10
# A difference of sums below this fraction of the sum is rounding error.
_CANCELLATION_RTOL = 1e-9


def is_raw(contacts: ContactMap) -> bool:
    """Return whether a map needs balancing: its rows are uneven, and not merely from cropping."""
    pairs = contacts.pair_rows
    if contacts.bias is not None or not pairs.nnz or _has_uniform_rows(contacts):
        return False
    if estimate_count_unit(pairs) is not None:
        # A strong negative correlation indicates a balanced map that was cropped and rounded.
        return has_bin_bias(contacts, -STRONG_BIAS_CORRELATION)
    # Normalization by genomic features leaves some bias, but it drops the diagonal.
    if contacts.diagonal().any():
        return has_bin_bias(contacts, WEAK_BIAS_CORRELATION)
    return has_bin_bias(contacts, STRONG_BIAS_CORRELATION)


def has_bin_bias(contacts: ContactMap, min_correlation: float = STRONG_BIAS_CORRELATION) -> bool:
    """Return whether the bins differ by a factor that is common to all their contacts."""
    return _compute_bias_correlation(contacts) > min_correlation


def _has_uniform_rows(contacts: ContactMap) -> bool:
    """Test the L1 and L2 row norms, under each treatment of diagonals by balancing programs."""
    pairs = contacts.pair_rows
    indices = np.arange(len(contacts))
    main_diagonal = contacts.diagonal()
    first_diagonal = pairs.look_up(indices[:-1], indices[1:])
    for power in (1, 2):
        pair_sums = contacts.coverage() if power == 1 else pairs.sum_rows(power=2)
        diagonal_terms = main_diagonal**power
        neighbor_terms = np.append(first_diagonal**power, 0) + np.append(0, first_diagonal**power)
        for row_sums in (
            pair_sums,
            pair_sums + diagonal_terms,
            pair_sums + 2 * diagonal_terms,
            pair_sums - neighbor_terms,
        ):
            is_valid = (pair_sums > 0) & (row_sums > _CANCELLATION_RTOL * pair_sums)
            if not is_valid.any():
                continue
            deviations = np.abs(row_sums[is_valid] - np.median(row_sums[is_valid]))
            # Relative to the off-diagonal sums: a large diagonal makes any rows look uniform.
            deviations /= np.minimum(row_sums, pair_sums)[is_valid]
            if np.quantile(deviations, 0.75) < power * _MAX_BALANCED_DEVIATION:
                return True
    return False


def _compute_bias_correlation(contacts: ContactMap) -> float:
    """Return the rank correlation of log short-range and log long-range coverage.

    Both are detrended by second differences along the bins. A bias raises both. After balancing,
    one is high where the other is low, in any region of the map.
    """
    pairs = contacts.pair_rows
    nonempty_rows = np.flatnonzero(np.diff(pairs.indptr))
    # Rows are sorted, so the first entry of each is its nearest partner.
    _, nearest_columns, _ = pairs.get_entries(pairs.indptr[nonempty_rows])
    min_offset = (nearest_columns - nonempty_rows).min()
    rows = np.repeat(nonempty_rows, _SHORT_RANGE_DIAGONALS)
    offsets = min_offset + np.tile(np.arange(_SHORT_RANGE_DIAGONALS), len(nonempty_rows))
    columns = (rows + offsets).clip(max=pairs.n_bins - 1)
    counts = pairs.look_up(rows, columns)
    coverage = contacts.coverage()
    short_range = np.bincount(rows, counts, len(coverage))
    short_range += np.bincount(columns, counts, len(coverage))
    long_range = coverage - short_range
    is_valid = (short_range > 0) & (long_range > _CANCELLATION_RTOL * coverage)
    if is_valid.sum() < _MIN_BINS:
        return 0.0
    second_differences = np.diff(np.log([short_range[is_valid], long_range[is_valid]]), 2)
    ranks = second_differences.argsort().argsort()
    return float(np.corrcoef(ranks).flat[1])

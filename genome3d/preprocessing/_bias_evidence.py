"""The evidence that differences in coverage are technical biases and not the structure.

Balancing removes both. It is necessary for an experiment, and distorts counts that were simulated
without biases. The two differ in how a bin's row departs from those of its chain neighbors: a bias
multiplies the contacts with every partner by one factor, while a displacement brings the bin closer
to some parts of the genome and moves it away from others.
"""

import numpy as np
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._data.count_unit import estimate_smallest_count
from genome3d._data.pixels import make_indicator
from genome3d._typing import Array
from genome3d.bins import argsort_bins
from genome3d.metrics import compute_spearman

# The partners of a bin are divided into this many groups of consecutive bins.
_GROUP_COUNT = 16
# The minimum number of bins in a group, and of groups.
_MIN_GROUP_SIZE = 4
# A contrast that is based on this many reads has half the weight of an exact one.
_HALF_WEIGHT_READS = 50
# In a chain, a bin has over this multiple of the mean group's reads in its own group.
_MIN_OWN_GROUP_ENRICHMENT = 1.5
# The standard errors that are subtracted from the bias fraction.
_CONFIDENCE_Z_SCORE = 2
# The bias fractions over which the exponent rises from 0 to 1.
_BIAS_FRACTION_RANGE = (1 / 3, 2 / 3)
# The same for the z-score of the correlation between the main diagonal and the coverage.
_DIAGONAL_Z_SCORE_RANGE = (3, 5)


def estimate_bias_exponent(contacts: ContactMap) -> float:
    """Return the power, from 0 to 1, to which the biases from balancing should be raised."""
    order = argsort_bins(contacts.bins)
    rows = order[contacts.coverage()[order] > 0]
    # The groups repeat with the width of a measured band, so that every bin has all of them.
    period = int(contacts.partner_sums(contacts.coverage() > 0).max()) + 1
    group_count = min(_GROUP_COUNT, period // _MIN_GROUP_SIZE)
    if group_count < _MIN_GROUP_SIZE:
        return 0.0
    groups = np.arange(len(rows)) * group_count // period % group_count
    reads = _count_reads_by_group(contacts, rows, groups)
    if not _is_in_chain_order(reads, groups):
        return 0.0
    bias_fraction = _estimate_min_bias_fraction(reads, groups)
    # The reads within a bin depend on its bias, and not on its position. Simulations have none.
    correlation = compute_spearman(contacts.diagonal()[rows], contacts.coverage()[rows])
    diagonal_z_score = np.nan_to_num(correlation) * np.sqrt(len(rows))
    return max(
        float(np.interp(bias_fraction, _BIAS_FRACTION_RANGE, (0, 1))),
        float(np.interp(diagonal_z_score, _DIAGONAL_Z_SCORE_RANGE, (0, 1))),
    )


def _count_reads_by_group(contacts: ContactMap, rows: Array, groups: Array) -> Array:
    """Count the reads of `rows` with each group's even and odd bins: (n_rows, n_groups, 2)."""
    half_count = 2 * (groups.max() + 1)
    halves = 2 * groups + np.arange(len(rows)) % 2
    membership = make_indicator(rows, halves, (len(contacts), half_count))

    def sum_block(first_row: int, block: sparse.csr_array) -> Array:
        block_rows = slice(first_row, first_row + block.shape[0])
        sums = (membership[block_rows].T @ block).T.toarray()
        sums[block_rows] += (block @ membership).toarray()
        return sums

    sums = sum(contacts.pair_rows.map_blocks(sum_block), np.zeros(membership.shape))
    return sums[rows].reshape(len(rows), -1, 2) / estimate_smallest_count(contacts.pair_rows)


def _is_in_chain_order(reads: Array, groups: Array) -> bool:
    """Return whether consecutive bins are neighbors in space, which the contrasts assume."""
    group_reads = reads.sum(axis=2)
    enrichment = group_reads[np.arange(len(groups)), groups] / group_reads.mean(axis=1)
    return bool(np.median(enrichment) > _MIN_OWN_GROUP_ENRICHMENT)


def _estimate_min_bias_fraction(reads: Array, groups: Array) -> float:
    """Return a lower confidence bound on the fraction of the contrasts' variance that is bias.

    A contrast compares a bin's reads in one half of a group with the mean of its two neighbors'.
    The covariance between different groups is the variance that all partners share. That between
    the two halves of one group is the total variance. Neither includes the sampling noise.
    """
    center_reads = 2 * reads[1:-1]
    neighbor_reads = reads[:-2] + reads[2:]
    total_reads = center_reads + neighbor_reads
    # The reads near the diagonal measure the genomic separation, so their groups are excluded.
    padded_groups = np.pad(groups, 1, mode="edge")
    is_distal = np.ones((len(total_reads), reads.shape[1], 1))
    for near_groups in (padded_groups[:-4], padded_groups[4:]):
        is_distal[np.arange(len(total_reads)), near_groups] = 0
    scale = is_distal / (total_reads + _HALF_WEIGHT_READS)
    weights = scale * total_reads
    weighted_contrasts = scale * (center_reads - neighbor_reads)

    total_variances = weighted_contrasts.prod(axis=2).sum(axis=1)
    shared_variances = _sum_cross_products(weighted_contrasts) * weights.prod(axis=2).sum(axis=1)
    cross_weights = _sum_cross_products(weights)
    shared_variances /= np.where(cross_weights > 0, cross_weights, np.inf)
    shared_variance = shared_variances.sum()
    if shared_variance <= 0:
        return 0.0
    total_variance = max(total_variances.sum(), shared_variance)
    residuals = shared_variances - shared_variance / total_variance * total_variances
    # Consecutive contrasts share bins, which about doubles the variance of a sum.
    standard_error = np.sqrt(2 * residuals @ residuals)
    return float((shared_variance - _CONFIDENCE_Z_SCORE * standard_error) / total_variance)


def _sum_cross_products(values: Array) -> Array:
    """For `values` (n, n_groups, 2), sum the products over pairs of different groups: (n,)."""
    group_sums = values.sum(axis=2)
    return (group_sums[:, 1:] * group_sums.cumsum(axis=1)[:, :-1]).sum(axis=1)

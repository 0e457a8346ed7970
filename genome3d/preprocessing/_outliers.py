"""Detection of outlier pixels, such as PCR duplicates and collapsed repeats."""

from functools import partial
from itertools import islice, product

import numpy as np
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._data.count_unit import estimate_smallest_count
from genome3d._data.diagonals import Diagonal, Diagonals
from genome3d._data.pair_rows import PairRows
from genome3d._data.pixels import make_indicator
from genome3d._typing import Array
from genome3d.preprocessing._noise import extrapolate_tail

# A map with fewer nonempty bins is not tested.
_MIN_BINS = 20
# An outlier exceeds this multiple of the largest of its eight adjacent pixels. The pixels around
# a loop or a junction are elevated too.
_OUTLIER_RATIO = 10.0
# A pixel above this multiple of the high counts of the first diagonals is an outlier.
_MAX_NEIGHBOR_RATIO = 30.0
# The number of measured diagonals that count as the first ones.
_FIRST_DIAGONAL_COUNT = 3
# They are searched below this offset.
_MAX_FIRST_OFFSET = 64
# The number of reads that counting noise can give a pixel where the adjacent ones have none.
_NOISE_READS = 3.0
# A peak exceeds this multiple of the noise, and of the adjacent pixels.
_PEAK_RATIO = 2.5
# The number of highest pixels that do not count toward the noise, in a map of any size.
_BASE_OUTLIER_COUNT = 5
# One more such pixel is allowed for this many bins.
_BINS_PER_OUTLIER = 20


def without_wild_pixels(contacts: ContactMap) -> ContactMap:
    """Mark outlier pixels, which are far above all adjacent ones, as unmeasured.

    An outlier has over 10 times the count of the adjacent pixels, and a ratio that the map's other
    peaks would reach in under 0.1% of maps. A pixel that has 30 times the count of well-covered
    neighbors along the chain is an outlier too.

    Parameters
    ----------
    contacts : ContactMap
        Raw or normalized. A map from `prepare` is returned unchanged.

    Returns
    -------
    ContactMap of shape (n_bins, n_bins)
        The outliers are listed in `unmeasured`, and counted in ``findings.outlier_count``.
    """
    if contacts.findings.balancing is not None:
        return contacts
    n_nonempty_bins = int(np.count_nonzero(contacts.coverage()))
    if n_nonempty_bins < _MIN_BINS:
        return contacts
    pairs = contacts.pair_rows
    noise = _NOISE_READS * estimate_smallest_count(pairs)
    max_outliers = _BASE_OUTLIER_COUNT + n_nonempty_bins // _BINS_PER_OUTLIER
    first_diagonals = _list_first_diagonals(contacts)
    max_count = max(_compute_count_limit(first_diagonals, max_outliers), _OUTLIER_RATIO * noise)
    candidates = pairs.map_blocks(partial(_find_candidates, _PEAK_RATIO * noise, max_count))
    rows, columns, counts = map(np.concatenate, zip(*candidates, strict=True))
    if not len(counts):
        return contacts

    local_counts = _compute_adjacent_maximum(pairs, Diagonals(contacts), rows, columns, counts)
    if first_diagonals:
        # Nothing nearer than the first measured diagonal is adjacent to it, so its median is used.
        first = first_diagonals[0]
        partners = np.full(len(contacts), -1)
        partners[first.first_bins] = first.second_bins
        is_first = (partners[rows] == columns) | (partners[columns] == rows)
        local_counts = np.maximum(local_counts, is_first * np.median(first.counts))
    heights = counts / (local_counts + noise)
    # In a map of one structure, every close approach is a peak, so the tail is long.
    max_height = extrapolate_tail(heights, _PEAK_RATIO, max_outliers)
    is_outlier = heights > max(max_height, _OUTLIER_RATIO)
    is_outlier |= counts > max_count * max(max_height / _OUTLIER_RATIO, 1)
    if not is_outlier.any():
        return contacts
    outliers = make_indicator(rows[is_outlier], columns[is_outlier], contacts.shape)
    return contacts.without_pairs(outliers).noting(outlier_count=int(is_outlier.sum()))


def _list_first_diagonals(contacts: ContactMap) -> list[Diagonal]:
    """Return the first diagonals that have contacts. Empty bins count toward their offsets."""
    diagonals = Diagonals(contacts, include_empty_bins=True)
    all_diagonals = (diagonals[offset] for offset in range(1, _MAX_FIRST_OFFSET))
    nonempty = (diagonal for diagonal in all_diagonals if diagonal.counts.any())
    return list(islice(nonempty, _FIRST_DIAGONAL_COUNT))


def _compute_count_limit(first_diagonals: list[Diagonal], max_outliers: int) -> float:
    """Return an absolute limit, which detects adjacent outliers that mask each other."""
    counts = np.sort(np.concatenate([[], *(diagonal.counts for diagonal in first_diagonals)]))
    if np.count_nonzero(counts) <= max_outliers:
        return np.inf
    return _MAX_NEIGHBOR_RATIO * counts[-max_outliers - 1]


def _find_candidates(
    min_count: float, max_count: float, first_row: int, block: sparse.csr_array
) -> tuple[Array, Array, Array]:
    """Return rows, columns and counts of the entries above `max_count` or peaks in their row."""
    indices = np.flatnonzero(block.data > min_count)
    for direction in (1, -1):
        adjacent_indices = (indices + direction) % block.nnz
        is_adjacent_zero = block.indices[adjacent_indices] != block.indices[indices] + direction
        thresholds = np.minimum(_PEAK_RATIO * block.data[adjacent_indices], max_count)
        indices = indices[is_adjacent_zero | (block.data[indices] > thresholds)]
    rows = first_row + np.searchsorted(block.indptr, indices, "right") - 1
    return rows, block.indices[indices], block.data[indices]


def _compute_adjacent_maximum(
    pairs: PairRows, diagonals: Diagonals, rows: Array, columns: Array, counts: Array
) -> Array:
    """Return the largest count adjacent to each pixel, scaled up where coverage is lower."""
    coverage = diagonals.coverage
    order = diagonals.ordered_bins
    ranks = np.zeros(len(coverage), np.intp)
    ranks[order] = np.arange(len(order))

    def list_shifted_bins(bins: Array) -> list[tuple[Array, Array | int]]:
        """Return the bins and both their neighbors, each with its coverage correction."""
        remaining_coverage = coverage[bins] - counts
        shifted: list[tuple[Array, Array | int]] = [(bins, 1)]
        for shift in (-1, 1):
            neighbors = order[(ranks[bins] + shift).clip(0, len(order) - 1)]
            correction = (remaining_coverage / coverage[neighbors]).clip(1, _OUTLIER_RATIO)
            shifted.append((neighbors, correction))
        return shifted

    maximum = np.zeros(len(counts))
    for (row_bins, row_scale), (column_bins, column_scale) in product(
        list_shifted_bins(rows), list_shifted_bins(columns)
    ):
        first_bins = np.minimum(row_bins, column_bins)
        second_bins = np.maximum(row_bins, column_bins)
        is_other_pixel = (first_bins != rows) | (second_bins != columns)
        adjacent_counts = is_other_pixel * pairs.look_up(first_bins, second_bins)
        maximum = np.maximum(maximum, adjacent_counts * row_scale * column_scale)
    return maximum

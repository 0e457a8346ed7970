"""Integer counts in four bytes per pixel, a third of what a CSR matrix of float64 takes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genome3d._typing import Array

_KEY_BITS = 32  # Of a column and its count together.


@dataclass(frozen=True, eq=False)
class PackedPixels:
    """A square matrix of integers in CSR order, with each column and its count in one key.

    Keys sort like their columns. A count that does not fit its bits is stored separately.

    Attributes
    ----------
    indptr : int64 ndarray of shape (n_bins + 1,)
    keys : uint32 ndarray of shape (nnz,)
        ``column << count_bits | count``.
    overflow_indices, overflow_counts : ndarrays of shape (n_overflows,)
        The ascending int64 indices into `keys` of the counts that do not fit, and those counts
        as float64.
    is_canonical : bool
        Whether all counts are positive, and the columns of each row ascend strictly from the
        diagonal or beyond it. Only then can `PairRows` read the matrix.
    """

    indptr: Array
    keys: Array
    overflow_indices: Array
    overflow_counts: Array
    is_canonical: bool

    @property
    def shape(self) -> tuple[int, int]:
        """The shape (n_bins, n_bins)."""
        n_bins = len(self.indptr) - 1
        return n_bins, n_bins

    @property
    def count_bits(self) -> int:
        """The number of low bits of a key that hold the count."""
        return compute_count_bits(self.shape[1])

    def to_csr(self) -> sparse.csr_array:
        """Unpack all entries, in their stored order, to float64."""
        counts = (self.keys & ((1 << self.count_bits) - 1)).astype(np.float64)
        counts[self.overflow_indices] = self.overflow_counts
        columns = (self.keys >> self.count_bits).view(np.int32)
        indptr = self.indptr.astype(sparse.get_index_dtype(maxval=len(self.keys)))
        return sparse.csr_array((counts, columns, indptr), shape=self.shape)


def compute_count_bits(n_bins: int) -> int:
    """Return the bits of a key that the columns of `n_bins` bins leave for the count."""
    return _KEY_BITS - n_bins.bit_length()


class PixelPacker:
    """Builds the `PackedPixels` of `indptr` from disjoint ranges, in any order and any thread."""

    def __init__(self, indptr: Array) -> None:
        self._indptr = indptr.astype(np.int64)
        self._count_bits = compute_count_bits(len(indptr) - 1)
        self._keys = np.empty(indptr[-1], np.uint32)
        self._overflows = {-1: (np.zeros(0, np.int64), np.zeros(0))}  # By the start of the range.
        self._is_canonical = True

    def store(self, start: int, columns: Array, counts: Array) -> None:
        """Pack the entries from index `start` on. `columns` must be valid bin indices."""
        keys = self._keys[start : start + len(columns)]
        keys[:] = columns
        descents = start + 1 + np.flatnonzero(keys[1:] <= keys[:-1])
        if counts.min(initial=1) <= 0 or not self._are_row_starts(descents).all():
            self._is_canonical = False
        count_limit = 1 << self._count_bits
        small_counts = counts.astype(np.uint32)
        overflows = np.zeros(0, np.int64)
        if counts.min(initial=0) < 0 or int(counts.max(initial=0)) >= count_limit:
            overflows = np.flatnonzero((counts < 0) | (counts >= count_limit))
            small_counts[overflows] = 0
        self._overflows[start] = (start + overflows, counts[overflows].astype(np.float64))
        keys <<= self._count_bits
        keys |= small_counts

    def finish(self) -> PackedPixels:
        """Return the matrix, once every entry has been stored."""
        starts = sorted(self._overflows)
        overflow_indices = np.concatenate([self._overflows[start][0] for start in starts])
        overflow_counts = np.concatenate([self._overflows[start][1] for start in starts])
        seams = np.array([start for start in starts if start > 0], np.int64)
        is_ascending = self._get_columns(seams - 1) < self._get_columns(seams)
        rows = np.flatnonzero(np.diff(self._indptr))
        is_canonical = (
            self._is_canonical
            and bool((is_ascending | self._are_row_starts(seams)).all())
            and bool((self._get_columns(self._indptr[rows]) >= rows).all())
        )
        return PackedPixels(
            self._indptr, self._keys, overflow_indices, overflow_counts, is_canonical
        )

    def _get_columns(self, indices: Array) -> Array:
        return self._keys[indices] >> self._count_bits

    def _are_row_starts(self, indices: Array) -> Array:
        return self._indptr[np.searchsorted(self._indptr, indices)] == indices

"""The layout of values over all pairs of bins: a band along the diagonal, and blocks beyond it."""

import numpy as np

from genome3d._kernels.dynamics import elements
from genome3d._kernels.dynamics.cpu import CpuDevice
from genome3d._typing import Array


class PairTable:
    """One entry for each cis pair of bins in the band, and then one for each pair of blocks.

    Parameters
    ----------
    chromosomes, blocks : int arrays of shape (n_bins,)
        Ascending labels 0, 1, ... No block spans two chromosomes.
    band_blocks : int
        The band holds the pairs of bins whose blocks differ by less than this.

    Attributes
    ----------
    entry_index : int32 array of shape (n_bins, 4)
        The input of `elements.find_entry`.
    band_size, block_count : int
        The number of entries in the band, and of blocks.
    rows, columns : int32 arrays of shape (n_entries,)
        The bins of each entry; for a pair of blocks, their first bins.
    is_used : boolean array of shape (n_entries,)
        False for a bin and itself, and for the pairs of blocks that the band covers.
    separations : int32 array of shape (n_entries,)
        The difference of `columns` and `rows` within a chromosome, and 0 between chromosomes.
    """

    def __init__(self, chromosomes: Array, blocks: Array, band_blocks: int) -> None:
        self.blocks = blocks
        bins = np.arange(len(blocks))
        block_starts = np.flatnonzero(np.diff(blocks, prepend=-1))
        self.block_count = len(block_starts)
        band_end = np.searchsorted(blocks, blocks + band_blocks)
        chromosome_ends = np.searchsorted(chromosomes, chromosomes, "right").astype(np.int32)
        band_end = np.clip(band_end, bins, chromosome_ends)
        band_rows, band_columns, band_offsets = _list_upper_rows(band_end)
        self.band_size = len(band_rows)
        block_rows, block_columns, block_offsets = _list_upper_rows(
            np.full(self.block_count, self.block_count)
        )

        self.entry_index = np.empty((len(bins), 4), np.int32)
        self.entry_index[:, elements.BAND_END] = band_end
        self.entry_index[:, elements.BAND_OFFSET] = band_offsets
        self.entry_index[:, elements.BLOCK_OFFSET] = self.band_size + block_offsets[blocks]
        self.entry_index[:, elements.BLOCK] = blocks
        self._block_pairs = (block_rows, block_columns)
        self.rows = np.concatenate([band_rows, block_starts[block_rows]], dtype=np.int32)
        self.columns = np.concatenate([band_columns, block_starts[block_columns]], dtype=np.int32)
        self.is_used = self.rows != self.columns
        beyond_band = slice(self.band_size, None)
        self.is_used[beyond_band] &= self.columns[beyond_band] >= band_end[self.rows[beyond_band]]
        is_cis = self.columns < chromosome_ends.take(self.rows)
        self.separations = np.where(is_cis, self.columns - self.rows, 0)

    def __len__(self) -> int:
        return len(self.rows)

    def find_entries(self, rows: Array, columns: Array, device: CpuDevice) -> Array:
        """Return the uint32 entry of each pair of bins."""
        entries = np.empty(len(rows), np.uint32)
        pair_bins = (rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False))
        device.map(elements.look_up_entry, len(rows), self.entry_index, *pair_bins, entries)
        return entries

    def sum_products(self, values: Array) -> Array:
        """Sum ``values[i] * values[j]`` over each entry's pairs of bins; 0 for an unused entry."""
        band = slice(self.band_size)
        block_sums = np.bincount(self.blocks, values).astype(np.float32)
        values = values.astype(np.float32)
        band_products = values.take(self.rows[band]) * values.take(self.columns[band])
        block_products = block_sums.take(self._block_pairs[0]) * block_sums.take(
            self._block_pairs[1]
        )
        return np.concatenate([band_products, block_products]) * self.is_used

    def take_blocks(self, matrix: Array) -> Array:
        """Return the values of a (n_blocks, n_blocks) matrix for the entries beyond the band."""
        return matrix[self._block_pairs]


def _list_upper_rows(row_ends: Array) -> tuple[Array, Array, Array]:
    """List the pairs with ``row <= column < row_ends[row]``, in row-major order.

    Return their rows and columns, and each row's offset from a column to the index of its pair.
    """
    indices = np.arange(len(row_ends), dtype=np.int32)
    lengths = row_ends - indices
    offsets = (np.cumsum(lengths) - lengths - indices).astype(np.int32)
    rows = np.repeat(indices, lengths)
    return rows, np.arange(len(rows), dtype=np.int32) - np.repeat(offsets, lengths), offsets

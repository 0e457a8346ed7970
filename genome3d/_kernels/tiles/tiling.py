"""The partition of a contact map into tiles."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from genome3d._kernels.pixels import PixelSource
from genome3d._kernels.simd import LANES, aligned_zeros, round_up_to_lanes
from genome3d._kernels.threads import ThreadPool
from genome3d._kernels.tiles.aggregation import aggregate_pixels, normalize_tiles
from genome3d._kernels.tiles.beads import LEAF_FIELD_COUNT, BeadTable
from genome3d._kernels.tiles.clusters import initialize_clusters
from genome3d._kernels.tiles.selection import select_sources
from genome3d._typing import Array

_MIN_TILES_PER_THREAD = 3000  # With fewer, the overhead of a thread exceeds its gain.
_KEY_SENTINEL = 1 << 62  # Above every sort key of a tile.


class TileParameters(NamedTuple):
    """The scalars that all pairs share. `likelihood_constant` is, for counts, the dispersion."""

    alpha: float
    correlation_exponent: float
    likelihood_constant: float


class Tiling:
    """The sources of each leaf, selected for the current parameters of the beads.

    Row i was measured in columns ``band_start[i]`` to ``band_end[i] - 1``. If `rows` is None, the
    map is square: the sources are also the rows. If `max_sources` then covers the band, the tiles
    are the upper triangle and the sum is exact. Otherwise the tiling is symmetric: distant beads
    act as clusters, and each pair occurs in both triangles at half the weight.

    Attributes
    ----------
    tile_offsets : array of shape (n_leaves + 1,)
        Leaf k has tiles ``tile_offsets[k]`` to ``tile_offsets[k + 1] - 1``.
    tile_sources : array of shape (n_tiles,)
        The row of each tile's source in `sources`.
    left_fractions : array of shape (n_sources,)
        See `genome3d._kernels.tiles.clusters`.
    leaf_ranges : list of (int, int)
        The first and the end leaf of each thread.
    source_ranges : list of arrays of shape (2, n_leaves)
        For each thread, the first and the end tile of each leaf whose sources the thread owns.
    """

    def __init__(
        self,
        sources: BeadTable,
        parameters: TileParameters,
        *,
        rows: BeadTable | None = None,
        band_start: Array,
        band_end: Array,
        max_sources: int,
        thread_pool: ThreadPool,
    ) -> None:
        self.sources = sources
        self.rows = rows or sources
        self.thread_pool = thread_pool
        self.dtype = sources.dtype
        self.is_square = rows is None
        row_indices = np.arange(self.rows.bead_count)
        if self.is_square and np.mean(band_end - row_indices) <= max_sources:
            band_start = row_indices + 1
            max_sources = sources.bead_count
        self.is_symmetric = self.is_square and bool((band_start <= row_indices).any())
        self._band_start = _pad_to_whole_leaves(band_start)
        self._band_end = _pad_to_whole_leaves(band_end)
        self._diagonal_columns = _pad_to_whole_leaves(
            row_indices if self.is_square else np.full(len(row_indices), -1)
        )

        first_rows = row_indices[::LANES]
        leaf_band_start = np.minimum.reduceat(band_start, first_rows).astype(np.int64)
        leaf_band_end = np.maximum(np.maximum.reduceat(band_end, first_rows), leaf_band_start)
        column_counts = leaf_band_end - leaf_band_start
        tile_counts = np.minimum(column_counts, max_sources)
        self.tile_offsets = np.append(0, np.cumsum(tile_counts))
        self.max_tiles_per_leaf = int(tile_counts.max())
        self.has_clusters = bool((tile_counts < column_counts).any())

        tile_count = self.tile_offsets[-1]
        thread_count = int(np.clip(tile_count // _MIN_TILES_PER_THREAD, 1, thread_pool.n_threads))
        thread_offsets = np.linspace(0, tile_count, thread_count, endpoint=False)
        first_leaves = np.searchsorted(self.tile_offsets, thread_offsets)
        self.leaf_ranges = list(pairwise([*first_leaves, len(tile_counts)]))

        self.left_fractions = np.zeros(sources.bead_count, self.dtype)
        self._source_weights = np.zeros(2 * sources.bead_count)
        if self.has_clusters:
            initialize_clusters(tuple(sources.arrays), self._source_weights, self.left_fractions)
            source_starts = self._select_sources(parameters, leaf_band_start, leaf_band_end)
        else:
            self._source_weights[:] = 1  # A single bead is wholly measured or not at all.
            first_columns = np.repeat(leaf_band_start - self.tile_offsets[:-1], tile_counts)
            source_starts = first_columns + np.arange(tile_count)
        self._build_index(source_starts, leaf_band_end, thread_offsets)

    def make_tile_array(self) -> Array:
        """Return aligned zeros of shape (n_tiles, LANES)."""
        return aligned_zeros((len(self.tile_sources), LANES), self.dtype)

    def aggregate_counts(self, counts: PixelSource | None, unmeasured: PixelSource) -> Array:
        """Return the mean count per pair, of shape (n_tiles, LANES), or UNMEASURED.

        Of a square map, both matrices are the upper triangle. `counts` is None for all zeros.
        """
        tile_counts = self._aggregate_matrix(counts, np.ones(self.sources.bead_count))
        if len(unmeasured.keys):
            unmeasured_weights = self._aggregate_matrix(unmeasured, self._source_weights)
        else:
            unmeasured_weights = tile_counts[:0]
        self.thread_pool.run(
            normalize_tiles,
            self.leaf_ranges,
            self._band_start,
            self._band_end,
            self._diagonal_columns,
            self.tile_offsets,
            self._source_starts,
            self.tile_sources,
            self.sources.arrays.metadata,
            self._source_weights,
            unmeasured_weights,
            tile_counts,
        )
        return tile_counts

    def _aggregate_matrix(self, matrix: PixelSource | None, weights: Array) -> Array:
        """Sum the entries of `matrix`, times the `weights` of their sources, by tile and lane."""
        tile_sums = self.make_tile_array()
        if matrix is None:
            return tile_sums
        row_capacity = np.diff(matrix.indptr).max(initial=1)
        # Early leaves have long rows and late leaves long columns, so the load is balanced.
        task_arguments = [
            (
                first_leaf,
                end_leaf,
                np.empty(row_capacity, np.int32),
                np.empty(row_capacity),
                self.tile_offsets.copy(),
            )
            for first_leaf, end_leaf in self.leaf_ranges
        ]
        self.thread_pool.run(
            aggregate_pixels,
            task_arguments,
            tuple(matrix),
            self.rows.bead_count,
            self.is_symmetric,
            weights,
            self.tile_offsets,
            self._source_starts,
            tile_sums,
        )
        return tile_sums

    def _select_sources(
        self, parameters: TileParameters, leaf_band_start: Array, leaf_band_end: Array
    ) -> Array:
        """Return the first bead of each tile's source, unsorted within a leaf."""
        leaf_shape = (self.sources.padded_mode_count + LEAF_FIELD_COUNT, LANES)
        task_arguments = [
            (
                np.arange(first_leaf, end_leaf),
                aligned_zeros(leaf_shape, self.dtype),
                np.zeros(self.max_tiles_per_leaf),
                np.zeros(self.max_tiles_per_leaf, np.int64),
            )
            for first_leaf, end_leaf in self.leaf_ranges
        ]
        source_starts = np.empty(self.tile_offsets[-1], np.int64)
        self.thread_pool.run(
            select_sources,
            task_arguments,
            tuple(self.rows.arrays),
            tuple(self.sources.arrays),
            np.array(parameters, self.dtype),
            self.rows.bead_count,
            leaf_band_start,
            leaf_band_end,
            self.tile_offsets,
            source_starts,
        )
        return source_starts

    def _build_index(
        self, unsorted_starts: Array, leaf_band_end: Array, thread_offsets: Array
    ) -> None:
        """Sort the tiles of each leaf by column, and assign their sources to threads."""
        bead_count = self.sources.bead_count
        tile_counts = np.diff(self.tile_offsets)
        leaf_keys = np.arange(len(tile_counts)) * (bead_count + 1)
        tile_keys = np.sort(unsorted_starts + np.repeat(leaf_keys, tile_counts))
        starts = tile_keys - np.repeat(leaf_keys, tile_counts)
        member_counts = np.minimum(
            np.diff(tile_keys, append=_KEY_SENTINEL), np.repeat(leaf_band_end, tile_counts) - starts
        )
        cluster_rows = bead_count + starts + member_counts // 2
        self.tile_sources = np.where(member_counts > 1, cluster_rows, starts).astype(np.int32)
        self._source_starts = starts.astype(np.int32)

        # A thread owns the sources that start in its segment of the chain.
        cumulative_tiles = np.append(0, np.cumsum(np.bincount(starts, minlength=bead_count)))
        segment_edges = np.append(np.searchsorted(cumulative_tiles, thread_offsets), bead_count)
        tile_edges = np.searchsorted(tile_keys, segment_edges[:, None] + leaf_keys)
        self.source_ranges = [tile_edges[k : k + 2] for k in range(len(thread_offsets))]


def _pad_to_whole_leaves(values: Array) -> Array:
    """Return `values` as int64, padded with zeros to a multiple of LANES."""
    padded = np.zeros(round_up_to_lanes(len(values)), np.int64)
    padded[: len(values)] = values
    return padded

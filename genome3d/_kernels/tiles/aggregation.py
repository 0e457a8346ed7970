"""Aggregation of the pixels of a map into tiles. The output has shape (n_tiles, LANES)."""

import numpy as np

from genome3d._kernels.formulas.interface import UNMEASURED
from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.pixels import (
    END_COLUMN,
    PixelSource,
    SourceFields,
    find_entry,
    get_row_entries,
    read_entries,
)
from genome3d._kernels.simd import LANES
from genome3d._kernels.tiles.beads import MEMBER_COUNT
from genome3d._typing import Array

_MIN_MEASURED_FRACTION = 1e-4  # Of a source's weight. Below it, the pair counts as unmeasured.


@kernel
def aggregate_pixels(
    first_leaf: int,
    end_leaf: int,
    columns: Array,
    values: Array,
    tile_cursors: Array,
    fields: SourceFields,
    row_count: int,
    is_symmetric: bool,
    weights: Array,
    tile_offsets: Array,
    source_starts: Array,
    tile_sums: Array,
) -> None:
    """Add each entry in the rows of the given leaves, times its column's weight, to its tile.

    If `is_symmetric`, the entries of the transpose are added too. `columns` and `values` are the
    buffers of `read_entries`, and `tile_cursors` starts as a copy of `tile_offsets`.
    """
    source = PixelSource(*fields)
    first_row = first_leaf * LANES
    end_row = min(end_leaf * LANES, row_count)
    for i in range(0 if is_symmetric else first_row, end_row):
        start, stop = get_row_entries(source, i)
        if i < first_row:
            start = find_entry(source, start, stop, first_row)
            stop = find_entry(source, start, stop, end_row)
        entry_count = read_entries(source, i, start, stop, columns, values)
        if i >= first_row:
            entry = np.uint64(0)
            end_tile = tile_offsets[i // LANES + 1]
            for tile in range(tile_offsets[i // LANES], end_tile):
                tile_end = source_starts[tile + 1] if tile + 1 < end_tile else END_COLUMN
                total = 0.0
                while np.int64(entry) < entry_count and columns[entry] < tile_end:
                    total += values[entry] * weights[np.uint32(columns[entry])]
                    entry += np.uint64(1)
                tile_sums[tile, i % LANES] += total
        if is_symmetric:
            for k in range(np.uint64(entry_count)):
                if columns[k] >= end_row:
                    break
                column = np.uint32(columns[k])
                leaf_index = column // np.uint32(LANES)
                tile = _advance_cursor(tile_cursors, leaf_index, i, tile_offsets, source_starts)
                tile_sums[tile, column % np.uint32(LANES)] += values[k] * weights[i]


@inline
def _advance_cursor(
    tile_cursors: Array, leaf_index: int, bead: int, tile_offsets: Array, source_starts: Array
) -> np.uint64:
    """Move the cursor of a leaf forward to the tile whose source holds `bead`, and return it."""
    tile = tile_cursors[leaf_index]
    while tile < tile_offsets[leaf_index + 1] - 1 and source_starts[np.uint64(tile + 1)] <= bead:
        tile += 1
        tile_cursors[leaf_index] = tile
    return np.uint64(tile)


@kernel
def normalize_tiles(
    first_leaf: int,
    end_leaf: int,
    band_start: Array,
    band_end: Array,
    diagonal_columns: Array,
    tile_offsets: Array,
    source_starts: Array,
    tile_sources: Array,
    source_metadata: Array,
    source_weights: Array,
    unmeasured_weights: Array,
    counts: Array,
) -> None:
    """Convert the sums in `counts` to means per pair, and mark the other lanes as UNMEASURED.

    `unmeasured_weights` is empty, or has the weight of the unmeasured pairs in each lane of each
    tile. The mean of the measured pairs is extrapolated to them.
    """
    for leaf_index in range(first_leaf, end_leaf):
        for tile in range(tile_offsets[leaf_index], tile_offsets[leaf_index + 1]):
            source = tile_sources[tile]
            member_count = int(source_metadata[source, MEMBER_COUNT])
            start = source_starts[tile]
            stop = start + member_count
            for lane in range(LANES):
                i = leaf_index * LANES + lane
                measured_fraction = 1.0
                if len(unmeasured_weights):
                    measured_fraction -= unmeasured_weights[tile, lane] / source_weights[source]
                if (
                    band_start[i] <= start
                    and stop <= band_end[i]
                    and measured_fraction > _MIN_MEASURED_FRACTION
                    and not start <= diagonal_columns[i] < stop
                ):
                    counts[tile, lane] /= measured_fraction * member_count
                else:
                    counts[tile, lane] = UNMEASURED

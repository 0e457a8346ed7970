"""The Barnes-Hut loop in O(n log n + non-zeros), for large sparse maps.

First every pair is summed with the observation 0, which needs no data, so distant beads can be
merged into clusters. Then each stored pair adds the exact correction for its observation. A
*leaf* is `LANES` consecutive beads. They share one list of sources, which covers the chain from
the leaf to its end.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from genome3d._kernels.bead_table import (
    AXIS_COUNT,
    FIELD_COUNT,
    HESSIAN_FIELD,
    LOG_WEIGHT_GRADIENT_FIELD,
    MULTIPLICITY_FIELD,
    OUTPUT_COUNT,
)
from genome3d._kernels.formulas.interface import Term
from genome3d._kernels.integers import fetch_and_increment
from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.pixels import find_lower_bound
from genome3d._kernels.rows.row_loop import (
    CLUSTER_MODE,
    CORRECTION_MODE,
    TOTAL_COUNT,
    BeadFields,
    CsrArrays,
    CsrRows,
    get_bead_fields,
    sum_row,
)
from genome3d._kernels.rows.tree import find_source
from genome3d._kernels.simd import LANES, load, round_up_to_lanes, splat, store
from genome3d._kernels.table_rows import accumulate_row, gather_rows, move_row, scatter_add_rows
from genome3d._typing import Array

# A thread's scratch buffer holds the sources' input fields, their outputs and the curvatures.
FAR_FIELD_SCRATCH_ROWS = FIELD_COUNT + OUTPUT_COUNT + 1


@kernel
def build_source_lists(
    leaves: Array,
    leaf_coords: Array,
    table: Array,
    variances: Array,
    opening_threshold: float,
    source_counts: Array,
    source_lists: Array,
) -> None:
    """Fill the rows `leaves` of `source_lists` with rows of the tree's `table`.

    `source_counts` receives the full length of each list, even where that exceeds the width of
    `source_lists`. `leaf_coords` is a scratch buffer of shape (4, LANES).
    """
    bead_count = len(table) // 2
    for leaf in leaves:
        leaf_start = leaf * LANES
        for lane in range(LANES):
            for axis in range(AXIS_COUNT):
                leaf_coords[axis, lane] = table[min(leaf_start + lane, bead_count - 1), axis]
        points = (
            load(leaf_coords, 0),
            load(leaf_coords, LANES),
            load(leaf_coords, 2 * LANES),
            load(leaf_coords, 3 * LANES),
        )
        source_count = 0
        bead = leaf_start
        while bead < bead_count:
            # The beads of the leaf itself are listed singly.
            end = bead + 1 if bead < leaf_start + LANES else bead_count
            row, size = find_source(table, variances, points, opening_threshold, bead, end)
            if source_count < source_lists.shape[1]:
                source_lists[leaf, source_count] = row
            bead += size
            source_count += 1
        source_counts[leaf] = source_count


@inline
def gather_sources(table: Array, row_indices: Array, sources: Array) -> None:
    """Copy rows of `table` to the columns of `sources`. Padding gets the multiplicity 0."""
    for j in range(0, len(row_indices), LANES):
        fields = gather_rows(table, row_indices, j)
        for field in range(FIELD_COUNT):
            store(sources, field * sources.shape[1] + j, fields[field])
    for j in range(len(row_indices), round_up_to_lanes(len(row_indices))):
        sources[MULTIPLICITY_FIELD, j] = 0


@inline
def _scatter_outputs(source_outputs: Array, row_indices: Array, accumulator: Array) -> None:
    """Add the columns of `source_outputs` to rows of `accumulator`, and reset them to zero."""
    width = source_outputs.shape[1]
    zero = splat(source_outputs.dtype.type(0))
    for j in range(0, len(row_indices), LANES):
        fields = (
            load(source_outputs, j),
            load(source_outputs, width + j),
            load(source_outputs, 2 * width + j),
            load(source_outputs, 3 * width + j),
            load(source_outputs, HESSIAN_FIELD * width + j),
            load(source_outputs, LOG_WEIGHT_GRADIENT_FIELD * width + j),
            zero,
            zero,
        )
        scatter_add_rows(accumulator, row_indices, j, fields)
        for field in range(OUTPUT_COUNT):
            store(source_outputs, field * width + j, zero)


@inline
def _add_row_result(
    bead_outputs: BeadFields, row_totals: tuple[float, ...], outputs: Array, totals: Array
) -> None:
    for field in range(OUTPUT_COUNT):
        outputs[field] += bead_outputs[field]
    for k in range(TOTAL_COUNT):
        totals[k] += row_totals[k]


@cache
def make_far_field_loop(term: Term, extended: bool, precision: str) -> Callable[..., None]:
    """Return a kernel like that of `make_exact_loop`, over blocks of leaves, with sparse outputs.

    A thread's `accumulator` has the shape of `table`, and is zero between blocks. Block b moves
    its rows ``output_rows[output_indptr[b] : output_indptr[b + 1]]`` from there to that same
    range of `block_outputs`.
    """

    def far_field_loop(
        scratch: Array,
        accumulator: Array,
        block_counter: Array,
        csr_arrays: CsrArrays,
        source_counts: Array,
        source_lists: Array,
        block_bounds: Array,
        output_indptr: Array,
        output_rows: Array,
        table: Array,
        parameters: Array,
        block_outputs: Array,
        block_totals: Array,
        pair_curvature: Array,
    ) -> None:
        rows = CsrRows(*csr_arrays)
        bead_count = len(table) // 2
        block_count = len(block_totals)
        sources = scratch[:FIELD_COUNT]
        source_outputs = scratch[FIELD_COUNT : FIELD_COUNT + OUTPUT_COUNT]
        row_curvature = scratch[FIELD_COUNT + OUTPUT_COUNT]
        for _ in range(block_count):
            block = fetch_and_increment(block_counter)
            if block >= block_count:
                break
            totals = block_totals[block]
            for k in range(TOTAL_COUNT):
                totals[k] = 0
            for leaf in range(block_bounds[block], block_bounds[block + 1]):
                leaf_start = leaf * LANES
                leaf_end = min(leaf_start + LANES, bead_count)

                # All pairs, with the observation 0.
                source_rows = source_lists[leaf, : source_counts[leaf]]
                gather_sources(table, source_rows, sources)
                for i in range(leaf_start, leaf_end):
                    # Removing bead i from the sources counts each pair within the leaf once.
                    sources[MULTIPLICITY_FIELD, i - leaf_start] = 0
                    bead_outputs, row_totals = sum_row(
                        term,
                        CLUSTER_MODE,
                        extended,
                        get_bead_fields(table, i),
                        sources,
                        start=0,
                        end=len(source_rows),
                        observations=rows.data,
                        parameters=parameters,
                        source_outputs=source_outputs,
                        pair_curvature=row_curvature,
                    )
                    if i == leaf_end - 1:
                        _scatter_outputs(source_outputs, source_rows, accumulator)
                    _add_row_result(bead_outputs, row_totals, accumulator[i], totals)

                # The corrections for the stored pairs.
                for i in range(leaf_start, leaf_end):
                    first_entry = rows.indptr[i]
                    entry_count = rows.indptr[i + 1] - first_entry
                    columns = rows.columns[first_entry : first_entry + entry_count]
                    gather_sources(table, columns, sources)
                    bead_outputs, row_totals = sum_row(
                        term,
                        CORRECTION_MODE,
                        extended,
                        get_bead_fields(table, i),
                        sources,
                        start=0,
                        end=entry_count,
                        observations=rows.data[first_entry:],
                        parameters=parameters,
                        source_outputs=source_outputs,
                        pair_curvature=row_curvature,
                    )
                    _scatter_outputs(source_outputs, columns, accumulator)
                    _add_row_result(bead_outputs, row_totals, accumulator[i], totals)
                    if len(pair_curvature):
                        for j in range(entry_count):
                            pair_curvature[first_entry + j] = row_curvature[j]
            for entry in range(output_indptr[block], output_indptr[block + 1]):
                move_row(accumulator, output_rows[entry], block_outputs, entry)

    return kernel(far_field_loop, f"{term.__name__}_{extended}_{precision}")


@kernel
def mark_output_rows(
    first_block: int,
    end_block: int,
    csr_arrays: CsrArrays,
    source_counts: Array,
    source_lists: Array,
    block_bounds: Array,
    output_masks: Array,
) -> None:
    """Set `output_masks` (n_blocks, 2n) at the rows of the table that each block writes to."""
    rows = CsrRows(*csr_arrays)
    bead_count = len(rows.band_start)
    for block in range(first_block, end_block):
        mask = output_masks[block]
        for leaf in range(block_bounds[block], block_bounds[block + 1]):
            for row in source_lists[leaf, : source_counts[leaf]]:
                mask[np.uint32(row)] = True
        first_bead = min(block_bounds[block] * LANES, bead_count)
        end_bead = min(block_bounds[block + 1] * LANES, bead_count)
        for row in range(first_bead, end_bead):
            mask[row] = True
        for row in rows.columns[rows.indptr[first_bead] : rows.indptr[end_bead]]:
            mask[np.uint32(row)] = True


@kernel
def compress_output_masks(
    first_block: int, end_block: int, output_masks: Array, output_indptr: Array, output_rows: Array
) -> None:
    """Write the indices at which each block's mask is set to `output_rows`, without branches."""
    for block in range(first_block, end_block):
        entry = output_indptr[block]
        row = 0
        while entry < output_indptr[block + 1]:
            output_rows[entry] = row
            entry += output_masks[block, row]
            row += 1


@kernel
def reduce_sparse_blocks(
    start: int, end: int, output_indptr: Array, output_rows: Array, block_outputs: Array, out: Array
) -> None:
    """Sum the blocks' outputs for the table rows ``start:end`` into `out`, in block order."""
    for row in range(start, end):
        for field in range(out.shape[1]):
            out[row, field] = 0
    for block in range(len(output_indptr) - 1):
        block_end = output_indptr[block + 1]
        first_entry = find_lower_bound(output_rows, output_indptr[block], block_end, start)
        end_entry = find_lower_bound(output_rows, first_entry, block_end, end)
        for entry in range(first_entry, end_entry):
            accumulate_row(out, output_rows[entry], block_outputs, entry)

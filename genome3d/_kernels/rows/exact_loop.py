"""The O(n^2) loop over all measured pairs."""

from collections.abc import Callable
from functools import cache

import numpy as np

from genome3d._kernels.bead_table import OUTPUT_COUNT
from genome3d._kernels.formulas.interface import UNMEASURED, Term
from genome3d._kernels.integers import fetch_and_increment
from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.rows.row_loop import (
    BEAD_MODE,
    TOTAL_COUNT,
    CsrArrays,
    CsrRows,
    get_bead_fields,
    sum_row,
)
from genome3d._kernels.simd import fill_zeros, round_down_to_lanes, round_up_to_lanes
from genome3d._typing import Array


@inline
def _densify_row(rows: CsrRows, i: int, out: Array) -> None:
    """Write row `i` as whole vectors: 0 where nothing is stored, `UNMEASURED` in the padding."""
    offset = round_down_to_lanes(rows.band_start[i])
    end = round_up_to_lanes(rows.band_end[i])
    fill_zeros(out, 0, end - offset)
    for j in range(offset, rows.band_start[i]):
        out[j - offset] = UNMEASURED
    for j in range(rows.band_end[i], end):
        out[j - offset] = UNMEASURED
    for entry in range(np.uint64(rows.indptr[i]), np.uint64(rows.indptr[i + 1])):
        out[np.uint64(rows.columns[entry] - offset)] = rows.data[entry]


@kernel
def densify_rows(csr_arrays: CsrArrays, row_offsets: Array, out: Array) -> None:
    """Write each row i in dense form to `out`, from ``row_offsets[i]``."""
    rows = CsrRows(*csr_arrays)
    for i in range(len(rows.band_start)):
        _densify_row(rows, i, out[row_offsets[i] :])


@cache
def make_exact_loop(term: Term, extended: bool, precision: str) -> Callable[..., None]:
    """Return the kernel that sums `term` over all measured pairs.

    Each thread takes blocks of rows from `block_counter`, and fills `block_outputs`
    (n_blocks, OUTPUT_COUNT, width) and `block_totals` for them. `beads` is axis-major. If
    `dense_rows` is empty, each row is densified when it is used. Unless it is empty,
    `pair_curvature` receives the curvature of each stored pair.
    """

    def exact_loop(
        row_curvature: Array,
        row_buffer: Array,
        block_counter: Array,
        csr_arrays: CsrArrays,
        row_offsets: Array,
        dense_rows: Array,
        block_bounds: Array,
        beads: Array,
        parameters: Array,
        block_outputs: Array,
        block_totals: Array,
        pair_curvature: Array,
    ) -> None:
        rows = CsrRows(*csr_arrays)
        block_count = len(block_totals)
        for _ in range(block_count):
            block = fetch_and_increment(block_counter)
            if block >= block_count:
                break
            outputs = block_outputs[block]
            fill_zeros(outputs, 0, outputs.size)
            for k in range(TOTAL_COUNT):
                block_totals[block, k] = 0
            for i in range(block_bounds[block], block_bounds[block + 1]):
                if len(dense_rows):
                    observations = dense_rows[row_offsets[i] :]
                else:
                    observations = row_buffer
                    _densify_row(rows, i, observations)
                bead_outputs, row_totals = sum_row(
                    term,
                    BEAD_MODE,
                    extended,
                    get_bead_fields(beads.T, i),
                    beads,
                    start=round_down_to_lanes(rows.band_start[i]),
                    end=rows.band_end[i],
                    observations=observations,
                    parameters=parameters,
                    source_outputs=outputs,
                    pair_curvature=row_curvature,
                )
                for field in range(OUTPUT_COUNT):
                    outputs[field, i] += bead_outputs[field]
                for k in range(TOTAL_COUNT):
                    block_totals[block, k] += row_totals[k]
                if len(pair_curvature):
                    for entry in range(rows.indptr[i], rows.indptr[i + 1]):
                        pair_curvature[entry] = row_curvature[rows.columns[entry]]

    return kernel(exact_loop, f"{term.__name__}_{extended}_{precision}")


@kernel
def reduce_dense_blocks(start: int, end: int, block_outputs: Array, out: Array) -> None:
    """Sum the beads ``start:end`` of `block_outputs` into `out`, in float64 and in block order."""
    for field in range(len(out)):
        result = out[field][start:end]
        for j in range(len(result)):
            result[j] = 0
        for block in range(len(block_outputs)):
            summand = block_outputs[block, field][start:end]
            for j in range(len(result)):
                result[j] += summand[j]

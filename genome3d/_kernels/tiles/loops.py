"""The two passes that sum a likelihood over tiles.

The first pass is parallel over leaves and the second over sources. No two threads write to the
same address, and the result is bitwise independent of the thread count.

The *coefficient* of a pair is twice the derivative of its loss in the mean squared distance D.
Times the difference of two beads' modes, it gives their gradient.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from genome3d._kernels.elementary import LN2, log2
from genome3d._kernels.formulas.interface import Likelihood
from genome3d._kernels.integers import fetch_and_increment
from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.simd import (
    LANES,
    fill_zeros,
    full_like,
    load,
    load_scalar,
    maximum,
    prefetch,
    reduce_sum,
    splat,
    store,
)
from genome3d._kernels.tiles import stages
from genome3d._kernels.tiles.beads import (
    BEAD_FIELD_COUNT,
    CHAIN_ID,
    UNROLL_FACTOR,
    BeadArrays,
    BeadTuple,
    load_leaf,
)
from genome3d._typing import Array

# Tasks of the first pass.
GRADIENT_TASK = 0
HESSIAN_TASK = 1
SQUARED_DISTANCE_TASK = 2

COEFFICIENT_SUM = 4  # The column of the field outputs that follows the four derivatives.
TILE_SUM_COUNT = 4  # Per tile: the derivatives in the source's first three fields; the coefficient.
LEAF_TOTAL_COUNT = 4  # Per leaf: the loss, two derivatives, and the saturated loss.
_MIN_COUNT = 1e-30  # Keeps the logarithm of a zero count finite.


@cache
def make_leaf_pass(likelihood: Likelihood, precision: str) -> Callable[..., None]:
    """Compile the first pass, which takes leaves from `leaf_counter` and has these outputs.

    pair_values : (n_tiles, LANES)
        The coefficients, or D for SQUARED_DISTANCE_TASK.
    tile_sums : (n_tiles, TILE_SUM_COUNT)
        The input of `accumulate_sources`.
    mode_gradient, field_gradient : (n_rows, mode_count) and (n_rows, BEAD_FIELD_COUNT)
        The derivatives with respect to the rows, and the column COEFFICIENT_SUM.
    leaf_totals : (n_leaves, LEAF_TOTAL_COUNT)
        The loss, its derivatives in alpha and in the correlation exponent, and the saturated loss.

    HESSIAN_TASK replaces the first derivatives with Gauss-Newton second derivatives, and is the
    only task that computes the saturated loss.
    """

    def run_leaf_pass(
        leaf_buffer: Array,
        mode_sums: Array,
        scratch: Array,
        leaf_counter: Array,
        row_arrays: BeadTuple,
        source_arrays: BeadTuple,
        tile_offsets: Array,
        tile_sources: Array,
        observations: Array,
        parameters: Array,
        mode_count: int,
        task: int,
        pair_values: Array,
        tile_sums: Array,
        mode_gradient: Array,
        field_gradient: Array,
        leaf_totals: Array,
    ) -> None:
        rows = BeadArrays(*row_arrays)
        sources = BeadArrays(*source_arrays)
        row_count = len(field_gradient)
        alpha = splat(parameters[0])
        exponent = splat(parameters[1])
        constant = splat(parameters[2])
        zero = full_like(alpha, 0)
        for _ in range(len(leaf_totals)):
            leaf_index = fetch_and_increment(leaf_counter)
            if leaf_index >= len(leaf_totals):
                break
            first_row = leaf_index * LANES
            end_tile = tile_offsets[leaf_index + 1]
            leaf = load_leaf(rows, first_row, row_count, mode_count, leaf_buffer)
            min_chain, max_chain = _find_range(leaf_buffer[mode_count + BEAD_FIELD_COUNT])
            fill_zeros(mode_sums, np.int64(0), mode_count * LANES)
            loss = saturated_loss = d_alpha = d_exponent = coefficient_sum = zero
            d_amplitude = d_position = d_log_weight = d_inverse_ring = zero

            for first_tile in range(tile_offsets[leaf_index], end_tile, stages.BATCH_SIZE):
                batch = tile_sources[first_tile : min(first_tile + stages.BATCH_SIZE, end_tile)]
                batch_observations = observations[first_tile:]
                coefficients = pair_values[first_tile:]
                has_decay = False
                for source in batch:
                    chain = sources.metadata[np.uint32(source), CHAIN_ID]
                    has_decay |= (min_chain <= chain) & (chain <= max_chain)
                has_decay &= parameters[1] != 0
                stages.compute_mode_distances(
                    leaf_buffer, mode_count, sources.modes, batch, scratch
                )
                if has_decay:
                    stages.compute_correlations(leaf, sources, batch, exponent, scratch)
                stages.add_local_variances(leaf, sources, batch, has_decay, scratch)
                if task == SQUARED_DISTANCE_TASK:
                    for index in range(len(batch)):
                        offset = index * stages.TILE_STRIDE + stages.SQUARED_DISTANCE
                        store(coefficients, index * LANES, load(scratch, offset))
                    continue

                stages.compute_means(leaf, sources, batch, batch_observations, parameters, scratch)
                for index in range(len(batch)):
                    offset = index * stages.TILE_STRIDE
                    observation = maximum(load(batch_observations, index * LANES), 0)
                    multiplicity = load(scratch, offset + stages.MULTIPLICITY)
                    mean = load(scratch, offset + stages.MEAN)
                    log_mean = load(scratch, offset + stages.LOG_MEAN)
                    value, d_log_mean, information = likelihood(
                        mean, log_mean, observation, constant
                    )
                    loss += multiplicity * value
                    if task == HESSIAN_TASK:
                        d_log_mean = information
                        log_count = LN2 * log2(maximum(observation, _MIN_COUNT))
                        saturated = likelihood(observation, log_count, observation, constant)[0]
                        saturated_loss += multiplicity * saturated
                    store(scratch, offset + stages.D_LOG_MEAN, multiplicity * d_log_mean)
                alpha_factor = alpha * alpha if task == HESSIAN_TASK else alpha
                for index in range(len(batch)):
                    offset = index * stages.TILE_STRIDE
                    d_log_mean = load(scratch, offset + stages.D_LOG_MEAN)
                    d_alpha += d_log_mean * load(scratch, offset + stages.LOG_DISTANCE)
                    factor = alpha_factor / load(scratch, offset + stages.SQUARED_DISTANCE)
                    store(coefficients, index * LANES, d_log_mean * factor)

                if has_decay:
                    contour_sums = stages.differentiate_contour(
                        leaf, sources, batch, exponent, coefficients, scratch
                    )
                    d_exponent += contour_sums[0]
                    d_inverse_ring += contour_sums[1]
                field_sums = stages.differentiate_fields(
                    leaf.local_amplitude,
                    sources,
                    batch,
                    has_decay,
                    task == HESSIAN_TASK,
                    coefficients,
                    scratch,
                    tile_sums[first_tile:],
                )
                d_amplitude += field_sums[0]
                d_position += field_sums[1]
                d_log_weight += field_sums[2]
                coefficient_sum += field_sums[3]
                if task == GRADIENT_TASK:
                    stages.accumulate_weighted_modes(
                        mode_count, sources.modes, batch, coefficients, mode_sums
                    )

            for offset in range(0, mode_count * LANES, LANES):
                gradient = coefficient_sum * load(leaf_buffer, offset) - load(mode_sums, offset)
                store(leaf_buffer, offset, gradient)
            row_terms = (d_amplitude, d_position, d_log_weight, d_inverse_ring, coefficient_sum)
            for k, vector in enumerate(row_terms):
                store(leaf_buffer, (mode_count + k) * LANES, vector)
            for lane in range(min(LANES, row_count - first_row)):
                for k in range(mode_count):
                    mode_gradient[first_row + lane, k] = leaf_buffer[k, lane]
                for k in range(BEAD_FIELD_COUNT):
                    field_gradient[first_row + lane, k] = leaf_buffer[mode_count + k, lane]
            for k, vector in enumerate((loss, d_alpha, d_exponent, saturated_loss)):
                leaf_totals[leaf_index, k] = reduce_sum(vector)

    return kernel(run_leaf_pass, f"{likelihood.__name__}_{precision}")


@kernel
def accumulate_sources(
    tile_ranges: Array,
    row_modes: Array,
    source_modes: Array,
    tile_sources: Array,
    coefficients: Array,
    tile_sums: Array,
    mode_sums: Array,
    field_sums: Array,
) -> None:
    """The second pass: add tiles ``tile_ranges[0, k]`` to ``tile_ranges[1, k]`` of each leaf k.

    `mode_sums` and `field_sums` have a row for each source. `row_modes` has whole leaves, or is
    empty if only `field_sums` is requested.
    """
    width = source_modes.shape[1] if len(row_modes) else 0
    leaf_count = tile_ranges.shape[1]
    for leaf_index in range(leaf_count):
        first_tile = tile_ranges[0, leaf_index]
        end_tile = tile_ranges[1, leaf_index]
        # The stride skips the tiles of other threads, so hardware prefetching does not predict it.
        stride = tile_ranges[0, min(leaf_index + 1, leaf_count - 1)] - first_tile
        for tile in range(first_tile, end_tile, UNROLL_FACTOR):
            for next_tile in range(tile + stride, tile + stride + UNROLL_FACTOR):
                prefetch(coefficients, next_tile * LANES)
            prefetch(tile_sums, (tile + stride) * TILE_SUM_COUNT)
            prefetch(tile_sources, tile + stride)
            start_0 = tile * LANES
            start_1 = min(tile + 1, end_tile - 1) * LANES
            start_2 = min(tile + 2, end_tile - 1) * LANES
            start_3 = min(tile + 3, end_tile - 1) * LANES
            for k in range(0, width, LANES):
                sum_0 = sum_1 = sum_2 = sum_3 = splat(source_modes.dtype.type(0))
                for lane in range(LANES):
                    modes = load(row_modes, (leaf_index * LANES + lane) * width + k)
                    sum_0 += load_scalar(coefficients, start_0 + lane) * modes
                    sum_1 += load_scalar(coefficients, start_1 + lane) * modes
                    sum_2 += load_scalar(coefficients, start_2 + lane) * modes
                    sum_3 += load_scalar(coefficients, start_3 + lane) * modes
                for index, weighted_sum in enumerate((sum_0, sum_1, sum_2, sum_3)):
                    if tile + index < end_tile:
                        offset = load_scalar(tile_sources, tile + index) * width + k
                        total = load_scalar(tile_sums, (tile + index + 1) * TILE_SUM_COUNT - 1)
                        gradient = total * load(source_modes, offset) - weighted_sum
                        store(mode_sums, offset, load(mode_sums, offset) + gradient)
        for tile in range(np.uint64(first_tile), np.uint64(end_tile)):
            source_row = field_sums[np.uint32(tile_sources[tile])]
            tile_row = tile_sums[tile]
            for k in range(TILE_SUM_COUNT - 1):
                source_row[k] += tile_row[k]
            source_row[COEFFICIENT_SUM] += tile_row[TILE_SUM_COUNT - 1]


@inline
def _find_range(lane_values: Array) -> tuple[float, float]:
    """Return the minimum and the maximum of LANES values."""
    lowest = highest = lane_values[0]
    for lane in range(LANES):
        lowest = min(lowest, lane_values[lane])
        highest = max(highest, lane_values[lane])
    return lowest, highest

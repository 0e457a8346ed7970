"""Loops over a list of pairs: for data too sparse for rows, and for means that sum over homologs.

Each loop sums the pairs ``start:end``. Beads are the rows of `table`. `bead_indices` has one row
for each bead of a pair, and `data` is 0 in the padding. A loop adds to `outputs`, which has the
shape of `table`, and to `totals`. Unless it is empty, `pair_curvature` receives the curvature of
each pair of beads.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeAlias

from genome3d._kernels.bead_table import WEIGHT_FIELD
from genome3d._kernels.elementary import LN2, log2
from genome3d._kernels.formulas.interface import SOFTENING, Decay, DecayResult, Likelihood, Term
from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.simd import (
    LANES,
    SimdVector,
    full_like,
    load,
    maximum,
    reduce_sum,
    splat,
    store,
)
from genome3d._kernels.table_rows import gather_rows, scatter_add_rows
from genome3d._typing import Array

_MIN_MEAN = 1e-25  # The mean of a missing homolog, whose weight is 0.

_FieldVectors: TypeAlias = tuple[SimdVector, ...]  # The input or output fields of `LANES` beads.


class _PairGeometry(NamedTuple):
    dx: SimdVector
    dy: SimdVector
    dz: SimdVector
    du: SimdVector
    squared_distance: SimdVector
    weight: SimdVector


class _PairContribution(NamedTuple):
    """What one of the four pairs of beads adds to the sum of a pair of bins."""

    outputs: _FieldVectors
    zero_count_value: SimdVector
    alpha_derivative: SimdVector
    curvature: SimdVector


@inline
def _compute_geometry(first: _FieldVectors, second: _FieldVectors) -> _PairGeometry:
    dx = first[0] - second[0]
    dy = first[1] - second[1]
    dz = first[2] - second[2]
    du = first[3] - second[3]
    squared_distance = SOFTENING + dx * dx + dy * dy + dz * dz + du * du
    weight = first[WEIGHT_FIELD] * second[WEIGHT_FIELD]
    return _PairGeometry(dx, dy, dz, du, squared_distance, weight)


@inline
def _compute_outputs(
    pair: _PairGeometry,
    radial_gradient: SimdVector,
    curvature: SimdVector,
    log_weight_derivative: SimdVector,
) -> _FieldVectors:
    """Return the output fields of the first bead of `pair`."""
    return (
        radial_gradient * pair.dx,
        radial_gradient * pair.dy,
        radial_gradient * pair.dz,
        radial_gradient * pair.du,
        curvature,
        log_weight_derivative,
    )


@inline
def _add_outputs(a: _FieldVectors, b: _FieldVectors) -> _FieldVectors:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4], a[5] + b[5]


@inline
def _scatter_pair_outputs(
    outputs: Array, row_indices: Array, k: int, sign: int, fields: _FieldVectors
) -> None:
    """Add `fields` to ``outputs[row_indices[k : k + LANES]]``, the gradient times `sign`."""
    zero = full_like(fields[0], 0)
    gradient = sign * fields[0], sign * fields[1], sign * fields[2], sign * fields[3]
    scatter_add_rows(outputs, row_indices, k, (*gradient, fields[4], fields[5], zero, zero))


@cache
def make_pair_list_loop(term: Term) -> Callable[..., None]:
    """Return the kernel that sums `term`, which must be 0 at the observation 0."""

    def pair_list_loop(
        start: int,
        end: int,
        outputs: Array,
        totals: Array,
        bead_indices: Array,
        data: Array,
        table: Array,
        parameters: Array,
        pair_curvature: Array,
    ) -> None:
        term_parameters = splat(parameters[0]), splat(parameters[1])
        for k in range(start, end, LANES):
            first = gather_rows(table, bead_indices[0], k)
            second = gather_rows(table, bead_indices[1], k)
            pair = _compute_geometry(first, second)
            value, radial_gradient, curvature, alpha_derivative, log_weight_derivative = term(
                pair.squared_distance, load(data, k), pair.weight, term_parameters
            )
            fields = _compute_outputs(pair, radial_gradient, curvature, log_weight_derivative)
            _scatter_pair_outputs(outputs, bead_indices[0], k, 1, fields)
            _scatter_pair_outputs(outputs, bead_indices[1], k, -1, fields)
            totals[0] += reduce_sum(value)
            totals[1] += reduce_sum(alpha_derivative)
            if pair_curvature.size:
                store(pair_curvature, k, curvature)

    return kernel(pair_list_loop, term.__name__)


@cache
def make_homolog_loop(decay: Decay, likelihood: Likelihood) -> Callable[..., None]:
    """Return the kernel that sums over pairs of bins, each of which has four pairs of beads.

    `bead_indices` holds both homologs of the first bin, then both of the second. The nine rows
    of `data` count the reads with the phases 00, 01, 0x, 10, 11, 1x, x0 and x1 (x is unphased),
    and then all reads. The count of all reads follows `likelihood`, with the sum of the four
    means. Given that count, the phased reads are multinomial in proportion to the means; the
    bins' phasing rates are a constant factor. As in the far field, the terms of the four pairs
    at the count 0 are subtracted, because another loop sums those over all pairs.
    """

    @inline
    def compute_contribution(
        pair: _PairGeometry,
        decay_result: DecayResult,
        mean: SimdVector,
        assigned_count: SimdVector,
        pooled_derivatives: tuple[SimdVector, SimdVector],
        likelihood_parameter: SimdVector,
    ) -> _PairContribution:
        """`assigned_count` is the expected number of the phased reads that are from `pair`."""
        _, decay_gradient, decay_curvature, decay_alpha_derivative = decay_result
        derivative_per_mean, information_per_mean = pooled_derivatives
        zero = full_like(mean, 0)
        zero_count_value, zero_count_derivative, zero_count_information = likelihood(
            mean, zero, zero, likelihood_parameter
        )
        derivative = mean * derivative_per_mean - assigned_count - zero_count_derivative
        information = maximum(mean * information_per_mean, assigned_count)
        excess_curvature = (information - zero_count_information) * decay_curvature
        return _PairContribution(
            _compute_outputs(pair, derivative * decay_gradient, excess_curvature, derivative),
            zero_count_value,
            derivative * decay_alpha_derivative,
            information * decay_curvature,
        )

    def homolog_loop(
        start: int,
        end: int,
        outputs: Array,
        totals: Array,
        bead_indices: Array,
        data: Array,
        table: Array,
        parameters: Array,
        pair_curvature: Array,
    ) -> None:
        term_parameters = splat(parameters[0]), splat(parameters[1])
        likelihood_parameter = term_parameters[1]
        width = data.shape[1]
        for k in range(start, end, LANES):
            first_0 = gather_rows(table, bead_indices[0], k)
            first_1 = gather_rows(table, bead_indices[1], k)
            second_0 = gather_rows(table, bead_indices[2], k)
            second_1 = gather_rows(table, bead_indices[3], k)
            pair_00 = _compute_geometry(first_0, second_0)
            pair_01 = _compute_geometry(first_0, second_1)
            pair_10 = _compute_geometry(first_1, second_0)
            pair_11 = _compute_geometry(first_1, second_1)
            decay_00 = decay(pair_00.squared_distance, term_parameters)
            decay_01 = decay(pair_01.squared_distance, term_parameters)
            decay_10 = decay(pair_10.squared_distance, term_parameters)
            decay_11 = decay(pair_11.squared_distance, term_parameters)
            mean_00 = _MIN_MEAN + pair_00.weight * decay_00[0]
            mean_01 = _MIN_MEAN + pair_01.weight * decay_01[0]
            mean_10 = _MIN_MEAN + pair_10.weight * decay_10[0]
            mean_11 = _MIN_MEAN + pair_11.weight * decay_11[0]
            mean_0x = mean_00 + mean_01
            mean_1x = mean_10 + mean_11
            mean_x0 = mean_00 + mean_10
            mean_x1 = mean_01 + mean_11
            count_00 = load(data, k)
            count_01 = load(data, width + k)
            count_0x = load(data, 2 * width + k)
            count_10 = load(data, 3 * width + k)
            count_11 = load(data, 4 * width + k)
            count_1x = load(data, 5 * width + k)
            count_x0 = load(data, 6 * width + k)
            count_x1 = load(data, 7 * width + k)
            pooled_count = load(data, 8 * width + k)

            # The value: the likelihood of all reads, and the multinomial of the phased reads.
            pooled_mean = mean_0x + mean_1x
            fully_phased_count = count_00 + count_01 + count_10 + count_11
            phased_count = fully_phased_count + count_0x + count_1x + count_x0 + count_x1
            log2_mean = log2(pooled_mean)
            value, derivative, information = likelihood(
                pooled_mean, LN2 * log2_mean, pooled_count, likelihood_parameter
            )
            fully_phased_logs = (
                count_00 * log2(mean_00)
                + count_01 * log2(mean_01)
                + count_10 * log2(mean_10)
                + count_11 * log2(mean_11)
            )
            half_phased_logs = (
                count_0x * log2(mean_0x)
                + count_1x * log2(mean_1x)
                + count_x0 * log2(mean_x0)
                + count_x1 * log2(mean_x1)
            )
            value += LN2 * (phased_count * log2_mean - fully_phased_logs - half_phased_logs)

            # The derivatives: half-phased reads are assigned in proportion to the means.
            pooled = (derivative + phased_count) / pooled_mean, information / pooled_mean
            ratio_0x = count_0x / mean_0x
            ratio_1x = count_1x / mean_1x
            ratio_x0 = count_x0 / mean_x0
            ratio_x1 = count_x1 / mean_x1
            assigned_00 = count_00 + mean_00 * (ratio_0x + ratio_x0)
            assigned_01 = count_01 + mean_01 * (ratio_0x + ratio_x1)
            assigned_10 = count_10 + mean_10 * (ratio_1x + ratio_x0)
            assigned_11 = count_11 + mean_11 * (ratio_1x + ratio_x1)
            result_00 = compute_contribution(
                pair_00, decay_00, mean_00, assigned_00, pooled, likelihood_parameter
            )
            result_01 = compute_contribution(
                pair_01, decay_01, mean_01, assigned_01, pooled, likelihood_parameter
            )
            result_10 = compute_contribution(
                pair_10, decay_10, mean_10, assigned_10, pooled, likelihood_parameter
            )
            result_11 = compute_contribution(
                pair_11, decay_11, mean_11, assigned_11, pooled, likelihood_parameter
            )

            outputs_0x = _add_outputs(result_00.outputs, result_01.outputs)
            _scatter_pair_outputs(outputs, bead_indices[0], k, 1, outputs_0x)
            outputs_1x = _add_outputs(result_10.outputs, result_11.outputs)
            _scatter_pair_outputs(outputs, bead_indices[1], k, 1, outputs_1x)
            outputs_x0 = _add_outputs(result_00.outputs, result_10.outputs)
            _scatter_pair_outputs(outputs, bead_indices[2], k, -1, outputs_x0)
            outputs_x1 = _add_outputs(result_01.outputs, result_11.outputs)
            _scatter_pair_outputs(outputs, bead_indices[3], k, -1, outputs_x1)
            totals[0] += reduce_sum(
                value
                - result_00.zero_count_value
                - result_01.zero_count_value
                - result_10.zero_count_value
                - result_11.zero_count_value
            )
            totals[1] += reduce_sum(
                result_00.alpha_derivative
                + result_01.alpha_derivative
                + result_10.alpha_derivative
                + result_11.alpha_derivative
            )
            if pair_curvature.size:
                store(pair_curvature, k, result_00.curvature)
                store(pair_curvature, width + k, result_01.curvature)
                store(pair_curvature, 2 * width + k, result_10.curvature)
                store(pair_curvature, 3 * width + k, result_11.curvature)

    return kernel(homolog_loop, f"{decay.__name__}_{likelihood.__name__}")

"""The inner loop of this family: any term, summed between one bead and a row of sources.

An *extended* sum adds the squared trans offset to the squared distances between chains. It also
gives the derivatives in that offset and in the log of each bead's weight.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from genome3d._kernels.bead_table import (
    CHAIN_FIELD,
    HESSIAN_FIELD,
    LOG_WEIGHT_GRADIENT_FIELD,
    MULTIPLICITY_FIELD,
    VARIANCE_FIELD,
    WEIGHT_FIELD,
)
from genome3d._kernels.formulas.interface import SOFTENING, Term, TermResult
from genome3d._kernels.jit import inline
from genome3d._kernels.simd import (
    LANES,
    STACK_VECTOR_COUNT,
    SimdVector,
    allocate_vectors,
    full_like,
    load,
    maximum,
    reduce_sum,
    round_up_to_lanes,
    splat,
    store,
    where,
)
from genome3d._typing import Array

# The modes of `sum_row`.
BEAD_MODE = 0  # Each source is a bead, with an observation.
CLUSTER_MODE = 1  # Each source is a cluster of beads, all with the observation 0.
CORRECTION_MODE = 2  # Each source is a bead, and the term at the observation 0 is subtracted.

# A sum's totals are its value, and its derivatives in alpha and in the squared trans offset.
TOTAL_COUNT = 3

# The first six input fields of one bead, or its output fields.
BeadFields: TypeAlias = tuple[float, float, float, float, float, float]
# A `CsrRows` as a plain tuple, which Numba dispatches faster.
CsrArrays: TypeAlias = tuple[Array, ...]


class CsrRows(NamedTuple):
    """Observations in CSR form. Row i was measured in ``band_start[i] : band_end[i]``."""

    indptr: Array
    columns: Array
    data: Array
    band_start: Array
    band_end: Array


def make_csr_rows(
    data: sparse.csr_array, band_start: Array, band_end: Array, dtype: DTypeLike
) -> CsrRows:
    """Convert to the one combination of dtypes that the kernels are compiled for."""
    # The padding lets the last row be read in whole vectors.
    padded_data = np.empty(data.nnz + LANES, dtype)
    padded_data[: data.nnz] = data.data
    padded_data[data.nnz :] = 0
    return CsrRows(
        indptr=np.require(data.indptr, np.int64, ["C", "W"]),
        columns=np.require(data.indices, np.int32, ["C", "W"]),
        data=padded_data[: data.nnz],
        band_start=band_start.astype(np.int64),
        band_end=band_end.astype(np.int64),
    )


@inline
def get_bead_fields(table: Array, i: int) -> BeadFields:
    """Return the coordinates, weight and chain in row `i` of `table`."""
    return (
        table[i, 0],
        table[i, 1],
        table[i, 2],
        table[i, 3],
        table[i, WEIGHT_FIELD],
        table[i, CHAIN_FIELD],
    )


@inline
def _scale_result(factor: SimdVector, result: TermResult) -> TermResult:
    return (
        factor * result[0],
        factor * result[1],
        factor * result[2],
        factor * result[3],
        factor * result[4],
    )


@inline
def _mask_result(mask: SimdVector, result: TermResult) -> TermResult:
    return (
        where(mask, result[0], 0),
        where(mask, result[1], 0),
        where(mask, result[2], 0),
        where(mask, result[3], 0),
        where(mask, result[4], 0),
    )


@inline
def _subtract_results(a: TermResult, b: TermResult) -> TermResult:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3], a[4] - b[4]


@inline
def sum_row(
    term: Term,
    mode: int,
    extended: bool,
    bead: BeadFields,
    sources: Array,
    start: int,
    end: int,
    observations: Array,
    parameters: Array,
    source_outputs: Array,
    pair_curvature: Array,
) -> tuple[BeadFields, tuple[float, float, float]]:
    """Sum `term` between `bead` and the columns ``start:end`` of the axis-major `sources`.

    ``observations[0]`` belongs to column `start`. The sources' outputs are added to
    `source_outputs`, which is as wide as `sources`, and the curvature of column j is written to
    ``pair_curvature[j]``. Returns the bead's outputs and the totals. `mode` and `extended` are
    constants at each call site, so their branches are eliminated.
    """
    _, _, _, _, bead_weight, chain = bead
    term_parameters = splat(parameters[0]), splat(parameters[1])
    width = sources.shape[1]
    zero = splat(sources.dtype.type(0))
    gradient_x = gradient_y = gradient_z = gradient_u = zero
    hessian_diagonal = log_weight_gradient = zero
    value_sum = alpha_gradient = trans_offset_gradient = zero
    # One loop for all three stages would spill the registers of AVX2.
    buffer = allocate_vectors(zero)
    for batch_start in range(start, end, STACK_VECTOR_COUNT * LANES):
        batch_size = min(STACK_VECTOR_COUNT, round_up_to_lanes(end - batch_start) // LANES)
        for k in range(batch_size):
            dx, dy, dz, du = _compute_offsets(bead, sources, batch_start + k * LANES)
            buffer[k] = SOFTENING + dx * dx + dy * dy + dz * dz + du * du

        for k in range(batch_size):
            j = batch_start + k * LANES
            squared_distance = buffer[k]
            weight = bead_weight * load(sources, WEIGHT_FIELD * width + j)
            is_trans = load(sources, CHAIN_FIELD * width + j) > chain
            if extended:
                squared_distance += where(is_trans, full_like(zero, parameters[2]), 0)

            if mode == CLUSTER_MODE:
                variance_term = load(sources, VARIANCE_FIELD * width + j)
                squared_distance = maximum(squared_distance + variance_term, -variance_term)
                observation = zero
                multiplicity = load(sources, MULTIPLICITY_FIELD * width + j)
                is_valid = multiplicity > 0
            else:
                observation = load(observations, j - start)
                multiplicity = zero + 1
                is_valid = observation >= 0
            result = term(squared_distance, observation, weight, term_parameters)
            if mode == CLUSTER_MODE:
                result = _scale_result(multiplicity, result)
            result = _mask_result(is_valid, result)
            store(pair_curvature, j, result[2])
            if mode == CORRECTION_MODE:
                zero_result = term(squared_distance, zero, weight, term_parameters)
                is_valid = load(sources, MULTIPLICITY_FIELD * width + j) > 0
                result = _mask_result(is_valid, _subtract_results(result, zero_result))
            value, radial_gradient, curvature, alpha_derivative, log_weight_derivative = result

            value_sum += value
            alpha_gradient += alpha_derivative
            hessian_diagonal += curvature
            _add_to(source_outputs, HESSIAN_FIELD * width + j, curvature)
            if extended:
                log_weight_gradient += log_weight_derivative
                trans_offset_gradient += where(is_trans, 0.5 * radial_gradient, 0)
                _add_to(
                    source_outputs, LOG_WEIGHT_GRADIENT_FIELD * width + j, log_weight_derivative
                )
            buffer[k] = radial_gradient

        for k in range(batch_size):
            j = batch_start + k * LANES
            dx, dy, dz, du = _compute_offsets(bead, sources, j)
            radial_gradient = buffer[k]
            gradient_x += radial_gradient * dx
            gradient_y += radial_gradient * dy
            gradient_z += radial_gradient * dz
            gradient_u += radial_gradient * du
            _subtract_from(source_outputs, j, radial_gradient * dx)
            _subtract_from(source_outputs, width + j, radial_gradient * dy)
            _subtract_from(source_outputs, 2 * width + j, radial_gradient * dz)
            _subtract_from(source_outputs, 3 * width + j, radial_gradient * du)

    bead_outputs = (
        reduce_sum(gradient_x),
        reduce_sum(gradient_y),
        reduce_sum(gradient_z),
        reduce_sum(gradient_u),
        reduce_sum(hessian_diagonal),
        reduce_sum(log_weight_gradient),
    )
    totals = reduce_sum(value_sum), reduce_sum(alpha_gradient), reduce_sum(trans_offset_gradient)
    return bead_outputs, totals


@inline
def _compute_offsets(bead: BeadFields, sources: Array, j: int) -> tuple[SimdVector, ...]:
    """Return the offsets of `bead` from the `LANES` sources from column `j` on, by axis."""
    width = sources.shape[1]
    return (
        bead[0] - load(sources, j),
        bead[1] - load(sources, width + j),
        bead[2] - load(sources, 2 * width + j),
        bead[3] - load(sources, 3 * width + j),
    )


@inline
def _add_to(array: Array, index: int, values: SimdVector) -> None:
    store(array, index, load(array, index) + values)


@inline
def _subtract_from(array: Array, index: int, values: SimdVector) -> None:
    store(array, index, load(array, index) - values)

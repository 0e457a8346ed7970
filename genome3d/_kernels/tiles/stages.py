"""The stages of the first pass that do not depend on the likelihood.

Each stage is a short loop over a batch of tiles of one leaf. One loop for all would need more
than the 16 registers of AVX2, and its chain of logarithms and powers would be too long for the
processor to overlap consecutive tiles. Stages exchange vectors through a scratch array of shape
(BATCH_SIZE, SCRATCH_FIELD_COUNT, LANES), which stays in the first-level cache.
"""

import numpy as np

from genome3d._kernels.elementary import LN2, exp2, log2
from genome3d._kernels.jit import inline
from genome3d._kernels.simd import (
    LANES,
    SimdVector,
    load,
    load_scalar,
    splat,
    store,
    store_sums,
    where,
)
from genome3d._kernels.tiles.beads import (
    CHAIN_ID,
    LOCAL_AMPLITUDE,
    LOG_WEIGHT,
    LOG_WEIGHT_OFFSET,
    MEMBER_COUNT,
    UNROLL_FACTOR,
    BeadArrays,
    Leaf,
    add_local_variance,
    compute_separation,
)
from genome3d._typing import Array

BATCH_SIZE = 32  # Tiles that pass through the stages together: a multiple of UNROLL_FACTOR.

# The offsets of the vectors of one tile in the scratch array.
SQUARED_DISTANCE = 0 * LANES
CORRELATION = 1 * LANES
LOG2_BASE = 2 * LANES
LOG_DISTANCE = 3 * LANES
LOG_MEAN = 4 * LANES
MEAN = 5 * LANES
MULTIPLICITY = 6 * LANES
D_LOG_MEAN = 7 * LANES
SCRATCH_FIELD_COUNT = 8
TILE_STRIDE = SCRATCH_FIELD_COUNT * LANES


@inline
def compute_mode_distances(
    leaf_buffer: Array, mode_count: int, source_modes: Array, batch: Array, scratch: Array
) -> None:
    """Set SQUARED_DISTANCE to the squared distances in mode space from the sources `batch`."""
    last = len(batch) - 1
    width = source_modes.shape[1]
    for index in range(0, len(batch), UNROLL_FACTOR):
        start_0 = load_scalar(batch, index) * width
        start_1 = load_scalar(batch, min(index + 1, last)) * width
        start_2 = load_scalar(batch, min(index + 2, last)) * width
        start_3 = load_scalar(batch, min(index + 3, last)) * width
        sum_0 = sum_1 = sum_2 = sum_3 = splat(source_modes.dtype.type(0))
        for k in range(mode_count):
            mode = load(leaf_buffer, k * LANES)
            offset_0 = mode - load_scalar(source_modes, start_0 + k)
            offset_1 = mode - load_scalar(source_modes, start_1 + k)
            offset_2 = mode - load_scalar(source_modes, start_2 + k)
            offset_3 = mode - load_scalar(source_modes, start_3 + k)
            sum_0 += offset_0 * offset_0
            sum_1 += offset_1 * offset_1
            sum_2 += offset_2 * offset_2
            sum_3 += offset_3 * offset_3
        for k, squared_distance in enumerate((sum_0, sum_1, sum_2, sum_3)):
            store(scratch, (index + k) * TILE_STRIDE + SQUARED_DISTANCE, squared_distance)


@inline
def compute_correlations(
    leaf: Leaf, sources: BeadArrays, batch: Array, exponent: SimdVector, scratch: Array
) -> None:
    """Set LOG2_BASE, and CORRELATION to base**-exponent within a chain, or 0 between chains."""
    for index in range(len(batch)):
        _, _, base = compute_separation(leaf, sources, np.uint32(load_scalar(batch, index)))
        store(scratch, index * TILE_STRIDE + LOG2_BASE, log2(base))
    for index in range(len(batch)):
        source = np.uint32(load_scalar(batch, index))
        rho = exp2(0 - exponent * load(scratch, index * TILE_STRIDE + LOG2_BASE))
        is_trans = leaf.chain_id != sources.metadata[source, CHAIN_ID]
        store(scratch, index * TILE_STRIDE + CORRELATION, where(is_trans, 0, rho))


@inline
def add_local_variances(
    leaf: Leaf, sources: BeadArrays, batch: Array, has_decay: bool, scratch: Array
) -> None:
    """Complete SQUARED_DISTANCE. Without `has_decay`, first set CORRELATION to 1 within a chain."""
    for index in range(len(batch)):
        source = np.uint32(load_scalar(batch, index))
        offset = index * TILE_STRIDE
        if has_decay:
            rho = load(scratch, offset + CORRELATION)
        else:
            is_trans = leaf.chain_id != sources.metadata[source, CHAIN_ID]
            rho = where(is_trans, splat(scratch.dtype.type(0)), 1)
            store(scratch, offset + CORRELATION, rho)
        squared_distance = add_local_variance(
            load(scratch, offset + SQUARED_DISTANCE),
            leaf.local_amplitude,
            sources.fields[source, LOCAL_AMPLITUDE],
            rho,
        )
        store(scratch, offset + SQUARED_DISTANCE, squared_distance)


@inline
def compute_means(
    leaf: Leaf,
    sources: BeadArrays,
    batch: Array,
    observations: Array,
    parameters: Array,
    scratch: Array,
) -> None:
    """Set LOG_DISTANCE, MULTIPLICITY, LOG_MEAN and MEAN. A negative observation is unmeasured."""
    alpha = splat(parameters[0])
    extra_cis_weight = splat(parameters[4]) - 1
    pair_multiplicity = parameters[3]
    for offset in range(0, len(batch) * TILE_STRIDE, TILE_STRIDE):
        log_distance = LN2 / 2 * log2(load(scratch, offset + SQUARED_DISTANCE))
        store(scratch, offset + LOG_DISTANCE, log_distance)
    for index in range(len(batch)):
        source = np.uint32(load_scalar(batch, index))
        offset = index * TILE_STRIDE
        pair_count = sources.metadata[source, MEMBER_COUNT] * pair_multiplicity
        pair_weight = 1 + load(scratch, offset + CORRELATION) * extra_cis_weight
        multiplicity = where(load(observations, index * LANES) < 0, 0, pair_count * pair_weight)
        source_log_weight = (
            sources.fields[source, LOG_WEIGHT] + sources.metadata[source, LOG_WEIGHT_OFFSET]
        )
        log_mean = (
            alpha * load(scratch, offset + LOG_DISTANCE) + leaf.log_weight + source_log_weight
        )
        store(scratch, offset + MULTIPLICITY, multiplicity)
        store(scratch, offset + LOG_MEAN, where(multiplicity > 0, log_mean, 0))
    for offset in range(0, len(batch) * TILE_STRIDE, TILE_STRIDE):
        store(scratch, offset + MEAN, exp2(1 / LN2 * load(scratch, offset + LOG_MEAN)))


@inline
def differentiate_contour(
    leaf: Leaf,
    sources: BeadArrays,
    batch: Array,
    exponent: SimdVector,
    coefficients: Array,
    scratch: Array,
) -> tuple[SimdVector, SimdVector]:
    """Return the derivatives of the loss in the exponent and in the inverse ring length.

    LOG2_BASE is replaced with half the derivative of D in the row's contour position.
    """
    d_exponent = d_inverse_ring = splat(scratch.dtype.type(0))
    for index in range(len(batch)):
        source = np.uint32(load_scalar(batch, index))
        offset = index * TILE_STRIDE
        coefficient = load(coefficients, index * LANES)
        signed_separation, separation, base = compute_separation(leaf, sources, source)
        amplitude_product = leaf.local_amplitude * sources.fields[source, LOCAL_AMPLITUDE]
        covariance = amplitude_product * load(scratch, offset + CORRELATION)
        by_base = exponent * covariance / base
        d_exponent += coefficient * covariance * load(scratch, offset + LOG2_BASE)
        d_inverse_ring = d_inverse_ring - coefficient * by_base * separation * separation
        by_row_position = where(signed_separation > 0, by_base, 0 - by_base) * (
            1 - 2 * separation * leaf.inverse_ring_length
        )
        store(scratch, offset + LOG2_BASE, by_row_position)
    return LN2 * d_exponent, d_inverse_ring


@inline
def differentiate_fields(
    row_amplitude: SimdVector,
    sources: BeadArrays,
    batch: Array,
    has_decay: bool,
    is_hessian: bool,
    coefficients: Array,
    scratch: Array,
    tile_sums: Array,
) -> tuple[SimdVector, SimdVector, SimdVector, SimdVector]:
    """Write `tile_sums`, and return the same four sums for the rows."""
    zero = splat(scratch.dtype.type(0))
    d_amplitude = d_position = d_log_weight = coefficient_sum = zero
    for index in range(len(batch)):
        offset = index * TILE_STRIDE
        source_amplitude = sources.fields[np.uint32(load_scalar(batch, index)), LOCAL_AMPLITUDE]
        coefficient = load(coefficients, index * LANES)
        d_log_mean = load(scratch, offset + D_LOG_MEAN)
        rho = load(scratch, offset + CORRELATION)
        # Half the derivatives of D in the amplitudes and in the contour positions.
        by_row_amplitude = row_amplitude - source_amplitude * rho
        by_source_amplitude = source_amplitude - row_amplitude * rho
        by_row_position = load(scratch, offset + LOG2_BASE) if has_decay else zero
        by_source_position = 0 - by_row_position
        if is_hessian:
            squared_distance = load(scratch, offset + SQUARED_DISTANCE)
            by_row_amplitude = by_row_amplitude * by_row_amplitude / squared_distance
            by_source_amplitude = by_source_amplitude * by_source_amplitude / squared_distance
            by_row_position = by_row_position * by_row_position / squared_distance
            by_source_position = by_row_position
        d_amplitude += coefficient * by_row_amplitude
        d_position += coefficient * by_row_position
        d_log_weight += d_log_mean
        coefficient_sum += coefficient
        source_terms = (
            coefficient * by_source_amplitude,
            coefficient * by_source_position,
            d_log_mean,
            coefficient,
        )
        store_sums(tile_sums, index, source_terms)
    return d_amplitude, d_position, d_log_weight, coefficient_sum


@inline
def accumulate_weighted_modes(
    mode_count: int, source_modes: Array, batch: Array, coefficients: Array, mode_sums: Array
) -> None:
    """Add the modes of the sources, times their coefficients, to `mode_sums`, one row per mode."""
    width = source_modes.shape[1]
    for k in range(0, mode_count, UNROLL_FACTOR):
        sum_0 = load(mode_sums, k * LANES)
        sum_1 = load(mode_sums, (k + 1) * LANES)
        sum_2 = load(mode_sums, (k + 2) * LANES)
        sum_3 = load(mode_sums, (k + 3) * LANES)
        for index in range(len(batch)):
            coefficient = load(coefficients, index * LANES)
            start = load_scalar(batch, index) * width + k
            sum_0 += coefficient * load_scalar(source_modes, start)
            sum_1 += coefficient * load_scalar(source_modes, start + 1)
            sum_2 += coefficient * load_scalar(source_modes, start + 2)
            sum_3 += coefficient * load_scalar(source_modes, start + 3)
        for index, weighted_sum in enumerate((sum_0, sum_1, sum_2, sum_3)):
            store(mode_sums, (k + index) * LANES, weighted_sum)

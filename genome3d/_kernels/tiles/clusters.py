"""The upward and downward passes over the cluster tree of a `BeadTable`.

The cluster of ``2 * half_size`` beads around bead `middle` has row ``bead_count + middle``.
``left_fractions[middle]`` is the weight of its left child, as a fraction of its own.
"""

import numpy as np

from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.rows.tree import get_children
from genome3d._kernels.tiles.beads import (
    CHAIN_ID,
    CLUSTER_VARIANCE,
    CONTOUR_EXTENT,
    CONTOUR_POSITION,
    LOCAL_AMPLITUDE,
    LOG_WEIGHT,
    LOG_WEIGHT_OFFSET,
    MEMBER_COUNT,
    BeadTuple,
)
from genome3d._typing import Array

_TRANS_CLUSTER_VARIANCE = 1e12  # Of a cluster that spans two chains, so that it is split first.
_MIN_WEIGHT = 1e-300  # Keeps `left_fractions` finite where weights underflow.


@kernel
def initialize_clusters(arrays: BeadTuple, weights: Array, left_fractions: Array) -> None:
    """Fill the cluster rows of `arrays`, the total weight of every row, and `left_fractions`."""
    modes, fields, metadata = arrays
    bead_count = len(left_fractions)
    for i in range(bead_count):
        weights[i] = np.exp(fields[i, LOG_WEIGHT]) + _MIN_WEIGHT
    half_size = 1
    while 2 * half_size <= bead_count:
        for middle in range(half_size, bead_count - half_size + 1, 2 * half_size):
            left, right = get_children(bead_count, middle, half_size)
            parent = bead_count + middle
            weights[parent] = weights[left] + weights[right]
            fraction = weights[left] / weights[parent]
            left_fractions[middle] = fraction
            _average_children(modes, parent, left, right, left_fractions[middle])
            _average_children(fields, parent, left, right, left_fractions[middle])

            squared_distance = (fields[left, LOCAL_AMPLITUDE] - fields[right, LOCAL_AMPLITUDE]) ** 2
            for k in range(modes.shape[1]):
                squared_distance += (modes[left, k] - modes[right, k]) ** 2
            variance = fraction * metadata[left, CLUSTER_VARIANCE] + (1 - fraction) * (
                metadata[right, CLUSTER_VARIANCE] + fraction * squared_distance
            )
            is_cis = metadata[left, CHAIN_ID] == metadata[right, CHAIN_ID]
            metadata[parent, CLUSTER_VARIANCE] = variance if is_cis else _TRANS_CLUSTER_VARIANCE
            separation = abs(fields[left, CONTOUR_POSITION] - fields[right, CONTOUR_POSITION])
            metadata[parent, CONTOUR_EXTENT] = 2 * separation
            metadata[parent, CHAIN_ID] = metadata[left, CHAIN_ID]
            metadata[parent, MEMBER_COUNT] = 2 * half_size
            log_mean_weight = np.log(weights[parent] / (2 * half_size))
            metadata[parent, LOG_WEIGHT_OFFSET] = log_mean_weight - fields[parent, LOG_WEIGHT]
        half_size *= 2


@kernel
def average_clusters(
    first_segment: int,
    end_segment: int,
    tables: tuple[Array, Array],
    left_fractions: Array,
    segment_length: int,
    min_half_size: int,
) -> None:
    """Upward pass: in each of `tables`, set the row of a cluster to the mean of its children.

    It covers the clusters of ``2 * min_half_size`` to `segment_length` beads in the given segments.
    """
    bead_count = len(left_fractions)
    for segment in range(first_segment, end_segment):
        start = segment * segment_length
        stop = min(start + segment_length, bead_count)
        for table in tables:
            half_size = min_half_size
            while half_size < segment_length:
                for middle in range(start + half_size, stop - half_size + 1, 2 * half_size):
                    left, right = get_children(bead_count, middle, half_size)
                    parent = bead_count + middle
                    _average_children(table, parent, left, right, left_fractions[middle])
                half_size *= 2


@kernel
def distribute_cluster_sums(
    first_segment: int,
    end_segment: int,
    accumulators: tuple[Array, Array],
    left_fractions: Array,
    segment_length: int,
    min_half_size: int,
    outputs: tuple[Array, Array],
) -> None:
    """Downward pass: the transpose of `average_clusters`, which zeroes the rows that it reads.

    With ``min_half_size == 1`` it reaches the beads, whose sums are then added to `outputs`. An
    output without columns is skipped.
    """
    for segment in range(first_segment, end_segment):
        start = segment * segment_length
        stop = min(start + segment_length, len(left_fractions))
        for index in range(2):
            if outputs[index].shape[1] == 0:
                continue
            half_size = segment_length // 2
            while half_size >= min_half_size:
                _distribute_level(accumulators[index], left_fractions, start, stop, half_size)
                half_size //= 2
            if min_half_size == 1:
                _flush_rows(accumulators[index], start, stop, outputs[index])


@kernel
def flush_bead_sums(
    start: int, stop: int, accumulators: tuple[Array, Array], outputs: tuple[Array, Array]
) -> None:
    """`distribute_cluster_sums` for beads `start` to `stop` of a tiling without clusters."""
    for index in range(2):
        if outputs[index].shape[1] > 0:
            _flush_rows(accumulators[index], start, stop, outputs[index])


@inline
def _average_children(table: Array, parent: int, left: int, right: int, fraction: float) -> None:
    for k in range(table.shape[1]):
        table[parent, k] = table[right, k] + fraction * (table[left, k] - table[right, k])


@inline
def _distribute_level(
    accumulator: Array, left_fractions: Array, start: int, stop: int, half_size: int
) -> None:
    bead_count = len(left_fractions)
    for middle in range(start + half_size, stop - half_size + 1, 2 * half_size):
        left, right = get_children(bead_count, middle, half_size)
        fraction = left_fractions[middle]
        parent_row = accumulator[bead_count + middle]
        left_row = accumulator[left]
        right_row = accumulator[right]
        for k in range(len(parent_row)):
            left_row[k] += fraction * parent_row[k]
            right_row[k] += parent_row[k] - fraction * parent_row[k]
            parent_row[k] = 0


@inline
def _flush_rows(accumulator: Array, start: int, stop: int, output: Array) -> None:
    for i in range(start, stop):
        for k in range(min(output.shape[1], accumulator.shape[1])):
            output[i, k] += accumulator[i, k]
        for k in range(accumulator.shape[1]):
            accumulator[i, k] = 0

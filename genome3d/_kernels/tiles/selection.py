"""Greedy selection of the sources of each leaf, by the estimated error of each cluster."""

import numpy as np

from genome3d._kernels.elementary import exp2, log2
from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.rows.tree import get_children
from genome3d._kernels.simd import LANES, load, maximum, reduce_sum, where
from genome3d._kernels.tiles.beads import (
    CHAIN_ID,
    CLUSTER_VARIANCE,
    CONTOUR_EXTENT,
    LEAF_FIELD_COUNT,
    LOCAL_AMPLITUDE,
    LOG_WEIGHT,
    LOG_WEIGHT_OFFSET,
    MEMBER_COUNT,
    BeadArrays,
    BeadTuple,
    Leaf,
    add_local_variance,
    compute_separation,
    load_leaf,
)
from genome3d._typing import Array

# The squared distance to a cluster's nearer beads is at least this fraction of that to its center.
_MIN_NEAR_FRACTION = 0.1
_MAX_CLUSTER_SIZE = 1 << 30  # A power of two above any number of beads.


@kernel
def select_sources(
    leaf_indices: Array,
    leaf_buffer: Array,
    heap_errors: Array,
    heap_clusters: Array,
    row_arrays: BeadTuple,
    source_arrays: BeadTuple,
    parameters: Array,
    row_count: int,
    band_start: Array,
    band_end: Array,
    tile_offsets: Array,
    source_starts: Array,
) -> None:
    """Partition the columns of each leaf into as many sources as `tile_offsets` allots to it.

    It starts from the largest aligned clusters, and repeatedly splits the one with the largest
    error. `source_starts` receives the first bead of each source, unsorted within a leaf.
    """
    rows = BeadArrays(*row_arrays)
    sources = BeadArrays(*source_arrays)
    bead_count = len(sources.metadata) // 2
    mode_count = len(leaf_buffer) - LEAF_FIELD_COUNT
    for leaf_index in leaf_indices:
        starts = source_starts[tile_offsets[leaf_index] : tile_offsets[leaf_index + 1]]
        column = band_start[leaf_index]
        end_column = band_end[leaf_index]
        if len(starts) == end_column - column:
            for k in range(len(starts)):
                starts[k] = column + k
            continue

        leaf = load_leaf(rows, leaf_index * LANES, row_count, mode_count, leaf_buffer)
        heap_size = 0
        source_count = 0
        while column < end_column:
            cluster_size = column & -column if column else _MAX_CLUSTER_SIZE
            while column + cluster_size > end_column:
                cluster_size //= 2
            if cluster_size > 1:
                cluster = bead_count + column + cluster_size // 2
                error = _estimate_cluster_error(leaf, leaf_buffer, sources, cluster, parameters)
                _push_heap(heap_errors, heap_clusters, heap_size, error, cluster)
                heap_size += 1
            starts[source_count] = column
            source_count += 1
            column += cluster_size

        while source_count < len(starts):
            middle = _pop_heap(heap_errors, heap_clusters, heap_size) - bead_count
            heap_size -= 1
            starts[source_count] = middle
            source_count += 1
            for child in get_children(bead_count, middle, middle & -middle):
                if child >= bead_count:
                    error = _estimate_cluster_error(leaf, leaf_buffer, sources, child, parameters)
                    _push_heap(heap_errors, heap_clusters, heap_size, error, child)
                    heap_size += 1


@inline
def _estimate_cluster_error(
    leaf: Leaf, leaf_buffer: Array, sources: BeadArrays, cluster: int, parameters: Array
) -> float:
    """Estimate the error in the log-likelihood if `cluster` replaces its beads for this leaf."""
    alpha = parameters[0]
    correlation_exponent = parameters[1]
    dispersion = parameters[2]
    _, _, base = compute_separation(leaf, sources, cluster)
    is_trans = leaf.chain_id != sources.metadata[cluster, CHAIN_ID]
    rho = where(is_trans, 0, exp2(0 - correlation_exponent * log2(base)))
    squared_distance = 0 * rho
    for k in range(len(leaf_buffer) - LEAF_FIELD_COUNT):
        offset = load(leaf_buffer, k * LANES) - sources.modes[cluster, k]
        squared_distance += offset * offset
    metadata = sources.metadata[cluster]
    amplitude = leaf.local_amplitude
    squared_distance = add_local_variance(
        squared_distance, amplitude, sources.fields[cluster, LOCAL_AMPLITUDE], rho
    )
    # The error is dominated by the cluster's nearer beads.
    squared_distance = maximum(
        squared_distance - metadata[CLUSTER_VARIANCE], _MIN_NEAR_FRACTION * squared_distance
    )
    log_weight = leaf.log_weight + sources.fields[cluster, LOG_WEIGHT] + metadata[LOG_WEIGHT_OFFSET]
    mean = exp2(0.5 * alpha * log2(squared_distance) + log_weight / np.log(2))
    # The variance of log D over the cluster, from its modes and from its contour extent.
    contour_range = correlation_exponent * amplitude * amplitude * rho * metadata[CONTOUR_EXTENT]
    relative_range = contour_range / (base * squared_distance)
    variance = metadata[CLUSTER_VARIANCE] / squared_distance + relative_range * relative_range / 3
    return metadata[MEMBER_COUNT] * reduce_sum(variance * (mean / (1 + mean / dispersion)))


@inline
def _push_heap(keys: Array, values: Array, size: int, key: float, value: int) -> None:
    """Insert into a binary max-heap that has `size` entries."""
    index = size
    while index and keys[(index - 1) // 2] < key:
        parent = (index - 1) // 2
        keys[index] = keys[parent]
        values[index] = values[parent]
        index = parent
    keys[index] = key
    values[index] = value


@inline
def _pop_heap(keys: Array, values: Array, size: int) -> int:
    """Remove the entry with the largest key from a heap of `size` entries, and return its value."""
    top_value = values[0]
    last = size - 1
    index = 0
    while 2 * index + 1 < last:
        left = 2 * index + 1
        child = left + 1 if left + 1 < last and keys[left + 1] > keys[left] else left
        if keys[child] <= keys[last]:
            break
        keys[index] = keys[child]
        values[index] = values[child]
        index = child
    keys[index] = keys[last]
    values[index] = values[last]
    return top_value

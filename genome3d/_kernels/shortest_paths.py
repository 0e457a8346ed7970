"""Shortest paths from many landmarks at once."""

from typing import TypeAlias

import numpy as np

from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.simd import LANES, load, minimum, prefetch, reduce_any, store
from genome3d._typing import Array

LANDMARKS_PER_GROUP = 2 * LANES  # Few enough that the path lengths of a group fit the cache.
_PREFETCH_DISTANCE = 12  # Edges.

# The row pointers, column indices and edge lengths of a symmetric CSR matrix.
_Graph: TypeAlias = tuple[Array, Array, Array]
# For each bead, a ring buffer of the edges that shortened a path: the number of insertions
# (n_beads,), and the targets and the lengths (n_beads, LANDMARKS_PER_GROUP).
_EdgeCache: TypeAlias = tuple[Array, Array, Array]


@inline
def _relax_edges(
    path_lengths: Array, graph: _Graph, edge_cache: _EdgeCache, ascending: bool, all_edges: bool
) -> bool:
    """Relax the cached edges of each bead, or `all_edges`. Return whether a path got shorter."""
    indptr, columns, edge_lengths = graph
    insertion_counts, cached_targets, cached_lengths = edge_cache
    bead_count = len(path_lengths)
    changed = False
    for step in range(bead_count):
        bead = step if ascending else bead_count - 1 - step
        bead_offset = bead * LANDMARKS_PER_GROUP
        # A group takes two vectors: its low lanes and its high lanes.
        old_low = load(path_lengths, bead_offset)
        old_high = load(path_lengths, bead_offset + LANES)
        low = old_low
        high = old_high
        for slot in range(min(insertion_counts[bead], LANDMARKS_PER_GROUP)):
            offset = cached_targets[bead, slot] * LANDMARKS_PER_GROUP
            length = cached_lengths[bead, slot]
            low = minimum(low, load(path_lengths, offset) + length)
            high = minimum(high, load(path_lengths, offset + LANES) + length)
        end_entry = indptr[bead + 1] if all_edges else indptr[bead]
        for entry in range(np.uint64(indptr[bead]), np.uint64(end_entry)):
            prefetch_entry = np.minimum(np.int64(entry) + _PREFETCH_DISTANCE, len(columns) - 1)
            prefetch_offset = columns[prefetch_entry] * LANDMARKS_PER_GROUP
            prefetch(path_lengths, prefetch_offset)
            prefetch(path_lengths, prefetch_offset + LANES)
            offset = columns[entry] * LANDMARKS_PER_GROUP
            length = edge_lengths[entry]
            new_low = load(path_lengths, offset) + length
            new_high = load(path_lengths, offset + LANES) + length
            if reduce_any(new_low < low) | reduce_any(new_high < high):
                low = minimum(low, new_low)
                high = minimum(high, new_high)
                slot = insertion_counts[bead] % LANDMARKS_PER_GROUP
                cached_targets[bead, slot] = columns[entry]
                cached_lengths[bead, slot] = length
                insertion_counts[bead] += 1
        changed |= reduce_any(low < old_low) | reduce_any(high < old_high)
        store(path_lengths, bead_offset, low)
        store(path_lengths, bead_offset + LANES, high)
    return changed


@kernel
def compute_shortest_paths(
    groups: Array, edge_cache: _EdgeCache, graph: _Graph, path_lengths: Array
) -> None:
    """Run Bellman-Ford for the listed `groups` of landmarks, with one landmark per lane.

    `path_lengths` is (n_groups, n_beads, LANDMARKS_PER_GROUP): on entry 0 at each landmark and
    large elsewhere. Few edges lie on any shortest path, so between passes over all edges, the
    cached edges alone are relaxed to convergence.
    """
    for group in groups:
        ascending = True
        all_edges = False
        while True:
            changed = _relax_edges(path_lengths[group], graph, edge_cache, ascending, all_edges)
            if all_edges and not changed:
                break
            ascending = not ascending
            all_edges = not changed

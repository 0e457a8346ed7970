"""Classical scaling of shortest paths: an embedding that needs no initialization."""

from collections.abc import Callable

import numpy as np

from genome3d._data.levels import ResolutionLevel
from genome3d._data.pixels import with_data
from genome3d._kernels.shortest_paths import LANDMARKS_PER_GROUP, compute_shortest_paths
from genome3d._kernels.simd import aligned_zeros
from genome3d._models.structure.losses import StressLoss
from genome3d._solvers.context import Context
from genome3d._typing import Array
from genome3d.bins import select_evenly_spaced

_MAX_LANDMARKS = 256  # Source beads of the shortest paths.
_UNREACHED = 1e30  # The initial path length, finite in float32.
_MIN_RELATIVE_EIGENVALUE = 1e-9  # An axis with a smaller eigenvalue is set to zero.


def make_shortest_path_embedder(
    level: ResolutionLevel, context: Context, n_axes: int = 4
) -> Callable[[float], Array]:
    """Return a function from alpha to the landmark MDS of shortest paths, of shape (n, n_axes).

    The graph and the buffers are shared between calls, for a search over alpha.
    """
    bead_count = len(level)
    landmarks = select_evenly_spaced(bead_count, _MAX_LANDMARKS)
    # Each edge stores the index of its count, plus 1 because a sparse sum drops zeros.
    entry_numbers = np.arange(1, level.counts.nnz + 1, dtype=level.counts.indptr.dtype)
    upper_graph = with_data(level.counts, entry_numbers)
    graph = upper_graph + upper_graph.T
    indptr = graph.indptr.astype(np.int64)
    columns = graph.indices.astype(np.int32, copy=False)
    edge_entries = graph.data - 1

    groups, lanes = np.divmod(np.arange(len(landmarks)), LANDMARKS_PER_GROUP)
    group_count = groups[-1] + 1
    group_shape = (bead_count, LANDMARKS_PER_GROUP)
    path_lengths = aligned_zeros((group_count, *group_shape), np.float32)
    task_count = 1
    if bead_count > _MAX_LANDMARKS:
        task_count = min(context.thread_pool.n_threads, group_count)

    def make_task(task_index: int) -> tuple[Array, tuple[Array, Array, Array]]:
        """Return the landmark groups of one thread, and its scratch buffers."""
        scratch = (
            np.zeros(bead_count, np.int64),
            np.empty(group_shape, np.int32),
            np.empty(group_shape, np.float32),
        )
        return np.arange(task_index, group_count, task_count), scratch

    def embed(alpha: float) -> Array:
        edge_lengths = StressLoss(alpha).pair_data(level).take(edge_entries)
        path_lengths[:] = _UNREACHED
        path_lengths[groups, landmarks, lanes] = 0
        tasks = [make_task(task_index) for task_index in range(task_count)]
        context.thread_pool.run(
            compute_shortest_paths, tasks, (indptr, columns, edge_lengths), path_lengths
        )
        distances = np.hstack(list(path_lengths))[:, : len(landmarks)]
        return compute_classical_scaling(distances.astype(np.float64) ** 2, landmarks, n_axes)

    return embed


def compute_classical_scaling(squared_distances: Array, landmarks: Array, n_axes: int) -> Array:
    """Return principal coordinates of shape (n, n_axes).

    `squared_distances`, of shape (n, n_landmarks), is double-centered in place.
    """
    squared_distances -= squared_distances[landmarks].mean(axis=0)
    squared_distances -= squared_distances.mean(axis=1, keepdims=True)
    eigenvalues, eigenvectors = np.linalg.eigh(-squared_distances[landmarks] / 2)
    eigenvalues = eigenvalues[::-1][:n_axes]
    eigenvectors = eigenvectors[:, ::-1][:, :n_axes]
    is_significant = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[0]
    axis_norms = np.sqrt(np.where(is_significant, eigenvalues, np.inf))
    return squared_distances @ eigenvectors / -2 / axis_norms

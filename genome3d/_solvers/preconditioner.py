"""A two-level approximation of the inverse Hessian of a sum over bead pairs."""

import numpy as np
from scipy.linalg import lapack

from genome3d._kernels.coarse_grid import (
    apply_two_level_preconditioner,
    assemble_coarse_laplacian,
)
from genome3d._kernels.rows.row_loop import CsrRows
from genome3d._kernels.threads import parallel_for
from genome3d._typing import Array

_AXIS_COUNT = 4  # Solver vectors always have the fourth axis.
_MIN_NODE_SPACING = 4  # Beads between the nodes of the coarse grid.
_MAX_NODES = 1024  # Bounds the cost of the dense coarse solve.
_MAX_BLOCKS = 32  # Parallel blocks of the assembly. Each has a degree sum for every bead.
_MIN_PAIRS_PER_BEAD = 10  # Stored pairs per bead that justify one more block.
_DIAGONAL_FLOOR = 1e-9  # Added to the Hessian diagonal, relative to its mean.
_MEDIAN_RIDGE = 1e-6  # Ridge of the coarse matrix, relative to its median diagonal entry.
_MAX_RIDGE = 1e-12  # A further ridge, relative to its largest diagonal entry.
_TINY = 1e-30  # Avoids a division by zero.


class TwoLevelPreconditioner:
    """A Jacobi preconditioner plus a direct solve on a coarse grid along each chain.

    Bending a long segment has a much lower curvature than the Hessian diagonal suggests. Without
    the coarse grid, those modes take five times as many iterations. Each bead is interpolated
    linearly between the nodes `_left_node` and `_left_node + 1`.
    """

    def __init__(self, chains: Array) -> None:
        bead_count = len(chains)
        chain_lengths = np.unique(chains, return_counts=True)[1]
        node_spacing = max(_MIN_NODE_SPACING, np.sqrt(bead_count) / 2, bead_count / _MAX_NODES)
        interval_counts = np.rint(chain_lengths / node_spacing).astype(np.int64)
        first_nodes = np.cumsum(interval_counts + 1) - interval_counts - 1
        first_beads = np.cumsum(chain_lengths) - chain_lengths
        index_in_chain = np.arange(bead_count) - np.repeat(first_beads, chain_lengths)
        intervals_per_bead = np.repeat(interval_counts / chain_lengths, chain_lengths)
        grid_position = (index_in_chain + 0.5) * intervals_per_bead
        self._left_node = np.repeat(first_nodes, chain_lengths) + grid_position.astype(np.int64)
        self._right_weight = grid_position % 1
        self._node_count = int(self._left_node[-1]) + 2
        self._bead_offsets = np.searchsorted(self._left_node, np.arange(self._node_count + 1))
        self._scratch = np.empty((_AXIS_COUNT, 2, self._node_count))

    def update(
        self,
        rows: CsrRows,
        pair_curvature: Array,
        hessian_diagonal: Array,
        penalty_4d: Array | None,
    ) -> None:
        """Assemble and invert the coarse matrices.

        `pair_curvature` has one value per stored pair of `rows`. `hessian_diagonal` and
        `penalty_4d`, the spring constants on the fourth axis, have the shape (n,).
        """
        laplacian = self._assemble_laplacian(rows, pair_curvature)
        node_mass = self._restrict(hessian_diagonal)
        # Translation is in the Laplacian's null space, so the center of mass is penalized.
        matrices = [laplacian + np.outer(node_mass, node_mass / (node_mass.sum() + _TINY))]
        if penalty_4d is not None:
            matrices.append(laplacian + np.diag(self._restrict(penalty_4d)))
        self._coarse_inverses = np.array([_invert_with_ridge(matrix) for matrix in matrices])
        self._penalty_4d = np.zeros(len(hessian_diagonal)) if penalty_4d is None else penalty_4d
        self._diagonal_floor = _DIAGONAL_FLOOR * hessian_diagonal.mean() + _TINY

    def apply(self, vector: Array, hessian_diagonal: Array) -> Array:
        """Precondition the first 4 n entries of `vector`. The others are left uninitialized."""
        result = np.empty(len(vector))
        total_work = _AXIS_COUNT * (2 * len(vector) + self._node_count**2)
        parallel_for(
            apply_two_level_preconditioner,
            _AXIS_COUNT,
            total_work,
            vector,
            hessian_diagonal,
            self._diagonal_floor,
            self._penalty_4d,
            self._bead_offsets,
            self._right_weight,
            self._coarse_inverses,
            self._scratch,
            result,
        )
        return result

    def _assemble_laplacian(self, rows: CsrRows, pair_curvature: Array) -> Array:
        """Return P.T @ L @ P, for the pairs' graph Laplacian L and the interpolation P."""
        node_count = self._node_count
        bead_count = len(self._left_node)
        pair_count = len(pair_curvature)
        block_count = int(np.clip(pair_count // (_MIN_PAIRS_PER_BEAD * bead_count), 1, _MAX_BLOCKS))
        first_pairs = np.linspace(0, pair_count, block_count, endpoint=False)
        first_nodes = np.searchsorted(rows.indptr[self._bead_offsets], first_pairs)
        block_degrees = np.zeros((block_count, bead_count))
        partial_adjacency = np.zeros((2, node_count, node_count))  # Of left and of right nodes.
        parallel_for(
            assemble_coarse_laplacian,
            block_count,
            8 * pair_count,
            (rows.indptr, rows.columns, pair_curvature),
            self._left_node,
            self._right_weight,
            self._bead_offsets,
            np.append(first_nodes, node_count),
            np.zeros((block_count, node_count, 4)),
            block_degrees,
            partial_adjacency,
        )
        # `half + half.T` becomes the coarse adjacency minus the coarse degree matrix.
        half = partial_adjacency[0]
        half[1:] += partial_adjacency[1, :-1]
        degrees = block_degrees.sum(axis=0)
        coupling = degrees * self._right_weight * (1 - self._right_weight)
        superdiagonal = np.bincount(self._left_node, coupling, node_count)
        diagonal = self._restrict(degrees) - superdiagonal - np.roll(superdiagonal, 1)
        half.flat[1 :: node_count + 1] -= superdiagonal[:-1]
        half.flat[:: node_count + 1] -= diagonal / 2
        return -(half + half.T)

    def _restrict(self, values: Array) -> Array:
        """Return P.T @ values: distribute each bead's value over its two nodes."""
        left = np.bincount(self._left_node, values * (1 - self._right_weight), self._node_count)
        right = np.bincount(self._left_node + 1, values * self._right_weight, self._node_count)
        return left + right


def _invert_with_ridge(matrix: Array) -> Array:
    """Invert a positive semidefinite matrix through its Cholesky factor."""
    diagonal = matrix.diagonal()
    ridge = _MEDIAN_RIDGE * np.median(diagonal) + _MAX_RIDGE * diagonal.max() + _TINY
    factor, _ = lapack.dpotrf(matrix + ridge * np.eye(len(matrix)), lower=True, clean=True)
    inverse_factor, _ = lapack.dtrtri(factor, lower=True)
    return inverse_factor.T @ inverse_factor

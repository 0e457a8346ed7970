"""The loops of the two-level preconditioner, whose coarse grid has a few nodes on each chain.

Node k has beads ``node_starts[k]`` to ``node_starts[k + 1] - 1``. Bead i is interpolated linearly
between its node and the next one, which has the weight ``fractions[i]``.
"""

import numpy as np

from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.vectors import dot
from genome3d._typing import Array

_FOURTH_AXIS = 3  # The axis on which `penalty_4d` acts.


@kernel
def assemble_coarse_laplacian(
    first_block: int,
    end_block: int,
    csr_arrays: tuple[Array, Array, Array],
    bead_nodes: Array,
    fractions: Array,
    node_starts: Array,
    block_starts: Array,
    scratch: Array,
    degrees: Array,
    node_weights: Array,
) -> None:
    """Restrict the pair curvatures in `csr_arrays` to the nodes, for some blocks of nodes.

    For the beads of node k, ``node_weights[0, k]`` receives the edge weights from node k to all
    nodes, and ``node_weights[1, k]`` those from node k + 1. ``degrees[block]`` receives each bead's
    sum of curvatures. `scratch` is zero, of shape (n_blocks, n_nodes, 4).
    """
    indptr, columns, pair_curvature = csr_arrays
    for block in range(first_block, end_block):
        block_degrees = degrees[block]
        moments = scratch[block]
        for node in range(block_starts[block], block_starts[block + 1]):
            for i in range(node_starts[node], node_starts[node + 1]):
                row_degree = 0.0
                row_fraction = fractions[i]
                for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                    j = np.uint32(columns[entry])
                    curvature = pair_curvature[entry]
                    row_degree += curvature
                    block_degrees[j] += curvature
                    column_node = np.uint64(bead_nodes[j])
                    next_curvature = curvature * fractions[j]
                    moments[column_node, 0] += curvature
                    moments[column_node, 1] += next_curvature
                    moments[column_node, 2] += curvature * row_fraction
                    moments[column_node, 3] += next_curvature * row_fraction
                block_degrees[i] += row_degree
            for other in range(node, len(moments) - 1):
                total = moments[other, 0]
                column_moment = moments[other, 1]
                row_moment = moments[other, 2]
                cross_moment = moments[other, 3]
                node_weights[0, node, other] += total - column_moment - row_moment + cross_moment
                node_weights[0, node, other + 1] += column_moment - cross_moment
                node_weights[1, node, other] += row_moment - cross_moment
                node_weights[1, node, other + 1] += cross_moment
                for k in range(4):
                    moments[other, k] = 0


@kernel
def apply_two_level_preconditioner(
    first_axis: int,
    end_axis: int,
    vector: Array,
    hessian_diagonal: Array,
    damping: float,
    penalty_4d: Array,
    node_starts: Array,
    fractions: Array,
    coarse_inverses: Array,
    scratch: Array,
    output: Array,
) -> None:
    """Write the Jacobi step plus the coarse-grid correction of `vector` to `output`.

    Both vectors are axis-major. The fourth axis uses the last of `coarse_inverses`, and the
    others the first. `scratch` has shape (4, 2, n_nodes).
    """
    bead_count = len(fractions)
    node_count = scratch.shape[2]
    for axis in range(first_axis, end_axis):
        residual = vector[axis * bead_count :]
        axis_output = output[axis * bead_count :]
        coarse_residual = scratch[axis, 0]
        correction = scratch[axis, 1]
        coarse_inverse = coarse_inverses[-1 if axis == _FOURTH_AXIS else 0]

        from_previous_node = 0.0
        for node in range(node_count):
            beads = slice(node_starts[node], node_starts[node + 1])
            to_next_node = dot(fractions[beads], residual[beads])
            coarse_residual[node] = from_previous_node + _sum_values(residual[beads]) - to_next_node
            from_previous_node = to_next_node
        for node in range(node_count):
            correction[node] = dot(coarse_inverse[node], coarse_residual)
        for node in range(node_count - 1):
            intercept = correction[node]
            slope = correction[node + 1] - correction[node]
            for i in range(np.uint64(node_starts[node]), np.uint64(node_starts[node + 1])):
                penalty = penalty_4d[i] if axis == _FOURTH_AXIS else 0.0
                diagonal = damping + hessian_diagonal[i] + penalty
                axis_output[i] = intercept + slope * fractions[i] + residual[i] / diagonal


@inline
def _sum_values(values: Array) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    return total

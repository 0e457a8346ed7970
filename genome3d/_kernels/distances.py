"""The distances that constraints bound, and their sparse Jacobian."""

import numpy as np

from genome3d._kernels.jit import kernel
from genome3d._typing import Array


@kernel
def compute_anchored_distances(
    indptr: Array,
    bead_indices: Array,
    weights: Array,
    anchors: Array,
    coords: Array,
    distances: Array,
    jacobian: Array,
) -> None:
    """Compute the distance from each row's anchor to a weighted sum of beads.

    The weights are in CSR form. `anchors` is (n_rows, 3) and `coords` is (3, n_beads).
    ``jacobian[axis, entry]`` receives the derivative of the distance of the entry's row in that
    coordinate of the entry's bead.
    """
    for row in range(len(distances)):
        dx = -anchors[row, 0]
        dy = -anchors[row, 1]
        dz = -anchors[row, 2]
        for entry in range(indptr[row], indptr[row + 1]):
            bead = bead_indices[entry]
            weight = weights[entry]
            dx += weight * coords[0, bead]
            dy += weight * coords[1, bead]
            dz += weight * coords[2, bead]
        distances[row] = np.sqrt(dx * dx + dy * dy + dz * dz)
        inverse_distance = 1 / distances[row] if distances[row] > 0 else 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            scale = weights[entry] * inverse_distance
            jacobian[0, entry] = scale * dx
            jacobian[1, entry] = scale * dy
            jacobian[2, entry] = scale * dz

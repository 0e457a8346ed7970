"""A binary cluster tree over the chain, in which consecutive beads are close in space.

Its table has a row for each of the n beads, and then one for each cluster. The cluster of the
2^k beads that start at a multiple of 2^k has row n + the index of its middle bead.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from genome3d._kernels.bead_table import (
    AXIS_COUNT,
    CHAIN_FIELD,
    FIELD_COUNT,
    HESSIAN_FIELD,
    LOG_WEIGHT_GRADIENT_FIELD,
    MULTIPLICITY_FIELD,
    VARIANCE_FIELD,
    WEIGHT_FIELD,
)
from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.simd import SimdVector, aligned_zeros, reduce_min
from genome3d._typing import Array

# The Barnes-Hut criterion: the maximum of a cluster's variance over its squared distance.
OPENING_THRESHOLD = 0.1**2  # A cluster acts as one source beyond 10 radii of gyration.
COARSE_OPENING_THRESHOLD = 0.2**2  # Beyond 5, for initializations and very large maps.

_MULTI_CHAIN_VARIANCE = 1e30  # Makes a cluster that spans two chains fail the criterion.
_TINY_WEIGHT = 1e-30  # Prevents 0 / 0 in a cluster whose weights are 0.
_MAX_CLUSTER_SIZE = 1 << 30  # A power of two above any bead count.

# The four coordinates of `LANES` points.
PointVectors: TypeAlias = tuple[SimdVector, SimdVector, SimdVector, SimdVector]


class ClusterTree:
    """The buffers of a cluster tree, for beads with the given `weights` and `chains` (n,).

    Attributes
    ----------
    table : (2n, FIELD_COUNT), the input fields of the beads and then of the clusters.
    coords : (n, 4), a writable view of the beads' coordinates.
    variances : (2n,), the squared radius of gyration of each row of `table`.
    """

    def __init__(self, weights: Array, chains: Array, dtype: DTypeLike = np.float32) -> None:
        bead_count = len(weights)
        self.table = aligned_zeros((2 * bead_count, FIELD_COUNT), dtype)
        self.table[:bead_count, WEIGHT_FIELD] = weights
        self.table[:bead_count, CHAIN_FIELD] = chains
        self.table[:bead_count, MULTIPLICITY_FIELD] = 1
        self.coords = self.table[:bead_count, :AXIS_COUNT]
        self.variances = np.zeros(2 * bead_count, dtype)
        # For each cluster, the fraction of its weight that is in its left child.
        self._left_fractions = np.zeros(bead_count, dtype)

    def upward_pass(self, alpha: float, update_variances: bool) -> None:
        """Compute the center and the mean weight of each cluster.

        The variances and the children's fractions change only with `update_variances`. Between
        such calls the centers are linear in the beads, so the gradient is exact.
        """
        _upward_pass(
            self.table, self._left_fractions, self.variances, float(alpha), update_variances
        )

    def downward_pass(self, outputs: Array) -> None:
        """Propagate the clusters' rows of `outputs` (2n, FIELD_COUNT) by the chain rule."""
        _downward_pass(self.table, self._left_fractions, outputs)


@inline
def get_children(bead_count: int, middle: int, child_size: int) -> tuple[int, int]:
    """Return the rows of the two children of the cluster whose middle bead is `middle`."""
    if child_size == 1:
        return middle - 1, middle
    return bead_count + middle - child_size // 2, bead_count + middle + child_size // 2


@inline
def find_source(
    table: Array,
    variances: Array,
    points: PointVectors,
    opening_threshold: float,
    start: int,
    end: int,
) -> tuple[int, int]:
    """Return the row and the size of the largest admissible cluster from bead `start`.

    A cluster is admissible if it lies before bead `end`, and its variance is below
    `opening_threshold` times its squared distance from all `points`. A single bead always is.
    """
    size = start & -start if start else _MAX_CLUSTER_SIZE
    while start + size > end:
        size //= 2
    while size > 1:
        row = len(table) // 2 + start + size // 2
        dx = points[0] - table[row, 0]
        dy = points[1] - table[row, 1]
        dz = points[2] - table[row, 2]
        du = points[3] - table[row, 3]
        if variances[row] < opening_threshold * reduce_min(dx * dx + dy * dy + dz * dz + du * du):
            return row, size
        size //= 2
    return start, 1


@kernel
def _upward_pass(
    table: Array, left_fractions: Array, variances: Array, alpha: float, update_variances: bool
) -> None:
    bead_count = len(left_fractions)
    child_size = 1
    while 2 * child_size <= bead_count:
        for middle in range(child_size, bead_count - child_size + 1, 2 * child_size):
            left_row, right_row = get_children(bead_count, middle, child_size)
            left = table[left_row]
            right = table[right_row]
            parent = table[bead_count + middle]
            parent[WEIGHT_FIELD] = (left[WEIGHT_FIELD] + right[WEIGHT_FIELD]) / 2
            if update_variances:
                weight_sum = left[WEIGHT_FIELD] + right[WEIGHT_FIELD] + 2 * _TINY_WEIGHT
                fraction = (left[WEIGHT_FIELD] + _TINY_WEIGHT) / weight_sum
                left_fractions[middle] = fraction
                squared_separation = 0.0
                for axis in range(AXIS_COUNT):
                    squared_separation += (left[axis] - right[axis]) ** 2
                right_moment = variances[right_row] + fraction * squared_separation
                variance = fraction * variances[left_row] + (1 - fraction) * right_moment
                is_one_chain = left[CHAIN_FIELD] == right[CHAIN_FIELD]
                variances[bead_count + middle] = variance if is_one_chain else _MULTI_CHAIN_VARIANCE
                # To second order, the mean of d^alpha over an isotropic cluster equals its value
                # at a squared distance that is larger by this amount.
                parent[VARIANCE_FIELD] = (alpha + 1) / 3 * variance
                parent[CHAIN_FIELD] = left[CHAIN_FIELD]
                parent[MULTIPLICITY_FIELD] = 2 * child_size
            for axis in range(AXIS_COUNT):
                parent[axis] = right[axis] + left_fractions[middle] * (left[axis] - right[axis])
        child_size *= 2


@kernel
def _downward_pass(table: Array, left_fractions: Array, outputs: Array) -> None:
    bead_count = len(left_fractions)
    child_size = 1
    while 4 * child_size <= bead_count:
        child_size *= 2
    while child_size:
        for middle in range(child_size, bead_count - child_size + 1, 2 * child_size):
            left_row, right_row = get_children(bead_count, middle, child_size)
            parent = outputs[bead_count + middle]
            fraction = left_fractions[middle]
            for field in range(HESSIAN_FIELD + 1):
                outputs[left_row, field] += fraction * parent[field]
                outputs[right_row, field] += (1 - fraction) * parent[field]
            weight_sum = table[left_row, WEIGHT_FIELD] + table[right_row, WEIGHT_FIELD]
            weight_gradient = parent[LOG_WEIGHT_GRADIENT_FIELD] / (weight_sum + _TINY_WEIGHT)
            for child_row in (left_row, right_row):
                child_gradient = weight_gradient * table[child_row, WEIGHT_FIELD]
                outputs[child_row, LOG_WEIGHT_GRADIENT_FIELD] += child_gradient
        child_size //= 2

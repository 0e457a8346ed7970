"""ChromSDE's sum over listed pairs, whose beads have more than the four axes of a table."""

from genome3d._kernels.jit import kernel
from genome3d._kernels.simd import LANES, load, reduce_sum, splat, store
from genome3d._typing import Array


@kernel
def add_squared_stress(
    indptr: Array,
    columns: Array,
    target_distances: Array,
    linear_weight: float,
    factor: Array,
    gradient: Array,
    squared_distances: Array,
) -> float:
    """Sum (q - t^2)^2 / t + linear_weight * q over the pairs of a CSR matrix.

    q is the squared distance between two rows of `factor`, whose width is a multiple of `LANES`,
    and t is the target distance. Where t <= 0, only the linear part is summed. The gradient is
    added to `gradient`. Unless it is empty, `squared_distances` receives each q.
    """
    rank = factor.shape[1]
    value = 0.0
    for i in range(len(factor)):
        for entry in range(indptr[i], indptr[i + 1]):
            first_offset = i * rank
            second_offset = columns[entry] * rank
            squares = splat(0.0)
            for k in range(0, rank, LANES):
                difference = load(factor, first_offset + k) - load(factor, second_offset + k)
                squares += difference * difference
            squared_distance = reduce_sum(squares)
            target = target_distances[entry]
            if len(squared_distances):
                squared_distances[entry] = squared_distance
            residual = squared_distance - target * target
            weighted_residual = residual / target if target > 0 else 0.0
            value += weighted_residual * residual + linear_weight * squared_distance
            radial_gradient = 4 * weighted_residual + 2 * linear_weight
            for k in range(0, rank, LANES):
                first = first_offset + k
                second = second_offset + k
                pair_gradient = radial_gradient * (load(factor, first) - load(factor, second))
                store(gradient, first, load(gradient, first) + pair_gradient)
                store(gradient, second, load(gradient, second) - pair_gradient)
    return value

"""Loops over the bonds of a chain."""

import numpy as np

from genome3d._kernels.formulas.physical import flat_bottom_bond
from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.threads import parallel_for
from genome3d._typing import Array

_SEGMENT_LENGTH = 2048  # Rows in one parallel task.
_MIN_ROW_WORK = 16  # The tridiagonal solve is latency-bound, so a row costs at least this width.


class ChainSprings:
    """The quadratic form ``sum(spring_constants[i] * |rows[i + 1] - rows[i]|**2) / 2``.

    `spring_constants` has shape (n_rows,), and its last entry is 0. `rows` has any width.
    """

    def __init__(self, spring_constants: Array) -> None:
        self._spring_constants = spring_constants
        self._segment_count = -(-len(spring_constants) // _SEGMENT_LENGTH)

    def add_gradient(self, rows: Array, gradient: Array) -> float:
        """Add the gradient at `rows` to `gradient`, and return the energy."""
        energies = np.empty(self._segment_count)
        parallel_for(
            _add_spring_gradient,
            self._segment_count,
            4 * rows.size,
            rows,
            self._spring_constants,
            gradient,
            energies,
        )
        return sum(energies.tolist())

    def factorize_hessian(self, hessian_diagonal: Array) -> None:
        """Factorize the tridiagonal matrix: chain Laplacian + diag(hessian_diagonal).

        The off-diagonal entries between segments are dropped, so that segments are independent.
        """
        self._inverse_pivots = np.empty_like(self._spring_constants)
        _factorize_tridiagonal(hessian_diagonal, self._spring_constants, self._inverse_pivots)

    def solve_in_place(self, right_hand_side: Array) -> None:
        """Solve the factorized system for `right_hand_side`, of shape (n_rows, n_columns)."""
        row_count, column_count = right_hand_side.shape
        parallel_for(
            _solve_tridiagonal,
            self._segment_count,
            4 * row_count * max(column_count, _MIN_ROW_WORK),
            right_hand_side,
            self._spring_constants,
            self._inverse_pivots,
        )


@kernel
def add_flat_bottom_gradient(
    coords: Array, bonds: Array, max_lengths: Array, gradient: Array
) -> float:
    """Add the gradient of flat-bottom bonds of spring constant 1, and return their energy.

    `coords` and `gradient` have shape (n_beads, n_axes), and `bonds` has shape (n_bonds, 2).
    """
    total_energy = 0.0
    for bond in range(len(bonds)):
        i = bonds[bond, 0]
        j = bonds[bond, 1]
        squared_distance = 0.0
        for axis in range(coords.shape[1]):
            squared_distance += (coords[j, axis] - coords[i, axis]) ** 2
        if squared_distance > max_lengths[bond] ** 2:
            distance = np.sqrt(squared_distance)
            energy, derivative = flat_bottom_bond(distance, max_lengths[bond], 1.0)
            total_energy += energy
            for axis in range(coords.shape[1]):
                component = derivative / distance * (coords[j, axis] - coords[i, axis])
                gradient[j, axis] += component
                gradient[i, axis] -= component
    return total_energy


@inline
def _get_segment_bounds(segment: int, row_count: int) -> tuple[int, int]:
    return segment * _SEGMENT_LENGTH, min((segment + 1) * _SEGMENT_LENGTH, row_count)


@kernel
def _add_spring_gradient(
    first_segment: int,
    end_segment: int,
    rows: Array,
    spring_constants: Array,
    gradient: Array,
    energies: Array,
) -> None:
    for segment in range(first_segment, end_segment):
        start, stop = _get_segment_bounds(segment, len(rows))
        segment_energy = 0.0
        for i in range(start, stop):
            previous_row = rows[max(i - 1, 0)]
            row = rows[i]
            next_row = rows[min(i + 1, len(rows) - 1)]
            previous_spring = spring_constants[i - 1]
            next_spring = spring_constants[i]
            row_gradient = gradient[i]
            twice_energy = rows.dtype.type(0)
            for k in range(len(row)):
                bond = next_row[k] - row[k]
                twice_energy += next_spring * bond * bond
                row_gradient[k] += previous_spring * (row[k] - previous_row[k]) - next_spring * bond
            segment_energy += twice_energy / 2
        energies[segment] = segment_energy


@kernel
def _factorize_tridiagonal(
    hessian_diagonal: Array, spring_constants: Array, inverse_pivots: Array
) -> None:
    """The forward elimination of the Thomas algorithm, restarted at each segment."""
    schur_term = 0.0
    for i in range(len(hessian_diagonal)):
        diagonal = hessian_diagonal[i] + (
            schur_term if i % _SEGMENT_LENGTH else spring_constants[i - 1]
        )
        inverse_pivots[i] = 1 / (diagonal + spring_constants[i])
        schur_term = spring_constants[i] * diagonal / (diagonal + spring_constants[i])


@kernel
def _solve_tridiagonal(
    first_segment: int,
    end_segment: int,
    rows: Array,
    spring_constants: Array,
    inverse_pivots: Array,
) -> None:
    """The forward and back substitution of the Thomas algorithm."""
    for segment in range(first_segment, end_segment):
        start, stop = _get_segment_bounds(segment, len(rows))
        for k in range(rows.shape[1]):
            rows[start, k] *= inverse_pivots[start]
        for i in range(start + 1, stop):
            inverse_pivot = inverse_pivots[i]
            spring_constant = spring_constants[i - 1]
            row = rows[i]
            previous_row = rows[i - 1]
            for k in range(len(row)):
                row[k] = inverse_pivot * (row[k] + spring_constant * previous_row[k])
        for i in range(stop - 2, start - 1, -1):
            multiplier = inverse_pivots[i] * spring_constants[i]
            row = rows[i]
            next_row = rows[i + 1]
            for k in range(len(row)):
                row[k] += multiplier * next_row[k]

"""An objective and its distance bounds, over one vector of variables.

The vector z is the objective's x followed by log_scale, the log of the physical length of one of
the objective's units. The objective does not depend on log_scale, so the bounds alone determine the
scale of the transfer function.
"""

import numpy as np

from genome3d._models.structure.objective import StructureObjective
from genome3d._typing import Array
from genome3d.constraints._bounds import DistanceBounds

_MAX_LOG_SCALE = 100.0  # Avoids overflow in a line search.


def _get_scale(z: Array) -> float:
    return float(np.exp(min(z[-1], _MAX_LOG_SCALE)))


def compute_physical_coords(z: Array, bead_count: int) -> Array:
    """Return the coordinates in the constraints' units, of shape (n, 3)."""
    return _get_scale(z) * z[: 3 * bead_count].reshape(3, -1).T


class DistanceConstraints:
    """`DistanceBounds` as a solver's `NonlinearConstraints`, in multiples of `length_unit`."""

    def __init__(
        self, bounds: DistanceBounds, length_unit: float, multipliers: Array, variable_count: int
    ) -> None:
        self.bounds = bounds
        self.multipliers = multipliers
        self.lower = bounds.lower / length_unit
        self.upper = bounds.upper / length_unit
        self._length_unit = length_unit
        self._bead_count = bounds.weights.shape[1]
        # The Jacobian lists the derivatives in x, in y and in z, and then those in log_scale.
        rows, beads = bounds.entry_indices
        coordinate_columns = np.add.outer(self._bead_count * np.arange(3), beads)
        self.jacobian_indices: tuple[Array, Array] = (
            np.append(np.tile(rows, 3), np.arange(len(bounds))),
            np.append(coordinate_columns, np.full(len(bounds), variable_count - 1)),
        )

    def evaluate(self, z: Array) -> tuple[Array, Array]:
        """Return the distances, and the entries of their Jacobian."""
        coords = compute_physical_coords(z, self._bead_count)
        rows, beads = self.bounds.entry_indices
        distances, derivatives = self.bounds.compute_distances_and_derivatives(coords)
        radial_derivatives = np.einsum("ae,ae->e", derivatives.T, coords.T.take(beads, axis=1))
        scale_derivatives = np.bincount(rows, radial_derivatives, len(distances))
        jacobian = np.append(_get_scale(z) * derivatives.T, scale_derivatives)
        return distances / self._length_unit, jacobian / self._length_unit

    def estimate_hessian_diagonal(self, z: Array, multipliers: Array) -> Array:
        """An active upper bound adds the transverse curvature multiplier / distance."""
        coords = compute_physical_coords(z, self._bead_count)
        distances = self.bounds.compute_distances(coords) / self._length_unit
        row_curvature = multipliers.clip(min=0) / self.upper
        relative_scale = _get_scale(z) / self._length_unit
        bead_curvature = 2 * (row_curvature @ abs(self.bounds.weights)) * relative_scale**2
        hessian_diagonal = np.zeros(len(z))
        hessian_diagonal[: 3 * self._bead_count] = np.tile(bead_curvature, 3)
        hessian_diagonal[-1] = abs(multipliers) @ distances
        return hessian_diagonal


class AugmentedLagrangian:
    """The objective plus the augmented Lagrangian terms, with one penalty weight per constraint."""

    def __init__(
        self,
        objective: StructureObjective,
        constraints: DistanceConstraints,
        penalty_weights: Array,
    ) -> None:
        self.rounding_error = 0.0
        self.ftol_factor = objective.ftol_factor
        self.log_scale_curvature = 1.0
        self._objective = objective
        self._constraints = constraints
        self._penalty_weights = penalty_weights

    def estimate_multipliers(self, distances: Array) -> Array:
        """Return the first-order update of the multipliers at the constraint values `distances`."""
        constraints = self._constraints
        shifted = distances + constraints.multipliers / self._penalty_weights
        excess = shifted - shifted.clip(constraints.lower, constraints.upper)
        return self._penalty_weights * excess

    def evaluate(self, z: Array) -> tuple[float, Array]:
        value, gradient = self._objective.evaluate(z[:-1])
        return self._add_penalty(z, value, gradient)

    def update_preconditioner(self, z: Array) -> tuple[float, Array]:
        value, gradient = self._objective.update_preconditioner(z[:-1])
        self.rounding_error = self._objective.rounding_error
        distances, jacobian = self._constraints.evaluate(z)
        scale_derivatives = jacobian[-len(distances) :]
        row_curvature = self._penalty_weights * scale_derivatives**2
        is_active = self.estimate_multipliers(distances) != 0
        self.log_scale_curvature = row_curvature[is_active].sum() + row_curvature.mean()
        return self._add_penalty(z, value, gradient)

    def precondition(self, vector: Array) -> Array:
        objective_part = self._objective.precondition(vector[:-1])
        return np.append(objective_part, vector[-1] / self.log_scale_curvature)

    def measure_change(self, previous_z: Array, z: Array) -> float:
        shape_change = self._objective.measure_change(previous_z[:-1], z[:-1])
        return float(np.hypot(shape_change, z[-1] - previous_z[-1]))

    def _add_penalty(self, z: Array, value: float, gradient: Array) -> tuple[float, Array]:
        distances, jacobian = self._constraints.evaluate(z)
        rows, columns = self._constraints.jacobian_indices
        multipliers = self.estimate_multipliers(distances)
        total_gradient: Array = np.bincount(columns, jacobian * multipliers[rows], len(z))
        total_gradient[:-1] += gradient
        penalties = (multipliers**2 - self._constraints.multipliers**2) / (
            2 * self._penalty_weights
        )
        return value + float(penalties.sum()), total_gradient


class UnpenalizedProblem(AugmentedLagrangian):
    """Evaluates the objective alone, for a solver that handles the constraints itself."""

    def evaluate(self, z: Array) -> tuple[float, Array]:
        value, gradient = self._objective.evaluate(z[:-1])
        return value, np.append(gradient, 0.0)

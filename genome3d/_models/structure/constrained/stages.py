"""From an unconstrained optimum to a constrained one. docs/constraints.md gives the rationale."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from genome3d._models.structure.constrained.pose import find_least_violating_pose, scale_to_bounds
from genome3d._models.structure.constrained.problem import (
    AugmentedLagrangian,
    DistanceConstraints,
    UnpenalizedProblem,
    compute_physical_coords,
)
from genome3d._models.structure.losses import Loss
from genome3d._models.structure.objective import StructureObjective, unpack_variables
from genome3d._solvers import Result, lbfgs
from genome3d._solvers.ipopt import SolverOptions, ipopt
from genome3d._typing import Array
from genome3d.constraints._bounds import DistanceBounds
from genome3d.constraints._constraint_set import VIOLATION_TOL, ConstraintSet

# Penalty factors are relative to the objective's curvature along each distance.
_INITIAL_PENALTY = 0.01  # Low enough that chains can cross.
_TARGET_PENALTY = 2.0  # Above this, the penalty doubles only while the violation stalls.
_MAX_PENALTY = 1e4  # Above this, the augmented Lagrangian stops.
_MAX_ROUNDS = 100  # Multiplier updates.
_ITERATIONS_PER_ROUND = 40  # Of L-BFGS, between multiplier updates.
_STALL_RATIO = 0.8  # The violation stalls if a round leaves more than this fraction of it.
_STALLED_DOUBLING_INTERVAL = 4  # Rounds between doublings, if it stalls while the beads move.
_POSE_VIOLATION = 1e-3  # Below this relative violation, a feasible pose is searched for.
_HANDOVER_VIOLATION = 5e-2  # Below this relative violation, IPOPT can take over.
_MAX_IPOPT_RUNS = 20  # Each adds the constraints that the last one violated.
_ACTIVE_MARGIN = 0.25  # The slack, in bond lengths, up to which IPOPT gets a constraint.
_CURVATURE_FLOOR = 0.01  # Added to each bead's curvature, relative to the median.
# Without the preconditioner, IPOPT takes shorter steps than L-BFGS equally far from the optimum.
_UNCONSTRAINED_TOL_DIVISOR = 10

LossUpdate = Callable[[Array | None], Loss]
"""Returns the loss that is fitted to coordinates of shape (n, 3), or for None the initial loss."""


class ConstrainedResult(NamedTuple):
    """A feasible structure. `scale` converts the objective's units to those of `coords` (n, 3)."""

    coords: Array
    alpha: float
    scale: float
    result: Result


def minimize_unconstrained(
    objective: StructureObjective, x: Array, options: SolverOptions
) -> Result:
    """Run IPOPT without constraints."""
    hessian_diagonal, objective_scale = _estimate_ipopt_scaling(objective, x)
    options = options._replace(tol=options.tol / _UNCONSTRAINED_TOL_DIVISOR)
    return ipopt(objective, x, options, hessian_diagonal, objective_scale)


def minimize_constrained(
    objective: StructureObjective,
    x: Array,
    constraint_set: ConstraintSet,
    options: SolverOptions,
    update_loss: LossUpdate | None = None,
) -> ConstrainedResult:
    """Continue from the unconstrained optimum `x`; raise a ValueError if no result is feasible.

    `update_loss` is for a loss whose parameters are fitted in alternation with the coordinates.
    """
    level = objective.level
    coords, alpha = unpack_variables(x)
    coords = coords[:, :3]
    bond_length = level.compute_bond_length(coords)
    bounds = constraint_set.build_bounds(coords, margin=np.inf)
    if not np.isfinite([bounds.lower, bounds.upper]).any():
        raise ValueError("The constraints apply to no bead of this map.")

    posed_coords = find_least_violating_pose(coords / bond_length, bounds)
    if constraint_set.compute_max_violation(posed_coords) < _POSE_VIOLATION:
        feasible_coords = scale_to_bounds(posed_coords, bounds)
        if feasible_coords is not None:
            x = objective.pad_variables(x)
            return ConstrainedResult(
                coords=feasible_coords + constraint_set.origin,
                alpha=alpha,
                scale=level.compute_bond_length(feasible_coords) / bond_length,
                result=Result(x, objective.evaluate(x)[0], n_iter=0, converged=True),
            )

    scale = level.compute_bond_length(posed_coords) / bond_length
    z = np.append(objective.make_variables(posed_coords / scale, alpha), np.log(scale))
    solver = _ConstrainedSolver(objective, constraint_set, options, z)
    solver.run_augmented_lagrangian(update_loss)
    return solver.run_active_set_ipopt()


class _ConstrainedSolver:
    """The iterate and the Lagrange multipliers that the two stages share."""

    def __init__(
        self,
        objective: StructureObjective,
        constraint_set: ConstraintSet,
        options: SolverOptions,
        z: Array,
    ) -> None:
        self._objective = objective
        self._constraint_set = constraint_set
        self._options = options
        self._z = z
        self._length_unit = self._compute_bond_length()
        self._multipliers = pd.Series([], dtype=float)  # Indexed by `DistanceBounds.keys`.

    def run_augmented_lagrangian(self, update_loss: LossUpdate | None) -> None:
        """Approach feasibility in float32, raising the penalty slowly so that chains can cross."""
        level = self._objective.level
        context = self._objective.context
        initial_loss = self._objective.loss if update_loss is None else update_loss(None)
        objective = StructureObjective(initial_loss, level, context)
        penalty_factor = _INITIAL_PENALTY
        previous_violation = np.inf
        best_violation = np.inf
        best_z = self._z
        is_nearly_feasible = False
        for round_index in range(_MAX_ROUNDS):
            # An earlier update would fit the loss to an infeasible structure.
            if update_loss is not None and is_nearly_feasible:
                coords = objective.layout.get_views(self._z[:-1]).coords[:, :3]
                objective = StructureObjective(update_loss(coords), level, context)
            change = self._run_round(objective, penalty_factor)
            violation = self._compute_max_violation()
            if violation < best_violation:
                best_violation = violation
                best_z = self._z

            was_nearly_feasible = is_nearly_feasible
            is_nearly_feasible = (
                penalty_factor > _TARGET_PENALTY and violation < _HANDOVER_VIOLATION
            )
            if was_nearly_feasible and is_nearly_feasible and change < 2 * self._options.tol:
                break
            if penalty_factor > _MAX_PENALTY:
                break
            is_stalled = violation > max(_STALL_RATIO * previous_violation, _HANDOVER_VIOLATION)
            is_due = change < violation / 10 or round_index % _STALLED_DOUBLING_INTERVAL == 0
            if penalty_factor < _TARGET_PENALTY or (is_stalled and is_due):
                penalty_factor *= 2
            previous_violation = violation

        if violation > _HANDOVER_VIOLATION:
            # The multipliers of contradictory constraints diverge, and distort the structure.
            self._z = best_z
            self._multipliers = self._multipliers[:0]
        if update_loss is not None:
            self._objective = StructureObjective(objective.loss, level, context, np.float64)

    def run_active_set_ipopt(self) -> ConstrainedResult:
        """Run IPOPT on the nearly active bounds, and again with any others that it violated."""
        bounds = self._select_active_bounds()
        iteration_count = 0
        candidates = [self._compute_coords()]
        for _ in range(_MAX_IPOPT_RUNS):
            result = self._run_ipopt(self._make_constraints(bounds))
            self._z = result.x
            iteration_count += result.n_iter
            coords = self._compute_coords()
            if self._compute_max_violation() < VIOLATION_TOL:
                return ConstrainedResult(
                    coords=coords + self._constraint_set.origin,
                    alpha=float(self._objective.layout.get_views(self._z[:-1]).alpha[0]),
                    scale=np.exp(self._z[-1]),
                    result=result._replace(n_iter=iteration_count),
                )
            candidates.append(coords)
            if bounds.compute_violations(coords).max() > VIOLATION_TOL:
                break  # IPOPT failed on this subset, so a larger one would fail too.
            bounds = DistanceBounds.concatenate([bounds, self._select_active_bounds()])
        best_coords = min(candidates, key=self._constraint_set.compute_max_violation)
        raise ValueError(self._constraint_set.format_infeasibility_error(best_coords))

    def _run_round(self, objective: StructureObjective, penalty_factor: float) -> float:
        """Minimize the augmented Lagrangian and update the multipliers; return the change in z."""
        bounds = self._constraint_set.build_bounds(
            self._compute_coords(), margin=self._compute_bond_length()
        )
        constraints = self._make_constraints(bounds)
        penalty_weights = penalty_factor * self._estimate_distance_curvature(objective, bounds)
        problem = AugmentedLagrangian(objective, constraints, penalty_weights)
        previous_z = self._z
        self._z = lbfgs(problem, previous_z, _ITERATIONS_PER_ROUND, self._options.tol / 4).x
        distances, _ = constraints.evaluate(self._z)
        self._multipliers = pd.Series(problem.estimate_multipliers(distances), bounds.keys)
        return problem.measure_change(previous_z, self._z)

    def _run_ipopt(self, constraints: DistanceConstraints) -> Result:
        penalty_weights = self._estimate_distance_curvature(self._objective, constraints.bounds)
        problem = UnpenalizedProblem(self._objective, constraints, penalty_weights)
        problem.update_preconditioner(self._z)
        hessian_diagonal, objective_scale = _estimate_ipopt_scaling(self._objective, self._z[:-1])
        hessian_diagonal = np.append(hessian_diagonal, problem.log_scale_curvature)
        return ipopt(
            problem, self._z, self._options, hessian_diagonal, objective_scale, constraints
        )

    def _compute_coords(self) -> Array:
        return compute_physical_coords(self._z, len(self._objective.level))

    def _compute_bond_length(self) -> float:
        return self._objective.level.compute_bond_length(self._compute_coords())

    def _compute_max_violation(self) -> float:
        return self._constraint_set.compute_max_violation(self._compute_coords())

    def _make_constraints(self, bounds: DistanceBounds) -> DistanceConstraints:
        multipliers = self._multipliers.reindex(bounds.keys, fill_value=0.0).to_numpy()
        return DistanceConstraints(bounds, self._length_unit, multipliers, len(self._z))

    def _estimate_distance_curvature(
        self, objective: StructureObjective, bounds: DistanceBounds
    ) -> Array:
        """Return the objective's curvature along each distance, with all other beads fixed."""
        objective.update_preconditioner(self._z[:-1])
        compliance = bounds.weights.power(2) @ (1 / _regularize_bead_curvature(objective))
        return (self._length_unit / np.exp(self._z[-1])) ** 2 / compliance

    def _select_active_bounds(self) -> DistanceBounds:
        """Return the rows whose slack is within `_ACTIVE_MARGIN` of zero, or of the smallest."""
        coords = self._compute_coords()
        bounds = self._constraint_set.build_bounds(coords, margin=np.inf)
        distances = bounds.compute_distances(coords)
        slack = np.minimum(bounds.upper - distances, distances - bounds.lower)
        return bounds[slack <= max(slack.min(), 0) + _ACTIVE_MARGIN * self._compute_bond_length()]


def _regularize_bead_curvature(objective: StructureObjective) -> Array:
    return objective.hessian_diagonal + _CURVATURE_FLOOR * np.median(objective.hessian_diagonal)


def _estimate_ipopt_scaling(objective: StructureObjective, x: Array) -> tuple[Array, float]:
    """Return the Hessian diagonal, infinite for fixed variables, and the scale of the value.

    That scale is the cost of displacing a bead of median curvature by one bond length.
    """
    _, gradient = objective.update_preconditioner(x)
    bead_curvature = _regularize_bead_curvature(objective)
    bond_length = objective.level.compute_bond_length(objective.layout.get_views(x).coords)
    objective_scale = float(np.median(bead_curvature)) * bond_length**2
    hessian_diagonal = np.maximum(1 / objective.precondition(np.ones(len(x))), objective_scale)
    hessian_diagonal[gradient == 0] = np.inf
    coordinate_curvature = objective.layout.get_views(hessian_diagonal).coords
    coordinate_curvature[:, :3] = bead_curvature[:, None]
    coordinate_curvature[:, 3] = np.inf
    return hessian_diagonal, objective_scale

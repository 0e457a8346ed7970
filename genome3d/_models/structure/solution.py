"""The solution of a single-structure model, and its continuation under constraints."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from genome3d import _progress
from genome3d._data.levels import ResolutionLevel
from genome3d._models.base import to_standard_pose
from genome3d._models.bulk import BulkModel, BulkProblem, BulkSolution
from genome3d._models.structure.constrained import LossUpdate, minimize_constrained
from genome3d._models.structure.losses import Loss
from genome3d._models.structure.objective import (
    StructureObjective,
    pack_variables,
    unpack_variables,
)
from genome3d._solvers import Result
from genome3d._solvers.context import Context
from genome3d._typing import Array
from genome3d.constraints import as_constraints


@dataclass(frozen=True, eq=False, kw_only=True)
class StructureSolution(BulkSolution):
    """Coordinates that minimize `loss` on `level`, from which a constrained fit continues.

    `weight` has the beads' fitted weights, if they differ from those of the problem's level.
    """

    loss: Loss | None = None
    level: ResolutionLevel | None = None
    weight: Array | None = None

    @classmethod
    def from_result(cls, result: Result, loss: Loss, level: ResolutionLevel) -> Self:
        """Wrap a solver's result, whose variables are those of `pack_variables`."""
        coords, alpha = unpack_variables(result.x)
        return cls(
            coords=coords[:, :3],
            alpha=alpha,
            cost=result.value,
            loss_value=result.value,
            n_iter=result.n_iter,
            converged=result.converged,
            loss=loss,
            level=level,
        )

    def drop_pair_data(self) -> Self:
        """Remove the per-pair arrays, which are too large to send between processes."""
        loss = self.loss and Loss(self.alpha, spread=self.loss.spread)
        return replace(self, loss=loss, level=None)


def constrain_solution(
    model: BulkModel[Any],
    problem: BulkProblem,
    start: StructureSolution,
    context: Context,
    refit: LossUpdate | None = None,
) -> StructureSolution:
    """Minimize the loss of an unconstrained solution subject to the problem's constraints.

    The returned loss has the trans offset in the units of the returned coordinates.
    """
    assert start.loss is not None and start.level is not None
    assert problem.constraint_set is not None
    loss = replace(start.loss, fit_spread=False, fit_bias=False)
    objective = StructureObjective(loss, start.level, context, np.float64)
    x = pack_variables(to_standard_pose(start.coords), start.alpha)
    _progress.add_steps(1)
    with _progress.run_step("Constraining"):
        constrained = minimize_constrained(
            objective, x, problem.constraint_set, model.get_solver_options(), refit
        )
    result = constrained.result
    units = (constraint.units for constraint in as_constraints(model.constraints))
    return replace(
        start,
        coords=constrained.coords,
        alpha=constrained.alpha,
        cost=result.value,
        loss_value=result.value,
        n_iter=start.n_iter + result.n_iter,
        converged=result.converged if result.n_iter else start.converged,
        loss=replace(loss, spread=loss.spread * constrained.scale**2),
        units=next(filter(None, units), "units of the constraints"),
    )

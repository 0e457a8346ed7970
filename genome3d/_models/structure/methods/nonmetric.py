"""Non-metric multidimensional scaling, as in Varoquaux et al. 2014."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import isotonic_regression

from genome3d._data.levels import ResolutionLevel
from genome3d._data.pixels import get_row_indices
from genome3d._data.structure import compute_pair_distances
from genome3d._models.bulk import BulkProblem
from genome3d._models.structure.losses import StressLoss, TargetDistanceLoss
from genome3d._models.structure.model import StructureModel
from genome3d._models.structure.objective import ALPHA_RANGE, pack_variables
from genome3d._models.structure.solution import StructureSolution, constrain_solution
from genome3d._solvers.context import Context
from genome3d._typing import Array

_ITERATIONS_PER_REGRESSION = 10
# Relative to the mean target. Nothing else keeps the closest pair and its target from vanishing.
_MIN_TARGET_DISTANCE = 1e-3


@dataclass(eq=False, repr=False, kw_only=True)
class NonMetricMethod(StructureModel):
    """Alternates between the structure and an isotonic regression of its distances."""

    loss: StressLoss

    def optimize(self, level: ResolutionLevel, x: Array, context: Context) -> StructureSolution:
        regression = _IsotonicTargets(level, self.loss)
        solution = self.minimize_loss(self.loss, level, x, context)
        n_iter = solution.n_iter
        converged = False
        while not converged and n_iter < self.max_iter:
            loss = regression.update_loss(solution.coords)
            objective = self.make_objective(loss, level, context)
            x = pack_variables(solution.coords, solution.alpha)
            max_iter = min(_ITERATIONS_PER_REGRESSION, self.max_iter - n_iter)
            result = self.run_solver(objective, x, max_iter)
            n_iter += result.n_iter
            loss_decrease = abs(solution.loss_value - result.value) / (solution.loss_value or 1.0)
            converged = objective.measure_change(x, result.x) < 2 * self.tol
            converged |= loss_decrease < 2 * self.tol * objective.ftol_factor
            solution = StructureSolution.from_result(result, loss, level)
        alpha = regression.estimate_exponent()
        return replace(solution, alpha=alpha, n_iter=n_iter, converged=converged)

    def constrain(
        self, problem: BulkProblem, solution: StructureSolution, context: Context
    ) -> StructureSolution:
        regression = _IsotonicTargets(problem.level, self.loss)
        solution = constrain_solution(self, problem, solution, context, regression.update_loss)
        regression.update_loss(solution.coords)
        return replace(solution, alpha=regression.estimate_exponent())


class _IsotonicTargets:
    """Target distances as the decreasing function of frequency that best fits a structure."""

    def __init__(self, level: ResolutionLevel, metric_loss: StressLoss) -> None:
        self._metric_loss = metric_loss
        self._pairs = (get_row_indices(level.counts), level.counts.indices)
        # Pairs of equal frequency form a group with one target distance.
        self._frequencies, self._groups = np.unique(level.frequencies, return_inverse=True)
        self._group_fractions = np.bincount(self._groups) / len(self._groups)
        self._targets = self._frequencies ** (1 / metric_loss.alpha)
        self._mean_target = self._group_fractions @ self._targets

    def update_loss(self, coords: Array | None) -> StressLoss:
        """Refit the targets to (n, 3) `coords`, and return their loss; for None, the metric one."""
        if coords is None:
            return self._metric_loss
        # (d / w - 1)^2 is a weighted least-squares problem in 1 / w.
        distances = compute_pair_distances(coords, *self._pairs) + 1e-9
        weights = np.bincount(self._groups, distances**2)
        inverse_targets = np.bincount(self._groups, distances) / weights
        targets = 1 / isotonic_regression(inverse_targets, weights=weights).x
        # The mean fixes the scale. A fixed mean log would let one target shrink and the rest grow.
        targets *= self._mean_target / (self._group_fractions @ targets)
        self._targets = np.maximum(targets, _MIN_TARGET_DISTANCE * self._mean_target)
        return TargetDistanceLoss(
            self._metric_loss.alpha,
            bound_zeros=self._metric_loss.bound_zeros,
            target_distances=self._targets[self._groups],
        )

    def estimate_exponent(self) -> float:
        """Regress log frequency on log target distance, weighting each pair by its frequency."""
        logs = np.log([self._targets, self._frequencies])
        if np.ptp(logs[0]) < 1e-6:
            return self._metric_loss.alpha
        covariance = np.cov(logs, aweights=self._group_fractions * self._frequencies, ddof=0)
        return float(np.clip(covariance[0, 1] / covariance[0, 0], *ALPHA_RANGE))

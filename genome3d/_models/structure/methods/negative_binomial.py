"""The negative binomial model, after Varoquaux, Noble and Vert 2023."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from genome3d._data.levels import ResolutionLevel
from genome3d._models.structure.losses import NegativeBinomialLoss
from genome3d._models.structure.model import StructureModel
from genome3d._models.structure.objective import StructureObjective, pack_variables
from genome3d._models.structure.solution import StructureSolution
from genome3d._solvers.context import Context
from genome3d._typing import Array

DISPERSION_RANGE = (0.05, 1e4)
INITIAL_DISPERSION = 5.0
_MAX_ROUNDS = 6
# The changes in the mean log of variance / mean that end the alternation.
_VARIANCE_RTOL = 0.03
_VARIANCE_ATOL = 0.003
_LOG_DISPERSION_TOL = 0.02


@dataclass(eq=False, repr=False, kw_only=True)
class NegativeBinomialMethod(StructureModel):
    """With `fit_dispersion`, alternates between the structure and the dispersion."""

    loss: NegativeBinomialLoss
    fit_dispersion: bool

    def optimize(self, level: ResolutionLevel, x: Array, context: Context) -> StructureSolution:
        loss = self.loss
        n_iter = 0
        for _ in range(_MAX_ROUNDS):
            solution = self.minimize_loss(loss, level, x, context)
            n_iter += solution.n_iter
            if not self.fit_dispersion:
                break
            x = pack_variables(solution.coords, solution.alpha)
            dispersion, cost = estimate_dispersion(
                replace(loss, alpha=solution.alpha), level, solution.coords, context
            )
            solution = replace(solution, cost=cost)
            is_stable = _is_variance_stable(level.counts.data, loss.dispersion, dispersion)
            loss = replace(loss, dispersion=dispersion)
            if is_stable or not solution.converged:
                break
        attributes = {"dispersion_": loss.dispersion}
        return replace(solution, n_iter=n_iter, loss=loss, attributes=attributes)


def estimate_dispersion(
    loss: NegativeBinomialLoss, level: ResolutionLevel, coords: Array, context: Context
) -> tuple[float, float]:
    """Return the maximum-likelihood dispersion at fixed `coords`, and minus its log-likelihood."""
    counts, multiplicities = np.unique(level.counts.data.astype(np.float64), return_counts=True)
    x = pack_variables(coords, loss.alpha)

    def compute_cost(log_dispersion: float) -> float:
        dispersion = float(np.exp(log_dispersion))
        objective = StructureObjective(replace(loss, dispersion=dispersion), level, context)
        saturated = (counts + dispersion) * np.log1p(counts / dispersion) + counts * log_dispersion
        saturated -= gammaln(counts + dispersion) - gammaln(dispersion)
        return objective.evaluate(x)[0] + multiplicities @ saturated

    result = minimize_scalar(
        compute_cost, bounds=np.log(DISPERSION_RANGE), options={"xatol": _LOG_DISPERSION_TOL}
    )
    return float(np.exp(result.x)), float(result.fun)


def _is_variance_stable(counts: Array, old_dispersion: float, new_dispersion: float) -> bool:
    """Compare variances, since the dispersion of nearly Poisson counts drifts without effect."""
    old = np.log1p(counts / old_dispersion).mean()
    new = np.log1p(counts / new_dispersion).mean()
    return bool(abs(new - old) < max(_VARIANCE_RTOL * new, _VARIANCE_ATOL))

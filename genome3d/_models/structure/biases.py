"""Fitting a free bias for each bead together with one structure."""

from dataclasses import replace

import numpy as np
import scipy

from genome3d._data.levels import ResolutionLevel
from genome3d._models.structure.initialization import lift_to_4d, project_to_3d
from genome3d._models.structure.losses import Loss
from genome3d._models.structure.objective import StructureObjective, pack_variables
from genome3d._solvers import Result, lbfgs
from genome3d._solvers.context import Context
from genome3d._typing import Array

_ROUND_COUNT = 2  # Alternations of `minimize_bias_variance` and L-BFGS.


def fit_free_biases(
    level: ResolutionLevel, coords: Array, loss: Loss, context: Context, max_iter: int, tol: float
) -> tuple[ResolutionLevel, Result]:
    """Continue from `coords`, fitted with fixed biases. The returned level has the new weights."""
    level, coords, surrogate_loss = lift_to_4d(level, coords, loss, context)
    coords, weight = project_to_3d(level, coords, surrogate_loss, context)
    loss = replace(loss, fit_bias=True, alpha=surrogate_loss.alpha)
    for _ in range(_ROUND_COUNT):
        coords, weight = minimize_bias_variance(coords[:, :3], weight, loss.alpha)
        objective = StructureObjective(loss, replace(level, weight=weight), context)
        result = lbfgs(objective, objective.make_variables(coords, loss.alpha), max_iter, tol)
        coords, loss, bias_factors = objective.split_variables(result.x)
        weight = weight * bias_factors
    return replace(level, weight=weight), result._replace(x=pack_variables(coords, loss.alpha))


def minimize_bias_variance(coords: Array, weight: Array, alpha: float) -> tuple[Array, Array]:
    """Return the `coords` (n, 3) and `weight` (n,) with the same counts and least-varying weights.

    A special conformal transformation divides each distance by one factor for either bead, which
    free weights absorb. The counts therefore leave its three parameters undetermined.
    """
    centered = coords - coords.mean(axis=0)
    radius_of_gyration = np.sqrt(centered.var(axis=0).sum())
    points = centered / radius_of_gyration
    squared_norms = (points**2).sum(axis=1)

    def compute_conformal_factors(parameters: Array) -> Array:
        return 1 - 2 * parameters @ points.T + parameters @ parameters * squared_norms

    def compute_residuals(parameters: Array) -> Array:
        log_weight = np.log(weight) + alpha / 2 * np.log(compute_conformal_factors(parameters))
        return log_weight - log_weight.mean()

    parameters = scipy.optimize.least_squares(compute_residuals, np.zeros(3)).x
    factors = compute_conformal_factors(parameters)
    shifted_points = points - np.outer(squared_norms, parameters)
    return radius_of_gyration * shifted_points / factors[:, None], weight * factors ** (alpha / 2)

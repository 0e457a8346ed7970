"""The multilevel initialization of one structure. docs/methods.md gives the rationale."""

from dataclasses import replace

import numpy as np

from genome3d import _progress
from genome3d._data.levels import ResolutionLevel
from genome3d._models.checkpoint import Checkpoint
from genome3d._models.scaling import make_shortest_path_embedder
from genome3d._models.structure.losses import Loss, NegativeBinomialLoss
from genome3d._models.structure.objective import (
    StructureObjective,
    pack_variables,
    unpack_variables,
)
from genome3d._models.warm_start import WarmStart
from genome3d._solvers import lbfgs
from genome3d._solvers.context import Context
from genome3d._typing import Array

COARSEST_BEAD_COUNT = 160  # Coarsening stops at or below this.
SURROGATE_DISPERSION = 5.0  # Caps the weight of a pair at about this many reads.

_JITTER = np.array([0.15, 0.15, 0.15, 0.3])  # The noise on each axis, in bond lengths.
_PENALTY_4D_SCHEDULE = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)  # Fractions of the Hessian diagonal.
_MAX_ITER = 300  # Of L-BFGS, at each level and at each penalty.
_LEVEL_TOL = 5e-3  # The tolerance at each level.
_PROJECTION_TOL = 2e-3  # The tolerance at each penalty.
_MAX_RESCALING_STEPS = 25  # Of the secant method in `rescale_to_objective`.
_DEFAULT_LOG_SCALE_STEP = 0.3  # Its step where no positive curvature is known.
_LOG_SCALE_TOL = 0.02  # The step below which it has converged.


def initialize_multilevel(
    level: ResolutionLevel,
    alpha: float,
    context: Context,
    *,
    fit_alpha: bool,
    warm_start: WarmStart | None = None,
    objective_type: type[StructureObjective] = StructureObjective,
) -> Array:
    """Fit successively finer levels in 4D, project to 3D, and return the packed variables.

    The coarsest level is initialized from shortest paths, or from `warm_start`. The surrogate loss
    is a negative binomial, which limits the weight of each pair: large counts would otherwise make
    the problem ill-conditioned, and they are the least reliable ones for merged bins.
    """
    loss: Loss = NegativeBinomialLoss(alpha, fit_alpha, dispersion=SURROGATE_DISPERSION)
    if warm_start is None:
        levels = level.build_pyramid(COARSEST_BEAD_COUNT)
        coords = make_shortest_path_embedder(levels[0], context)(alpha)
    else:
        levels = level.build_pyramid(2 * len(level) / warm_start.bin_width_ratio)
        x = pack_variables(warm_start.make_coords(levels[0], context.rng), alpha)
        x = rescale_to_objective(objective_type(loss, levels[0], context, coarse=True), x)
        coords, _ = unpack_variables(x)
    previous_level = levels[0]

    seed = int(context.rng.integers(2**63))
    checkpoint = Checkpoint(context.checkpoint_directory, level, coords, repr(loss), seed)
    saved_state = checkpoint.load()
    if saved_state:
        coords = saved_state["coords"]
        loss = replace(loss, alpha=float(saved_state["alpha"]))
        levels = [candidate for candidate in levels if len(candidate) >= len(coords)]
        previous_level = levels.pop(0)

    _progress.add_steps(len(levels) + len(_PENALTY_4D_SCHEDULE))
    while levels:
        current_level = levels.pop(0)  # Popping releases the memory of finished levels.
        with _progress.run_step(f"{len(current_level):,} beads"):
            coords = current_level.prolongate(previous_level, coords)
            previous_level = current_level
            # One stream per level makes a resumed fit identical to an uninterrupted one.
            level_rng = np.random.default_rng([seed, len(current_level)])
            coords = add_jitter(coords, current_level, level_rng)
            coords, loss, _ = minimize_coarsely(
                objective_type(loss, current_level, context, coarse=True), coords
            )
        checkpoint.save(coords=coords, alpha=loss.alpha)
    coords, loss, _ = _anneal_penalty_4d(objective_type(loss, level, context, coarse=True), coords)
    checkpoint.remove()
    return pack_variables(coords, loss.alpha)


def add_jitter(coords: Array, level: ResolutionLevel, rng: np.random.Generator) -> Array:
    """Return `coords` of shape (n, 4) plus normal noise in proportion to the bond length."""
    noise = rng.normal(size=(4, len(coords))).T
    return coords + _JITTER * level.compute_bond_length(coords) * noise


def minimize_coarsely(objective: StructureObjective, coords: Array) -> tuple[Array, Loss, Array]:
    """Minimize to a loose tolerance; return coordinates (n, 4), fitted loss and bias factors."""
    x = objective.make_variables(coords, objective.loss.alpha)
    return objective.split_variables(lbfgs(objective, x, _MAX_ITER, _LEVEL_TOL).x)


def lift_to_4d(
    level: ResolutionLevel, coords: Array, loss: Loss, context: Context
) -> tuple[ResolutionLevel, Array, Loss]:
    """Minimize a surrogate loss with free biases in 4D, from `coords` and a random fourth axis.

    Wrong biases leave local minima that cannot be escaped in 3D. Returns the level with its new
    weights, coordinates of shape (n, 4), and the surrogate loss for `project_to_3d`.
    """
    surrogate_loss = NegativeBinomialLoss(
        loss.alpha, loss.fit_alpha, dispersion=SURROGATE_DISPERSION, fit_bias=True
    )
    fourth_axis = level.compute_bond_length(coords) * context.rng.normal(size=len(level))
    objective = StructureObjective(surrogate_loss, level, context, coarse=True)
    coords, fitted_loss, bias_factors = minimize_coarsely(
        objective, np.column_stack([coords[:, :3], fourth_axis])
    )
    return replace(level, weight=level.weight * bias_factors), coords, fitted_loss


def project_to_3d(
    level: ResolutionLevel,
    coords: Array,
    surrogate_loss: Loss,
    context: Context,
    objective_type: type[StructureObjective] = StructureObjective,
) -> tuple[Array, Array]:
    """Reduce `coords` of shape (n, 4) to (n, 3); return them and the fitted bead weights."""
    _progress.add_steps(len(_PENALTY_4D_SCHEDULE))
    objective = objective_type(surrogate_loss, level, context, coarse=True)
    coords, _, bias_factors = _anneal_penalty_4d(objective, coords)
    return coords, level.weight * bias_factors


def _anneal_penalty_4d(objective: StructureObjective, coords: Array) -> tuple[Array, Loss, Array]:
    """Penalize the last principal axis gradually, so that mirrored segments can still reorient.

    Returns coordinates of shape (n, 3), the fitted loss and the bias factors.
    """
    x = objective.make_variables(coords, objective.loss.alpha)
    objective.evaluate(x)
    coords = objective.layout.get_views(x).coords
    coords -= np.average(coords, axis=0, weights=objective.hessian_diagonal)
    _, eigenvectors = np.linalg.eigh(np.cov(coords.T))
    principal_axes = eigenvectors.T[::-1]
    coords[:] = (principal_axes @ coords.T).T
    for fraction in _PENALTY_4D_SCHEDULE:
        with _progress.run_step("Projecting to 3D"):
            objective.set_penalty_4d(fraction)
            x = lbfgs(objective, x, _MAX_ITER, _PROJECTION_TOL).x
    coords, loss, bias_factors = objective.split_variables(x)
    return coords[:, :3], loss, bias_factors


def rescale_to_objective(objective: StructureObjective, x: Array) -> Array:
    """Center packed variables, and minimize over the log of their scale by the secant method."""
    coords, alpha = unpack_variables(x)
    coords = coords - coords.mean(axis=0)
    coords /= objective.loss.oversize(objective.level, coords)
    log_step = 0.0
    previous_slope = np.nan
    for iteration in range(_MAX_RESCALING_STEPS):
        x = objective.make_variables(coords, alpha)
        _, gradient = objective.evaluate(x, rebuild_neighbor_lists=iteration == 0)
        slope = float(gradient[: coords.size] @ x[: coords.size])
        is_convex = log_step * (slope - previous_slope) > 0
        if is_convex:
            log_step = float(np.clip(slope * log_step / (previous_slope - slope), -1, 1))
        else:
            log_step = -_DEFAULT_LOG_SCALE_STEP * float(np.sign(slope))
        coords = coords * np.exp(log_step)
        previous_slope = slope
        if abs(log_step) < _LOG_SCALE_TOL:
            break
    return objective.make_variables(coords, alpha)

"""The multilevel initialization for both homologs of a bulk map."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from genome3d import _progress
from genome3d._models.diploid.level import DiploidLevel
from genome3d._models.diploid.objective import DiploidObjective
from genome3d._models.scaling import make_shortest_path_embedder
from genome3d._models.structure.initialization import (
    COARSEST_BEAD_COUNT,
    SURROGATE_DISPERSION,
    add_jitter,
    project_to_3d,
)
from genome3d._models.structure.losses import CountLoss, NegativeBinomialLoss
from genome3d._solvers import lbfgs
from genome3d._solvers.context import Context
from genome3d._typing import Array

# The tolerance of the solver on every level.
COARSE_TOL = 5e-3
# The iteration limit on every level.
_MAX_ITER = 300
# Restarts on the coarsest level, which is fast, and whose entanglements no finer level resolves.
_RESTART_COUNT = 5


class _LevelState(NamedTuple):
    """The variables on one level."""

    level: DiploidLevel
    coords: Array  # (n_beads, 4)
    alpha: float
    bias_factors: Array | float = 1.0
    bias_precision: float = DiploidObjective.bias_precision
    loss_value: float = np.inf


def initialize_homologs(
    level: DiploidLevel, loss: CountLoss, context: Context
) -> tuple[DiploidObjective, Array]:
    """Fit from coarse to fine with free biases; return the objective of `loss` and its variables.

    The surrogate loss barely resolves the difference between the homologs, so `loss` itself is
    also minimized in four dimensions before the projection to three.
    """
    levels = level.build_pyramid(COARSEST_BEAD_COUNT)
    coarsest = levels[0]
    surrogate_loss = NegativeBinomialLoss(
        loss.alpha, loss.fit_alpha, dispersion=SURROGATE_DISPERSION, fit_bias=loss.fit_bias
    )
    _progress.add_steps(len(levels) + _RESTART_COUNT)
    embed = make_shortest_path_embedder(coarsest, context)
    initial_state = _LevelState(coarsest, embed(loss.alpha), loss.alpha)
    restarts = (
        _minimize_in_4d(_prolongate(initial_state, coarsest, context), surrogate_loss, context)
        for _ in range(_RESTART_COUNT)
    )
    state = min(restarts, key=lambda restart: restart.loss_value)
    for finer in levels[1:]:
        state = _minimize_in_4d(_prolongate(state, finer, context), surrogate_loss, context)
    state = _minimize_in_4d(state, loss, context)

    fixed_loss = replace(loss, alpha=state.alpha, fit_alpha=False, fit_bias=False)
    biased_level = replace(level, weight=level.weight * state.bias_factors)
    coords, _ = project_to_3d(
        biased_level, state.coords, fixed_loss, context, objective_type=DiploidObjective
    )
    objective = DiploidObjective(loss, level, context)
    return objective, _restore_state(objective, state._replace(coords=coords))


def _prolongate(state: _LevelState, level: DiploidLevel, context: Context) -> _LevelState:
    """Interpolate the coordinates on `level`, add jitter, and reset the biases."""
    coords = add_jitter(level.prolongate(state.level, state.coords), level, context.rng)
    return state._replace(level=level, coords=coords, bias_factors=1.0)


def _minimize_in_4d(state: _LevelState, loss: CountLoss, context: Context) -> _LevelState:
    with _progress.run_step(f"{len(state.level):,} beads"):
        objective = DiploidObjective(loss, state.level, context, coarse=True)
        result = lbfgs(objective, _restore_state(objective, state), _MAX_ITER, COARSE_TOL)
    objective.update_bias_precision(result.x)
    coords, fitted_loss, bias_factors = objective.split_variables(result.x)
    return _LevelState(
        level=state.level,
        coords=coords,
        alpha=fitted_loss.alpha,
        bias_factors=bias_factors,
        bias_precision=objective.bias_precision,
        loss_value=result.value,
    )


def _restore_state(objective: DiploidObjective, state: _LevelState) -> Array:
    """Set the bias precision of `objective` from `state`, and return its variables."""
    objective.bias_precision = state.bias_precision
    x = objective.make_variables(state.coords, state.alpha)
    if objective.loss.fit_bias:
        objective.layout.get_views(x).log_bias[:] = np.log(state.bias_factors)
    return x

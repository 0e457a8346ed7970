"""Coarse-to-fine minimization of `PopulationObjective`."""

import numpy as np

from genome3d._data.levels import ResolutionLevel
from genome3d._models.checkpoint import Checkpoint
from genome3d._models.population.initialization import initialize_variables, prolongate_variables
from genome3d._models.population.objective import (
    DEFAULT_PRIOR_PRECISION,
    PopulationConfig,
    PopulationObjective,
)
from genome3d._progress import add_steps, run_step
from genome3d._solvers import Result, lbfgs
from genome3d._solvers.context import Context
from genome3d._typing import Array

_COARSEST_BEAD_COUNT = 160  # The map is coarsened to at most this many beads.
_LEVEL_MAX_ITER = 100  # Of each minimization before the final one.
_LEVEL_TOL = 1e-2  # Of each minimization before the final one.
_MAX_EVIDENCE_UPDATES = 4  # On the finest level. Each coarser level has one.
_LOG_PRECISION_TOL = 0.3  # The change in log(prior_precision) that ends the evidence updates.


def fit_population(
    level: ResolutionLevel,
    config: PopulationConfig,
    context: Context,
    *,
    max_iter: int,
    tol: float,
    initial_coords: Array | None = None,
) -> tuple[PopulationObjective, Result]:
    """Return the objective of `level` and its minimum.

    `initial_coords` has shape (n_beads, 3). With MODE_COUNT modes it barely affects the optimum.
    """
    levels = level.build_pyramid(_COARSEST_BEAD_COUNT)
    source_level = levels[0]
    if initial_coords is not None:
        initial_coords = source_level.prolongate(level, initial_coords)
    variables = initialize_variables(source_level, config.alpha, context, initial_coords)
    prior_precision = DEFAULT_PRIOR_PRECISION

    checkpoint = Checkpoint(context.checkpoint_directory, level, variables["modes"], config)
    saved_state = checkpoint.load()
    if saved_state:
        variables = saved_state
        prior_precision = float(saved_state["prior_precision"])
        saved_bead_count = len(saved_state["modes"])
        source_level, *levels = (item for item in levels if len(item) >= saved_bead_count)

    add_steps(len(levels))
    while levels:
        target_level = levels.pop(0)  # So that its memory is released after use.
        is_finest = not levels
        with run_step(f"{len(target_level):,} beads"):
            variables = prolongate_variables(variables, source_level, target_level)
            source_level = target_level
            objective = PopulationObjective(
                target_level, config, variables, prior_precision, context
            )
            max_updates = _MAX_EVIDENCE_UPDATES if is_finest else 1
            x = _minimize_with_evidence_updates(objective, max_updates)
            if is_finest:
                result = lbfgs(objective, x, max_iter, tol)
                break
        variables = vars(objective.layout.get_views(x))
        prior_precision = objective.prior_precision
        del objective  # It holds its level.
        checkpoint.save(**variables, prior_precision=prior_precision)
    checkpoint.remove()
    return objective, result


def _minimize_with_evidence_updates(objective: PopulationObjective, max_updates: int) -> Array:
    """Alternate approximate minimizations with updates of the prior precision; return x."""
    x = objective.initial_x
    for _ in range(max_updates):
        x = lbfgs(objective, x, _LEVEL_MAX_ITER, _LEVEL_TOL).x
        previous_precision = objective.prior_precision
        objective.set_prior_precision(objective.estimate_prior_precision(x))
        if abs(np.log(objective.prior_precision / previous_precision)) < _LOG_PRECISION_TOL:
            break
    return x

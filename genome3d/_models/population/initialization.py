"""The initial variables of `PopulationObjective`, on the coarsest level and on each finer one."""

from collections.abc import Mapping

import numpy as np

from genome3d._data.levels import ResolutionLevel
from genome3d._models.population.objective import MODE_COUNT, SCALAR_VARIABLES
from genome3d._models.scaling import make_shortest_path_embedder
from genome3d._models.structure.losses import StressLoss
from genome3d._solvers.context import Context
from genome3d._typing import Array

_MODE_JITTER = 0.01  # The SD of the initial noise. A mode that is zero has a zero gradient.
_INITIAL_CONTOUR_SCALE = 2.0
_INITIAL_CORRELATION_EXPONENT = 0.5


def initialize_variables(
    level: ResolutionLevel, alpha: float, context: Context, coords: Array | None = None
) -> dict[str, Array]:
    """Split the variance of the map evenly between the modes and the local fluctuations.

    The modes start from `coords`, of shape (n_beads, 3), or from the shortest-path embedding.
    """
    if coords is None:
        axis_count = min(MODE_COUNT, len(level) - 1)
        coords = make_shortest_path_embedder(level, context, axis_count)(alpha)
    # Shortest paths overestimate distances beyond a band, so the measured pairs set the scale.
    target_distances = StressLoss(alpha).pair_data(level)
    variance = max(float(np.mean(target_distances**2)) / 2, 1.0)
    centered = coords - coords.mean(axis=0)
    centered *= np.sqrt(variance / centered.var(axis=0).sum())
    modes = _MODE_JITTER * context.rng.normal(size=(len(level), MODE_COUNT))
    modes[:, : centered.shape[1]] += centered / np.sqrt(2)
    return {
        "modes": modes,
        "log_variance_factor": np.zeros(len(level)),
        "log_local_variance": np.log([variance / 4]),
        "log_contour_scale": np.log([_INITIAL_CONTOUR_SCALE]),
        "log_correlation_exponent": np.log([_INITIAL_CORRELATION_EXPONENT]),
        "alpha": np.array([alpha]),
    }


def prolongate_variables(
    variables: Mapping[str, Array], source: ResolutionLevel, target: ResolutionLevel
) -> dict[str, Array]:
    """Interpolate `variables` from `source` to `target`. Link factors and biases are reset."""
    source_rows = np.column_stack([variables["modes"], variables["log_variance_factor"]])
    target_rows = target.prolongate(source, source_rows)
    scalars = {name: variables[name] for name in SCALAR_VARIABLES}
    return {"modes": target_rows[:, :-1], "log_variance_factor": target_rows[:, -1], **scalars}

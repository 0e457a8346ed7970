"""The multilevel initialization for one cell."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from genome3d import _progress
from genome3d._data.levels import MIN_BEADS, ResolutionLevel
from genome3d._data.pair_rows import PairRows
from genome3d._models.diploid.level import DiploidLevel, get_pooled_level
from genome3d._models.diploid.objective import DiploidObjective
from genome3d._models.single_cell.objective import CellLoss, CellObjective, mask_beads_with_contacts
from genome3d._models.single_cell.phase_imputation import impute_confident_phases
from genome3d._models.structure.initialization import initialize_multilevel
from genome3d._models.structure.objective import (
    StructureObjective,
    pack_variables,
    unpack_variables,
)
from genome3d._solvers import lbfgs
from genome3d._solvers.context import Context
from genome3d._typing import Array

# Up to this many beads, each has enough contacts to be fitted like a bulk map.
_MAX_BULK_BEADS = 2000
# The exponent of that bulk fit.
_BULK_ALPHA = -5.0
# The radius of gyration at the minimum of the loss, over the cube root of the bead count.
_RADIUS_COEFFICIENT = 0.35
# Restarts on the coarse levels, where a domain trapped on the wrong side shows in the loss.
_RESTART_COUNT = 3
# The largest level that the restarts include, in beads.
_MAX_RESTART_BEADS = 8000
# The penalties on the fourth dimension, as fractions of every bead's Hessian diagonal.
_PENALTY_4D_SCHEDULE = (3e-3, 3e-2, 3e-1)
# The standard deviation of the noise that is added to the coordinates on every level.
_JITTER = 0.2
# The iteration limit for every penalty on every level.
_MAX_ITER = 300
# The tolerance of the solver on every level.
_LEVEL_TOL = 2e-3


def initialize_cell(
    level: ResolutionLevel, loss: CellLoss, context: Context
) -> tuple[CellObjective, Array]:
    """Arrange the chromosome territories by a bulk fit, then refine level by level.

    Returns the objective on the finest level, with imputed phases, and its variables.
    """
    bulk_objective_type: type[StructureObjective] = StructureObjective
    if isinstance(level, DiploidLevel):
        level = impute_confident_phases(level, _MAX_BULK_BEADS)
        bulk_objective_type = DiploidObjective
    levels = level.build_pyramid(_MAX_BULK_BEADS)
    n_restarted = max(sum(len(coarse) <= _MAX_RESTART_BEADS for coarse in levels), 1)
    _progress.add_steps(len(levels) + (_RESTART_COUNT - 1) * n_restarted)
    bulk_level = _build_bulk_level(levels[0])
    restarts = []
    for _ in range(_RESTART_COUNT):
        x = initialize_multilevel(
            bulk_level, _BULK_ALPHA, context, fit_alpha=False, objective_type=bulk_objective_type
        )
        restarts.append(_refine_levels([bulk_level, *levels[:n_restarted]], x, loss, context))
    _, x = min(restarts, key=lambda restart: restart[0])
    _, x = _refine_levels(levels[n_restarted - 1 :], x, loss, context)
    coords, _ = unpack_variables(x)
    return CellObjective(loss, level, context), pack_variables(coords[:, :3], loss.alpha)


def _refine_levels(
    levels: list[ResolutionLevel], x: Array, loss: CellLoss, context: Context
) -> tuple[float, Array]:
    """Refine the variables `x` of the first level on the others; return the loss and variables."""
    loss_value = np.inf
    for coarse, fine in pairwise(levels):
        coarse_coords, _ = unpack_variables(x)
        coords = fine.prolongate(coarse, coarse_coords[:, :3])
        coords *= _RADIUS_COEFFICIENT * np.cbrt(len(fine)) / np.sqrt(coords.var(axis=0).sum())
        x = pack_variables(coords, loss.alpha)
        coords_4d, _ = unpack_variables(x)
        coords_4d += _JITTER * context.rng.normal(size=(4, len(fine))).T
        objective = CellObjective(loss, fine, context)
        with _progress.run_step(f"{len(fine):,} beads"):
            objective.evaluate(x)
            # Chains pass through each other in the fourth dimension.
            for fraction in _PENALTY_4D_SCHEDULE:
                objective.set_penalty_4d(fraction)
                x, loss_value, *_ = lbfgs(objective, x, _MAX_ITER, _LEVEL_TOL)
    return loss_value, x


def _build_bulk_level(level: ResolutionLevel) -> ResolutionLevel:
    """Keep the bins with contacts, and add half the mean count of a bond to every bond."""
    pooled = get_pooled_level(level)
    is_kept = mask_beads_with_contacts(pooled)
    if is_kept.sum() < MIN_BEADS:
        is_kept[:] = True
    n_bins = is_kept.sum()
    counts = pooled.counts[is_kept][:, is_kept]
    chains = pooled.chains[is_kept]
    is_bond = np.diff(chains) == 0
    bond_count = 1 + counts.diagonal(1)[is_bond].sum() / (is_bond.sum() or 1)
    pseudocounts = sparse.diags_array(
        [bond_count / 2 * is_bond], offsets=[1], format="csr", dtype=np.float32
    )
    bulk_level = replace(
        pooled,
        pairs=PairRows(counts + pseudocounts),
        unmeasured=sparse.csr_array((n_bins, n_bins), dtype=np.float32),
        band_end=np.full(n_bins, n_bins),
        weight=pooled.weight[is_kept] / pooled.weight.mean() * np.sqrt(bond_count),
        chains=chains,
        positions=pooled.positions[is_kept],
    )
    if not isinstance(level, DiploidLevel):
        return bulk_level
    return level.aggregate_reads(bulk_level, groups=np.where(is_kept, np.cumsum(is_kept) - 1, -1))

"""ChromSDE, of Zhang et al. 2013."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from genome3d._data.levels import ResolutionLevel
from genome3d._data.pixels import get_row_indices, with_data
from genome3d._data.structure import compute_pair_distances
from genome3d._kernels.formulas.interface import UNMEASURED, Term
from genome3d._kernels.formulas.stress import sammon_stress
from genome3d._models.structure.alpha_search import make_dscc_cost
from genome3d._models.structure.losses import Loss, StressLoss
from genome3d._models.structure.methods.dscc_selection import DsccSelectionMethod
from genome3d._models.structure.objective import unpack_variables
from genome3d._models.structure.solution import StructureSolution
from genome3d._solvers import lbfgs
from genome3d._solvers.context import Context
from genome3d._solvers.semidefinite import GramProblem
from genome3d._typing import Array

_LOG_FACTOR_RANGE = np.log([0.1, 3.0])
_LOG_FACTOR_TOL = 0.02
# Times `tol`: the embedding only initializes the refinement.
_GRAM_TOL_FACTOR = 10
# The initial standard deviation of each further axis, relative to the smallest of the three.
_EXTRA_AXIS_SCALE = 0.1


@dataclass(frozen=True)
class SammonLoss(StressLoss):
    """Sum of (d - w)^2 / w."""

    @property
    def term(self) -> Term:
        return sammon_stress


class _GramEmbedding(NamedTuple):
    coords: Array  # The top three principal coordinates, of shape (n, 3).
    consensus_index: float
    converged: bool


@dataclass(eq=False, repr=False, kw_only=True)
class SemidefiniteMethod(DsccSelectionMethod):
    """Refines both the initialization and a semidefinite embedding, and keeps the better."""

    regularization: float
    rank: int

    def validate(self) -> None:
        super().validate()
        self._validate_number("regularization", 0.0)
        self._validate_number("rank", 3)

    def make_loss_at(self, alpha: float, level: ResolutionLevel) -> Loss:
        return SammonLoss(alpha, bound_zeros=self.loss.bound_zeros)

    def optimize(self, level: ResolutionLevel, x: Array, context: Context) -> StructureSolution:
        initial_coords, alpha = unpack_variables(x)
        if self.search_alpha:
            alpha = self._search_exponent(level, initial_coords, context)
        direct = self.minimize_at(alpha, initial_coords, level, context)
        embedding = self._embed_gram_matrix(level, direct.coords, alpha)
        refined = self.minimize_at(alpha, embedding.coords, level, context)
        best = min(refined, direct, key=lambda solution: solution.loss_value)
        return replace(
            best,
            cost=make_dscc_cost(level)(best.coords),
            n_iter=best.n_iter if embedding.converged else self.max_iter,
            converged=best.converged and embedding.converged,
            attributes={"consensus_index_": embedding.consensus_index},
        )

    def _search_exponent(
        self, level: ResolutionLevel, initial_coords: Array, context: Context
    ) -> float:
        def compute_error(log_factor: float) -> float:
            alpha = -np.exp(-log_factor)
            coords = self.minimize_at(alpha, initial_coords, level, context).coords
            return _compute_frequency_error(level, coords, alpha)

        result = minimize_scalar(
            compute_error, bounds=_LOG_FACTOR_RANGE, options={"xatol": _LOG_FACTOR_TOL}
        )
        return -float(np.exp(-result.x))

    def _embed_gram_matrix(
        self, level: ResolutionLevel, initial_coords: Array, alpha: float
    ) -> _GramEmbedding:
        targets = StressLoss(alpha).pair_data(level).astype(np.float64)
        max_target = targets.max()
        targets /= max_target
        pair_data = with_data(level.counts, targets) + UNMEASURED * level.unmeasured
        problem = GramProblem(pair_data, level.band_end, self.regularization)
        # The problem is convex in the Gram matrix, so the initial factor only affects the time.
        extra_axes = np.random.default_rng(0).normal(size=(len(level), self.rank - 3))
        extra_axes *= _EXTRA_AXIS_SCALE * initial_coords.std(axis=0).min()
        x = problem.pack_factor(np.hstack([initial_coords, extra_axes]) / max_target)
        result = lbfgs(problem, x, self.max_iter, _GRAM_TOL_FACTOR * self.tol)

        factor = problem.unpack_factor(result.x)
        left_vectors, singular_values, _ = np.linalg.svd(factor, full_matrices=False)
        ratios = problem.compute_distances(result.x)[pair_data.data > 0] / targets
        agreement = np.minimum(ratios, 1 / np.maximum(ratios, 1)).mean()
        explained_variance = (singular_values[:3] ** 2).sum() / (singular_values**2).sum()
        coords = (left_vectors * singular_values)[:, :3]
        return _GramEmbedding(coords, float(explained_variance * agreement), result.converged)


def _compute_frequency_error(level: ResolutionLevel, coords: Array, alpha: float) -> float:
    """Return the minimum over beta of sum |beta * d^alpha - F| / sum F, on the non-zero pairs."""
    frequencies = level.frequencies
    distances = compute_pair_distances(coords, get_row_indices(level.counts), level.counts.indices)
    implied = (distances + 1e-9) ** alpha
    beta = np.quantile(frequencies / implied, 0.5, weights=implied, method="inverted_cdf")
    return float(np.abs(beta * implied - frequencies).sum() / frequencies.sum())

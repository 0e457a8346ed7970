"""One structure that minimizes a loss over the pairs of a map."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from genome3d import _progress
from genome3d._data.contacts import ContactMap
from genome3d._data.count_model import CountModel
from genome3d._data.count_unit import estimate_count_unit
from genome3d._data.levels import ResolutionLevel
from genome3d._models.bulk import BulkModel, BulkProblem
from genome3d._models.fitted import FittedModel
from genome3d._models.structure.chain_ends import extend_chain_ends
from genome3d._models.structure.cis_alpha import (
    can_estimate_alpha_in_cis,
    detect_chromosomes,
    drop_trans_pairs,
)
from genome3d._models.structure.constrained import minimize_unconstrained
from genome3d._models.structure.fitted import FittedStructure
from genome3d._models.structure.initialization import initialize_multilevel, rescale_to_objective
from genome3d._models.structure.losses import Loss
from genome3d._models.structure.normalization import NORMALIZATIONS, normalize_by_evidence
from genome3d._models.structure.objective import (
    StructureObjective,
    estimate_beta,
    pack_variables,
    unpack_variables,
)
from genome3d._models.structure.solution import StructureSolution, constrain_solution
from genome3d._solvers import Result, lbfgs
from genome3d._solvers.context import Context
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes, has_positions

# A warm start whose bins are this many times wider than the map's is refined in four dimensions.
_MAX_DIRECT_BIN_WIDTH_RATIO = 1.5


@dataclass(eq=False, repr=False, kw_only=True)
class StructureModel(BulkModel[StructureSolution]):
    """Minimizes `loss` once. A method that does more overrides `optimize`."""

    loss: Loss
    normalize: str = "auto"

    @property
    def estimates_alpha_in_cis(self) -> bool:
        """Whether the alpha of a genome is fitted to the cis pairs first, and then held fixed."""
        return self.fit_alpha

    def validate(self) -> None:
        super().validate()
        self._validate_choice("normalize", *NORMALIZATIONS)

    def normalize_counts(self, contacts: ContactMap) -> ContactMap:
        return normalize_by_evidence(contacts, self.normalize)

    def solve(self, problem: BulkProblem, context: Context) -> StructureSolution:
        if self.estimates_alpha_in_cis:
            level = _label_chromosomes(problem)
            if can_estimate_alpha_in_cis(level):
                x = self._fix_alpha(self.loss.alpha).initialize(problem, context)
                alpha = self._estimate_alpha_in_cis(level, x, context)
                return self._fix_alpha(alpha).solve(problem, context)
        x = self.initialize(problem, context)
        with _progress.run_step("Refining"):
            solution = self.optimize(problem.level, x, context)
        if problem.constraint_set is not None:
            solution = self.constrain(problem, solution, context)
        return solution.drop_pair_data()

    def check(self, problem: BulkProblem, solution: StructureSolution) -> None:
        super().check(replace(problem, level=_label_chromosomes(problem)), solution)

    def initialize(self, problem: BulkProblem, context: Context) -> Array:
        """Return the initial variables, as `pack_variables` makes them."""
        level = problem.level
        warm_start = problem.warm_start
        alpha = self.loss.alpha
        if warm_start is None and self.init == "random":
            return pack_variables(context.rng.uniform(-0.5, 0.5, (3, len(level))).T, alpha)
        if warm_start is not None and warm_start.bin_width_ratio < _MAX_DIRECT_BIN_WIDTH_RATIO:
            return pack_variables(warm_start.make_coords(level, context.rng), alpha)
        fit_alpha = self.fit_alpha or self.search_alpha
        return initialize_multilevel(
            level, alpha, context, fit_alpha=fit_alpha, warm_start=warm_start
        )

    def optimize(self, level: ResolutionLevel, x: Array, context: Context) -> StructureSolution:
        """Find the method's unconstrained optimum from the initial variables `x`."""
        return self.minimize_loss(self.loss, level, x, context)

    def constrain(
        self, problem: BulkProblem, solution: StructureSolution, context: Context
    ) -> StructureSolution:
        """Continue from the unconstrained optimum to a constrained one."""
        return constrain_solution(self, problem, solution, context)

    def minimize_loss(
        self, loss: Loss, level: ResolutionLevel, x: Array, context: Context
    ) -> StructureSolution:
        """Minimize `loss` from variables `x` of any scale."""
        objective = self.make_objective(loss, level, context)
        result = self.run_solver(objective, rescale_to_objective(objective, x), self.max_iter)
        return StructureSolution.from_result(result, loss, level)

    def make_objective(
        self, loss: Loss, level: ResolutionLevel, context: Context
    ) -> StructureObjective:
        """Return the objective in the precision that the solver needs."""
        dtype = np.float64 if self.uses_unconstrained_ipopt else np.float32
        return StructureObjective(loss, level, context, dtype)

    def run_solver(self, objective: StructureObjective, x: Array, max_iter: int) -> Result:
        """Run L-BFGS or IPOPT without constraints."""
        if self.uses_unconstrained_ipopt:
            options = self.get_solver_options()._replace(max_iter=max_iter)
            return minimize_unconstrained(objective, x, options)
        return lbfgs(objective, x, max_iter, self.tol)

    def place_masked_bins(
        self, coords: Array, problem: BulkProblem, fitted_model: FittedModel, context: Context
    ) -> None:
        super().place_masked_bins(coords, problem, fitted_model, context)
        extend_chain_ends(coords, problem, fitted_model, context)

    def make_fitted_model(
        self, problem: BulkProblem, solution: StructureSolution, coords: Array, context: Context
    ) -> tuple[FittedStructure, dict[str, Any]]:
        contacts = problem.contacts
        level = problem.level
        bin_coords = np.full((len(contacts), 3), np.nan)
        bin_coords[problem.rows] = coords
        bias_correction = np.ones(len(contacts))
        if solution.weight is not None:
            bias_correction[problem.rows] = solution.weight / level.weight
            level = replace(level, weight=solution.weight)
        squared_trans_offset = 0.0
        if solution.loss is not None:
            bond_length = level.compute_bond_length(solution.coords)
            squared_trans_offset = solution.loss.spread / bond_length**2
        count_model = CountModel.of_structure(
            bin_coords,
            chains=get_chromosome_codes(contacts.bins),
            bias=contacts.exposure * bias_correction,
            alpha=solution.alpha,
            beta=estimate_beta(level, coords, solution.alpha, context, squared_trans_offset),
            spread=np.sqrt(squared_trans_offset),
        )
        is_balanced = contacts.bias is not None or bool((bias_correction != 1).any())
        fitted = FittedStructure(
            count_model, problem.rows, bias_correction, is_balanced, level.count_unit
        )
        return fitted, {}

    def _fix_alpha(self, alpha: float) -> Self:
        return replace(self, loss=replace(self.loss, alpha=alpha, fit_alpha=False), fit_alpha=False)

    def _estimate_alpha_in_cis(self, level: ResolutionLevel, x: Array, context: Context) -> float:
        """Fit the chromosomes' shapes and one alpha, with the trans pairs as unmeasured."""
        _progress.add_steps(1)
        with _progress.run_step("Fitting alpha"):
            objective = StructureObjective(self.loss, drop_trans_pairs(level), context)
            result = lbfgs(objective, rescale_to_objective(objective, x), self.max_iter, self.tol)
        return unpack_variables(result.x)[1]


def _label_chromosomes(problem: BulkProblem) -> ResolutionLevel:
    """Return the level, with detected chromosomes if it is a normalized map without a bin table.

    Counts that needed no normalization come from one structure, whose trans pairs obey its alpha.
    """
    contacts = problem.contacts
    if len(contacts.lengths) > 1 or has_positions(contacts.bins):
        return problem.level
    if contacts.bias is None and estimate_count_unit(contacts.pair_rows) is not None:
        return problem.level
    return replace(problem.level, chains=detect_chromosomes(problem.level))

"""The Poisson model of both homologs of a bulk map, as the fit driver runs it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genome3d import _progress
from genome3d._data.contacts import ContactMap
from genome3d._data.count_model import CountModel
from genome3d._data.diploid import NO_PHASES_MESSAGE, DiploidContacts
from genome3d._data.levels import ResolutionLevel, build_connected_level
from genome3d._data.nuclear import mask_non_nuclear_contigs
from genome3d._models.checks import check_geometry, warn_if_alpha_at_bound
from genome3d._models.diploid.base import (
    HomologModel,
    HomologProblem,
    HomologSolution,
    assemble_structure,
)
from genome3d._models.diploid.fitted import FittedDiploid
from genome3d._models.diploid.initialization import COARSE_TOL, initialize_homologs
from genome3d._models.diploid.level import DiploidLevel
from genome3d._models.diploid.objective import DiploidObjective
from genome3d._models.diploid.orientation import orient_chains
from genome3d._models.structure.initialization import rescale_to_objective
from genome3d._models.structure.losses import PoissonLoss
from genome3d._models.structure.objective import pack_variables
from genome3d._solvers import lbfgs
from genome3d._solvers.context import Context
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes
from genome3d.preprocessing import without_wild_pixels
from genome3d.preprocessing._checks import validate_not_single_cell
from genome3d.preprocessing._filter import mask_low_coverage_bins
from genome3d.preprocessing._windows import make_windows

# The tolerances of the solver runs after which swapped homologs are corrected.
_SWAP_TOLS = (COARSE_TOL, COARSE_TOL / 10)


@dataclass(eq=False, repr=False, kw_only=True)
class DiploidPoissonModel(HomologModel):
    """Poisson counts around a sum of power laws over the pairs of homologs."""

    alpha: float = -3.0
    fit_alpha: bool = True
    fit_bias: bool = True
    tol: float = 1e-5

    def validate(self) -> None:
        super().validate()
        self._validate_alpha(sign=-1)
        self._validate_flag("fit_alpha")
        self._validate_flag("fit_bias")

    def validate_data(self, data: ContactMap | DiploidContacts) -> None:
        if not isinstance(data, DiploidContacts):
            raise ValueError(
                f"{self.name} fits DiploidContacts, not an ordinary map. {NO_PHASES_MESSAGE}"
            )
        _, phases, _ = data.reads()
        if (phases[0] == phases[1]).all() and set(np.unique(phases)) == {0, 1}:
            raise ValueError(
                "No read joins the two homologs, so their relative positions are unknown. Fit "
                "the reads of each homolog as an ordinary map."
            )
        super().validate_data(data)

    def preprocess(self, contacts: ContactMap) -> ContactMap:
        contacts = mask_non_nuclear_contigs(contacts)
        contacts = without_wild_pixels(contacts)
        contacts = mask_low_coverage_bins(contacts)
        validate_not_single_cell(contacts, make_windows(contacts))
        return contacts

    def build_pooled_level(self, contacts: ContactMap) -> tuple[ResolutionLevel, Array]:
        return build_connected_level(contacts)

    def solve(self, problem: HomologProblem, context: Context) -> HomologSolution:
        level = problem.level
        assert isinstance(level, DiploidLevel)
        loss = PoissonLoss(float(self.alpha), bool(self.fit_alpha), fit_bias=bool(self.fit_bias))
        if problem.initial_coords is None:
            objective, x = initialize_homologs(level, loss, context)
        else:
            objective = DiploidObjective(loss, level, context)
            x = rescale_to_objective(objective, pack_variables(problem.initial_coords, loss.alpha))
        with _progress.run_step("Refining"):
            for tol in _SWAP_TOLS:
                x = lbfgs(objective, x, self.max_iter, tol).x
                objective.update_bias_precision(x)
                objective.swap_homologs(x)
            orient_chains(objective, x)
            result = lbfgs(objective, x, self.max_iter, self.tol)
        coords, fitted_loss, bias_factors = objective.split_variables(result.x)
        return HomologSolution.from_result(
            result, coords[:, :3], fitted_loss.alpha, weight=level.weight * bias_factors
        )

    def check(self, problem: HomologProblem, solution: HomologSolution) -> None:
        check_geometry(
            self.name,
            problem.level,
            solution.coords,
            solution.alpha,
            is_alpha_fixed=not self.fit_alpha,
        )
        if self.fit_alpha:
            warn_if_alpha_at_bound(solution.alpha)

    def make_result(
        self,
        problem: HomologProblem,
        solutions: Sequence[HomologSolution],
        best: HomologSolution,
        context: Context,
    ) -> FittedDiploid:
        assert isinstance(problem.data, DiploidContacts)
        level = problem.level
        bond_length = level.compute_bond_length(best.coords)
        structure, attributes = assemble_structure(problem, solutions, best, bond_length)
        weight = np.bincount(problem.rows, best.weight, len(structure))
        bias = np.where(structure.placed, weight / level.weight_scale, np.nan)
        beta = level.count_at_unit_distance * bond_length**best.alpha
        structure.count_model = CountModel.of_structure(
            structure.coords, get_chromosome_codes(structure.bins), bias, best.alpha, beta
        )
        return FittedDiploid(
            structure=structure,
            attributes=attributes | {"phasing_rate_": problem.data.phasing_rate},
            n_bins=len(problem.data),
            weight=weight,
            bond_length=bond_length,
            alpha=best.alpha,
        )

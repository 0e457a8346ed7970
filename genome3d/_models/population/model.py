"""The Gaussian population model, as the fit driver runs it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from genome3d._data.contacts import ContactMap
from genome3d._data.count_model import CountModel
from genome3d._data.diploid import DiploidContacts
from genome3d._data.levels import ResolutionLevel
from genome3d._models.base import MemoryRequirement
from genome3d._models.bulk import BulkModel, BulkProblem, BulkResult, BulkSolution
from genome3d._models.population.biases import correct_biases_along_chain
from genome3d._models.population.embedding import embed_population
from genome3d._models.population.embedding_objective import DistanceTransform
from genome3d._models.population.fitted import FittedPopulation
from genome3d._models.population.multilevel import fit_population
from genome3d._models.population.nucleus_embedding import embed_nucleus
from genome3d._models.population.objective import PopulationConfig
from genome3d._models.radial import Centromeres, RadialProfile, RadialTrack, estimate_radial_profile
from genome3d._models.radial.annotations import validate_annotations
from genome3d._models.radial.geometry import is_three_dimensional
from genome3d._progress import run_step
from genome3d._solvers.context import Context
from genome3d._typing import Array
from genome3d.bins import BIN_COLUMNS, find_circular_codes

_BIAS_SD = {False: 0.0, "auto": 0.02, True: 0.2}  # Prior SD of the log biases, by `fit_bias`.
_MIN_SOURCES = 320  # The least `max_sources` of a bead.
_PAIR_BUDGET = 1_250_000  # A small map gets more sources per bead, up to this number of pairs.


@dataclass(frozen=True, eq=False, kw_only=True)
class PopulationSolution(BulkSolution):
    """A population in the units of the level. `coords` is its embedding.

    Attributes
    ----------
    count_model : CountModel
        One row for each bead.
    prior_precision : float
        Of the smoothness prior.
    transform : DistanceTransform
        From the RMS distances to those of the embedding.
    trans_offset : float
        In the units of `coords`.
    embedding_bond_length : float
        The median bond length of the embedding.
    radial_profile : RadialProfile, optional
        Of the beads, if there are several chromosomes.
    """

    count_model: CountModel
    prior_precision: float
    transform: DistanceTransform
    trans_offset: float
    embedding_bond_length: float
    radial_profile: RadialProfile | None

    @property
    def embedding_alpha(self) -> float:
        """The exponent with which the counts decay in the distances of `coords`."""
        return self.alpha / self.transform.cis_exponent


@dataclass(eq=False, repr=False, kw_only=True)
class GaussianPopulationModel(BulkModel[PopulationSolution]):
    """Fit the population, and embed its mean distances.

    The fields are the parameters of `genome3d.PopulationModel`, which uses another model if there
    are constraints.
    """

    alpha: float = -4.0
    fit_bias: bool | str = "auto"
    anchor: float | str = "auto"
    circular: bool | Sequence[str] = False
    radial_track: RadialTrack = None
    centromeres: Centromeres = None
    tol: float = 2e-3

    def validate(self) -> None:
        super().validate()
        self._validate_choice("fit_bias", *_BIAS_SD)
        self._validate_number("anchor", 0.0, allow_auto=True)
        self._validate_alpha(sign=-1)
        self._validate_flag("fit_alpha")

    def get_memory_requirement(self, data: ContactMap | DiploidContacts) -> MemoryRequirement:
        return MemoryRequirement(bytes_per_pair=3, bytes_per_bin=10_000)

    def make_problem(self, data: ContactMap | DiploidContacts, contacts: ContactMap) -> BulkProblem:
        problem = super().make_problem(data, contacts)
        is_placed = np.isin(np.arange(len(contacts)), problem.rows)
        validate_annotations(contacts.bins, is_placed, self.radial_track, self.centromeres)
        return problem

    def make_fitted_model(
        self, problem: BulkProblem, solution: PopulationSolution, coords: Array, context: Context
    ) -> tuple[FittedPopulation, dict[str, Any]]:
        contacts = problem.contacts
        level = problem.level
        bead_of_bin = np.full(len(contacts), -1)
        bead_of_bin[problem.rows] = np.arange(len(problem.rows))
        is_excluded = bead_of_bin < 0

        bead_model = solution.count_model
        rms_bond_length = bead_model.typical_step()
        bias_correction = np.where(is_excluded, 1, (bead_model.bias / level.weight)[bead_of_bin])
        bin_model = replace(
            bead_model.select(bead_of_bin),
            bias=contacts.exposure * bias_correction,
            beta=bead_model.beta * level.count_at_unit_distance,
        )
        unit_trans_offset = solution.trans_offset / level.compute_bond_length(solution.coords)
        fitted_model = FittedPopulation(
            count_model=bin_model.scaled(1 / rms_bond_length),
            bin_order=problem.rows,
            bias_correction=bias_correction,
            is_balanced=contacts.bias is not None,
            count_unit=level.count_unit,
            bins=contacts.bins[BIN_COLUMNS],
            prior_precision=solution.prior_precision * rms_bond_length**2,
            embedding_coords=np.where(is_excluded[:, None], np.nan, coords[bead_of_bin]),
            trans_offset=unit_trans_offset,
            transform=solution.transform.change_unit(rms_bond_length),
            embedding_scale=solution.embedding_bond_length,
        )
        metadata = {"picture": {"alpha": solution.embedding_alpha, "spread": unit_trans_offset}}
        return fitted_model, metadata

    def make_result(
        self,
        problem: BulkProblem,
        solutions: Sequence[PopulationSolution],
        best: PopulationSolution,
        context: Context,
    ) -> BulkResult:
        result = super().make_result(problem, solutions, best, context)
        profile = best.radial_profile
        if profile is not None:
            result.structure.metadata["radial_source"] = profile.source
            result.structure.metadata["radial_description"] = profile.description
            if self.radial_track is not None or self.centromeres is not None:
                radial = np.full(len(problem.contacts), np.nan)
                radial[problem.rows] = profile.radial
                result.structure.tracks["radial"] = radial
        return result

    def solve(self, problem: BulkProblem, context: Context) -> PopulationSolution:
        initial_coords = self._make_initial_coords(problem, context.rng)
        if self.n_init == 1:  # The modes need jitter, but one fit should not depend on its seed.
            context = replace(context, rng=np.random.default_rng(0))
        level, ring_chains = _split_chains_at_breaks(problem.level, self.circular)
        if self.fit_bias and problem.contacts.findings.balancing in ("ice", "scn"):
            level = correct_biases_along_chain(level)
        config = PopulationConfig(
            alpha=float(self.alpha),
            fit_alpha=bool(self.fit_alpha),
            bias_sd=_BIAS_SD[self.fit_bias],
            ring_chains=ring_chains,
            max_sources=max(_MIN_SOURCES, _PAIR_BUDGET // len(level)),
        )
        objective, result = fit_population(
            level,
            config,
            context,
            max_iter=self.max_iter,
            tol=self.tol,
            initial_coords=initial_coords,
        )
        with run_step("Embedding"):
            count_model = objective.make_calibrated_model(result.x)
            radial_profile = self._estimate_radial_profile(problem, count_model)
            embed = embed_population
            if radial_profile is not None and (
                self.radial_track is not None or not is_three_dimensional(count_model)
            ):
                embed = partial(embed_nucleus, radial_profile=radial_profile)
            embedding = embed(
                objective,
                count_model,
                anchor=None if self.anchor == "auto" else float(self.anchor),
                options=self.get_solver_options(),
                use_ipopt=self.uses_unconstrained_ipopt,
            )
        return PopulationSolution(
            cost=result.value,
            loss_value=result.value,
            n_iter=result.n_iter,
            converged=result.converged and embedding.converged,
            coords=embedding.coords,
            alpha=count_model.alpha,
            count_model=count_model,
            prior_precision=objective.prior_precision,
            transform=embedding.transform,
            trans_offset=embedding.trans_offset,
            embedding_bond_length=level.compute_bond_length(embedding.coords),
            radial_profile=radial_profile,
        )

    def _estimate_radial_profile(
        self, problem: BulkProblem, count_model: CountModel
    ) -> RadialProfile | None:
        """Return the profile of the beads, or None for a single chromosome."""
        if np.ptp(problem.level.chains) == 0:
            return None
        radial_track = self.radial_track
        if not isinstance(radial_track, str | os.PathLike | None):
            radial_track = np.asarray(radial_track)[problem.rows]
        return estimate_radial_profile(
            count_model, problem.level.bins, radial_track=radial_track, centromeres=self.centromeres
        )

    def _make_initial_coords(self, problem: BulkProblem, rng: np.random.Generator) -> Array | None:
        """Return the (n_beads, 3) coordinates that `init` specifies, or None for "auto"."""
        if problem.warm_start is not None:
            return problem.warm_start.make_coords(problem.level, rng)
        if self.init == "random":
            return rng.uniform(-0.5, 0.5, (3, len(problem.level))).T
        return None


def _split_chains_at_breaks(
    level: ResolutionLevel, circular: bool | Sequence[str]
) -> tuple[ResolutionLevel, tuple[int, ...]]:
    """Start a new chain after each break. Also return the labels of the unbroken rings."""
    circular_codes = find_circular_codes(circular, list(level.bins["chrom"].cat.categories))
    is_broken = np.isin(level.chains, level.chains[level.breaks])
    is_on_ring = np.isin(level.chains, circular_codes) & ~is_broken
    chains = level.chains + np.cumsum(level.breaks) - level.breaks
    return replace(level, chains=chains), tuple(np.unique(chains[is_on_ring]).tolist())

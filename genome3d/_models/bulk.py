"""What the models of a bulk map share: one bead for each bin, constraints, and the result."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from genome3d._data.blocks import ContactBlock
from genome3d._data.contacts import ContactMap, compute_copy_factors
from genome3d._data.diploid import DiploidContacts
from genome3d._data.levels import ResolutionLevel, build_connected_level
from genome3d._data.structure import Structure, interpolate_chains
from genome3d._models.base import FitResult, Model, Solution, to_standard_pose
from genome3d._models.checks import check_geometry, warn_if_alpha_at_bound
from genome3d._models.fitted import FittedModel
from genome3d._models.warm_start import WarmStart
from genome3d._solvers.context import Context
from genome3d._solvers.ipopt import SolverOptions, load_cyipopt
from genome3d._typing import Array
from genome3d.bins import compute_midpoints, get_chromosome_codes
from genome3d.constraints import ConstraintSpec, as_constraints
from genome3d.constraints._constraint_set import ConstraintSet
from genome3d.metrics import procrustes_align
from genome3d.preprocessing._filter import mask_low_coverage_bins
from genome3d.preprocessing._outliers import without_wild_pixels
from genome3d.preprocessing._prepare import is_prepared, prepare


@dataclass(frozen=True, eq=False)
class BulkProblem:
    """A preprocessed map in the solver's units. `rows` has each bead's row in `contacts`."""

    input_contacts: ContactMap
    contacts: ContactMap
    level: ResolutionLevel
    rows: Array
    warm_start: WarmStart | None
    constraint_set: ConstraintSet | None


@dataclass(frozen=True, eq=False, kw_only=True)
class BulkSolution(Solution):
    """A solution with one position for each bead.

    Attributes
    ----------
    coords : array of shape (n_beads, 3)
    alpha : float
        The negative exponent of the count model.
    units : str, optional
        The length unit, if constraints fix the size and the pose. Both are then preserved.
    """

    coords: Array
    alpha: float
    units: str | None = None


@dataclass(eq=False, kw_only=True)
class BulkResult(FitResult):
    """A fit that can embed and score further rows.

    `fitted_model` is centered, with a bond length of 1, as its float32 kernels need. Its point x
    is ``origin + bond_length * x`` in `structure`.
    """

    fitted_model: FittedModel
    origin: Array
    bond_length: float
    copy_number: Array | None

    def embed_rows(self, block: ContactBlock, context: Context) -> Array:
        """Return the (n_rows, 3) positions of fitted and of new bins."""
        points = self.origin + self.bond_length * self.fitted_model.embed_new_bins(block, context)
        is_fitted = block.self_columns[:, None] >= 0
        return np.where(is_fitted, self.structure.coords[block.self_columns], points)

    def compute_deviance(self, rows: ContactMap | ContactBlock, context: Context) -> float:
        """Return the mean Poisson deviance of a map over the fitted bins, or of a block."""
        if isinstance(rows, ContactMap):
            if self.copy_number is not None:
                rows = rows.with_copy_number(self.copy_number)
            rows = rows.block()
        return self.fitted_model.compute_deviance(rows, context)

    def predict_contacts(self) -> Array:
        """Return the (n_bins, n_bins) expected raw counts."""
        expected = self.fitted_model.count_model.expected_matrix()
        if self.copy_number is not None:
            rows = np.arange(len(expected))
            codes = get_chromosome_codes(self.structure.bins)
            expected /= compute_copy_factors(self.copy_number, codes, rows[:, None], rows)
        return expected


BulkSolutionT = TypeVar("BulkSolutionT", bound=BulkSolution)


@dataclass(eq=False, repr=False, kw_only=True)
class BulkModel(Model[BulkProblem, BulkSolutionT]):
    """A model of a bulk map. A subclass supplies `solve` and `make_fitted_model`.

    `fit_alpha` is true if the solver moves the exponent, and `search_alpha` if the model compares
    several.
    """

    fit_alpha: bool = False
    search_alpha: bool = False
    solver: str = "auto"
    constraints: ConstraintSpec = None
    unplaced: str = "nan"

    init_names: ClassVar[tuple[str, ...]] = ("auto", "random")
    solver_names: ClassVar[tuple[str, ...]] = ("auto", "lbfgs", "ipopt")

    @property
    def uses_unconstrained_ipopt(self) -> bool:
        """With constraints, the unconstrained optimum only initializes IPOPT; L-BFGS finds it."""
        return self.solver == "ipopt" and not self.constraints

    def get_solver_options(self) -> SolverOptions:
        """Return the stopping criteria and the verbosity for IPOPT."""
        return SolverOptions(self.max_iter, self.tol, verbose=self.verbose > 1)

    def validate(self) -> None:
        self._validate_choice("unplaced", "nan", "interpolate")
        super().validate()
        self._validate_choice("solver", *self.solver_names)
        has_constraints = bool(as_constraints(self.constraints))
        if has_constraints:
            expected = "'auto' or 'ipopt' with constraints"
            self._validate("solver", lambda solver: solver in ("auto", "ipopt"), expected)
        if has_constraints or self.solver == "ipopt":
            load_cyipopt()

    def normalize_counts(self, contacts: ContactMap) -> ContactMap:
        """Pass raw counts through `prepare`."""
        contacts = without_wild_pixels(contacts) if is_prepared(contacts) else prepare(contacts)
        return contacts.noting(balancing=contacts.findings.balancing or "none")

    def preprocess(self, contacts: ContactMap) -> ContactMap:
        """Mask what would distort the fit, unless `prepare` has decided that already."""
        contacts = self.normalize_counts(contacts)
        for constraint in as_constraints(self.constraints):
            contacts = constraint.mask_bins(contacts)
        if contacts.findings.balancing is not None:
            return contacts
        contacts = without_wild_pixels(contacts)
        return mask_low_coverage_bins(contacts, permanently=bool(self.constraints))

    def make_problem(self, data: ContactMap | DiploidContacts, contacts: ContactMap) -> BulkProblem:
        assert isinstance(data, ContactMap)
        level, rows = build_connected_level(contacts)
        warm_start = None if isinstance(self.init, str) else WarmStart(self.init, contacts)
        constraints = as_constraints(self.constraints)
        constraint_set = None
        if constraints:
            constraint_set = ConstraintSet(constraints, contacts.bins, level.bins)
        return BulkProblem(data, contacts, level, rows, warm_start, constraint_set)

    def check(self, problem: BulkProblem, solution: BulkSolutionT) -> None:
        is_alpha_fixed = not (self.fit_alpha or self.search_alpha)
        check_geometry(
            self.name, problem.level, solution.coords, solution.alpha, is_alpha_fixed=is_alpha_fixed
        )
        if self.fit_alpha:
            warn_if_alpha_at_bound(solution.alpha)

    @abstractmethod
    def make_fitted_model(
        self, problem: BulkProblem, solution: BulkSolutionT, coords: Array, context: Context
    ) -> tuple[FittedModel, dict[str, Any]]:
        """Return the fitted model and further metadata.

        `coords` are the solution's (n_beads, 3), centered and with a bond length of 1.
        """

    def place_masked_bins(
        self, coords: Array, problem: BulkProblem, fitted_model: FittedModel, context: Context
    ) -> None:
        """Fill in, in (n_bins, 3) `coords`, the bins with contacts that preprocessing masked."""
        _interpolate_masked_bins(coords, problem, fill_all=self.unplaced == "interpolate")

    def list_ensemble(self, solutions: Sequence[BulkSolutionT]) -> list[Array]:
        """Return the (n_beads, 3) members of ``ensemble_``."""
        return [solution.coords for solution in solutions]

    def make_result(
        self,
        problem: BulkProblem,
        solutions: Sequence[BulkSolutionT],
        best: BulkSolutionT,
        context: Context,
    ) -> BulkResult:
        contacts = problem.contacts
        bond_length = problem.level.compute_bond_length(best.coords)
        origin = best.coords.mean(axis=0) if best.units else np.zeros(3)
        centered = best.coords - origin if best.units else to_standard_pose(best.coords)
        unit_coords = centered / bond_length
        output_bond_length = bond_length if best.units else 1.0
        fitted_model, extra_metadata = self.make_fitted_model(problem, best, unit_coords, context)
        count_model = fitted_model.count_model.scaled(output_bond_length)

        def to_output_frame(member: Array) -> Array:
            coords = np.full((len(contacts), 3), np.nan)
            if best.units:  # An interpolated bead need not meet the constraints.
                coords[problem.rows] = member
                return coords
            is_best = member is best.coords
            coords[problem.rows] = unit_coords if is_best else procrustes_align(unit_coords, member)
            self.place_masked_bins(coords, problem, fitted_model, context)
            return coords

        metadata = {
            "alpha": count_model.alpha,
            "beta": count_model.beta,
            "spread": count_model.spread,
            **extra_metadata,
        }
        if best.units:
            metadata["units"] = best.units
        if problem.constraint_set is not None and problem.constraint_set.envelope_radius:
            metadata["envelope_radius"] = problem.constraint_set.envelope_radius
        if contacts.max_separation is not None:
            metadata["max_separation"] = int(contacts.max_separation)
        best_coords = to_output_frame(best.coords)
        structure = Structure(
            best_coords, contacts.bins, metadata=metadata, count_model=count_model
        )
        members = [
            best_coords if member is best.coords else to_output_frame(member)
            for member in self.list_ensemble(solutions)
        ]
        return BulkResult(
            structure=structure.interpolate() if self.unplaced == "interpolate" else structure,
            attributes={
                "alpha_": count_model.alpha,
                "beta_": count_model.beta,
                "bias_": count_model.bias,
                "ensemble_": np.array(members),
            },
            fitted_model=fitted_model,
            origin=origin,
            bond_length=output_bond_length,
            copy_number=None if (contacts.copy_number == 1).all() else contacts.copy_number,
        )


def _interpolate_masked_bins(coords: Array, problem: BulkProblem, *, fill_all: bool) -> None:
    """Interpolate along the chain, in place, the bins with contacts that preprocessing masked.

    A chromosome without a placed bin goes to the centroid, unless `prepare` excluded it.
    """
    original = problem.input_contacts
    is_masked = original.mask & ~problem.contacts.mask
    if not is_masked.any():
        return
    is_masked &= original.coverage() > 0
    chains = get_chromosome_codes(original.bins)
    positions = compute_midpoints(original.bins)
    is_placed = ~np.isnan(coords[:, 0])
    placed_coords = coords[is_placed]
    coords[is_masked] = interpolate_chains(
        chains[is_placed],
        positions[is_placed],
        placed_coords,
        chains[is_masked],
        positions[is_masked],
    )
    if fill_all or problem.contacts.findings.balancing is None:
        coords[is_masked & np.isnan(coords[:, 0])] = placed_coords.mean(axis=0)

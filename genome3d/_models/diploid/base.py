"""The stages that the models of bulk homologs and of single cells share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import DiploidContacts
from genome3d._data.levels import ResolutionLevel
from genome3d._data.structure import Structure
from genome3d._models.base import MemoryRequirement, Model, Solution, to_standard_pose
from genome3d._models.diploid.level import build_diploid_level
from genome3d._models.warm_start import WarmStart
from genome3d._solvers import Result
from genome3d._typing import Array
from genome3d.metrics import procrustes_align

# The peak memory per non-zero pair, for one homolog.
_HAPLOID_BYTES_PER_PAIR = 150
# The peak memory per non-zero pair, for two homologs.
_DIPLOID_BYTES_PER_PAIR = 650


class HomologProblem(NamedTuple):
    """The input of every initialization.

    Attributes
    ----------
    data : ContactMap or DiploidContacts
        The user's counts, before preprocessing.
    level : ResolutionLevel
        The beads to place; a `DiploidLevel` for `DiploidContacts`.
    bins : DataFrame
        The bins of the result: those of `data`, for every homolog.
    rows : array of shape (n_beads,)
        The row of every bead in `bins`.
    initial_coords : array of shape (n_beads, 3), or None
        From the parameter `init`.
    """

    data: ContactMap | DiploidContacts
    level: ResolutionLevel
    bins: pd.DataFrame
    rows: Array
    initial_coords: Array | None


@dataclass(frozen=True, eq=False, kw_only=True)
class HomologSolution(Solution):
    """`coords` (n_beads, 3) and `weight` (n_beads,), in the solver's units."""

    coords: Array
    alpha: float
    weight: Array

    @classmethod
    def from_result(cls, result: Result, coords: Array, alpha: float, weight: Array) -> Self:
        """Take the loss and the convergence from the solver's `result`."""
        return cls(
            cost=result.value,
            loss_value=result.value,
            n_iter=result.n_iter,
            converged=result.converged,
            coords=coords,
            alpha=alpha,
            weight=weight,
        )


@dataclass(eq=False, repr=False, kw_only=True)
class HomologModel(Model[HomologProblem, HomologSolution]):
    """A model with one bead per bin for a `ContactMap`, and two for `DiploidContacts`."""

    single_copy: str | Sequence[str] = "auto"

    def validate_data(self, data: ContactMap | DiploidContacts) -> None:
        if isinstance(data, DiploidContacts):
            data.copies(self.single_copy)
        elif not (isinstance(self.single_copy, str) and self.single_copy == "auto"):
            raise ValueError(f"`single_copy` needs phased reads, but is {self.single_copy!r}.")

    def get_memory_requirement(self, data: ContactMap | DiploidContacts) -> MemoryRequirement:
        is_diploid = isinstance(data, DiploidContacts)
        return MemoryRequirement(_DIPLOID_BYTES_PER_PAIR if is_diploid else _HAPLOID_BYTES_PER_PAIR)

    @abstractmethod
    def build_pooled_level(self, contacts: ContactMap) -> tuple[ResolutionLevel, Array]:
        """Return the level of the bins to place, and their rows in `contacts`."""

    def make_problem(
        self, data: ContactMap | DiploidContacts, contacts: ContactMap
    ) -> HomologProblem:
        level, rows = self.build_pooled_level(contacts)
        if isinstance(data, DiploidContacts):
            level, rows = build_diploid_level(data, level, rows, data.copies(self.single_copy))
            bins = data.homolog_bins
        else:
            bins = data.bins
        return HomologProblem(data, level, bins, rows, self._make_initial_coords(level, bins))

    def _make_initial_coords(self, level: ResolutionLevel, bins: pd.DataFrame) -> Array | None:
        """Interpolate `init` at the beads of `level`; None for the model's own initialization."""
        if isinstance(self.init, str):
            return None
        # With one row per bin, `init` is matched by row, whatever its chromosome names.
        has_row_per_bin = np.shape(self.init)[:1] == (len(bins),)
        empty_map = ContactMap(sparse.csr_array((len(bins), len(bins))), bins=bins)
        warm_start = WarmStart(np.asarray(self.init) if has_row_per_bin else self.init, empty_map)
        rng = np.random.default_rng(self.random_state)
        return warm_start.make_coords(replace(level, bins=bins), rng)


def assemble_structure(
    problem: HomologProblem,
    solutions: Sequence[HomologSolution],
    best: HomologSolution,
    bond_length: float,
) -> tuple[Structure, dict[str, Any]]:
    """Return `best` in units of `bond_length`, and the attributes that compare the solutions."""
    rows = problem.rows
    coords = np.full((len(problem.bins), 3), np.nan)
    coords[rows] = to_standard_pose(best.coords) / bond_length
    ensemble = np.repeat(coords[None], len(solutions), axis=0)
    for member, solution in zip(ensemble, solutions, strict=True):
        if solution is not best:
            member[rows] = procrustes_align(coords[rows], solution.coords)
    precision = np.full(len(coords), np.nan)
    tracks = {}
    if len(solutions) > 1:
        precision = np.sqrt(2 * ensemble.var(axis=0, ddof=1).sum(axis=1))
        tracks["precision"] = precision
    structure = Structure(coords, problem.bins, tracks=tracks, metadata={"alpha": best.alpha})
    return structure, {"alpha_": best.alpha, "ensemble_": ensemble, "precision_": precision}

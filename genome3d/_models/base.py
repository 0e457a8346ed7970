"""The interface between a model and the fit driver, `genome3d._fitting.driver.fit_model`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import DiploidContacts
from genome3d._data.structure import Structure
from genome3d._solvers.context import Context
from genome3d._typing import Array, PathLike, Seed
from genome3d._validation import ParameterValidationMixin


class MemoryRequirement(NamedTuple):
    """The peak memory of a fit, in bytes per non-zero pair and per bin."""

    bytes_per_pair: int = 50
    bytes_per_bin: int = 2000


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """The outcome of one initialization. A model subclasses it to add what it has fitted.

    Attributes
    ----------
    cost : float
        The driver keeps the solution with the lowest cost.
    loss_value, n_iter, converged
        Published as ``loss_``, ``n_iter_`` and ``converged_``.
    attributes : dict
        Further fitted attributes, published if this solution is kept.
    """

    cost: float
    loss_value: float = np.nan
    n_iter: int = 0
    converged: bool = True
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False, kw_only=True)
class FitResult:
    """A finished fit. A model subclasses it to add what predictions need.

    Attributes
    ----------
    structure : Structure
        One row for each input bin. For an ensemble, it is the consensus embedding.
    attributes : dict
        The estimator's fitted attributes by name. The driver adds those that all models have.
    """

    structure: Structure
    attributes: dict[str, Any] = field(default_factory=dict)


ProblemT = TypeVar("ProblemT")
SolutionT = TypeVar("SolutionT", bound=Solution)


@dataclass(eq=False, repr=False, kw_only=True)
class Model(ParameterValidationMixin, ABC, Generic[ProblemT, SolutionT]):
    """The parameters of a fit, and the stages that the driver calls in the order listed here.

    A model is not modified by a fit. Its fields have the meaning of the estimator parameters of
    the same names. `name` and `parameters` identify it in messages and in the metadata.
    """

    name: str
    parameters: Mapping[str, object] = field(default_factory=dict)
    init: str | ArrayLike | Structure = "auto"
    n_init: int = 1
    max_iter: int = 3000
    tol: float = 2e-4
    random_state: Seed = 0
    n_jobs: int | None = None
    n_threads: int | None = None
    verbose: int = 0
    checkpoint: PathLike | None = None

    init_names: ClassVar[tuple[str, ...]] = ("auto",)

    def validate(self) -> None:
        """Raise a ValueError for an invalid parameter."""
        if self.n_threads is not None:
            self._validate_number("n_threads", 1)
        self._validate_number("n_init", 1)
        self._validate_number("max_iter", 1)
        self._validate_number("tol", 0.0)
        if isinstance(self.init, str) or self.init is None:
            self._validate_choice("init", *self.init_names)
        if isinstance(self.random_state, Integral):
            self._validate_number("random_state", 0)

    def validate_data(self, data: ContactMap | DiploidContacts) -> None:
        """Raise a ValueError for data that the model cannot fit."""

    def get_memory_requirement(self, data: ContactMap | DiploidContacts) -> MemoryRequirement:
        """Return the memory that a fit of `data` needs."""
        return MemoryRequirement()

    @abstractmethod
    def preprocess(self, contacts: ContactMap) -> ContactMap:
        """Return the map to fit: the same bins, with masks, biases and copy numbers."""

    @abstractmethod
    def make_problem(self, data: ContactMap | DiploidContacts, contacts: ContactMap) -> ProblemT:
        """Return the input of `solve`, from the user's `data` and the preprocessed `contacts`."""

    @abstractmethod
    def solve(self, problem: ProblemT, context: Context) -> SolutionT:
        """Optimize from one initialization. It may run in another process."""

    def check(self, problem: ProblemT, solution: SolutionT) -> None:
        """Raise an UnusableStructureError if the best solution is not usable."""

    @abstractmethod
    def make_result(
        self, problem: ProblemT, solutions: Sequence[SolutionT], best: SolutionT, context: Context
    ) -> FitResult:
        """Convert the solutions from the solver's beads and units to the user's."""

    def _get_display_name(self) -> str:
        return self.name


def to_standard_pose(coords: Array) -> Array:
    """Center (n, 3) coordinates on their principal axes, each oriented by its skewness.

    Equal shapes get equal coordinates.
    """
    centered = coords - coords.mean(axis=0)
    principal_axes = np.linalg.eigh(np.einsum("na,nb", centered, centered))[1][:, ::-1]
    rotated = np.einsum("nb,ba->na", centered, principal_axes)
    return rotated * np.where((rotated**3).sum(axis=0) < 0, -1, 1)

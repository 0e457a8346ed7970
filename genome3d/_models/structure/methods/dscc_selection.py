"""The methods that have 3DMax's positive alpha, and select among fits by dSCC."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from genome3d._data.levels import ResolutionLevel
from genome3d._models.bulk import BulkProblem, BulkResult
from genome3d._models.structure.alpha_search import (
    make_dscc_cost,
    search_conversion_factors,
    to_conversion_factor,
)
from genome3d._models.structure.losses import Loss, StressLoss
from genome3d._models.structure.model import StructureModel
from genome3d._models.structure.objective import pack_variables, unpack_variables
from genome3d._models.structure.solution import StructureSolution
from genome3d._solvers.context import Context
from genome3d._typing import Array


@dataclass(eq=False, repr=False, kw_only=True)
class ConversionFactorMethod(StructureModel):
    """Publishes ``alpha_`` as the conversion factor, and not as the negative exponent."""

    def make_result(
        self,
        problem: BulkProblem,
        solutions: Sequence[StructureSolution],
        best: StructureSolution,
        context: Context,
    ) -> BulkResult:
        result = super().make_result(problem, solutions, best, context)
        result.attributes["alpha_"] = to_conversion_factor(best.alpha)
        return result


@dataclass(eq=False, repr=False, kw_only=True)
class DsccSelectionMethod(ConversionFactorMethod):
    """The highest dSCC selects among exponents and among initializations."""

    loss: StressLoss

    @abstractmethod
    def make_loss_at(self, alpha: float, level: ResolutionLevel) -> Loss:
        """Return the method's loss at the negative exponent `alpha`."""

    def optimize(self, level: ResolutionLevel, x: Array, context: Context) -> StructureSolution:
        compute_cost = make_dscc_cost(level)
        initial_coords, initial_alpha = unpack_variables(x)

        def solve(alpha: float, nearest: StructureSolution | None) -> StructureSolution:
            coords = initial_coords if nearest is None else nearest.coords
            solution = self.minimize_at(alpha, coords, level, context)
            return replace(solution, cost=compute_cost(solution.coords))

        if self.search_alpha:
            return search_conversion_factors(solve, initial_alpha)
        return solve(initial_alpha, None)

    def constrain(
        self, problem: BulkProblem, solution: StructureSolution, context: Context
    ) -> StructureSolution:
        solution = super().constrain(problem, solution, context)
        return replace(solution, cost=make_dscc_cost(problem.level)(solution.coords))

    def minimize_at(
        self, alpha: float, initial_coords: Array, level: ResolutionLevel, context: Context
    ) -> StructureSolution:
        """Minimize the method's loss at one exponent."""
        x = pack_variables(initial_coords, alpha)
        return self.minimize_loss(self.make_loss_at(alpha, level), level, x, context)

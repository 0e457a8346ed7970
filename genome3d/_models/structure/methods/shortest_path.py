"""ShRec3D, of Lesne et al. 2014."""

from dataclasses import dataclass, replace
from typing import Any

from genome3d import _progress
from genome3d._models.bulk import BulkProblem
from genome3d._models.scaling import make_shortest_path_embedder
from genome3d._models.structure.alpha_search import (
    make_dscc_cost,
    search_conversion_factors,
    to_conversion_factor,
)
from genome3d._models.structure.fitted import FittedStructure
from genome3d._models.structure.losses import PoissonLoss
from genome3d._models.structure.methods.dscc_selection import ConversionFactorMethod
from genome3d._models.structure.solution import StructureSolution
from genome3d._models.structure.transfer import fit_transfer_function
from genome3d._solvers.context import Context
from genome3d._typing import Array


@dataclass(eq=False, repr=False, kw_only=True)
class ShortestPathMethod(ConversionFactorMethod):
    """Classical scaling of the shortest paths over the target distances of `loss`."""

    def solve(self, problem: BulkProblem, context: Context) -> StructureSolution:
        embed = make_shortest_path_embedder(problem.level, context, n_axes=3)
        compute_cost = make_dscc_cost(problem.level)

        def solve_at(alpha: float, _nearest: StructureSolution | None) -> StructureSolution:
            with _progress.run_step(f"alpha {to_conversion_factor(alpha):g}"):
                coords = embed(alpha)
                _progress.add_steps(1)
                cost = compute_cost(coords)
            return StructureSolution(coords=coords, alpha=alpha, cost=cost, n_iter=1)

        if self.search_alpha:
            # The costs have no solver noise, so the bisection runs to its end.
            return search_conversion_factors(solve_at, self.loss.alpha, cost_tol=0)
        return solve_at(self.loss.alpha, None)

    def make_fitted_model(
        self, problem: BulkProblem, solution: StructureSolution, coords: Array, context: Context
    ) -> tuple[FittedStructure, dict[str, Any]]:
        """Fit the count model's exponent to the embedding.

        Its distances are sums along paths, so they do not follow the power law of the edges.
        """
        loss = PoissonLoss(solution.alpha, fit_alpha=True)
        alpha = fit_transfer_function(loss, problem.level, coords, context).alpha
        return super().make_fitted_model(problem, replace(solution, alpha=alpha), coords, context)

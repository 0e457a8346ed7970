"""The Poisson models of Varoquaux et al. 2014."""

from dataclasses import dataclass, replace

from genome3d._data.levels import ResolutionLevel
from genome3d._models.structure.biases import fit_free_biases
from genome3d._models.structure.model import StructureModel
from genome3d._models.structure.solution import StructureSolution
from genome3d._solvers.context import Context
from genome3d._typing import Array


@dataclass(eq=False, repr=False, kw_only=True)
class PoissonMethod(StructureModel):
    """Fits with the map's biases and then, with `fit_bias`, with free ones."""

    fit_bias: bool

    @property
    def estimates_alpha_in_cis(self) -> bool:
        # Free biases assume that one structure made all counts, and they change alpha.
        return self.fit_alpha and not self.fit_bias

    def optimize(self, level: ResolutionLevel, x: Array, context: Context) -> StructureSolution:
        solution = super().optimize(level, x, context)
        if not self.fit_bias:
            return solution
        loss = replace(self.loss, alpha=solution.alpha)
        level, result = fit_free_biases(
            level, solution.coords, loss, context, self.max_iter, self.tol
        )
        return replace(StructureSolution.from_result(result, self.loss, level), weight=level.weight)

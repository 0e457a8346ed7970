"""3DMax, of Oluwadare et al. 2018."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from genome3d._data.contacts import ContactMap
from genome3d._data.levels import ResolutionLevel
from genome3d._data.pixels import keep_entries
from genome3d._models.structure.initialization import rescale_to_objective
from genome3d._models.structure.losses import Loss
from genome3d._models.structure.methods.dscc_selection import DsccSelectionMethod
from genome3d._models.structure.objective import StructureObjective
from genome3d._models.structure.solution import StructureSolution
from genome3d._solvers import adagrad, gradient_ascent
from genome3d._solvers.context import Context
from genome3d._typing import Array

# Learning rates refer to this scale, as in the authors' program.
_MEAN_TARGET_DISTANCE = 10.0
_FIRST_ORDER_SOLVERS = ("gradient", "adagrad")


@dataclass(eq=False, repr=False, kw_only=True)
class MaxLikelihoodMethod(DsccSelectionMethod):
    """Unweighted stress, with the paper's frequency threshold and first-order solvers."""

    threshold: float
    learning_rate: float | str
    half_life: float

    solver_names: ClassVar = (*DsccSelectionMethod.solver_names, *_FIRST_ORDER_SOLVERS)

    def validate(self) -> None:
        super().validate()
        self._validate_number("threshold", 0.0)
        self._validate_number("learning_rate", 1e-12, allow_auto=True)
        if self.half_life != np.inf:
            self._validate_number("half_life", 1.0)

    def preprocess(self, contacts: ContactMap) -> ContactMap:
        contacts = super().preprocess(contacts)
        if self.threshold == 0:
            return contacts
        pairs = contacts.pairs()
        is_above = contacts.frequencies() > self.threshold
        if pairs.nnz and not is_above.any():
            raise ValueError(f"No frequency is above the threshold of {self.threshold:g}.")
        return contacts.with_copy_number(None).with_counts(keep_entries(pairs, is_above))

    def make_loss_at(self, alpha: float, level: ResolutionLevel) -> Loss:
        return replace(self.loss, alpha=alpha)

    def minimize_loss(
        self, loss: Loss, level: ResolutionLevel, x: Array, context: Context
    ) -> StructureSolution:
        if self.solver not in _FIRST_ORDER_SOLVERS:
            return super().minimize_loss(loss, level, x, context)
        stress = StructureObjective(loss, level, context, np.float64)
        likelihood = _NegativeLogLikelihood(stress)
        x = likelihood.scale * rescale_to_objective(stress, x)
        rate = 1.0 if self.solver == "adagrad" else likelihood.compute_stable_rate(x)
        if self.learning_rate != "auto":
            rate = float(self.learning_rate)
        if self.solver == "adagrad":
            result = adagrad(likelihood, x, self.max_iter, self.tol, rate=rate)
        else:
            result = gradient_ascent(
                likelihood, x, self.max_iter, self.tol, rate=rate, half_life=self.half_life
            )
        x = result.x / likelihood.scale
        result = result._replace(x=x, value=stress.evaluate(x)[0])
        return StructureSolution.from_result(result, loss, level)


class _NegativeLogLikelihood:
    """Minus equation 6 of the paper, up to a constant: n * log(sigma).

    Its variables are `scale` times those of the stress.
    """

    def __init__(self, stress: StructureObjective) -> None:
        self._stress = stress
        self._pair_count = stress.level.counts.nnz
        self.scale = _MEAN_TARGET_DISTANCE / float(stress.loss.pair_data(stress.level).mean())

    def compute_stable_rate(self, x: Array) -> float:
        """Return the learning rate that is a Newton step for the bead of highest curvature."""
        variance = 2 * self._stress.evaluate(x / self.scale)[0] / self._pair_count
        return variance * self.scale**2 / self._stress.hessian_diagonal.max()

    def __call__(self, x: Array) -> tuple[float, Array]:
        value, gradient = self._stress.evaluate(x / self.scale)
        value += 1e-30  # A perfect fit has no finite likelihood.
        half_count = self._pair_count / 2
        return half_count * np.log(value), half_count / (value * self.scale) * gradient

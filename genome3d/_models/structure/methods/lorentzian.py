"""LorDG, of Trieu and Cheng."""

from dataclasses import dataclass

import numpy as np

from genome3d._data.levels import ResolutionLevel
from genome3d._kernels.formulas.comparison import capped_lorentzian, lorentzian
from genome3d._kernels.formulas.interface import Term
from genome3d._models.structure.losses import Loss, StressLoss
from genome3d._models.structure.methods.dscc_selection import DsccSelectionMethod


@dataclass(frozen=True)
class LorentzianLoss(StressLoss):
    """Sum of F (d - w)^2 / (width^2 + (d - w)^2), with F = 1 at the target distance w = width."""

    width: float = 1.0
    capped: bool = True

    @property
    def is_bounded(self) -> bool:
        return True

    @property
    def constant(self) -> float:
        return self.width

    @property
    def term(self) -> Term:
        return capped_lorentzian if self.capped else lorentzian


@dataclass(eq=False, repr=False, kw_only=True)
class LorentzianMethod(DsccSelectionMethod):
    """A `LorentzianLoss` whose `width` is relative to the mean target distance."""

    width: float
    cap_weights: bool

    def validate(self) -> None:
        super().validate()
        self._validate_number("width", 1e-3)
        self._validate_flag("cap_weights")

    def make_loss_at(self, alpha: float, level: ResolutionLevel) -> Loss:
        mean_target_distance = StressLoss(alpha).pair_data(level).mean(dtype=np.float64)
        return LorentzianLoss(
            alpha,
            width=float(self.width * mean_target_distance),
            bound_zeros=self.loss.bound_zeros,
            capped=bool(self.cap_weights),
        )

"""The multidimensional scaling methods of Varoquaux et al. 2014."""

from dataclasses import dataclass

from genome3d._models.structure.losses import StressLoss
from genome3d._models.structure.methods.nonmetric import NonMetricMethod
from genome3d.estimators._iterative import IterativeEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class StressEstimator(IterativeEstimator):
    """A method that converts counts to target distances, which a zero count does not have."""

    zeros: str = "bound"

    def _make_stress_loss(self, alpha: float, *, weighted: bool) -> StressLoss:
        self._validate_choice("zeros", "bound", "ignore")
        return StressLoss(alpha, weighted=weighted, bound_zeros=self.zeros == "bound")


@dataclass(eq=False, repr=False)
class MetricMDS(StressEstimator):
    """Least squares against the target distances w = frequency^(1 / alpha).

    Parameters
    ----------
    alpha : float
        Negative.
    weighted : bool
        Minimize sum (d - w)^2 / w^2, PASTIS's MDS2, or else sum (d - w)^2, its MDS1.
    zeros : "bound" or "ignore"
        A pair without a count is at least as far as half a count implies, or is excluded as
        in the paper.
    {shared}

    Examples
    --------
    >>> from genome3d.datasets import make_helix, simulate_counts
    >>> MetricMDS().fit(simulate_counts(make_helix(60))).coords_.shape
    (60, 3)
    """

    alpha: float = -3.0
    weighted: bool = True

    def make_loss(self) -> StressLoss:
        alpha = self._validate_alpha(sign=-1)
        return self._make_stress_loss(alpha, weighted=self._validate_flag("weighted"))


@dataclass(eq=False, repr=False)
class NonMetricMDS(StressEstimator):
    """MDS2 whose target distances are any decreasing function of frequency.

    The structure and an isotonic regression are fitted in turn. `alpha_` is the exponent of
    the power law closest to that regression.

    Parameters
    ----------
    alpha : float
        Negative; for the initialization, and for the bound of zero counts.
    zeros : "bound" or "ignore"
        As in `MetricMDS`.
    {shared}

    Examples
    --------
    >>> from genome3d.datasets import make_helix, simulate_counts
    >>> NonMetricMDS().fit(simulate_counts(make_helix(60))).coords_.shape
    (60, 3)
    """

    alpha: float = -3.0

    def make_loss(self) -> StressLoss:
        return self._make_stress_loss(self._validate_alpha(sign=-1), weighted=True)

    def _make_model(self) -> NonMetricMethod:
        return self._instantiate_method(NonMetricMethod)

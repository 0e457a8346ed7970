"""MOGEN, of Trieu and Cheng."""

from dataclasses import dataclass, field

from genome3d._kernels.formulas.comparison import CONTACT_SQUARED_DISTANCE
from genome3d._models.structure.alpha_search import INITIAL_ALPHA
from genome3d._models.structure.methods.contact_threshold import (
    ContactThresholdMethod,
    ThresholdLoss,
)
from genome3d.estimators._iterative import IterativeEstimator


@dataclass(eq=False, repr=False)
class ContactThresholdModel(IterativeEstimator):
    """Keep the pairs with a frequency from a threshold up within one radius, and others beyond it.

    No frequency is turned into a distance, so fine detail is lost.

    Parameters
    ----------
    alpha : float or "auto"
        Negative; only for the initialization, `transform` and `score`. "auto" fits it in the
        initialization.
    threshold : float or "auto"
        The least frequency of a contact. "auto" takes the top third of the measured pairs, or
        on a sparser map all that have a count.
    contact_weight : float or "auto"
        What a contact at the threshold weighs against a pair without one. "auto" balances the
        two kinds, so that the initial structure neither shrinks nor grows.
    max_distance : float, optional
        A soft bound on all distances, in contact radii. MOGEN's examples have 2.24, which
        flattens structures of many beads.
    {shared}

    Examples
    --------
    >>> from genome3d.datasets import make_helix, simulate_counts
    >>> ContactThresholdModel().fit(simulate_counts(make_helix(60))).coords_.shape
    (60, 3)
    """

    alpha: float | str = "auto"
    threshold: float | str = "auto"
    contact_weight: float | str = "auto"
    max_distance: float | None = None
    # The loss has plateaus between its sigmoids, on which the shared default would stop.
    tol: float = field(default=2e-6, kw_only=True)

    def make_loss(self) -> ThresholdLoss:
        alpha = INITIAL_ALPHA if self.alpha == "auto" else self._validate_alpha(sign=-1)
        if self.max_distance is None:
            return ThresholdLoss(alpha)
        self._validate_number("max_distance", 1.0)
        max_squared_distance = CONTACT_SQUARED_DISTANCE * self.max_distance**2
        return ThresholdLoss(alpha, max_squared_distance=max_squared_distance)

    def _make_model(self) -> ContactThresholdMethod:
        return self._instantiate_method(ContactThresholdMethod, search_alpha=self.alpha == "auto")

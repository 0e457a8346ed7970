"""The count models of PASTIS: Poisson and negative binomial."""

from dataclasses import dataclass

from genome3d._models.structure.losses import Loss, NegativeBinomialLoss, PoissonLoss
from genome3d._models.structure.methods.negative_binomial import (
    DISPERSION_RANGE,
    INITIAL_DISPERSION,
    NegativeBinomialMethod,
)
from genome3d._models.structure.methods.poisson import PoissonMethod
from genome3d.estimators._iterative import IterativeEstimator


@dataclass(eq=False, repr=False)
class PoissonModel(IterativeEstimator):
    """Maximum likelihood for counts ~ Poisson(beta * bias[i] * bias[j] * distance^alpha).

    This is PASTIS's PM1, or PM2 with `fit_alpha`. Zero counts are data.

    Parameters
    ----------
    alpha : float
        Negative. With `fit_alpha`, the initial value.
    fit_alpha : bool
        Fit alpha, between -8 and -0.2, together with the structure. For several chromosomes, it is
        fitted to the contacts within them, unless `fit_bias` is set.
    fit_bias : bool
        Refit each bin's bias with the structure. That corrects the errors of balancing where one
        structure made the counts. On an average over cells, free biases distort the result.
    {shared}

    Examples
    --------
    >>> from genome3d.datasets import make_globule, simulate_counts
    >>> contacts = simulate_counts(make_globule(200), alpha=-2.5)
    >>> model = PoissonModel(fit_alpha=True).fit(contacts)
    >>> model.coords_.shape, round(model.alpha_, 1)
    ((200, 3), -2.5)
    """

    alpha: float = -3.0
    fit_alpha: bool = False
    fit_bias: bool = False

    def make_loss(self) -> Loss:
        return PoissonLoss(self._validate_alpha(sign=-1), self._validate_flag("fit_alpha"))

    def _make_model(self) -> PoissonMethod:
        return self._instantiate_method(PoissonMethod, fit_bias=self._validate_flag("fit_bias"))


@dataclass(eq=False, repr=False)
class NegativeBinomialModel(IterativeEstimator):
    """`PoissonModel` for overdispersed counts, of variance mean + mean^2 / dispersion.

    Parameters
    ----------
    alpha : float
        Negative. With `fit_alpha`, the initial value.
    fit_alpha : bool
    dispersion : float or "auto"
        One for all pairs, at most 10,000. "auto" maximizes the likelihood, in turn with the
        structure. Large values give the Poisson model.
    {shared}
    dispersion_ : float

    Examples
    --------
    >>> from genome3d.datasets import make_globule, simulate_counts
    >>> contacts = simulate_counts(make_globule(200), counts_per_bin=5000, dispersion=3)
    >>> round(NegativeBinomialModel().fit(contacts).dispersion_)
    3
    """

    alpha: float = -3.0
    fit_alpha: bool = True
    dispersion: float | str = "auto"

    def make_loss(self) -> NegativeBinomialLoss:
        dispersion = INITIAL_DISPERSION
        if self.dispersion != "auto":
            maximum = DISPERSION_RANGE[1]
            self._validate_number("dispersion", 1e-3)
            self._validate("dispersion", lambda value: value <= maximum, f"at most {maximum:,.0f}")
            dispersion = float(self.dispersion)
        alpha = self._validate_alpha(sign=-1)
        return NegativeBinomialLoss(alpha, self._validate_flag("fit_alpha"), dispersion=dispersion)

    def _make_model(self) -> NegativeBinomialMethod:
        fit_dispersion = self.dispersion == "auto"
        return self._instantiate_method(NegativeBinomialMethod, fit_dispersion=fit_dispersion)

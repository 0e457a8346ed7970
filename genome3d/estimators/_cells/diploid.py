"""Both homologs from a bulk map with partly phased reads."""

from dataclasses import dataclass

from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import DiploidContacts
from genome3d._models.diploid.fitted import FittedDiploid
from genome3d._models.diploid.model import DiploidPoissonModel
from genome3d._solvers.context import open_context
from genome3d._typing import Array, MatrixLike
from genome3d.estimators._cells.base import HomologAttributes, HomologEstimator


class _DiploidAttributes(HomologAttributes):
    """The types of the fitted attributes that `DiploidModel` adds."""

    phasing_rate_: Array
    _result: FittedDiploid


@dataclass(eq=False, repr=False)
class DiploidModel(_DiploidAttributes, HomologEstimator):
    """One structure for each homolog, from the `DiploidContacts` of many cells.

    Two beads expect ``bias[i] * bias[j] * distance**alpha`` reads. A read end is phased with a
    probability that depends on its bin, and a count is Poisson around the sum over the homologs
    that its unphased ends may lie on. Low-coverage bins are excluded.

    Parameters
    ----------
    alpha : float
        The exponent of the power law; negative. With `fit_alpha`, its initial value.
    fit_alpha : bool
        Whether to fit `alpha`.
    fit_bias : bool
        Whether to fit a bias for every bin, common to its homologs. Otherwise all are equal.
    {shared}
    phasing_rate_ : array of shape (n_bins,)
        The fraction of every bin's read ends that are phased.

    Examples
    --------
    >>> from genome3d.datasets import make_genome, simulate_counts, simulate_phasing
    >>> from genome3d.metrics import procrustes_error
    >>> truth = make_genome([80, 80])
    >>> model = DiploidModel().fit(simulate_phasing(simulate_counts(truth, counts_per_bin=5000)))
    >>> model.coords_.shape, procrustes_error(truth, model.coords_) < 0.05
    ((160, 3), True)
    """

    alpha: float = -3.0
    fit_alpha: bool = True
    fit_bias: bool = True

    def score(self, X: DiploidContacts | ContactMap | MatrixLike, y: None = None) -> float:
        """Return the mean log probability of a read, given which of its ends are phased.

        Parameters
        ----------
        X : DiploidContacts, ContactMap or matrix of shape (n_bins, n_bins)
            Raw counts among the fitted bins, of any depth.
        y : None
            Ignored.

        Returns
        -------
        float
            In nats per read; higher is better.
        """
        contacts = self._require_fitted_bins(self._validate_query(X))
        with open_context(self.n_threads) as context:
            return self._result.compute_log_likelihood(contacts, context)

    def _make_model(self) -> DiploidPoissonModel:
        return self._instantiate(DiploidPoissonModel)

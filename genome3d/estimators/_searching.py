"""The estimators that have 3DMax's positive alpha, and can search for it."""

from dataclasses import dataclass
from typing import ClassVar

from genome3d._models.structure.alpha_search import INITIAL_ALPHA
from genome3d._models.structure.losses import StressLoss
from genome3d._models.structure.methods.chromsde import SemidefiniteMethod
from genome3d._models.structure.methods.lorentzian import LorentzianMethod
from genome3d._models.structure.methods.max_likelihood import MaxLikelihoodMethod
from genome3d._models.structure.model import StructureModel
from genome3d.estimators._mds import StressEstimator


@dataclass(eq=False, repr=False)
class SearchingEstimator(StressEstimator):
    """A subclass names its method in `_method_type`."""

    alpha: float | str = "auto"

    _alpha_sign: ClassVar = 1
    _method_type: ClassVar[type[StructureModel]]

    def make_loss(self) -> StressLoss:
        alpha = INITIAL_ALPHA if self.alpha == "auto" else self._validate_alpha(sign=1)
        return self._make_stress_loss(alpha, weighted=False)

    def _make_model(self) -> StructureModel:
        return self._instantiate_method(self._method_type, search_alpha=self.alpha == "auto")


@dataclass(eq=False, repr=False)
class MaxLikelihood3D(SearchingEstimator):
    """Maximum likelihood for distances that are normal around w = frequency^-alpha.

    With the variance fitted too, that is to minimize log sum (d - w)^2. Of several
    initializations, the one with the highest dSCC represents the ensemble.

    Parameters
    ----------
    alpha : float or "auto"
        Positive. "auto" searches 0.1, 0.2, ..., 2 for the highest dSCC.
    zeros : "bound" or "ignore"
        As in `MetricMDS`.
    threshold : float
        3DMax1's filter: frequencies up to this count as zero.
    solver : "auto", "lbfgs", "ipopt", "gradient" or "adagrad"
        The last two take no constraints. They are the paper's, for 3DMax and 3DMax1, and stop
        when a step changes the log-likelihood by less than `tol`.
    learning_rate : float or "auto"
        For those two, with target distances of mean 10. "auto" is 1 for "adagrad", and for
        "gradient" the initial variance over the most partners of any bin.
    half_life : float
        The steps over which the rate of "gradient" halves; infinity keeps it constant.
    {shared}

    Examples
    --------
    >>> from genome3d.datasets import make_globule, simulate_counts
    >>> model = MaxLikelihood3D(n_init=5).fit(simulate_counts(make_globule(100)))
    >>> model.ensemble_.shape
    (5, 100, 3)
    """

    threshold: float = 0.0
    learning_rate: float | str = "auto"
    half_life: float = 70.0

    _method_type: ClassVar = MaxLikelihoodMethod


@dataclass(eq=False, repr=False)
class LorentzianMDS(SearchingEstimator):
    """Maximize sum F * c^2 / (c^2 + (d - w)^2), with frequencies F and targets w = F^-alpha.

    A pair that cannot reach its target costs no more than its frequency, so outliers are ignored.

    Parameters
    ----------
    alpha : float or "auto"
        Positive. "auto" searches 0.1, 0.2, ..., 2 for the highest dSCC.
    width : float
        c, as a fraction of the mean target distance. LorDG has c = 5 at a mean of 10.
    cap_weights : bool
        Weigh all pairs with w < c alike. Otherwise the weight is F, as in LorDG, and a few
        outlying frequencies can decide the whole structure.
    zeros : "bound" or "ignore"
        As in `MetricMDS`.
    {shared}

    Examples
    --------
    >>> from genome3d.datasets import make_helix, simulate_counts
    >>> LorentzianMDS().fit(simulate_counts(make_helix(60))).coords_.shape
    (60, 3)
    """

    width: float = 0.5
    cap_weights: bool = True

    _method_type: ClassVar = LorentzianMethod


@dataclass(eq=False, repr=False)
class ChromSDE(SearchingEstimator):
    """Semidefinite embedding of the target distances w = frequency^-alpha, scaled to at most 1.

    Over the squared distances q of a Gram matrix, it minimizes sum (q - w^2)^2 / w, less
    `regularization` times the sum of q over the pairs without a count. The top three
    eigenvectors are then refined on sum (d - w)^2 / w. So is the initialization, and the
    better result is kept.

    `consensus_index_`, from 0 to 1, says how well one 3D structure explains the map: it is the
    top three eigenvalues' fraction, times the mean of min(d / w, w / d) in the embedding.

    Parameters
    ----------
    alpha : float or "auto"
        Positive. "auto" searches 0.1 to 3 for the least absolute error in the frequencies.
    regularization : float
        ChromSDE's lambda.
    rank : int
        The highest rank of the Gram matrix. Time and memory grow in proportion.
    zeros : "bound" or "ignore"
        For the refinement, as in `MetricMDS`.
    {shared}

    Examples
    --------
    >>> from genome3d.datasets import make_helix, simulate_counts
    >>> ChromSDE().fit(simulate_counts(make_helix(60), counts_per_bin=1e7)).consensus_index_ > 0.9
    True
    """

    regularization: float = 0.01
    rank: int = 32

    _method_type: ClassVar = SemidefiniteMethod

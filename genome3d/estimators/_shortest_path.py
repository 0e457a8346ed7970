"""ShRec3D, of Lesne et al. 2014."""

from dataclasses import dataclass, field
from typing import ClassVar

from genome3d._models.structure.alpha_search import INITIAL_ALPHA
from genome3d._models.structure.losses import StressLoss
from genome3d._models.structure.methods.shortest_path import ShortestPathMethod
from genome3d.estimators._base import StructureEstimator


@dataclass(eq=False, repr=False)
class ShortestPathMDS(StructureEstimator):
    """Classical scaling of the shortest paths over edges of length frequency^-alpha.

    It is fast and needs no initialization, but is less accurate than the other methods. Paths
    are taken from at most 256 landmark bins, spread along the chain. Path lengths do not follow the
    power law of the edges, so `score` and `predict_contacts` use an exponent that is fitted to the
    embedding.

    Parameters
    ----------
    alpha : float or "auto"
        Positive. "auto" searches 0.1, 0.2, ..., 2 for the highest dSCC.
    normalize, unplaced, n_threads, verbose
        As in `PoissonModel`, whose fitted attributes this estimator also has.

    Examples
    --------
    >>> from genome3d.datasets import make_helix, simulate_counts
    >>> ShortestPathMDS().fit(simulate_counts(make_helix(60))).coords_.shape
    (60, 3)
    """

    alpha: float | str = "auto"
    normalize: str = field(default=ShortestPathMethod.normalize, kw_only=True)

    _alpha_sign: ClassVar = 1

    def _make_model(self) -> ShortestPathMethod:
        search_alpha = self.alpha == "auto"
        loss = StressLoss(INITIAL_ALPHA if search_alpha else self._validate_alpha(sign=1))
        return self._instantiate(ShortestPathMethod, loss=loss, search_alpha=search_alpha)

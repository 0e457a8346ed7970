"""The structure of one cell."""

from dataclasses import dataclass, field

from genome3d._data.blocks import ContactBlock
from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import DiploidContacts
from genome3d._models.single_cell.fitted import FittedCell
from genome3d._models.single_cell.model import CellPolymerModel
from genome3d._typing import Array, MatrixLike
from genome3d.estimators._cells.base import HomologAttributes, HomologEstimator


class _CellAttributes(HomologAttributes):
    """The types of the fitted attributes that `SingleCellModel` adds."""

    stretched_: float
    _result: FittedCell


@dataclass(eq=False, repr=False)
class SingleCellModel(_CellAttributes, HomologEstimator):
    """The one structure that a single cell's contacts came from.

    A contact is an event between beads that touch, and a few contacts are false. Bonds and
    excluded volume give a position to beads without any contact too. `fit` takes the raw counts
    of a haploid cell as any map, or `DiploidContacts`, whose missing phases it infers.

    Parameters
    ----------
    alpha : float
        The exponent with which the probability of a contact falls at long range; negative.
    background : float
        The probability of a contact at any distance, relative to that of touching beads. The
        higher it is, the shorter the distance from which a contact is classified as false.
    {shared}
    stretched_ : float
        The fraction of contacts that are more likely false than true in the structure.

    Examples
    --------
    >>> from genome3d.datasets import make_globule, simulate_cell
    >>> from genome3d.metrics import procrustes_error
    >>> truth = make_globule(800, random_state=4)
    >>> model = SingleCellModel().fit(simulate_cell(truth, 5000))
    >>> model.coords_.shape, procrustes_error(truth, model.coords_) < 0.15
    ((800, 3), True)
    """

    alpha: float = -4.0
    background: float = 3e-3
    tol: float = field(default=2e-3, kw_only=True)

    def transform(self, X: MatrixLike | ContactMap | DiploidContacts) -> Array:
        """Return `coords_`, or place new bins against the fitted bins of a haploid cell.

        Parameters
        ----------
        X : DiploidContacts, ContactMap or matrix of shape (n_rows, n_bins)
            Contacts among the fitted bins, or the contacts of one bin with them in every row.

        Returns
        -------
        array of shape (n_rows, 3), or (2 * n_bins, 3) for both homologs
            In median bond lengths. A new bin lies at the geometric median of its partners, and
            is NaN without any.
        """
        query = self._validate_query(X)
        if isinstance(query, ContactBlock) and not self._result.is_diploid:
            return self._result.embed_new_bins(query)
        self._require_fitted_bins(query)
        return self.coords_.copy()

    def score(self, X: MatrixLike | ContactMap | DiploidContacts, y: None = None) -> float:
        """Return how often a contact is closer in the structure than a random control pair.

        A control pair has the same separation on the same chromosome, or lies on the same two
        chromosomes. For a new bin, which is placed first, it is that bin with any fitted bin.

        Parameters
        ----------
        X : DiploidContacts, ContactMap or matrix of shape (n_rows, n_bins)
            As for `transform`.
        y : None
            Ignored.

        Returns
        -------
        float
            The area under the ROC curve: 0.5 for an unrelated structure, and at most 1.
        """
        query = self._validate_query(X)
        if isinstance(query, ContactBlock) and not self._result.is_diploid:
            return self._result.score_new_bins(query)
        return self._result.score_contacts(self._require_fitted_bins(query))

    def _make_model(self) -> CellPolymerModel:
        return self._instantiate(CellPolymerModel)

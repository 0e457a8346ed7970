"""The base class of the estimators that can place two homologs of every bin."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from genome3d._data.blocks import ContactBlock
from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import DiploidContacts
from genome3d._models.diploid.fitted import FittedHomologs
from genome3d._typing import Array, MatrixLike
from genome3d.estimators._base import MultiStartEmbedder

_SHARED_DOC = """\
    single_copy : "auto" or sequence of str
        The chromosomes that have no homolog. See `DiploidContacts.copies`.
    init : "auto", array of the shape of `coords_`, or Structure
        The initial coordinates, in any unit. "auto" fits from coarse to fine.
    n_init : int
        Independent initializations. The best is kept, and several give `precision_`.
    max_iter : int
        The iteration limit of the final optimization.
    tol : float
        Stop when five iterations move the beads by less than this fraction of the radius of
        gyration.
    n_threads : int, optional
        Kernel threads, by default all usable cores. The result does not depend on it.
    n_jobs : int, optional
        Initializations that run in parallel, through joblib.
    random_state : int, Generator or None
    verbose : int
        1 shows a progress bar.

    Attributes
    ----------
    coords_ : array of shape (n_bins, 3), or (2 * n_bins, 3) with the first homolog first
        In median bond lengths. A homolog that does not exist is NaN.
    structure_ : Structure
        Homologs are named ``chr1(pat)`` and ``chr1(mat)``, for the phases 0 and 1.
    ensemble_ : array of shape (n_init, n_beads, 3)
        The result of every initialization, aligned to `coords_`.
    precision_ : array of shape (n_beads,)
        Every bead's RMS distance between two initializations, in bond lengths; NaN with only one.
    alpha_ : float
        The exponent of the decay of contacts with distance.
    loss_ : float
    n_iter_ : int
    converged_ : bool
"""


class HomologAttributes:
    """The types of the fitted attributes that these estimators add."""

    precision_: Array
    _result: FittedHomologs


@dataclass(eq=False, repr=False, kw_only=True)
class HomologEstimator(HomologAttributes, MultiStartEmbedder):
    """An estimator that places both homologs of every bin if it is fitted to `DiploidContacts`."""

    single_copy: str | Sequence[str] = "auto"
    tol: float = 1e-5

    _shared_doc: ClassVar = _SHARED_DOC

    def transform(self, X: MatrixLike | ContactMap | DiploidContacts) -> Array:
        """Return `coords_` for contacts among the fitted bins.

        Parameters
        ----------
        X : DiploidContacts, ContactMap or matrix of shape (n_bins, n_bins)
            Contacts among the fitted bins.

        Returns
        -------
        array of shape (n_bins, 3), or (2 * n_bins, 3) for both homologs
            In median bond lengths.
        """
        self._require_fitted_bins(self._validate_query(X))
        return self.coords_.copy()

    def predict_phases(self, rows: ArrayLike, phases: ArrayLike) -> Array:
        """Return the probability that a read joins the homologs 00, 01, 10 and 11.

        Parameters
        ----------
        rows : int array of shape (2, n_reads)
            The bin index of both ends of every read.
        phases : int array of shape (2, n_reads)
            The homolog of both ends: 0, 1, or -1 if it is unknown.

        Returns
        -------
        array of shape (n_reads, 4)
            Every row sums to 1, or is NaN for a read in a bin that was not placed.
        """
        check_is_fitted(self)
        return self._result.predict_phases(rows, phases)

    def _validate_training_data(
        self, X: MatrixLike | ContactMap | DiploidContacts
    ) -> ContactMap | DiploidContacts:
        if not isinstance(X, DiploidContacts):
            return self._validate_training_input(X)
        self._validate_training_input(X.pooled())
        return X

    def _validate_query(
        self, X: MatrixLike | ContactMap | ContactBlock | DiploidContacts
    ) -> ContactMap | ContactBlock | DiploidContacts:
        """Validate the input of `transform` or `score`, keeping its phases."""
        if not isinstance(X, DiploidContacts):
            return self._validate_rows(X)
        self._validate_rows(X.pooled())
        return X

    def _require_fitted_bins(
        self, query: ContactMap | ContactBlock | DiploidContacts
    ) -> ContactMap | DiploidContacts:
        if isinstance(query, ContactBlock):
            raise ValueError(
                f"{type(self).__name__} cannot place new bins on two homologs: `X` must hold "
                "contacts among the fitted bins."
            )
        return query

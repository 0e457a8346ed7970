"""The scikit-learn interface around the fit driver: `fit`, `transform` and `score`."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from genome3d._data.blocks import ContactBlock
from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import DiploidContacts
from genome3d._data.structure import Structure
from genome3d._fitting.driver import fit_model
from genome3d._frames import RowLabelMixin
from genome3d._models.base import Model
from genome3d._models.bulk import BulkResult
from genome3d._pairwise import PairwiseStep
from genome3d._solvers.context import open_context
from genome3d._typing import Array, MatrixLike, Seed

ModelT = TypeVar("ModelT", bound=Model[Any, Any])


class _FittedAttributes:
    """The types of the attributes that the fit driver publishes for every model."""

    coords_: Array
    structure_: Structure
    ensemble_: Array
    alpha_: float
    loss_: float
    n_iter_: int
    converged_: bool
    _result: Any  # The model's FitResult; a subclass narrows the type.


@dataclass(eq=False, repr=False, kw_only=True)
class Embedder(_FittedAttributes, RowLabelMixin, TransformerMixin, PairwiseStep):
    """A step whose `fit` sets `coords_`. Its parameters are dataclass fields."""

    n_threads: int | None = None
    verbose: int = 0

    _alpha_sign: ClassVar[int] = -1  # 1 for the methods that have 3DMax's convention.

    def fit(self, X: ContactMap | DiploidContacts | MatrixLike, y: None = None) -> Self:
        """Fit the model to a contact map.

        Parameters
        ----------
        X : ContactMap, array, sparse array or DataFrame of shape (n_bins, n_bins)
            Upper, lower and full storage mean the same. The diagonal is ignored, and NaN marks
            a pair that was not measured. The methods for homologs also take `DiploidContacts`.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        model = self._make_model()
        self._result = fit_model(model, self._validate_training_data(X))
        self.__dict__.update(self._result.attributes)
        return self

    def fit_transform(self, X: ContactMap | DiploidContacts | MatrixLike, y: None = None) -> Array:
        """Fit the model, and return its coordinates.

        Parameters
        ----------
        X : ContactMap, array, sparse array or DataFrame of shape (n_bins, n_bins)
            As for `fit`.
        y : None
            Ignored.

        Returns
        -------
        array of shape (n_bins, 3)
            A copy of `coords_`.
        """
        return self.fit(X).coords_.copy()

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : array of shape (n_bins,), optional
            The names of the fitted bins, which are only validated.

        Returns
        -------
        array of shape (3,)
            ``x``, ``y`` and ``z``.
        """
        self._validate_feature_names(input_features)
        return np.array(["x", "y", "z"], dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coords_")

    def _make_model(self) -> Model[Any, Any]:
        """Return the model that the fit driver is handed."""
        raise NotImplementedError

    def _instantiate(self, model_type: type[ModelT], **arguments: object) -> ModelT:
        """Construct a model from `arguments` and the parameters that it has fields for."""
        parameters = self.get_params(deep=False)
        names = {field.name for field in fields(model_type)} & parameters.keys()
        values: dict[str, Any] = {name: parameters[name] for name in names} | arguments
        return model_type(name=type(self).__name__, parameters=parameters, **values)

    def _validate_parameters(self) -> None:
        """Raise a ValueError for an invalid parameter, without a map."""
        self._make_model().validate()

    def _validate_training_data(
        self, X: ContactMap | DiploidContacts | MatrixLike
    ) -> ContactMap | DiploidContacts:
        return self._validate_training_input(X)


@dataclass(eq=False, repr=False, kw_only=True)
class MultiStartEmbedder(Embedder):
    """An iterative estimator. A subclass's docstring gets `_shared_doc` for ``{shared}``."""

    init: str | ArrayLike | Structure = Model.init
    n_init: int = Model.n_init
    max_iter: int = Model.max_iter
    tol: float = Model.tol
    n_jobs: int | None = None
    random_state: Seed = Model.random_state

    _shared_doc: ClassVar[str]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.__doc__ = (cls.__doc__ or "").replace("{shared}", cls._shared_doc.strip())


class _BulkAttributes(_FittedAttributes):
    """The types of the attributes that a model of a bulk map adds."""

    beta_: float
    bias_: Array
    _result: BulkResult


@dataclass(eq=False, repr=False, kw_only=True)
class StructureEstimator(_BulkAttributes, Embedder):
    """An estimator of a bulk map, which predicts counts and embeds new bins."""

    unplaced: str = "nan"

    def transform(self, X: ContactMap | ContactBlock | MatrixLike) -> Array:
        """Embed bins against the fitted structure, which does not move.

        Parameters
        ----------
        X : matrix of shape (n_rows, n_fitted_bins)
            Each row holds one bin's contacts with the fitted bins. A fitted bin gets its own
            coordinates, and a new one without contacts gets NaN.

        Returns
        -------
        array of shape (n_rows, 3)
            In the units of `coords_`.
        """
        rows = self._validate_rows(X)
        if isinstance(rows, ContactMap):
            return self.coords_.copy()
        with open_context(self.n_threads) as context:
            return self._result.embed_rows(rows, context)

    def score(self, X: ContactMap | ContactBlock | MatrixLike, y: None = None) -> float:
        """Score the predicted counts. Stress changes its units with alpha, and counts do not.

        Parameters
        ----------
        X : matrix of shape (n_rows, n_fitted_bins)
            A map over the fitted bins, of any depth, or rows as for `transform`, which are
            embedded first.
        y : None
            Ignored.

        Returns
        -------
        float
            Minus the mean Poisson deviance of the counts in `X`; higher is better.
        """
        rows = self._validate_rows(X)
        with open_context(self.n_threads) as context:
            return -self._result.compute_deviance(rows, context)

    def predict_contacts(self) -> Array:
        """Return the expected raw counts, ``beta_ * bias_[i] * bias_[j] * distance**alpha``.

        The distance is that of `coords_`, or for a population the RMS over its conformations. The
        exponent is ``structure_.count_model.alpha``, which is negative for every method.

        Returns
        -------
        array of shape (n_bins, n_bins)
            Symmetric, in reads, with 0 on the diagonal and NaN for unplaced bins.
        """
        check_is_fitted(self)
        return self._result.predict_contacts()

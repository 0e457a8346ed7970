"""Base classes of the scikit-learn transformers of contact maps."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.utils import Tags, TransformerTags

from genome3d._data.blocks import ContactBlock
from genome3d._data.contacts import ContactMap
from genome3d._pairwise import PairwiseStep
from genome3d._typing import Array, MatrixLike


class ContactTransformer(PairwiseStep):
    """A transformer that returns a map as a `ContactMap`, and other rows as a `ContactBlock`.

    `np.asarray` converts either to a balanced matrix.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags

    def fit(self, X: ContactMap | MatrixLike, y: None = None) -> Self:
        """Fit the transformer to a square contact map.

        Parameters
        ----------
        X : ContactMap, or array, sparse array or DataFrame of shape (n_bins, n_bins)
            Contact counts.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._fit_map(self._validate_training_input(X))
        return self

    def fit_transform(self, X: ContactMap | MatrixLike, y: None = None) -> ContactMap:
        """Fit the transformer to a square contact map, and transform that map.

        Parameters
        ----------
        X : ContactMap, or array, sparse array or DataFrame of shape (n_bins, n_bins)
            Contact counts.
        y : None
            Ignored.

        Returns
        -------
        ContactMap
        """
        contacts = self._validate_training_input(X)
        self._fit_map(contacts)
        return self._transform_map(contacts)

    def transform(self, X: ContactMap | ContactBlock | MatrixLike) -> ContactMap | ContactBlock:
        """Transform a map over the fitted bins, or rows of contacts with those bins.

        Parameters
        ----------
        X : ContactMap, ContactBlock, or array, sparse array or DataFrame of shape (n_rows, n_bins)
            Contact counts.

        Returns
        -------
        ContactMap or ContactBlock
            A map if `X` is a map over the fitted bins, and otherwise a block of n_rows rows.
        """
        rows = self._validate_rows(X)
        if isinstance(rows, ContactMap):
            return self._transform_map(rows)
        return self._transform_block(rows)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept a pipeline's output setting.

        Parameters
        ----------
        transform : str, optional
            Ignored: the output stays a map, since a DataFrame cannot hold a bias.

        Returns
        -------
        self
        """
        return self

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the bins.

        Parameters
        ----------
        input_features : array of str of shape (n_bins,), optional
            The names of the fitted bins. By default those seen in `fit`, or "x0", "x1", ...

        Returns
        -------
        object ndarray of shape (n_bins,)
        """
        return self._validate_feature_names(input_features)

    def _fit_map(self, contacts: ContactMap) -> None:
        raise NotImplementedError

    def _transform_map(self, contacts: ContactMap) -> ContactMap:
        raise NotImplementedError

    def _transform_block(self, block: ContactBlock) -> ContactBlock:
        raise NotImplementedError


class Normalizer(ContactTransformer):
    """A transformer that fits `bias_`, which replaces any bias that the map had."""

    bias_: Array

    def _estimate_row_bias(self, block: ContactBlock) -> Array:
        """Return the biases of the rows of `block`, of shape (n_rows,)."""
        raise NotImplementedError

    def _transform_map(self, contacts: ContactMap) -> ContactMap:
        return contacts.with_scaling(self.bias_)

    def _transform_block(self, block: ContactBlock) -> ContactBlock:
        block = block.with_scaling(block.row_bias, self.bias_)
        return block.with_scaling(self._estimate_row_bias(block), self.bias_)

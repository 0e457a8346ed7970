"""scikit-learn's pairwise protocol, with bins as samples, for transformers and estimators.

`fit` gets a square map. `transform` and `score` get rows of contacts against the fitted bins.
A bare matrix does not say which bins its rows are, so they are identified by their hashes.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from genome3d._data.blocks import ContactBlock
from genome3d._data.contacts import ContactMap
from genome3d._data.pixels import detect_stored_triangle, to_pixels, to_upper_triangle, with_data
from genome3d._frames import enable_square_frame_splits
from genome3d._typing import Array, MatrixLike
from genome3d._validation import ParameterValidationMixin
from genome3d.bins import BIN_COLUMNS, has_positions

enable_square_frame_splits()


class PairwiseStep(ParameterValidationMixin, BaseEstimator):
    """A scikit-learn step whose samples and features are both bins."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.input_tags.allow_nan = True
        return tags

    def _validate_feature_names(self, input_features: ArrayLike | None) -> Array:
        """Return the names of the fitted bins, which must equal `input_features` if given."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", input_features)
        if names is None:
            names = [f"x{index}" for index in range(self.n_features_in_)]
        elif input_features is not None and not np.array_equal(input_features, names):
            raise ValueError("input_features is not equal to feature_names_in_.")
        name_array = np.asarray(names, dtype=object)
        if len(name_array) != self.n_features_in_:
            raise ValueError("input_features should have length equal to the number of bins.")
        return name_array

    def _validate_training_input(self, X: ContactMap | MatrixLike) -> ContactMap:
        """Validate the input of `fit`, and store the hashes that identify its rows."""
        if isinstance(X, ContactMap):
            contacts = X
            self._stored_triangle = "both"
            self._row_hashes = _hash_symmetric_rows(X)
        else:
            pixels = to_pixels(X)
            contacts = ContactMap(pixels).with_row_labels(_get_row_labels(X))
            self._stored_triangle = detect_stored_triangle(pixels)
            self._row_hashes = _hash_rows(pixels)
        if len(contacts) < 2:
            raise ValueError(f"The contact map is too small: n_samples={len(contacts)} bins.")
        validate_data(self, X, skip_check_array=True)
        self._bins = contacts.bins[BIN_COLUMNS]
        return contacts

    def _validate_rows(
        self, X: ContactMap | ContactBlock | MatrixLike
    ) -> ContactMap | ContactBlock:
        """Validate the input of `transform`: a map over the fitted bins, or a block of rows."""
        check_is_fitted(self)
        rows = X if isinstance(X, ContactMap | ContactBlock) else to_pixels(X)
        validate_data(self, X, skip_check_array=True, reset=False)
        if isinstance(rows, ContactMap) and _have_different_loci(rows.bins, self._bins):
            raise ValueError(f"{type(self).__name__} was fitted on other bins than these.")
        if isinstance(rows, ContactMap | ContactBlock):
            return rows
        try:  # New rows are never symmetric, so a symmetric matrix is over the fitted bins.
            upper = to_upper_triangle(rows)
        except ValueError:
            return replace(self._identify_rows(rows), row_labels=_get_row_labels(X))
        return ContactMap(upper, bins=self._bins).with_row_labels(_get_row_labels(X))

    def _identify_rows(self, pixels: sparse.csr_array) -> ContactBlock:
        row_count, column_count = pixels.shape
        hashes = _hash_rows(pixels)
        order = np.argsort(self._row_hashes, kind="stable")
        sorted_indices = np.searchsorted(self._row_hashes[order], hashes)
        candidates = order[sorted_indices.clip(max=column_count - 1)]
        is_fitted_row = (self._row_hashes[candidates] == hashes) & (hashes != 0)

        # A row of one triangle holds only the pairs on one side of its own bin. The index of
        # that bin is unknown, but it lies beyond the outermost count.
        min_positions = np.zeros(row_count, np.int64)
        max_positions = np.full(row_count, column_count - 1)
        nonempty_rows = np.flatnonzero(np.diff(pixels.indptr))
        if self._stored_triangle == "upper":
            min_positions[nonempty_rows] = pixels.indices[pixels.indptr[nonempty_rows]]
        elif self._stored_triangle == "lower":
            max_positions[nonempty_rows] = pixels.indices[pixels.indptr[nonempty_rows + 1] - 1]
        return ContactBlock(
            pixels,
            row_bias=np.ones(row_count),
            column_bias=np.ones(column_count),
            is_balanced=False,
            self_columns=np.where(is_fitted_row, candidates, -1),
            column_positions=np.arange(column_count),
            min_positions=min_positions,
            max_positions=max_positions,
        )


def get_final_estimator(estimator: BaseEstimator) -> BaseEstimator:
    """Return the last step of a pipeline, or the estimator itself."""
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


def _get_row_labels(X: object) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None


def _have_different_loci(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    if not (has_positions(first) and has_positions(second)):
        return False
    return any((first[name].to_numpy() != second[name].to_numpy()).any() for name in BIN_COLUMNS)


def _hash_rows(pixels: sparse.csr_array) -> Array:
    """Hash each row. Integer sums give the same hash in any order."""
    return with_data(pixels, _hash_values(pixels.data)) @ _make_column_keys(pixels.shape[1])


def _hash_symmetric_rows(contacts: ContactMap) -> Array:
    """Return `_hash_rows` of the symmetric matrix, from its upper triangle."""
    keys = _make_column_keys(len(contacts))

    def hash_block(first_row: int, block: sparse.csr_array) -> Array:
        hashed = with_data(block, _hash_values(block.data))
        rows = slice(first_row, first_row + block.shape[0])
        sums = hashed.T @ keys[rows]
        sums[rows] += hashed @ keys
        return sums

    diagonal_hashes = _hash_values(contacts.diagonal()) * keys  # The blocks count these twice.
    return sum(contacts.pixel_rows.map_blocks(hash_block), -diagonal_hashes)


def _hash_values(values: Array) -> Array:
    bits = np.fmax(values, 0.0).view(np.uint64)  # NaN counts as 0.
    return bits ^ (bits >> np.uint64(32))


def _make_column_keys(column_count: int) -> Array:
    return np.random.default_rng(0).integers(2**64, size=column_count, dtype=np.uint64)

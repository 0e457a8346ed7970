"""Labeled DataFrames in scikit-learn's searches and pipelines."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import _validation
from sklearn.utils import get_tags

from genome3d._data.blocks import ContactBlock
from genome3d._data.contacts import ContactMap
from genome3d._typing import Array


class RowLabelMixin:
    """Gives the DataFrame of ``set_output`` the labels that a map carries through a pipeline.

    It must precede `TransformerMixin`, whose wrappers create that DataFrame.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in vars(cls).keys() & {"transform", "fit_transform"}:
            setattr(cls, name, _restore_row_labels(getattr(cls, name)))


def enable_square_frame_splits() -> None:
    """Let scikit-learn's cross-validation cut a square DataFrame for a pairwise estimator.

    It indexes with ``X[np.ix_(rows, columns)]``, which a DataFrame rejects before any method of the
    estimator runs, and offers no hook. The wrapper handles that failing case alone.
    """
    split = getattr(_validation, "_safe_split", None)
    if split is None:  # The name is private, and its removal must not break every import.
        return

    @wraps(split)
    def split_frame(
        estimator: BaseEstimator,
        X: object,
        y: object,
        indices: Array,
        train_indices: Array | None = None,
    ) -> tuple[object, object]:
        if not (isinstance(X, pd.DataFrame) and get_tags(estimator).input_tags.pairwise):
            return split(estimator, X, y, indices, train_indices)
        _, y_subset = split(estimator, np.broadcast_to(False, X.shape), y, indices, train_indices)
        return X.iloc[indices, indices if train_indices is None else train_indices], y_subset

    _validation._safe_split = split_frame


def _restore_row_labels(method: Callable[..., object]) -> Callable[..., object]:
    @wraps(method)
    def call_with_labels(self: object, X: object, *args: object, **kwargs: object) -> object:
        output = method(self, X, *args, **kwargs)
        labels = X.row_labels if isinstance(X, ContactMap | ContactBlock) else None
        if isinstance(output, pd.DataFrame) and labels is not None and len(labels) == len(output):
            output.index = labels
        return output

    return call_with_labels

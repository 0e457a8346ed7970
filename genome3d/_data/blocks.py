"""Rectangular blocks of a contact map: query rows against the bins of a fit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from scipy import sparse

from genome3d._data.pixels import get_row_indices, keep_entries
from genome3d._typing import Array


@dataclass(frozen=True, eq=False)
class ContactBlock:
    """Contacts of row bins with column bins, as `transform` and `score` receive them.

    `np.asarray` returns the balanced matrix, with NaN for the unmeasured pairs.

    Parameters
    ----------
    pixels : csr_array of shape (n_rows, n_columns)
        Raw counts, and NaN for individual unmeasured pairs.
    row_bias : ndarray of shape (n_rows,)
        Divisive; 1 unless `is_balanced`, and NaN for a masked bin.
    column_bias : ndarray of shape (n_columns,)
        The same for the columns.
    is_balanced : bool
        Whether the map has a bias.
    self_columns : int ndarray of shape (n_rows,)
        The column that is the same bin as the row, or -1.
    column_positions : int ndarray of shape (n_columns,)
        Positions on the axis of `compute_band_positions`.
    min_positions, max_positions : int ndarray of shape (n_rows,)
        A row was measured with the columns whose position lies in this closed interval.
    row_bins : DataFrame, optional
        The bin table of the rows, if they came from a `ContactMap`.
    row_labels : Index, optional
        The index of the DataFrame that the rows came from.
    """

    pixels: sparse.csr_array
    row_bias: Array
    column_bias: Array
    is_balanced: bool
    self_columns: Array
    column_positions: Array
    min_positions: Array
    max_positions: Array
    row_bins: pd.DataFrame | None = None
    row_labels: pd.Index | None = None

    dtype = np.dtype(np.float64)
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.pixels.shape

    def pairs(self) -> sparse.csr_array:
        """Return the measured counts between distinct unmasked bins.

        Returns
        -------
        csr_array of shape (n_rows, n_columns)
            Raw counts.
        """
        rows = get_row_indices(self.pixels)
        columns = self.pixels.indices
        positions = self.column_positions[columns]
        is_valid = ~np.isnan(self.pixels.data + self.row_bias[rows] + self.column_bias[columns])
        is_valid &= self.min_positions[rows] <= positions
        is_valid &= positions <= self.max_positions[rows]
        is_valid &= columns != self.self_columns[rows]
        return keep_entries(self.pixels, is_valid)

    def with_scaling(
        self, row_bias: Array, column_bias: Array, *, is_balanced: bool = True
    ) -> Self:
        """Return the same counts with other biases. Masked bins stay masked.

        Parameters
        ----------
        row_bias : ndarray of shape (n_rows,)
            Divisive. A row that is also a column takes that column's bias instead.
        column_bias : ndarray of shape (n_columns,)
            Divisive.
        is_balanced : bool
            False if the biases only mask bins.

        Returns
        -------
        ContactBlock
        """
        row_bias = np.where(self.self_columns >= 0, column_bias[self.self_columns], row_bias)
        return replace(
            self,
            row_bias=np.where((row_bias > 0) & (self.row_bias > 0), row_bias, np.nan),
            column_bias=np.where(self.column_bias > 0, column_bias, np.nan),
            is_balanced=is_balanced,
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        dense = self.pixels.toarray() / np.outer(self.row_bias, self.column_bias)
        dense[self.column_positions < self.min_positions[:, None]] = np.nan
        dense[self.column_positions > self.max_positions[:, None]] = np.nan
        return np.asarray(dense, dtype)

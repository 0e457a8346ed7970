"""Validation of user matrices, and operations on pixels in CSR form.

A stored NaN marks an unmeasured pair.
"""

from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from genome3d._typing import Array, MatrixLike

# Tolerated asymmetry relative to an entry: the error of four printed digits or of balancing.
_ASYMMETRY_RTOL = 1e-3
# Tolerated further asymmetry, relative to the largest entry.
_ASYMMETRY_ATOL = 1e-12


def to_pixels(matrix: MatrixLike, *, copy: bool = True) -> sparse.csr_array:
    """Convert a 2D array, sparse array or DataFrame to validated, canonical float64 CSR."""
    array = _to_array(matrix)
    if array.ndim != 2:
        raise ValueError(
            f"A contact map is a 2D matrix, but the input has shape {array.shape}. "
            "Reshape your data, or read a file with genome3d.io.read_contacts."
        )
    if array.shape[1] == 0:
        raise ValueError(
            f"The contact map is too small: 0 feature(s) (shape={array.shape}) while a minimum "
            "of 1 is required."
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: a contact map holds counts.")
    if sparse.issparse(array):
        pixels = _convert_sparse(array, copy=copy)
    else:
        pixels = _convert_dense(array.astype(np.float64, copy=False))
    # One pass each for the minimum and the maximum clears a map without zeros or NaN.
    if not 0 < pixels.data.min(initial=1) <= pixels.data.max(initial=1) < np.inf:
        _reject_entries(pixels, np.isinf(pixels.data), "Infinite values in data")
        _reject_entries(pixels, pixels.data < 0, "Negative values in data")
        if not pixels.data.all():
            pixels.eliminate_zeros()
    return pixels


def get_row_indices(pixels: sparse.csr_array) -> Array:
    """Return the row of each stored entry, as int32 of shape (nnz,)."""
    return np.repeat(np.arange(pixels.shape[0], dtype=np.int32), np.diff(pixels.indptr))


def with_data(pixels: sparse.csr_array, data: Array) -> sparse.csr_array:
    """Return a matrix that shares the index arrays of `pixels` and holds `data`, shape (nnz,)."""
    return sparse.csr_array((data, pixels.indices, pixels.indptr), shape=pixels.shape)


def keep_entries(pixels: sparse.csr_array, keep_mask: Array) -> sparse.csr_array:
    """Return the stored entries for which `keep_mask`, of shape (nnz,), is true."""
    if keep_mask.all():
        return pixels
    # Search the shorter list: the dropped entries or the kept ones.
    if keep_mask.mean() > 0.5:
        indptr = pixels.indptr - np.searchsorted(np.flatnonzero(~keep_mask), pixels.indptr)
    else:
        indptr = np.searchsorted(np.flatnonzero(keep_mask), pixels.indptr)
    return sparse.csr_array(
        (pixels.data[keep_mask], pixels.indices[keep_mask], indptr.astype(pixels.indptr.dtype)),
        shape=pixels.shape,
    )


def make_indicator(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_array:
    """Return a matrix with 1 at the given entries."""
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)


def symmetrize(upper: sparse.csr_array) -> sparse.csr_array:
    """Return the symmetric matrix of an upper triangle."""
    return upper + _drop_diagonal(upper).T


def split_unmeasured(upper: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the counts without NaN, and an indicator matrix of the off-diagonal NaN."""
    if not np.isnan(upper.data.min(initial=0)):
        return upper, sparse.csr_array(upper.shape, dtype=upper.dtype)
    is_nan = np.isnan(upper.data)
    unmeasured = _drop_diagonal(keep_entries(upper, is_nan))
    indicator = with_data(unmeasured, np.ones(unmeasured.nnz, upper.dtype))
    return keep_entries(upper, ~is_nan), indicator


def detect_stored_triangle(pixels: sparse.csr_array) -> Literal["upper", "lower", "both"]:
    """Return the side of the diagonal that holds the positive counts."""
    offsets = (pixels.indices - get_row_indices(pixels))[pixels.data > 0]
    if offsets.min(initial=0) == 0:
        return "upper"
    return "lower" if offsets.max() <= 0 else "both"


def to_upper_triangle(pixels: sparse.csr_array) -> sparse.csr_array:
    """Convert upper, lower or full storage to the upper triangle with its diagonal."""
    if pixels.shape[0] != pixels.shape[1]:
        raise ValueError(
            f"A contact map must be square, but this one has shape {pixels.shape}. "
            "A block of contacts between two different regions does not determine a structure."
        )
    nonempty_rows = np.flatnonzero(np.diff(pixels.indptr))
    first_columns = pixels.indices[pixels.indptr[nonempty_rows]]
    if pixels.has_sorted_indices and (first_columns >= nonempty_rows).all():
        return pixels
    triangle = detect_stored_triangle(pixels)
    offsets = pixels.indices - get_row_indices(pixels)
    upper = keep_entries(pixels, offsets >= 0)
    if triangle == "upper":
        return upper
    transposed_lower = keep_entries(pixels, offsets <= 0).T.tocsr()
    if triangle == "lower":
        return transposed_lower
    return _average_triangles(upper, transposed_lower)


def _drop_diagonal(pixels: sparse.csr_array) -> sparse.csr_array:
    return keep_entries(pixels, pixels.indices != get_row_indices(pixels))


def _average_triangles(
    upper: sparse.csr_array, transposed_lower: sparse.csr_array
) -> sparse.csr_array:
    """Average two triangles that agree within tolerance, ignoring a NaN in only one of them."""
    if not (upper - transposed_lower).nnz:
        return upper
    union = upper + transposed_lower
    rows = get_row_indices(union)
    columns = union.indices
    upper_values = upper[rows, columns]
    lower_values = transposed_lower[rows, columns]
    larger = np.fmax(upper_values, lower_values)
    smaller = np.fmin(upper_values, lower_values)
    excess = np.nan_to_num(larger - smaller - _ASYMMETRY_RTOL * larger)
    worst = excess.argmax()
    if excess[worst] > _ASYMMETRY_ATOL * np.nanmax(larger):
        row = rows[worst]
        column = columns[worst]
        raise ValueError(
            f"The contact map is not symmetric: entry ({row}, {column}) is "
            f"{upper_values[worst]:g} but ({column}, {row}) is {lower_values[worst]:g}. "
            "Give one triangle, or two that agree."
        )
    return keep_entries(with_data(union, (larger + smaller) / 2), larger != 0)


def _to_array(matrix: MatrixLike) -> Array | sparse.sparray:
    """Return a dense or sparse array in which missing and masked values are NaN."""
    if isinstance(matrix, pd.DataFrame):
        return matrix.to_numpy(np.float64, na_value=np.nan)
    if isinstance(matrix, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(matrix), np.nan, matrix.data)
    return matrix if sparse.issparse(matrix) else np.asarray(matrix)


def _convert_sparse(matrix: sparse.sparray, *, copy: bool) -> sparse.csr_array:
    """Convert to canonical float64 CSR with the smallest index type."""
    if matrix.format != "csr":
        matrix = sparse.csr_array(matrix.astype(np.float64))
    index_dtype = sparse.get_index_dtype(maxval=max(matrix.nnz, *matrix.shape))
    data = matrix.data.astype(np.float64, copy=copy)
    indices = matrix.indices.astype(index_dtype, copy=copy)
    indptr = matrix.indptr.astype(index_dtype, copy=copy)
    pixels = sparse.csr_array((data, indices, indptr), shape=matrix.shape)
    pixels.sum_duplicates()
    return pixels


def _convert_dense(dense: Array) -> sparse.csr_array:
    """Equivalent to ``csr_array(dense)``, which goes through COO and is several times slower."""
    is_stored = dense != 0
    index_dtype = np.int32 if dense.size < 2**31 else np.int64
    indptr = np.concatenate([[0], is_stored.sum(axis=1).cumsum()]).astype(index_dtype)
    flat_indices = np.flatnonzero(is_stored)
    row_offsets = np.repeat(np.arange(len(dense)) * dense.shape[1], np.diff(indptr))
    columns = (flat_indices - row_offsets).astype(index_dtype)
    return sparse.csr_array((dense.ravel()[flat_indices], columns, indptr), shape=dense.shape)


def _reject_entries(pixels: sparse.csr_array, is_invalid: Array, reason: str) -> None:
    """Raise a ValueError that names the first invalid entry, if there is one."""
    if is_invalid.any():
        index = is_invalid.argmax()
        raise ValueError(
            f"{reason}: entry ({get_row_indices(pixels)[index]}, {pixels.indices[index]}) is "
            f"{pixels.data[index]:g}. A contact map holds counts or frequencies, "
            "not logarithms or correlations."
        )

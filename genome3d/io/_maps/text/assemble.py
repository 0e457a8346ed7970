"""Assembling a list of pixels, in any order and orientation, into an upper triangle."""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._data.pixels import get_row_indices, keep_entries, to_upper_triangle
from genome3d._typing import Array


def assemble_contact_map(
    first: Array,
    second: Array,
    counts: Array,
    *,
    locus_bins: Array,
    bins: pd.DataFrame,
    repeats: str | None,
) -> ContactMap:
    """Build a contact map from pixels between the distinct loci of a file.

    Parameters
    ----------
    first, second : ndarray of shape (n_pixels,)
        The indices of the two loci of each pixel.
    counts : ndarray of shape (n_pixels,)
        The value of each pixel; NaN if it is unmeasured.
    locus_bins : ndarray of shape (n_loci,)
        The row of `bins` that contains each locus.
    bins : DataFrame
        The bin table of the result.
    repeats : {"sum", "once"} or None
        As for `read_contacts`.
    """
    locus_bins = locus_bins.astype(np.int32)
    n_loci = len(locus_bins)
    if repeats != "sum" and len(np.unique(locus_bins)) < n_loci:
        # Loci in one bin are summed, but only after removing duplicate and transposed pixels.
        unique_pixels = _build_upper_triangle(first, second, counts, n_loci, repeats).tocoo()
        first = unique_pixels.row
        second = unique_pixels.col
        counts = unique_pixels.data
        repeats = "sum"
    rows = locus_bins.take(first)
    columns = locus_bins.take(second)
    upper = _build_upper_triangle(rows, columns, counts, len(bins), repeats)
    return ContactMap(upper, bins=bins, mask=_compute_bin_mask(upper))


def _build_upper_triangle(
    rows: Array, columns: Array, counts: Array, size: int, repeats: str | None
) -> sparse.csr_array:
    """Return a matrix of shape (size, size) that holds each pair once."""
    counts = counts.astype(np.float64, copy=False)
    shape = (size, size)
    if repeats == "sum":
        upper_indices = (np.minimum(rows, columns), np.maximum(rows, columns))
        return sparse.csr_array((counts, upper_indices), shape=shape)
    matrix = sparse.csr_array((counts, (rows, columns)), shape=shape)
    if matrix.nnz < len(counts):
        if repeats is None and (counts == 1).all():  # Each line is one read pair.
            return _build_upper_triangle(rows, columns, counts, size, repeats="sum")
        pixels = pd.DataFrame({"row": rows, "column": columns, "count": counts})
        is_distinct = ~pixels.duplicated().to_numpy()
        are_duplicates = bool(is_distinct.sum() == matrix.nnz)
        _report_repeats(len(counts) - matrix.nnz, repeats, are_duplicates=are_duplicates)
        if are_duplicates:
            distinct_indices = (rows[is_distinct], columns[is_distinct])
            matrix = sparse.csr_array((counts[is_distinct], distinct_indices), shape=shape)
    return matrix if (rows <= columns).all() else _merge_triangles(matrix)


def _report_repeats(n_repeats: int, repeats: str | None, *, are_duplicates: bool) -> None:
    """Warn of repeated pairs if `repeats` is None, or raise if they contradict "once"."""
    if repeats == "once" and not are_duplicates:
        raise ValueError("A pair is listed twice with different counts. Give `repeats='sum'`.")
    if repeats is None:
        if are_duplicates:
            outcome = "the same count, so each pair counts once. To sum them, give `repeats='sum'`"
        else:
            outcome = "different counts, so they were summed"
        warnings.warn(f"{n_repeats:,} line(s) repeat a pair with {outcome}.", stacklevel=2)


def _merge_triangles(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return the upper triangle of a matrix with each pair in either triangle, or equal in both."""
    matrix.eliminate_zeros()
    transposed = matrix.T.tocsr()
    is_absent = ~np.isin(_ravel_indices(transposed), _ravel_indices(matrix), assume_unique=True)
    try:
        return to_upper_triangle(matrix + keep_entries(transposed, is_absent))
    except ValueError as error:
        raise ValueError(
            f"{error} A trans block has no structure of its own. "
            "If the triangles hold separate reads, give `repeats='sum'`."
        ) from error


def _ravel_indices(matrix: sparse.csr_array) -> Array:
    """Return the flat index of each stored entry; shape (matrix.nnz,)."""
    return get_row_indices(matrix).astype(np.int64) * matrix.shape[1] + matrix.indices


def _compute_bin_mask(upper: sparse.csr_array) -> Array | None:
    """Return False for the bins that are listed only with NaN, as in balanced dumps."""
    is_nan = np.isnan(upper.data)
    if not is_nan.any():
        return None
    pixel_bins = np.stack([get_row_indices(upper), upper.indices])
    mask = np.ones(upper.shape[0], bool)
    mask[pixel_bins[:, is_nan]] = False
    mask[pixel_bins[:, ~is_nan]] = True
    return mask

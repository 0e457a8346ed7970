"""The contact map."""

from dataclasses import replace
from functools import cached_property
from types import EllipsisType
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from genome3d._data.blocks import ContactBlock
from genome3d._data.packed_pixels import PackedPixels
from genome3d._data.pair_rows import PairRows, merge_pixels
from genome3d._data.pixels import split_unmeasured, symmetrize, to_pixels, to_upper_triangle
from genome3d._data.report import PreprocessingReport
from genome3d._kernels.jit import as_read_only
from genome3d._kernels.pixels import CHROMOSOME_SPAN, NO_CUTOFF, compute_copy_factor
from genome3d._typing import Array, MatrixLike
from genome3d.bins import argsort_bins, check_bins, get_chromosome_codes, merge_bins

BinIndexer: TypeAlias = Array | list[int] | list[bool] | slice | EllipsisType

# The cached properties, which copies and pickles omit.
_CACHED_ATTRIBUTES = ("_counts", "_pairs", "pixel_rows", "pair_rows", "has_whole_counts")


class ContactMap:
    """An immutable, symmetric map of raw contact counts between genomic bins.

    Parameters
    ----------
    counts : array, sparse array or DataFrame of shape (n_bins, n_bins)
        The upper triangle, the lower one or both. NaN marks an unmeasured pair.
    lengths : sequence of int, optional
        Bins per chromosome. Without `lengths` and `bins`, the map is one chain.
    bins : DataFrame, optional
        ``chrom``, ``start`` and ``end`` of each bin, in base pairs. Further columns are kept.
    bias : array of shape (n_bins,), optional
        Divisive: the balanced map is ``counts[i, j] / (bias[i] * bias[j])``.
        NaN or 0 masks a bin.
    mask : bool array of shape (n_bins,), optional
        False masks a bin.
    cis_only : bool
        Whether the pairs between chromosomes are unmeasured.
    max_separation : int, optional
        For a banded map: only cis pairs whose starts differ by at most this many base pairs were
        measured.
    copy : bool
        False lets the map share the memory of a CSR array, which must not be used again.

    Examples
    --------
    >>> contacts = ContactMap([[0, 8, 2], [0, 0, 6], [0, 0, 0]], bias=[2, 1, 1])
    >>> np.asarray(contacts)
    array([[0., 4., 1.],
           [4., 0., 6.],
           [1., 6., 0.]])
    """

    dtype = np.dtype(np.float64)
    ndim = 2

    def __init__(
        self,
        counts: MatrixLike | PackedPixels,
        lengths: ArrayLike | None = None,
        bins: pd.DataFrame | None = None,
        bias: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        cis_only: bool = False,
        max_separation: int | None = None,
        copy: bool = True,
    ) -> None:
        self._stored: sparse.csr_array | PackedPixels
        if isinstance(counts, PackedPixels):
            self._stored = counts
            self._unmeasured = sparse.csr_array(counts.shape)
            self._stores_unmeasured_counts = False
        else:
            self._set_pixels(to_upper_triangle(to_pixels(counts, copy=copy)))
        self._bins = check_bins(bins, len(self), lengths)
        self._row_labels = counts.index if isinstance(counts, pd.DataFrame) else None
        self._cis_only = bool(cis_only) or max_separation is not None
        self._max_separation = max_separation
        self._copy_number: Array | None = None  # None stands for 1 everywhere.
        self._segment_labels: Array | None = None  # Changes value at each chain break.
        self._report = PreprocessingReport()
        self._set_scaling(bias, mask)
        self._mask_unmeasured_bins()

    @property
    def counts(self) -> sparse.csr_array:
        """Raw counts, of shape (n_bins, n_bins): the upper triangle with its diagonal."""
        return _make_read_only_view(self._counts)

    @property
    def unmeasured(self) -> sparse.csr_array:
        """An upper triangle with 1 for each individual unmeasured pair of unmasked bins."""
        return _make_read_only_view(self._drop_masked_pairs(self._unmeasured))

    @property
    def bins(self) -> pd.DataFrame:
        """A copy of the bin table."""
        return self._bins.copy()

    @property
    def row_labels(self) -> pd.Index | None:
        """The index of the DataFrame that the counts came from, or None.

        :meta private:
        """
        return self._row_labels

    @property
    def lengths(self) -> Array:
        """Bins per chromosome, of shape (n_chromosomes,)."""
        return np.unique(get_chromosome_codes(self._bins), return_counts=True)[1]

    @property
    def bias(self) -> Array | None:
        """The divisive bias, of shape (n_bins,) with NaN for masked bins; None if there is none."""
        return None if self._bias is None else as_read_only(self.exposure)

    @property
    def mask(self) -> Array:
        """True for the bins in use, of shape (n_bins,)."""
        return as_read_only(self._mask)

    @property
    def exposure(self) -> Array:
        """The bias, or 1 if the map has none, of shape (n_bins,) with NaN for masked bins."""
        return np.where(self._mask, 1.0 if self._bias is None else self._bias, np.nan)

    @property
    def copy_number(self) -> Array:
        """Copy numbers relative to most of the genome, of shape (n_bins,): a male's X has 0.5."""
        if self._copy_number is None:
            return np.ones(len(self))
        return as_read_only(self._copy_number)

    @property
    def breaks(self) -> Array:
        """True where the chain is cut after a bin within its chromosome, of shape (n_bins,)."""
        breaks = np.zeros(len(self), bool)
        if self._segment_labels is not None:
            order = argsort_bins(self._bins)
            is_cis = np.diff(get_chromosome_codes(self._bins)[order]) == 0
            breaks[order[:-1]] = is_cis & (np.diff(self._segment_labels[order]) != 0)
        return breaks

    @property
    def findings(self) -> PreprocessingReport:
        """The report of what `prepare` detected and applied."""
        return self._report

    @property
    def cis_only(self) -> bool:
        """Whether the pairs between chromosomes are unmeasured."""
        return self._cis_only

    @property
    def max_separation(self) -> int | None:
        """The width of the measured band in base pairs, or None."""
        return self._max_separation

    @property
    def shape(self) -> tuple[int, int]:
        """The shape (n_bins, n_bins)."""
        return self._stored.shape

    @cached_property
    def has_whole_counts(self) -> bool:
        """Whether all counts are integers, as read counts are and normalized values are not."""

        def is_integral(first_row: int, block: sparse.csr_array) -> bool:
            return (block.data == np.rint(block.data)).all()

        return self._is_packed or all(self.pixel_rows.map_blocks(is_integral))

    @cached_property
    def pixel_rows(self) -> PairRows:
        """The entries of `counts`, for passes that need no copy of them.

        :meta private:
        """
        return PairRows(self._stored, self._unmeasured, include_diagonal=True)

    @cached_property
    def pair_rows(self) -> PairRows:
        """The entries of `pairs`, for passes that need no copy of them.

        :meta private:
        """
        return PairRows(
            self._stored,
            self._unmeasured,
            mask=self._mask,
            band=self._compute_band(),
            copy_number=self._copy_number,
        )

    def diagonal(self) -> Array:
        """Return the counts within each bin.

        Returns
        -------
        ndarray of shape (n_bins,)
            Raw counts.
        """
        indices = np.arange(len(self))
        return self.pixel_rows.look_up(indices, indices)

    def require_reads(self, purpose: str) -> None:
        """Check that the map holds read counts.

        Parameters
        ----------
        purpose : str
            The operation that needs them, as the subject of the error message.

        Raises
        ------
        ValueError
            If a value is not an integer.
        """
        if not self.has_whole_counts:
            raise ValueError(f"{purpose} needs raw counts, but this map has non-integer values.")

    def pairs(self) -> sparse.csr_array:
        """Return the counts that a model fits: measured, off the diagonal, between unmasked bins.

        Returns
        -------
        csr_array of shape (n_bins, n_bins)
            A read-only upper triangle. A cis count is multiplied by the larger copy number of its
            two bins.
        """
        return _make_read_only_view(self._pairs)

    def coverage(self) -> Array:
        """Return each bin's sum of `pairs`.

        Returns
        -------
        ndarray of shape (n_bins,)
            In the unit of the counts; 0 for masked bins.
        """
        return self.pair_rows.coverage

    def frequencies(self) -> Array:
        """Return the balanced value of each entry of `pairs`.

        Returns
        -------
        ndarray of shape (nnz,)
            ``count / (bias[i] * bias[j])``, in the order of ``pairs().data``.
        """
        pairs = self.pairs()
        exposure = self.exposure
        row_exposure = np.repeat(exposure, np.diff(pairs.indptr))
        return pairs.data / (row_exposure * exposure.take(pairs.indices))

    def with_scaling(self, bias: ArrayLike | None, mask: ArrayLike | None = None) -> Self:
        """Return the same counts with another bias. Masked bins stay masked.

        Parameters
        ----------
        bias : array of shape (n_bins,) or None
            Divisive. NaN or 0 masks a bin, and None removes the bias.
        mask : bool array of shape (n_bins,), optional
            False masks a further bin.

        Returns
        -------
        ContactMap
        """
        result = self._copy()
        result._set_scaling(bias, mask)
        result._mask &= self._mask
        if np.array_equal(result._mask, self._mask):
            result._share_caches(self)
        return result

    def with_copy_number(self, copy_number: ArrayLike | None) -> Self:
        """Return the same counts with other copy numbers.

        Parameters
        ----------
        copy_number : array of shape (n_bins,) or None
            Relative to most of the genome, which has 1. 0 masks a bin; None is 1 everywhere.

        Returns
        -------
        ContactMap
        """
        values = np.ones(len(self)) if copy_number is None else np.array(copy_number, np.float64)
        if values.shape != (len(self),):
            raise ValueError(
                f"`copy_number` has shape {values.shape}, but the map has {len(self)} bins."
            )
        is_valid = np.isfinite(values) & (values >= 0)
        if not is_valid.all():
            raise ValueError(
                f"`copy_number` must be finite and non-negative, not {values[~is_valid][0]:g}."
            )
        if np.array_equal(values, self.copy_number):
            return self
        result = self._copy()
        result._copy_number = None if (values == 1).all() else values
        result._mask = self._mask & (values > 0)
        return result

    def with_band(self, max_separation: int | None) -> Self:
        """Return the same counts as a cis-only map, measured up to `max_separation` base pairs.

        :meta private:
        """
        result = self._copy()
        result._cis_only = True
        result._max_separation = max_separation
        return result

    def with_breaks(self, breaks: ArrayLike) -> Self:
        """Return the same map with other chain breaks.

        Parameters
        ----------
        breaks : bool array of shape (n_bins,)
            True cuts the chain after a bin.

        Returns
        -------
        ContactMap
        """
        order = argsort_bins(self._bins)
        sorted_breaks = np.asarray(breaks, bool)[order]
        result = self._copy()
        result._share_caches(self)
        result._segment_labels = (np.cumsum(sorted_breaks) - sorted_breaks)[np.argsort(order)]
        return result

    def with_row_labels(self, row_labels: pd.Index | None) -> Self:
        """Return the same map with other `row_labels`, of shape (n_bins,).

        :meta private:
        """
        result = self._copy()
        result._share_caches(self)
        result._row_labels = row_labels
        return result

    def without_pairs(self, marks: sparse.csr_array) -> Self:
        """Return the map with further pairs marked as unmeasured.

        Parameters
        ----------
        marks : csr_array of shape (n_bins, n_bins)
            An upper triangle that is positive at the pairs to mark.

        Returns
        -------
        ContactMap
        """
        result = self._copy()
        _, result._unmeasured = split_unmeasured((self._unmeasured + marks) * np.nan)
        result._stores_unmeasured_counts = True
        return result

    def noting(self, **findings: Any) -> Self:
        """Return the same map with fields of its report replaced.

        Parameters
        ----------
        **findings
            New values of fields of `findings`, by name.

        Returns
        -------
        ContactMap
        """
        result = self._copy()
        result._share_caches(self)
        result._report = replace(self._report, **findings)
        return result

    def with_counts(self, counts: MatrixLike) -> Self:
        """Return other counts on the same bins, with the same pairs measured.

        Parameters
        ----------
        counts : array, sparse array or DataFrame of shape (n_bins, n_bins)
            As for the constructor.

        Returns
        -------
        ContactMap
        """
        upper = to_upper_triangle(to_pixels(counts))
        if upper.shape != self.shape:
            raise ValueError(f"counts has shape {upper.shape}, but the map has shape {self.shape}.")
        result = self._copy()
        result._set_pixels(upper + self._unmeasured * np.nan)
        result._report = replace(self._report, overview=None)
        return result

    def select(self, rows: ArrayLike) -> Self:
        """Return the map among a subset of the bins.

        Parameters
        ----------
        rows : int array of shape (n_selected,), or bool array of shape (n_bins,)
            The indices of the bins, in any order, or a mask.

        Returns
        -------
        ContactMap of shape (n_selected, n_selected)
        """
        all_indices = np.arange(len(self))
        indices = all_indices[np.asarray(rows)]
        if np.array_equal(indices, all_indices):
            return self
        result = self._copy()
        result._bins = self._bins.take(indices).reset_index(drop=True)
        result._row_labels = _take_optional(self._row_labels, indices)
        result._mask = self._mask[indices]
        result._bias = _take_optional(self._bias, indices)
        result._copy_number = _take_optional(self._copy_number, indices)
        result._segment_labels = _take_optional(self._segment_labels, indices)
        stored = self.pixel_rows.to_csr() if self._is_packed else self._stored
        result._stored = _take_submatrix(stored, indices)
        result._unmeasured = _take_submatrix(self._unmeasured, indices)
        return result

    def without_counts(self) -> Self:
        """Return the same bins, with the same pairs measured and all counts zero.

        Returns
        -------
        ContactMap
        """
        result = self._copy()
        result._stored = sparse.csr_array(self.shape)
        return result

    def merge(self, groups: ArrayLike) -> Self:
        """Sum the counts over groups of bins, skipping masked bins.

        Biases are summed. A partly measured pixel is divided by its measured fraction.

        Parameters
        ----------
        groups : int array of shape (n_bins,)
            The label 0, 1, ..., n_groups - 1 of each bin.

        Returns
        -------
        ContactMap of shape (n_groups, n_groups)
        """
        groups = np.asarray(groups)
        first_bins = np.unique(groups, return_index=True)[1]
        exposure = np.nan_to_num(self.exposure)
        group_exposure = np.bincount(groups, exposure).astype(np.float64)
        result = self._copy()
        result._bins = merge_bins(self._bins, groups)
        result._row_labels = _take_optional(self._row_labels, first_bins)
        result._mask = group_exposure > 0
        result._bias = None if self._bias is None and self._mask.all() else group_exposure
        result._segment_labels = _take_optional(self._segment_labels, first_bins)
        if self._copy_number is not None:
            weighted_sums = np.bincount(groups, exposure * self._copy_number)
            result._copy_number = np.divide(
                weighted_sums, group_exposure, out=np.ones(len(first_bins)), where=result._mask
            )
        if self._max_separation is not None:
            offsets = self._bins["start"].to_numpy() - result._bins["start"].to_numpy()[groups]
            result._max_separation = self._max_separation - int(offsets.max())
        result._stored, result._unmeasured = merge_pixels(
            self.pixel_rows, self._unmeasured, groups, exposure
        )
        result._stores_unmeasured_counts = False
        return result

    def block(self, rows: BinIndexer = ..., columns: BinIndexer = ...) -> ContactBlock:
        """Return the contacts of one subset of the bins with another.

        Parameters
        ----------
        rows, columns : int array, bool array of shape (n_bins,), or slice
            The bins of each axis; all by default.

        Returns
        -------
        ContactBlock of shape (n_rows, n_columns)
            The input of `transform` and `score`. `np.asarray` returns its balanced values.
        """
        row_indices = np.arange(len(self))[rows]
        column_indices = np.arange(len(self))[columns]
        positions, cutoff = self._compute_band()
        counts = self._counts
        if self._copy_number is not None:
            counts = PairRows(
                counts,
                band=(positions, NO_CUTOFF),
                copy_number=self._copy_number,
                include_diagonal=True,
            ).to_csr()
        column_of_bin = np.full(len(self), -1)
        column_of_bin[column_indices] = np.arange(len(column_indices))
        return ContactBlock(
            pixels=symmetrize(counts + self._unmeasured * np.nan)[row_indices][:, column_indices],
            row_bias=self.exposure[row_indices],
            column_bias=self.exposure[column_indices],
            is_balanced=self._bias is not None,
            self_columns=column_of_bin[row_indices],
            column_positions=positions[column_indices],
            min_positions=positions[row_indices] - cutoff,
            max_positions=positions[row_indices] + cutoff,
            row_bins=self._bins.take(row_indices),
            row_labels=_take_optional(self._row_labels, row_indices),
        )

    def partner_sums(self, values: Array) -> Array:
        """For each bin, sum `values` over the other unmasked bins that it was measured with.

        Parameters
        ----------
        values : ndarray of shape (n_bins,)
            One value per bin.

        Returns
        -------
        ndarray of shape (n_bins,)
            In the unit of `values`.
        """
        values = np.where(self._mask, values, 0)
        order = argsort_bins(self._bins)
        positions, cutoff = self._compute_band()
        prefix_sums = np.append(0, np.cumsum(values[order]))
        band_start = np.searchsorted(positions[order], positions - cutoff)
        band_end = np.searchsorted(positions[order], positions + cutoff, side="right")
        band_sums = prefix_sums[band_end] - prefix_sums[band_start] - values
        return band_sums - self.sum_unmeasured(values)

    def sum_unmeasured(self, values: Array) -> Array:
        """For each bin, sum `values`, of shape (n_bins,), over its partners in `unmeasured`.

        :meta private:
        """
        if not self._unmeasured.nnz:
            return np.zeros(len(self))
        pairs = PairRows(self._unmeasured, mask=self._mask, band=self._compute_band())
        return pairs.sum_rows(values)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        """Return the symmetric balanced matrix, with NaN for the unmeasured pairs."""
        return np.asarray(self.block(), dtype)

    def __getitem__(self, key: BinIndexer | tuple[BinIndexer, ...]) -> Self | ContactBlock:
        """Index as scikit-learn's splitters do: a map if rows equal columns, otherwise a block."""
        keys = key if isinstance(key, tuple) else (key,)
        indices = np.arange(len(self))
        rows = indices[keys[0]].ravel()
        columns = indices[keys[1]].ravel() if len(keys) > 1 else indices
        return self.select(rows) if np.array_equal(rows, columns) else self.block(rows, columns)

    def __repr__(self) -> str:
        suffix = "" if self._bias is None else ", balanced"
        return (
            f"ContactMap({len(self):,} bins, {len(self.lengths)} chromosome(s), "
            f"total {self.pixel_rows.coverage.sum() / 2:,.0f}{suffix})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CACHED_ATTRIBUTES}

    def _copy(self) -> Self:
        """Return a shallow copy without the cached properties."""
        result = object.__new__(type(self))
        vars(result).update(self.__getstate__())
        return result

    def _share_caches(self, source: "ContactMap") -> None:
        """Reuse the cached properties of a map with the same counts and valid pairs."""
        for name in _CACHED_ATTRIBUTES:
            if name in vars(source):
                vars(self)[name] = vars(source)[name]

    @property
    def _is_packed(self) -> bool:
        return isinstance(self._stored, PackedPixels)

    @cached_property
    def _counts(self) -> sparse.csr_array:
        needs_copy = self._is_packed or self._stores_unmeasured_counts
        return self.pixel_rows.to_csr() if needs_copy else self._stored

    @cached_property
    def _pairs(self) -> sparse.csr_array:
        if self._copy_number is None and self.pair_rows.nnz == self._stored.indptr[-1]:
            return self._counts
        return self.pair_rows.to_csr()

    def _set_pixels(self, upper: sparse.csr_array) -> None:
        upper.sum_duplicates()
        self._stored, self._unmeasured = split_unmeasured(upper)
        # `without_pairs` avoids a copy by leaving the counts of unmeasured pairs in `_stored`.
        self._stores_unmeasured_counts = False

    def _set_scaling(self, bias: ArrayLike | None, mask: ArrayLike | None) -> None:
        self._bias = None if bias is None else np.array(bias, np.float64)
        self._mask = np.ones(len(self), bool) if mask is None else np.array(mask, bool)
        for name, values in (("bias", self._bias), ("mask", self._mask)):
            if values is not None and values.shape != (len(self),):
                raise ValueError(f"{name} has shape {values.shape}; there are {len(self)} bins.")
        if self._bias is not None:
            if (self._bias < 0).any() or np.isinf(self._bias).any():
                raise ValueError("bias has negative or infinite values.")
            self._mask &= self._bias > 0

    def _mask_unmeasured_bins(self) -> None:
        """Store a row of NaN as one masked bin instead of n_bins unmeasured pairs."""
        if self._unmeasured.nnz:
            self._mask &= PairRows(self._unmeasured).partner_counts < len(self) - 1
            self._unmeasured = self._drop_masked_pairs(self._unmeasured)

    def _compute_band(self) -> tuple[Array, int]:
        """Return the band positions, and the cutoff within which pairs were measured."""
        positions, cutoff = compute_band_positions(self._bins, self._max_separation)
        return positions, cutoff if self._cis_only else NO_CUTOFF

    def _drop_masked_pairs(self, upper: sparse.csr_array) -> sparse.csr_array:
        """Drop the entries that have a masked bin or lie outside the band."""
        if not upper.nnz:
            return upper
        return PairRows(upper, mask=self._mask, band=self._compute_band()).to_csr()


def as_contact_map(matrix: ContactMap | MatrixLike) -> ContactMap:
    """Return a `ContactMap` unchanged, and wrap a bare matrix as a map of one chain."""
    return matrix if isinstance(matrix, ContactMap) else ContactMap(matrix)


def compute_copy_factors(
    copy_number: Array, chromosome_codes: Array, first_bins: Array, second_bins: Array
) -> Array:
    """Return the factors that `ContactMap.pairs` applies; the bin indices broadcast."""
    is_cis = chromosome_codes[first_bins] == chromosome_codes[second_bins]
    return compute_copy_factor(copy_number[first_bins], copy_number[second_bins], is_cis)


def compute_band_positions(bins: pd.DataFrame, max_separation: int | None) -> tuple[Array, int]:
    """Map the bins to one integer axis on which chromosomes are far apart.

    Returns the positions, of shape (n_bins,), and a cutoff in base pairs. A cis-only map measured
    exactly the pairs whose positions differ by at most the cutoff.
    """
    positions = get_chromosome_codes(bins) * 2 * CHROMOSOME_SPAN + bins["start"].to_numpy()
    return positions, CHROMOSOME_SPAN if max_separation is None else max_separation


def _take_optional(values: Array | None, indices: Array) -> Array | None:
    return None if values is None else values[indices]


def _take_submatrix(upper: sparse.csr_array, indices: Array) -> sparse.csr_array:
    """Return the upper triangle among the bins `indices`, which may be in any order."""
    if (np.diff(indices) > 0).all():
        return upper[indices][:, indices]
    return sparse.triu(symmetrize(upper)[indices][:, indices], format="csr")


def _make_read_only_view(pixels: sparse.csr_array) -> sparse.csr_array:
    pixels.sum_duplicates()  # SciPy would otherwise try to sort the read-only view in place.
    view = sparse.csr_array(
        (as_read_only(pixels.data), as_read_only(pixels.indices), as_read_only(pixels.indptr)),
        shape=pixels.shape,
    )
    view.has_canonical_format = True
    return view

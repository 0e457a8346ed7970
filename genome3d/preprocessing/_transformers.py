"""scikit-learn transformers over the preprocessing functions."""

import warnings
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from genome3d._data.blocks import ContactBlock
from genome3d._data.contacts import ContactMap
from genome3d._data.pixels import keep_entries, make_indicator
from genome3d._typing import Array
from genome3d.bins import group_consecutive_bins
from genome3d.preprocessing._balancing import compute_balancing
from genome3d.preprocessing._base import ContactTransformer, Normalizer
from genome3d.preprocessing._filter import compute_bin_filter
from genome3d.preprocessing._hicnorm import extract_log_features, fit_bias_regression


@dataclass(eq=False, repr=False)
class _MatrixBalancer(Normalizer):
    """A wrapper of `compute_balancing` for the method `_method`."""

    max_iter: int = 3000
    tol: float = 1e-6

    _method: ClassVar[str]

    def _fit_map(self, contacts: ContactMap) -> None:
        self._validate_number("max_iter", 1)
        self._validate_number("tol", 0.0)
        result = compute_balancing(contacts, self._method, max_iter=self.max_iter, tol=self.tol)
        self._result = result
        self.bias_ = result.bias
        self.n_iter_ = result.n_iter
        self.converged_ = result.converged
        if not result.converged:
            warnings.warn(
                f"{type(self).__name__} did not converge in max_iter={self.max_iter} iterations: "
                f"the largest relative error of a row sum is {result.max_error:.2g}, above "
                f"tol={self.tol:g}. Low-coverage bins are the most common cause: mask them with "
                "FilterBins, or use a coarser resolution.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _estimate_row_bias(self, block: ContactBlock) -> Array:
        return self._result.estimate_row_bias(block)


@dataclass(eq=False, repr=False)
class ICE(_MatrixBalancer):
    """Iterative correction (Imakaev et al. 2012): equal row sums, with the total preserved.

    Parameters
    ----------
    max_iter : int
        The maximum number of iterations.
    tol : float
        The largest relative error of a row sum.

    Attributes
    ----------
    bias_ : ndarray of shape (n_bins,)
        Divisive; NaN for masked and empty bins.
    n_iter_ : int
        The number of iterations run.
    converged_ : bool
        Whether `tol` was reached.

    Examples
    --------
    >>> balanced = ICE().fit_transform([[0, 8, 2], [8, 0, 5], [2, 5, 0]])
    >>> np.asarray(balanced).sum(axis=0).round(3)
    array([10., 10., 10.])
    """

    _method: ClassVar = "ice"


@dataclass(eq=False, repr=False)
class SCN(_MatrixBalancer):
    """Sequential component normalization (Cournac et al. 2012): rows of Euclidean norm 1.

    Parameters
    ----------
    max_iter : int
        The maximum number of iterations.
    tol : float
        The largest error of a squared row norm.

    Attributes
    ----------
    bias_ : ndarray of shape (n_bins,)
        Divisive; NaN for masked and empty bins.
    n_iter_ : int
        The number of iterations run.
    converged_ : bool
        Whether `tol` was reached.

    Examples
    --------
    >>> balanced = SCN().fit_transform([[0, 8, 2], [8, 0, 5], [2, 5, 0]])
    >>> np.linalg.norm(np.asarray(balanced), axis=0).round(3)
    array([1., 1., 1.])
    """

    _method: ClassVar = "scn"


@dataclass(eq=False, repr=False)
class HiCNorm(Normalizer):
    """The bin-level form of Yaffe and Tanay's normalization (Hu et al. 2012).

    A Poisson regression over all measured pairs, with
    ``log E[c] = b0 + b1 log(len_i len_j) + b2 log(gc_i gc_j) + log(map_i map_j)``.
    It needs a `ContactMap` whose bin table has the three columns. A bin where one of them is 0
    or NaN is masked.

    Parameters
    ----------
    length, gc, mappability : str
        The names of the columns, matched without case.

    Attributes
    ----------
    coef_ : ndarray of shape (2,)
        b1 and b2.
    bias_ : ndarray of shape (n_bins,)
        Divisive, with a geometric mean of 1.
    """

    length: str = "length"
    gc: str = "gc"
    mappability: str = "mappability"

    def _fit_map(self, contacts: ContactMap) -> None:
        self._regression = fit_bias_regression(contacts, self._extract_features(contacts.bins))
        self.coef_ = self._regression.coefficients
        self.bias_ = self._regression.bias

    def _estimate_row_bias(self, block: ContactBlock) -> Array:
        if (block.self_columns >= 0).all():
            return self.bias_[block.self_columns]
        return self._regression.predict_bias(self._extract_features(block.row_bins))

    def _extract_features(self, bins: pd.DataFrame | None) -> Array:
        return extract_log_features(bins, [self.length, self.gc, self.mappability])


@dataclass(eq=False, repr=False)
class FilterBins(ContactTransformer):
    """Mask low-coverage bins. They keep their rows, and get no coordinates.

    Parameters
    ----------
    min_nonzero : int or "auto"
        The minimum number of other bins that a bin has contacts with. "auto" is 10, or half the
        median if that is less.
    mad_max : float or None
        Mask a bin whose log coverage is more than this many median absolute deviations below its
        chromosome's median, if it also has under half of that median. In addition, mask a bin
        with under a tenth of the map's median coverage. None applies only the second rule, and 0
        disables both.

    Attributes
    ----------
    mask_ : bool ndarray of shape (n_bins,)
        True for the bins that are kept.

    Examples
    --------
    >>> counts = np.full((5, 5), 100.0)
    >>> counts[2] = counts[:, 2] = 1
    >>> FilterBins().fit(counts).mask_
    array([ True,  True, False,  True,  True])
    """

    min_nonzero: int | str = "auto"
    mad_max: float | None = 5.0

    def _fit_map(self, contacts: ContactMap) -> None:
        self._validate_number("min_nonzero", 0, allow_auto=True)
        if self.mad_max is not None:
            self._validate_number("mad_max", 0.0)
        self._filter = compute_bin_filter(
            contacts, min_nonzero=self.min_nonzero, mad_max=self.mad_max
        )
        self.mask_ = self._filter.mask

    def _transform_map(self, contacts: ContactMap) -> ContactMap:
        return contacts.with_scaling(contacts.bias, self.mask_)

    def _transform_block(self, block: ContactBlock) -> ContactBlock:
        return self._filter.apply_to_block(block)


@dataclass(eq=False, repr=False)
class Coarsen(ContactTransformer):
    """Sum the counts of every `factor` consecutive bins within each chromosome.

    Masked bins are skipped, and biases are summed. Further columns of the bin table are averaged,
    except ``length``, which is summed. In a block of rows, only the columns are merged.

    Parameters
    ----------
    factor : int
        The number of bins per coarse bin.

    Attributes
    ----------
    groups_ : int ndarray of shape (n_bins,)
        The coarse bin of each bin.

    Examples
    --------
    >>> Coarsen(2).fit_transform(np.ones((4, 4))).counts.toarray()
    array([[3., 4.],
           [0., 3.]])
    """

    factor: int = 2

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name each coarse bin after its first bin.

        Parameters
        ----------
        input_features : array of str of shape (n_bins,), optional
            The names of the fitted bins. By default those seen in `fit`, or "x0", "x1", ...

        Returns
        -------
        object ndarray of shape (n_coarse_bins,)
        """
        return self._validate_feature_names(input_features)[self._first_bins]

    def _fit_map(self, contacts: ContactMap) -> None:
        self._validate_number("factor", 1)
        self.groups_ = group_consecutive_bins(contacts.bins, self.factor)
        self._first_bins = np.unique(self.groups_, return_index=True)[1]

    def _transform_map(self, contacts: ContactMap) -> ContactMap:
        return contacts.merge(self.groups_)

    def _transform_block(self, block: ContactBlock) -> ContactBlock:
        n_columns = len(self.groups_)
        unmasked_columns = np.flatnonzero(~np.isnan(block.column_bias))
        membership = make_indicator(
            unmasked_columns, self.groups_[unmasked_columns], (n_columns, len(self._first_bins))
        )
        unmeasured = keep_entries(block.pixels, np.isnan(block.pixels.data))
        summed_bias = np.nan_to_num(block.column_bias) @ membership
        is_balanced = block.is_balanced or len(unmasked_columns) < n_columns
        # A merged map without a bias has an exposure of 1 per coarse bin.
        exposure_unit = 1 if is_balanced else self.factor
        column_bias = summed_bias if is_balanced else 1.0
        return replace(
            block,
            pixels=(block.pairs() + unmeasured) @ membership,
            row_bias=block.row_bias / exposure_unit,
            column_bias=np.where(summed_bias > 0, column_bias, np.nan),
            is_balanced=is_balanced,
            self_columns=np.where(block.self_columns >= 0, self.groups_[block.self_columns], -1),
            column_positions=block.column_positions[self._first_bins],
        )

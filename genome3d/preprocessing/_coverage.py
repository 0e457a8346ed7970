"""Coverage profiles of a genome, and their correction for GC content and similar biases."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.linalg import eigsh

from genome3d._typing import Array
from genome3d.preprocessing._windows import Windows, fit_trans_bias

# The largest separation of a short-range pair, in windows.
_MAX_SHORT_RANGE = 2
# With fewer reads in its median window, a profile is too discrete for its noise to be estimated.
_MIN_MEDIAN_READS = 8
# Coverage is clipped from below at its median divided by this.
_MAX_COVERAGE_RATIO = 100
# Observed/expected trans counts are clipped at this value.
_MAX_TRANS_ENRICHMENT = 20
# The number of compartment eigenvectors.
_COMPARTMENT_COUNT = 3
# The tolerance of those eigenvectors.
_EIGENVECTOR_TOL = 1e-3
# The width in windows of the moving average before a regression. The shot noise of a covariate
# would otherwise shrink its coefficient, and leave a part of the bias uncorrected.
_SMOOTHING_WIDTH = 5
# Iterations of reweighted least squares for a regression.
_IRLS_ITERATIONS = 8
# Added to the absolute residuals, in log coverage, to bound the weights.
_IRLS_EPSILON = 0.02


@dataclass(frozen=True, eq=False)
class CoverageProfiles:
    """Log coverage per base pair of each window.

    A copy number c multiplies all three profiles by c. A bias b of the library multiplies `trans`
    by b and `short_range` by b squared.

    Attributes
    ----------
    total, short_range, trans : ndarray of shape (n_windows,)
        From all contacts, from those with nearby windows, and from those between chromosomes.
    compartments : ndarray of shape (n_windows, n_eigenvectors)
        The leading eigenvectors of the observed/expected trans counts. They follow the GC content,
        and do not depend on the copy number.
    has_short_range_reads : bool
        Whether `short_range` has enough reads to stand in for `total`.
    """

    total: Array
    short_range: Array
    trans: Array
    compartments: Array
    has_short_range_reads: bool

    @property
    def log_bias(self) -> Array:
        """The log of b, up to the effects of structure. The copy number cancels in it."""
        return self.short_range - self.trans


def compute_profiles(windows: Windows, count_unit: float) -> CoverageProfiles | None:
    """Return the profiles, or None without enough trans reads, each of value `count_unit`."""
    is_trans = windows.chains[:, None] != windows.chains
    trans_counts = windows.counts * is_trans
    coverage = np.array(
        [windows.counts.sum(axis=1), _sum_short_range(windows), trans_counts.sum(axis=1)]
    )
    median_coverage = np.median(coverage, axis=1, keepdims=True)
    _, has_short_range_reads, has_trans_reads = median_coverage >= _MIN_MEDIAN_READS * count_unit
    if not has_trans_reads:
        return None
    min_coverage = np.maximum(median_coverage / _MAX_COVERAGE_RATIO, count_unit / 2)
    total, short_range, trans = np.maximum(coverage, min_coverage)
    n_chains = windows.chains[-1] + 1
    trans_bias = fit_trans_bias(trans, windows.chains, ~np.eye(n_chains, dtype=bool))
    return CoverageProfiles(
        total=np.log(total / windows.covered_lengths),
        short_range=np.log(short_range / windows.covered_lengths),
        trans=np.log(trans_bias / windows.covered_lengths),
        compartments=_compute_compartments(trans_counts, is_trans, trans_bias),
        has_short_range_reads=bool(has_short_range_reads.item()),
    )


def center_within_groups(values: Array, groups: Array) -> Array:
    """Subtract each group's median from `values`, of shape (n,) or (n, k)."""
    medians = pd.DataFrame(values).groupby(groups).transform("median").to_numpy()
    return values - medians.reshape(values.shape)


def regress_out(values: Array, covariates: Array, groups: Array) -> Array:
    """Subtract the least-absolute-deviations fit of `covariates`, of shape (n_windows, k).

    Differences between `groups` do not affect the coefficients.
    """
    centered = center_within_groups(np.column_stack([values, covariates]), groups)
    smoothed = pd.DataFrame(centered).rolling(_SMOOTHING_WIDTH, min_periods=1).mean().to_numpy()
    target = smoothed[:, 0]
    design = np.column_stack([smoothed[:, 1:], np.ones(len(values))])
    weights = np.ones(len(values))
    for _ in range(_IRLS_ITERATIONS):
        coefficients = np.linalg.lstsq(design * weights[:, None], target * weights, rcond=None)[0]
        weights = (np.abs(target - design @ coefficients) + _IRLS_EPSILON) ** -0.5
    return values - covariates @ coefficients[:-1]


def _sum_short_range(windows: Windows) -> Array:
    """Return each window's counts with the nearby windows on both sides: shape (n_windows,).

    At the end of a chromosome, the count of the one side is doubled.
    """
    sums = np.zeros(len(windows))
    for offset in range(1, _MAX_SHORT_RANGE + 1):
        is_cis = windows.chains[offset:] == windows.chains[:-offset]
        counts = windows.counts.diagonal(offset) * is_cis
        side_sums = np.pad(counts, (offset, 0)) + np.pad(counts, (0, offset))
        has_both_sides = np.pad(is_cis, (offset, 0)) & np.pad(is_cis, (0, offset))
        sums += side_sums * np.where(has_both_sides, 1, 2)
    return sums


def _compute_compartments(trans_counts: Array, is_trans: Array, trans_bias: Array) -> Array:
    """Return `CoverageProfiles.compartments`, overwriting `trans_counts`."""
    residuals = trans_counts
    residuals /= trans_bias
    residuals /= trans_bias[:, None]
    np.minimum(residuals, _MAX_TRANS_ENRICHMENT, out=residuals)
    residuals -= is_trans
    weights = np.sqrt(trans_bias)
    residuals *= weights
    residuals *= weights[:, None]
    _, eigenvectors = eigsh(
        residuals, k=_COMPARTMENT_COUNT, which="LA", v0=weights, tol=_EIGENVECTOR_TOL
    )
    return eigenvectors / weights[:, None]

"""Confidence intervals of positive measurements, from the refits that a structure stores."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from genome3d._typing import Array
from genome3d.analysis._model_error import TRANS_STRATUM, get_strata, sample_stratified_pairs
from genome3d.analysis._sources import DistanceSource

# Maps a source to positive values of shape (n,), with NaN where they are undefined.
Statistic: TypeAlias = Callable[[DistanceSource], Array]

CONFIDENCE_LEVEL = 0.95
# The weight, in libraries, of the pooled between-library variance against a value's own.
_PRIOR_LIBRARY_COUNT = 2
_QUANTILE_TABLE_SIZE = 257  # Linear interpolation then has a relative error below 0.0001.
_TINY = 1e-30  # Avoids division by zero.


class _LogDeviations(NamedTuple):
    """The squared log ratios of the refits to the estimate, summed; each of shape (n,)."""

    resample_sums: Array
    resample_counts: Array
    library_sums: Array
    library_counts: Array


class IntervalConstants(NamedTuple):
    """What `compute_distance_intervals` needs besides the distances in the refits."""

    resample_count: int
    prior_library_count: int
    student_quantiles: Array  # At evenly spaced reciprocals of the degrees of freedom, 0 to 1.
    pooled_variances: Array  # By stratum.
    model_variances: Array  # By stratum.


def describe_intervals(source: DistanceSource) -> dict[str, str]:
    """Return the entry ``intervals`` of a table's attrs, or nothing without refits."""
    if next(source.iterate_replicates(), None) is None:
        return {}
    resample_count = _count_resamples(source)
    library_count = len(source.structure.replicates) - resample_count
    description = f"{CONFIDENCE_LEVEL:.0%} confidence, from {resample_count} resamples of the reads"
    if library_count:
        return {"intervals": f"{description} and {library_count} replicate(s)"}
    return {"intervals": f"{description}; without the variation between libraries"}


def compute_track_intervals(
    source: DistanceSource,
    name: str,
    estimate: Array,
    statistic: Statistic,
    stratum: int = TRANS_STRATUM,
) -> dict[str, Array]:
    """Return the columns ``<name>_ci_low`` and ``<name>_ci_high``, or nothing without refits.

    The track is given the model error of one distance in `stratum`, by default the most distant.
    That is an upper bound for an average of such distances, whose errors are correlated.
    """
    if not describe_intervals(source):
        return {}
    deviations = _sum_log_deviations(source, estimate, statistic)
    pooled_variance = _divide(deviations.library_sums.sum(), deviations.library_counts.sum())
    model_variance = _get_model_variances(source)[stratum]
    low, high = _compute_bounds(estimate, deviations, pooled_variance, model_variance)
    return {f"{name}_ci_low": low, f"{name}_ci_high": high}


def compute_distance_intervals(
    source: DistanceSource, rows: Array, columns: Array
) -> dict[str, Array]:
    """Return the columns ``ci_low`` and ``ci_high`` of RMS distances, or nothing without refits."""
    if not describe_intervals(source):
        return {}
    estimate = source.compute_distances(rows, columns)
    deviations = _sum_log_deviations(
        source, estimate, lambda refit: refit.compute_distances(rows, columns)
    )
    strata = get_strata(source.bins, rows, columns)
    pooled_variance = np.zeros(len(rows))
    if deviations.library_counts.any():
        pooled_variance = _pool_library_variance(source, strata)
    model_variance = _get_model_variances(source)[strata]
    low, high = _compute_bounds(estimate, deviations, pooled_variance, model_variance)
    return {"ci_low": low, "ci_high": high}


def _get_model_variances(source: DistanceSource) -> Array:
    """Return the squared errors of `ModelErrorEstimator`, which are 0 for a single structure."""
    return np.square(source.structure.metadata.get("model_errors", np.zeros(TRANS_STRATUM + 1)))


def tabulate_interval_constants(source: DistanceSource) -> IntervalConstants:
    """Return the constants with which the interactive page computes the same intervals."""
    resample_count = _count_resamples(source)
    strata = np.arange(TRANS_STRATUM + 1)
    has_libraries = resample_count < len(source.structure.replicates)
    return IntervalConstants(
        resample_count,
        _PRIOR_LIBRARY_COUNT,
        stdtrit(1 / np.linspace(_TINY, 1, _QUANTILE_TABLE_SIZE), (1 + CONFIDENCE_LEVEL) / 2),
        _pool_library_variance(source, strata) if has_libraries else np.zeros(len(strata)),
        _get_model_variances(source),
    )


def _count_resamples(source: DistanceSource) -> int:
    """Return the number of leading refits that are of resampled reads, and not of libraries."""
    return len(source.structure.replicates) - source.structure.metadata.get("n_libraries", 0)


def _sum_log_deviations(
    source: DistanceSource, estimate: Array, statistic: Statistic
) -> _LogDeviations:
    sums, counts = np.zeros((2, 2, len(estimate)))
    resample_count = _count_resamples(source)
    log_estimate = _log(estimate)
    for index, refit in enumerate(source.iterate_replicates()):
        squared_deviations = (_log(statistic(refit)) - log_estimate) ** 2
        kind = int(index >= resample_count)
        sums[kind] += np.nan_to_num(squared_deviations)
        counts[kind] += ~np.isnan(squared_deviations)
    return _LogDeviations(sums[0], counts[0], sums[1], counts[1])


def _compute_bounds(
    estimate: Array, deviations: _LogDeviations, pooled_variance: Array, model_variance: Array
) -> tuple[Array, Array]:
    """Return Student's interval in the logarithm, which is NaN where no resample has a value.

    A difference between two libraries has twice the variance of one, counting noise included. Few
    libraries estimate that poorly, so it is shrunk toward `pooled_variance`. `model_variance` is
    added, and taken as exact in Satterthwaite's degrees of freedom.
    """
    noise_variance = _divide(deviations.resample_sums, deviations.resample_counts)
    difference_variance = (deviations.library_sums + _PRIOR_LIBRARY_COUNT * pooled_variance) / (
        deviations.library_counts + _PRIOR_LIBRARY_COUNT
    )
    refit_variance = np.maximum(noise_variance, difference_variance / 2) + _TINY
    variance = refit_variance + model_variance
    degrees_of_freedom = deviations.resample_counts * (variance / refit_variance) ** 2
    factor = np.exp(stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2) * np.sqrt(variance))
    return estimate / factor, estimate * factor


def _pool_library_variance(source: DistanceSource, strata: Array) -> Array:
    """Return the mean squared log ratio between libraries in each of the (n_pairs,) `strata`.

    It comes from a fixed sample of pairs, so that an interval does not depend on the other pairs.
    """
    rows, columns = sample_stratified_pairs(source.bins, source.is_placed, source.max_separation)
    deviations = _sum_log_deviations(
        source,
        source.compute_distances(rows, columns),
        lambda refit: refit.compute_distances(rows, columns),
    )
    sample_strata = get_strata(source.bins, rows, columns)
    totals = pd.DataFrame(deviations._asdict()).groupby(sample_strata).sum()
    variances = (totals["library_sums"] / totals["library_counts"]).dropna()
    return variances.reindex(strata, method="nearest").to_numpy()


def _log(values: Array) -> Array:
    return np.log(np.where(values > 0, values, np.nan))


def _divide(sums: Array, counts: Array) -> Array:
    return sums / np.maximum(counts, 1)

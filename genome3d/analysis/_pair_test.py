"""The moderated t test of the change in the distance of a pair of bins."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri, polygamma, stdtr, stdtrit

from genome3d._typing import Array
from genome3d.analysis._confidence import CONFIDENCE_LEVEL
from genome3d.analysis._profiles import DistanceProfiles, LogDistances

# The candidates for the degrees of freedom of the prior on a pair's variance.
_PRIOR_DOF_GRID = np.geomspace(1, 1000, 100)
# The relative error of a change that all libraries share: the priors and the balancing shrink it.
_RELATIVE_MODEL_ERROR = 0.15
# The pairs of a stratum are correlated, so their null median reaches this multiple of noise.
_NULL_EXCESS_RATIO = 2
# The largest relative difference between two libraries in the slope of the decay, over `variation`.
_SLOPE_VARIATION_RATIO = 5
# The floor on variances of log distances, which keeps their ratios and logarithms finite.
_MIN_VARIANCE = 1e-12


class PairChanges(NamedTuple):
    """Changes in the natural logarithm of distances, with Student's error; each (n_pairs,)."""

    estimates: Array
    standard_errors: Array
    degrees_of_freedom: Array

    def compute_p_values(self) -> Array:
        """Return the two-sided p values of no change."""
        return 2 * stdtr(self.degrees_of_freedom, -np.abs(self.estimates) / self.standard_errors)

    def compute_intervals(self) -> tuple[Array, Array]:
        """Return the bounds of Fieller's interval, which has an error proportional to the truth.

        That error vanishes without a change, so the interval excludes 0 exactly if p is small.
        """
        quantiles = stdtrit(self.degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2)
        divisors = 1 - (quantiles * _RELATIVE_MODEL_ERROR) ** 2
        model_variances = (_RELATIVE_MODEL_ERROR * self.estimates) ** 2
        margins = quantiles * np.sqrt(divisors * self.standard_errors**2 + model_variances)
        return (self.estimates - margins) / divisors, (self.estimates + margins) / divisors


def estimate_pair_changes(
    profiles: DistanceProfiles,
    sample: LogDistances,
    queries: LogDistances,
    query_bins: tuple[Array, Array],
    variation: float,
) -> PairChanges:
    """Estimate the change of the pairs `query_bins`, whose log distances are `queries`.

    A few replicates estimate the variance of one pair poorly. It is therefore shrunk toward a
    prior, as in limma: a factor of the separation times a factor of the two bins. The prior comes
    from `sample`, the pairs of `profiles`, so that a result does not depend on the other queries.
    """
    sample_variances, contrast_count = _compute_replicate_variances(sample)
    stratum_variances = pd.Series(sample_variances).groupby(profiles.strata).mean()
    relative_variances = sample_variances / _look_up_strata(stratum_variances, profiles.strata)
    bin_factors = np.maximum(profiles.average_by_bin(relative_variances), _MIN_VARIANCE)

    def compute_prior_variances(rows: Array, columns: Array) -> Array:
        variances = _look_up_strata(stratum_variances, profiles.compute_strata(rows, columns))
        return variances * (bin_factors[rows] + bin_factors[columns]) / 2

    sample_priors = compute_prior_variances(profiles.rows, profiles.columns)
    prior_dof = _estimate_prior_dof(sample_variances / sample_priors, contrast_count)
    noise_dof = prior_dof + contrast_count
    query_variances, _ = _compute_replicate_variances(queries)
    squared_sums = (
        prior_dof * compute_prior_variances(*query_bins) + contrast_count * query_variances
    )
    noise_variances = sample.variance_factor * squared_sums / noise_dof

    extra_variances = _look_up_strata(
        _estimate_extra_variances(profiles, sample, sample_priors, variation),
        profiles.compute_strata(*query_bins),
    )
    variances = noise_variances + extra_variances
    satterthwaite_dof = noise_dof * (variances / noise_variances) ** 2
    return PairChanges(queries.change, np.sqrt(variances), satterthwaite_dof)


def _estimate_extra_variances(
    profiles: DistanceProfiles, sample: LogDistances, noise_variances: Array, variation: float
) -> pd.Series:
    """Return by stratum the variance of a change that the replicate groups do not show.

    Replicates miss a batch effect, and single libraries miss all but counting noise. What they miss
    is at most the excess change of the median pair, and by assumption at most `variation`. If the
    contact decays differ in their slope, that limit is wider for the nearest and farthest pairs.
    """
    log_distances = np.concatenate(sample.conditions).mean(axis=0)
    pair_values = {
        "change": sample.change,
        "squared_change": sample.change**2,
        "noise": noise_variances,
        "leverage": log_distances - np.average(log_distances, weights=profiles.weights),
    }
    medians = pd.DataFrame(pair_values).groupby(profiles.strata).median()
    stratum_weights = np.bincount(profiles.strata, profiles.weights)[medians.index]
    slope = np.polyfit(medians["leverage"], medians["change"], 1, w=np.sqrt(stratum_weights))[0]
    assumed_variance = sample.variance_factor * variation**2 / 2
    slope_variance = min(slope**2, _SLOPE_VARIATION_RATIO**2 * assumed_variance)
    null_variances = _NULL_EXCESS_RATIO * sample.variance_factor * medians["noise"]
    excess_variances = medians["squared_change"] / chdtri(1, 0.5) - null_variances
    return excess_variances.clip(0, assumed_variance + slope_variance * medians["leverage"] ** 2)


def _compute_replicate_variances(log_distances: LogDistances) -> tuple[Array, int]:
    """Return the variance of one library, of shape (n_pairs,), and its degrees of freedom."""
    contrasts = np.array(list(log_distances.iterate_contrasts()))
    return np.maximum(np.mean(contrasts**2, axis=0), _MIN_VARIANCE), len(contrasts)


def _look_up_strata(values: pd.Series, strata: Array) -> Array:
    """Return the `values` of `strata`, interpolated for a stratum that was not sampled."""
    return np.interp(strata, values.index, values)


def _estimate_prior_dof(variance_ratios: Array, dof: int) -> float:
    """Match the variance of the log of an F distribution with `dof` in its numerator."""
    expected_variances = polygamma(1, dof / 2) + polygamma(1, _PRIOR_DOF_GRID / 2)
    observed_variance = np.log(variance_ratios).var()
    return float(_PRIOR_DOF_GRID[np.abs(expected_variances - observed_variance).argmin()])

"""Per-bin distance profiles, and the F test of their change between conditions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from genome3d._data.contacts import ContactMap
from genome3d._data.count_model import CountModel
from genome3d._typing import Array
from genome3d.analysis._pairs import sample_pairs
from genome3d.bins import compute_bin_width, get_chromosome_codes

# The number of pairs above which diagonals are sampled.
_MAX_PAIRS = 1_000_000
# A cis pair weighs 1 / (separation + offset), in bins: beyond it, all octaves weigh equally.
_SEPARATION_OFFSET = 5
# The number of separation strata per doubling of the separation.
_STRATA_PER_OCTAVE = 4
# The number of backfitting iterations that remove the separation and bin effects.
_BACKFITTING_ITERATIONS = 10
# With replicates on both sides, the assumed variation is this many median effects. It
# stays between `variation` and `variation` divided by this number.
_BATCH_EFFECT_MARGIN = 3
# The number of replicate contrasts from which one is spent on a batch factor.
_MIN_CONTRASTS_FOR_BATCH = 3
# The floor on squared distances before the logarithm, in model units squared.
_MIN_SQUARED_DISTANCE = 1e-12
# The floor on sums of weights, which avoids 0 / 0.
_MIN_WEIGHT = 1e-300
# The cap on the denominator's degrees of freedom, which are infinite without noise.
_MAX_DEGREES_OF_FREEDOM = 1e9


class LogDistances(NamedTuple):
    """Log distances by group of libraries, each of shape (n_libraries, n_pairs).

    `conditions` are a and b. The libraries within one of `replicate_groups` differ only by noise.
    """

    conditions: Sequence[Array]
    replicate_groups: Sequence[Array]

    @property
    def change(self) -> Array:
        """The mean of b minus the mean of a, of shape (n_pairs,)."""
        return self.conditions[1].mean(axis=0) - self.conditions[0].mean(axis=0)

    @property
    def variance_factor(self) -> float:
        """The variance of `change`, relative to that of one library."""
        return sum(1 / len(condition) for condition in self.conditions)

    def iterate_contrasts(self) -> Iterator[Array]:
        """Yield the Helmert contrasts within the replicate groups, each of shape (n_pairs,).

        They are mutually independent, and each has the variance of one library.
        """
        for group in self.replicate_groups:
            for index in range(1, len(group)):
                yield np.sqrt(index / (index + 1)) * (group[index] - group[:index].mean(axis=0))


class DistanceProfiles:
    """The weighted pairs of each bin. All its trans pairs weigh about as much as one cis octave.

    `rows`, `columns`, `weights` and `strata` have shape (n_pairs,), and `total_weights` (n_bins,).
    """

    def __init__(self, contacts: ContactMap) -> None:
        bins = contacts.bins
        self.n_bins = len(contacts)
        self.rows, self.columns, _, multiplicities = sample_pairs(contacts, _MAX_PAIRS)
        self._codes = get_chromosome_codes(bins)
        self._positions = bins["start"].to_numpy() / compute_bin_width(bins)
        self.strata = self.compute_strata(self.rows, self.columns)
        separations = np.abs(self._positions[self.rows] - self._positions[self.columns])
        divisors = np.where(self.strata > 0, separations + _SEPARATION_OFFSET, self.n_bins)
        self.weights = multiplicities / divisors
        self.total_weights = self._sum_by_bin(self.weights)

    def compute_strata(self, rows: Array, columns: Array) -> Array:
        """Label pairs, (n_pairs,): 0 in trans, and from 1 by the logarithm of the separation."""
        separations = np.abs(self._positions[rows] - self._positions[columns])
        cis_strata = 1 + _STRATA_PER_OCTAVE * np.log2(1 + separations)
        return np.where(self._codes[rows] == self._codes[columns], cis_strata, 0).astype(np.intp)

    def average_by_bin(self, values: Array) -> Array:
        """Reduce (n_pairs,) to weighted means, (n_bins,); 0 for a bin without pairs."""
        return self._sum_by_bin(self.weights * values) / np.maximum(self.total_weights, _MIN_WEIGHT)

    def remove_main_effects(self, values: Array) -> Array:
        """Return the residuals, (n_pairs,), of an additive model of separation strata and bins."""
        stratum_weights = np.maximum(np.bincount(self.strata, self.weights), _MIN_WEIGHT)
        for _ in range(_BACKFITTING_ITERATIONS):
            stratum_effects = np.bincount(self.strata, self.weights * values) / stratum_weights
            values = values - stratum_effects[self.strata]
            bin_effects = self.average_by_bin(values) / 2
            values -= bin_effects[self.rows] + bin_effects[self.columns]
        return values

    def _sum_by_bin(self, values: Array) -> Array:
        row_sums = np.bincount(self.rows, values, self.n_bins)
        column_sums = np.bincount(self.columns, values, self.n_bins)
        return row_sums + column_sums


def compute_log_distances(models: Sequence[CountModel], rows: Array, columns: Array) -> Array:
    """Return the natural logarithm of the RMS distances, of shape (n_models, n_pairs)."""
    squared_distances = np.array([model.squared_distances(rows, columns) for model in models])
    return np.log(np.maximum(squared_distances, _MIN_SQUARED_DISTANCE)) / 2


def run_f_test(
    profiles: DistanceProfiles, log_distances: LogDistances, variation: float
) -> tuple[Array, Array]:
    """Test each bin's mean squared change against the noise between replicates plus `variation`.

    Returns the effect sizes and the p-values, each of shape (n_bins,).
    """
    from scipy.special import fdtrc

    change = profiles.remove_main_effects(log_distances.change)
    contrasts = np.array(list(map(profiles.remove_main_effects, log_distances.iterate_contrasts())))
    variance_factor = log_distances.variance_factor
    excess = profiles.average_by_bin(change**2 - variance_factor * np.mean(contrasts**2, axis=0))
    effects = np.sqrt(np.maximum(excess, 0))

    has_replicates = min(map(len, log_distances.conditions)) > 1
    if has_replicates and len(contrasts) >= _MIN_CONTRASTS_FOR_BATCH:
        change, contrasts = _remove_batch_factor(change, contrasts, profiles.weights)
    mean_squared_change = profiles.average_by_bin(change**2)
    contrast_variances = np.array([profiles.average_by_bin(row**2) for row in contrasts])
    covariances = np.array([profiles.average_by_bin(row * change) for row in contrasts])
    noise_variance = variance_factor * contrast_variances.mean(axis=0)
    extra_variance = variance_factor * variation**2 / 2
    if has_replicates:
        # The noise includes the replicates' variation. What remains is a batch effect between the
        # conditions, which would show in the median bin.
        margin = _BATCH_EFFECT_MARGIN**2
        median_excess = np.median(mean_squared_change - noise_variance)
        extra_variance = np.clip(margin * median_excess, extra_variance / margin, extra_variance)
    null_variance = noise_variance + extra_variance

    with np.errstate(invalid="ignore", divide="ignore"):
        # A bin's distances are correlated. With d degrees of freedom, E[cosine^2] = 1 / d.
        squared_cosines = covariances**2 / (contrast_variances * mean_squared_change)
        numerator_dof = 1 / np.nanmean(squared_cosines) if np.isfinite(squared_cosines).any() else 1
        denominator_dof = np.minimum(
            numerator_dof * len(contrasts) * (null_variance / noise_variance) ** 2,
            _MAX_DEGREES_OF_FREEDOM,
        )
        p_values = fdtrc(numerator_dof, denominator_dof, mean_squared_change / null_variance)
    return effects, np.where(profiles.total_weights > 0, p_values, np.nan)


def _remove_batch_factor(change: Array, contrasts: Array, weights: Array) -> tuple[Array, Array]:
    """Project out the first principal component of the replicate contrasts, as in RUVs.

    Libraries from two cultures differ by one pattern, which would otherwise count as noise.
    Returns `change`, (n_pairs,), and the other components, (n_contrasts - 1, n_pairs).
    """
    _, eigenvectors = np.linalg.eigh((contrasts * weights) @ contrasts.T)
    components = eigenvectors.T @ contrasts
    factor = components[-1]
    loading = (weights * factor) @ change / max((weights * factor) @ factor, _MIN_WEIGHT)
    return change - loading * factor, components[:-1]

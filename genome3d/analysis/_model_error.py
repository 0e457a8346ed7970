"""The error of a population's distances that its residuals show, and resampled reads do not.

The prior smooths the fit, and a refit is smoothed in the same way, so refits differ less from each
other than from the truth. Stein's unbiased risk estimate gives the mean squared error of the
expected counts from their residuals, and from how closely the refits follow their resampled counts.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from genome3d._data.contacts import ContactMap, compute_copy_factors
from genome3d._data.count_model import CountModel
from genome3d._models.population.objective import DISPERSION
from genome3d._typing import Array
from genome3d.analysis._scale import sample_cis_pairs
from genome3d.bins import compute_bin_width, get_chromosome_codes

# The stratum of trans pairs, which follows all octaves of the genomic separation.
TRANS_STRATUM = 32
# The number of cis pairs that `sample_stratified_pairs` draws, and of uniformly sampled pairs.
_PAIR_COUNT = 100_000


def get_strata(bins: pd.DataFrame, rows: Array, columns: Array) -> Array:
    """Label pairs by the bit length of their separation in bins, or by `TRANS_STRATUM`."""
    starts = bins["start"].to_numpy()
    codes = get_chromosome_codes(bins)
    octaves = np.frexp(np.abs(starts[rows] - starts[columns]) // compute_bin_width(bins))[1]
    return np.where(codes[rows] == codes[columns], octaves, TRANS_STRATUM)


def sample_stratified_pairs(
    bins: pd.DataFrame, is_placed: Array, max_separation: int | None
) -> tuple[Array, Array]:
    """Return the rows and larger columns of a fixed sample of distinct pairs from all strata."""
    pairs = np.array(sample_cis_pairs(bins, is_placed, max_separation, _PAIR_COUNT))
    if max_separation is None:
        uniform_pairs = np.random.default_rng(0).choice(np.flatnonzero(is_placed), (2, _PAIR_COUNT))
        pairs = np.hstack([pairs, uniform_pairs])
    keys = np.unique(pairs.min(axis=0) * len(bins) + pairs.max(axis=0))
    rows, columns = np.divmod(keys, len(bins))
    return rows[rows < columns], columns[rows < columns]


class ModelErrorEstimator:
    """Estimates the error of `model` on a sample of the measured pairs of the prepared map."""

    def __init__(self, model: CountModel, contacts: ContactMap) -> None:
        rows, columns = sample_stratified_pairs(
            contacts.bins, model.placed, contacts.max_separation
        )
        is_measured = contacts.unmeasured[rows, columns] == 0
        self.pairs = (rows[is_measured], columns[is_measured])
        self._model = model
        self._counts = contacts.counts[self.pairs]
        self._strata = get_strata(contacts.bins, *self.pairs)
        codes = get_chromosome_codes(contacts.bins)
        self._copy_factors = compute_copy_factors(contacts.copy_number, codes, *self.pairs)

    def estimate_errors(
        self, refits: Sequence[CountModel], resampled_counts: Sequence[Array]
    ) -> Array:
        """Return the RMS error of the log distances in each stratum, as (TRANS_STRATUM + 1,).

        `resampled_counts` has the counts at `pairs` to which each of `refits` was fitted.
        """
        means = self._predict_counts(self._model)
        weights = (1 + means / DISPERSION) ** -2  # The inverse variances of the squared residuals.

        def sum_by_stratum(values: Array) -> Array:
            return np.bincount(self._strata, weights * values, TRANS_STRATUM + 1)

        covariances, noise_variances = np.zeros((2, TRANS_STRATUM + 1))
        for refit, counts in zip(refits, resampled_counts, strict=True):
            responses = self._predict_counts(refit) - means
            noise = np.where(np.isnan(responses), 0, counts - self._counts)
            covariances += sum_by_stratum(np.nan_to_num(responses) * noise)
            noise_variances += sum_by_stratum(noise**2)
        leverages = covariances / np.where(noise_variances, noise_variances, 1)
        squared_errors = sum_by_stratum((self._counts - means) ** 2)
        squared_errors -= (1 - 2 * leverages) * sum_by_stratum(self._counts)
        relative_variances = _filter_strata(squared_errors, sum_by_stratum(means**2))
        return np.sqrt(relative_variances) / abs(self._model.alpha)

    def _predict_counts(self, model: CountModel) -> Array:
        return model.expected(*self.pairs) / self._copy_factors


def _filter_strata(squared_errors: Array, squared_means: Array) -> Array:
    """Return the ratio of the two sums in each stratum, shrunk toward that of the previous one.

    The ratio has a sampling variance of 2 / `squared_means`, so strata with few reads inherit it.
    """
    ratios = np.empty(len(squared_errors))
    ratio = 1 / DISPERSION
    for stratum, (error_sum, mean_sum) in enumerate(
        zip(squared_errors, squared_means, strict=True)
    ):
        prior_weight = 2 / (ratio**2 + DISPERSION**-2)
        ratio = max((error_sum + prior_weight * ratio) / (mean_sum + prior_weight), 0)
        ratios[stratum] = ratio
    return ratios

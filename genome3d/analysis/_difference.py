"""The tests for a difference between two conditions, by bin and by pair of loci."""

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genome3d._data.contacts import ContactMap
from genome3d._data.structure import Structure
from genome3d._typing import Array, MatrixLike, Seed
from genome3d.analysis._bin_tracks import compaction, radial_position
from genome3d.analysis._conditions import ConditionFits, as_libraries, fit_conditions
from genome3d.analysis._distances import (
    Pairs,
    as_pair_table,
    describe_missing_distances,
    locate_pairs,
)
from genome3d.analysis._pair_test import estimate_pair_changes
from genome3d.analysis._profiles import (
    DistanceProfiles,
    LogDistances,
    compute_log_distances,
    run_f_test,
)
from genome3d.analysis._radial import UndefinedTrackError
from genome3d.analysis._sources import make_source
from genome3d.bins import BIN_COLUMNS, argsort_bins

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# The effect between biological replicates of a cell line.
_DEFAULT_VARIATION = 0.03


class ConditionComparison:
    """The fits of two conditions and their tests, as `compare_conditions` returns them.

    Attributes
    ----------
    a, b : list of Structure
        The fit of each library, on the same bins and in the unit of length of the first.
    libraries : DataFrame of n_libraries rows
        Each input's ``condition``, its number of ``contacts`` between different bins, and its
        ``cis_fraction``, which is NaN without trans contacts. ``added_background`` is the fraction
        of its contacts that are added random ligations.
    """

    def __init__(self, fits: ConditionFits) -> None:
        self.a, self.b = ([fits.structures[index] for index in group] for group in fits.conditions)
        self.libraries = fits.libraries
        self._fits = fits
        models = [item.count_model for item in fits.structures if item.count_model is not None]
        self._bins = fits.template.bins
        self._is_placed = np.all([model.placed for model in models], axis=0)
        order = argsort_bins(self._bins)
        self._rows = order[self._is_placed[order]]
        self._models = [model.select(self._rows) for model in models]
        self._profiles = DistanceProfiles(fits.template.select(self._rows))

    def test_bins(self, variation: float = _DEFAULT_VARIATION) -> pd.DataFrame:
        """Test for each bin whether its distances to the other bins differ.

        Two effects are removed before the test: a change common to all pairs of one genomic
        separation, and a factor on all distances of one bin, which a coverage bias would produce.

        Parameters
        ----------
        variation : float
            The effect assumed between any two libraries, in addition to the estimated noise. The
            default is that of biological replicates of a cell line. It averages out over
            libraries, and less is assumed if replicates on both sides show no batch effect.

        Returns
        -------
        DataFrame of n_bins rows
            The bins that all libraries have; NaN for a bin that any library excludes. ``effect``
            is the RMS change in the natural logarithm of the bin's distances, corrected for noise:
            0.05 is about 5%. ``p`` and the false discovery rate ``q`` test it. Two log2 ratios give
            its direction: ``radial_change`` is positive if the bin is more peripheral in b, and
            ``compaction_change`` if the ten bins around it have a smaller radius of gyration in b.
            ``attrs["depths"]`` holds the number of contacts of each library.
        """
        check_variation(variation)
        log_distances = self._compute_log_distances(self._profiles.rows, self._profiles.columns)
        effects, p_values = run_f_test(self._profiles, log_distances, variation)
        results = pd.DataFrame(
            {"effect": effects, "p": p_values, "q": _adjust_p_values(p_values)}, index=self._rows
        )
        table = self._bins[BIN_COLUMNS].join(results[np.isfinite(p_values)])
        table["radial_change"] = self._compute_track_change(radial_position, "radial")
        table["compaction_change"] = -self._compute_track_change(compaction, "local_radius")
        table.attrs = {"depths": self.libraries["contacts"].tolist()}
        return table

    def test_pairs(
        self,
        pairs: Pairs,
        *,
        genes: pd.DataFrame | None = None,
        variation: float = _DEFAULT_VARIATION,
    ) -> pd.DataFrame:
        """Estimate and test the change in the RMS distance of pairs of loci.

        The conditions are on the scale of `match_scales`, so a uniform expansion is not detected.

        Parameters
        ----------
        pairs, genes
            As for `distances`.
        variation : float
            The largest relative difference between two libraries that is treated as noise, in
            addition to the estimated noise. Less is assumed if most pairs differ by less.

        Returns
        -------
        DataFrame of n_pairs rows
            The pairs with ``distance_a`` and ``distance_b``, the geometric means over libraries,
            and their ``log2_ratio``, which is positive if the loci are farther apart in b.
            ``ci_low`` and ``ci_high`` are its 95% confidence interval, ``p`` is two-sided, and
            ``q`` is the false discovery rate among `pairs`. All are NaN if a locus has no placed
            bin, if both lie in one bin, or if the maps did not measure their separation.
        """
        check_variation(variation)
        source = make_source(self.a[0])
        source.is_placed = self._is_placed
        pair_table, rows, columns = locate_pairs(source, pairs, genes)
        is_defined = source.is_defined(rows, columns)
        is_tested = is_defined & (rows != columns)
        if not is_tested.all():
            cause = describe_missing_distances(source, rows[~is_defined], columns[~is_defined])
            if (is_defined != is_tested).any():
                cause += " Two loci lie in one bin; use a finer `resolution`."
            message = (
                f"{(~is_tested).sum():,} of {len(rows):,} pairs have no ratio. {cause.strip()}"
            )
            if not is_tested.any():
                raise ValueError(message)
            warnings.warn(message, stacklevel=2)

        profile_indices = pd.Index(self._rows)
        query_bins = (
            profile_indices.get_indexer(rows[is_tested]),
            profile_indices.get_indexer(columns[is_tested]),
        )
        queries = self._compute_log_distances(*query_bins)
        sample = self._compute_log_distances(self._profiles.rows, self._profiles.columns)
        changes = estimate_pair_changes(self._profiles, sample, queries, query_bins, variation)
        low, high = changes.compute_intervals()
        p_values = changes.compute_p_values()
        results = pd.DataFrame(
            {
                "distance_a": np.exp(queries.conditions[0].mean(axis=0)),
                "distance_b": np.exp(queries.conditions[1].mean(axis=0)),
                "log2_ratio": changes.estimates / np.log(2),
                "ci_low": low / np.log(2),
                "ci_high": high / np.log(2),
                "p": p_values,
                "q": _adjust_p_values(p_values),
            },
            index=np.flatnonzero(is_tested),
        ).reindex(range(len(rows)))
        return pair_table.assign(**{name: results[name].to_numpy() for name in results})

    def _compute_log_distances(self, rows: Array, columns: Array) -> LogDistances:
        """Evaluate all fits on pairs of indices into `_rows`."""
        values = compute_log_distances(self._models, rows, columns)
        return LogDistances(
            conditions=[values[group] for group in self._fits.conditions],
            replicate_groups=[values[group] for group in self._fits.replicate_groups],
        )

    def _compute_track_change(
        self, measure: Callable[[Structure], pd.DataFrame], column: str
    ) -> Array:
        """Return the mean log2 ratio of b to a in a `column` of `measure`, of shape (n_bins,)."""
        undefined = np.full(len(self._bins), np.nan)
        try:
            tables = [measure(structure) for structure in (*self.a, *self.b)]
        except UndefinedTrackError:  # The band or the chromosomes are too short for the track.
            return undefined
        methods = sorted({table.attrs.get(column, "") for table in tables})
        if len(methods) > 1:
            message = f"`{column}` has no ratio, since it is {'; or '.join(methods)}."
            warnings.warn(message, stacklevel=3)
            return undefined
        log_values = np.log2([table[column] for table in tables])
        return log_values[len(self.a) :].mean(axis=0) - log_values[: len(self.a)].mean(axis=0)


def compare_conditions(
    a: MatrixLike | Sequence[MatrixLike],
    b: MatrixLike | Sequence[MatrixLike],
    *,
    match_background: bool = True,
    prepare: Callable[[ContactMap], ContactMap] | None = None,
    estimator: "BaseEstimator | None" = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
) -> ConditionComparison:
    """Fit the libraries of two conditions once, for any number of tests and figures.

    The libraries are brought to the same background and depth, and are fitted separately.

    Parameters
    ----------
    a, b : ContactMap or list of ContactMap
        The libraries of each condition, as raw counts on one assembly. With one library each, only
        counting noise is estimated; replicates add the variation between libraries.
    match_background : bool
        Whether to fit the difference in random ligations between the libraries, and to add them to
        the cleaner ones. A uniform gain in trans contacts is then not reported as a change.
    prepare : callable, optional
        Filters and balances a thinned library. By default `genome3d.preprocessing.prepare`.
    estimator : estimator, optional
        By default a `PopulationModel`.
    n_jobs : int, optional
        The number of fits to run in parallel.
    random_state : int or Generator

    Returns
    -------
    ConditionComparison
    """
    fits = fit_conditions(
        a,
        b,
        match_background=match_background,
        prepare=prepare,
        estimator=estimator,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    return ConditionComparison(fits)


def diff(
    a: MatrixLike | Sequence[MatrixLike],
    b: MatrixLike | Sequence[MatrixLike],
    *,
    pairs: Pairs | None = None,
    genes: pd.DataFrame | None = None,
    variation: float = _DEFAULT_VARIATION,
    match_background: bool = True,
    prepare: Callable[[ContactMap], ContactMap] | None = None,
    estimator: "BaseEstimator | None" = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Test each bin, or each of `pairs`, for a difference between two conditions.

    Parameters
    ----------
    a, b, match_background, prepare, estimator, n_jobs, random_state
        As for `compare_conditions`.
    pairs, genes : optional
        As for `distances`.
    variation : float
        As for the tests of `ConditionComparison`.

    Returns
    -------
    DataFrame
        The table of `ConditionComparison.test_bins`, with a row for each bin. With `pairs`, that
        of `ConditionComparison.test_pairs`, with a row for each pair.
    """
    check_variation(variation)
    if pairs is not None:  # An unknown locus is reported before the fits.
        pairs = as_pair_table(pairs, as_libraries(a)[0].bins, genes)
    comparison = compare_conditions(
        a,
        b,
        match_background=match_background,
        prepare=prepare,
        estimator=estimator,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    if pairs is None:
        return comparison.test_bins(variation)
    return comparison.test_pairs(pairs, variation=variation)


def check_variation(variation: float) -> None:
    """Raise ValueError unless `variation` is a fraction."""
    if not 0 <= variation < 1:
        raise ValueError(f"`variation` must be in [0, 1), such as 0.03, not {variation}.")


def _adjust_p_values(p_values: Array) -> Array:
    """Return the false discovery rates of Benjamini and Hochberg; NaN where p is NaN."""
    from scipy.stats import false_discovery_control  # A slow import that only this function needs.

    is_tested = np.isfinite(p_values)
    q_values = np.full(len(p_values), np.nan)
    q_values[is_tested] = false_discovery_control(p_values[is_tested])
    return q_values

"""Estimation of copy numbers from the coverage of a genome, as a test against its own noise."""

from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from genome3d._data.contacts import ContactMap, compute_band_positions
from genome3d._data.count_unit import estimate_count_unit, estimate_smallest_count
from genome3d._data.nuclear import is_sex_chromosome, is_sex_limited, mask_non_nuclear_contigs
from genome3d._typing import Array
from genome3d.preprocessing._absent_blocks import find_absent_blocks, impute_absent_blocks
from genome3d.preprocessing._coverage import (
    CoverageProfiles,
    center_within_groups,
    compute_profiles,
    regress_out,
)
from genome3d.preprocessing._filter import filter_bins
from genome3d.preprocessing._noise import FALSE_POSITIVE_RATE, estimate_robust_std
from genome3d.preprocessing._windows import Windows, make_windows

# The length of the shortest segment, in windows.
_MIN_SEGMENT_LENGTH = 8
# The width of the running median before segmentation, in windows.
_MEDIAN_FILTER_WIDTH = 5
# Coverage is autocorrelated, so the error of a segment falls only with this power of its length.
_ERROR_EXPONENT = 0.25
# Lower bound on the noise, which is 0 in a map of expected counts.
_MIN_NOISE = 1e-6
# The degrees of freedom that one window contributes to the estimate of the noise.
_DOF_PER_WINDOW = 0.1
# A gain is closer to three copies than to two.
_MIN_GAIN = np.log(1.5) / 2
# A loss is closer to one copy than to two.
_MAX_LOSS = np.log(0.5) / 2
# A bias explains a deviation of the coverage if it is this fraction of it: half the expected one.
_MIN_BIAS_FRACTION = 1 / 3
# With fewer autosomes, it is unknown which of them has the baseline copy number.
_MIN_AUTOSOMES = 4
# A sex chromosome below this log ratio has fewer copies. A female's X gave a ratio of 0.84 and
# more, and embryos of mixed sex have 0.75.
_MAX_MIXED_SEX_LEVEL = np.log(0.77)
# In a balanced map, a single X is below this relative trans/cis ratio. A female's X gave 0.79.
_MAX_SINGLE_X_TRANS_RATIO = 0.6


@dataclass(frozen=True, eq=False)
class _Profile:
    """A value for each window, and the standard error of its median over the shortest segment."""

    values: Array
    noise: float

    def compute_errors(self, lengths: Array | int) -> Array:
        """Return the standard errors of the medians of segments of these lengths, in windows."""
        return self.noise * (_MIN_SEGMENT_LENGTH / np.asarray(lengths)) ** _ERROR_EXPONENT

    def compute_levels(self, segments: Array, is_baseline: Array) -> Array:
        """Return each segment's median minus that of the baseline windows: shape (n_segments,)."""
        medians = pd.Series(self.values).groupby(segments).median().to_numpy()
        return medians - np.median(self.values[is_baseline])

    def test_segments(self, segments: Array, is_baseline: Array) -> tuple[Array, Array]:
        """Return the levels of the segments and their z-scores, both of shape (n_segments,).

        The scores are scaled down if the baseline segments differ by more than `noise` implies.
        """
        levels = self.compute_levels(segments, is_baseline)
        scores = levels / self.compute_errors(np.bincount(segments))
        null_scores = scores[np.bincount(segments, is_baseline) > np.bincount(segments) / 2]
        overdispersion = np.sum(null_scores**2) / max(len(null_scores) - 1, 1)
        return levels, scores / np.sqrt(max(overdispersion, 1))


def estimate_copy_number(
    contacts: ContactMap, windows: Windows | None, *, has_raw_counts: bool
) -> Array:
    """Return the copy number of each bin relative to most of the genome, of shape (n_bins,).

    A region is judged by the overview of its file if it has one, and otherwise by its `windows`.
    Raw counts give any gain or loss. A balanced map gives only single sex chromosomes.
    """
    overview = contacts.findings.overview
    genome = contacts
    if overview is not None:
        genome = filter_bins(mask_non_nuclear_contigs(overview))
        windows = make_windows(genome)
        if windows is not None:
            windows = impute_absent_blocks(windows, find_absent_blocks(windows))
    if windows is None or not windows.chains.any():
        return np.ones(len(contacts))
    profiles = compute_profiles(windows, estimate_smallest_count(genome.pair_rows))
    is_sex_linked = is_sex_chromosome(windows.bins["chrom"])
    if profiles is None or is_sex_linked.all():
        return np.ones(len(contacts))

    call = _call_from_coverage if has_raw_counts else _call_from_trans_ratio
    copies = call(profiles, windows.chains, is_sex_linked)
    is_limited = is_sex_limited(windows.bins["chrom"])
    has_y = is_limited.any() and not genome.findings.by_name  # Otherwise an absent Y is masked.
    if has_y and not (has_raw_counts and estimate_count_unit(contacts.pair_rows)):
        copies[is_sex_linked] = 0.5  # Normalization can erase every other sign of a single X.
    # The coverage of a Y depends more on its repeats than on its copy number.
    copies[is_limited] = 0.5 if (copies[is_sex_linked & ~is_limited] < 1).any() else 1
    copies = windows.expand_to_bins(copies)
    return copies if overview is None else _transfer_values(copies, overview.bins, contacts.bins)


def _transfer_values(values: Array, source_bins: pd.DataFrame, bins: pd.DataFrame) -> Array:
    """Return for each of `bins` the value of the source bin that holds its midpoint."""
    source_positions, _ = compute_band_positions(source_bins, None)
    chrom = pd.Categorical(bins["chrom"].astype(str), source_bins["chrom"].cat.categories)
    midpoints = pd.DataFrame({"chrom": chrom, "start": (bins["start"] + bins["end"]) // 2})
    positions, _ = compute_band_positions(midpoints, None)
    order = np.argsort(source_positions)
    return values[order[np.searchsorted(source_positions[order], positions, "right") - 1]]


def _call_from_trans_ratio(
    profiles: CoverageProfiles, chains: Array, is_sex_linked: Array
) -> Array:
    """Return 0.5 for the windows of a single X in a balanced map, and 1 for the others."""
    if not profiles.has_short_range_reads:
        return np.ones(len(chains))
    # Balancing equalizes the coverage, but lowers the trans/cis ratio of a single X.
    trans_ratio = _make_profile(-profiles.log_bias, chains)
    levels = trans_ratio.compute_levels(chains, ~is_sex_linked)
    errors = trans_ratio.compute_errors(np.bincount(chains))
    max_levels = np.minimum(np.log(_MAX_SINGLE_X_TRANS_RATIO), ndtri(FALSE_POSITIVE_RATE) * errors)
    return np.where(is_sex_linked & (levels < max_levels)[chains], 0.5, 1)


def _call_from_coverage(profiles: CoverageProfiles, chains: Array, is_sex_linked: Array) -> Array:
    """Segment the coverage, and return the copy number of each window, of shape (n_windows,)."""
    covariates = np.hstack([profiles.compartments, profiles.compartments**2])
    total_dof = _DOF_PER_WINDOW * len(chains)
    dof = max(total_dof - covariates.shape[1] - 1, 1)
    # Bonferroni's correction. Gains and losses, of chromosomes and of parts, share the rate.
    chromosome_critical_value = -stdtrit(dof, FALSE_POSITIVE_RATE / 4 / (chains[-1] + 1))
    segment_critical_value = -stdtrit(dof, FALSE_POSITIVE_RATE / 4 / len(chains))

    # The candidates come from a regression within chromosomes, which no aneuploidy can affect.
    coverage = _correct_coverage(profiles, profiles.compartments, chains, chains)
    segments = _segment_profile(coverage, chains, segment_critical_value)
    is_baseline = _find_baseline(coverage, segments, ~is_sex_linked)
    is_candidate = np.bincount(segments, is_baseline) == 0
    initial_levels = coverage.compute_levels(segments, is_baseline)

    # They are tested against a regression across all other segments, and against their scatter.
    groups = np.where(is_baseline, -1, segments)
    coverage = _correct_coverage(profiles, covariates, groups, chains)
    levels, scores = coverage.test_segments(segments, is_baseline)
    bias = _make_profile(regress_out(profiles.log_bias, covariates, groups), chains)
    bias_levels, bias_scores = bias.test_segments(segments, is_baseline)

    lengths = np.bincount(segments)
    first_windows = np.cumsum(lengths) - lengths
    is_whole = lengths == np.bincount(chains)[chains[first_windows]]
    critical_values = np.where(is_whole, chromosome_critical_value, segment_critical_value)
    # Repeats lower the coverage of a part by any factor. A loss there must be near one copy, and
    # the parts that are at no such level count as noise.
    is_partial_loss = ~is_whole & (levels < _MAX_LOSS)
    is_repeat = is_partial_loss & (np.abs(levels - np.log(0.5)) > _MIN_GAIN)
    _, loss_scores = coverage.test_segments(segments, is_baseline | is_repeat[segments])
    is_altered = np.abs(np.where(is_partial_loss, loss_scores, scores)) > critical_values
    is_altered &= ((levels < _MAX_LOSS) | (levels > _MIN_GAIN)) & ~is_repeat
    is_altered &= is_candidate & (initial_levels * levels > 0)
    is_altered &= lengths >= _MIN_SEGMENT_LENGTH / 2
    is_altered &= len(np.unique(chains[~is_sex_linked])) >= _MIN_AUTOSOMES
    is_biased = bias_scores * np.sign(levels) > -ndtri(FALSE_POSITIVE_RATE)
    is_altered &= ~(is_biased & (np.abs(bias_levels) > _MIN_BIAS_FRACTION * np.abs(levels)))
    copies = np.where(is_altered, _round_copy_number(levels), 1)[segments]

    # A sex chromosome is also tested as a whole. One copy is a single hypothesis that is often
    # true, so it needs no correction for multiplicity.
    whole_levels, whole_scores = coverage.test_segments(chains, is_baseline)
    single_critical_value = -stdtrit(total_dof, FALSE_POSITIVE_RATE)
    is_single = (whole_levels < _MAX_LOSS) & (whole_scores < -single_critical_value)
    is_single |= (whole_levels < _MAX_MIXED_SEX_LEVEL) & (whole_scores < -chromosome_critical_value)
    is_reduced = is_sex_linked & is_single[chains] & (levels < _MAX_MIXED_SEX_LEVEL)[segments]
    sex_copies = np.where(whole_levels < _MAX_LOSS, 0.5, np.exp(whole_levels).round(2))
    return np.where(is_reduced, sex_copies[chains], copies)


def _correct_coverage(
    profiles: CoverageProfiles, compartments: Array, groups: Array, chains: Array
) -> _Profile:
    """Return the total coverage less its biases, or an uncorrected profile that is less noisy."""
    covariates = np.column_stack([compartments, profiles.log_bias])
    corrected = regress_out(profiles.total, covariates, groups)
    alternatives = [corrected, profiles.total]
    if profiles.has_short_range_reads:
        alternatives.append(profiles.short_range)
    return min((_make_profile(values, chains) for values in alternatives), key=attrgetter("noise"))


def _make_profile(values: Array, chains: Array) -> _Profile:
    """Estimate the noise of `values` from their running medians within chromosomes."""
    residuals = pd.Series(center_within_groups(values, chains))
    running_medians = residuals.rolling(_MIN_SEGMENT_LENGTH).median().dropna().to_numpy()
    return _Profile(values, max(estimate_robust_std(running_medians), _MIN_NOISE))


def _find_baseline(profile: _Profile, segments: Array, is_autosomal: Array) -> Array:
    """Return the mask of the windows near the modal level, which in a cancer is not the median."""
    levels = profile.compute_levels(segments, is_autosomal)
    weights = np.bincount(segments, is_autosomal)
    triangular_kernel = (1 - np.abs(levels[:, None] - levels) / _MIN_GAIN).clip(0)
    modal_segment = (triangular_kernel @ weights * (weights > 0)).argmax()
    deviations = levels - levels[modal_segment]
    return ((deviations > _MAX_LOSS) & (deviations < _MIN_GAIN))[segments] & is_autosomal


def _round_copy_number(log_ratios: Array) -> Array:
    """Round to a multiple of 0.5 where one is close, and otherwise to two decimals."""
    ratios = np.exp(log_ratios)
    min_copies = np.where(log_ratios > 0, 3, 1)  # Of a diploid genome.
    rounded = np.maximum(np.rint(2 * ratios), min_copies) / 2
    is_close = np.abs(log_ratios - np.log(rounded)) < _MIN_GAIN
    return np.where(is_close, rounded, ratios.round(2))


def _segment_profile(profile: _Profile, chains: Array, critical_value: float) -> Array:
    """Label the windows 0, 1, ... by circular binary segmentation of each chromosome."""
    chromosome_bounds = np.flatnonzero(np.diff(chains, prepend=-1, append=-1))
    stack = list(pairwise(chromosome_bounds))
    is_segment_start = np.zeros(len(chains), bool)
    while stack:
        start, stop = stack.pop()
        is_segment_start[start] = True
        values = profile.values[start:stop]
        if len(values) < 2 * _MIN_SEGMENT_LENGTH:
            continue
        change_points = _find_change_points(values)
        inner = slice(*change_points)
        inner_length = len(values[inner])
        step = abs(np.median(values[inner]) - np.median(np.delete(values, inner)))
        error = profile.compute_errors(min(inner_length, len(values) - inner_length))
        if step > max(critical_value * error, _MIN_GAIN):
            stack += pairwise(np.unique([start, *(start + change_points), stop]))
    return np.cumsum(is_segment_start) - 1


def _find_change_points(values: Array) -> Array:
    """Return [start, stop] of the interval that differs most from its complement."""
    n_windows = len(values)
    # A running median preserves steps, and removes the dips at centromeres.
    rolling = pd.Series(values).rolling(_MEDIAN_FILTER_WIDTH, min_periods=1, center=True)
    smoothed = rolling.median().to_numpy()
    prefix_sums = np.append(0, np.cumsum(smoothed - smoothed.mean()))
    bounds = np.r_[0, _MIN_SEGMENT_LENGTH : n_windows - _MIN_SEGMENT_LENGTH + 1, n_windows]
    lengths = bounds - bounds[:, None]
    is_valid = (lengths >= _MIN_SEGMENT_LENGTH) & (lengths < n_windows)
    variances = np.where(is_valid, lengths * (n_windows - lengths) / n_windows, np.inf)
    scores = np.abs(prefix_sums[bounds] - prefix_sums[bounds, None]) / np.sqrt(variances)
    scores[~is_valid] = -1
    return bounds[list(np.unravel_index(scores.argmax(), scores.shape))]

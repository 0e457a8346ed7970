"""A coarse, dense form of a map, for detecting copy-number changes and rearrangements."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genome3d._data.contacts import ContactMap
from genome3d._data.pair_rows import merge_pixels
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes, group_consecutive_bins, merge_bins

# The approximate number of windows into which a larger map is merged.
_TARGET_WINDOW_COUNT = 1000
# A map with fewer windows is not analyzed.
_MIN_WINDOW_COUNT = 20
# Nor is one with more than this multiple of the target, which has too many contigs.
_MAX_WINDOW_COUNT_RATIO = 3
# Iterations of the rank-one fit to the trans counts.
_TRANS_BIAS_ITERATIONS = 20


@dataclass(frozen=True, eq=False)
class Windows:
    """The groups of consecutive bins that have contacts, in chain order.

    Attributes
    ----------
    window_of_bin : int ndarray of shape (n_bins,)
        The window of each bin, or else an adjacent one on its chromosome; -1 if there is none.
    bins : DataFrame of n_windows rows
        The bin table of the windows.
    chains : int ndarray of shape (n_windows,)
        The chromosome of each window, numbered consecutively from 0.
    covered_lengths : ndarray of shape (n_windows,)
        The total length of the bins with contacts, in base pairs.
    counts : ndarray of shape (n_windows, n_windows)
        Symmetric, with 0 on the diagonal and for unmeasured pairs.
    measured_fractions : ndarray of shape (n_windows,) or None
        If `counts` holds imputed values, the fraction of each row's sum that is not imputed.
    """

    window_of_bin: Array
    bins: pd.DataFrame
    chains: Array
    covered_lengths: Array
    counts: Array
    measured_fractions: Array | None = None

    def __len__(self) -> int:
        return len(self.chains)

    def expand_to_bins(self, ratios: Array) -> Array:
        """Return each bin's value of the (n_windows,) `ratios`, or 1 if it has no window."""
        return np.append(ratios, 1)[self.window_of_bin]  # Index -1 selects the appended 1.

    def compute_separations(self) -> Array:
        """Return ``abs(i - j)`` for cis pairs and n_windows for trans pairs, shaped as `counts`."""
        indices = np.arange(len(self), dtype=np.int16)
        is_cis = self.chains[:, None] == self.chains
        return np.where(is_cis, abs(indices[:, None] - indices), len(self))


def make_windows(contacts: ContactMap) -> Windows | None:
    """Merge a map into windows; return None if it is too small or has too many contigs."""
    bins = contacts.bins
    has_contacts = contacts.coverage() > 0
    bins_per_window = max(round(contacts.mask.sum() / _TARGET_WINDOW_COUNT), 1)
    groups = group_consecutive_bins(bins, bins_per_window)
    group_bins = merge_bins(bins, groups)
    codes = get_chromosome_codes(group_bins)
    covered_lengths = np.bincount(groups, has_contacts * (bins["end"] - bins["start"]))
    is_covered = covered_lengths > 0
    windows_per_chromosome = np.bincount(codes, is_covered)
    kept_groups = np.flatnonzero(is_covered & (windows_per_chromosome[codes] > 1))
    if not _MIN_WINDOW_COUNT <= len(kept_groups) <= _MAX_WINDOW_COUNT_RATIO * _TARGET_WINDOW_COUNT:
        return None

    exposure = has_contacts.astype(np.float64)
    merged_counts, _ = merge_pixels(contacts.pair_rows, contacts.unmeasured, groups, exposure)
    upper = merged_counts[kept_groups][:, kept_groups].toarray()
    window_of_group = pd.Series(range(len(kept_groups)), kept_groups).reindex(range(len(codes)))
    window_of_group = window_of_group.groupby(codes).ffill().groupby(codes).bfill().fillna(-1)
    return Windows(
        window_of_bin=window_of_group.to_numpy(np.intp)[groups],
        bins=group_bins.take(kept_groups),
        chains=np.unique(codes[kept_groups], return_inverse=True)[1],
        covered_lengths=covered_lengths[kept_groups],
        counts=upper + upper.T,
    )


def fit_trans_bias(trans_coverage: Array, chains: Array, is_measured_block: Array) -> Array:
    """Fit ``count[i, j] = bias[i] * bias[j]`` to the trans counts; return shape (n_windows,).

    `trans_coverage` holds their row sums over the pairs of chromosomes that `is_measured_block`,
    of shape (n_chromosomes, n_chromosomes), selects.
    """
    bias = np.sqrt(trans_coverage)
    for _ in range(_TRANS_BIAS_ITERATIONS):
        partner_sums = (is_measured_block @ np.bincount(chains, bias))[chains]
        bias = np.sqrt(bias * trans_coverage / np.where(partner_sums > 0, partner_sums, np.inf))
    return bias

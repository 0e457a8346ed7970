"""Detection of rearrangements: breaks in the assembly's chains, and junctions of distant loci.

A link is the boundary between two consecutive bins. Its insulation ratio is the observed count of
the short-range pairs that cross it, over their expected count.
"""

import numpy as np
import pandas as pd
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import betainc

from genome3d._data.contacts import ContactMap
from genome3d._data.count_unit import estimate_smallest_count
from genome3d._data.diagonals import Diagonals
from genome3d._typing import Array
from genome3d.bins import argsort_bins, compute_bin_width, has_positions
from genome3d.preprocessing._noise import FALSE_POSITIVE_RATE, extrapolate_tail
from genome3d.preprocessing._windows import Windows

# Diagonals are added until this many reads are expected to cross the median link.
_TARGET_CROSSING_READS = 100
# The largest number of diagonals that are added.
_MAX_OFFSET = 32
# The quantile at which a diagonal is winsorized for its expected counts.
_WINSORIZING_QUANTILE = 0.99
# The number of reads that random ligations can put across a break.
_NOISE_READS = 3
# The largest insulation ratio of a break. Domain boundaries have about a third.
_MAX_BREAK_RATIO = 0.15
# The same for a break without a junction. Yeast's rDNA and a fly's heterochromatin give 0.125.
_MAX_UNCONFIRMED_RATIO = 0.1
# The insulation ratio below which a link belongs to the tail of the map's weak links.
_WEAK_LINK_RATIO = 0.6
# The number of weakest links that do not count toward that tail, in a map of any size.
_BASE_BREAK_COUNT = 4
# One more such link is allowed for this many links.
_LINKS_PER_BREAK = 500
# The smallest insulation ratio of the links that flank a break.
_MIN_FLANK_RATIO = 0.4
# Both bins of a break have at least this fraction of the median number of partners.
_MIN_PARTNER_FRACTION = 0.5

# The smallest count of a junction, relative to that of adjacent windows. A junction within a
# window, on one copy in three, gives this.
_MIN_JUNCTION_PROXIMITY = 0.15
# Lower bound on the count of adjacent windows in that ratio, in reads.
_MIN_NEIGHBOR_READS = 20.0
# A junction has more reads than this.
_MIN_JUNCTION_READS = 9
# The side of each quadrant around a junction, in windows.
_QUADRANT_SIZE = 3
# A cis junction joins windows with a larger separation than this.
_MIN_JUNCTION_SEPARATION = 3 * _QUADRANT_SIZE
# The smallest ratio of a junction to its diagonal's mean, and to the adjacent quadrants.
_MIN_CONTRAST = 5.0
# The ratio to the adjacent quadrants that compartments give, which is the null hypothesis.
_NULL_CONTRAST = 2.5
# If this fraction of the windows has a candidate, the map is of one structure, not a population.
_MAX_CANDIDATE_FRACTION = 0.25


def mark_rearrangements(contacts: ContactMap, windows: Windows | None) -> ContactMap:
    """Cut the chain at its breaks, and report the breaks and the junctions."""
    if windows is None:
        return contacts
    bins = contacts.bins
    count_unit = estimate_smallest_count(contacts.pair_rows)
    break_bins, is_significant = _find_breaks(contacts, count_unit)
    break_windows = windows.window_of_bin[break_bins]
    junctions = _find_junctions(windows, count_unit, break_windows)
    # Bins without positions can skip an assembly gap, so there a break alone is no evidence.
    is_cut = is_significant & has_positions(bins)
    is_cut |= _are_adjacent(list(break_windows), np.ravel(junctions))
    break_bins = break_bins[is_cut]
    break_windows = break_windows[is_cut]
    if not (junctions or len(break_bins)):
        return contacts

    def format_breakpoint(window: int) -> str:
        nearby_breaks = break_bins[np.abs(break_windows - window) <= 1]
        if len(nearby_breaks):
            return _format_bin_end(bins, nearby_breaks[0])
        return _format_bin_end(windows.bins, window)

    descriptions = [
        f"{format_breakpoint(first)} joined to {format_breakpoint(second)}"
        for first, second in junctions
    ]
    descriptions += [f"chain cut at {_format_bin_end(bins, index)}" for index in break_bins]
    contacts = contacts.with_breaks(np.isin(np.arange(len(bins)), break_bins))
    return contacts.noting(rearrangements=tuple(dict.fromkeys(descriptions)))


def _format_bin_end(bins: pd.DataFrame, index: int) -> str:
    prefix = "" if has_positions(bins) else "bin "
    return f"{bins['chrom'].iloc[index]}:{prefix}{bins['end'].iloc[index]:,}"


def _find_breaks(contacts: ContactMap, count_unit: float) -> tuple[Array, Array]:
    """Return the bins after which the chain may be broken, and the mask of the significant ones.

    A significant break is weaker than the map's other weak links are under the null hypothesis.
    """
    diagonals = Diagonals(contacts)
    observed, expected, max_offset = _sum_crossing_counts(contacts, diagonals, count_unit)
    is_testable = expected > count_unit
    if not is_testable.any():
        return np.zeros(0, np.intp), np.zeros(0, bool)
    ratios = (observed + _NOISE_READS * count_unit) / np.maximum(expected, count_unit)
    ratios[~is_testable] = np.inf
    neighborhoods = sliding_window_view(np.pad(ratios, max_offset, "edge"), 2 * max_offset + 1)
    is_minimum = ratios == neighborhoods.min(axis=1)
    is_break = is_minimum & (ratios < _MAX_BREAK_RATIO)
    flank_ratios = np.minimum(np.roll(ratios, max_offset), np.roll(ratios, -max_offset))
    is_break &= flank_ratios > _MIN_FLANK_RATIO
    # Few pairs cross an extended segment too, but its adjacent bins are in contact.
    neighbors = diagonals[1]
    if len(neighbors.counts):
        max_count = _MAX_BREAK_RATIO * np.median(neighbors.counts) + count_unit
        is_break[neighbors.ranks] &= neighbors.counts <= max_count
    if is_break.any():
        # Pericentromeric bins have few partners, even where normalization hides their coverage.
        partner_counts = contacts.pair_rows.partner_counts[diagonals.ordered_bins]
        is_covered = partner_counts >= _MIN_PARTNER_FRACTION * np.median(partner_counts)
        is_break &= is_covered & np.roll(is_covered, -1)
    max_breaks = _BASE_BREAK_COUNT + len(ratios) // _LINKS_PER_BREAK
    min_strength = extrapolate_tail(1 / ratios[is_minimum], 1 / _WEAK_LINK_RATIO, max_breaks)
    max_ratio = min(1 / min_strength, _MAX_UNCONFIRMED_RATIO)
    return diagonals.ordered_bins[is_break], ratios[is_break] < max_ratio


def _sum_crossing_counts(
    contacts: ContactMap, diagonals: Diagonals, count_unit: float
) -> tuple[Array, Array, int]:
    """Return the observed and expected counts across each link, and the last offset used.

    Entry k is the link after ``diagonals.ordered_bins[k]``. Low coverage resembles a break before
    balancing, and a repeat does after it, so the smaller of both expectations is returned.
    """
    chain_ranks = np.argsort(argsort_bins(contacts.bins))
    biases = np.array([np.ones(len(contacts)), contacts.exposure])
    # Difference arrays of the observed counts, and of those expected without and with biases.
    differences = np.zeros((3, len(diagonals.ordered_bins)))
    n_nonempty_diagonals = 0
    for offset in range(1, _MAX_OFFSET + 1):
        ranks, first_bins, second_bins, counts = diagonals[offset]
        if not counts.any():
            continue
        separations = chain_ranks[second_bins] - chain_ranks[first_bins]
        winsorized = counts.clip(max=np.quantile(counts, _WINSORIZING_QUANTILE))
        totals = np.bincount(separations, winsorized)[separations]
        pair_values = [counts]
        for exposure in biases[:, first_bins] * biases[:, second_bins]:
            pair_values.append(exposure * totals / np.bincount(separations, exposure)[separations])
        differences[:, ranks] += pair_values
        differences[:, ranks + offset] -= pair_values
        n_nonempty_diagonals += 1
        median_expected = np.median(differences[1].cumsum())
        if n_nonempty_diagonals > 1 and median_expected > _TARGET_CROSSING_READS * count_unit:
            break
    sums = differences.cumsum(axis=1)
    return sums[0], sums[1:].min(axis=0), offset


def _find_junctions(
    windows: Windows, count_unit: float, break_windows: Array
) -> list[tuple[int, int]]:
    """Return the pairs of windows after which two distant loci are joined.

    The proximity is the count relative to that of adjacent windows. A junction is a peak of it
    that extends into only one of its four quadrants.
    """
    separations = windows.compute_separations()
    scales = _compute_window_scales(windows, count_unit)
    exposure = np.outer(scales, scales)
    proximity = windows.counts / exposure * (separations > _MIN_JUNCTION_SEPARATION)
    is_contiguous = _find_contiguous_flanks(windows)
    junctions: list[tuple[int, int]] = []
    for row, column in _find_junction_candidates(windows, proximity, separations, count_unit):
        # The edges of a junction extend along its rows, and give further peaks.
        if any(_are_adjacent([row, column], np.array(pair)).any() for pair in junctions):
            continue
        if not (is_contiguous[row] and is_contiguous[column]):
            continue
        medians = np.median(_extract_quadrants(proximity, row, column), axis=-1)
        row_side, column_side = np.unravel_index(medians.argmax(), medians.shape)
        adjacent_sides = ([1 - row_side, row_side], [column_side, 1 - column_side])
        background = medians[adjacent_sides].max() + count_unit / scales[row] / scales[column]
        is_at_breaks = _are_adjacent([row, column], break_windows).all()
        min_contrast = _NULL_CONTRAST if is_at_breaks else _MIN_CONTRAST
        if medians[row_side, column_side] <= min_contrast * background:
            continue
        # A binomial test of the quadrant's reads against those of each adjacent quadrant.
        reads = _extract_quadrants(windows.counts, row, column).sum(axis=-1) / count_unit
        exposures = _extract_quadrants(exposure, row, column).sum(axis=-1)
        null_weight = _NULL_CONTRAST * exposures[row_side, column_side]
        null_probabilities = null_weight / (null_weight + exposures[adjacent_sides])
        p_values = betainc(
            reads[row_side, column_side], reads[adjacent_sides] + 1, null_probabilities
        )
        if p_values.max() < FALSE_POSITIVE_RATE / len(windows) ** 2:
            junctions.append((int(row - row_side), int(column - column_side)))
    return junctions


def _compute_window_scales(windows: Windows, count_unit: float) -> Array:
    """Return the square root of each window's larger count with an adjacent window."""
    link_counts = windows.counts.diagonal(1) * (np.diff(windows.chains) == 0)
    neighbor_counts = np.maximum(np.append(link_counts, 0), np.append(0, link_counts))
    min_count = max(np.median(link_counts) / 2, _MIN_NEIGHBOR_READS * count_unit)
    return np.sqrt(np.maximum(neighbor_counts, min_count))


def _find_junction_candidates(
    windows: Windows, proximity: Array, separations: Array, count_unit: float
) -> Array:
    """Return the local maxima of `proximity`, highest first, of shape (n_peaks, 2)."""
    is_candidate = proximity > _MIN_JUNCTION_PROXIMITY
    is_candidate &= windows.counts > _MIN_JUNCTION_READS * count_unit
    if is_candidate.any():
        pair_counts = np.bincount(separations.ravel()).clip(1)
        diagonal_means = np.bincount(separations.ravel(), proximity.ravel()) / pair_counts
        thresholds = _MIN_CONTRAST * diagonal_means[separations[is_candidate]]
        is_candidate[np.nonzero(is_candidate)] = proximity[is_candidate] > thresholds
    if not 0 < is_candidate.any(axis=1).mean() < _MAX_CANDIDATE_FRACTION:
        return np.zeros((0, 2), np.intp)
    is_peak = proximity == scipy.ndimage.maximum_filter(proximity, 2 * _QUADRANT_SIZE + 1)
    peaks = np.argwhere(np.triu(is_candidate & is_peak))
    return peaks[np.argsort(-proximity[tuple(peaks.T)])]


def _are_adjacent(query_windows: list[int], reference_windows: Array) -> Array:
    """Return for each query window whether a reference window is at most 1 away."""
    distances = np.abs(np.subtract.outer(query_windows, reference_windows))
    return np.count_nonzero(distances <= 1, axis=1) > 0


def _find_contiguous_flanks(windows: Windows) -> Array:
    """Return the mask of the windows whose flanks are on one chromosome, and have no gap.

    Repeats that border a gap can resemble a junction.
    """
    width = 2 * _QUADRANT_SIZE
    starts = windows.bins["start"].to_numpy()
    max_span = (width + 2) * compute_bin_width(windows.bins)
    is_contiguous = windows.chains[width:] == windows.chains[:-width]
    is_contiguous &= starts[width:] - starts[:-width] <= max_span
    return np.pad(is_contiguous, _QUADRANT_SIZE)


def _extract_quadrants(matrix: Array, row: int, column: int) -> Array:
    """Return the values of the four quadrants around a pixel, of shape (2, 2, n_values)."""
    size = _QUADRANT_SIZE
    row_slices = (slice(row - size, row), slice(row + 1, row + size + 1))
    column_slices = (slice(column - size, column), slice(column + 1, column + size + 1))
    return np.array(
        [[matrix[rows, columns].ravel() for columns in column_slices] for rows in row_slices]
    )

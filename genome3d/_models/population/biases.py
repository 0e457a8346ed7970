"""Correction of balancing weights from the counts between near neighbors."""

from dataclasses import replace

import numpy as np

from genome3d._data.levels import ResolutionLevel
from genome3d._data.pair_rows import PairRows
from genome3d._typing import Array
from genome3d.bins import compute_bin_width

_MAX_SEPARATION = 2  # Of the pairs that are used, in bins.
_CORRECTION_ITERATIONS = 20  # Of iterative proportional fitting.
_PSEUDOCOUNT = 400.0  # The weight of the uncorrected bias, in reads.
_SMOOTHING_SD = 1.5  # Of the Gaussian filter on the log corrections, in beads.


def correct_biases_along_chain(level: ResolutionLevel) -> ResolutionLevel:
    """Return `level` with weights that equalize the near-neighbor counts along the chain.

    Balancing assumes equal contact totals, but bins in the interior do have more contacts. The
    distance to the nearest bins is more nearly constant.
    """
    diagonals = [_get_diagonal(level, offset) for offset in range(1, _MAX_SEPARATION + 1)]
    diagonals = [(pairs, counts) for pairs, counts in diagonals if counts.any()]
    corrections = np.ones(len(level))
    for _ in range(_CORRECTION_ITERATIONS):
        observed = np.full(len(level), _PSEUDOCOUNT)
        expected = _PSEUDOCOUNT * corrections
        for pairs, counts in diagonals:
            pair_weights = (corrections * level.weight)[pairs].prod(axis=0)
            expected_counts = pair_weights * counts.sum() / pair_weights.sum()
            for beads in pairs:
                observed[beads] += counts
                expected[beads] += expected_counts
        corrections *= np.sqrt(observed / expected)
    # Neighbors share their environment. Variation from bin to bin is noise or unannotated gaps.
    smooth_corrections = np.exp(_smooth_gaussian(np.log(corrections)))
    return replace(level, weight=level.weight * smooth_corrections)


def _smooth_gaussian(values: Array) -> Array:
    """Apply the Gaussian filter, cut at four SD, with the values reflected at both ends."""
    radius = round(4 * _SMOOTHING_SD)
    window = np.exp(-((np.arange(-radius, radius + 1) / _SMOOTHING_SD) ** 2) / 2)
    return np.convolve(np.pad(values, radius, "symmetric"), window / window.sum(), "valid")


def _get_diagonal(level: ResolutionLevel, offset: int) -> tuple[Array, Array]:
    """Return the measured cis pairs at a separation of `offset`, (2, n_pairs), and the counts."""
    first = np.arange(len(level) - offset)
    second = first + offset
    max_distance = (offset + 0.5) * compute_bin_width(level.bins)
    is_usable = level.chains[first] == level.chains[second]
    is_usable &= second < level.band_end[first]
    is_usable &= level.positions[second] - level.positions[first] < max_distance
    is_usable &= PairRows(level.unmeasured).look_up(first, second) == 0
    pairs = np.array([first[is_usable], second[is_usable]])
    return pairs, level.pairs.look_up(*pairs)

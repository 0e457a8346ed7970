"""The geometry of a count model: its radii, and whether three dimensions describe it."""

import numpy as np
import pandas as pd
from numpy.fft import irfft, rfft

from genome3d._data.count_model import CountModel
from genome3d._typing import Array
from genome3d.bins import select_evenly_spaced

# The convolution grid of a chain has at least 2**_MIN_GRID_BITS points.
_MIN_GRID_BITS = 14
# The minimum number of grid points per bin.
_GRID_POINTS_PER_BIN = 4
_SAMPLED_BEAD_COUNT = 200
# Maps of one simulated structure gave 0.69 to 0.77, and real genomes 0.18 to 0.48.
_MIN_EXPLAINED_FRACTION = 0.6
# With fewer, every territory touches all others, the center and the envelope. The fly has 5
# equivalents, and yeast and mammals have 13 to 19.
_MIN_EFFECTIVE_CHROMOSOMES = 8


def has_few_chromosomes(chromosomes: Array) -> bool:
    """Return whether the beads' codes amount to few chromosomes of equal length."""
    effective_count = len(chromosomes) ** 2 / (np.bincount(chromosomes) ** 2).sum()
    return bool(effective_count < _MIN_EFFECTIVE_CHROMOSOMES)


def is_three_dimensional(model: CountModel) -> bool:
    """Return whether three principal axes explain most of the distances, as for one structure.

    Classical scaling is applied to the squares of the RMS distances, which are about the distances
    of such a structure. All bins of `model` must be placed.
    """
    beads = select_evenly_spaced(len(model), _SAMPLED_BEAD_COUNT)
    gram = -(model.squared_matrix(beads, beads) ** 2) / 2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    eigenvalues = np.linalg.eigvalsh(gram)
    return bool(eigenvalues[-3:].sum() > _MIN_EXPLAINED_FRACTION * np.abs(eigenvalues).sum())


def compute_rms_radii(model: CountModel) -> Array:
    """Return each bin's RMS distance from the center of mass. All bins must be placed."""
    squared_radii = ((model.modes - model.modes.mean(axis=0)) ** 2).sum(axis=1)
    if model.is_population:
        center_covariance = model.wobble * _sum_correlated_amplitudes(model) / len(model)
        squared_radii += model.wobble**2 - 2 * center_covariance + center_covariance.mean()
    return np.sqrt(squared_radii)


def _sum_correlated_amplitudes(model: CountModel) -> Array:
    """Multiply the local amplitudes by their correlation matrix; the result is (n_bins,).

    Each chain is an FFT convolution on a fine grid, which takes near-linear time.
    """
    sums = np.empty(len(model))
    for rows in pd.Series(model.chains).groupby(model.chains).indices.values():
        grid_size = 1 << max(_MIN_GRID_BITS, (_GRID_POINTS_PER_BIN * len(rows)).bit_length())
        contour_positions = model.along[rows] - model.along[rows].min()
        amplitudes = model.wobble[rows]
        grid = np.linspace(0, contour_positions.max() or 1, grid_size)

        # Distribute each amplitude linearly over the two adjacent grid points.
        left_index, fraction = np.divmod(contour_positions / grid[1], 1)
        left_index = left_index.astype(np.intp)
        grid_amplitudes = np.bincount(
            np.r_[left_index, left_index + 1],
            weights=np.r_[amplitudes * (1 - fraction), amplitudes * fraction],
        )

        correlation = (1 + grid * (1 - grid / model.ring[rows[0]])) ** -model.fading
        circular_kernel = np.r_[correlation, correlation[-1], correlation[:0:-1]]
        convolution = irfft(rfft(grid_amplitudes, 2 * grid_size) * rfft(circular_kernel))
        sums[rows] = np.interp(contour_positions, grid, convolution[:grid_size])
    return sums

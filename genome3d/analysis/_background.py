"""The background of random ligations, fitted between libraries and made equal in all of them.

A random ligation joins two read ends regardless of their distance, so a library expects

    counts[i, j] = signal[i, j] + background * ends[i] * ends[j]

where `ends` is each bin's fraction of the read ends. One library alone does not identify its
background, since larger distances between chromosomes explain the same counts. The difference
between two libraries is identified, and a cleaner library can be given the other's background.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from genome3d._data.contacts import ContactMap, compute_band_positions
from genome3d._typing import Array
from genome3d.analysis._pairs import find_narrowest_band, sample_pairs
from genome3d.bins import argsort_bins, get_chromosome_codes

# The number of pairs above which diagonals are sampled.
_MAX_PAIRS = 1_000_000
# The number of segments along the genome into which each octave of separations is divided.
_SEGMENT_COUNT = 16
# The relative error of a stratum's frequency beyond counting noise. Larger residuals weigh less.
_RELATIVE_ERROR = 0.05
# The initial intercept, exponent and relative background of the regression, and their bounds.
_INITIAL_PARAMETERS = (0, 1, 0.1)
_PARAMETER_BOUNDS = ((-np.inf, 0, 0), (np.inf, 1, np.inf))


class _Strata(NamedTuple):
    """Sums over the pairs of each stratum, (n_strata,). `exposures` sums ends[i] * ends[j]."""

    pair_counts: Array
    counts: Array
    exposures: Array


def estimate_missing_backgrounds(libraries: Sequence[ContactMap]) -> Array:
    """Return the `background` that each library lacks to match the noisiest, (n_libraries,).

    The libraries have the same bins. Only the pairs of the narrowest band are used.
    """
    order = argsort_bins(libraries[0].bins)
    libraries = [library.select(order) for library in libraries]
    template = find_narrowest_band(libraries)
    rows, columns, _, multiplicities = sample_pairs(template, _MAX_PAIRS)
    end_fractions = np.array([_compute_end_fractions(library) for library in libraries])
    is_covered = end_fractions.min(axis=0) > 0
    weights = multiplicities * is_covered[rows] * is_covered[columns]
    codes = get_chromosome_codes(template.bins)
    octaves = np.where(codes[rows] == codes[columns], 1 + np.log2(columns - rows), 0)
    segments = _SEGMENT_COUNT * (rows + columns) // (2 * len(template))
    labels = _SEGMENT_COUNT * octaves.astype(np.intp) + segments
    strata = [
        _Strata(
            pair_counts=np.bincount(labels, weights),
            counts=np.bincount(labels, weights * library.pair_rows.look_up(rows, columns)),
            exposures=np.bincount(labels, weights * fractions[rows] * fractions[columns]),
        )
        for library, fractions in zip(libraries, end_fractions, strict=True)
    ]
    return np.array([max(_fit_background(clean, noisy) for noisy in strata) for clean in strata])


def add_random_ligations(
    library: ContactMap, background: float, rng: np.random.Generator
) -> ContactMap:
    """Add Poisson reads to the measured pairs of a library, at the rate `background`."""
    if background == 0:
        return library
    order = argsort_bins(library.bins)
    ordered = library.select(order)
    ligations = _sample_ligations(ordered, background, rng)
    return ordered.with_counts(ordered.counts + ligations).select(np.argsort(order))


def _sample_ligations(
    library: ContactMap, background: float, rng: np.random.Generator
) -> sparse.csr_array:
    """Return an upper triangle of random ligations. The bins must be in chain order."""
    fractions = _compute_end_fractions(library)
    cumulative_fractions = np.cumsum(fractions)
    band_ends = np.full(len(library), len(library))
    if library.cis_only:
        positions, cutoff = compute_band_positions(library.bins, library.max_separation)
        band_ends = np.searchsorted(positions, positions + cutoff, "right")

    row_columns = []
    row_counts = []
    for row, band_end in enumerate(band_ends):
        rate = background * fractions[row]
        lower, upper = cumulative_fractions[[row, band_end - 1]]
        # Sample by read or by pixel, whichever are fewer, so that the time is linear in the output.
        if rate * (upper - lower) < band_end - row:
            quantiles = rng.uniform(lower, upper, rng.poisson(rate * (upper - lower)))
            partners = np.searchsorted(cumulative_fractions, quantiles)
            columns, counts = np.unique(partners, return_counts=True)
        else:
            columns = np.arange(row + 1, band_end)
            counts = rng.poisson(rate * fractions[columns])
        row_columns.append(columns)
        row_counts.append(counts)
    indptr = np.cumsum([0, *map(len, row_columns)])
    return sparse.csr_array(
        (np.concatenate(row_counts), np.concatenate(row_columns), indptr), library.shape
    )


def compute_cis_fraction(library: ContactMap) -> float:
    """Return the fraction of all reads that lie within a chromosome; NaN without trans pairs."""
    if library.cis_only or len(library.lengths) == 1:
        return np.nan
    codes = get_chromosome_codes(library.bins)
    pixels = library.counts.tocoo()
    return float(pixels.data[codes[pixels.row] == codes[pixels.col]].sum() / pixels.data.sum())


def _compute_end_fractions(library: ContactMap) -> Array:
    """Return each bin's fraction of the read ends, of shape (n_bins,)."""
    end_counts = library.coverage() + 2 * library.mask * library.diagonal()
    return end_counts / end_counts.sum()


def _fit_background(clean: _Strata, noisy: _Strata) -> float:
    """Fit ``noisy = scale * (clean + background)**exponent`` to the frequencies of the strata.

    Cultures and conditions differ in the steepness of their contact decay. The exponent absorbs
    that, so that only a floor under the rarest contacts is attributed to random ligations.
    """
    from scipy.optimize import least_squares

    min_counts = np.minimum(clean.counts, noisy.counts)
    is_used = min_counts > 0
    if clean is noisy or is_used.sum() <= len(_INITIAL_PARAMETERS):
        return 0.0
    pair_counts = clean.pair_counts[is_used]
    weights = np.sqrt(
        pair_counts / pair_counts.mean() / (_RELATIVE_ERROR**2 + 1 / min_counts[is_used])
    )
    clean_frequencies = clean.counts[is_used] / clean.exposures[is_used]
    noisy_frequencies = noisy.counts[is_used] / noisy.exposures[is_used]
    clean_unit, noisy_unit = np.exp(
        np.average(np.log([clean_frequencies, noisy_frequencies]), axis=1, weights=pair_counts)
    )

    def compute_residuals(parameters: Array) -> Array:
        intercept, exponent, background = parameters
        predicted = intercept + exponent * np.log(clean_frequencies / clean_unit + background)
        return weights * (predicted - np.log(noisy_frequencies / noisy_unit))

    result = least_squares(
        compute_residuals, _INITIAL_PARAMETERS, bounds=_PARAMETER_BOUNDS, loss="soft_l1"
    )
    return float(result.x[-1] * clean_unit)

"""The count unit: the value that one read has in a map that may be scaled or normalized.

`estimate_count_unit` decides whether the values are scaled read counts at all, for preprocessing.
`estimate_count_unit_from_rows` always returns a unit, in which the solvers store the counts.
`compute_common_divisor` is exact for integers, for likelihoods that depend on the read depth.
"""

import numpy as np
from scipy import sparse

from genome3d._data.pair_rows import PairRows
from genome3d._typing import Array
from genome3d.bins import select_evenly_spaced

# The number of evenly spaced entries that are sampled from a map.
_SAMPLE_SIZE = 20_000
# The median of (a - b)^2 / (a + b) for two Poisson counts with the same mean.
_POISSON_DISPERSION = 0.45
# Upper bound on that statistic for read counts, relative to `_POISSON_DISPERSION`.
_MAX_OVERDISPERSION = 7
# For a unit of 0.1, 0.01, ..., the statistic must be within this factor of `_POISSON_DISPERSION`.
_DECIMAL_DISPERSION_FACTOR = 2
# Underdispersion is detectable only if the median count is above this many reads.
_MIN_READS_FOR_UNDERDISPERSION = 5
# The largest absolute deviation of a value that is taken as an integer.
_INTEGER_ATOL = 0.05
# More than this fraction of the values must be integers.
_MIN_INTEGER_FRACTION = 0.9
# The quantile of a normalized map's values that stands in for one read.
_SMALL_VALUE_QUANTILE = 0.1
# Values up to this multiple of the median row minimum must lie on the grid of the unit.
_GRID_TEST_RANGE = 4
# The largest absolute deviation from that grid, in units.
_GRID_ATOL = 1e-3
# A grid finer than this fraction of the median row minimum comes from rounding.
_MIN_RELATIVE_SPACING = 1e-4


def estimate_count_unit(pairs: PairRows) -> float | None:
    """Return the value of one read, or None if the values are not a multiple of read counts."""
    return pairs.get_or_compute("count_unit", lambda: _estimate_unit_from_sample(pairs))


def estimate_smallest_count(pairs: PairRows) -> float:
    """Return the count unit, or for a normalized map a low quantile of the values."""
    count_unit = estimate_count_unit(pairs)
    return count_unit or float(np.quantile(sample_values(pairs), _SMALL_VALUE_QUANTILE))


def estimate_count_unit_from_rows(sampled_rows: sparse.csr_array, partner_counts: Array) -> float:
    """Return the grid spacing of the values if they have one, and otherwise a low value.

    `sampled_rows`, of shape (n_rows, n_bins), holds nonempty rows of the symmetric matrix.
    `partner_counts`, of shape (n_rows,), is the number of measured pairs in each.
    """
    data = sampled_rows.data
    zero_fractions = 1 - np.minimum(np.diff(sampled_rows.indptr) / partner_counts, 1)
    has_zeros = zero_fractions > 0
    row_minima = np.minimum.reduceat(data, sampled_rows.indptr[:-1])
    if has_zeros.any():
        row_minima = row_minima[has_zeros]
    median_minimum = np.quantile(row_minima, 0.5, method="lower")
    low_values = np.unique(data[data <= _GRID_TEST_RANGE * median_minimum])
    # Rounding also puts a normalized map on a grid, but on one that is finer than its row minima.
    spacing = median_minimum if has_zeros.mean() > 0.5 else np.diff(low_values, prepend=0).min()
    multiples = low_values / spacing
    is_on_grid = np.allclose(multiples, np.rint(multiples), rtol=0, atol=_GRID_ATOL)
    if is_on_grid and spacing > _MIN_RELATIVE_SPACING * median_minimum:
        return float(spacing)
    # The sparser the map, the more of its values are single reads divided by their biases.
    single_read_quantile = np.median(zero_fractions) / 3
    return float(max(median_minimum, np.quantile(data, single_read_quantile, method="lower")))


def compute_common_divisor(counts: Array, default: float) -> float:
    """Return the greatest common divisor of `counts`, or `default` if they are not integers."""
    if (counts == np.rint(counts)).all() and counts.max() < 2**63:
        return float(np.gcd.reduce(counts.astype(np.int64)))
    return default


def sample_values(pairs: PairRows) -> Array:
    """Return the values of up to `_SAMPLE_SIZE` evenly spaced entries."""
    _, _, values = pairs.get_entries(select_evenly_spaced(pairs.nnz, _SAMPLE_SIZE))
    return values


def are_positive_integers(values: Array) -> bool:
    """Return whether nearly all `values` are close to a positive integer."""
    is_integer = np.abs(values - np.rint(values).clip(1)) < _INTEGER_ATOL
    return bool(is_integer.mean() > _MIN_INTEGER_FRACTION)


def _estimate_unit_from_sample(pairs: PairRows) -> float | None:
    """Test the spacing of the lower half of the values against their Poisson noise."""
    if pairs.nnz < 2:
        return None
    indices = select_evenly_spaced(pairs.nnz - 1, _SAMPLE_SIZE)
    _, _, interleaved = pairs.get_entries(np.column_stack([indices, indices + 1]).ravel())
    is_low = interleaved[::2] <= np.median(interleaved[::2])
    values = interleaved[::2][is_low]
    next_values = interleaved[1::2][is_low]
    # Only repeated values define the spacing, so that a few edited pixels do not.
    unique_values, multiplicities = np.unique(values, return_counts=True)
    repeated_values = unique_values[multiplicities > 1]
    if len(repeated_values):
        unit = np.quantile(np.diff(repeated_values, prepend=0), 0.25, method="lower")
        if _has_poisson_noise(values, next_values, unit) and are_positive_integers(values / unit):
            return float(unit)
    return 1.0 if are_positive_integers(values) else None


def _has_poisson_noise(values: Array, next_values: Array, unit: float) -> bool:
    """Return whether adjacent entries differ as much as counts of reads of this `unit` would."""
    dispersion = np.median((values - next_values) ** 2 / (values + next_values)) / unit
    # Frequencies that were rounded to decimals also have a spacing, so the test is stricter.
    is_decimal = unit < 0.5 and np.isclose(np.log10(unit), np.rint(np.log10(unit)))
    if not is_decimal:
        return dispersion < _POISSON_DISPERSION * _MAX_OVERDISPERSION
    is_deep = np.median(values) > _MIN_READS_FOR_UNDERDISPERSION * unit
    if is_deep and dispersion < _POISSON_DISPERSION / _DECIMAL_DISPERSION_FACTOR:
        return False
    return dispersion < _POISSON_DISPERSION * _DECIMAL_DISPERSION_FACTOR

"""The resolution that the sequencing depth of a map supports.

The criterion is the map resolution of Rao et al. 2014: 80% of the bins have 1,000 contacts. Only
non-empty bins on nuclear chromosomes are counted.
"""

import numpy as np

from genome3d._data.contacts import ContactMap, as_contact_map
from genome3d._data.nuclear import mask_non_nuclear_contigs
from genome3d._typing import Array, MatrixLike
from genome3d.bins import compute_bin_width, group_consecutive_bins

__all__ = ["supported_bin_size", "supported_coarsening"]

# The number of contacts at which a bin is sufficiently covered.
MIN_COVERAGE = 1000
# The fraction of bins that must reach MIN_COVERAGE.
_MIN_COVERED_FRACTION = 0.8
# The series 1, 2, 5, 10, 20, ... of coarsening factors and bin sizes.
_ROUND_NUMBERS = [mantissa * 10**exponent for exponent in range(10) for mantissa in (1, 2, 5)]


def supported_coarsening(X: MatrixLike) -> int | None:
    """Compute how many consecutive bins must be merged for sufficient coverage.

    Parameters
    ----------
    X : ContactMap or matrix of shape (n_bins, n_bins)
        Raw counts.

    Returns
    -------
    int or None
        A factor from the series 1, 2, 5, 10, 20, ..., or None if even whole chromosomes have too
        few contacts.
    """
    contacts = as_contact_map(X)
    coverage = _compute_nuclear_coverage(contacts)
    for factor in _ROUND_NUMBERS:
        groups = group_consecutive_bins(contacts.bins, factor)
        is_covered = np.bincount(groups, coverage)[groups[coverage > 0]] >= MIN_COVERAGE
        if is_covered.any() and is_covered.mean() >= _MIN_COVERED_FRACTION:
            return factor
    return None


def supported_bin_size(contacts: ContactMap) -> int | None:
    """Compute the smallest bin size with sufficient coverage.

    Parameters
    ----------
    contacts : ContactMap
        Raw counts.

    Returns
    -------
    int or None
        The size in base pairs, or None if no size is sufficient. A size below that of the map's
        bins is an estimate, which assumes that reads are uniform within each bin.
    """
    width = compute_bin_width(contacts.bins)
    factor = supported_coarsening(contacts)
    if factor is None:
        return None
    if factor > 1:
        return factor * width
    coverage = _compute_nuclear_coverage(contacts)
    coverage_quantile = np.quantile(coverage[coverage > 0], 1 - _MIN_COVERED_FRACTION)
    min_size = width * MIN_COVERAGE / coverage_quantile
    return min([width, *(size for size in _ROUND_NUMBERS if size >= min_size)])


def _compute_nuclear_coverage(contacts: ContactMap) -> Array:
    """Return the reads per bin, (n_bins,), with the diagonal; 0 outside nuclear chromosomes."""
    contacts.require_reads("Estimating the supported resolution")
    contacts = mask_non_nuclear_contigs(contacts).with_copy_number(None)
    return contacts.coverage() + contacts.diagonal() * contacts.mask

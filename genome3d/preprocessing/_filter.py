"""Masking of low-coverage bins."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genome3d._data.bias_detection import WEAK_BIAS_CORRELATION, has_bin_bias
from genome3d._data.blocks import ContactBlock
from genome3d._data.contacts import ContactMap
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes

# The number of partners that min_nonzero="auto" requires, as in cooler.
_DEFAULT_MIN_PARTNERS = 10
# The number of distances that determine a point in three dimensions.
_TRILATERATION_PARTNERS = 4
# The MAD rule keeps every bin with this fraction of its chromosome's median coverage. In a
# uniform map it would otherwise mask valid bins.
_MAD_EXEMPT_FRACTION = 0.5
# A bin below this fraction of the map's median coverage is masked, as Y is in a female.
_MIN_COVERAGE_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class BinFilter:
    """The bins to keep, and the thresholds for new rows.

    Attributes
    ----------
    mask : bool ndarray of shape (n_bins,)
        True for the bins to keep.
    min_partners : int
        The minimum number of nonzero pairs of a new row.
    min_coverage : float
        The minimum sum of a new row, in the unit of the counts.
    """

    mask: Array
    min_partners: int
    min_coverage: float

    def apply_to_block(self, block: ContactBlock) -> ContactBlock:
        """Mask the rows below the thresholds, and the columns outside `mask`."""
        pairs = block.pairs()
        row_mask = np.diff(pairs.indptr) >= self.min_partners
        row_mask &= pairs.sum(axis=1) >= self.min_coverage
        return block.with_scaling(
            np.where(row_mask, block.row_bias, np.nan),
            np.where(self.mask, block.column_bias, np.nan),
            is_balanced=block.is_balanced,
        )


def compute_bin_filter(
    contacts: ContactMap, *, min_nonzero: int | str = "auto", mad_max: float | None = 5.0
) -> BinFilter:
    """Select the bins with enough partners and coverage. The parameters are `FilterBins`'s."""
    pairs = contacts.pair_rows
    if min_nonzero == "auto":
        min_partners = _limit_min_partners(contacts, _DEFAULT_MIN_PARTNERS)
    else:
        min_partners = int(min_nonzero)
    if pairs.nnz and mad_max != 0:
        mask, min_coverage = _apply_coverage_rules(contacts, mad_max)
    else:
        mask = pairs.coverage > 0
        min_coverage = 0.0
    mask = mask & (pairs.partner_counts >= min_partners)
    if pairs.nnz and not mask.any():
        raise ValueError(
            f"FilterBins left no bin: none has min_nonzero={min_partners} partners and enough "
            "coverage. Lower min_nonzero, or use a coarser resolution."
        )
    return BinFilter(mask, min_partners, min_coverage)


def filter_bins(
    contacts: ContactMap, *, min_nonzero: int | str = "auto", mad_max: float | None = 5.0
) -> ContactMap:
    """Return the map with the mask of `compute_bin_filter` applied."""
    bin_filter = compute_bin_filter(contacts, min_nonzero=min_nonzero, mad_max=mad_max)
    return contacts.with_scaling(contacts.bias, bin_filter.mask)


def mask_low_coverage_bins(contacts: ContactMap, *, permanently: bool = False) -> ContactMap:
    """Mask nearly empty bins, which every method would embed far from all others.

    With `permanently`, masked bins get no coordinates after the fit, so the bins that are low
    only relative to their chromosome are kept.
    """
    is_biased = (
        contacts.bias is None
        and contacts.pair_rows.nnz > 0
        and has_bin_bias(contacts, WEAK_BIAS_CORRELATION)
    )
    if not is_biased:
        # Without biases, low coverage does mean a peripheral position.
        min_partners = _limit_min_partners(contacts, _TRILATERATION_PARTNERS)
        return filter_bins(contacts, min_nonzero=min_partners, mad_max=0)
    return filter_bins(contacts, mad_max=None) if permanently else filter_bins(contacts)


def _apply_coverage_rules(contacts: ContactMap, mad_max: float | None) -> tuple[Array, float]:
    """Return the mask of the bins with enough coverage, and the threshold for new rows."""
    coverage = contacts.coverage()
    log_coverage = pd.Series(
        np.log(coverage, out=np.full(len(coverage), np.nan), where=coverage > 0)
    )
    log_median = log_coverage.median()
    log_floor = log_median + np.log(_MIN_COVERAGE_FRACTION)
    mask = (log_coverage >= log_floor).to_numpy()
    if mad_max is None:
        return mask, np.exp(log_floor)
    by_chromosome = log_coverage.groupby(get_chromosome_codes(contacts.bins))
    deviations = log_coverage - by_chromosome.transform("median")
    cutoff = min(-mad_max * deviations.abs().median(), np.log(_MAD_EXEMPT_FRACTION))
    return mask & (deviations >= cutoff).to_numpy(), np.exp(log_median + cutoff)


def _limit_min_partners(contacts: ContactMap, requested: int) -> int:
    """Return `requested`, or half the median number of partners if that is less."""
    partner_counts = contacts.pair_rows.partner_counts
    if not partner_counts.any():
        return 0
    return min(requested, int(np.median(partner_counts[partner_counts > 0]) // 2))

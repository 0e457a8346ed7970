"""Checks that a fitted structure is usable."""

import math
import warnings

import numpy as np
import pandas as pd

from genome3d._data.levels import ResolutionLevel
from genome3d._models.structure.cis_alpha import drop_trans_pairs
from genome3d._models.structure.objective import ALPHA_RANGE
from genome3d._typing import Array

# The RMS bond length over the median one. Valid fits stay under 3.
_MAX_BOND_LENGTH_RATIO = 10.0
# The exponent for which the limits hold as they are stated.
_REFERENCE_ALPHA = -3.0
_ALPHA_BOUND_TOL = 0.02
# In a chain, consecutive bins have at least this multiple of the mean count of all pairs.
_MIN_BOND_ENRICHMENT = 1.5
# The remaining constants only select the cause that an error names.
# A map is sparse if its median bin has fewer reads.
_MIN_MEDIAN_READS = 100
# A bin is nearly empty if its balanced coverage is under this fraction of the median.
_MIN_RELATIVE_COVERAGE = 0.01
# A fitted alpha above this is shallower than that of any single chromosome.
_SHALLOW_ALPHA = -1.0


class UnusableStructureError(ValueError):
    """A fit ended in coordinates that represent no chromosome."""


def check_geometry(
    name: str, level: ResolutionLevel, coords: Array, alpha: float, *, is_alpha_fixed: bool
) -> None:
    """Raise an UnusableStructureError if (n, 3) `coords` have diverged.

    A shallow fixed `alpha`, as in a grid search, raises all ratios of distances to a power, and
    the limits with them.
    """
    power = max(_REFERENCE_ALPHA / alpha, 1.0) if is_alpha_fixed else 1.0
    coords = coords / (level.compute_bond_length(coords) or np.nan)
    max_radius = len(level) ** power
    max_ratio = _MAX_BOND_LENGTH_RATIO**power
    centroids = pd.DataFrame(coords).groupby(level.chains).transform("mean").to_numpy()
    chain_radius = _compute_radius_of_gyration(coords - centroids)
    radius = _compute_radius_of_gyration(coords)
    bonds = np.diff(coords, axis=0)[np.diff(level.chains) == 0]
    are_chains_intact = False
    if not chain_radius <= max_radius:
        symptom = (
            f"the chains' radius of gyration is {chain_radius:.3g} bond lengths, above the limit "
            f"of {max_radius:.3g}"
        )
    elif np.sum(bonds**2) > len(bonds) * max_ratio**2 and not _is_unordered(level):
        symptom = f"the RMS bond length is over {max_ratio:.3g} times the median"
    elif radius > max_radius:
        symptom = f"the chromosomes are {radius:,.0f} bond lengths apart"
        are_chains_intact = True
    else:
        return
    cause = _describe_cause(level, alpha, are_chains_intact=are_chains_intact)
    raise UnusableStructureError(f"{name} found no usable structure: {symptom}. {cause}")


def warn_if_alpha_at_bound(fitted_alpha: float) -> None:
    """Warn if a fitted exponent ended at a limit of `ALPHA_RANGE`."""
    if not ALPHA_RANGE[0] + _ALPHA_BOUND_TOL < fitted_alpha < ALPHA_RANGE[1] - _ALPHA_BOUND_TOL:
        warnings.warn(
            f"Alpha ran to its bound of {fitted_alpha:.1f}: these counts do not determine it. "
            "Give a fixed `alpha`, such as -3.",
            stacklevel=2,
        )


def _is_unordered(level: ResolutionLevel) -> bool:
    """Return whether consecutive rows are no neighbors, as in a general similarity matrix."""
    rows = np.arange(len(level))
    bond_count = level.pairs.look_up(rows[:-1], rows[1:]).mean()
    mean_count = level.total_count / math.comb(len(level), 2)
    return bool(0 < bond_count < _MIN_BOND_ENRICHMENT * mean_count)


def _describe_cause(level: ResolutionLevel, alpha: float, *, are_chains_intact: bool) -> str:
    """Name the measured property of the map or the fit that explains a divergence."""
    pairs = level.pairs
    median_reads = np.median(pairs.coverage)
    if median_reads < _MIN_MEDIAN_READS:
        return (
            f"The median bin has {median_reads:.0f} contacts, which are too few for this method. "
            "Use a coarser `resolution`, or for one cell SingleCellModel (`method=cell`)."
        )
    balanced_coverage = pairs.sum_rows(1 / level.weight) / level.weight
    low_count = np.sum(balanced_coverage < _MIN_RELATIVE_COVERAGE * np.median(balanced_coverage))
    if low_count and not are_chains_intact:
        return (
            f"After division by their biases, {low_count:,} bins have under "
            f"{_MIN_RELATIVE_COVERAGE:.0%} of the median coverage, which places them far from all "
            'others. Mask them, or balance the raw counts with `normalize="ice"`.'
        )
    if alpha > _SHALLOW_ALPHA:
        return (
            f"The counts were fitted as distance^{alpha:.2g}, which turns their range into extreme "
            "distances. Give a fixed `alpha`, such as -3, or 0.33 where it is positive."
        )
    if are_chains_intact:
        trans_fraction = 1 - drop_trans_pairs(level).total_count / level.total_count
        return (
            f"Only {100 * trans_fraction:.2g}% of the contacts join different chromosomes, which "
            "is too few to hold them together. Fit each chromosome as a `region`."
        )
    return (
        "The contacts between some consecutive bins are far weaker than one chain allows. Use a "
        "coarser `resolution`, or fit the parts of the chain as separate regions."
    )


def _compute_radius_of_gyration(coords: Array) -> float:
    return float(np.sqrt(coords.var(axis=0).sum()))

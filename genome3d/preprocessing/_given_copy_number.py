"""Conversion of a table of copy numbers to a relative copy number for each bin."""

import numpy as np
import pandas as pd

from genome3d._data.contacts import ContactMap
from genome3d._typing import Array, PathLike
from genome3d.bins import has_positions, match_chromosome

# Intervals that cover over this fraction of the genome determine the baseline copy number.
_MIN_BASELINE_COVERAGE = 0.85
# A value within this relative deviation from the baseline is the noise of a caller's estimate.
_BASELINE_RTOL = 0.05
# Log2 ratios of a whole genome are negative somewhere, or have a median below this value.
_MAX_MEDIAN_LOG_RATIO = 0.3
# The number of chromosome names that an error message lists.
_MAX_LISTED_NAMES = 30


def load_copy_number(source: PathLike | pd.DataFrame, contacts: ContactMap) -> Array:
    """Average copy-number intervals over the bins, relative to the baseline: shape (n_bins,)."""
    # Slow to import.
    from genome3d.io._copy_numbers import read_copy_numbers
    from genome3d.io._intervals import average_over_bins

    table = read_copy_numbers(source)
    if not has_positions(contacts.bins):
        raise ValueError("`copy_number` needs genomic positions. Give `resolution` or `bins`.")
    genome = contacts if contacts.findings.overview is None else contacts.findings.overview
    names = list(genome.bins["chrom"].cat.categories)
    intervals = _rename_numbered_x(table.intervals, names)
    overlap_fractions = average_over_bins(intervals, np.ones(len(intervals)), genome.bins)
    is_whole_genome = len(genome.lengths) > 1 and not genome.findings.by_name
    if is_whole_genome and len(intervals) and not overlap_fractions.any():
        listed_names = ", ".join(names[:_MAX_LISTED_NAMES])
        raise ValueError(
            f"No interval of `copy_number` overlaps the bins, which lie on {listed_names}."
        )

    copies = intervals["copies"].to_numpy()
    baseline = table.baseline
    is_covered = genome.coverage() > 0
    is_complete = overlap_fractions[is_covered].sum() > _MIN_BASELINE_COVERAGE * is_covered.sum()
    if is_complete and copies.any():
        baseline = _compute_median_copies(intervals)
        is_uncentered = copies.min() >= 1 and baseline > 2**_MAX_MEDIAN_LOG_RATIO
        if table.is_log_ratio and is_whole_genome and is_uncentered:
            raise ValueError(
                f"The segment means of `copy_number` have a median of {np.log2(baseline):.2g} and "
                "none is negative, so they are not log2 ratios. If they are copies or linear "
                "ratios, name their column copies."
            )
    if baseline is None:
        raise ValueError(
            "The gains and losses of `copy_number` show that the sample is not diploid, but not "
            "which ploidy it has. Add the segments of unchanged copy number."
        )
    changes = copies / baseline - 1
    changes[np.abs(changes) < _BASELINE_RTOL] = 0
    return (1 + average_over_bins(intervals, changes, contacts.bins)).round(6).clip(0)


def _compute_median_copies(intervals: pd.DataFrame) -> float:
    """Return the median of the nonzero copy numbers, weighted by length."""
    lengths = (intervals["end"] - intervals["start"]) * (intervals["copies"] > 0)
    cumulative_lengths = lengths.groupby(intervals["copies"]).sum().cumsum()
    return float(cumulative_lengths.ge(lengths.sum() / 2).idxmax())


def _rename_numbered_x(intervals: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Rename chromosome 23, as FACETS calls the human X, if the map has 22 but no 23."""
    if match_chromosome("23", names) or not match_chromosome("22", names):
        return intervals
    return intervals.replace({"chrom": {"23": "X", "chr23": "chrX"}})

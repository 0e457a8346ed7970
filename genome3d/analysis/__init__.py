"""Measurements on structures, and comparisons of structures and of conditions."""

from genome3d.analysis._bin_tracks import (
    compaction,
    measure_bins,
    measure_chromosomes,
    radial_position,
)
from genome3d.analysis._calibration import calibrate, match_scales
from genome3d.analysis._comparison import Comparison, compare, compare_homologs
from genome3d.analysis._difference import ConditionComparison, compare_conditions, diff
from genome3d.analysis._distances import distances, neighbors
from genome3d.analysis._ensemble import as_single_structure
from genome3d.analysis._matching import on_bins
from genome3d.analysis._side_by_side import fitted_apart
from genome3d.io._intervals import read_loci, read_pairs

__all__ = [
    "Comparison",
    "ConditionComparison",
    "as_single_structure",
    "calibrate",
    "compaction",
    "compare",
    "compare_conditions",
    "compare_homologs",
    "diff",
    "distances",
    "fitted_apart",
    "match_scales",
    "measure_bins",
    "measure_chromosomes",
    "neighbors",
    "on_bins",
    "radial_position",
    "read_loci",
    "read_pairs",
]

"""Detection of different genome assemblies from the chromosome lengths in bin tables."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from genome3d.bins import compute_bin_width, has_positions
from genome3d.io._loci import encode_chromosomes

# Releases of one assembly differ in their mitochondrial genome, as hg19 and GRCh37 do.
_MITOCHONDRIAL_NAME = r"(?i)(chr)?MT?"
# A bin that ends at a multiple of this many base pairs was cut by a grid or by a region.
_GRID_UNIT = 1000
# Without exact lengths, each table must have this many chromosomes that are longer than the
# other's by this ratio. Regions and unmapped ends do not shorten both tables in that way.
_MIN_LONGER_CHROMOSOMES = 2
_MIN_LENGTH_RATIO = 1.1


def check_same_assembly(bin_tables: Sequence[pd.DataFrame]) -> None:
    """Raise ValueError if the chromosome lengths of two bin tables contradict each other."""
    extents = [_compute_extents(bins) for bins in bin_tables if has_positions(bins)]
    for first, second in combinations(extents, 2):
        codes = encode_chromosomes(second, pd.Categorical(first["chrom"]))
        first_shared = first[codes >= 0].reset_index(drop=True)
        second_shared = second.iloc[codes[codes >= 0]].reset_index(drop=True)
        conflicts = _find_conflicts(first_shared, second_shared)
        if len(conflicts):
            first_row = first_shared.loc[conflicts[0]]
            second_row = second_shared.loc[conflicts[0]]
            raise ValueError(
                f"The inputs are from different assemblies: chromosome {first_row['chrom']} "
                f"ends at {first_row['end']:,} bp in one, and at {second_row['end']:,} bp in "
                "another. Map all reads to the same assembly."
            )


def _compute_extents(bins: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each chromosome code, with its last bin's ``start`` and ``end``.

    ``is_exact`` is True if that end is the length of the chromosome: the bin is the only narrow
    one of a regular grid. Otherwise the chromosome may continue beyond it.
    """
    is_irregular = bins["end"] - bins["start"] != compute_bin_width(bins)
    is_last = bins["end"] == bins.groupby("chrom", observed=True)["end"].transform("max")
    is_exact = is_irregular & (bins["end"] % _GRID_UNIT != 0) & is_last[is_irregular].all()
    last_bins = bins.assign(is_exact=is_exact)[is_last]
    return last_bins.drop_duplicates("chrom").sort_values("chrom")


def _find_conflicts(first: pd.DataFrame, second: pd.DataFrame) -> pd.Index:
    """Return the index of the rows in which two aligned tables of extents disagree."""
    # A difference of 1 is that between 0-based and 1-based coordinates.
    is_conflict = first["is_exact"] & second["is_exact"] & (abs(first["end"] - second["end"]) > 1)
    is_conflict |= first["is_exact"] & (second["start"] > first["end"])
    is_conflict |= second["is_exact"] & (first["start"] > second["end"])
    is_longer = first["start"] > _MIN_LENGTH_RATIO * second["end"]
    is_shorter = second["start"] > _MIN_LENGTH_RATIO * first["end"]
    if np.minimum(is_longer.sum(), is_shorter.sum()) >= _MIN_LONGER_CHROMOSOMES:
        is_conflict |= is_longer | is_shorter
    is_nuclear = ~first["chrom"].astype(str).str.fullmatch(_MITOCHONDRIAL_NAME)
    return first.index[is_conflict & is_nuclear]

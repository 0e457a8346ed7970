"""Parsing loci, and mapping them to beads."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.bins import (
    BIN_COLUMNS,
    compute_bin_width,
    get_chromosome_codes,
    has_positions,
    parse_region,
)
from genome3d.io._homologs import match_homologs, strip_homolog
from genome3d.io._loci import encode_chromosomes
from genome3d.io._request import MAX_POSITION

# The number of chromosome names that a message lists.
_MAX_LISTED_CHROMOSOMES = 30
# The number of copies of a gene that a message lists.
_MAX_LISTED_COPIES = 5


def format_chromosomes(bins: pd.DataFrame) -> str:
    """List the first chromosome names of a bin table, for a message."""
    return ", ".join(bins["chrom"].cat.categories[:_MAX_LISTED_CHROMOSOMES])


def parse_loci(
    texts: Sequence[str], bins: pd.DataFrame, genes: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Parse names of `genes`, regions such as ``chr2:10Mb-11Mb``, or ``name=region``.

    Returns a table with ``chrom``, ``start``, ``end`` and ``name``, and one row per text. A
    chromosome without a homolog keeps that name, to which `expand_homologs` applies.
    """
    loci = [_find_gene(text, bins, genes) or _parse_named_region(text, bins) for text in texts]
    return pd.DataFrame(loci, columns=[*BIN_COLUMNS, "name"])


def _find_gene(
    text: str, bins: pd.DataFrame, genes: pd.DataFrame | None
) -> tuple[str, int, int, str] | None:
    """Return the extent of the rows of `genes` with this name, or None without any.

    Letter case is ignored only if no name matches exactly, since the fly's dl and Dl are two genes.
    Rows on a chromosome that `bins` lacks, such as an alternate haplotype, yield to the others.
    """
    if genes is None:
        return None
    name = text.strip()
    matches = genes[genes["name"] == name]
    if matches.empty:
        matches = genes[genes["name"].str.lower() == name.lower()]
    if matches.empty:
        return None
    spellings = matches["name"].unique()
    if len(spellings) > 1:
        raise ValueError(f"{name} may be {' or '.join(spellings)}. Give the name in its own case.")
    chromosome_names = list(bins["chrom"].cat.categories)
    is_present = [bool(match_homologs(str(chrom), chromosome_names)) for chrom in matches["chrom"]]
    if any(is_present):
        matches = matches[is_present]
    copies = _merge_intervals(matches, max_gap=compute_bin_width(bins))
    if len(copies) > 1:
        regions = [f"{chrom}:{start}-{end}" for chrom, start, end in copies[:_MAX_LISTED_COPIES]]
        raise ValueError(
            f"{name} lies at {len(copies):,} separate loci, such as {', '.join(regions)}. "
            f"Specify one, as in {name}={regions[0]}."
        )
    return *copies[0], spellings[0]


def _merge_intervals(intervals: pd.DataFrame, max_gap: int) -> list[tuple[str, int, int]]:
    """Merge intervals, such as transcripts or exons, that are at most `max_gap` bp apart."""
    merged: list[tuple[str, int, int]] = []
    for chrom, start, end in sorted(intervals[BIN_COLUMNS].itertuples(index=False)):
        if merged and merged[-1][0] == chrom and start <= merged[-1][2] + max_gap:
            merged[-1] = (chrom, merged[-1][1], max(end, merged[-1][2]))
        else:
            merged.append((chrom, start, end))
    return merged


def _parse_named_region(text: str, bins: pd.DataFrame) -> tuple[str, int, int, str]:
    chromosome_names = _list_accepted_names(bins)
    label, separator, region = text.rpartition("=")
    names_with_separator = tuple(name for name in chromosome_names if "=" in name)
    if not separator or text.startswith(names_with_separator):
        label = text
        region = text
    try:
        chrom, start, end = parse_region(region, chromosome_names)
    except ValueError as error:
        if ":" in text:
            raise
        raise ValueError(f"{error} A gene's name must be among the `genes`.") from None
    homologs = match_homologs(chrom, list(bins["chrom"].cat.categories))
    is_on_chromosome = bins["chrom"].isin(homologs)
    return chrom, start, end or bins["end"][is_on_chromosome].max(), label


def _list_accepted_names(bins: pd.DataFrame) -> list[str]:
    """List the chromosome names of `bins`, and then those names without their homologs."""
    names = list(bins["chrom"].cat.categories)
    return list(dict.fromkeys([*names, *map(strip_homolog, names)]))


def find_central_beads(structure: Structure, loci: pd.DataFrame) -> Array:
    """Return the placed bin nearest each locus's midpoint, (n_loci,); -1 if it overlaps none.

    The first three columns of `loci` are the chromosome, the start and the end.
    """
    bins = structure.bins
    if not has_positions(bins) and (loci.iloc[:, 1] > len(bins)).any():
        raise ValueError("The structure has no genomic positions. Fit with `resolution` or `bins`.")

    # Offset each chromosome, so that one sorted axis covers the genome.
    locus_codes = encode_chromosomes(bins, pd.Categorical(loci.iloc[:, 0].astype(str)))
    locus_starts = MAX_POSITION * locus_codes + loci.iloc[:, 1].to_numpy(np.int64)
    locus_ends = MAX_POSITION * locus_codes + loci.iloc[:, 2].to_numpy(np.int64)
    midpoints = (locus_starts + locus_ends) // 2
    bin_bounds = MAX_POSITION * get_chromosome_codes(bins) + bins[["start", "end"]].to_numpy().T
    rows = np.flatnonzero(structure.placed)
    rows = rows[np.argsort(bin_bounds[0, rows], kind="stable")]
    bin_starts, bin_ends = bin_bounds[:, rows]

    # The candidates, (2, n_loci), are the bins that start just before and just after the midpoint.
    next_index = np.searchsorted(bin_starts, midpoints, "right")
    candidates = np.clip([next_index - 1, next_index], 0, len(rows) - 1)
    starts = bin_starts[candidates]
    ends = bin_ends[candidates]
    gaps = np.maximum(starts - midpoints, midpoints - ends + 1).astype(float)
    overlaps = (ends > locus_starts) & (starts < np.maximum(locus_ends, locus_starts + 1))
    gaps[~overlaps] = np.inf
    nearest = np.choose(gaps.argmin(axis=0), candidates)
    return np.where(overlaps.any(axis=0), rows[nearest], -1)


def require_central_beads(structure: Structure, loci: pd.DataFrame) -> Array:
    """Like `find_central_beads`, but raise ValueError for a locus without a bead."""
    beads = find_central_beads(structure, loci)
    if (beads < 0).any():
        name = loci["name"].iloc[beads.argmin()]
        raise ValueError(f"{name} has no position: it is outside the structure, or was excluded.")
    return beads


def make_chromosome_mask(structure: Structure, names: Sequence[str] | str | None) -> Array:
    """Return a mask, (n_bins,), of the named chromosomes; all True without `names`."""
    if not names:
        return np.ones(len(structure), bool)
    chromosome_names = list(structure.bins["chrom"].cat.categories)
    selected_names = []
    for name in [names] if isinstance(names, str) else names:
        chrom, _, end = parse_region(name, _list_accepted_names(structure.bins))
        if end is not None:
            raise ValueError(f"Give a whole chromosome, not {name}. A locus can be a `mark`.")
        selected_names += match_homologs(chrom, chromosome_names)
    mask = structure.bins["chrom"].isin(selected_names).to_numpy()
    if not structure.placed[mask].any():
        raise ValueError("No bin of the selected chromosomes has a position.")
    return mask

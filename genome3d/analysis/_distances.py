"""Distances between loci, and the nearest neighbors of a locus."""

import warnings
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from genome3d._typing import Array
from genome3d.analysis._confidence import compute_distance_intervals, describe_intervals
from genome3d.analysis._ensemble import StructureOrEnsemble, has_homologs
from genome3d.analysis._loci import (
    find_central_beads,
    format_chromosomes,
    parse_loci,
    require_central_beads,
)
from genome3d.analysis._side_by_side import SEPARATE_FITS_NOTE
from genome3d.analysis._sources import QUANTILES, DistanceSource, make_source
from genome3d.bins import BIN_COLUMNS, format_size, parse_size
from genome3d.io._homologs import expand_homolog_pairs, expand_homologs
from genome3d.io._intervals import PAIR_COLUMNS

Pairs: TypeAlias = pd.DataFrame | Sequence[tuple[str, str]]


def distances(
    structure: StructureOrEnsemble, pairs: Pairs, *, genes: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Measure the distance between the central beads of pairs of loci.

    Parameters
    ----------
    structure : Structure or sequence of Structure
        A population is measured over its cells, and an ensemble over its models. The
        conformations of a nucleus are pooled over their homologs.
    pairs : DataFrame, or sequence of pairs of str
        A table from `read_pairs`, or pairs of loci such as ``("chr2:10Mb", "chr2:12Mb-13Mb")``.
    genes : DataFrame, optional
        A table from `read_loci`, whose names are accepted as loci.

    Returns
    -------
    DataFrame of n_pairs rows
        The pairs with ``distance``, the RMS over cells or models, and the distribution over them:
        ``sd``, ``q05``, ``median`` and ``q95``, all in the structure's units. The distribution is
        NaN for a single structure. Refits add ``ci_low`` and ``ci_high``, the 95% confidence
        interval of ``distance``. Every value is NaN for an unplaced locus, and for a pair beyond
        the band of the fitted map. If the chromosomes are named by homolog, a pair that names
        none has a row for each, with the index label of the pair.
    """
    source = make_source(structure)
    pair_table, rows, columns = locate_pairs(source, pairs, genes)
    rms_distances = source.compute_distances(rows, columns)
    is_missing = np.isnan(rms_distances)
    if is_missing.any():
        cause = describe_missing_distances(source, rows[is_missing], columns[is_missing])
        message = f"{is_missing.sum():,} of {len(pair_table):,} pairs have no distance. {cause}"
        warnings.warn(message, stacklevel=2)

    statistics = np.where(is_missing, np.nan, source.compute_distribution(rows, columns))
    table = pair_table.assign(
        distance=rms_distances,
        **dict(zip(["sd", *QUANTILES], statistics, strict=True)),
        **compute_distance_intervals(source, rows, columns),
    )
    return source.annotate_table(table, **describe_intervals(source))


def locate_pairs(
    source: DistanceSource, pairs: Pairs, genes: pd.DataFrame | None
) -> tuple[pd.DataFrame, Array, Array]:
    """Return the table of pairs, with a row for each homolog, and the two bins of each row.

    A locus without a placed bin gets -1. Raises ValueError if no pair has a distance.
    """
    pair_table = as_pair_table(pairs, source.bins, genes)
    representative = source.representative
    if has_homologs(representative):
        pair_table = expand_homolog_pairs(pair_table, source.bins)
    rows = find_central_beads(representative, pair_table[PAIR_COLUMNS[:3]])
    columns = find_central_beads(representative, pair_table[PAIR_COLUMNS[3:]])
    if not source.is_defined(rows, columns).any():
        cause = describe_missing_distances(source, rows, columns)
        raise ValueError(f"No pair has a distance. {cause}")
    return pair_table, rows, columns


def as_pair_table(pairs: Pairs, bins: pd.DataFrame, genes: pd.DataFrame | None) -> pd.DataFrame:
    """Validate `pairs`, and return a table with the columns PAIR_COLUMNS."""
    if not len(pairs):
        raise ValueError("`pairs` is empty.")
    if isinstance(pairs, pd.DataFrame):
        missing_columns = [name for name in PAIR_COLUMNS if name not in pairs]
        if missing_columns:
            raise ValueError(f"The table of pairs lacks the columns {', '.join(missing_columns)}.")
        return pairs
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise ValueError('`pairs` must be a list of pairs, such as [("chr2:10Mb", "chr2:12Mb")].')
    first_loci = parse_loci([pair[0] for pair in pairs], bins, genes)
    second_loci = parse_loci([pair[1] for pair in pairs], bins, genes)
    table = pd.concat(
        [first_loci[BIN_COLUMNS].add_suffix("1"), second_loci[BIN_COLUMNS].add_suffix("2")], axis=1
    )
    return table.assign(name=first_loci["name"] + " to " + second_loci["name"])


def describe_missing_distances(source: DistanceSource, rows: Array, columns: Array) -> str:
    """Name the causes for which the pairs of `rows` and `columns` have no distance."""
    causes = []
    is_located = (rows >= 0) & (columns >= 0)
    if not is_located.all():
        chromosomes = format_chromosomes(source.bins)
        causes.append(f"A locus is outside the structure ({chromosomes}), or in an excluded bin.")
    if is_located.any() and source.max_separation is not None:
        band = format_size(source.max_separation)
        causes.append(f"The map did not measure pairs beyond its band of {band}.")
    if is_located.any() and source.is_fitted_separately:
        causes.append(SEPARATE_FITS_NOTE)
    return " ".join(causes)


def neighbors(
    structure: StructureOrEnsemble,
    locus: str,
    n_neighbors: int = 10,
    *,
    beyond: int | str = 0,
    genes: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Find the bins that are nearest in space to the central bead of a locus.

    Parameters
    ----------
    structure : Structure or sequence of Structure
        A population is measured over its cells, and an ensemble over its models.
    locus : str
        A region such as ``"chr2:10Mb-11Mb"``, or a name from `genes`. Its bins are excluded.
    n_neighbors : int
        The number of bins to return.
    beyond : int or str
        Bins within this many base pairs of the locus are excluded too.
    genes : DataFrame, optional
        A table from `read_loci`.

    Returns
    -------
    DataFrame of at most n_neighbors rows
        ``chrom``, ``start``, ``end``, the RMS ``distance`` in the structure's units, and the
        genomic ``separation`` in base pairs, which is missing on other chromosomes. It is sorted
        by distance, and indexed by bin. Refits add ``ci_low`` and ``ci_high``, as for `distances`.
        If the chromosomes are named by homolog and `locus` names none, there is such a list for
        each, and the column ``homolog`` says whose it is.
    """
    source = make_source(structure)
    if n_neighbors < 1:
        raise ValueError(f"`n_neighbors` must be at least 1, not {n_neighbors}.")
    loci = expand_homologs(parse_loci([locus], source.bins, genes), source.bins)
    beads = find_central_beads(source.representative, loci)
    if (beads < 0).all():
        require_central_beads(source.representative, loci)
    margin = parse_size(beyond)
    tables = []
    for bead, (chrom, start, end) in zip(beads, loci[BIN_COLUMNS].to_numpy(), strict=True):
        if bead >= 0:
            table = _find_neighbors(source, bead, (start - margin, end + margin), n_neighbors)
            tables.append(table.assign(homolog=chrom) if len(loci) > 1 else table)
    return source.annotate_table(pd.concat(tables), **describe_intervals(source))


def _find_neighbors(
    source: DistanceSource, bead: int, excluded_range: tuple[int, int], n_neighbors: int
) -> pd.DataFrame:
    """Return the bins nearest to `bead`, except those in `excluded_range` of its chromosome."""
    bins = source.bins
    is_cis = source.chromosomes == source.chromosomes[bead]
    is_excluded = is_cis & (bins["end"] > excluded_range[0]) & (bins["start"] < excluded_range[1])
    table = bins[BIN_COLUMNS].assign(
        distance=source.compute_distances(np.full(len(bins), bead), np.arange(len(bins))),
        separation=(bins["start"] - bins["start"][bead]).abs().astype("Int64").where(is_cis),
    )
    table = table[~is_excluded].dropna(subset="distance").nsmallest(n_neighbors, "distance")
    rows = table.index.to_numpy()
    return table.assign(**compute_distance_intervals(source, np.full(len(rows), bead), rows))

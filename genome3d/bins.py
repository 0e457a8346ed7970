"""Bin tables: DataFrames with ``chrom``, ``start`` and ``end``, one row per bin.

Positions are 0-based and half-open, as in BED. ``chrom`` is categorical, in order of first
appearance. A map without genomic positions gets bins of width 1.
"""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genome3d._typing import Array

# The columns that every bin table has.
BIN_COLUMNS = ["chrom", "start", "end"]
# Base pairs per unit prefix.
_UNIT_FACTORS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
# A number and its unit prefix, as in "2.5Mb".
_SIZE_PATTERN = re.compile(
    r"(\d+(?:\.\d*)?(?:e\+?\d{1,2})?|\.\d+)\s*([kmg]?)(?:bp?)?", re.IGNORECASE
)
# A comma or underscore before exactly three digits, so that "2,5Mb" is not read as 25 Mb.
_THOUSANDS_SEPARATOR = re.compile(r"[,_](?=\d{3}(?!\d))")
# The separator of a start and an end: a hyphen, an en dash as in papers, or two points.
_RANGE_SEPARATOR = re.compile(r"-|\u2013|\.\.")
# A number below this one is never in base pairs if the other bound of its interval has a unit.
_MIN_BARE_POSITION = 1000
# The maximum number of chromosome names in an error message.
_MAX_LISTED_NAMES = 30
_INVALID_SIZE_MESSAGE = "{!r} is not a whole number of base pairs, such as 25000 or 2.5Mb."


def make_bins(sizes: Mapping[str, int], resolution: int = 1) -> pd.DataFrame:
    """Tile chromosomes with bins of equal width.

    Parameters
    ----------
    sizes : mapping of str to int
        The size of each chromosome, in base pairs.
    resolution : int, default=1
        The bin width, in base pairs. The last bin of a chromosome may be narrower.

    Returns
    -------
    bins : DataFrame of shape (n_bins, 3)
        The bin table.

    Examples
    --------
    >>> make_bins({"chr1": 250}, 100).values.tolist()
    [['chr1', 0, 100], ['chr1', 100, 200], ['chr1', 200, 250]]
    """
    chromosome_sizes = np.array(list(sizes.values()), np.int64)
    bin_counts = -(-chromosome_sizes // resolution)
    codes = np.repeat(np.arange(len(chromosome_sizes)), bin_counts)
    chrom = pd.Categorical.from_codes(codes, list(sizes))
    start = rank_within_groups(codes) * resolution
    end = np.minimum(start + resolution, chromosome_sizes[codes])
    return pd.DataFrame({"chrom": chrom, "start": start, "end": end})


def check_bins(
    bins: pd.DataFrame | Mapping[str, ArrayLike] | None,
    n_bins: int,
    lengths: ArrayLike | None = None,
) -> pd.DataFrame:
    """Validate a bin table, or make one for a map without genomic positions.

    Parameters
    ----------
    bins : DataFrame, mapping of column name to array, or None
        The columns ``chrom``, ``start`` and ``end`` in base pairs, and any others.
    n_bins : int
        The expected number of rows.
    lengths : array of shape (n_chromosomes,), optional
        The expected number of bins per chromosome.

    Returns
    -------
    bins : DataFrame of shape (n_bins, n_columns)
        A copy with a categorical ``chrom`` and int64 positions. If `bins` is None, bins of width 1
        on chromosomes named ``chain1``, ``chain2`` and so on.

    Raises
    ------
    ValueError
        If a column or value is missing, a bin is empty, or the sizes disagree.
    """
    bin_counts = np.atleast_1d(n_bins if lengths is None else lengths)
    if lengths is not None and ((bin_counts % 1 != 0) | (bin_counts < 1)).any():
        raise ValueError(f"lengths are bins per chromosome, not {bin_counts.tolist()}.")
    if bin_counts.sum() != n_bins:
        raise ValueError(f"lengths sum to {bin_counts.sum()}, but there are {n_bins} bins.")
    if bins is None:
        return make_bins({f"chain{k}": int(count) for k, count in enumerate(bin_counts, 1)})

    table = pd.DataFrame(bins, copy=True).reset_index(drop=True)
    missing_columns = [name for name in BIN_COLUMNS if name not in table]
    if missing_columns:
        raise ValueError(f"The bin table lacks the column {', '.join(missing_columns)}.")
    if len(table) != n_bins:
        raise ValueError(f"The bin table has {len(table)} rows, but there are {n_bins} bins.")
    if table[BIN_COLUMNS].isna().any(axis=None):
        raise ValueError("The bin table has a row without a chromosome, start or end.")
    codes, names = pd.factorize(table["chrom"])
    table["chrom"] = pd.Categorical.from_codes(codes, [str(name) for name in names])
    table = table.astype({"start": np.int64, "end": np.int64})
    invalid_rows = np.flatnonzero((table["start"] < 0) | (table["end"] <= table["start"]))
    if invalid_rows.size:
        locus = format_locus(table, invalid_rows[0])
        raise ValueError(f"The bin {locus} is empty or starts below 0.")
    if lengths is not None and not np.array_equal(np.bincount(codes), bin_counts):
        raise ValueError("lengths and the bin table disagree on the bins per chromosome.")
    return table


def get_chromosome_codes(bins: pd.DataFrame) -> Array:
    """Return the integer code of each bin's chromosome.

    Parameters
    ----------
    bins : DataFrame
        A bin table with a categorical ``chrom``, as from `check_bins`.

    Returns
    -------
    codes : int64 array of shape (n_bins,)
        Indices into ``bins["chrom"].cat.categories``.
    """
    return bins["chrom"].array.codes.astype(np.int64)


def compute_midpoints(bins: pd.DataFrame) -> Array:
    """Compute the genomic midpoint of each bin.

    Parameters
    ----------
    bins : DataFrame
        A bin table.

    Returns
    -------
    midpoints : float64 array of shape (n_bins,)
        In base pairs.
    """
    return (bins["start"].to_numpy() + bins["end"].to_numpy()) / 2


def compute_bin_width(bins: pd.DataFrame) -> int:
    """Compute the median bin width, ignoring the truncated last bin of each chromosome.

    Parameters
    ----------
    bins : DataFrame
        A bin table.

    Returns
    -------
    bin_width : int
        In base pairs. If every chromosome has one bin, the median over all bins.
    """
    widths = bins["end"].to_numpy() - bins["start"].to_numpy()
    is_interior = bins["chrom"].duplicated(keep="last").to_numpy()
    return int(np.median(widths[is_interior] if is_interior.any() else widths))


def argsort_bins(bins: pd.DataFrame) -> Array:
    """Return the indices that sort the bins by chromosome code and then by start.

    Parameters
    ----------
    bins : DataFrame
        A bin table.

    Returns
    -------
    order : int array of shape (n_bins,)
        Row indices, in the order of the beads along their chains.
    """
    return np.lexsort((bins["start"].to_numpy(), get_chromosome_codes(bins)))


def rank_within_groups(sorted_labels: Array) -> Array:
    """Number the elements of each run of equal labels from 0.

    Parameters
    ----------
    sorted_labels : int array of shape (n,)
        Non-decreasing labels, such as the chromosome codes of sorted bins.

    Returns
    -------
    ranks : int array of shape (n,)
        The offset of each element from the first one with its label.

    Examples
    --------
    >>> rank_within_groups(np.array([0, 0, 0, 1, 1])).tolist()
    [0, 1, 2, 0, 1]
    """
    return np.arange(len(sorted_labels)) - np.searchsorted(sorted_labels, sorted_labels)


def group_consecutive_bins(bins: pd.DataFrame, group_size: int) -> Array:
    """Assign consecutive bins of each chromosome to groups.

    Parameters
    ----------
    bins : DataFrame
        A bin table, in any order.
    group_size : int
        Bins per group. The last group of a chromosome may be smaller.

    Returns
    -------
    groups : int64 array of shape (n_bins,)
        The group of each bin, numbered from 0 in genomic order.
    """
    order = argsort_bins(bins)
    starts_group = rank_within_groups(get_chromosome_codes(bins)[order]) % group_size == 0
    groups = np.empty(len(bins), np.int64)
    groups[order] = np.cumsum(starts_group) - 1
    return groups


def select_evenly_spaced(n_bins: int, max_count: int) -> Array:
    """Select evenly spaced row indices, from the first row to the last.

    Parameters
    ----------
    n_bins : int
        The number of rows.
    max_count : int
        The maximum number of indices.

    Returns
    -------
    indices : int64 array of shape (min(n_bins, max_count),)
        In ascending order.
    """
    return np.linspace(0, n_bins - 1, min(max_count, n_bins)).astype(np.int64)


def merge_bins(bins: pd.DataFrame, groups: Array) -> pd.DataFrame:
    """Merge the bins of each group into one bin that spans them.

    Parameters
    ----------
    bins : DataFrame
        A bin table.
    groups : int array of shape (n_bins,)
        The group of each bin, from 0 to ``n_groups - 1``. A group lies on one chromosome.

    Returns
    -------
    merged : DataFrame of shape (n_groups, n_columns)
        A column named ``length`` is summed, other numeric columns are averaged, and non-numeric
        columns are dropped.
    """
    first_rows = np.unique(groups, return_index=True)[1]
    merged = {"chrom": bins["chrom"].array[first_rows]}
    for name, reduction in (("start", np.minimum), ("end", np.maximum)):
        merged[name] = bins[name].to_numpy()[first_rows]
        reduction.at(merged[name], groups, bins[name].to_numpy())
    for name in bins.columns.difference(BIN_COLUMNS, sort=False):
        if pd.api.types.is_numeric_dtype(bins[name]):
            aggregation = "sum" if str(name).lower() == "length" else "mean"
            merged[name] = bins[name].groupby(groups).agg(aggregation).to_numpy()
    return pd.DataFrame(merged)


def has_positions(bins: pd.DataFrame) -> bool:
    """Test whether a bin table holds genomic positions rather than bin indices.

    Parameters
    ----------
    bins : DataFrame
        A bin table.

    Returns
    -------
    has_positions : bool
        True if any bin is wider than 1.
    """
    return bool((bins["end"].to_numpy() - bins["start"].to_numpy() > 1).any())


def format_locus(bins: pd.DataFrame, first_index: int, last_index: int | None = None) -> str:
    """Format the locus of one bin or of a range of bins.

    Parameters
    ----------
    bins : DataFrame
        A bin table.
    first_index : int
        The row of the first bin.
    last_index : int, optional
        The row of the last bin, inclusive. By default, `first_index`.

    Returns
    -------
    locus : str
        Such as ``chr2:10,000-20,000``.
    """
    chrom = bins["chrom"].iloc[first_index]
    start = bins["start"].iloc[first_index]
    end = bins["end"].iloc[first_index if last_index is None else last_index]
    return f"{chrom}:{start:,}-{end:,}"


def parse_size(size: str | float) -> int:
    """Parse a genomic length.

    Parameters
    ----------
    size : str or number
        A number, optionally with thousands separators and the unit bp, kb, Mb or Gb.

    Returns
    -------
    size : int
        In base pairs.

    Examples
    --------
    >>> parse_size("2.5Mb"), parse_size("100 kb"), parse_size("25,000")
    (2500000, 100000, 25000)
    """
    number, factor = _split_size(size)
    return _require_whole(number * (factor or 1), size)


def _split_size(size: str | float) -> tuple[Decimal, int | None]:
    """Return the number and the base pairs per unit, or None if `size` has no unit."""
    match = _SIZE_PATTERN.fullmatch(_THOUSANDS_SEPARATOR.sub("", str(size).strip()))
    if match is None:
        raise ValueError(_INVALID_SIZE_MESSAGE.format(size))
    has_unit = match.end(1) < match.end()
    return Decimal(match[1]), _UNIT_FACTORS[match[2].lower()] if has_unit else None


def _require_whole(base_pairs: Decimal, size: str | float) -> int:
    if base_pairs != int(base_pairs):
        raise ValueError(_INVALID_SIZE_MESSAGE.format(size))
    return int(base_pairs)


def _parse_interval(start_text: str, end_text: str) -> tuple[int, int]:
    """Parse two bounds in base pairs. A unit may be written only once, as in 16.7-16.8Mb."""
    start, start_factor = _split_size(start_text)
    end, end_factor = _split_size(end_text)
    if start_factor is None and (start < end or start < _MIN_BARE_POSITION):
        start_factor = end_factor
    if end_factor is None and end < _MIN_BARE_POSITION:
        end_factor = start_factor
    return (
        _require_whole(start * (start_factor or 1), start_text),
        _require_whole(end * (end_factor or 1), end_text),
    )


def format_size(size: int) -> str:
    """Format a genomic length so that `parse_size` reads it back.

    Parameters
    ----------
    size : int
        In base pairs.

    Returns
    -------
    text : str
        The length in bp, kb or Mb.

    Examples
    --------
    >>> format_size(2_500_000), format_size(25_000), format_size(500)
    ('2.5Mb', '25kb', '500bp')
    """
    if size >= 1e6:
        return f"{size / 1e6:.12g}Mb"
    if size >= 1e3:
        return f"{size / 1e3:.12g}kb"
    return f"{size:.12g}bp"


def match_chromosome(name: str, chromosome_names: Sequence[str]) -> str | None:
    """Look up a chromosome name, ignoring letter case and the prefix ``chr``.

    Parameters
    ----------
    name : str
        The name to look up.
    chromosome_names : sequence of str
        The candidates.

    Returns
    -------
    match : str or None
        The exact match, or else the first equivalent candidate, or else None.
    """
    if name in chromosome_names:
        return name
    normalized_name = name.lower().removeprefix("chr")
    for candidate in chromosome_names:
        if candidate.lower().removeprefix("chr") == normalized_name:
            return candidate
    return None


def parse_region(region: str, chromosome_names: Sequence[str]) -> tuple[str, int, int | None]:
    """Parse a chromosome, an interval or a single position.

    Parameters
    ----------
    region : str
        Such as ``chr2``, ``chr2:10Mb-20Mb``, ``chr2:10-20Mb`` or ``chr2:451,000``.
    chromosome_names : sequence of str
        The valid chromosomes, matched by `match_chromosome`.

    Returns
    -------
    chrom : str
        An element of `chromosome_names`.
    start : int
        In base pairs.
    end : int or None
        In base pairs, exclusive. None for a whole chromosome.
    """
    chrom = match_chromosome(region.strip(), chromosome_names)
    if chrom:
        return chrom, 0, None
    name, _, interval = region.rpartition(":")
    chrom = match_chromosome(name.strip(), chromosome_names)
    if chrom is None:
        choices = ", ".join(chromosome_names[:_MAX_LISTED_NAMES])
        if len(chromosome_names) > _MAX_LISTED_NAMES:
            choices += ", ..."
        raise ValueError(f"Unknown region {region!r}. The chromosomes are {choices}.")
    bounds = _RANGE_SEPARATOR.split(interval, maxsplit=1)
    if len(bounds) == 1:
        position = parse_size(interval)
        return chrom, position, position + 1
    start, end = _parse_interval(*bounds)
    if end <= start:
        raise ValueError(f"The region {region!r} ends before it starts.")
    return chrom, start, end


def find_overlapping_bins(bins: pd.DataFrame, chrom: str, start: int, end: float | None) -> Array:
    """Find the bins that overlap an interval.

    Parameters
    ----------
    bins : DataFrame
        A bin table.
    chrom : str
        The chromosome, spelled as in `bins`.
    start : int
        In base pairs.
    end : int or None
        In base pairs, exclusive. None for the end of the chromosome.

    Returns
    -------
    indices : int array of shape (n_overlapping,)
        Rows of `bins`, in ascending order.

    Raises
    ------
    ValueError
        If no bin overlaps the interval.
    """
    overlaps = (bins["chrom"] == chrom) & (bins["end"] > start) & (bins["start"] < (end or np.inf))
    if not overlaps.any():
        raise ValueError(f"No bin lies in {chrom} from position {start:,}.")
    return np.flatnonzero(overlaps)


def find_region_bins(bins: pd.DataFrame, region: str) -> Array:
    """Find the bins that overlap a region.

    Parameters
    ----------
    bins : DataFrame
        A bin table.
    region : str
        As for `parse_region`, such as ``chr2:10Mb-20Mb``.

    Returns
    -------
    indices : int array of shape (n_overlapping,)
        Rows of `bins`, in ascending order.

    Raises
    ------
    ValueError
        If `region` is invalid or no bin overlaps it.
    """
    chrom, start, end = parse_region(region, list(bins["chrom"].unique()))
    return find_overlapping_bins(bins, chrom, start, end)


def find_circular_codes(
    circular: bool | str | Sequence[str], chromosome_names: Sequence[str]
) -> list[int]:
    """Find the codes of the circular chromosomes.

    Parameters
    ----------
    circular : bool, str or sequence of str
        True for all chromosomes, False for none, or the names of the circular ones.
    chromosome_names : sequence of str
        All chromosomes, in the order of their codes.

    Returns
    -------
    codes : list of int
        Indices into `chromosome_names`, in ascending order.
    """
    if isinstance(circular, bool | np.bool_):
        return list(range(len(chromosome_names))) if circular else []
    circular_names = [circular] if isinstance(circular, str) else circular
    codes = set()
    for name in circular_names:
        chrom = match_chromosome(str(name), chromosome_names)
        if chrom is None:
            raise ValueError(f"The circular chromosome {name!r} is not in the map.")
        codes.add(chromosome_names.index(chrom))
    return sorted(codes)

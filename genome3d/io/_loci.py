"""Mapping the chromosome names and positions of a file to a bin table."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes, match_chromosome
from genome3d.io._request import MAX_BINS, MAX_POSITION, ReadRequest

# From this many distinct positions on, a spurious common divisor is improbable.
MIN_GRID_POSITIONS = 20
# The approximate number of positions from which `factorize_pixel_ends` guesses the grid spacing.
_GRID_SAMPLE_SIZE = 500
# A chromosome name within a file name.
_CHROMOSOME_TOKEN = re.compile(r"(?<![A-Za-z])chr(?:\d+[LR]?|[IVX]+|[YMWZ])(?![A-Za-z\d])")


def infer_resolution(positions: Array, resolution: int | None = None) -> int | None:
    """Infer the bin width of which `positions` are the starts or midpoints, or return None.

    With fewer than `MIN_GRID_POSITIONS` distinct positions, the width must be a round number, and
    is reduced to a divisor of the requested `resolution`.

    >>> infer_resolution(np.array([20_000, 60_000, 140_000])), infer_resolution(np.array([3, 4, 9]))
    (40000, None)
    """
    unique_positions = np.unique(positions)
    if len(unique_positions) > 1:
        spacing = int(np.gcd.reduce(np.diff(unique_positions)))
    else:
        spacing = resolution or 0
    if len(unique_positions) < MIN_GRID_POSITIONS:
        if spacing < 10 or (spacing < 1000 and spacing % 10):
            return None
        spacing = int(np.gcd(spacing, resolution or spacing))
    # Starts and midpoints, each 0-based or 1-based.
    valid_offsets = (0, 1, spacing // 2, (spacing + 1) // 2)
    if spacing > 1 and unique_positions[0] % spacing not in valid_offsets:
        spacing = int(np.gcd(spacing, unique_positions[0]))
    return spacing if spacing > 1 else None


def factorize_pixel_ends(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Factorize two (n_pixels,) arrays of positions or bin IDs with common codes.

    Returns the codes of `first`, those of `second`, and the unique values. On a regular grid, a
    lookup table makes this several times faster than `pd.factorize`.
    """
    samples = [end[:: len(end) // _GRID_SAMPLE_SIZE + 1] for end in (first, second)]
    spacing = int(np.gcd.reduce(np.concatenate(samples))) or 1
    grid_size = max(first.max(), second.max()) // spacing + 1
    if grid_size <= MAX_BINS:
        first_indices = first // spacing if spacing > 1 else first
        second_indices = second // spacing if spacing > 1 else second
        # The floor divisions were all exact if and only if the sums agree.
        if spacing * (first_indices.sum() + second_indices.sum()) == first.sum() + second.sum():
            is_used = np.zeros(grid_size, bool)
            is_used[first_indices] = True
            is_used[second_indices] = True
            lookup = np.cumsum(is_used, dtype=np.int32) - 1
            unique_values = spacing * np.flatnonzero(is_used)
            return lookup.take(first_indices), lookup.take(second_indices), unique_values
    codes, unique_values = pd.factorize(np.concatenate([first, second]))
    return codes[: len(first)], codes[len(first) :], unique_values


def convert_to_half_open(start: Array, end: Array) -> tuple[Array, Array]:
    """Convert closed intervals, such as 1-1000 or 1000-1999, to 0-based half-open ones."""
    is_half_open = np.isin(end, start).sum() >= np.isin(end + 1, start).sum()
    if is_half_open:
        return start, end
    is_zero_based = (start % 10 == 0).sum() > (start % 10 == 1).sum() or start.min() == 0
    if is_zero_based:
        return np.where(start == 1, 0, start), end + 1
    return start - 1, end


def infer_chromosome_name(path: Path, request: ReadRequest) -> str:
    """Name the only chromosome of a file, from the file name or else the requested region."""
    names = set(_CHROMOSOME_TOKEN.findall(path.name))
    if len(names) == 1:
        return names.pop()
    return re.split("[:,]", request.regions[0])[0].strip() if request.regions else "chain1"


def sort_chromosome_names(names: Sequence[str]) -> list[str]:
    """Sort names in natural order, with the mitochondrial genome last.

    >>> sort_chromosome_names(["chrM", "chr10", "chrX", "chr2"])
    ['chr2', 'chr10', 'chrX', 'chrM']
    """

    def make_sort_key(name: str) -> tuple[bool, str]:
        normalized_name = name.lower().removeprefix("chr")
        padded_name = re.sub(r"\d+", lambda digits: digits[0].zfill(12), normalized_name)
        return normalized_name in ("m", "mt"), padded_name

    return sorted(names, key=make_sort_key)


def encode_chromosomes(bins: pd.DataFrame, chrom: pd.Categorical) -> Array:
    """Return the code in `bins` of each element of `chrom`, or -1 for an absent chromosome."""
    codes_by_name = {name: code for code, name in enumerate(bins["chrom"].cat.categories)}
    matches = [
        name if name in codes_by_name else match_chromosome(name, list(codes_by_name))
        for name in chrom.categories
    ]
    category_codes = np.array([codes_by_name.get(match, -1) for match in matches], np.int64)
    return category_codes[chrom.codes]


def locate_positions(bins: pd.DataFrame, chrom: pd.Categorical, positions: Array) -> Array:
    """Return the row of the bin that contains each of the (n,) `positions`, or -1."""
    offsets = get_chromosome_codes(bins) * MAX_POSITION
    start = offsets + bins["start"].to_numpy()
    end = offsets + bins["end"].to_numpy()
    queries = encode_chromosomes(bins, chrom) * MAX_POSITION + positions
    order = np.argsort(start, kind="stable")
    rows = order[np.maximum(np.searchsorted(start[order], queries, "right") - 1, 0)]
    return np.where((start[rows] <= queries) & (queries < end[rows]), rows, -1)

"""What a user can state about the nucleus: a radial track, and the centromeres."""

from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genome3d._typing import Array, PathLike
from genome3d.bins import (
    BIN_COLUMNS,
    compute_midpoints,
    get_chromosome_codes,
    has_positions,
    match_chromosome,
)

RadialTrack: TypeAlias = PathLike | ArrayLike | None
Centromeres: TypeAlias = PathLike | pd.DataFrame | None

_SIGN_BY_SUFFIX = {"peripheral": 1, "central": -1}
_MIN_COVERED_FRACTION = 0.5  # Of the placed bins, that a radial track must cover.


class OrientedTrack(NamedTuple):
    """`values`, (n_bins,), rise toward the periphery. That is assumed unless `is_sign_known`."""

    values: Array
    is_sign_known: bool


def validate_annotations(
    bins: pd.DataFrame, is_placed: Array, radial_track: RadialTrack, centromeres: Centromeres
) -> None:
    """Raise a ValueError for annotations that cannot be used, before the time of a fit is spent."""
    is_genome = np.ptp(get_chromosome_codes(bins)[is_placed]) > 0
    for name, value in (("radial_track", radial_track), ("centromeres", centromeres)):
        if value is not None and not is_genome:
            raise ValueError(f"`{name}` applies to a map of several chromosomes, but this has one.")
    if radial_track is not None:
        read_radial_track(radial_track, bins, is_placed)
    if centromeres is not None:
        locate_centromeres(centromeres, bins, is_placed)


def read_radial_track(
    track: PathLike | ArrayLike, bins: pd.DataFrame, is_placed: Array
) -> OrientedTrack:
    """Read a track as `read_track` does, with an optional suffix ``::central`` or ``::peripheral``.

    The suffix says what high values mean. GPSeq scores are central, and arrays peripheral.
    """
    from genome3d.io import read_track

    sign = 1
    is_sign_known = True
    if isinstance(track, str | Path):
        path, _, suffix = str(track).rpartition("::")
        if suffix.lower() in _SIGN_BY_SUFFIX and path:
            sign = _SIGN_BY_SUFFIX[suffix.lower()]
        else:
            path = str(track)
            file_name, _, column = Path(path).name.lower().partition("::")
            is_sign_known = "gpseq" in column or ("gpseq" in file_name and "lam" not in column)
            sign = -1 if is_sign_known else 1
        values = read_track(path, bins)
    else:
        values = np.asarray(track, np.float64)
        if values.shape != (len(bins),):
            raise ValueError(f"`radial_track` has shape {values.shape} for {len(bins)} bins.")
    is_covered = np.isfinite(values) & is_placed
    covered_fraction = is_covered.sum() / is_placed.sum()
    if covered_fraction < _MIN_COVERED_FRACTION:
        raise ValueError(
            f"`radial_track` has values for {covered_fraction:.0%} of the bins, and needs at least "
            f"{_MIN_COVERED_FRACTION:.0%}. Give a genome-wide track on the map's assembly."
        )
    if np.ptp(values[is_covered]) == 0:
        raise ValueError("`radial_track` has the same value in all bins.")
    return OrientedTrack(np.where(is_covered, sign * values, np.nan), is_sign_known)


def locate_centromeres(
    centromeres: PathLike | pd.DataFrame, bins: pd.DataFrame, is_placed: Array
) -> Array:
    """Return the row of the placed bin nearest to the centromere of each listed chromosome.

    Several intervals on one chromosome, such as its two centromeric bands, count as their span.
    """
    from genome3d.io._intervals import read_loci

    if not has_positions(bins):
        raise ValueError("`centromeres` need genomic positions. Fit with `resolution` or `bins`.")
    loci = centromeres if isinstance(centromeres, pd.DataFrame) else read_loci(centromeres)
    if not set(BIN_COLUMNS) <= set(loci.columns):
        raise ValueError(f"`centromeres` needs the columns {', '.join(BIN_COLUMNS)}.")
    spans = loci.groupby("chrom", observed=True).agg(start=("start", "min"), end=("end", "max"))
    names = list(bins["chrom"].cat.categories)
    codes = get_chromosome_codes(bins)
    midpoints = compute_midpoints(bins)
    rows = []
    for chrom, start, end in spans.itertuples():
        name = match_chromosome(str(chrom), names)
        if name is None:
            continue
        candidates = np.flatnonzero(is_placed & (codes == names.index(name)))
        if len(candidates):
            rows.append(candidates[np.abs(midpoints[candidates] - (start + end) / 2).argmin()])
    if len(rows) < 2:
        raise ValueError(
            f"`centromeres` lie on {len(rows)} of the map's chromosomes, and at least 2 are "
            f"needed. The map has {', '.join(names[:30])}."
        )
    return np.sort(rows)

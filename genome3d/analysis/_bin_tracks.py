"""Measurements of each bin and of each chromosome."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

from genome3d._data.contacts import compute_band_positions
from genome3d._models.radial import Centromeres, RadialTrack
from genome3d._typing import Array
from genome3d.analysis._confidence import Statistic, compute_track_intervals, describe_intervals
from genome3d.analysis._ensemble import StructureOrEnsemble
from genome3d.analysis._nuclear_tracks import compute_trans_fractions
from genome3d.analysis._radial import (
    UndefinedTrackError,
    check_within_band,
    estimate_radii,
    tabulate_radial_positions,
)
from genome3d.analysis._sources import DistanceSource, make_source
from genome3d.bins import BIN_COLUMNS, argsort_bins, compute_bin_width, format_size, parse_size

# The default window of `compaction`, in bins.
_DEFAULT_WINDOW_BINS = 10
# The fraction of a window's bins that must be placed.
_MIN_PLACED_FRACTION = 0.8


def radial_position(
    structure: StructureOrEnsemble,
    *,
    radial_track: RadialTrack = None,
    centromeres: Centromeres = None,
) -> pd.DataFrame:
    """Estimate the radial position of each bin. Larger is more peripheral.

    For the population of a genome, it is relative to the genome's mean, and comes from the trans
    contacts. For the conformations of a nucleus, or under a `Nucleus` constraint, it is the
    distance from the center of the nucleus. Otherwise it is the RMS distance from the center of
    mass, which for separately fitted chromosomes is each one's own.

    Parameters
    ----------
    structure : Structure or sequence of Structure
        A population is averaged over its cells, and an ensemble over its models.
    radial_track, centromeres : optional
        As for `genome3d.PopulationModel`. They apply only to the population of a genome, and
        replace what was stated for its fit.

    Returns
    -------
    DataFrame of n_bins rows
        ``chrom``, ``start``, ``end`` and ``radial``; NaN for an unplaced bin. A nucleus adds
        ``radial_sd`` over its conformations and the mean ``envelope_distance``. Refits add the 95%
        confidence interval ``radial_ci_low`` and ``radial_ci_high``. ``attrs`` holds the ``basis``,
        the ``units`` of length, and under ``radial`` how the position was estimated.

    Examples
    --------
    >>> from genome3d import Structure
    >>> radial_position(Structure([[0, 0, 0], [1, 0, 0], [5, 0, 0]]))["radial"].tolist()
    [2.0, 1.0, 3.0]
    """
    return tabulate_radial_positions(make_source(structure), radial_track, centromeres)


def compaction(structure: StructureOrEnsemble, window: int | str | None = None) -> pd.DataFrame:
    """Compute the radius of gyration of a window around each bin. Smaller is more compact.

    Parameters
    ----------
    structure : Structure or sequence of Structure
        A population is averaged over its cells, and an ensemble over its models.
    window : int or str, optional
        A size in base pairs, such as ``"500kb"``. It includes the bins that start within half of
        it from the central bin's start. The default is five bins on each side.

    Returns
    -------
    DataFrame of n_bins rows
        ``chrom``, ``start``, ``end`` and ``local_radius``, in the structure's units. It is NaN
        where over a fifth of the window's bins are missing, as at the end of a chromosome. Refits
        add the 95% confidence interval ``local_radius_ci_low`` and ``local_radius_ci_high``.
    """
    return _tabulate_compaction(make_source(structure), window)


def measure_bins(
    structure: StructureOrEnsemble,
    window: int | str | None = None,
    *,
    radial_track: RadialTrack = None,
    centromeres: Centromeres = None,
) -> pd.DataFrame:
    """Compute all per-bin measurements that a structure supports.

    Parameters
    ----------
    structure : Structure or sequence of Structure
    window : int or str, optional
        As for `compaction`.
    radial_track, centromeres : optional
        As for `radial_position`.

    Returns
    -------
    DataFrame of n_bins rows
        The columns of `radial_position` and of `compaction`. If one of the two is undefined in all
        bins, it is NaN, with a warning. A nucleus adds ``trans_fraction``, the fraction of the
        beads within two bead diameters that lie on another chromosome or on the other homolog.
    """
    source = make_source(structure)
    tabulators = {
        "radial": partial(tabulate_radial_positions, source, radial_track, centromeres),
        "local_radius": partial(_tabulate_compaction, source, window),
    }
    columns: dict[str, Array | float] = {}
    attributes: dict[str, str] = {}
    errors = []
    for name, tabulate in tabulators.items():
        try:
            table = tabulate()
        except UndefinedTrackError as error:
            errors.append(str(error))
            columns[name] = np.nan
        else:
            columns |= dict(table.drop(columns=BIN_COLUMNS).items())
            attributes |= table.attrs
    if len(errors) == len(tabulators):
        raise UndefinedTrackError(" ".join(errors))
    for message in errors:
        warnings.warn(message, stacklevel=2)
    nucleus = source.structure.ensemble
    if nucleus is not None:
        columns["trans_fraction"] = compute_trans_fractions(nucleus, source.chromosomes)
    return source.annotate_table(source.bins[BIN_COLUMNS].assign(**columns), **attributes)


def measure_chromosomes(
    structure: StructureOrEnsemble,
    *,
    radial_track: RadialTrack = None,
    centromeres: Centromeres = None,
) -> pd.DataFrame:
    """Compute the radial position and the size of each chromosome.

    Parameters
    ----------
    structure : Structure or sequence of Structure
    radial_track, centromeres : optional
        As for `radial_position`.

    Returns
    -------
    DataFrame of n_chromosomes rows
        ``chrom``, its number of placed bins ``n_bins``, their mean ``radial`` position, and the RMS
        ``radius_of_gyration`` of one copy, in the structure's units. Refits add 95% confidence
        intervals with the suffixes ``_ci_low`` and ``_ci_high``. A nucleus adds the mean
        ``trans_fraction`` of `measure_bins`.
    """
    source = make_source(structure)
    check_within_band(source, "The size of a chromosome")
    radii, radial_statistic, description = estimate_radii(source, radial_track, centromeres)
    chromosomes = source.bins["chrom"]

    def average_bins(values: Array) -> Array:
        return pd.Series(values).groupby(chromosomes, observed=True).mean().to_numpy()

    def compute_sizes(fit: DistanceSource) -> Array:
        return np.sqrt(average_bins(fit.compute_radii(per_chromosome=True) ** 2))

    def make_columns(name: str, values: Array, statistic: Statistic | None) -> dict[str, Array]:
        if statistic is None:
            return {name: values}
        return {name: values} | compute_track_intervals(source, name, values, statistic)

    mean_statistic = radial_statistic and (lambda fit: average_bins(radial_statistic(fit)))
    bin_counts = pd.Series(source.is_placed).groupby(chromosomes, observed=True).sum()
    table = bin_counts.rename("n_bins").reset_index()
    table = table.assign(
        **make_columns("radial", average_bins(radii), mean_statistic),
        **make_columns("radius_of_gyration", compute_sizes(source), compute_sizes),
    )
    nucleus = source.structure.ensemble
    if nucleus is not None:
        table["trans_fraction"] = average_bins(compute_trans_fractions(nucleus, source.chromosomes))
    return source.annotate_table(table, radial=description, **describe_intervals(source))


def _tabulate_compaction(source: DistanceSource, window: int | str | None) -> pd.DataFrame:
    width = compute_bin_width(source.bins)
    half_window = (_DEFAULT_WINDOW_BINS * width if window is None else parse_size(window)) // 2
    if half_window < width:
        raise ValueError(
            f"`window` must span at least two bins, {format_size(2 * width)}, not {window}."
        )
    if 2 * (half_window // width) * width > (source.max_separation or np.inf):
        raise UndefinedTrackError(
            f"A segment of {format_size(2 * half_window)} exceeds the map's band of "
            f"{format_size(source.max_separation or 0)}. Use a smaller `window`."
        )
    statistic = partial(_compute_local_radii, half_window=half_window)
    radii = statistic(source)
    if np.isnan(radii).all():
        raise UndefinedTrackError(
            f"No segment of {format_size(2 * half_window)} has enough placed bins for its "
            "compaction. Use a smaller `window`."
        )
    stratum = int(half_window // width).bit_length()
    intervals = compute_track_intervals(source, "local_radius", radii, statistic, stratum)
    table = source.bins[BIN_COLUMNS].assign(local_radius=radii, **intervals)
    return source.annotate_table(table, **describe_intervals(source))


def _compute_local_radii(source: DistanceSource, half_window: int) -> Array:
    """Return the (n_bins,) radii of gyration within `half_window` base pairs of each bin."""
    rows = argsort_bins(source.bins)
    rows = rows[source.is_placed[rows]]
    positions = compute_band_positions(source.bins, None)[0][rows]
    window_starts = np.searchsorted(positions, positions - half_window)
    window_ends = np.searchsorted(positions, positions + half_window, "right")
    window_sizes = window_ends - window_starts
    full_window_size = 2 * (half_window // compute_bin_width(source.bins)) + 1
    is_valid = window_sizes >= _MIN_PLACED_FRACTION * full_window_size

    # Sum the squared distances in each window by diagonal, with prefix sums.
    squared_sums = np.zeros(len(rows))
    for offset in range(1, window_sizes[is_valid].max(initial=0)):
        squared_distances = source.compute_squared_distances(rows[:-offset], rows[offset:])
        prefix_sums = np.cumsum(np.r_[0, squared_distances, np.zeros(offset)])
        diagonal_ends = np.maximum(window_ends - offset, window_starts)
        squared_sums += prefix_sums[diagonal_ends] - prefix_sums[window_starts]
    radii = np.full(len(source.bins), np.nan)
    radii[rows[is_valid]] = (np.sqrt(squared_sums) / window_sizes)[is_valid]
    return radii

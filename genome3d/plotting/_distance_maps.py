"""Maps of the RMS distances of a fit, and of their signed differences between conditions."""

from collections.abc import Sequence

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.colors import CenteredNorm, Normalize

from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.analysis import match_scales
from genome3d.analysis._sources import DistanceSource, make_source
from genome3d.bins import argsort_bins, find_region_bins, select_evenly_spaced
from genome3d.io._loci import locate_positions
from genome3d.plotting._colors import MISSING_COLOR
from genome3d.plotting._figures import make_axes
from genome3d.plotting._genome_axis import GenomeAxis

# The number of bins above which an evenly spaced sample is drawn: 85 mm at 300 dpi.
_MAX_MAP_BINS = 1000
# The least distance between chromosome labels, as a fraction of an axis.
_LABEL_SPACING = 0.047
# The percentile of the absolute values at which a color scale ends.
_SCALE_PERCENTILE = 99.5
# The least limit of the scale of log2 ratios, so that noise between equal conditions stays pale.
_MIN_RATIO_LIMIT = 0.1


def plot_distance_map(
    structure: Structure | Sequence[Structure], region: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the RMS distance of every pair of bins, as `genome3d.analysis.distances` measures it.

    Parameters
    ----------
    structure : Structure or sequence of Structure
        A fit, or the models of an ensemble. Gray marks the pairs that it does not determine.
    region : str, optional
        Such as ``"chr2:10Mb-20Mb"``; by default, all bins. Above 1,000 bins, a sample is drawn.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    source = make_source(structure)
    bins = _select_map_bins(source, region)
    distances = _compute_distance_matrix(source, bins)
    scale_limit = _find_scale_limit(distances)
    norm = Normalize(np.nanmin(distances), scale_limit)
    _fill_placed_diagonal(distances)
    ax = ax or make_axes()
    colorbar = _draw_matrix(ax, distances, bins, "magma_r", norm)
    colorbar.set_label(f"RMS distance ({source.units})", parse_math=False)
    return ax


def plot_distance_difference(
    a: Structure | Sequence[Structure],
    b: Structure | Sequence[Structure],
    region: str | None = None,
    *,
    labels: tuple[str, str] = ("a", "b"),
    ax: Axes | None = None,
) -> Axes:
    """Plot the log2 ratio of the RMS distances in `b` to those in `a`. Red is farther in `b`.

    Parameters
    ----------
    a, b : Structure or sequence of Structure
        The fits of each condition's libraries, which are put on one scale and averaged. Those of
        `genome3d.analysis.compare_conditions` also have the same depth and background.
    region : str, optional
        As for `plot_distance_map`.
    labels : pair of str
        The names of the two conditions.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    fits_a, fits_b = ([fits] if isinstance(fits, Structure) else list(fits) for fits in (a, b))
    if not fits_a or not fits_b:
        raise ValueError("`a` and `b` each need a structure.")
    sources = [make_source(fit) for fit in match_scales(fits_a + fits_b)]
    bins = _select_map_bins(sources[0], region)
    log_distances = np.log2([_compute_distance_matrix(source, bins) for source in sources])
    ratios = log_distances[len(fits_a) :].mean(axis=0) - log_distances[: len(fits_a)].mean(axis=0)
    norm = CenteredNorm(halfrange=max(_find_scale_limit(ratios), _MIN_RATIO_LIMIT))
    _fill_placed_diagonal(ratios)
    ax = ax or make_axes()
    colorbar = _draw_matrix(ax, ratios, bins, "RdBu_r", norm)
    colorbar.set_label(f"log2 distance ratio, {labels[1]} / {labels[0]}", parse_math=False)
    return ax


def _select_map_bins(source: DistanceSource, region: str | None) -> pd.DataFrame:
    """Return the bins of a map in genomic order, without unplaced ones at its ends."""
    rows = argsort_bins(source.bins)
    if region is not None:
        rows = rows[np.isin(rows, find_region_bins(source.bins, region))]
    placed_indices = np.flatnonzero(source.is_placed[rows])
    if len(placed_indices) < 2:
        raise ValueError(f"{region or 'The structure'} has fewer than two placed bins.")
    rows = rows[placed_indices[0] : placed_indices[-1] + 1]
    return source.bins.iloc[rows[select_evenly_spaced(len(rows), _MAX_MAP_BINS)]]


def _compute_distance_matrix(source: DistanceSource, bins: pd.DataFrame) -> Array:
    """Return (n_bins, n_bins) RMS distances, with NaN on the diagonal and for undefined pairs."""
    source_rows = locate_positions(source.bins, bins["chrom"].array, bins["start"].to_numpy())
    rows, columns = np.triu_indices(len(bins), 1)
    distances = source.compute_distances(source_rows[rows], source_rows[columns])
    matrix = np.full((len(bins), len(bins)), np.nan)
    matrix[rows, columns] = distances
    matrix[columns, rows] = distances
    return matrix


def _find_scale_limit(matrix: Array) -> float:
    """Return the magnitude at which the color scale ends."""
    values = matrix[np.isfinite(matrix)]
    if not len(values):
        raise ValueError("No pair of these bins has a distance.")
    return float(np.percentile(np.abs(values), _SCALE_PERCENTILE))


def _fill_placed_diagonal(matrix: Array) -> None:
    """Set the diagonal to 0 in the rows that have a value, so that it is not drawn as missing."""
    np.fill_diagonal(matrix, np.where(np.isfinite(matrix).any(axis=1), 0, np.nan))


def _draw_matrix(
    ax: Axes, matrix: Array, bins: pd.DataFrame, colormap: str, norm: Normalize
) -> Colorbar:
    """Draw a symmetric matrix on genomic axes, and return its color bar."""
    genome_axis = GenomeAxis(bins)
    edges = np.append(genome_axis.starts, genome_axis.ends[-1])
    mesh = ax.pcolormesh(
        edges,
        edges,
        matrix,
        cmap=matplotlib.colormaps[colormap].with_extremes(bad=MISSING_COLOR),
        norm=norm,
        rasterized=True,
    )
    ax.set(aspect="equal", ylim=(edges[-1], edges[0]))
    ax.locator_params(nbins=5, steps=[1, 2, 5, 10])
    genome_axis.set_labels(ax.xaxis, _LABEL_SPACING)
    genome_axis.set_labels(ax.yaxis, _LABEL_SPACING)
    extend = "both" if isinstance(norm, CenteredNorm) else "max"
    return ax.figure.colorbar(mesh, ax=ax, shrink=0.7, extend=extend)

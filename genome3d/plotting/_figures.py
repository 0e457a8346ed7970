"""Matplotlib figures of the goodness of fit."""

from collections.abc import Sequence
from typing import Protocol

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from numpy.typing import ArrayLike

from genome3d._data.contacts import ContactMap, as_contact_map
from genome3d._data.structure import Structure
from genome3d.bins import compute_midpoints, has_positions
from genome3d.plotting._colors import MISSING_COLOR
from genome3d.plotting._decay import Decay, fit_decay
from genome3d.plotting._features import ChromosomeFeatures
from genome3d.plotting._maps import mask_unplaced_bins, merge_maps

# The maximum number of beads from which the fitted map is averaged.
_MAX_MAP_BEADS = 3_000
# The percentiles of the positive counts that the color scale of a map spans.
_COUNT_PERCENTILES = (1, 99.8)
# The lower bound on O/E, which keeps its logarithm finite.
_MIN_ENRICHMENT = 1e-3
# A chromosome gets a tick label if it has at least n_bins / _MAX_CHROMOSOME_LABELS bins.
_MAX_CHROMOSOME_LABELS = 50


class ScoreCurve(Protocol):
    """Cross-validated `scores` of shape (n_values, n_splits) for the `values` of a parameter."""

    @property
    def parameter(self) -> str: ...
    @property
    def values(self) -> ArrayLike: ...
    @property
    def scores(self) -> ArrayLike: ...
    @property
    def best_value(self) -> float: ...


def plot_contact_maps(
    contacts: ContactMap | ArrayLike,
    structure: Structure,
    *,
    decay: Decay | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the balanced map above the diagonal and the structure's expected counts below it.

    Parameters
    ----------
    contacts : ContactMap or array of shape (n_bins, n_bins)
        The map as it was fitted. Above 500 bins, consecutive bins are merged.
    structure : Structure of n_bins bins
        The fitted structure.
    decay : Decay, optional
        The result of `fit_decay` for `contacts` and `structure`. By default it is computed.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    contacts = mask_unplaced_bins(as_contact_map(contacts), structure)
    decay = decay or fit_decay(contacts, structure)
    merged, fitted = merge_maps(contacts, decay.model, _MAX_MAP_BEADS)
    is_below_diagonal = np.tri(len(merged), k=-1, dtype=bool)
    matrix = np.where(is_below_diagonal, fitted, np.asarray(merged))
    np.fill_diagonal(matrix, np.nan)
    low, high = np.percentile(matrix[matrix > 0], _COUNT_PERCENTILES)

    ax = ax or make_axes()
    image = ax.imshow(
        np.maximum(matrix, low),
        cmap=matplotlib.colormaps["YlOrRd"].with_extremes(bad=MISSING_COLOR),
        norm=LogNorm(low, high),
        extent=(0, len(merged), len(merged), 0),
    )
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="balanced count")
    ax.set_title("Observed (above the diagonal) and fitted (below)")
    _set_genomic_ticks(ax, merged)
    return ax


def plot_count_distance(
    contacts: ContactMap | ArrayLike,
    structure: Structure,
    *,
    decay: Decay | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean balanced count against the distance in the structure, and the power law.

    Parameters
    ----------
    contacts : ContactMap or array of shape (n_bins, n_bins)
        The map as it was fitted.
    structure : Structure of n_bins bins
        The fitted structure. Distances are in its units.
    decay : Decay, optional
        The result of `fit_decay` for `contacts` and `structure`. By default it is computed.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    decay = decay or fit_decay(as_contact_map(contacts), structure)
    ax = ax or make_axes()
    has_counts = decay.observed > 0
    ax.loglog(
        decay.distance[has_counts],
        decay.observed[has_counts],
        "o",
        label="observed, zeros included",
    )
    power_law = f"{decay.beta:.4g} $d^{{{decay.alpha:.2f}}}$"
    ax.loglog(decay.distance, decay.expected, label=power_law)
    units = structure.metadata.get("units", "model units")
    ax.set_xlabel(f"distance d ({units})", parse_math=False)
    ax.set(ylabel="mean balanced count", title="Count against distance")
    ax.legend(frameon=False)
    return ax


def plot_alpha_curve(curve: ScoreCurve, *, ax: Axes | None = None) -> Axes:
    """Plot the held-out score for each value of alpha, or of another parameter.

    Parameters
    ----------
    curve : object
        The result of `genome3d.model_selection.select_by_reads`, or any object with ``parameter``,
        ``values`` of shape (n_values,), ``scores`` of shape (n_values, n_splits) and
        ``best_value``.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    order = np.argsort(curve.values)
    values = np.asarray(curve.values)[order]
    scores = np.asarray(curve.scores).reshape(len(values), -1)[order]
    ax = ax or make_axes()
    split_lines = ax.plot(values, scores, color=MISSING_COLOR, linewidth=1)
    split_lines[0].set_label("each split")
    ax.plot(values, scores.mean(axis=1), "o-", label="mean")
    ax.axvline(curve.best_value, color="C1", linestyle="--", label=f"best: {curve.best_value:g}")
    ax.locator_params("x", nbins=6)
    ax.set(xlabel=curve.parameter, ylabel="held-out score (higher is better)")
    ax.legend(frameon=False)
    return ax


def plot_enrichment(features: ChromosomeFeatures, ax: Axes) -> None:
    """Plot the observed O/E above the diagonal and the fitted one below it."""
    observed, fitted = features.enrichment
    n_bins = len(features.merged)
    enrichment = np.where(np.tri(n_bins, dtype=bool), fitted, observed)
    image = ax.imshow(
        np.log2(np.maximum(enrichment, _MIN_ENRICHMENT)),
        cmap=matplotlib.colormaps["RdBu_r"].with_extremes(bad=MISSING_COLOR),
        vmin=-2,
        vmax=2,
        extent=(0, n_bins, n_bins, 0),
    )
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="log2 O/E", extend="both")
    ax.set_title("O/E: observed (above the diagonal) and fitted (below)")
    _set_genomic_ticks(ax, features.merged)


def plot_profiles(features: ChromosomeFeatures, axes: Sequence[Axes]) -> None:
    """Plot the compartment eigenvector and the insulation score on two `axes`."""
    divisor, unit = (1e6, "Mb") if has_positions(features.bins) else (1, "bin")
    eigenvector_ax, insulation_ax = axes
    for ax, bins, (observed, fitted) in (
        (eigenvector_ax, features.merged.bins, features.eigenvector),
        (insulation_ax, features.bins, features.insulation),
    ):
        positions = compute_midpoints(bins) / divisor
        ax.plot(positions, observed, color="0.55", linewidth=1.8, label="observed")
        ax.plot(positions, fitted, color="C3", linewidth=0.9, label="fitted")
        ax.axhline(0, color="black", linewidth=0.5)
    eigenvector_ax.set_title("Compartment eigenvector (its sign is arbitrary)")
    insulation_ax.set_title("Insulation, log2 (minima are boundaries)")
    insulation_ax.set_xlabel(f"{features.bins['chrom'].iloc[0]} ({unit})", parse_math=False)
    handles, labels = insulation_ax.get_legend_handles_labels()
    insulation_ax.figure.legend(handles, labels, loc="outside lower center", ncols=2)


def make_axes(projection: str | None = None) -> Axes:
    """Create the axes of a new pyplot figure."""
    from matplotlib import pyplot  # It selects a GUI backend, which existing axes do not need.

    figure = pyplot.figure(figsize=(6.4, 5.2), layout="constrained")
    return figure.add_subplot(projection=projection)


def _set_genomic_ticks(ax: Axes, contacts: ContactMap) -> None:
    """Label both axes of a map with positions, or with names if it has several chromosomes."""
    bins = contacts.bins
    if len(contacts.lengths) == 1:
        ticks = np.linspace(0, len(bins) - 1, 6).astype(int)
        divisor, unit_label = (1e6, "(Mb)") if bins["end"].max() > 1e5 else (1, "")
        labels = [f"{start / divisor:.4g}" for start in bins["start"].to_numpy()[ticks]]
        ax.set_xlabel(f"{bins['chrom'].iloc[0]} {unit_label}", parse_math=False)
    else:
        is_labeled = contacts.lengths >= len(bins) / _MAX_CHROMOSOME_LABELS
        ticks = (np.cumsum(contacts.lengths) - contacts.lengths / 2)[is_labeled]
        labels = list(bins["chrom"].unique()[is_labeled])
        ax.tick_params("x", labelrotation=90)
    ax.set_xticks(ticks, labels, parse_math=False, fontsize="small")
    ax.set_yticks(ticks, labels, parse_math=False, fontsize="small")

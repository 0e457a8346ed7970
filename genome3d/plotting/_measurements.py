"""Figures of measurements with their confidence intervals."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.analysis import match_scales, radial_position
from genome3d.bins import argsort_bins, find_region_bins, get_chromosome_codes
from genome3d.io._loci import locate_positions
from genome3d.plotting._figures import make_axes
from genome3d.plotting._genome_axis import GenomeAxis

# The least distance between chromosome labels, as a fraction of the axis.
_LABEL_SPACING = 0.016
# The gray behind every second chromosome.
_STRIPE_COLOR = "0.94"
# The number of pairs above which their names would overlap.
MAX_PLOTTED_PAIRS = 40


def plot_radial_position(
    structures: Structure | Mapping[str, Structure],
    region: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot `genome3d.analysis.radial_position` along the genome. Larger is more peripheral.

    Parameters
    ----------
    structures : Structure, or mapping of str to Structure
        A fit, or several by name, which are put on one scale. A fit with refits is drawn with its
        95% confidence band.
    region : str, optional
        Such as ``"chr2"``; by default, all bins of the first fit.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    named_fits = {"": structures} if isinstance(structures, Structure) else structures
    fits = list(named_fits.values())
    tables = [radial_position(fit) for fit in (fits if len(fits) == 1 else match_scales(fits))]
    is_placed = tables[0]["radial"].notna().groupby(tables[0]["chrom"], observed=True)
    bins = tables[0][is_placed.transform("any")]
    if region is not None:
        bins = bins.iloc[find_region_bins(bins, region)]
    bins = bins.iloc[argsort_bins(bins)]
    genome_axis = GenomeAxis(bins)
    chromosome_starts = np.flatnonzero(np.diff(get_chromosome_codes(bins))) + 1

    def split_chromosomes(values: Array) -> Array:
        return np.insert(values, chromosome_starts, np.nan)

    ax = ax or make_axes()
    positions = split_chromosomes((genome_axis.starts + genome_axis.ends) / 2)
    lines = []
    for table in tables:
        rows = locate_positions(table, bins["chrom"].array, bins["start"].to_numpy())
        values = table.filter(like="radial").reindex(rows)
        lines += ax.plot(positions, split_chromosomes(values["radial"].to_numpy()), linewidth=0.8)
        if "radial_ci_low" in values:
            ax.fill_between(
                positions,
                split_chromosomes(values["radial_ci_low"].to_numpy()),
                split_chromosomes(values["radial_ci_high"].to_numpy()),
                color=lines[-1].get_color(),
                alpha=0.3,
                linewidth=0,
            )
    boundaries = genome_axis.boundaries
    for start, end in zip(boundaries[1::2], boundaries[2::2], strict=False):
        ax.axvspan(start, end, color=_STRIPE_COLOR, linewidth=0, zorder=0)
    ax.set_xlim(boundaries[0], boundaries[-1])
    genome_axis.set_labels(ax.xaxis, _LABEL_SPACING)
    is_relative = tables[0].attrs["radial"].startswith("relative")
    unit = "relative to the mean" if is_relative else tables[0].attrs["units"]
    ax.set_ylabel(f"radial position\n({unit})", parse_math=False)
    if len(fits) > 1:
        legend = ax.legend(
            lines, named_fits, loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return ax


def plot_pair_changes(
    table: pd.DataFrame,
    *,
    labels: tuple[str, str] = ("a", "b"),
    fdr: float = 0.05,
    ax: Axes | None = None,
) -> Axes:
    """Plot the log2 distance ratio of each pair of loci, with its 95% confidence interval.

    Parameters
    ----------
    table : DataFrame of n_pairs rows
        The result of `genome3d.analysis.diff` with `pairs`. Of more than 40 pairs, the 40 with the
        smallest p are drawn, and the title says so.
    labels : pair of str
        The names of the two conditions.
    fdr : float
        A pair whose ``q`` is below it has a filled marker.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    if "log2_ratio" not in table:
        raise ValueError("`table` has no column log2_ratio. Call diff with `pairs`.")
    ax = ax or make_axes()
    if len(table) > MAX_PLOTTED_PAIRS:
        ax.set_title(f"The {MAX_PLOTTED_PAIRS} of {len(table):,} pairs with the smallest p")
        table = table.nsmallest(MAX_PLOTTED_PAIRS, "p")
    offsets = np.arange(len(table))
    ratios = table["log2_ratio"]
    errors = np.array([ratios - table["ci_low"], table["ci_high"] - ratios])
    ax.axvline(0, color="0.6", linewidth=0.8)
    ax.errorbar(ratios, offsets, xerr=errors, fmt="none", ecolor="black", elinewidth=0.8, capsize=2)
    colors = np.where(table["q"] < fdr, "black", "white")
    ax.scatter(ratios, offsets, s=16, c=colors, edgecolors="black", linewidths=0.8, zorder=3)
    ax.set_yticks(offsets, _format_pair_names(table), parse_math=False)
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.set_xlabel(f"log2 distance ratio, {labels[1]} / {labels[0]}\n(95% CI)", parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _format_pair_names(table: pd.DataFrame) -> list[str]:
    """Return each pair's name, or else the starts of its two loci."""
    return [
        str(pair["name"])
        if pair.get("name", ".") != "."
        else " to ".join(f"{pair[f'chrom{side}']}:{pair[f'start{side}']:,}" for side in "12")
        for pair in table.to_dict("records")
    ]

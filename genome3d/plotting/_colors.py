"""The colors of beads, shared by the figures and the page."""

from dataclasses import dataclass

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import Colormap, hsv_to_rgb, to_hex, to_rgb
from numpy.typing import ArrayLike

from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.bins import compute_midpoints, get_chromosome_codes
from genome3d.plotting._chromosomes import get_homolog, group_homologs

# The gray of bins without a value.
MISSING_COLOR = "#c8c8c8"
# Ten pairs of a saturated and a light color.
_TAB20 = matplotlib.color_sequences["tab20"]
# The colors of the first 24 chromosomes: the saturated ones first, and no gray.
_PALETTE = [
    *[color for color in _TAB20[::2] + _TAB20[1::2] if len({*color}) > 1][:14],
    *("#393b79", "#ffd92f", "#00665e", "#e7298a", "#7b1f3a", "#4ee6b0", "#6a00a8", "#8a6d00"),
    *("#5f7bff", "#2d4a0e"),
]
# The hue increment for further chromosomes: the golden angle, as a fraction of a turn.
_HUE_STEP = 0.381966
# The brightness of a homolog relative to the one before it. The maternal one counts as the second.
_HOMOLOG_BRIGHTNESS = 0.76
# The percentiles that a color scale spans, so that outliers do not compress it.
_SCALE_PERCENTILES = (1, 99)
# The tracks that are in the units of the coordinates.
_LENGTH_TRACKS = ("uncertainty", "displacement")


@dataclass(frozen=True)
class ColorScale:
    """The (n_bins,) `values` of the bins, and the colormap that spans `low` to `high`."""

    label: str
    values: Array
    low: float
    high: float
    colormap: Colormap

    @property
    def clipped(self) -> tuple[bool, bool]:
        """Whether any value is below `low`, and whether any is above `high`."""
        return bool((self.values < self.low).any()), bool((self.values > self.high).any())

    @property
    def ticks(self) -> dict[float, str]:
        """Tick labels by value: both limits, marked if they clip, and zero if it is in range."""
        digits = next((n for n in range(3, 17) if f"{self.low:.{n}g}" != f"{self.high:.{n}g}"), 17)
        clips_low, clips_high = self.clipped
        ticks = {self.low: ("≤ " if clips_low else "") + _format_tick(self.low, digits)}
        if self.low < 0 < self.high:
            ticks[0] = "0"
        ticks[self.high] = ("≥ " if clips_high else "") + _format_tick(self.high, digits)
        return ticks


def _format_tick(value: float, digits: int) -> str:
    """Round to significant `digits`, and avoid an exponent for moderately large values."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.{digits + 6}g}"


def assign_chromosome_colors(structure: Structure) -> list[str]:
    """Return a distinct hex color for each chromosome. Homologs differ only in brightness."""
    names = list(structure.bins["chrom"].cat.categories)
    colors = [""] * len(names)
    for index, codes in enumerate(group_homologs(names).values()):
        if index < len(_PALETTE):
            rgb = np.array(to_rgb(_PALETTE[index]))
        else:
            rgb = hsv_to_rgb((index * _HUE_STEP % 1, 0.6, 0.85))
        for code in codes:
            homolog = get_homolog(names[code])
            rank = max(int(homolog) - 1, 0) if homolog.isdecimal() else int(homolog == "mat")
            colors[code] = to_hex(tuple(_HOMOLOG_BRIGHTNESS**rank * rgb))
    return colors


def select_default_color(structure: Structure) -> str:
    """Color several chromosomes by chromosome, and a single one by position."""
    return "chromosome" if len(structure.lengths) > 1 else "position"


def make_color_scale(structure: Structure, color: str | ArrayLike) -> ColorScale:
    """Make the scale for the name of a track, for "position", or for (n_bins,) values."""
    if not isinstance(color, str):
        return _make_track_scale(structure, color, name="")
    if color in structure.tracks:
        return _make_track_scale(structure, structure.tracks[color], name=color)
    if color == "position":
        return _make_position_scale(structure)
    choices = ", ".join(["chromosome", "position", *structure.tracks])
    raise ValueError(f"Cannot color by {color!r}. The choices are {choices}.")


def _make_position_scale(structure: Structure) -> ColorScale:
    """Color by the position along each chromosome, in percent."""
    midpoints = pd.Series(compute_midpoints(structure.bins))
    by_chromosome = midpoints.groupby(get_chromosome_codes(structure.bins))
    first = by_chromosome.transform("min")
    last = by_chromosome.transform("max")
    fractions = ((midpoints - first) / (last - first)).fillna(0).to_numpy()
    label = "position along the chromosome (%)"
    return ColorScale(label, 100 * fractions, 0, 100, matplotlib.colormaps["turbo"])


def _make_track_scale(structure: Structure, track: ArrayLike, name: str) -> ColorScale:
    """Use a diverging colormap centered on zero if the values cross it, else a sequential one."""
    values = np.asarray(track, np.float64)
    if values.shape != (len(structure),):
        raise ValueError(f"`color` has shape {values.shape} for {len(structure)} bins.")
    length_units = structure.metadata.get("units", "model units")
    default_units = length_units if name in _LENGTH_TRACKS else None
    units = structure.metadata.get("track_units", {}).get(name, default_units)
    label = f"{name} ({units})" if units else name
    label = structure.metadata.get("track_labels", {}).get(name, label)
    values = np.where(np.isfinite(values) & structure.placed, values, np.nan)
    finite_values = values[~np.isnan(values)]
    low, high = np.percentile(finite_values, _SCALE_PERCENTILES) if finite_values.size else (0, 1)
    if low == high:
        low = finite_values.min()
        high = finite_values.max() if np.ptp(finite_values) else low + 1
    if low < 0 < high:
        limit = float(max(-low, high))
        return ColorScale(label, values, -limit, limit, matplotlib.colormaps["Spectral_r"])
    return ColorScale(label, values, float(low), float(high), matplotlib.colormaps["viridis"])

"""A structure as a static Matplotlib figure."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.legend_handler import HandlerTuple
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from mpl_toolkits.mplot3d import Axes3D
from numpy.typing import ArrayLike

from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.analysis import fitted_apart
from genome3d.analysis._loci import make_chromosome_mask
from genome3d.bins import get_chromosome_codes
from genome3d.plotting._chromosomes import get_homolog, group_homologs
from genome3d.plotting._colors import (
    MISSING_COLOR,
    ColorScale,
    assign_chromosome_colors,
    make_color_scale,
    select_default_color,
)
from genome3d.plotting._envelope import draw_envelope
from genome3d.plotting._figures import make_axes
from genome3d.plotting._marks import add_marks
from genome3d.plotting._nucleus import (
    RADIAL_TRACK,
    add_radial_track,
    extract_conformation,
    get_semi_axes,
    list_drawn_bonds,
)
from genome3d.plotting._scene import (
    SEPARATE_FITS_CAPTION,
    Camera,
    arrange_on_grid,
    compute_tube_radius,
    get_scale_bar_units,
    locate_marks,
)
from genome3d.plotting._tubes import TubeCollection

# With more visible chromosomes than this, the legend is omitted.
_MAX_LEGEND_ENTRIES = 60
# The maximum number of entries in a column of the legend.
_MAX_LEGEND_ROWS = 24


def plot_structure(
    structure: Structure | ArrayLike,
    *,
    color: str | ArrayLike | None = None,
    legend: bool = True,
    chromosomes: Sequence[str] | None = None,
    marks: Sequence[str] | pd.DataFrame = (),
    camera: str | None = None,
    conformation: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the chains as tubes.

    Parameters
    ----------
    structure : Structure or array of shape (n_bins, 3)
        In physical units, it gets a scale bar on 2D axes.
    color : "chromosome", "position", the name of a track, or array of shape (n_bins,), optional
        By default, several chromosomes are colored by chromosome and a single one by position.
        A nucleus and the population of a genome also have the track "radial".
    legend : bool, default=True
        Whether to add the chromosome legend or the colorbar.
    chromosomes : sequence of str, optional
        The chromosomes to show. By default, all.
    marks : sequence of str, or DataFrame
        Loci to label, as text or from `genome3d.analysis.read_loci`.
    camera : str, optional
        The view, as copied from the interactive page. It needs 2D axes.
    conformation : int, optional
        The index of a stored conformation of a nucleus, from 0. On 2D axes, it is drawn within the
        envelope. By default, the consensus embedding is drawn.
    ax : matplotlib.axes.Axes, optional
        2D axes show the two major principal axes, and 3D axes their own view. By default they are
        those of a new figure, and 3D unless there is a `camera` or a `conformation`.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    if not isinstance(structure, Structure):
        structure = Structure(structure)
    if not structure.placed.any():
        raise ValueError("No bin has a position.")
    if camera and ax is not None and ax.name == "3d":
        raise ValueError('`camera` needs 2D axes, but `ax` has projection="3d".')
    if isinstance(color, str) and color == RADIAL_TRACK:
        structure = add_radial_track(structure)
    if conformation is not None:
        structure = extract_conformation(structure, conformation)
    semi_axes = get_semi_axes(structure)
    fitted_separately = fitted_apart(structure)
    if fitted_separately:
        structure = arrange_on_grid(structure)
    color = select_default_color(structure) if color is None else color
    by_chromosome = isinstance(color, str) and color == "chromosome"
    scale = None if by_chromosome else make_color_scale(structure, color)
    is_visible = structure.placed & make_chromosome_mask(structure, chromosomes)
    codes = get_chromosome_codes(structure.bins)
    visible_codes = np.unique(codes[is_visible])
    radius = compute_tube_radius(structure)
    if camera:
        view = Camera.from_string(camera)
    else:
        view = Camera.from_coords(structure.coords[is_visible], radius, along_z=fitted_separately)
        view = view if semi_axes is None else view.frame_envelope(semi_axes)
    marks = locate_marks(structure, marks)

    owns_figure = ax is None
    ax = ax or make_axes(projection=None if camera or conformation is not None else "3d")
    if scale is None:
        colors = to_rgba_array(assign_chromosome_colors(structure))[codes]
        if legend:
            _add_chromosome_legend(ax, structure, visible_codes, owns_figure=owns_figure)
    else:
        colormap = scale.colormap.with_extremes(bad=MISSING_COLOR)
        mappable = ScalarMappable(Normalize(scale.low, scale.high), colormap)
        colors = mappable.to_rgba(scale.values)
        if legend:
            _add_colorbar(ax, mappable, scale, is_visible)

    if ax.name == "3d":
        coords = structure.coords
        points = coords
        _set_3d_limits(ax, coords[is_visible])
    else:
        coords = view.project_coords(structure.coords)
        points = coords[:, :2]
        _set_2d_limits(ax, view, get_scale_bar_units(structure))
    ax.set_axis_off()
    is_drawn = is_visible
    if semi_axes is not None and ax.name != "3d":
        if view.shows_envelope:
            draw_envelope(ax, view, semi_axes)
        if view.cut:
            depths = view.rotation.apply(structure.coords)[:, 2]
            is_drawn = is_visible & (depths <= view.compute_cut_depth(semi_axes))
    bonds = list_drawn_bonds(structure)
    if is_drawn.any():
        drawn_bonds = bonds[is_drawn[bonds].all(axis=1)]
        tubes = TubeCollection(coords, drawn_bonds, is_drawn, colors, radius * view.thickness)
        ax.add_artist(tubes)
    unbonded_beads = np.setdiff1d(np.flatnonzero(is_drawn), bonds)
    if len(unbonded_beads):
        # The stubs lack the z argument of 3D axes.
        ax.scatter(*points[unbonded_beads].T, c=colors[unbonded_beads])  # type: ignore[misc]

    marks = marks[is_visible[marks["bead"]]]
    add_marks(ax, coords[marks["bead"]], list(marks["name"]))
    if fitted_separately and len(visible_codes) > 1:
        ax.annotate(
            SEPARATE_FITS_CAPTION, (0.5, 0), xycoords=ax, ha="center", va="top", size="small"
        )
    return ax


def _set_3d_limits(ax: Axes3D, coords: Array) -> None:
    """Set the limits to the bounding cube of (n, 3) `coords`."""
    lower = coords.min(axis=0)
    upper = coords.max(axis=0)
    half_side = (upper - lower).max() / 2 or 1
    xlim, ylim, zlim = [(center - half_side, center + half_side) for center in (lower + upper) / 2]
    ax.set(xlim=xlim, ylim=ylim, zlim=zlim)
    ax.set_box_aspect((1, 1, 1), zoom=1.3)


def _set_2d_limits(ax: Axes, view: Camera, scale_bar_units: str | None) -> None:
    """Set the limits to the extent of `view`, and add a scale bar if there are units."""
    half_width, half_height = view.half_extent
    ax.set(xlim=(-half_width, half_width), ylim=(-half_height, half_height), aspect="equal")
    if scale_bar_units:
        _add_scale_bar(ax, half_width, scale_bar_units)


def _add_scale_bar(ax: Axes, half_width: float, units: str) -> None:
    """Add a bar of round length that spans at most a sixth of the view."""
    max_length = half_width / 3
    magnitude = 10 ** np.floor(np.log10(max_length))
    length = max(digit * magnitude for digit in (1, 2, 5) if digit * magnitude <= max_length)
    bar = AnchoredSizeBar(
        ax.transData,
        length,
        f"{length / 1000:g} µm" if units == "nm" and length >= 1000 else f"{length:g} {units}",
        "lower left",
        frameon=False,
        size_vertical=half_width / 150,
        label_top=True,
        sep=3,
        pad=0,
        fontproperties={"size": "small"},
    )
    bar.txt_label.get_children()[0].set_parse_math(False)
    ax.add_artist(bar)


def _add_chromosome_legend(
    ax: Axes, structure: Structure, codes: Array, *, owns_figure: bool
) -> None:
    """List the chromosomes with `codes` to the right of the axes, with a swatch per homolog."""
    names = list(structure.bins["chrom"].cat.categories[codes])
    groups = group_homologs(names)
    if len(groups) > _MAX_LEGEND_ENTRIES:
        return
    palette = np.array(assign_chromosome_colors(structure))[codes]
    homologs = [get_homolog(names[index]) for index in max(groups.values(), key=len)]
    # The stubs lack tuples of handles.
    legend = (ax.figure if owns_figure else ax).legend(  # type: ignore[call-overload]
        [tuple(Patch(color=color) for color in palette[indices]) for indices in groups.values()],
        [name if len(indices) > 1 else names[indices[0]] for name, indices in groups.items()],
        handler_map={tuple: HandlerTuple(ndivide=None, pad=0)},
        title=f"homolog {' | '.join(homologs)}" if len(homologs) > 1 else None,
        title_fontsize="small",
        loc="outside right center" if owns_figure else "center left",
        bbox_to_anchor=None if owns_figure else (1, 0.5),
        ncols=math.ceil(len(groups) / _MAX_LEGEND_ROWS),
        frameon=False,
        fontsize="small",
        handlelength=1.2,
        labelspacing=0.25,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _add_colorbar(ax: Axes, mappable: ScalarMappable, scale: ColorScale, is_visible: Array) -> None:
    """Add a colorbar, with a swatch if a visible bead has no value."""
    clips_low, clips_high = scale.clipped
    extend = [["neither", "max"], ["min", "both"]][clips_low][clips_high]
    colorbar = ax.figure.colorbar(mappable, ax=ax, shrink=0.5, pad=0.02, extend=extend)
    colorbar.set_ticks(list(scale.ticks), labels=list(scale.ticks.values()), size="small")
    colorbar.set_label(scale.label, parse_math=False, size="small")
    if np.isnan(scale.values[is_visible]).any():
        colorbar.ax.legend(
            [Patch(color=MISSING_COLOR)],
            ["no value"],
            frameon=False,
            loc="upper left",
            bbox_to_anchor=(0, -0.08),
            borderpad=0,
            borderaxespad=0,
            handlelength=0.9,
        )

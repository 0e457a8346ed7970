"""Labeled dots on Matplotlib axes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

from genome3d._typing import Array
from genome3d.plotting._tubes import project_coords

# The diameter of a dot, in points.
_DOT_SIZE = 5.5
# The distances from its dot at which a label is tried, in points.
_LABEL_DISTANCES = range(7, 150, 6)
# The directions that are tried at each distance, counterclockwise from the right.
_LABEL_ANGLES = np.radians(30 - np.arange(0, 360, 30))
# The padding around a label's text, in points.
_LABEL_PADDING = 1.5


class MarkLayout(Artist):
    """Moves labels off all dots and off each other. It is drawn before them, and draws nothing.

    `points` has shape (n_marks, 3). On 2D axes, it is already projected.
    """

    def __init__(self, points: Array, labels: Sequence[Annotation]) -> None:
        super().__init__()
        self._points = points
        self._labels = labels
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        """Position each label for the current size and view of the axes."""
        assert self.axes is not None
        pixels_per_point = np.asarray(renderer.points_to_pixels(1))
        positions = project_coords(self, self._points)[:, :2]
        dots = self.axes.transData.transform(positions) / pixels_per_point
        viewport = Bbox(self.axes.bbox.get_points() / pixels_per_point)
        occupied = [Bbox([dot, dot]).padded(_DOT_SIZE / 2) for dot in dots]
        for label, position, dot in zip(self._labels, positions, dots, strict=True):
            size = Text.get_window_extent(label, renderer).size / pixels_per_point
            box = _find_free_box(dot, size + 2 * _LABEL_PADDING, viewport, occupied)
            occupied.append(box)
            label.xy = tuple(position)
            label.xyann = tuple(box.get_points().mean(axis=0) - dot)


def add_marks(ax: Axes, points: Array, names: Sequence[str]) -> None:
    """Add a dot and a label for each of the (n_marks, 3) `points`."""
    if not len(points):
        return
    coordinates = points.T if ax.name == "3d" else points.T[:2]
    ax.plot(*coordinates, "o", color="black", markersize=_DOT_SIZE, mec="white", zorder=11)
    labels = [
        ax.annotate(
            name,
            point[:2],
            xytext=(0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            weight="bold",
            size="small",
            parse_math=False,
            bbox={"boxstyle": "round,pad=0.15", "facecolor": "#ffffffee", "linewidth": 0},
            arrowprops={"arrowstyle": "-", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0},
            in_layout=False,
            zorder=10,
        )
        for name, point in zip(names, points, strict=True)
    ]
    ax.add_artist(MarkLayout(points, labels))


def _find_free_box(dot: Array, size: Array, viewport: Bbox, occupied: list[Bbox]) -> Bbox:
    """Return the box of `size` nearest `dot` that is in `viewport` and overlaps no other."""
    directions = np.column_stack([np.cos(_LABEL_ANGLES), np.sin(_LABEL_ANGLES)])
    offsets = np.multiply.outer(_LABEL_DISTANCES, directions).reshape(-1, 2)
    lower = dot + offsets - size * np.column_stack([offsets[:, 0] < 0, np.full(len(offsets), 0.5)])
    upper = lower + size
    is_free = ((lower >= viewport.min) & (upper <= viewport.max)).all(axis=1)
    for box in occupied:
        is_free &= ((upper <= box.min) | (lower >= box.max)).any(axis=1)
    index = is_free.argmax()
    return Bbox([lower[index], upper[index]])

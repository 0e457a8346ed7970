"""The nuclear envelope on 2D Matplotlib axes. page/envelope.js draws the same shapes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch, Polygon
from matplotlib.path import Path

from genome3d._typing import Array
from genome3d.plotting._scene import Camera

# The colors of the interior at its center and at its edge, of the outline, and of a cut shell.
ENVELOPE_STYLE = {
    "center": "#ffffff",
    "edge": "#dbe3ec",
    "outline": "#8496a9",
    "shell": "#dbe3ecc8",
}
# The number of vertices of an ellipse.
_VERTEX_COUNT = 240


def draw_envelope(ax: Axes, camera: Camera, semi_axes: Array) -> None:
    """Draw the envelope's outline behind the tubes, and the rim of its cut in front of them."""
    shape = camera.project_envelope(semi_axes)
    origin = camera.project_coords(np.zeros((1, 3)))[0, :2]
    silhouette = _make_ellipse(origin, shape[:2, :2])
    line_style: dict[str, Any] = {"edgecolor": ENVELOPE_STYLE["outline"], "linewidth": 0.8}
    ax.add_patch(Polygon(silhouette, facecolor=ENVELOPE_STYLE["edge"] + "66", **line_style))
    if not camera.cut:
        return
    depth = camera.compute_cut_depth(semi_axes)
    slope = shape[:2, 2] / shape[2, 2]
    section_shape = (shape[:2, :2] - np.outer(slope, shape[:2, 2])) * (1 - depth**2 / shape[2, 2])
    rim = _make_ellipse(origin + depth * slope, section_shape)
    if depth > 0:
        shell = Path.make_compound_path(Path(silhouette), Path(rim[::-1]))
        ax.add_patch(PathPatch(shell, facecolor=ENVELOPE_STYLE["shell"], linewidth=0, zorder=3))
    ax.add_patch(Polygon(rim, fill=False, zorder=3, **line_style))


def _make_ellipse(center: Array, shape: Array) -> Array:
    """Return the (n, 2) vertices of the ellipse x' inv(shape) x = 1 around `center`."""
    angles = np.linspace(0, 2 * np.pi, _VERTEX_COUNT)
    return center + np.column_stack([np.cos(angles), np.sin(angles)]) @ np.linalg.cholesky(shape).T

"""A Matplotlib artist that renders chains as shaded tubes."""

import numpy as np
from matplotlib.artist import Artist, allow_rasterization
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from mpl_toolkits.mplot3d.proj3d import proj_transform

from genome3d._typing import Array
from genome3d.plotting._scene import count_subdivisions

# Above this many beads, tubes are rasterized and get every other stroke.
_MAX_VECTOR_BEADS = 20_000
# The superimposed strokes of a tube, bottom first: relative width, brightness, fraction of white.
_STROKES = np.array([[1, 0.6, 0], [0.84, 0.85, 0], [0.58, 1, 0], [0.2, 1, 0.25]])
# How much further each stroke extends than the one below, in bond lengths, to hide the seams.
_STROKE_OVERLAP = 0.03
# Depth cueing: the fraction of white in the farthest bead.
_MAX_FOG = 0.3
# The minimum tube diameter, in points.
_MIN_DIAMETER = 0.3


class TubeCollection(LineCollection):
    """The two half bonds of each visible bead, as a Catmull-Rom spline, drawn from back to front.

    Parameters
    ----------
    coords : array of shape (n_bins, 3)
        On 2D axes, already projected: right, up and towards the viewer.
    bonds : int array of shape (n_bonds, 2)
    is_visible : bool array of shape (n_bins,)
    colors : array of shape (n_bins, 4)
        RGBA.
    radius : float
        In the units of `coords`.
    """

    def __init__(
        self, coords: Array, bonds: Array, is_visible: Array, colors: Array, radius: float
    ) -> None:
        super().__init__([], joinstyle="round", capstyle="butt")
        beads = np.arange(len(coords))
        predecessors = beads.copy()
        predecessors[bonds[:, 1]] = bonds[:, 0]
        successors = beads.copy()
        successors[bonds[:, 0]] = bonds[:, 1]
        chain = [
            predecessors[predecessors],
            predecessors,
            beads,
            successors,
            successors[successors],
        ]
        # Shape (n_visible, 5, 3): the coordinates of each bead, between two neighbors on each side.
        self._polylines = coords[np.column_stack(chain)[is_visible]]
        self._subdivisions = count_subdivisions(len(coords))
        self._bead_colors = colors[is_visible, :3]
        self._radius = radius
        self.set_rasterized(len(self._polylines) > _MAX_VECTOR_BEADS)

    def do_3d_projection(self) -> float:
        """Return the depth by which 3D axes sort their artists: behind all marks."""
        return np.inf

    @allow_rasterization
    def draw(self, renderer: RendererBase) -> None:
        """Sort, shade and size the strokes for the current view, and draw them."""
        projected = project_coords(self, self._polylines)
        depth = projected[:, 2, 2]
        order = np.argsort(depth, kind="stable")
        strokes = _STROKES if len(order) <= _MAX_VECTOR_BEADS else _STROKES[::2]
        relative_widths, brightness, whiteness = strokes.T[:, :, None]

        # The axes are bead, stroke, vertex and xy.
        vertices = projected[order, None, :, :2]
        bond_fractions = 0.5 + _STROKE_OVERLAP * np.arange(1, len(strokes) + 1)
        offsets = np.linspace(-1, 1, 2 * ((self._subdivisions + 1) // 2) + 1)
        segments = _compute_spline_weights(np.outer(bond_fractions, offsets)) @ vertices
        self.set_segments(list(segments.reshape(-1, len(offsets), 2)))

        fog = _MAX_FOG * (depth.max() - depth[order, None, None]) / (np.ptp(depth) or 1)
        colors = 1 - (1 - self._bead_colors[order, None] * brightness) * (1 - whiteness) * (1 - fog)
        self.set_color(colors.reshape(-1, 3))

        self.set_linewidth(list(self._measure_diameter(renderer) * relative_widths[:, 0]))
        super().draw(renderer)

    def _measure_diameter(self, renderer: RendererBase) -> float:
        """Return the tube diameter in points."""
        # A bead, and the points one radius from it along x, y and z.
        probes = self._polylines[0, 2] + self._radius * np.eye(4, 3, -1)
        pixel_x = self.get_transform().transform(project_coords(self, probes)[:, :2])[:, 0]
        diameter = 2 * np.linalg.norm(pixel_x - pixel_x[0]) / renderer.points_to_pixels(1)
        return max(float(diameter), _MIN_DIAMETER)


def project_coords(artist: Artist, coords: Array) -> Array:
    """Apply the projection of the artist's 3D axes to shape (..., 3); z faces the viewer."""
    projection_matrix = getattr(artist.axes, "M", None)
    if projection_matrix is None:
        return coords
    x, y, distance = proj_transform(*coords.reshape(-1, 3).T, projection_matrix)
    return np.column_stack([x, y, -distance]).reshape(coords.shape)


def _compute_spline_weights(offsets: Array) -> Array:
    """Return the Catmull-Rom weights (..., 5) of five beads, at `offsets` from the middle."""
    distances = np.abs(offsets[..., None] - np.arange(-2, 3))
    inner_weights = 1 + distances**2 * (1.5 * distances - 2.5)
    outer_weights = -0.5 * (distances - 1) * (distances - 2) ** 2
    return np.select([distances < 1, distances < 2], [inner_weights, outer_weights])

"""What the page and the static figure share: the camera, the layout, the tube radius and marks."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.analysis._ensemble import get_population_model
from genome3d.analysis._loci import find_central_beads, parse_loci
from genome3d.bins import get_chromosome_codes
from genome3d.io._homologs import expand_homologs
from genome3d.plotting._nucleus import is_nuclear_conformation

# Up to this many genes are all marked without being named.
MAX_MARKS = 50
# The extent of the view relative to the bounding box of the structure.
VIEW_MARGIN = 1.04
# The caption of a structure whose chromosomes were fitted separately.
SEPARATE_FITS_CAPTION = "Chromosomes fitted separately: their relative positions are arbitrary"
# The units that get no scale bar.
_RELATIVE_UNITS = ("model units", "nuclear radii")
# The spacing of the grid of such chromosomes, in half extents of the largest one.
_GRID_SPACING = 2.2
# The tube radius of a structure without bonds, in radii of gyration.
_UNBONDED_RADIUS = 0.04
# The maximum tube radius, in radii of gyration.
_MAX_RADIUS_PER_GYRATION = 0.035
# The maximum tube radius, in mean bond lengths.
_MAX_RADIUS_PER_BOND = 0.8
# The factor of the tube radius at which tubes fill a constant fraction of the volume.
_VOLUME_RADIUS_FACTOR = 0.33
# The tube radius of a physical conformation, in bead radii.
_RADIUS_PER_BEAD_RADIUS = 0.7
# A bond is drawn as up to `_MAX_SUBDIVISIONS` segments of a spline, within this total.
_SEGMENT_BUDGET = 20_000
_MAX_SUBDIVISIONS = 5


@dataclass(frozen=True, eq=False)
class Camera:
    """An orthographic camera.

    Attributes
    ----------
    rotation : Rotation
        From coordinates to the view's axes: right, up and towards the viewer.
    center : array of shape (3,)
        The point in the middle of the view.
    half_extent : array of shape (2,)
        Half the width and half the height of the view, in the units of the coordinates.
    thickness : float
        A factor on the tube radius.
    cut : float
        The fraction of the envelope's depth that is cut away on the side of the viewer.
    shows_envelope : bool
        Whether an envelope is drawn.
    """

    rotation: Rotation
    center: Array
    half_extent: Array
    thickness: float = 1.0
    cut: float = 0.0
    shows_envelope: bool = True

    @classmethod
    def from_coords(cls, coords: Array, tube_radius: float, *, along_z: bool) -> Self:
        """Frame (n, 3) `coords` on their two major principal axes, or else `along_z`."""
        if along_z:
            rotation = Rotation.from_matrix(np.eye(3))
        else:
            centered = coords - coords.mean(axis=0)
            axes = np.linalg.eigh(centered.T @ centered)[1].T[:0:-1]
            # Orient the axes so that the chain runs right and up.
            axes *= np.where(axes @ centered.T @ np.arange(len(coords)) < 0, -1, 1)[:, None]
            rotation = Rotation.from_matrix([*axes, np.cross(*axes)])
        rotated = rotation.apply(coords)
        lower = rotated.min(axis=0)
        upper = rotated.max(axis=0)
        center = rotation.apply((lower + upper) / 2, inverse=True)
        return cls(rotation, center, VIEW_MARGIN * ((upper - lower)[:2] / 2 + tube_radius))

    @classmethod
    def from_string(cls, text: str) -> Self:
        """Parse the page's quaternion and further fields. The last two are those of a nucleus."""
        error_message = f"{text!r} is no `camera`. Copy it from the page, under Static figure."
        try:
            values = np.array(text.split(","), float)
            cut, shows_envelope = values[10:] if len(values) != 10 else (0, 1)
            rotation = Rotation.from_quat(values[:4])
        except ValueError:
            raise ValueError(error_message) from None
        if not np.isfinite(values).all() or values[7:10].min() <= 0 or not 0 <= cut < 1:
            raise ValueError(error_message)
        return cls(rotation, values[4:7], values[7:9], values[9], cut, bool(shows_envelope))

    def frame_envelope(self, semi_axes: Array) -> Self:
        """Return a camera with this rotation that frames the envelope."""
        half_extent = VIEW_MARGIN * np.sqrt(self.project_envelope(semi_axes).diagonal()[:2])
        return replace(self, center=np.zeros(3), half_extent=half_extent)

    def project_envelope(self, semi_axes: Array) -> Array:
        """Return the (3, 3) matrix S for which the envelope is x' inv(S) x = 1 in view axes."""
        scaled_axes = self.rotation.as_matrix() * semi_axes
        return scaled_axes @ scaled_axes.T

    def compute_cut_depth(self, semi_axes: Array) -> float:
        """Return the distance of the cutting plane from the origin, towards the viewer."""
        return float((1 - 2 * self.cut) * np.sqrt(self.project_envelope(semi_axes)[2, 2]))

    def project_coords(self, coords: Array) -> Array:
        """Transform (n, 3) `coords` to the view's axes."""
        return (coords - self.center) @ self.rotation.as_matrix().T


def arrange_on_grid(structure: Structure) -> Structure:
    """Translate separately fitted chromosomes to a square grid in the xy plane."""
    codes = get_chromosome_codes(structure.bins)
    by_chromosome = pd.DataFrame(structure.coords).groupby(codes)
    centers = ((by_chromosome.min() + by_chromosome.max()) / 2).to_numpy()
    centered = structure.coords - centers[codes]
    placed_codes = np.unique(codes[structure.placed])
    column_count = np.ceil(np.sqrt(len(placed_codes)))
    rows, columns = np.divmod(np.searchsorted(placed_codes, codes), column_count)
    spacing = _GRID_SPACING * np.nanmax(np.abs(centered), axis=0)
    offsets = spacing * np.column_stack([columns, -rows, np.zeros_like(rows)])
    return structure.with_coords(centered + offsets)


def compute_gyration_radius(structure: Structure) -> float:
    """Return the RMS distance of the placed beads from their centroid."""
    return float(np.sqrt(structure.coords[structure.placed].var(axis=0).sum()))


def compute_tube_radius(structure: Structure) -> float:
    """Return a radius at which the path of the chain and the beads behind it remain visible."""
    if structure.ensemble is not None and is_nuclear_conformation(structure):
        return _RADIUS_PER_BEAD_RADIUS * structure.ensemble.bead_radius
    gyration_radius = compute_gyration_radius(structure) or 1.0
    bond_lengths = structure.steps()
    if not bond_lengths.any():
        return _UNBONDED_RADIUS * gyration_radius
    limits = (
        _MAX_RADIUS_PER_GYRATION * gyration_radius,
        _VOLUME_RADIUS_FACTOR * gyration_radius * np.sqrt(gyration_radius / bond_lengths.sum()),
        _MAX_RADIUS_PER_BOND * bond_lengths.mean(),
    )
    return float(min(limits))


def count_subdivisions(bead_count: int) -> int:
    """Return the number of straight segments that approximate the spline along one bond."""
    return min(max(_SEGMENT_BUDGET // bead_count, 1), _MAX_SUBDIVISIONS)


def get_scale_bar_units(structure: Structure) -> str | None:
    """Return the physical units of the coordinates, or None if no scale bar applies."""
    if get_population_model(structure) is not None:
        return None  # The embedding of a population is not to scale with its conformations.
    units = structure.metadata.get("units")
    return units if isinstance(units, str) and units not in _RELATIVE_UNITS else None


def locate_marks(
    structure: Structure, marks: Sequence[str] | pd.DataFrame, genes: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return the loci on each homolog, with a column ``bead``. Drop unplaced ones, and warn."""
    if not isinstance(marks, pd.DataFrame):
        marks = parse_loci([marks] if isinstance(marks, str) else marks, structure.bins, genes)
    marks = expand_homologs(marks, structure.bins, marks.columns[0]).reset_index(drop=True)
    marks = marks.assign(bead=find_central_beads(structure, marks))
    is_placed = marks["bead"] >= 0
    if not is_placed.all():
        names = ", ".join(marks["name"][~is_placed].unique())
        warnings.warn(f"Without a position, and so not marked: {names}.", stacklevel=3)
    return marks[is_placed]

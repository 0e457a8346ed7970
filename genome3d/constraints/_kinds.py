"""The public constraint classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from genome3d._data.contacts import ContactMap
from genome3d._typing import Array
from genome3d._validation import ParameterValidationMixin
from genome3d.bins import find_circular_codes
from genome3d.constraints._beads import BeadIndex
from genome3d.constraints._bounds import DistanceBounds

_MAX_NEIGHBORS = 14  # Per bead, for excluded volume. At most 12 equal spheres can touch another.


class Constraint(ParameterValidationMixin):
    """The base class of all constraints, which are hard bounds on distances.

    Attributes
    ----------
    units : str or None
        The name of the unit of length, if the constraint prescribes one.
    """

    units: ClassVar[str | None] = None

    def mask_bins(self, contacts: ContactMap) -> ContactMap:
        """Mask the bins that must not get a position under this constraint.

        Parameters
        ----------
        contacts : ContactMap
            The map to be fitted.

        Returns
        -------
        ContactMap
            The same map, with those bins masked. Most constraints mask none.
        """
        return contacts

    # A subclass overrides one of the next three methods.

    def _expand(self, beads: BeadIndex) -> list["Constraint"]:
        """Return the elementary constraints of which this one consists."""
        return [self]

    def _make_static_bounds(self, beads: BeadIndex) -> DistanceBounds:
        """Return the rows that do not depend on the coordinates."""
        return DistanceBounds.from_weights(beads.identity[:0])

    def _make_neighbor_bounds(
        self, beads: BeadIndex, coords: Array, margin: float
    ) -> list[DistanceBounds]:
        """Return the rows that are within `margin` of their bound at `coords` (n_beads, 3)."""
        return []

    def _validate_length(self, name: str, *, allow_zero: bool = False) -> None:
        self._validate(
            name,
            lambda value: _is_finite_number(value) and (value > 0 or (allow_zero and value == 0)),
            "a number of at least 0" if allow_zero else "a positive number",
        )

    def _validate_region(self, name: str) -> None:
        self._validate(name, lambda value: isinstance(value, str), "text such as 'chr2:1Mb-2Mb'")

    def _validate_distance_range(
        self, min_distance: float | None, max_distance: float | None
    ) -> tuple[float, float]:
        """Return the lower and the upper bound, with 0 and infinity for None."""
        if min_distance is not None:
            self._validate_length("min_distance", allow_zero=True)
        if max_distance not in (None, np.inf):
            self._validate_length("max_distance")
        lower = min_distance or 0.0
        upper = max_distance or np.inf
        if lower == 0 and upper == np.inf:
            raise ValueError(f"{type(self).__name__} needs a min_distance or a max_distance.")
        self._validate(
            "min_distance", lambda _: lower <= upper, f"at most its max_distance of {upper:g}"
        )
        return lower, upper


@dataclass(frozen=True)
class Nucleus(Constraint):
    """Spherical confinement: every bead lies within `radius` of the origin.

    Parameters
    ----------
    radius : float
        Positive, in the constraints' unit of length.
    """

    radius: float

    def __post_init__(self) -> None:
        self._validate_length("radius")

    def _make_static_bounds(self, beads: BeadIndex) -> DistanceBounds:
        return DistanceBounds.from_weights(beads.identity, upper=self.radius)


@dataclass(frozen=True)
class ChainLength(Constraint):
    """Bounds on the bond length, the distance between adjacent bins of a chromosome.

    Across a gap of k missing bins, beads are at most k + 1 times `max_distance` apart, with no
    minimum.

    Parameters
    ----------
    min_distance, max_distance : float, optional
        In the constraints' unit of length. At least one is required.
    circular : bool, str or sequence of str
        Whether every chromosome is closed into a ring, or the names of those that are.
    """

    min_distance: float | None = None
    max_distance: float | None = None
    circular: bool | str | Sequence[str] = False

    def __post_init__(self) -> None:
        self._validate_distance_range(self.min_distance, self.max_distance)
        self._validate(
            "circular",
            lambda value: isinstance(value, bool | str | list | tuple),
            "true, false or names of chromosomes",
        )

    def _make_static_bounds(self, beads: BeadIndex) -> DistanceBounds:
        lower, upper = self._validate_distance_range(self.min_distance, self.max_distance)
        circular_codes = find_circular_codes(self.circular, beads.chromosomes)
        first_beads, second_beads, separations = beads.list_bonds(circular_codes)
        return DistanceBounds.from_weights(
            beads.make_difference_weights(first_beads, second_beads),
            lower=np.where(separations == 1, lower, 0),
            upper=upper * separations,
        )


@dataclass(frozen=True)
class ExcludedVolume(Constraint):
    """No two beads, adjacent ones included, are closer than `min_distance`.

    Parameters
    ----------
    min_distance : float
        In the constraints' unit of length. It may be 0 if `between_chromosomes` is positive.
    between_chromosomes : float, optional
        Replaces `min_distance` for beads of different chromosomes.
    """

    min_distance: float
    between_chromosomes: float | None = None

    def __post_init__(self) -> None:
        self._validate_length("min_distance", allow_zero=bool(self.between_chromosomes))
        if self.between_chromosomes is not None:
            self._validate_length("between_chromosomes", allow_zero=True)

    def _make_neighbor_bounds(
        self, beads: BeadIndex, coords: Array, margin: float
    ) -> list[DistanceBounds]:
        groups = np.zeros(len(beads), int) if self.between_chromosomes is None else beads.chains
        key_blocks = []
        lower_blocks = []
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            searches = [
                (members, self.min_distance),
                (np.flatnonzero(groups > group), self.between_chromosomes),
            ]
            for candidates, lower in searches:
                if lower and len(candidates):
                    keys = _find_neighbor_pairs(coords, members, candidates, lower + margin)
                    key_blocks.append(keys)
                    lower_blocks.append(np.full(len(keys), lower))
        if not key_blocks:
            return []
        keys = np.concatenate(key_blocks)
        weights = beads.make_difference_weights(*np.divmod(keys, len(beads)))
        return [DistanceBounds.from_weights(weights, lower=np.concatenate(lower_blocks), keys=keys)]


@dataclass(frozen=True)
class Tether(Constraint):
    """Every bead of `region` lies within `radius` of the point `center`.

    Parameters
    ----------
    region : str
        A chromosome, a position or an interval, such as ``"chr2:1Mb-2Mb"``.
    center : sequence of 3 floats
        x, y and z, in the constraints' unit of length.
    radius : float
        Positive, in the same unit.
    """

    region: str
    center: Sequence[float]
    radius: float

    def __post_init__(self) -> None:
        self._validate_region("region")
        center = np.array(self.center, object)
        is_point = center.shape == (3,) and all(map(_is_finite_number, center))
        self._validate("center", lambda _: is_point, "x, y and z")
        object.__setattr__(self, "center", tuple(map(float, center)))
        self._validate_length("radius")

    def _make_static_bounds(self, beads: BeadIndex) -> DistanceBounds:
        weights = beads.make_region_weights(self.region)
        return DistanceBounds.from_weights(weights, upper=self.radius, anchor=self.center)


@dataclass(frozen=True)
class PairDistance(Constraint):
    """Bounds on the distance between the centroids of two regions, such as FISH probes.

    Parameters
    ----------
    region_a, region_b : str
        Each a chromosome, a position or an interval, such as ``"chr2:1Mb-2Mb"``.
    min_distance, max_distance : float, optional
        In the constraints' unit of length. At least one is required.
    """

    region_a: str
    region_b: str
    min_distance: float | None = None
    max_distance: float | None = None

    def __post_init__(self) -> None:
        self._validate_region("region_a")
        self._validate_region("region_b")
        self._validate_distance_range(self.min_distance, self.max_distance)

    def _make_static_bounds(self, beads: BeadIndex) -> DistanceBounds:
        weights_a = beads.make_region_weights(self.region_a).mean(axis=0)
        weights_b = beads.make_region_weights(self.region_b).mean(axis=0)
        if np.array_equal(weights_a, weights_b):
            raise ValueError(f"Both regions of {self} are the same beads. Use a finer resolution.")
        lower, upper = self._validate_distance_range(self.min_distance, self.max_distance)
        weights = sparse.csr_array([weights_a - weights_b])
        return DistanceBounds.from_weights(weights, lower=lower, upper=upper)


def _is_finite_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value))


def _find_neighbor_pairs(coords: Array, queries: Array, candidates: Array, cutoff: float) -> Array:
    """Pair each query with its nearest candidates within `cutoff`, as keys i * n + j, i < j."""
    tree = KDTree(coords[candidates])
    distances, indices = tree.query(
        coords[queries], _MAX_NEIGHBORS + 1, distance_upper_bound=cutoff
    )
    rows, columns = np.nonzero(np.isfinite(distances))
    first_beads, second_beads = np.sort([queries[rows], candidates[indices[rows, columns]]], axis=0)
    keys = first_beads * len(coords) + second_beads
    return np.unique(keys[first_beads != second_beads])

"""A list of constraints, resolved to the beads of one fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from genome3d._typing import Array
from genome3d.constraints._beads import BeadIndex
from genome3d.constraints._bounds import DistanceBounds
from genome3d.constraints._kinds import Constraint, Nucleus

VIOLATION_TOL = 1e-7  # The largest violation of a result, relative to the bound.


class ConstraintSet:
    """The constraints on the `placed_bins` of the table `bins`.

    Regions are resolved on construction, so that an invalid one fails before the fit. Coordinates
    have the shape (n_beads, 3) and are relative to `origin`, the weighted mean of the anchors: far
    from the origin, a change of scale would also translate the structure.
    """

    def __init__(
        self, constraints: Sequence[Constraint], bins: pd.DataFrame, placed_bins: pd.DataFrame
    ) -> None:
        self._beads = BeadIndex(bins, placed_bins)
        self._key_stride = len(self._beads) ** 2
        self._constraints = [
            elementary
            for constraint in constraints
            for elementary in constraint._expand(self._beads)
        ]
        bounds = DistanceBounds.concatenate(
            [
                self._offset_keys(constraint._make_static_bounds(self._beads), index)
                for index, constraint in enumerate(self._constraints)
            ]
        )
        self.origin = bounds.average_anchored_rows(bounds.anchors)
        centered_anchors = bounds.anchors - np.outer(bounds.is_anchored, self.origin)
        self._static_bounds = replace(bounds, anchors=centered_anchors)

    @property
    def envelope_radius(self) -> float | None:
        """The radius of the `Nucleus` constraint, if there is one."""
        radii = (float(item.radius) for item in self._constraints if isinstance(item, Nucleus))
        return min(radii, default=None)

    def build_bounds(self, coords: Array, margin: float) -> DistanceBounds:
        """Return the static rows, and those of nearest neighbors within `margin` of their bound."""
        neighbor_bounds = [
            self._offset_keys(bounds, index)
            for index, constraint in enumerate(self._constraints)
            for bounds in constraint._make_neighbor_bounds(self._beads, coords, margin)
        ]
        return DistanceBounds.concatenate([self._static_bounds, *neighbor_bounds])

    def compute_max_violation(self, coords: Array) -> float:
        """Return the largest violation of any bound, relative to that bound."""
        bounds = self.build_bounds(coords, margin=0.0)
        return float(bounds.compute_violations(coords).max(initial=0))

    def format_infeasibility_error(self, coords: Array) -> str:
        """Return an error message that names the most violated bound."""
        bounds = self.build_bounds(coords, margin=0.0)
        worst_row = bounds[bounds.compute_violations(coords).argmax(axis=0, keepdims=True)]
        constraint = self._constraints[worst_row.keys[0] // self._key_stride]
        distances = worst_row.compute_distances(coords)
        excess = worst_row.compute_excess(distances)[0]
        _, beads = worst_row.entry_indices
        loci = " and ".join(map(self._beads.format_bead, np.unique([beads.min(), beads.max()])))
        return (
            "No structure was found that meets the constraints; they may contradict each other. "
            f"The worst violated is {constraint}, by {abs(excess):.4g} at {loci}: the distance is "
            f"{distances[0]:.6g}, and should be at {'most' if excess > 0 else 'least'} "
            f"{distances[0] - excess:.6g}."
        )

    def _offset_keys(self, bounds: DistanceBounds, constraint_index: int) -> DistanceBounds:
        """Make the keys unique across constraints."""
        return replace(bounds, keys=bounds.keys + constraint_index * self._key_stride)

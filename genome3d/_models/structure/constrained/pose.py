"""Similarity transforms of a structure, to which the contact map is invariant."""

from itertools import product

import numpy as np
import scipy

from genome3d._solvers.ipopt import FEASIBILITY_TOL
from genome3d._typing import Array
from genome3d.constraints._bounds import DistanceBounds

_POSE_SIZE = 7  # Log scale, translation and rotation vector.
_MAX_LOG_SCALE = 20.0  # Avoids overflow in a line search.
_MIN_DISTANCE = 1e-9  # In bond lengths; avoids a division by zero.
_MIN_DISTANCE_RATIO = 1e-12  # Avoids the logarithm of zero.
_LEAST_SQUARES_FTOL = 1e-4  # For minimizing the violations.
_LEAST_SQUARES_MAX_EVALUATIONS = 50  # For each reflection.
_SLSQP_MAX_ITER = 100  # For optimizing the scale.


class _PoseProblem:
    """The bounds as a function of a pose.

    A pose is a log scale, a translation in radii of gyration, and a rotation vector. It is
    truncated to the first `parameter_count` of these, on which the bounds depend.
    """

    def __init__(self, coords: Array, bounds: DistanceBounds) -> None:
        self._bounds = bounds
        self._centroid = coords.mean(axis=0)
        self._centered_coords = coords - self._centroid
        self._radius_of_gyration = np.sqrt(coords.var(axis=0).sum())
        self._has_upper = np.isfinite(bounds.upper)
        self._has_lower = np.isfinite(bounds.lower)
        if bounds.anchors.any():
            self.parameter_count = _POSE_SIZE
        elif bounds.is_anchored.any():
            self.parameter_count = 4  # All anchors are at the origin, so rotation has no effect.
        else:
            self.parameter_count = 1

    def apply_pose(self, pose: Array) -> Array:
        """Return the transformed coordinates, of shape (n, 3)."""
        pose = np.append(pose, np.zeros(_POSE_SIZE - self.parameter_count))
        scale = np.exp(np.clip(pose[0], -_MAX_LOG_SCALE, _MAX_LOG_SCALE))
        translation = self._radius_of_gyration * pose[1:4]
        rotation = scipy.spatial.transform.Rotation.from_rotvec(pose[4:]).as_matrix()
        return self._centroid + scale * (rotation @ self._centered_coords.T).T + translation

    def compute_slack(self, pose: Array) -> Array:
        """Return each finite bound's slack: relative near the bound, logarithmic far from it."""
        distances = self._bounds.compute_distances(self.apply_pose(pose))
        upper_ratios = distances[self._has_upper] / self._bounds.upper[self._has_upper]
        lower_ratios = distances[self._has_lower] / self._bounds.lower[self._has_lower]
        upper_slack = -2 * np.log((1 + upper_ratios) / 2)
        lower_slack = np.log(lower_ratios + _MIN_DISTANCE_RATIO)
        return np.append(upper_slack, lower_slack)

    def minimize_violations(self) -> tuple[float, Array]:
        """Return the minimum of the squared violations, and the coordinates that attain it."""
        # SciPy's initial trust radius is the norm of the initial point, so the pose is offset by 1.
        result = scipy.optimize.least_squares(
            lambda offset_pose: self.compute_slack(offset_pose - 1).clip(max=0),
            np.ones(self.parameter_count),
            ftol=_LEAST_SQUARES_FTOL,
            max_nfev=_LEAST_SQUARES_MAX_EVALUATIONS,
        )
        return result.cost, self.apply_pose(result.x - 1)


def find_least_violating_pose(coords: Array, bounds: DistanceBounds) -> Array:
    """Transform `coords` (n, 3), in bond lengths, to violate the centered `bounds` least."""
    coords = coords - bounds.average_anchored_rows(bounds.weights @ coords)
    distances = np.linalg.norm(bounds.weights @ coords, axis=1) + _MIN_DISTANCE
    scale_direction = _get_scale_direction(bounds)
    if scale_direction > 0:
        max_distances = bounds.upper + np.linalg.norm(bounds.anchors, axis=1)
        coords = coords * (max_distances / distances).min()
    elif scale_direction < 0:
        coords = coords * (bounds.lower / distances).max()
    # Tethers fix an orientation and possibly the chirality, so all axis reflections are tried.
    reflections = product((1, -1), repeat=3) if bounds.anchors.any() else [(1, 1, 1)]
    candidates = (
        _PoseProblem(np.multiply(coords, signs, order="F"), bounds).minimize_violations()
        for signs in reflections
    )
    return min(candidates, key=lambda candidate: candidate[0])[1]


def scale_to_bounds(coords: Array, bounds: DistanceBounds) -> Array | None:
    """Return the largest feasible pose of `coords` (n, 3), or the smallest if none is largest.

    Returns None if the local search finds no feasible pose.
    """
    problem = _PoseProblem(coords, bounds)
    gradient = -_get_scale_direction(bounds) * np.eye(problem.parameter_count)[0]
    result = scipy.optimize.minimize(
        lambda pose: (gradient @ pose, gradient),
        np.zeros(problem.parameter_count),
        jac=True,
        method="SLSQP",
        constraints={"type": "ineq", "fun": problem.compute_slack},
        options={"ftol": FEASIBILITY_TOL / 100, "maxiter": _SLSQP_MAX_ITER},
    )
    is_feasible = (problem.compute_slack(result.x) > -FEASIBILITY_TOL).all()
    return problem.apply_pose(result.x) if is_feasible else None


def _get_scale_direction(bounds: DistanceBounds) -> int:
    """Return 1 if the bounds limit the scale from above, -1 if only from below, and else 0."""
    has_pair_maximum = (np.isfinite(bounds.upper) & ~bounds.is_anchored).any()
    anchored_weights = bounds.weights[bounds.is_anchored]
    anchors_several_points = (anchored_weights[1:] - anchored_weights[:-1]).count_nonzero() > 0
    if has_pair_maximum or anchors_several_points:
        return 1
    return -1 if np.isfinite(bounds.lower).any() else 0

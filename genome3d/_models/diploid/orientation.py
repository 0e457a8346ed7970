"""The orientation and handedness of a chain that has few contacts with the others.

Its shape is determined long before its pose. The solver cannot mirror a chain, and stalls along
the nearly flat rotation about the axis to the other chains.
"""

from itertools import product

import numpy as np
import scipy

from genome3d._models.diploid.objective import DiploidObjective
from genome3d._typing import Array

# The initial rotations about the axis, each of which is tried with both handednesses.
_ANGLES = np.pi * np.arange(4) / 2
# The evaluations of the loss from each initial pose.
_MAX_EVALUATIONS = 20
# The step for the derivatives of the beads' positions with respect to a pose.
_POSE_STEP = 1e-6


def orient_chains(objective: DiploidObjective, x: Array) -> None:
    """Move chains as rigid bodies, in place in `x`, to their best poses.

    The least restrained chain is first. The search ends at a chain that has its best pose already.
    """
    chains = objective.level.chains
    codes = np.unique(chains)
    if len(codes) <= 2:  # Only the pose of a second chain relative to the first is determined.
        codes = codes[1:]
    bodies = [_RigidChain(objective, x, chains == code) for code in codes]
    half_turn_losses = [body.evaluate(np.zeros(6), np.pi, 1)[0] for body in bodies]
    for index in np.argsort(half_turn_losses):
        if not _RigidChain(objective, x, bodies[index].mask).move_to_best_pose():
            return


class _RigidChain:
    """The loss as a function of the pose of the beads `mask`; `move_to_best_pose` modifies `x`.

    A pose is a rotation vector about the chain's centroid and a translation, in radians and in
    radii of gyration. It follows a reflection and a rotation that keep the axis to the other beads.
    """

    def __init__(self, objective: DiploidObjective, x: Array, mask: Array) -> None:
        self.mask = mask
        self._objective = objective
        self._x = x
        coords = objective.layout.get_views(x).coords[:, :3]
        self._centroid = coords[mask].mean(axis=0)
        axis = coords[~mask].mean(axis=0) - self._centroid
        self._frame = np.linalg.svd(axis[None])[2]  # Orthonormal rows, the first along the axis.
        self._local_coords = (coords[mask] - self._centroid) @ self._frame.T
        self._radius = np.sqrt(self._local_coords.var(axis=0).sum())

    def evaluate(self, pose: Array, angle: float, handedness: int) -> tuple[float, Array]:
        """Return the loss, and its gradient with respect to `pose`, of shape (6,)."""
        coords = self._compute_coords(pose, angle, handedness)
        x = self._x.copy()
        self._objective.layout.get_views(x).coords[self.mask, :3] = coords
        value, gradient = self._objective.evaluate(x, rebuild_neighbor_lists=True)
        bead_gradient = self._objective.layout.get_views(gradient).coords[self.mask, :3]
        displacements = (
            self._compute_coords(pose + step, angle, handedness) - coords
            for step in _POSE_STEP * np.eye(6)
        )
        pose_gradient = [np.vdot(bead_gradient, shift) / _POSE_STEP for shift in displacements]
        return value, np.array(pose_gradient)

    def move_to_best_pose(self) -> bool:
        """Optimize from every initial pose; return whether another than the present one won."""
        initial_poses = list(product(_ANGLES, (1, -1)))
        options = {"maxfun": _MAX_EVALUATIONS}
        results = [
            scipy.optimize.minimize(
                self.evaluate, np.zeros(6), args, "L-BFGS-B", jac=True, options=options
            )
            for args in initial_poses
        ]
        best_index = int(np.argmin([result.fun for result in results]))
        coords = self._compute_coords(results[best_index].x, *initial_poses[best_index])
        self._objective.layout.get_views(self._x).coords[self.mask, :3] = coords
        return results[best_index].fun < results[0].fun - self._objective.rounding_error

    def _compute_coords(self, pose: Array, angle: float, handedness: int) -> Array:
        from_rotvec = scipy.spatial.transform.Rotation.from_rotvec
        rotation = from_rotvec(pose[:3]) * from_rotvec([angle, 0, 0])
        local_coords = rotation.apply(self._local_coords * [1, 1, handedness])
        return self._centroid + (local_coords + self._radius * pose[3:]) @ self._frame

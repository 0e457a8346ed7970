"""The attractions of one level, and their updates toward its targets. They stay on the device."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from genome3d._kernels.dynamics import elements
from genome3d._kernels.dynamics.system import Device, DeviceArray
from genome3d._models.nucleus.targets import Level
from genome3d._typing import Array


class UpdateRule(NamedTuple):
    """How the attractions follow the relative residuals of the contacts."""

    pseudocount: float  # With fewer contacts, an entry mostly follows its parent.
    learning_rate: float  # In kT for each unit of residual.
    restraint_gain: float  # Likewise, but it acts only until the next update.


class Attractions:
    """The attraction of each entry of ``levels[-1]``, in kT. `levels` start with the coarsest.

    Attributes
    ----------
    values : float32 device array of shape (n_entries,)
        What the dynamics use. During annealing they include the restraints.
    """

    def __init__(self, levels: Sequence[Level], initial_values: Array, device: Device) -> None:
        self._device = device
        self._learned = device.upload(initial_values.astype(np.float32))
        self.values = device.upload(initial_values.astype(np.float32))
        # The tree of entries, from the finest level up, then the separations, then one root.
        parents = [level.parent_entries for level in levels[::-1]]
        parents.append(np.zeros(parents[-1].max() + 1, np.uint32))
        self._parents = [device.upload(level_parents) for level_parents in parents]
        targets = [levels[-1].targets]
        for groups, next_groups in pairwise(parents):
            targets.append(np.bincount(groups, targets[-1], len(next_groups)).astype(np.float32))
        self._targets = [device.upload(level_targets) for level_targets in targets]
        self._residuals = [
            device.make_zeros((size,), np.float32) for size in (*map(len, targets), 1)
        ]

    def update(self, contacts: DeviceArray, rule: UpdateRule, decay: float) -> None:
        """Move toward the targets. An entry with few contacts takes the step of its ancestors."""
        device = self._device
        sums = self._sum_upward(contacts)
        for height in reversed(range(len(self._targets))):
            device.map(
                elements.shrink_residual,
                len(sums[height]),
                self._targets[height],
                sums[height],
                sums[-1],
                np.float32(rule.pseudocount),
                self._parents[height],
                self._residuals[height + 1],
                self._residuals[height],
            )
        device.map(
            elements.update_attraction,
            len(contacts),
            self._residuals[0],
            np.float32(decay),
            np.float32(rule.learning_rate),
            np.float32(rule.restraint_gain),
            self._learned,
            self.values,
        )

    def _sum_upward(self, contacts: DeviceArray) -> list[DeviceArray]:
        """Return the contacts of the measured entries at each height of the tree."""
        sums = [contacts]
        for height, parents in enumerate(self._parents):
            parent_count = len(self._residuals[height + 1])
            sums.append(
                self._device.sum_groups(sums[-1], self._targets[height], parents, parent_count)
            )
        return sums

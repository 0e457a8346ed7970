"""A range of the ensemble's conformations, stored on one device."""

from dataclasses import dataclass

import numpy as np

from genome3d._kernels.dynamics import elements
from genome3d._kernels.dynamics.system import (
    STATE_ROWS,
    Device,
    DeviceArray,
    StepParameters,
    System,
)
from genome3d._typing import Array


@dataclass(frozen=True, eq=False)
class Interpolation:
    """New beads as weighted sums of two present ones, plus noise of SD `jitter`.

    `source_beads` and `weights` have shape (n_new_beads, 2).
    """

    source_beads: Array
    weights: Array
    jitter: float
    seed: int


class Sampler:
    """The positions and velocities of conformations from `first_conformation` on."""

    def __init__(self, device: Device, first_conformation: int = 0) -> None:
        self._device = device
        self._first_conformation = first_conformation

    def set_coords(self, system: System, coords: Array) -> None:
        """Start from `coords` of shape (n_conformations, n_beads, 3), at rest."""
        state = np.zeros((len(coords), STATE_ROWS, system.width), np.float32)
        state[:, :3, : len(system)] = coords.transpose(0, 2, 1)
        self._state = self._device.upload(state)
        self._set_system(system)

    def get_coords(self, scale: float = 1.0) -> Array:
        """Return `scale` times the positions, as float32 (n_conformations, n_beads, 3)."""
        device = self._device
        shape = (len(self._state), len(self._system), 3)
        coords = device.make_zeros(shape, np.float32)
        device.map(
            elements.export_bead, shape[0] * shape[1], self._state, np.float32(scale), coords
        )
        return device.download(coords)

    def refine(self, system: System, interpolation: Interpolation) -> None:
        """Replace the beads by those of `system`, at rest."""
        device = self._device
        state = device.make_zeros((len(self._state), STATE_ROWS, system.width), np.float32)
        device.map(
            elements.interpolate_bead,
            len(state) * len(system),
            self._state,
            device.upload(interpolation.source_beads.astype(np.uint32)),
            device.upload(interpolation.weights.astype(np.float32)),
            np.float32(interpolation.jitter),
            interpolation.seed,
            self._first_conformation,
            state,
        )
        self._state = state
        self._set_system(system)

    def advance(
        self, attractions: DeviceArray, radial_field: Array, parameters: StepParameters
    ) -> DeviceArray:
        """Run the dynamics under `attractions` (n_entries,) and `radial_field` (n_beads,).

        Return each entry's contacts, in quanta, summed over conformations and neighbor searches.
        """
        self._compact_territories(parameters)
        return self._integrator(
            self._state, self._first_conformation, attractions, radial_field, parameters
        )

    def sum_radii(self) -> Array:
        """Return each bead's radius, in quanta, summed over the conformations."""
        device = self._device
        sums = device.make_zeros((len(self._system),), np.int64)
        device.map(elements.sum_radii, len(sums), self._state, self._system.envelope, sums)
        return device.download(sums)

    def _compact_territories(self, parameters: StepParameters) -> None:
        """Apply the weak springs of the territories as one impulse for all steps."""
        device = self._device
        duration = parameters.time_step * parameters.search_count * parameters.steps_per_search
        spring_constants = self._system.territory_spring_constants * parameters.temperature
        # This implicit step is stable for the stiff springs of the shortest chains too.
        impulses = duration * spring_constants / (1 + spring_constants * duration**2)
        device.map(
            elements.compact_chain,
            len(self._state) * len(impulses),
            device.upload(self._system.chain_starts.astype(np.uint32)),
            device.upload(impulses.astype(np.float32)),
            self._state,
        )

    def _set_system(self, system: System) -> None:
        self._system = system
        self._integrator = self._device.make_integrator(system, len(self._state))

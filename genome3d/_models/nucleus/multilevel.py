"""The fit of the ensemble: sampling and updates in turn, from coarse to fine, then annealing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from genome3d import _progress
from genome3d._kernels.dynamics.elements import RADIUS_QUANTA
from genome3d._kernels.dynamics.noise import MAX_SEED
from genome3d._kernels.dynamics.system import LABEL_SPACING, Device, StepParameters, System
from genome3d._models.checkpoint import Checkpoint
from genome3d._models.nucleus.attractions import Attractions, UpdateRule
from genome3d._models.nucleus.genome import Genome
from genome3d._models.nucleus.sampler import Interpolation, Sampler
from genome3d._models.nucleus.targets import Level
from genome3d._typing import Array

if TYPE_CHECKING:
    from genome3d._models.nucleus.cluster import ClusterSampler

VOLUME_FRACTION = 0.3  # Of the beads in the nucleus.


class Stage(NamedTuple):
    """The dynamics between two updates of the attractions, and the rule of an update."""

    name: str
    friction: float
    search_count: int
    rule: UpdateRule


_SAMPLING = Stage("Sampling", friction=0.3, search_count=3, rule=UpdateRule(6, 0.08, 0))
# Annealing fits the very conformations that are returned. Its restraints act with a delay, which
# heats the beads unless updates are frequent and the friction is high.
_ANNEALING = Stage("Annealing", friction=3.0, search_count=1, rule=UpdateRule(1, 0.1, 1.2))
_TIME_STEP = 0.1
_STEPS_PER_SEARCH = 3
_UPDATES_PER_LEVEL = (100, 40, 25, 15)  # Coarsest level first; the last value repeats.
_ANNEALING_TEMPERATURES = tuple(np.geomspace(0.4, 0.04, 36))
_RADIAL_LEARNING_RATE = 3.0  # In kT for each nuclear radius of error.
# A chain has this energy in kT, times its squared radius of gyration over the squared radius of a
# sphere of its volume. Contacts alone leave territories more elongated than those of single cells.
_TERRITORY_ENERGY = 5.0
_TETHER_LENGTH = 0.3  # In nuclear radii.
# A finer level starts from these fractions of the coarser one's attractions and radial field,
# plus this multiple of the log enrichment that the coarser level could not resolve.
_INHERITED_ATTRACTION = 0.8
_INHERITED_FIELD = 0.6
_DETAIL_ATTRACTION = 1.3
_JITTER = 0.2  # The SD of the noise on interpolated beads, in bead diameters.
_INITIAL_CHAIN_SD = 0.3  # Of a chain's beads, in units of the cube root of their number.
_INITIAL_RADIUS = 0.8  # Chains start with their centers within this fraction of the envelope.


def compute_nuclear_radius(genome: Genome) -> float:
    """Return the radius of a sphere of the nucleus's volume, in bead diameters."""
    return (len(genome.bead_bins) / 8 / VOLUME_FRACTION) ** (1 / 3)


def make_step_parameters(stage: Stage, temperature: float, seed: int) -> StepParameters:
    """Return the parameters of the steps between two updates."""
    damping = np.exp(-stage.friction * _TIME_STEP)
    return StepParameters(
        time_step=np.float32(_TIME_STEP),
        temperature=np.float32(temperature),
        damping=np.float32(damping),
        noise_sd=np.float32(np.sqrt(temperature * (1 - damping**2))),
        search_count=stage.search_count,
        steps_per_search=_STEPS_PER_SEARCH,
        seed=seed,
    )


@dataclass(eq=False)
class EnsembleFit:
    """One fit. `levels` start with the coarsest, and the product of `relative_axes` is 1."""

    levels: Sequence[Level]
    relative_axes: Array
    conformation_count: int
    seed: int
    device: Device
    sampler: "Sampler | ClusterSampler"
    checkpoint: Checkpoint

    def run(self) -> None:
        """Fit all levels that the checkpoint lacks. The result is in `sampler`."""
        saved = self.checkpoint.load()
        first_depth = 0 if saved is None else int(saved["depth"]) + 1
        if saved is not None:
            self.sampler.set_coords(self._make_system(first_depth - 1), saved["coords"])
            self._attractions = saved["attractions"]
            self._radial_field = saved["radial_field"]
        depths = range(first_depth, len(self.levels))
        _progress.add_steps(sum(len(self._list_temperatures(depth)) for depth in depths))
        for depth in depths:
            rng = np.random.default_rng([self.seed, depth])
            if depth == 0:
                self._initialize(rng)
            else:
                self._refine(depth, rng)
            self._fit_level(depth, rng)
            if self.checkpoint.is_enabled and depth < depths[-1]:
                self.checkpoint.save(
                    depth=depth,
                    coords=self.sampler.get_coords(),
                    attractions=self._attractions,
                    radial_field=self._radial_field,
                )

    def _make_system(self, depth: int) -> System:
        level = self.levels[depth]
        genome = level.genome
        radius = compute_nuclear_radius(genome)
        lengths = np.bincount(genome.bead_chains)
        compact_radii = radius * np.cbrt(lengths / lengths.sum())
        energy = 0 if genome.is_tethered.any() else _TERRITORY_ENERGY
        return System(
            bead_bins=genome.bead_bins,
            bead_labels=LABEL_SPACING * genome.chromosomes[genome.bead_bins] + genome.bead_copies,
            bonds=genome.list_bonds(),
            chain_starts=np.append(0, np.cumsum(lengths)),
            territory_spring_constants=2 * energy / (lengths * compact_radii**2),
            is_tethered=genome.is_tethered[genome.bead_bins],
            entry_index=level.table.entry_index,
            entry_count=len(level.table),
            semi_axes=radius * self.relative_axes,
            tether_length=radius * _TETHER_LENGTH,
        )

    def _list_temperatures(self, depth: int) -> list[float]:
        temperatures = [1.0] * _UPDATES_PER_LEVEL[min(depth, len(_UPDATES_PER_LEVEL) - 1)]
        if depth == len(self.levels) - 1:
            temperatures += _ANNEALING_TEMPERATURES
        return temperatures

    def _initialize(self, rng: np.random.Generator) -> None:
        """Start each chain as a cloud around a uniformly random point, without attractions."""
        level = self.levels[0]
        system = self._make_system(0)
        chains = level.genome.bead_chains
        chain_shape = (self.conformation_count, chains[-1] + 1)
        centers = rng.normal(size=(*chain_shape, 3))
        centers /= np.linalg.norm(centers, axis=2, keepdims=True)
        centers *= _INITIAL_RADIUS * system.semi_axes * np.cbrt(rng.random((*chain_shape, 1)))
        bead_sd = _INITIAL_CHAIN_SD * np.cbrt(np.bincount(chains))[chains, None]
        offsets = bead_sd * rng.normal(size=(self.conformation_count, len(chains), 3))
        self.sampler.set_coords(system, centers[:, chains] + offsets)
        self._attractions = np.zeros(len(level.table), np.float32)
        self._radial_field = np.zeros(len(level.genome))

    def _refine(self, depth: int, rng: np.random.Generator) -> None:
        """Carry the conformations, the attractions and the field to the next finer level."""
        coarse, level = self.levels[depth - 1 : depth + 1]
        source_beads, weights = level.genome.make_interpolation(coarse.genome)
        weights *= compute_nuclear_radius(level.genome) / compute_nuclear_radius(coarse.genome)
        interpolation = Interpolation(source_beads, weights, _JITTER, int(rng.integers(MAX_SEED)))
        self.sampler.refine(self._make_system(depth), interpolation)
        detail = level.log_enrichment - coarse.log_enrichment.take(level.parent_entries)
        detail *= level.frequencies > 0
        inherited = self._attractions.take(level.parent_entries)
        self._attractions = _INHERITED_ATTRACTION * inherited + _DETAIL_ATTRACTION * detail
        self._radial_field = _INHERITED_FIELD * self._radial_field[level.parent_bins]

    def _fit_level(self, depth: int, rng: np.random.Generator) -> None:
        genome = self.levels[depth].genome
        attractions = Attractions(self.levels[: depth + 1], self._attractions, self.device)
        temperatures = self._list_temperatures(depth)
        # The attractions balance entropy, so at full strength they would collapse cold chains.
        decays = np.sqrt(np.append(np.divide(temperatures[1:], temperatures[:-1]), 1))
        for update, temperature in enumerate(temperatures):
            stage = _SAMPLING if temperature == 1 else _ANNEALING
            with _progress.run_step(f"{stage.name} {len(genome.bead_bins):,} beads"):
                parameters = make_step_parameters(stage, temperature, int(rng.integers(MAX_SEED)))
                bead_field = temperature * self._radial_field[genome.bead_bins]
                contacts = self.sampler.advance(attractions.values, bead_field, parameters)
                if update == 0:
                    continue  # The first steps only remove the overlaps of new beads.
                attractions.update(contacts, stage.rule, decays[update])
                if stage is _SAMPLING:
                    self._update_radial_field(genome)
        self._attractions = self.device.download(attractions.values)

    def _update_radial_field(self, genome: Genome) -> None:
        """Strengthen the inward field on the bins that lie further out than their targets."""
        has_target = ~np.isnan(genome.radial)
        if not has_target.any():
            return
        radii = np.bincount(genome.bead_bins, self.sampler.sum_radii()) / genome.copies
        radii /= self.conformation_count * RADIUS_QUANTA
        errors = np.where(has_target, radii - radii[has_target].mean() * genome.radial, 0)
        self._radial_field = self._radial_field + _RADIAL_LEARNING_RATE * (errors - errors.mean())

"""The nucleus model, as the fit driver runs it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import DiploidContacts
from genome3d._data.ensemble import NucleusEnsemble
from genome3d._kernels.dynamics.cpu import CpuDevice
from genome3d._kernels.dynamics.system import MAX_COPIES, Device
from genome3d._models.base import MemoryRequirement
from genome3d._models.bulk import BulkProblem, BulkResult
from genome3d._models.checkpoint import Checkpoint
from genome3d._models.nucleus.genome import Genome
from genome3d._models.nucleus.multilevel import EnsembleFit, compute_nuclear_radius
from genome3d._models.nucleus.sampler import Sampler
from genome3d._models.nucleus.targets import Observations, build_levels
from genome3d._models.population.model import GaussianPopulationModel, PopulationSolution
from genome3d._models.radial import RadialProfile
from genome3d._progress import add_steps, run_step
from genome3d._solvers.context import Context
from genome3d._typing import Array
from genome3d.bins import argsort_bins, find_circular_codes, get_chromosome_codes, has_positions

if TYPE_CHECKING:
    from genome3d._models.nucleus.cluster import ClusterSampler

# Yeasts, other fungi and Plasmodium have shorter genomes, and are usually studied as haploids.
_MIN_DIPLOID_GENOME_LENGTH = 60_000_000
_MIN_FITTED_CONFORMATIONS = 24  # Fewer have too few contacts to fit the attractions.
_MAX_PLOIDY = 16
_MAX_AXIS_RATIO = 10  # A flatter envelope is thinner than a bead of the coarsest level.
_BYTES_PER_BEAD = 48  # For each conformation: the state of two levels, or of one and the result.
_FIELD_SOURCES = ("trans contacts", "radial track")  # The others are the model's own geometry.


@dataclass(eq=False, repr=False, kw_only=True)
class NucleusEnsembleModel(GaussianPopulationModel):
    """Fit the Gaussian population and its embedding, and then the physical conformations.

    The fields are the parameters of `genome3d.NucleusModel`.
    """

    n_cells: int = 100
    ploidy: int | str = "auto"
    nuclear_radius: float | ArrayLike | None = None
    scheduler: str | None = None

    @property
    def _fitted_count(self) -> int:
        return max(self.n_cells, _MIN_FITTED_CONFORMATIONS)

    def validate(self) -> None:
        self._validate(
            "constraints",
            lambda constraints: not constraints,
            "None, because the conformations have their own envelope and excluded volume",
        )
        super().validate()
        self._validate_number("n_cells", 1)
        self._validate_number("ploidy", 1, allow_auto=True)
        self._validate(
            "ploidy",
            lambda value: value == "auto" or value <= _MAX_PLOIDY,
            f"at most {_MAX_PLOIDY}",
        )
        self._validate(
            "nuclear_radius",
            _is_valid_radius,
            f"a positive length in nm, or three semi-axes within a factor of {_MAX_AXIS_RATIO}",
        )
        self._validate("scheduler", lambda value: isinstance(value, str | None), "an address")

    def get_memory_requirement(self, data: ContactMap | DiploidContacts) -> MemoryRequirement:
        assert isinstance(data, ContactMap)
        population = super().get_memory_requirement(data)
        bytes_per_bin = _BYTES_PER_BEAD * self._fitted_count * self._resolve_ploidy(data)
        return population._replace(bytes_per_bin=population.bytes_per_bin + bytes_per_bin)

    def make_problem(self, data: ContactMap | DiploidContacts, contacts: ContactMap) -> BulkProblem:
        obstacle = describe_obstacle(contacts)
        if obstacle:
            raise ValueError(
                f"{self.name} arranges the chromosomes of a nucleus by their trans contacts, but "
                f"{obstacle}. Give a whole genome, or use the population model."
            )
        return super().make_problem(data, contacts)

    def make_result(
        self,
        problem: BulkProblem,
        solutions: Sequence[PopulationSolution],
        best: PopulationSolution,
        context: Context,
    ) -> BulkResult:
        result = super().make_result(problem, solutions, best, context)
        structure = result.structure
        assert structure.count_model is not None
        ploidy = self._resolve_ploidy(problem.contacts)
        genome, rows = self._make_genome(problem, best.radial_profile, ploidy)
        observations = Observations(
            level=problem.level,
            count_model=structure.count_model.select(problem.rows),
            genome_bins=np.flatnonzero(np.isin(rows, problem.rows)),
        )
        semi_axes = np.broadcast_to(1 if self.nuclear_radius is None else self.nuclear_radius, 3)
        radius = float(np.cbrt(np.prod(semi_axes, dtype=float)))
        bead_diameter = radius / compute_nuclear_radius(genome)
        coords = self._fit_conformations(
            genome, observations, semi_axes / radius, bead_diameter, context
        )
        # The beads of unplaced bins take up space, but the map says nothing of their positions.
        is_kept = np.isin(rows[genome.bead_bins], problem.rows) | (self.unplaced == "interpolate")
        structure.ensemble = NucleusEnsemble(
            conformations=coords[: self.n_cells].compress(is_kept, axis=1),
            bead_bins=rows[genome.bead_bins[is_kept]],
            bead_copies=genome.bead_copies[is_kept],
            bead_chains=genome.bead_chains[is_kept],
            semi_axes=semi_axes.astype(float),
            bead_radius=bead_diameter / 2,
            units="nuclear radii" if self.nuclear_radius is None else "nm",
        )
        result.attributes |= {
            "conformations_": structure.ensemble.conformations,
            "bead_bins_": structure.ensemble.bead_bins,
            "bead_copies_": structure.ensemble.bead_copies,
            "ploidy_": ploidy,
        }
        return result

    def _resolve_ploidy(self, contacts: ContactMap) -> int:
        if self.ploidy != "auto":
            return int(self.ploidy)
        bins = contacts.bins
        is_small = (bins["end"] - bins["start"]).sum() < _MIN_DIPLOID_GENOME_LENGTH
        has_half_copies = (contacts.copy_number[contacts.mask] % 1 == 0.5).any()
        return 1 if has_positions(bins) and is_small and not has_half_copies else 2

    def _make_genome(
        self, problem: BulkProblem, profile: RadialProfile | None, ploidy: int
    ) -> tuple[Genome, Array]:
        """Return all bins of the placed chromosomes, and their rows in the map.

        A bin without reads still takes up space, unless its copy number is 0.
        """
        contacts = problem.contacts
        bins = contacts.bins
        codes = get_chromosome_codes(bins)
        order = argsort_bins(bins)
        rows = order[np.isin(codes[order], codes[problem.rows]) & (contacts.copy_number[order] > 0)]
        chromosomes = np.unique(codes[rows], return_inverse=True)[1]
        breaks = contacts.breaks[order]
        break_counts = (np.cumsum(breaks) - breaks)[np.isin(order, rows)]
        circular_codes = find_circular_codes(self.circular, list(bins["chrom"].cat.categories))
        radial = np.full(len(contacts), np.nan)
        if profile and profile.source in _FIELD_SOURCES:
            radial[problem.rows] = profile.radial
        is_centromere = np.zeros(len(contacts), bool)
        if profile and profile.centromere_rows is not None:
            is_centromere[problem.rows[profile.centromere_rows]] = True
        genome = Genome(
            chromosomes=chromosomes,
            fragments=chromosomes + break_counts,
            copies=np.rint(ploidy * contacts.copy_number[rows])
            .clip(1, MAX_COPIES)
            .astype(np.int64),
            is_on_ring=np.isin(codes[rows], circular_codes),
            is_tethered=is_centromere[rows],
            radial=radial[rows],
        )
        return genome, rows

    def _fit_conformations(
        self,
        genome: Genome,
        observations: Observations,
        relative_axes: Array,
        bead_diameter: float,
        context: Context,
    ) -> Array:
        """Return the (n_fitted, n_beads, 3) coordinates, in the unit of `bead_diameter`."""
        cpu = CpuDevice(context.thread_pool)
        add_steps(1)
        with run_step("Contact frequencies"):
            levels = build_levels(genome, observations, cpu)
        count = self._fitted_count
        seed = int(np.random.default_rng(self.random_state).integers(2**63))
        bin_values = (genome.fragments, genome.copies, genome.is_on_ring, genome.is_tethered)
        checkpoint = Checkpoint(
            self.checkpoint,
            observations.level,
            np.concatenate([*bin_values, genome.radial, relative_axes, levels[0].frequencies]),
            seed,
            count,
        )
        with self._open_sampler(cpu) as sampler:
            EnsembleFit(levels, relative_axes, count, seed, cpu, sampler, checkpoint).run()
            coords = sampler.get_coords(bead_diameter)
        checkpoint.remove()
        return coords

    @contextmanager
    def _open_sampler(self, device: Device) -> Iterator["Sampler | ClusterSampler"]:
        if self.scheduler is None:
            yield Sampler(device)
            return
        from genome3d._models.nucleus.cluster import open_cluster_sampler  # An optional extra.

        with open_cluster_sampler(self.scheduler, self._fitted_count) as sampler:
            yield sampler


def describe_obstacle(contacts: ContactMap) -> str | None:
    """Return why a map does not determine a nucleus, or None if it does."""
    codes = get_chromosome_codes(contacts.bins)
    if len(np.unique(codes[contacts.coverage() > 0])) < 2:
        return "the map has a single chromosome"
    chromosome_sums = contacts.pair_rows.aggregate(codes, np.ones(len(codes)))
    if sparse.triu(chromosome_sums, 1).sum() == 0:
        return "the map has no contacts between chromosomes"
    return None


def _is_valid_radius(value: ArrayLike | None) -> bool:
    if value is None:
        return True
    axes = np.asarray(value)
    if axes.dtype.kind not in "iuf" or axes.shape not in ((), (3,)):
        return False
    return bool(axes.min() > 0 and axes.max() / _MAX_AXIS_RATIO <= axes.min() < np.inf)

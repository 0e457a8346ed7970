"""The weighted stress of a low-dimensional embedding against a population's mean distances."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from genome3d._data.levels import ResolutionLevel
from genome3d._kernels.chain_springs import ChainSprings, add_flat_bottom_gradient
from genome3d._kernels.formulas.stress import weighted_stress
from genome3d._kernels.threads import parallel_for
from genome3d._kernels.tiles import BeadParameters, TileParameters, TileSum
from genome3d._kernels.tiles.beads import CHAIN_ID
from genome3d._solvers.layout import Layout
from genome3d._typing import Array

_MIN_TARGET_DISTANCE = 1e-3  # Keeps the weights finite.
_MAX_BOND_RATIO = 3.0  # Bonds up to this multiple of the median length have no penalty.
_BOND_PENALTY = 2.0  # The spring constant of longer bonds, relative to the median curvature.
_PENALTY_4D = 0.01  # The spring constant on the fourth axis, relative to the median curvature.
_DIAGONAL_FRACTION = 0.02  # Of a bead's curvature, that the preconditioner keeps on the diagonal.
_BOND_FRACTION = 0.5  # Of a bead's curvature, that the preconditioner assigns to each bond.
_RELATIVE_ROUNDING_ERROR = 1e-6  # Of the stress in float32.
_TILES_PER_CHUNK = 4096  # Temporary arrays of this size stay in the cache.
_TINY = 1e-30  # Avoids division by zero.


class DistanceTransform(NamedTuple):
    """Maps an RMS distance d to the embedding's target distance, ``scale * d**exponent``.

    A pair's weight is its target distance to the power ``-weight_exponent``, times `cis_weight`
    within a chain.
    """

    cis_exponent: float
    trans_exponent: float
    weight_exponent: float
    cis_scale: float = 1.0
    trans_scale: float = 1.0
    cis_weight: float = 1.0

    def apply(self, squared_distances: Array, is_cis: Array) -> Array:
        """Return the target distances of pairs with these mean squared distances."""
        to_dtype = squared_distances.dtype.type
        exponents = np.where(is_cis, to_dtype(self.cis_exponent), to_dtype(self.trans_exponent))
        scales = np.where(is_cis, to_dtype(self.cis_scale), to_dtype(self.trans_scale))
        return scales * squared_distances ** (exponents / 2)

    def change_unit(self, unit: float) -> Self:
        """Return the same transform for RMS distances that are given in multiples of `unit`."""
        return self._replace(
            cis_scale=self.cis_scale * unit**self.cis_exponent,
            trans_scale=self.trans_scale * unit**self.trans_exponent,
        )


class Restraint(Protocol):
    """An energy of single beads. `curvature` is its typical spring constant."""

    curvature: float

    def evaluate(self, coords: Array) -> tuple[float, Array]:
        """Return the energy and its gradient at `coords`, of shape (n_beads, 3)."""


class EmbeddingTarget:
    """The target distances of `population`, in its tiling. Several objectives can share them."""

    def __init__(self, population: TileSum, transform: DistanceTransform) -> None:
        self._population = population
        self._transform = transform
        tiling = population.tiling
        squared_distances = population.compute_squared_distances()
        distances = tiling.make_tile_array()
        leaf_chains = np.resize(
            population.rows.arrays.metadata[: population.rows.bead_count, CHAIN_ID],
            (len(tiling.tile_offsets) - 1, distances.shape[1]),
        )
        tile_leaves = np.repeat(np.arange(len(leaf_chains)), np.diff(tiling.tile_offsets))
        source_chains = population.sources.arrays.metadata[tiling.tile_sources, CHAIN_ID]

        def fill_tiles(start: int, stop: int) -> None:
            for first in range(start, stop, _TILES_PER_CHUNK):
                tiles = slice(first, min(first + _TILES_PER_CHUNK, stop))
                is_cis = leaf_chains[tile_leaves[tiles]] == source_chains[tiles, None]
                targets = transform.apply(squared_distances[tiles], is_cis)
                # The data do not constrain the distances of unmeasured pairs, so keep their marker.
                counts = population.observations[tiles]
                distances[tiles] = np.where(counts < 0, counts, targets.clip(_MIN_TARGET_DISTANCE))

        parallel_for(fill_tiles, len(distances), 8 * distances.size)
        self._distances = distances

    def make_stress(self, beads: BeadParameters, fixed_coords: Array | None) -> TileSum:
        """Build the stress of `beads` against each other, or against `fixed_coords`."""
        population = self._population
        rows = population.rows.copy_with_parameters(beads)
        sources = rows
        if fixed_coords is not None:
            sources = population.sources.copy_with_parameters(beads._replace(modes=fixed_coords))
        parameters = TileParameters(
            alpha=1.0, correlation_exponent=0.0, likelihood_constant=self._transform.weight_exponent
        )
        return TileSum(
            weighted_stress,
            parameters,
            population.tiling,
            self._distances,
            sources=sources,
            rows=rows,
            cis_weight=self._transform.cis_weight,
        )


class BondPenalty:
    """Flat-bottom bonds of spring constant 1 along the chains of `level`, and across ring ends.

    The free length is `_MAX_BOND_RATIO` times `bond_length`. Across excluded bins it grows with the
    cube root of the gap, as in a compact globule. `bonded_beads` are those bonded to the next bead.
    """

    def __init__(
        self, level: ResolutionLevel, bond_length: float, ring_chains: Sequence[int] = ()
    ) -> None:
        self.bonded_beads = np.flatnonzero(np.diff(level.chains) == 0)
        gaps = np.diff(level.positions)[self.bonded_beads]
        relative_gaps = gaps / np.median(gaps) if len(gaps) else gaps
        relative_gaps = np.append(relative_gaps, np.ones(len(ring_chains)))
        self._max_lengths = _MAX_BOND_RATIO * bond_length * np.cbrt(np.maximum(relative_gaps, 1))
        ring_firsts = np.searchsorted(level.chains, ring_chains)
        ring_lasts = np.searchsorted(level.chains, ring_chains, "right") - 1
        first_beads = np.append(self.bonded_beads, ring_firsts)
        second_beads = np.append(self.bonded_beads + 1, ring_lasts)
        self._bonds = np.column_stack([first_beads, second_beads])

    def evaluate(self, coords: Array) -> tuple[float, Array]:
        """Return the energy and its gradient at `coords`, of shape (n_beads, n_axes)."""
        gradient = np.zeros_like(coords)
        energy = add_flat_bottom_gradient(coords, self._bonds, self._max_lengths, gradient)
        return energy, gradient


class EmbeddingObjective:
    """The stress of coordinates against `target`, as an L-BFGS problem.

    Parameters
    ----------
    target : EmbeddingTarget
    initial_coords : array of shape (n_rows, 3) or (n_rows, 4)
        A fourth axis is penalized toward zero.
    trans_offset : float
        The initial length that is added in quadrature between chains. It is optimized if it is
        positive and there are no `fixed_coords`.
    anchor : float
        The spring constant toward `initial_coords`, relative to the median curvature of a bead.
    bond_penalty : BondPenalty, optional
    restraint : Restraint, optional
    fixed_coords : array of shape (n_sources, 3), optional
        The coordinates of the fitted bins, if the rows of `target` are new bins.
    """

    ftol_factor = 0.0

    def __init__(
        self,
        target: EmbeddingTarget,
        initial_coords: Array,
        trans_offset: float,
        *,
        anchor: float = 0.0,
        bond_penalty: BondPenalty | None = None,
        restraint: Restraint | None = None,
        fixed_coords: Array | None = None,
    ) -> None:
        self.rounding_error = 0.0
        self._anchor_coords = initial_coords
        self._bond_penalty = bond_penalty
        self._restraint = restraint
        self._fit_trans_offset = fixed_coords is None and trans_offset > 0
        self.layout = Layout(coords=initial_coords.shape, local_amplitude=(1,))
        self.initial_x = self.make_variables(initial_coords, trans_offset)
        local_amplitude = self.layout.get_views(self.initial_x).local_amplitude
        beads = BeadParameters(initial_coords, local_amplitude)
        self._stress = target.make_stress(beads, fixed_coords)

        curvature, _ = self._stress.compute_hessian_diagonal()
        self._bead_curvature = curvature.modes
        self._amplitude_curvature = 2 * curvature.local_amplitude.sum() + _TINY
        self._median_curvature = float(np.median(self._bead_curvature))
        self._anchor_constant = anchor * self._median_curvature
        self._restraint_curvature = self._anchor_constant + (
            restraint.curvature if restraint else 0
        )
        self._preconditioner = self._make_preconditioner()

    def make_variables(self, coords: Array, trans_offset: float) -> Array:
        """Return the solver's vector: the inverse of `split_variables`."""
        return self.layout.make_vector(coords=coords, local_amplitude=trans_offset / np.sqrt(2))

    def split_variables(self, x: Array) -> tuple[Array, float]:
        """Return a view of the coordinates in `x`, and the trans offset."""
        variables = self.layout.get_views(x)
        return variables.coords, float(np.sqrt(2) * abs(variables.local_amplitude[0]))

    def evaluate(self, x: Array) -> tuple[float, Array]:
        """Return the stress plus the penalties, and its gradient."""
        variables = self.layout.get_views(x)
        coords = variables.coords
        self._stress.rows.set_parameters(BeadParameters(coords, variables.local_amplitude))
        stress = self._stress.evaluate()

        displacements = coords - self._anchor_coords
        value = stress.value + self._anchor_constant * np.vdot(displacements, displacements) / 2
        penalty_gradient = self._anchor_constant * displacements
        if coords.shape[1] > 3:
            gradient_4d = _PENALTY_4D * self._median_curvature * coords[:, 3]
            value += gradient_4d @ coords[:, 3] / 2
            penalty_gradient[:, 3] += gradient_4d
        if self._bond_penalty is not None:
            bond_energy, bond_gradient = self._bond_penalty.evaluate(coords)
            spring_constant = _BOND_PENALTY * self._median_curvature
            value += spring_constant * bond_energy
            penalty_gradient += spring_constant * bond_gradient
        if self._restraint is not None:
            restraint_energy, restraint_gradient = self._restraint.evaluate(coords)
            value += restraint_energy
            penalty_gradient += restraint_gradient

        self.rounding_error = _RELATIVE_ROUNDING_ERROR * value
        gradient = self.layout.make_vector(
            coords=stress.gradient.modes + penalty_gradient,
            local_amplitude=stress.gradient.local_amplitude.sum() if self._fit_trans_offset else 0,
        )
        return value, gradient

    def update_preconditioner(self, x: Array) -> tuple[float, Array]:
        """Return `evaluate`: the preconditioner is constant."""
        return self.evaluate(x)

    def precondition(self, vector: Array) -> Array:
        """Multiply `vector` in place by the inverse of the approximate Hessian."""
        blocks = self.layout.get_views(vector)
        self._preconditioner.solve_in_place(blocks.coords)
        blocks.local_amplitude /= self._amplitude_curvature
        return vector

    def measure_change(self, previous_x: Array, x: Array) -> float:
        """Return the RMS displacement, divided by the radius of gyration."""
        displacements, _ = self.split_variables(x - previous_x)
        coords, _ = self.split_variables(x)
        return float(np.sqrt(np.mean(displacements**2) / (np.mean(coords**2) + _TINY)))

    def get_hessian_diagonal(self) -> Array:
        """Return the curvature of each variable, in the layout of `x`."""
        coords_curvature = self._bead_curvature + self._restraint_curvature + _TINY
        return self.layout.make_vector(
            coords=coords_curvature[:, None], local_amplitude=self._amplitude_curvature
        )

    def _make_preconditioner(self) -> ChainSprings:
        """Factorize a tridiagonal Hessian: most of a bead's curvature is due to its neighbors."""
        diagonal = self._bead_curvature.copy()
        spring_constants = np.zeros(len(diagonal))
        if self._bond_penalty is not None:
            beads = self._bond_penalty.bonded_beads
            bond_curvature = np.minimum(diagonal[beads], diagonal[beads + 1])
            spring_constants[beads] = _BOND_FRACTION * bond_curvature
            is_bonded = spring_constants + np.roll(spring_constants, 1) > 0
            diagonal[is_bonded] *= _DIAGONAL_FRACTION
        preconditioner = ChainSprings(spring_constants)
        preconditioner.factorize_hessian(diagonal + self._restraint_curvature + _TINY)
        return preconditioner

"""The consensus embedding of a whole genome, inside a spherical envelope.

docs/population.md gives the reasons for each term.
"""

import numpy as np
import pandas as pd

from genome3d._data.count_model import CountModel
from genome3d._kernels.formulas.physical import harmonic_bond, spherical_confinement
from genome3d._models.population.embedding import LANDMARK_COUNT, Embedding, minimize_stress
from genome3d._models.population.embedding_objective import (
    BondPenalty,
    DistanceTransform,
    EmbeddingObjective,
    EmbeddingTarget,
)
from genome3d._models.population.objective import PopulationObjective
from genome3d._models.radial import RadialProfile
from genome3d._models.radial.geometry import has_few_chromosomes
from genome3d._models.radial.trans_contacts import standardize
from genome3d._models.scaling import compute_classical_scaling
from genome3d._solvers.ipopt import SolverOptions
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes, select_evenly_spaced

# The exponents with which counts decay in the target distances.
_CIS_ALPHA = -2.25
_TRANS_ALPHA = -1.3
_WEIGHT_EXPONENT = 1.0
_CIS_WEIGHT = 9.0
# Lengths in nuclear radii. Two random points of a ball are a mean of 1.03 apart.
_MEAN_TRANS_DISTANCE = 1.1
_CIS_DISTANCE = 1.23  # The target of a cis pair with the contacts of a typical trans pair.
_INITIAL_RMS_RADIUS = 0.7
# Spring constants, relative to the sum of a bead's trans weights.
_ENVELOPE_SPRING = 7.0
# By the source of the radii. The mean distances are in the stress already, and a track is measured.
_RADIAL_SPRINGS = {"mean distances": 0.2, "rabl": 0.2, "trans contacts": 0.7, "radial track": 8.0}
_MIN_ANCHOR_SPRING = 0.04
_NOISE_ANCHOR_SPRING = 0.11  # Added for a million reads, and in proportion to the counting noise.
_POWER_ITERATIONS = 10
# Of a chromosome's curve in the reference layout, relative to its distance from the first axis.
_HARMONIC_AMPLITUDES = 0.5 / np.array([1, 1.5, 2])
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def embed_nucleus(
    objective: PopulationObjective,
    count_model: CountModel,
    *,
    radial_profile: RadialProfile,
    anchor: float | None,
    options: SolverOptions,
    use_ipopt: bool,
) -> Embedding:
    """Embed `count_model`, which must be the objective's last calibrated model, as a nucleus.

    `anchor` is as for `EmbeddingObjective`. If it is None, the restraint anchors the beads.
    """
    level = objective.level
    transform, nuclear_radius, trans_weight = _scale_to_nucleus(count_model)
    chromosomes = get_chromosome_codes(level.bins)
    initial_coords = nuclear_radius * _initialize(
        count_model, transform, chromosomes, radial_profile.centrality
    )
    anchor_spring = _MIN_ANCHOR_SPRING + _NOISE_ANCHOR_SPRING * np.sqrt(1e6 / level.total_count)
    restraint = NuclearRestraint(
        radial_profile,
        nuclear_radius,
        trans_weight,
        anchor_coords=initial_coords,
        anchor_spring=anchor_spring if anchor is None else 0.0,
    )
    stress = EmbeddingObjective(
        EmbeddingTarget(objective.tile_sum, transform),
        initial_coords,
        trans_offset=0.0,
        anchor=anchor or 0.0,
        bond_penalty=BondPenalty(level, 1.0, objective.config.ring_chains),
        restraint=restraint,
    )
    result = minimize_stress(stress, stress.initial_x, options, use_ipopt=use_ipopt)
    coords, _ = stress.split_variables(result.x)
    return Embedding(coords, 0.0, transform, result.converged)


class NuclearRestraint:
    """The envelope, a spring on each bead's radius, and an anchor on each bead.

    The radii have the ranks of `profile`, and the distribution of a uniform ball. All spring
    constants are multiples of `spring_unit`.
    """

    def __init__(
        self,
        profile: RadialProfile,
        nuclear_radius: float,
        spring_unit: float,
        anchor_coords: Array,
        anchor_spring: float,
    ) -> None:
        quantiles = (pd.Series(profile.radial).rank().to_numpy() - 0.5) / len(profile.radial)
        self._target_radii = nuclear_radius * np.cbrt(quantiles)
        self._nuclear_radius = nuclear_radius
        self._spring_unit = spring_unit
        self._radial_spring = _RADIAL_SPRINGS[profile.source]
        self._anchor_coords = anchor_coords
        self._anchor_spring = anchor_spring
        # The radial spring acts along one axis of three.
        self.curvature = spring_unit * (self._radial_spring / 3 + anchor_spring)

    def evaluate(self, coords: Array) -> tuple[float, Array]:
        radii = np.sqrt(np.einsum("ij,ij->i", coords, coords)) + 1e-9 * self._nuclear_radius
        radial_energy, radial_derivative = harmonic_bond(
            radii, self._target_radii, self._radial_spring
        )
        envelope_energy, envelope_derivative = spherical_confinement(
            radii, self._nuclear_radius, _ENVELOPE_SPRING
        )
        energy = radial_energy.sum() + envelope_energy.sum()
        gradient = ((radial_derivative + envelope_derivative) / radii)[:, None] * coords
        # Otherwise the outer beads could gather on one side, and move the center of mass.
        centroid = coords.mean(axis=0)
        energy += self._radial_spring * len(coords) * (centroid @ centroid) / 2
        gradient += self._radial_spring * centroid
        displacements = coords - self._anchor_coords
        energy += self._anchor_spring * np.vdot(displacements, displacements) / 2
        gradient += self._anchor_spring * displacements
        return self._spring_unit * float(energy), self._spring_unit * gradient


def _scale_to_nucleus(count_model: CountModel) -> tuple[DistanceTransform, float, float]:
    """Return the transform, the nuclear radius, and the sum of a bead's trans weights.

    The unit of length is the median target distance of a bond.
    """
    chains = count_model.chains
    # The first and the last chain are sampled, so that a small chromosome has trans pairs too.
    chain_starts = np.unique(chains, return_index=True)[1]
    beads = np.union1d(
        select_evenly_spaced(len(chains), LANDMARK_COUNT),
        chain_starts[select_evenly_spaced(len(chain_starts), 2)],
    )
    is_trans = chains[beads, None] != chains[beads]
    trans_distances = np.sqrt(count_model.squared_matrix(beads, beads)[is_trans])
    geometric_mean = np.exp(np.log(trans_distances).mean())
    cis_exponent = count_model.alpha / _CIS_ALPHA
    trans_exponent = count_model.alpha / _TRANS_ALPHA

    bond_length = _CIS_DISTANCE * (count_model.typical_step() / geometric_mean) ** cis_exponent
    nuclear_radius = 1 / bond_length
    trans_targets = trans_distances**trans_exponent
    trans_scale = nuclear_radius * _MEAN_TRANS_DISTANCE / trans_targets.mean()
    transform = DistanceTransform(
        cis_exponent=cis_exponent,
        trans_exponent=trans_exponent,
        weight_exponent=_WEIGHT_EXPONENT,
        cis_scale=count_model.typical_step() ** -cis_exponent,
        trans_scale=trans_scale,
        cis_weight=_CIS_WEIGHT,
    )
    mean_weight = np.mean((trans_scale * trans_targets) ** -_WEIGHT_EXPONENT)
    return transform, nuclear_radius, float(mean_weight * is_trans.mean() * len(chains))


def _initialize(
    count_model: CountModel, transform: DistanceTransform, chromosomes: Array, centrality: Array
) -> Array:
    """Return the initial (n_beads, 3) coordinates, in nuclear radii.

    The arrangements of many territories fit a bulk map about equally well, and noise would choose
    among them. So the map sets only the first axis, and a fixed layout the other two.
    """
    chains = count_model.chains
    landmarks = select_evenly_spaced(len(chains), LANDMARK_COUNT)
    squared_distances = count_model.squared_matrix(columns=landmarks).astype(np.float32)
    squared_targets = transform.apply(squared_distances, chains[:, None] == chains[landmarks]) ** 2
    if has_few_chromosomes(chromosomes):
        axes = compute_classical_scaling(squared_targets.astype(np.float64), landmarks, 3)
    else:
        # Unlike an eigenvector, a few power iterations are continuous in the data.
        first_axis = centrality
        for _ in range(_POWER_ITERATIONS):
            landmark_values = standardize(first_axis[landmarks]).astype(np.float32)
            first_axis = standardize(-squared_targets @ landmark_values)
        axes = np.column_stack([first_axis, _make_reference_layout(chromosomes)])
    orthonormal_axes = np.linalg.qr(axes - axes.mean(axis=0))[0]
    return orthonormal_axes * (_INITIAL_RMS_RADIUS * np.sqrt(len(chains) / 3))


def _make_reference_layout(chromosomes: Array) -> Array:
    """Return (n_beads, 2) coordinates that depend only on the beads' sorted chromosome codes.

    Consecutive codes lie a golden angle apart, so a rearrangement or an excluded chromosome does
    not move the others. Each is a smooth curve, which gives it a direction in which to unfold.
    """
    codes, lengths = np.unique(chromosomes, return_counts=True)
    heights = 1 - 2 * (np.cumsum(lengths) - lengths / 2) / len(chromosomes)
    angles = _GOLDEN_ANGLE * codes
    centers = (
        np.column_stack([np.sin(angles), np.cos(angles)]) * (1 - heights[:, None] ** 2) ** 0.25
    )
    rotations = np.linalg.qr(np.random.default_rng(0).normal(size=(codes[-1] + 1, 3, 3))[codes])[0]
    curves = []
    for center, rotation, length in zip(centers, rotations, lengths, strict=True):
        harmonics = np.cos(np.outer(np.linspace(0, np.pi, length), [1, 2, 3]))
        curves.append(center + _HARMONIC_AMPLITUDES * harmonics @ rotation[:, 1::-1])
    return np.vstack(curves)

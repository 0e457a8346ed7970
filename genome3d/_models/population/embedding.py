"""The consensus embedding: three dimensions for the mean distances of a population."""

from typing import NamedTuple

import numpy as np

from genome3d._data.count_model import CountModel
from genome3d._data.structure import compute_pair_distances
from genome3d._models.population.embedding_objective import (
    BondPenalty,
    DistanceTransform,
    EmbeddingObjective,
    EmbeddingTarget,
)
from genome3d._models.population.objective import (
    DISTANCE_EPSILON,
    PopulationObjective,
    sample_multiscale_pairs,
)
from genome3d._models.scaling import compute_classical_scaling
from genome3d._solvers import Result, lbfgs
from genome3d._solvers.golden_section import minimize_on_interval
from genome3d._solvers.ipopt import SolverOptions, ipopt
from genome3d._typing import Array
from genome3d.bins import select_evenly_spaced
from genome3d.depth import MIN_COVERAGE

LANDMARK_COUNT = 256  # For the principal axes.
_FREQUENCY_WEIGHT_EXPONENT = 1.75  # A pair's weight is its expected frequency to this power.
_SEARCH_LANDMARK_COUNT = 96  # For the search of the distance exponent.
_SEARCH_BEAD_COUNT = 500  # Beads sampled for that search.
_SEARCH_PAIR_COUNT = 3000  # Pairs sampled for that search.
_SEARCH_TOL = 0.01  # In the distance exponent.
_EMBEDDING_ALPHA_RANGE = np.array([-8.0, -0.8])  # The search interval, as alpha of the embedding.
_DEFAULT_EMBEDDING_ALPHA = -1.35  # The alpha that suits the embedding of a real map.
_MISMATCH_MIDPOINT = 0.6  # The error in log counts at which the mismatch is 1/2.
_MISMATCH_STEEPNESS = 8  # The Hill coefficient of the mismatch.
_MIN_ANCHOR = 0.001  # For distances that are Euclidean in three dimensions.
_MAX_ANCHOR = 0.015  # For one chromosome whose distances are not.
_LIFTED_TOL = 0.01  # Of the minimization in four dimensions.
_LBFGS_TOL_DIVISOR = 4  # The embedding's tolerance is the population's divided by this.
_IPOPT_TOL_DIVISOR = 10  # IPOPT's tolerance is that of L-BFGS divided by this.


class Embedding(NamedTuple):
    """`coords`, (n_beads, 3), match the RMS distances after `transform`.

    Between chains, `trans_offset` is added in quadrature to the distances of `coords`.
    """

    coords: Array
    trans_offset: float
    transform: DistanceTransform
    converged: bool


def embed_population(
    objective: PopulationObjective,
    count_model: CountModel,
    *,
    anchor: float | None,
    options: SolverOptions,
    use_ipopt: bool,
) -> Embedding:
    """Embed `count_model` without an envelope. It must be the objective's last calibrated model.

    `anchor` is as for `EmbeddingObjective`. If it is None, it is chosen from the data.
    """
    level = objective.level
    exponent, mismatch = estimate_distance_exponent(count_model)
    principal_axes = compute_principal_axes(count_model, exponent, axis_count=4)
    # The beads that together have the contacts of one resolved bin.
    resolved_beads = max(MIN_COVERAGE * len(level) / (2 * level.total_count), 1)
    if resolved_beads > 1:
        principal_axes = _smooth_axes(principal_axes, level.chains, resolved_beads - 1)
    if anchor is None:
        anchor = _choose_anchor(level.chains, mismatch) / resolved_beads
    has_bonds = (np.diff(level.chains) == 0).any()
    trans_offset = count_model.spread**exponent if has_bonds else 0.0
    bond_length = count_model.typical_step() ** exponent
    bond_penalty = BondPenalty(level, bond_length, objective.config.ring_chains)
    weight_exponent = -_FREQUENCY_WEIGHT_EXPONENT * count_model.alpha / exponent
    transform = DistanceTransform(exponent, exponent, weight_exponent)
    target = EmbeddingTarget(objective.tile_sum, transform)

    # In three dimensions, a loop that starts with the wrong chirality is a local minimum.
    stress_4d = EmbeddingObjective(
        target, principal_axes, trans_offset, anchor=anchor, bond_penalty=bond_penalty
    )
    result_4d = lbfgs(stress_4d, stress_4d.initial_x, options.max_iter, _LIFTED_TOL)
    coords_4d, trans_offset_4d = stress_4d.split_variables(result_4d.x)
    del stress_4d  # Its buffers take about 2 kB per bin.

    stress = EmbeddingObjective(
        target, principal_axes[:, :3], trans_offset, anchor=anchor, bond_penalty=bond_penalty
    )
    x = stress.make_variables(coords_4d[:, :3], trans_offset_4d)
    result = minimize_stress(stress, x, options, use_ipopt=use_ipopt)
    coords, trans_offset = stress.split_variables(result.x)
    return Embedding(coords, trans_offset, transform, result.converged)


def minimize_stress(
    stress: EmbeddingObjective, x: Array, options: SolverOptions, *, use_ipopt: bool
) -> Result:
    """Minimize from `x`. `options` has the tolerance of the population's fit."""
    embedding_tol = options.tol / _LBFGS_TOL_DIVISOR
    if not use_ipopt:
        return lbfgs(stress, x, options.max_iter, embedding_tol)
    ipopt_options = options._replace(tol=embedding_tol / _IPOPT_TOL_DIVISOR)
    hessian_diagonal = stress.get_hessian_diagonal()
    return ipopt(stress, x, ipopt_options, hessian_diagonal, float(np.median(hessian_diagonal)))


def estimate_distance_exponent(count_model: CountModel) -> tuple[float, float]:
    """Return the power of the RMS distances to embed, and their mismatch with 3D, from 0 to 1.

    The search finds the exponent at which classical scaling in three dimensions is most accurate;
    for one structure it is exact. A large residual would distort the chain locally, so the
    mismatch shrinks the exponent toward `_DEFAULT_EMBEDDING_ALPHA`.
    """
    sample = count_model.select(select_evenly_spaced(len(count_model), _SEARCH_BEAD_COUNT))
    landmarks = select_evenly_spaced(len(sample), _SEARCH_LANDMARK_COUNT)
    squared_distances = sample.squared_matrix(columns=landmarks)
    pairs = sample_multiscale_pairs(len(sample), _SEARCH_PAIR_COUNT)
    log_distances = np.log(sample.squared_distances(*pairs) + DISTANCE_EPSILON) / 2

    def compute_log_error(exponent: float) -> float:
        coords = compute_classical_scaling(squared_distances**exponent, landmarks, 3)
        embedded_distances = compute_pair_distances(coords, *pairs) + DISTANCE_EPSILON
        errors = np.log(embedded_distances) / exponent - log_distances
        return float(np.abs(errors - np.median(errors)).mean())

    alpha = count_model.alpha
    lower, upper = alpha / _EMBEDDING_ALPHA_RANGE
    exponent, log_error = minimize_on_interval(compute_log_error, lower, upper, _SEARCH_TOL)
    odds = (alpha * log_error / _MISMATCH_MIDPOINT) ** _MISMATCH_STEEPNESS
    mismatch = float(odds / (1 + odds))
    default_exponent = alpha / _DEFAULT_EMBEDDING_ALPHA
    return float(exponent + mismatch * (default_exponent - exponent)), mismatch


def compute_principal_axes(
    count_model: CountModel, distance_exponent: float, axis_count: int
) -> Array:
    """Return the classical scaling, (n_beads, axis_count), of the exponentiated RMS distances."""
    landmarks = select_evenly_spaced(len(count_model), LANDMARK_COUNT)
    squared_distances = count_model.squared_matrix(columns=landmarks)
    np.power(squared_distances, distance_exponent, out=squared_distances)
    return compute_classical_scaling(squared_distances, landmarks, axis_count)


def _smooth_axes(axes: Array, chains: Array, width: float) -> Array:
    """Smooth (n_beads, n_axes) `axes` along each chain, the first with an SD of `width` beads.

    All axes have about the same noise, so the SD grows as their variance falls.
    """
    variances = axes.var(axis=0) + DISTANCE_EPSILON
    widths = width * variances[0] / variances
    smoothed = []
    for chain in np.split(axes, np.flatnonzero(np.diff(chains)) + 1):
        mirrored = np.vstack([chain, chain[::-1]])
        gains = np.exp(-2 * np.outer(np.pi * np.fft.rfftfreq(len(mirrored)), widths) ** 2)
        smoothed.append(np.fft.irfft(gains * np.fft.rfft(mirrored, axis=0), axis=0)[: len(chain)])
    return np.vstack(smoothed)


def _choose_anchor(chains: Array, mismatch: float) -> float:
    """Interpolate the anchor in `mismatch`. It is weaker for a map of many chains."""
    max_anchor = _MAX_ANCHOR * np.sqrt(np.linalg.norm(np.bincount(chains)) / len(chains))
    return float(np.interp(mismatch, (0, 1), (_MIN_ANCHOR, max_anchor)))

"""The tile kernels and their objectives, against SciPy, finite differences and the exact sum."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from genome3d import ContactMap
from genome3d._data.levels import build_connected_level
from genome3d._models.population.embedding_objective import (
    BondPenalty,
    DistanceTransform,
    EmbeddingObjective,
    EmbeddingTarget,
)
from genome3d._models.population.nucleus_embedding import NuclearRestraint
from genome3d._models.population.objective import (
    DISPERSION,
    MODE_COUNT,
    PopulationConfig,
    PopulationObjective,
)
from genome3d._models.radial import RadialProfile
from genome3d._solvers.context import open_context


def make_random_objective(context, seed, lengths, band=None, dtype=np.float64, **options):
    """Return the objective of a random map with biases and unmeasured pairs, and that map."""
    rng = np.random.default_rng(seed)
    bin_count = sum(lengths)
    counts = np.triu(rng.poisson(3.0, (bin_count, bin_count)), 2) + np.eye(bin_count, k=1)
    counts[np.triu(rng.random(counts.shape) < 0.05, 2)] = np.nan
    bias = rng.lognormal(0, 0.3, bin_count)
    contacts = ContactMap(counts, lengths, bias=bias, max_separation=band)
    initial_values = {
        "log_variance_factor": 0.1 * rng.normal(size=bin_count),
        "log_link_factor": 0.1 * rng.normal(size=bin_count),
        "log_bias": 0.1 * rng.normal(size=bin_count),
        "modes": 0.01 * rng.normal(size=(bin_count, MODE_COUNT)).cumsum(axis=0),
        "alpha": -3.5,
    }
    config = PopulationConfig(alpha=-3.5, fit_alpha=True, bias_sd=0.2, **options)
    level, _ = build_connected_level(contacts)
    return PopulationObjective(level, config, initial_values, 30.0, context, dtype), contacts


def compute_log_likelihood(counts, means):
    return stats.nbinom.logpmf(counts, DISPERSION, DISPERSION / (DISPERSION + means))


def assert_gradient_matches_finite_differences(objective, x):
    _, gradient = objective.update_preconditioner(x)
    rng = np.random.default_rng(0)
    for block_name in vars(objective.layout.get_views(x)):
        step = 1e-6 * rng.normal(size=len(x)) * objective.layout.make_mask(block_name)
        difference = objective.evaluate(x + step)[0] - objective.evaluate(x - step)[0]
        assert difference / 2 == pytest.approx(gradient @ step, rel=1e-4), block_name


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-6)])
@given(
    seed=st.integers(0, 999),
    lengths_and_band=st.sampled_from(
        [([5], None), ([47], 6), ([33, 2, 20], None), ([16, 16], None)]
    ),
    ring_chains=st.sampled_from([(), (0,)]),
)
def test_deviance_agrees_with_scipy(dtype, tolerance, seed, lengths_and_band, ring_chains):
    lengths, band = lengths_and_band
    with open_context(1) as context:
        objective, contacts = make_random_objective(
            context, seed, lengths, band, dtype, ring_chains=ring_chains
        )
        objective.update_preconditioner(objective.initial_x)
        _, saturated_loss = objective.tile_sum.compute_hessian_diagonal()
        half_deviance = objective.tile_sum.evaluate().value - saturated_loss
    i, j = np.nonzero(np.triu(~np.isnan(np.asarray(contacts)), 1))
    counts = objective.level.counts.toarray()[i, j]
    means = objective.make_count_model(objective.initial_x).expected(i, j)
    expected = compute_log_likelihood(counts, counts) - compute_log_likelihood(counts, means)
    assert half_deviance == pytest.approx(expected.sum(), rel=tolerance)


@pytest.mark.parametrize(("max_sources", "has_clusters"), [(1024, False), (24, True)])
def test_gradients_agree_with_finite_differences(max_sources, has_clusters):
    with open_context(2) as context:
        objective, _ = make_random_objective(
            context, 0, [130, 71], ring_chains=(1,), max_sources=max_sources
        )
        assert objective.tile_sum.tiling.has_clusters == has_clusters
        assert_gradient_matches_finite_differences(objective, objective.initial_x)

        coords = np.random.default_rng(1).normal(size=(201, 3))
        bond_penalty = BondPenalty(objective.level, bond_length=0.5, ring_chains=[1])
        assert bond_penalty.evaluate(coords)[0] > 0
        profile = RadialProfile(coords[:, 0], -coords[:, 0], "trans contacts", None, "")
        restraint = NuclearRestraint(
            profile, 1.5, spring_unit=3.0, anchor_coords=coords[::-1], anchor_spring=0.1
        )
        target = EmbeddingTarget(objective.tile_sum, DistanceTransform(2.5, 3, 2, cis_weight=4))
        stress = EmbeddingObjective(
            target,
            coords,
            trans_offset=1.0,
            anchor=0.1,
            bond_penalty=bond_penalty,
            restraint=restraint,
        )
        assert_gradient_matches_finite_differences(stress, 1.1 * stress.initial_x)


@pytest.mark.parametrize("band", [None, 150])
def test_clusters_conserve_reads_and_converge_to_the_exact_sum(band):
    def calibrate_beta(max_sources):
        with open_context(3) as context:
            objective, _ = make_random_objective(context, 0, [601], band, max_sources=max_sources)
            return objective.make_calibrated_model(objective.initial_x).beta

    exact_beta = calibrate_beta(1024)
    coarse_error = abs(np.log(calibrate_beta(30) / exact_beta))
    fine_error = abs(np.log(calibrate_beta(120) / exact_beta))
    assert fine_error < min(coarse_error, 0.01)

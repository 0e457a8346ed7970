"""The Hamiltonian sampler, on posteriors that are known."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from simulations import compute_error, draw_counts, make_confined_walk
from sklearn.exceptions import ConvergenceWarning

from genome3d import ContactMap, PoissonModel, PosteriorSampler
from genome3d._solvers.hamiltonian import compute_split_r_hat, sample_hmc

CHAIN = make_confined_walk(20, seed=4)


@pytest.mark.parametrize("error_of_gradient", [1.0, 1.3])
def test_a_poisson_rate_has_its_gamma_posterior(error_of_gradient):
    """With a flat prior on log(rate), a count c gives rate ~ Gamma(c), which is skewed."""
    counts = np.array([1.0, 3.0, 10.0])
    density = SimpleNamespace(
        compute_energy=lambda x: (np.exp(x) - counts * x).sum(),
        compute_gradient=lambda x: error_of_gradient * (np.exp(x) - counts),
    )
    chain = sample_hmc(density, np.log(counts), 6, 5000, 200, np.random.default_rng(0))
    assert 0.55 < chain.acceptance_rate < 0.85
    for rates, count in zip(np.exp(chain.samples.T), counts, strict=True):
        assert stats.kstest(rates, stats.gamma(count).cdf).statistic < 0.04


@given(seed=st.integers(0, 999), n_chains=st.integers(1, 4))
def test_r_hat_separates_drifting_chains_from_mixed_ones(seed, n_chains):
    draws = np.random.default_rng(seed).normal(size=(n_chains, 400, 3))
    draws[0, :, 1] += np.linspace(0, 6, 400)
    draws[..., 2] = 0
    mixed, drifting, stuck = compute_split_r_hat(draws)
    assert mixed < 1.03
    assert drifting > 1.3
    assert stuck == np.inf


@pytest.mark.parametrize(
    ("likelihood", "per_bin"), [("poisson", 1e5), ("gaussian", 1e5), ("poisson", 1e8)]
)
def test_a_deep_map_has_the_normal_posterior_that_its_information_implies(likelihood, per_bin):
    counts = draw_counts(CHAIN, per_bin=per_bin)
    model = PosteriorSampler(likelihood=likelihood, n_samples=400).fit(counts)
    i, j = np.triu_indices(len(CHAIN), 1)
    offset = model.coords_[i] - model.coords_[j]
    pairs = np.arange(len(i))
    jacobian = np.zeros((len(i), len(CHAIN), 3))  # Of the log distances.
    jacobian[pairs, i] = offset / (offset**2).sum(axis=1, keepdims=True)
    jacobian[pairs, j] = -jacobian[pairs, i]
    jacobian = jacobian.reshape(len(i), -1)
    mean = squareform(model.predict_contacts(), checks=False)
    variance = mean if likelihood == "poisson" else squareform(counts) + 10
    covariance = np.linalg.pinv(jacobian.T * (9 * mean**2 / variance) @ jacobian, 1e-10)

    # Alignment rescales the samples, so the mean log distance is taken out of both sides.
    jacobian -= jacobian.mean(axis=0)
    logs = np.log([pdist(member) for member in model.ensemble_])
    sampled_sd = (logs - logs.mean(axis=1, keepdims=True)).std(axis=0)
    ratio = sampled_sd / np.sqrt(((jacobian @ covariance) * jacobian).sum(axis=1))
    assert ratio.mean() == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(ratio, 1, atol=0.25)
    assert model.converged_
    assert model.r_hat_ < 1.05
    assert 0.5 < model.acceptance_rate_ < 0.95


def test_samples_lie_as_far_from_the_optimum_as_the_truth_does(truth, counts):
    model = PosteriorSampler().fit(counts)
    np.testing.assert_array_equal(model.coords_, PoissonModel().fit(counts).coords_)
    mean_error = np.mean([compute_error(model.coords_, member) for member in model.ensemble_])
    assert mean_error == pytest.approx(compute_error(truth, model.coords_), rel=0.2)


def test_the_spread_is_largest_where_reads_are_fewest_and_nan_without_any():
    bias = np.ones(20)
    bias[[7, 12]] = 0, 0.001
    counts = draw_counts(CHAIN, per_bin=1e5, bias=bias)
    model = PosteriorSampler().fit(ContactMap(counts, bias=np.maximum(bias, 0.001)))
    posterior_sd = model.structure_.tracks["posterior_spread"]
    assert np.flatnonzero(np.isnan(posterior_sd)).tolist() == [7]
    assert np.nanargmax(posterior_sd) == 12


def test_chains_do_not_depend_on_jobs_or_on_the_unit_of_the_counts():
    counts = draw_counts(CHAIN, per_bin=1e4)
    serial = PosteriorSampler(n_init=2).fit(counts).ensemble_
    assert serial.shape == (200, 20, 3)
    parallel = PosteriorSampler(n_init=2, n_jobs=2).fit(7 * counts).ensemble_
    np.testing.assert_array_equal(serial, parallel)


def test_a_chain_that_has_not_mixed_warns(counts):
    with pytest.warns(ConvergenceWarning, match="not mixed"):
        assert not PosteriorSampler(n_steps=1, n_samples=20).fit(counts).converged_


@pytest.mark.parametrize(
    "parameter", [{"likelihood": "normal"}, {"n_samples": 1}, {"n_steps": 0}], ids=str
)
def test_bad_parameters_are_named(parameter):
    with pytest.raises(ValueError, match=f"{next(iter(parameter))} must be"):
        PosteriorSampler(**parameter).fit(np.ones((5, 5)))

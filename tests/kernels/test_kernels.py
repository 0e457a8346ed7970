"""The exact pair loop, the elementary functions and the shortest paths, against NumPy and SciPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import xlogy

from genome3d import ContactMap
from genome3d._data.levels import build_connected_level
from genome3d._kernels.elementary import exp2, log2
from genome3d._kernels.simd import LANES, load, store
from genome3d._models.scaling import make_shortest_path_embedder
from genome3d._models.structure.losses import NegativeBinomialLoss, PoissonLoss, StressLoss
from genome3d._models.structure.objective import StructureObjective, pack_variables
from genome3d._solvers.context import open_context


def compute_poisson_loss(distances, counts, weights, loss):
    means = weights * distances**loss.alpha
    return means - counts + xlogy(counts, counts / means)


def compute_negative_binomial_loss(distances, counts, weights, loss):
    means = weights * distances**loss.alpha
    shifted_counts = counts + loss.dispersion
    shifted_means = means + loss.dispersion
    return xlogy(counts, counts / means) - shifted_counts * np.log(shifted_counts / shifted_means)


def compute_stress(distances, counts, weights, loss):
    targets = (np.where(counts > 0, counts, 0.5) / weights) ** (1 / loss.alpha)
    violations = np.minimum(distances - targets, 0) if loss.bound_zeros else 0
    residuals = np.where(counts > 0, distances - targets, violations)
    return (residuals / targets if loss.weighted else residuals) ** 2 / 2


ORACLES = {
    PoissonLoss: compute_poisson_loss,
    NegativeBinomialLoss: compute_negative_binomial_loss,
    StressLoss: compute_stress,
}
LOSSES = [
    PoissonLoss(-2.5, fit_alpha=True),
    NegativeBinomialLoss(-2.5, fit_alpha=True, dispersion=4.0),
    *[
        StressLoss(-2.5, weighted=weighted, bound_zeros=bound_zeros)
        for weighted in (False, True)
        for bound_zeros in (False, True)
    ],
]
parametrize_loss = pytest.mark.parametrize("loss", LOSSES, ids=str)


def make_random_level(seed, n_bins, rate, band=None):
    """Return a level with biases and unmeasured pairs, coords (n, 4), and the measured mask."""
    rng = np.random.default_rng(seed)
    counts = np.triu(rng.poisson(rate, (n_bins, n_bins)), 2).astype(float)
    counts[np.triu(rng.random(counts.shape) < 0.05, 2)] = np.nan
    counts += np.eye(n_bins, k=1)
    contacts = ContactMap(counts, bias=rng.lognormal(0, 0.3, n_bins), max_separation=band)
    level, _ = build_connected_level(contacts)
    coords = rng.normal(size=(4, n_bins)).T
    return level, coords, ~np.isnan(np.asarray(contacts))


@parametrize_loss
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 2e-6)])
@given(
    seed=st.integers(0, 999),
    n_bins=st.integers(4, 70),
    rate=st.sampled_from([0.05, 3.0]),
    band=st.sampled_from([None, 3, 20]),
)
def test_value_agrees_with_numpy(loss, dtype, tolerance, seed, n_bins, rate, band):
    level, coords, is_measured = make_random_level(seed, n_bins, rate, band)
    pairs = np.triu_indices(n_bins, 1)
    weights = np.outer(level.weight, level.weight)[pairs]
    terms = ORACLES[type(loss)](pdist(coords), level.counts.toarray()[pairs], weights, loss)
    expected_terms = terms[is_measured[pairs]]
    with open_context(1) as context:
        objective = StructureObjective(loss, level, context, dtype)
        value, _ = objective.evaluate(pack_variables(coords, loss.alpha))
    assert value == pytest.approx(expected_terms.sum(), abs=tolerance * abs(expected_terms).sum())


@parametrize_loss
@pytest.mark.parametrize("rate", [0.05, 3.0])
def test_gradient_agrees_with_finite_differences(loss, rate):
    level, coords, _ = make_random_level(0, 37, rate, band=25)
    x = pack_variables(coords, loss.alpha)
    step_size = 1e-6
    with open_context(1) as context:
        double = StructureObjective(loss, level, context, np.float64)
        single = StructureObjective(loss, level, context, np.float32)
        for objective in (double, single):
            objective.evaluate(x)
            objective.set_penalty_4d(0.1)
        differences = [
            double.evaluate(x + step)[0] - double.evaluate(x - step)[0]
            for step in step_size * np.eye(len(x))
        ]
        expected = np.array(differences) / (2 * step_size)
        scale = np.abs(expected).max()
        np.testing.assert_allclose(double.evaluate(x)[1], expected, atol=1e-6 * scale)
        np.testing.assert_allclose(single.evaluate(x)[1], expected, atol=1e-4 * scale)


@parametrize_loss
def test_coincident_beads_give_finite_values(loss):
    level, coords, _ = make_random_level(0, 20, 3.0)
    coords[3] = coords[4]
    with open_context(1) as context:
        objective = StructureObjective(loss, level, context)
        value, gradient = objective.evaluate(pack_variables(coords, loss.alpha))
    assert np.isfinite([value, *gradient]).all()


@njit
def compute_log2_and_exp2(values):
    """Return log2(values), and exp2 of that."""
    logarithms = np.empty_like(values)
    powers = np.empty_like(values)
    for j in range(0, len(values), LANES):
        store(logarithms, j, log2(load(values, j)))
        store(powers, j, exp2(load(logarithms, j)))
    return logarithms, powers


def test_float32_polynomials_agree_with_numpy():
    values = np.geomspace(1e-30, 1e30, 1000 * LANES).astype(np.float32)
    logarithms, powers = compute_log2_and_exp2(values)
    np.testing.assert_allclose(logarithms, np.log2(values.astype(float)), rtol=1.5e-7, atol=1.5e-7)
    np.testing.assert_allclose(powers, np.exp2(logarithms.astype(float)), rtol=3e-7)


def test_exp2_saturates_and_does_not_wrap():
    _, powers = compute_log2_and_exp2(np.resize(np.float32([3e38, 2e-38]), LANES))
    np.testing.assert_array_equal(powers[:2], [2.0**100, 2.0**-100])


def test_shortest_path_scaling_agrees_with_scipy(counts):
    level, _ = build_connected_level(ContactMap(counts))
    edge_lengths = level.counts.astype(float)
    edge_lengths.data = level.frequencies ** (-1 / 2)
    squared_distances = shortest_path(edge_lengths, directed=False) ** 2
    centering = np.eye(len(counts)) - 1 / len(counts)
    eigenvalues, eigenvectors = np.linalg.eigh(-centering @ squared_distances @ centering / 2)
    expected = pdist(eigenvectors[:, -4:] * np.sqrt(eigenvalues[-4:]))
    with open_context(1) as context:
        embedding = make_shortest_path_embedder(level, context)(-2.0)
    np.testing.assert_allclose(pdist(embedding), expected, rtol=1e-3)


def test_landmarks_recover_exact_distances():
    coords = np.random.default_rng(0).normal(size=(400, 3))
    level, _ = build_connected_level(ContactMap(squareform(pdist(coords) ** -2.0)))
    with open_context(2) as context:
        embedding = make_shortest_path_embedder(level, context, n_axes=3)(-2.0)
    ratios = cdist(embedding[:1], embedding[1:]) / cdist(coords[:1], coords[1:])
    assert np.ptp(ratios) < 1e-3 * ratios.mean()


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


FIT_SCRIPT = """
import hashlib

from genome3d import PoissonModel
from genome3d.datasets import make_globule, simulate_counts
coords = PoissonModel().fit(simulate_counts(make_globule(600))).coords_
print("hash", hashlib.sha256(coords).hexdigest())
"""


def test_a_second_process_compiles_nothing_and_is_bitwise_identical():
    first_output = run_python(FIT_SCRIPT, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    second_output = run_python(FIT_SCRIPT, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in second_output
    assert "data saved" not in second_output
    assert first_output.strip() in second_output

"""The far field, the neighbor grid, checkpoints and memory checks of large maps."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from simulations import compute_error

from genome3d import ContactMap, PoissonModel, PosteriorSampler
from genome3d._data.levels import build_connected_level
from genome3d._kernels.rows import pair_sum
from genome3d._models import fitted
from genome3d._models.structure import initialization
from genome3d._models.structure.losses import NegativeBinomialLoss, PoissonLoss, StressLoss
from genome3d._models.structure.methods import posterior
from genome3d._models.structure.methods.lorentzian import LorentzianLoss
from genome3d._models.structure.objective import StructureObjective
from genome3d._solvers.context import open_context
from genome3d.datasets import make_genome, simulate_counts


class UnboundedStressLoss(StressLoss):
    is_bounded = False


parametrize_far_field_loss = pytest.mark.parametrize(
    "loss",
    [
        PoissonLoss(-3.0),
        NegativeBinomialLoss(
            -2.5, fit_alpha=True, dispersion=4.0, spread=2.0, fit_spread=True, fit_bias=True
        ),
        UnboundedStressLoss(-3.0),
    ],
    ids=lambda loss: type(loss).__name__,
)


@pytest.fixture(scope="module")
def genome():
    return make_genome([1301, 900, 5, 1000], random_state=5)


@pytest.fixture(scope="module")
def contacts(genome):
    return simulate_counts(genome, counts_per_bin=300)


@pytest.fixture(scope="module")
def level(contacts):
    """A level with biases and unmeasured pairs."""
    rng = np.random.default_rng(0)
    counts = contacts.counts.copy()
    counts.data[rng.random(counts.nnz) < 0.02] = np.nan
    bias = rng.lognormal(0, 0.4, len(contacts))
    return build_connected_level(ContactMap(counts, bins=contacts.bins, bias=bias))[0]


@pytest.fixture
def force_far_field(monkeypatch):
    monkeypatch.setattr(pair_sum, "MIN_FAR_FIELD_SPEEDUP", 0)


def make_perturbed_variables(objective, genome):
    x = objective.make_variables(genome.coords, objective.loss.alpha)
    return x + 0.1 * np.random.default_rng(1).normal(size=len(x))


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@parametrize_far_field_loss
def test_far_field_converges_to_the_exact_loop(monkeypatch, force_far_field, genome, level, loss):
    gradient_errors = []
    with open_context(2) as context:
        exact = StructureObjective(loss, level, context, np.float64)
        x = make_perturbed_variables(exact, genome)
        expected_value, expected_gradient = exact.evaluate(x)
        for opening_angle in (0.2, 0.1, 0.0):
            monkeypatch.setattr(pair_sum, "OPENING_THRESHOLD", opening_angle**2)
            approximate = StructureObjective(loss, level, context, np.float32)
            assert isinstance(approximate._pair_sum, pair_sum.FarFieldSum)
            approximate.evaluate(2 * x)  # The rebuild must replace the lists of this call.
            value, gradient = approximate.evaluate(x, rebuild_neighbor_lists=True)
            assert value == pytest.approx(expected_value, rel=1e-2 if opening_angle else 1e-5)
            gradient_errors.append(compute_relative_error(gradient, expected_gradient))
    assert gradient_errors[1] < gradient_errors[0] / 3  # The error is of second order.
    assert gradient_errors[2] < 1e-4


@parametrize_far_field_loss
def test_far_field_gradient_agrees_with_its_finite_differences(
    monkeypatch, force_far_field, genome, level, loss
):
    monkeypatch.setattr(pair_sum, "OPENING_THRESHOLD", 0.5**2)  # Large, so that clusters matter.
    with open_context(1) as context:
        objective = StructureObjective(loss, level, context, np.float64, approximate=True)
        assert isinstance(objective._pair_sum, pair_sum.FarFieldSum)
        x = make_perturbed_variables(objective, genome)
        _, gradient = objective.evaluate(x)
        step = 1e-6 * np.random.default_rng(2).normal(size=len(x))
        if not loss.fit_alpha:
            step[objective.layout.make_mask("alpha")] = 0
        difference = objective.evaluate(x + step)[0] - objective.evaluate(x - step)[0]
    assert difference / 2 == pytest.approx(gradient @ step, rel=1e-4)


@pytest.mark.parametrize("scale", [0.05, 0.5, 5])
@pytest.mark.parametrize(
    "loss",
    [
        StressLoss(-3.0),
        StressLoss(-1.0, weighted=False),
        StressLoss(-3.0, bound_zeros=False),
        LorentzianLoss(-2.0, width=3.0),
    ],
)
def test_near_field_agrees_with_the_exact_loop(force_far_field, genome, level, loss, scale):
    def evaluate_objective(n_threads, dtype):
        with open_context(n_threads) as context:
            objective = StructureObjective(loss, level, context, dtype)
            assert isinstance(objective._pair_sum, pair_sum.NearFieldSum) == (dtype == np.float32)
            x = make_perturbed_variables(objective, genome)
            objective.evaluate(x)  # This call must not affect the next one.
            x[:-1] *= scale
            return objective.evaluate(x)

    value, gradient = evaluate_objective(1, np.float32)
    np.testing.assert_equal(evaluate_objective(5, np.float32), (value, gradient))
    expected_value, expected_gradient = evaluate_objective(2, np.float64)
    assert value == pytest.approx(expected_value, rel=1e-4)
    assert compute_relative_error(gradient, expected_gradient) < 1e-4


def test_far_field_fit_is_accurate_and_deterministic(monkeypatch, genome, contacts):
    coords = PoissonModel(n_threads=1).fit(contacts).coords_
    np.testing.assert_array_equal(PoissonModel(n_threads=3).fit(contacts).coords_, coords)
    monkeypatch.setattr(pair_sum, "MIN_FAR_FIELD_SPEEDUP", np.inf)
    exact_coords = PoissonModel().fit(contacts).coords_
    fit_error = compute_error(genome, coords)
    assert (
        0
        < compute_error(exact_coords, coords)
        < fit_error
        < 1.1 * compute_error(genome, exact_coords)
    )


def test_transform_and_score_with_clusters_agree_with_the_exact_sum(monkeypatch, contacts):
    is_test = np.arange(len(contacts)) % 30 == 7
    model = PoissonModel().fit(contacts.select(~is_test))
    test_rows = contacts[np.ix_(is_test, ~is_test)]
    approximate_coords = model.transform(test_rows)
    approximate_score = model.score(test_rows)
    monkeypatch.setattr(fitted, "MAX_EXACT_BINS", len(contacts))
    displacements = np.linalg.norm(model.transform(test_rows) - approximate_coords, axis=1)
    assert 0 < np.median(displacements) < 0.02
    assert model.score(test_rows) == pytest.approx(approximate_score, rel=2e-3)


@pytest.mark.filterwarnings("ignore:PosteriorSampler's chains")
def test_sampling_a_sparse_map_never_uses_the_exact_loop(monkeypatch, contacts):
    initial_coords = PoissonModel().fit(contacts).coords_
    model = PosteriorSampler(n_samples=4, n_warmup=10, n_steps=2, init=initial_coords)
    monkeypatch.setattr(posterior, "_MAX_ROUNDING_ERROR", 0)
    monkeypatch.setattr(pair_sum, "MIN_FAR_FIELD_SPEEDUP", 0)
    monkeypatch.delattr(pair_sum, "ExactSum")
    assert model.fit(contacts).acceptance_rate_ > 0


def test_a_resumed_fit_is_bitwise_identical(monkeypatch, tmp_path, contacts):
    small_map = contacts.select(np.arange(700))
    minimize_coarsely = initialization.minimize_coarsely
    level_sizes = []

    def interrupt_at_third_level(objective, coords):
        level_sizes.append(len(objective.level))
        if level_sizes == [88, 175, 350]:
            raise KeyboardInterrupt
        return minimize_coarsely(objective, coords)

    monkeypatch.setattr(initialization, "minimize_coarsely", interrupt_at_third_level)
    model = PoissonModel(checkpoint=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        model.fit(small_map)
    replace(model, random_state=1).fit(small_map)
    resumed_coords = model.fit(small_map).coords_
    assert level_sizes[3:] == [88, 175, 350, 700, 350, 700]
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(resumed_coords, PoissonModel().fit(small_map).coords_)


def test_insufficient_memory_raises_with_the_estimate(monkeypatch, contacts):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e6))
    with pytest.raises(MemoryError, match=r"needs about 0.01\d GB, but 0.001 GB is free"):
        PoissonModel().fit(contacts)


def test_a_gap_wider_than_the_band_is_joined_along_the_chain(contacts):
    banded_map = ContactMap(contacts.counts, bins=contacts.bins, max_separation=500_000)
    with pytest.warns(UserWarning, match="joined along the chain"):
        coords = PoissonModel().fit(banded_map.select(np.r_[0:300, 400:700])).coords_
    assert np.linalg.norm(coords[299] - coords[300]) < 2

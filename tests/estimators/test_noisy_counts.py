"""One structure from biased or overdispersed counts, and the measures of reliability."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from simulations import compute_error, draw_counts

from genome3d import ContactMap, NegativeBinomialModel, PoissonModel
from genome3d._data.levels import build_connected_level
from genome3d._models.structure.biases import minimize_bias_variance
from genome3d._models.structure.losses import PoissonLoss
from genome3d._models.structure.objective import StructureObjective
from genome3d._solvers.context import open_context
from genome3d.datasets import make_globule, simulate_counts
from genome3d.depth import supported_bin_size, supported_coarsening
from genome3d.metrics import procrustes_align, rmsd
from genome3d.preprocessing import Coarsen, prepare
from genome3d.reliability import bootstrap


def test_gradients_of_trans_offset_and_biases_agree_with_finite_differences(counts):
    level = build_connected_level(ContactMap(counts[:30, :30], lengths=[18, 12]))[0]
    loss = PoissonLoss(-2.0, True, spread=1.5, fit_spread=True, fit_bias=True)
    rng = np.random.default_rng(0)
    coords = rng.normal(size=(30, 4))
    with open_context(1) as context:
        objective = StructureObjective(loss, level, context, np.float64)
        x = objective.make_variables(coords, -2.0)
        x += 0.1 * rng.normal(size=len(x))
        steps = 1e-6 * np.eye(len(x))
        differences = [objective.evaluate(x + h)[0] - objective.evaluate(x - h)[0] for h in steps]
        gradient = objective.evaluate(x)[1]
    np.testing.assert_allclose(
        np.divide(differences, 2e-6), gradient, atol=1e-6 * abs(gradient).max()
    )


def test_an_inversion_changes_no_expected_count_and_is_undone(truth):
    pole = np.array([30.0, 5, -10])
    pole_distance = np.linalg.norm(truth - pole, axis=1)
    inverted = (truth - pole) / pole_distance[:, None] ** 2
    weight = pole_distance**-3.0
    means = squareform(np.outer(weight, weight), checks=False) * pdist(inverted) ** -3.0
    np.testing.assert_allclose(means, pdist(truth) ** -3.0)
    assert compute_error(truth, inverted) > 0.05
    assert compute_error(truth, minimize_bias_variance(inverted, weight, -3.0)[0]) < 1e-4


@pytest.mark.parametrize("beta", [0.1, 20])
def test_poisson_refits_the_biases_of_one_structure(yeast, beta):
    bias = np.random.default_rng(7).lognormal(0, 0.6, len(yeast))
    model = PoissonModel(fit_bias=True).fit(
        prepare(ContactMap(draw_counts(yeast, seed=7, beta=beta, bias=bias)))
    )
    assert compute_error(yeast, model.coords_) < 0.035
    assert np.nanstd(np.log(model.bias_ / bias)) < 0.1


def test_a_few_outlier_pixels_do_not_set_alpha(truth, counts):
    for row, column in ((20, 150), (21, 150), (20, 23), (90, 93)):
        counts[row, column] = counts[column, row] = 1000 * counts[0, 1]
    model = PoissonModel(fit_alpha=True).fit(counts)
    assert model.alpha_ == pytest.approx(-3, abs=0.05)
    assert compute_error(truth, model.coords_) < 0.03


def test_negative_binomial_beats_poisson_on_overdispersed_counts():
    globule = make_globule(300, random_state=2)
    contacts = simulate_counts(globule, counts_per_bin=5000, dispersion=2.0)
    model = NegativeBinomialModel().fit(contacts)
    assert model.alpha_ == pytest.approx(-3, abs=0.06)
    assert compute_error(globule, model.coords_) < 0.7 * compute_error(
        globule, PoissonModel().fit(contacts).coords_
    )
    counts, mean = (
        squareform(m, checks=False) for m in (np.asarray(contacts), model.predict_contacts())
    )
    grid = np.arange(1, 4, 0.02)
    best = grid[np.argmax([stats.nbinom.logpmf(counts, r, r / (r + mean)).sum() for r in grid])]
    assert model.dispersion_ == pytest.approx(best, rel=0.03)
    assert NegativeBinomialModel().fit(simulate_counts(globule)).dispersion_ > 100


def test_uncertainty_ranks_the_true_error_and_has_its_size(truth):
    bias = np.random.default_rng(0).lognormal(0, 1.0, len(truth))
    contacts = ContactMap(draw_counts(truth, per_bin=2000, bias=bias), bias=bias)
    result = bootstrap(PoissonModel(), contacts, 20)
    aligned = procrustes_align(result.structure, truth)
    true_error = np.linalg.norm(aligned - result.structure.coords, axis=1)
    assert stats.spearmanr(result.uncertainty, true_error)[0] > 0.5
    assert np.median(true_error / result.uncertainty) == pytest.approx(0.9, abs=0.25)
    np.testing.assert_array_equal(result.structure.tracks["uncertainty"], result.uncertainty)


def test_supported_coarsening_follows_the_depth():
    for per_pair, factor in ((11, 1), (10, 2), (1, 20), (0, None)):
        assert supported_coarsening(per_pair * (1 - np.eye(100))) == factor


def test_the_supported_bin_size_is_estimated_from_wider_bins_too():
    contacts = simulate_counts(make_globule(400, resolution=1000), counts_per_bin=700)
    assert supported_bin_size(contacts) == 2000
    assert supported_bin_size(Coarsen(20).fit_transform(contacts)) in (2000, 5000)


def test_uncertainty_has_the_size_of_the_error_on_overdispersed_counts():
    globule = make_globule(200, random_state=1)
    contacts = simulate_counts(globule, counts_per_bin=5000, dispersion=2.0)
    result = bootstrap(NegativeBinomialModel(), contacts, 5)
    true_error = rmsd(result.structure, globule)
    assert np.sqrt(np.mean(result.uncertainty**2)) == pytest.approx(true_error, rel=0.2)

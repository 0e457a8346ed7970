"""LorDG, MOGEN and ChromSDE, against plain NumPy, cvxpy and the figures of the 3DMax paper."""

from dataclasses import replace

import cvxpy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from simulations import compute_error, draw_counts, make_confined_walk
from test_kernels import make_random_level

from genome3d import ChromSDE, ContactMap, ContactThresholdModel, LorentzianMDS
from genome3d._data.pair_rows import PairRows
from genome3d._data.pixels import with_data
from genome3d._models.structure.methods.chromsde import SammonLoss
from genome3d._models.structure.methods.contact_threshold import ThresholdLoss
from genome3d._models.structure.methods.lorentzian import LorentzianLoss
from genome3d._models.structure.methods.posterior import GaussianLoss
from genome3d._models.structure.objective import StructureObjective, pack_variables
from genome3d._solvers import lbfgs
from genome3d._solvers.context import open_context
from genome3d._solvers.semidefinite import GramProblem


def compute_residuals(d, c, weight, loss):
    target = (np.where(c > 0, c, 0.5) / weight) ** (1 / loss.alpha)
    return target, np.where(c > 0, d - target, np.minimum(d - target, 0) * loss.bound_zeros)


def compute_tail(d, start):
    return 0.2 * np.log1p(np.maximum((d / start) ** 2 - 1, 0) ** 2)


def lorentzian(d, c, weight, loss):
    target, residual = compute_residuals(d, c, weight, loss)
    frequency = np.minimum((target / loss.width) ** loss.alpha, 1 if loss.capped else np.inf)
    rise = compute_tail(d, target + loss.width) * (c > 0) * loss.bound_zeros
    return frequency * (rise + 1 - loss.width**2 / (loss.width**2 + residual**2))


def sammon(d, c, weight, loss):
    target, residual = compute_residuals(d, c, weight, loss)
    return residual**2 / target / 2


def gaussian(d, c, weight, loss):
    return (weight * d**loss.alpha - c) ** 2 / (c + loss.min_variance) / 2


def sigmoids(d, c, weight, loss):
    s = d**2
    strength = loss.bond_height * c
    outer = np.where(c == 1, 1.5, 6)
    contact = (
        strength * (1 - np.tanh(outer - s) + compute_tail(d, outer**0.5)) + 1 - np.tanh(s - 0.2)
    )
    return np.where(c > 0, contact, 2 - np.tanh(s - 6) - np.tanh(loss.max_squared_distance - s))


LOSSES = [
    (LorentzianLoss(-2.5, width=1.5), lorentzian),
    (LorentzianLoss(-2.5, width=1.5, capped=False), lorentzian),
    (LorentzianLoss(-2.5, width=1.5, capped=False, bound_zeros=False), lorentzian),
    (SammonLoss(-2.5), sammon),
    (GaussianLoss(-2.5, fit_alpha=True, min_variance=10.0), gaussian),
    (ThresholdLoss(-2.5, bond_height=3.3, max_squared_distance=12.0), sigmoids),
]


@pytest.mark.parametrize(("loss", "formula"), LOSSES, ids=[str(case[0]) for case in LOSSES])
@given(
    seed=st.integers(0, 999),
    n_bins=st.integers(4, 50),
    rate=st.sampled_from([0.05, 3.0]),
    band=st.sampled_from([None, 5]),
)
def test_terms_agree_with_numpy_and_finite_differences(loss, formula, seed, n_bins, rate, band):
    level, coords, measured = make_random_level(seed, n_bins, rate, band)
    if formula is sigmoids:
        clipped_counts = with_data(level.counts, np.minimum(level.counts.data / 3, 1))
        level = replace(level, pairs=PairRows(clipped_counts))
    upper = np.triu_indices(n_bins, 1)
    counts = level.counts.toarray()[upper]
    weight = np.outer(level.weight, level.weight)[upper]
    terms = formula(pdist(coords), counts.astype(float), weight, loss)[measured[upper]]
    x = pack_variables(coords, loss.alpha)
    step = 1e-6 * np.random.default_rng(seed).normal(size=len(x))
    step[-1] *= loss.fit_alpha
    with open_context(1) as context:
        evaluate = StructureObjective(loss, level, context, np.float64).evaluate
        value, gradient = evaluate(x)
        difference = evaluate(x + step)[0] - evaluate(x - step)[0]
    assert value == pytest.approx(terms.sum(), rel=1e-5)
    assert gradient @ step == pytest.approx(
        difference / 2, abs=1e-5 * np.abs(gradient * step).sum()
    )


def solve_with_cvxpy(targets, reward):
    """`targets` is a condensed matrix, with 0 for no count and NaN for not measured."""
    n_beads = len(squareform(targets))
    i, j = np.triu_indices(n_beads, 1)
    gram = cvxpy.Variable((n_beads, n_beads), PSD=True)
    has_count = targets > 0
    squared = gram[i, i] + gram[j, j] - 2 * gram[i, j]
    misfit = cvxpy.sum_squares(
        (squared[has_count] - targets[has_count] ** 2) / np.sqrt(targets[has_count])
    )
    cost = misfit - reward * cvxpy.sum(squared[targets == 0])
    problem = cvxpy.Problem(cvxpy.Minimize(cost), [cvxpy.sum(gram, axis=0) == 0])
    problem.solve(solver="SCS", eps=1e-8)
    return problem.value, gram.value, np.sqrt(squared.value)


@pytest.mark.parametrize(("band", "missing"), [(24, 0.0), (12, 0.1)])
def test_the_factored_problem_has_the_optimum_of_the_semidefinite_one(band, missing):
    rng = np.random.default_rng(0)
    counts = draw_counts(make_confined_walk(24, seed=2), per_bin=100)
    targets = np.triu(np.where(counts > 0, np.maximum(counts, 1) ** -0.4, 0), 1)
    targets[np.triu(rng.random(targets.shape) < missing, 2)] = np.nan
    is_outside_band = np.triu(np.ones(targets.shape, bool), band)
    pair_data = sparse.csr_array(np.where(is_outside_band, 0, np.nan_to_num(targets, nan=-1)))
    problem = GramProblem(pair_data, np.minimum(np.arange(24) + band, 24), 0.01)
    result = lbfgs(problem, problem.pack_factor(rng.normal(size=(24, 20))), 20_000, 1e-7)

    value, gram, _ = solve_with_cvxpy(
        squareform(np.where(is_outside_band, np.nan, targets), checks=False), 0.01
    )
    factor = problem.unpack_factor(result.x)
    assert result.value == pytest.approx(value, rel=1e-5)
    np.testing.assert_allclose(factor @ factor.T, gram, atol=2e-3 * gram.max())


def test_consensus_index_is_that_of_the_semidefinite_optimum():
    counts = squareform(draw_counts(make_confined_walk(30, seed=3), per_bin=1000))
    targets = np.where(counts > 0, np.maximum(counts, 1) ** -0.3, 0)
    targets /= targets.max()
    _, gram, distances = solve_with_cvxpy(targets, 0.01)
    ratio = distances[targets > 0] / targets[targets > 0]
    values = np.linalg.eigvalsh(gram)
    expected = values[-3:].sum() / values.sum() * np.minimum(ratio, 1 / ratio).mean()
    consensus_index = ChromSDE(alpha=0.3).fit(squareform(counts)).consensus_index_
    assert consensus_index == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("alpha", [0.25, 0.55, 2.4])
def test_chromsde_finds_alpha_and_full_consensus_in_exact_frequencies(truth, alpha):
    model = ChromSDE().fit(squareform(pdist(truth[:80]) ** (-1 / alpha)))
    assert model.alpha_ == pytest.approx(alpha, rel=0.02)
    assert model.consensus_index_ > 0.97


def test_a_mixture_of_structures_has_less_consensus():
    first, second = (squareform(pdist(make_confined_walk(80, seed)) ** -3.0) for seed in (0, 1))
    assert ChromSDE(alpha=1 / 3).fit(first + second).consensus_index_ < 0.8


@pytest.mark.parametrize("model", [LorentzianMDS(alpha=1 / 3), ChromSDE(alpha=1 / 3)], ids=repr)
def test_exact_counts_give_the_exact_shape_under_any_bias(truth, model):
    bias = np.random.default_rng(0).lognormal(0, 0.5, len(truth))
    expected = squareform(pdist(truth) ** -3.0) * np.outer(bias, bias)
    assert compute_error(truth, model.fit(ContactMap(expected, bias=bias)).coords_) < 1e-3


def test_the_lorentzian_ignores_false_contacts(truth):
    frequencies = pdist(truth) ** -3.0
    frequencies[np.random.default_rng(0).random(len(frequencies)) < 0.03] = frequencies.mean()
    robust, wide = (
        compute_error(truth, LorentzianMDS(1 / 3, width).fit(squareform(frequencies)).coords_)
        for width in (0.2, 100.0)
    )
    assert robust < wide / 2


@pytest.mark.parametrize(
    ("model", "limit"),
    [(LorentzianMDS(), 0.1), (ChromSDE(), 0.1), (ContactThresholdModel(), 0.2)],
    ids=repr,
)
def test_a_sparse_map_recovers_the_structure(yeast, model, limit):
    assert compute_error(yeast, model.fit(draw_counts(yeast, seed=5, beta=0.1)).coords_) < limit


@pytest.mark.filterwarnings("ignore:The contact map has")
@pytest.mark.parametrize("model", [LorentzianMDS(), ChromSDE(), ContactThresholdModel()], ids=repr)
@settings(max_examples=6)
@given(seed=st.integers(0, 999), per_bin=st.integers(10, 30))
def test_no_bead_diverges_with_a_few_reads_per_bin(truth, model, seed, per_bin):
    assert compute_error(truth, model.fit(draw_counts(truth, seed, per_bin=per_bin)).coords_) < 0.6


def test_mogen_separates_the_pairs_at_a_threshold_in_the_units_of_the_map(truth):
    distance = pdist(truth)
    bias = np.random.default_rng(0).lognormal(0, 0.5, len(truth))
    radius = np.quantile(distance, 0.15)
    contacts = ContactMap(squareform(70 * distance**-3.0) * np.outer(bias, bias), bias=bias)
    model = ContactThresholdModel(threshold=70 * radius**-3.0).fit(contacts)
    thresholded = ContactMap(
        np.asarray(contacts) * squareform(distance <= radius) * np.outer(bias, bias), bias=bias
    )
    assert compute_error(model.coords_, ContactThresholdModel().fit(thresholded).coords_) < 0.01
    fitted = pdist(model.coords_)
    assert np.mean(fitted[distance <= radius] <= np.quantile(fitted, 0.15)) > 0.9


def test_mogen_bounds_the_distances_on_request(counts):
    def compute_fraction_beyond_two_radii(model):
        distance = pdist(model.fit(counts).coords_)
        return np.mean(distance > 2 * np.quantile(distance, 1 / 3))

    unbounded = compute_fraction_beyond_two_radii(ContactThresholdModel())
    assert compute_fraction_beyond_two_radii(ContactThresholdModel(max_distance=2)) < unbounded / 2


@pytest.mark.parametrize(
    ("model", "min_dscc"),
    [(LorentzianMDS(), 0.80), (ChromSDE(), 0.80), (ContactThresholdModel(), 0.70)],
    ids=repr,
)
def test_dscc_on_the_data_of_the_3dmax_paper(data, model, min_dscc):
    scores = []
    for number in range(1, 23):
        i, j, value = np.loadtxt(data / f"gm06990/hindiii_yaffe_tanay/chr{number}.txt.gz").T
        i, j = i.astype(int) - 1, j.astype(int) - 1
        coords = model.fit(sparse.coo_array((value, (i, j)), (j.max() + 1,) * 2)).coords_
        distance = np.linalg.norm(coords[i] - coords[j], axis=1)
        is_used = (i != j) & (value > 0)
        scores.append(spearmanr(-value[is_used], distance[is_used])[0])
    assert np.mean(scores) >= min_dscc
    assert min(scores) > 0.6  # Chromosomes 9 and 22 have outliers that must not take over.


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LorentzianMDS(width=0), "width must be"),
        (LorentzianMDS(alpha=-3), "Did you mean alpha=0.333"),
        (ChromSDE(rank=2), "rank must be"),
        (ChromSDE(regularization=-1), "regularization must be"),
        (ContactThresholdModel(threshold="high"), "threshold must be"),
        (ContactThresholdModel(threshold=2), "No frequency reaches the threshold of 2"),
        (ContactThresholdModel(contact_weight=0), "contact_weight must be"),
        (ContactThresholdModel(max_distance=0.5), "max_distance must be"),
    ],
    ids=str,
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.ones((6, 6)))

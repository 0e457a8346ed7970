"""Known structures are recovered, and each method reaches its own optimum."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from simulations import compute_error, draw_counts, fit_oracle, make_confined_walk

from genome3d import (
    ContactMap,
    MaxLikelihood3D,
    MetricMDS,
    NonMetricMDS,
    PoissonModel,
    ShortestPathMDS,
)


def is_as_good_as_the_oracle(truth, counts):
    coords = PoissonModel().fit(counts).coords_
    return (
        compute_error(truth, coords)
        <= 1.25 * compute_error(truth, fit_oracle(truth, counts)) + 0.003
    )


@pytest.mark.parametrize("beta", [0.01, 0.1, 0.7])
def test_poisson_reaches_the_oracle_on_yeast(yeast, beta):
    assert is_as_good_as_the_oracle(yeast[:350], draw_counts(yeast[:350], seed=11, beta=beta))


@pytest.mark.parametrize("per_bin", [100, 3000])
def test_poisson_reaches_the_oracle_on_a_chain(per_bin):
    chain = make_confined_walk(300, seed=per_bin)
    assert is_as_good_as_the_oracle(chain, draw_counts(chain, per_bin=per_bin))


@pytest.mark.parametrize("alpha", [-4, -3.5, -3, -2.5, -2])
def test_alpha_is_recovered(truth, alpha):
    model = PoissonModel(fit_alpha=True).fit(draw_counts(truth, alpha=alpha, per_bin=2000))
    assert model.alpha_ == pytest.approx(alpha, abs=0.05)


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        (PoissonModel(), 0.015),
        (MetricMDS(), 0.10),
        (MetricMDS(weighted=False), 0.10),
        (NonMetricMDS(), 0.10),
        (MaxLikelihood3D(), 0.10),
        (MaxLikelihood3D(solver="adagrad"), 0.10),
        (ShortestPathMDS(), 0.20),
    ],
    ids=repr,
)
def test_a_sparse_map_recovers_the_structure(yeast, model, limit):
    assert compute_error(yeast, model.fit(draw_counts(yeast, seed=5, beta=0.1)).coords_) <= limit


@pytest.mark.parametrize(
    "model",
    [
        PoissonModel(),
        MetricMDS(),
        MetricMDS(weighted=False, zeros="ignore"),
        NonMetricMDS(),
        MaxLikelihood3D(alpha=1 / 3),
        ShortestPathMDS(alpha=1 / 3),
    ],
    ids=repr,
)
def test_exact_counts_give_the_exact_shape_under_any_bias(truth, model):
    bias = np.random.default_rng(0).lognormal(0, 0.5, len(truth))
    expected = squareform(pdist(truth) ** -3.0) * np.outer(bias, bias)
    assert compute_error(truth, model.fit(ContactMap(expected, bias=bias)).coords_) < 1e-3


def test_nonmetric_scaling_needs_no_power_law(truth):
    frequencies = squareform(np.exp(-pdist(truth) / 2))
    assert compute_error(truth, NonMetricMDS().fit(frequencies).coords_) < 0.01
    assert compute_error(truth, MetricMDS().fit(frequencies).coords_) > 0.05


def test_unmeasured_pairs_are_not_zeros(truth):
    counts = draw_counts(truth, per_bin=1e5)
    separation = np.abs(np.subtract.outer(np.arange(200), np.arange(200)))
    is_outside_band = separation > 60
    is_missing = squareform(np.random.default_rng(0).random(19900) < 0.5)
    for contacts in (
        ContactMap(np.where(is_outside_band, 0, counts), max_separation=60),
        np.where(is_outside_band, np.nan, counts),
        np.where(is_missing, np.nan, counts),
    ):
        assert compute_error(truth, PoissonModel().fit(contacts).coords_) < 0.02
    assert (
        compute_error(truth, PoissonModel().fit(np.where(is_outside_band, 0, counts)).coords_) > 0.3
    )


@pytest.mark.parametrize(("enzyme", "min_dscc"), [("hindiii", 0.848), ("ncoi", 0.878)])
def test_3dmax_matches_its_paper(data, enzyme, min_dscc):
    scores = []
    for number in range(1, 23):
        i, j, value = np.loadtxt(data / f"gm06990/{enzyme}_yaffe_tanay/chr{number}.txt.gz").T
        matrix = np.zeros((int(j.max()),) * 2)
        matrix[i.astype(int) - 1, j.astype(int) - 1] = value
        frequency = squareform(matrix, checks=False)
        distance = pdist(MaxLikelihood3D().fit(matrix).coords_)
        scores.append(spearmanr(-frequency[frequency > 0], distance[frequency > 0])[0])
    assert np.mean(scores) >= min_dscc


def test_3dmax_search_finds_the_best_of_the_whole_grid(truth):
    counts = draw_counts(truth, alpha=-1.25, per_bin=1e5)
    frequency = squareform(counts)
    grid = np.arange(1, 21) / 10
    fits = (MaxLikelihood3D(alpha=alpha).fit(counts).coords_ for alpha in grid)
    best = grid[np.argmin([spearmanr(frequency, pdist(coords))[0] for coords in fits])]
    assert MaxLikelihood3D().fit(counts).alpha_ == best == 0.8


@pytest.mark.parametrize("solver", ["gradient", "adagrad"])
def test_the_papers_optimizers_work_from_a_random_initialization(truth, solver):
    counts = draw_counts(truth[:60], alpha=-2, per_bin=1e5)
    model = MaxLikelihood3D(alpha=0.5, solver=solver, init="random", n_init=5).fit(counts)
    scores = [spearmanr(-squareform(counts), pdist(member))[0] for member in model.ensemble_]
    np.testing.assert_array_equal(model.coords_, model.ensemble_[np.argmax(scores)])
    assert compute_error(truth[:60], model.coords_) < 0.03


def test_3dmax1_threshold_drops_the_weak_pairs(counts):
    expected = MaxLikelihood3D().fit(np.where(counts > 2, counts, 0)).coords_
    np.testing.assert_array_equal(MaxLikelihood3D(threshold=2).fit(counts).coords_, expected)

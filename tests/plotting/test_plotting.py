"""Matplotlib figures, and the numbers of the report."""

from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from populations import make_nucleus, make_population
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

from genome3d import ContactMap, Structure, analysis, metrics, plotting
from genome3d.bins import make_bins
from genome3d.datasets import make_genome, simulate_counts
from genome3d.plotting._features import compute_features


@pytest.fixture(scope="module")
def truth():
    return make_genome([120, 80])


@pytest.fixture(scope="module")
def contacts(truth):
    bias = np.random.default_rng(0).uniform(0.5, 2, len(truth))
    return simulate_counts(truth, alpha=-2.4, beta=50, bias=bias).with_scaling(bias)


@pytest.mark.parametrize("max_separation", [None, 200_000])
@pytest.mark.parametrize("max_pairs", [10**6, 8_000])
def test_decay_recovers_the_power_law(truth, contacts, max_separation, max_pairs, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_PAIRS", max_pairs)
    counts = contacts.counts.toarray()
    counts[np.arange(100), np.arange(100) + 2] = np.nan
    measured = ContactMap(
        counts, bins=truth.bins, bias=contacts.bias, max_separation=max_separation
    )
    decay = plotting.fit_decay(measured, truth)
    assert decay.alpha == pytest.approx(-2.4, abs=0.04)
    assert decay.beta == pytest.approx(50, rel=0.04)


def test_decay_uses_the_alpha_of_the_metadata(truth, contacts):
    decay = plotting.fit_decay(contacts, Structure(truth, truth.bins, metadata={"alpha": -3}))
    exposure = squareform(np.outer(contacts.bias, contacts.bias), checks=False)
    assert decay.alpha == -3
    assert decay.beta == pytest.approx(
        contacts.counts.sum() / (exposure @ pdist(truth) ** -3), rel=1e-4
    )


def test_map_shows_observed_above_and_fitted_below_the_diagonal(truth, contacts):
    decay = plotting.fit_decay(contacts, truth)
    ax = plotting.plot_contact_maps(contacts, truth, ax=Figure().add_subplot())
    image = ax.images[0].get_array()
    distance = np.linalg.norm(truth.coords[7] - truth.coords[9])
    assert image[7, 9] == pytest.approx(np.asarray(contacts)[7, 9])
    assert image[9, 7] == pytest.approx(decay.beta * distance**decay.alpha)


def test_count_distance_follows_the_power_law(truth, contacts):
    ax = plotting.plot_count_distance(contacts, truth, ax=Figure().add_subplot())
    distance, count = ax.lines[0].get_data()
    assert np.median(count / (50 * distance**-2.4)) == pytest.approx(1, rel=0.03)


def test_chains_skip_unplaced_bins_and_names_are_literal():
    names = [r"$\nosuchsymbol$", "_hidden"]
    coords = np.random.default_rng(0).normal(size=(8, 3))
    coords[2] = np.nan
    ax = Figure().add_subplot(projection="3d")
    plotting.plot_structure(Structure(coords, make_bins(dict.fromkeys(names, 4))), ax=ax)
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names
    assert len(ax.collections[0].get_segments()) == 7 * 4  # Four strokes for each bead.


def test_chromosomes_and_homologs_have_distinct_colors():
    names = [f"chr{k}({parent})" for k in range(1, 41) for parent in ("pat", "mat")]
    structure = Structure(np.zeros((80, 3)), make_bins(dict.fromkeys(names, 1)))
    ax = plotting.plot_structure(structure, ax=Figure().add_subplot())
    colors = ax.collections[-1].get_facecolors()  # Beads without bonds are a scatter plot.
    assert len(np.unique(colors, axis=0)) == 80
    assert pdist(colors[:48:2]).min() > 0.12


def test_colorbar_shows_clipping_zero_missing_values_and_units(truth):
    values = np.r_[np.nan, np.linspace(-2, 2, 198), 50]
    metadata = {"track_units": {"E1": "a.u."}}
    ax = Figure().add_subplot()
    plotting.plot_structure(
        Structure(truth, tracks={"E1": values}, metadata=metadata), color="E1", ax=ax
    )
    colorbar = ax.figure.axes[1]
    assert [text.get_text() for text in colorbar.get_yticklabels()] == ["≤ -1.98", "0", "≥ 1.98"]
    assert colorbar.get_ylabel() == "E1 (a.u.)"
    assert colorbar.get_legend().get_texts()[0].get_text() == "no value"


def test_report_detects_compartments_that_the_embedding_lacks(tmp_path):
    population = make_population([150])
    model = population.count_model
    model.modes[:, -1] = 1.2 * np.sign(np.sin(np.arange(150) / 5 + 0.1))
    counts = np.random.default_rng(0).poisson(100 * np.triu(model.expected_matrix()))
    contacts = ContactMap(counts, bins=population.bins)
    population_summary = plotting.write_report(population, contacts, tmp_path / "cells.html")
    embedding_summary = plotting.write_report(
        population.with_coords(population), contacts, tmp_path / "p.html"
    )
    assert "the population" in population_summary["Describes"]
    assert embedding_summary["Describes"] == "one structure"
    assert float(population_summary["Compartment strength"]) == pytest.approx(1, abs=0.05)
    for name in ("O/E correlation", "Eigenvector correlation", "Insulation correlation"):
        assert float(embedding_summary[name]) < 0.9 < float(population_summary[name])
    rows, columns = np.nonzero(counts)
    baseline = spearmanr(-counts[rows, columns], columns - rows).statistic
    assert float(population_summary["dSCC of separation alone"]) == pytest.approx(
        baseline, abs=1e-3
    )


def test_features_match_the_numpy_oracle(truth, contacts):
    chromosome = contacts.select(range(120))
    model = plotting.fit_decay(contacts, truth).model.select(np.arange(120))
    features = compute_features(chromosome, model)
    balanced = np.asarray(chromosome)
    assert features.enrichment[0, 7, 9] == pytest.approx(
        balanced[7, 9] / balanced.diagonal(2).mean()
    )
    counts = chromosome.counts.toarray()
    exposure = np.outer(chromosome.bias, chromosome.bias)
    squares = [np.s_[k - 5 : k, k + 1 : k + 6] for k in range(5, 115)]
    log_means = np.log2([counts[square].sum() / exposure[square].sum() for square in squares])
    np.testing.assert_allclose(
        features.insulation[0, 5:115], log_means - log_means.mean(), atol=1e-9
    )


@pytest.mark.parametrize("projection", [None, "3d"])
def test_labels_cover_no_dot_and_no_other_label(truth, projection):
    marks = [f"GENE{k}=chr1:{k}0kb" for k in range(1, 9)]
    ax = Figure((3.3, 3.3)).add_subplot(projection=projection)
    plotting.plot_structure(truth, marks=marks, ax=ax)
    ax.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(label) for label in ax.texts]
    dots = ax.transData.transform(ax.lines[0].get_xydata())
    np.testing.assert_allclose(ax.transData.transform([label.xy for label in ax.texts]), dots)
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 8
    assert [box.count_contains(dots) for box in boxes] == [0] * 8


def test_conformation_is_drawn_in_its_envelope_and_cut():
    nucleus = make_nucleus()
    camera = "0,0,0,1,0,0,0,2100,2100,1,0.5,1"
    ax = Figure().add_subplot()
    plotting.plot_structure(nucleus, conformation=1, color="radial", camera=camera, ax=ax)
    ax.figure.draw_without_rendering()
    np.testing.assert_allclose(ax.patches[0].get_xy().max(axis=0), [2000, 1900], rtol=1e-3)
    is_behind_center = nucleus.ensemble.conformations[1, :, 2] <= 0
    assert len(ax.collections[0].get_segments()) == 4 * is_behind_center.sum() < 4 * 11
    colorbar = ax.figure.axes[1]
    assert colorbar.get_ylabel() == "mean radial position (nm)"
    radii = analysis.radial_position(nucleus)["radial"]
    assert colorbar.get_ylim() == pytest.approx((radii.min(), radii.max()), rel=0.02)


def test_unknown_color_lists_the_choices(truth):
    with pytest.raises(ValueError, match="chromosome, position"):
        plotting.plot_structure(truth, color="GC")


def test_alpha_curve_plots_sorted_mean_scores():
    scores = [[-1, -3], [-9, -7], [-4, -6]]
    curve = SimpleNamespace(parameter="alpha", values=[-3, -2, -4], scores=scores, best_value=-3)
    ax = plotting.plot_alpha_curve(curve, ax=Figure().add_subplot())
    assert ax.lines[2].get_xydata().tolist() == [[-4, -5], [-3, -2], [-2, -8]]

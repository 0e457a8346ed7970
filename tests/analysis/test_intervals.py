"""Confidence intervals, and one scale for several fits."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from populations import make_population
from scipy import stats
from sklearn.pipeline import make_pipeline

from genome3d import ContactMap, PopulationModel, Structure, analysis
from genome3d.analysis._model_error import ModelErrorEstimator
from genome3d.io import read_structure, write_contacts, write_structure
from genome3d.preprocessing import Coarsen
from genome3d.reliability import bootstrap

LOCI = ("chr1:200kb", "chr1:1.5Mb")


def with_model(structure, model, replicates=(), **metadata):
    return Structure(
        structure.coords,
        structure.bins,
        count_model=model,
        replicates=replicates,
        metadata=metadata,
    )


def draw_contacts(structure, reads_per_bin, seed):
    means = np.triu(structure.count_model.expected_matrix())
    means *= reads_per_bin * len(means) / means.sum()
    return ContactMap(np.random.default_rng(seed).poisson(means), bins=structure.bins)


def list_all_pairs(bins):
    loci = [bins.iloc[rows].reset_index(drop=True) for rows in np.triu_indices(len(bins), 1)]
    return loci[0].add_suffix("1").join(loci[1].add_suffix("2"))


@pytest.fixture(scope="module")
def population():
    return make_population([40])


def test_intervals_are_students_in_the_logarithm(population):
    log_factors = np.array([0.02, -0.05, 0.01, 0.04])
    model = population.count_model
    structure = with_model(population, model, [model.scaled(np.exp(x)) for x in log_factors])
    expected = np.exp(stats.t.interval(0.95, 4, scale=np.sqrt(np.mean(log_factors**2))))
    pair = analysis.distances(structure, [LOCI]).iloc[0]
    neighbor = analysis.neighbors(structure, LOCI[0]).iloc[0]
    for row in (pair, neighbor):
        np.testing.assert_allclose([row.ci_low, row.ci_high], row.distance * expected)
    tracks = analysis.measure_bins(structure).iloc[20]
    chromosome = analysis.measure_chromosomes(structure).iloc[0]
    for row, name in [
        (tracks, "radial"),
        (tracks, "local_radius"),
        (chromosome, "radius_of_gyration"),
    ]:
        bounds = [row[f"{name}_ci_low"], row[f"{name}_ci_high"]]
        np.testing.assert_allclose(bounds, row[name] * expected)
    # A change of the unit alone is no error once each refit is calibrated.
    calibrated = analysis.distances(analysis.calibrate(structure, "1:0", "1:1Mb", 300), [LOCI])
    assert calibrated["ci_high"][0] == pytest.approx(calibrated["ci_low"][0])


def test_a_library_contributes_half_of_its_squared_difference(population):
    model = population.count_model
    replicates = [model.scaled(factor) for factor in np.exp([0.001, -0.001, 0.1])]
    table = analysis.distances(with_model(population, model, replicates, n_libraries=1), [LOCI])
    half_width = np.log(table["ci_high"] / table["distance"])[0]
    assert half_width == pytest.approx(stats.t.ppf(0.975, 2) * 0.1 / np.sqrt(2))
    assert "1 replicate" in table.attrs["intervals"]


@pytest.mark.parametrize("log_error", [0, 0.2])
def test_the_model_error_is_that_of_the_true_means(log_error):
    structure = make_population([150])
    model = replace(structure.count_model, beta=1e5)
    rng = np.random.default_rng(0)
    means = np.triu(model.expected_matrix()) * rng.lognormal(0, log_error, (150, 150))
    contacts = ContactMap(rng.poisson(means), bins=structure.bins)
    errors = ModelErrorEstimator(model, contacts).estimate_errors([], [])
    np.testing.assert_allclose(errors[1:7], log_error / 4, atol=0.01)


def test_intervals_cover_the_simulated_truth():
    # The truth is itself a fit, so it meets the assumption of balancing.
    truth = PopulationModel().fit(draw_contacts(make_population([90]), 20_000, 0)).structure_
    fit = bootstrap(PopulationModel(), draw_contacts(truth, 2000, 1), 6).structure
    pairs = list_all_pairs(truth.bins)
    table = analysis.distances(fit, pairs)
    expected = analysis.distances(truth, pairs)["distance"]
    assert 0.9 < expected.between(table["ci_low"], table["ci_high"]).mean() < 0.99


def test_a_pipeline_that_coarsens_the_map_gets_intervals(population):
    pipeline = make_pipeline(Coarsen(2), PopulationModel())
    fit = bootstrap(pipeline, draw_contacts(population, 3000, 0), 2).structure
    row = analysis.distances(fit, [LOCI]).iloc[0]
    assert len(fit) == 20 and row.ci_low < row.distance < row.ci_high


def test_the_command_keeps_refits_and_libraries_on_other_bins(run, population):
    write_contacts(draw_contacts(population, 3000, 0), "a.cool")
    write_contacts(draw_contacts(population, 3000, 1).select(np.arange(30)), "b.cool")
    run("fit", "a.cool", "--bootstrap", 2, "--replicate", "b.cool", "-o", "a.model")
    assert [refit.placed[35] for refit in read_structure("a.model").replicates] == [1, 1, 0]
    summary = run("measure", "a.model", "--distance", "chr1:0", "chr1:3.5Mb", "-o", "d.tsv")
    assert (
        summary["Intervals"] == "95% confidence, from 2 resamples of the reads and 1 replicate(s)"
    )
    row = pd.read_csv("d.tsv", sep="\t").iloc[0]
    assert row.ci_low < row.distance < row.ci_high


@settings(max_examples=8)
@given(st.floats(0.1, 10), st.integers(0, 15))
def test_matching_scales_undoes_a_change_of_unit(population, factor, first_row):
    rows = np.arange(first_row, 40)
    model = population.count_model.select(rows).scaled(factor)
    other = Structure(population.coords[rows], population.bins.iloc[rows], count_model=model)
    first, second = analysis.match_scales([population, other])
    assert first.metadata["scale_factor"] == 1
    assert second.metadata["scale_factor"] == pytest.approx(1 / factor)


def test_a_calibrated_fit_takes_the_unit_of_the_first(population):
    calibrated = analysis.calibrate(population, *LOCI, 700)
    first, second = (
        analysis.distances(fit, [LOCI]) for fit in analysis.match_scales([population, calibrated])
    )
    assert second["distance"][0] == pytest.approx(first["distance"][0])
    assert second.attrs["units"] == "model units"


def test_measure_reads_pairs_of_regions(population, run):
    write_structure(population, "fit.model")
    Path("pairs.txt").write_text("\t".join(LOCI) + "\n")
    run("measure", "fit.model", "--pairs", "pairs.txt", "-o", "d.tsv")
    expected = analysis.distances(population, [LOCI])["distance"][0]
    assert pd.read_csv("d.tsv", sep="\t")["distance"].tolist() == pytest.approx([expected], 1e-5)


def test_a_change_of_adjacent_distances_is_not_read_as_a_change_of_all_others(run):
    untreated = make_population([400])
    model = untreated.count_model
    # Local fluctuations decorrelate sooner, which moves only near neighbors apart.
    treated = replace(model, along=3 * model.along)
    for name, fit in {"untreated": model, "treated": treated}.items():
        write_structure(with_model(untreated, fit.scaled(1 / fit.typical_step())), f"{name}.model")
    pairs = ["--distance", "chr1:0", "chr1:100kb", "--distance", "chr1:0", "chr1:30Mb"]
    summary = run("measure", "untreated.model", "treated.model", *pairs, "-o", "d.tsv")
    assert "geometric mean" in summary["Scale"]
    table = pd.read_csv("d.tsv", sep="\t").pivot(
        index="start2", columns="sample", values="distance"
    )
    near_ratio, far_ratio = table["treated"] / table["untreated"]
    assert near_ratio > 1.2 and 0.9 < far_ratio < 1
    assert model.typical_step() / treated.typical_step() < 0.8  # The ratio in each fit's own unit.


def test_fits_without_a_common_scale_are_refused(population):
    coarse = Structure(
        population.coords,
        population.bins.assign(start=lambda bins: 2 * bins.start, end=lambda bins: 2 * bins.end),
    )
    with pytest.raises(ValueError, match="one `resolution`"):
        analysis.match_scales([population, coarse])
    with pytest.raises(ValueError, match="all inputs must be"):
        analysis.match_scales([population, population.with_coords(population)])

"""Only distances that a fit determines are reported: not an embedding's, and none beyond a band."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from populations import make_population

from genome3d import PopulationModel, Structure, analysis
from genome3d._models.base import to_standard_pose
from genome3d._models.radial import estimate_radial_profile
from genome3d.analysis._side_by_side import arrange_side_by_side
from genome3d.bins import make_bins
from genome3d.cli import main
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import read_contacts, read_structure, write_contacts, write_structure

LOCI = ["chr1:200kb", "chr1:1.5Mb"]


def get_error(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code, result.output
    return result.output


def read_table(path):
    return pd.read_csv(path, sep="\t")


@pytest.fixture(scope="module")
def contacts():
    return simulate_counts(make_genome([30, 20], resolution=100_000), random_state=0)


@pytest.fixture(scope="module")
def fit(contacts):
    return PopulationModel().fit(contacts).structure_


@pytest.mark.parametrize("extension", ["tsv", "cif", "pdb", "xyz", "3dg"])
def test_an_embedding_is_refused_unless_its_coordinates_are_requested(run, fit, extension):
    path = f"fit.{extension}"
    write_structure(fit, path)
    for options in (["--distance", *LOCI], ["--neighbors", LOCI[0]], ["--compaction"], []):
        assert ".model" in get_error("measure", path, *options)
    assert ".model" in get_error("view", path, "--known", *LOCI, 700)
    run("measure", path, "--coordinates", "--distance", *LOCI, "-o", "d.tsv")
    expected = np.linalg.norm(fit.coords[2] - fit.coords[15])
    assert read_table("d.tsv")["distance"][0] == pytest.approx(expected, rel=1e-3)


def test_the_embeddings_of_several_fits_are_no_ensemble(fit):
    with pytest.raises(ValueError, match="match_scales"):
        analysis.distances([fit, fit], [LOCI])


def test_separately_fitted_embeddings_are_refused_by_their_method(fit):
    coords = arrange_side_by_side(np.split(fit.coords, [30]))
    with pytest.raises(ValueError, match="consensus embedding"):
        analysis.compaction(Structure(coords, fit.bins, metadata={"method": "PopulationModel"}))


def test_a_fitted_table_without_provenance_is_not_converted_to_nanometers(fit):
    coords = to_standard_pose(fit.coords) / np.median(fit.steps())
    table = Structure(coords, fit.bins)
    with pytest.warns(UserWarning, match="does not record"):
        analysis.distances(table, [LOCI])
    with pytest.raises(ValueError, match=r"\.model"):
        analysis.calibrate(table, *LOCI, 700)
    for structure in (analysis.as_single_structure(table), Structure(3 * coords, fit.bins)):
        calibrated = analysis.calibrate(structure, *LOCI, 700)
        assert np.linalg.norm(calibrated.coords[2] - calibrated.coords[15]) == pytest.approx(700)


def test_a_stored_population_yields_to_constrained_coordinates():
    structure = make_population([30])
    structure.metadata["parameters"] = {"constraints": "yeast"}
    expected = np.linalg.norm(structure.coords[2] - structure.coords[15])
    assert analysis.distances(structure, [LOCI])["distance"][0] == pytest.approx(expected)


@pytest.mark.filterwarnings("default")
def test_distances_beyond_a_band_are_missing(run, contacts):
    write_contacts(contacts, "map.cool")
    summary = run("fit", "map.cool", "--region", "chr1", "--band", "1Mb", "-o", "band.model")
    assert "1Mb" in summary["Band"]
    pairs = ["--distance", *LOCI, "--distance", "chr1:200kb", "chr1:1.2Mb"]
    assert "band of 1Mb" in run("measure", "band.model", *pairs, "-o", "d.tsv")["Warning"]
    assert read_table("d.tsv")["distance"].isna().tolist() == [True, False]
    structure = read_structure("band.model")
    assert analysis.neighbors(structure, "chr1:0", 30)["separation"].max() == 1_000_000
    assert "band" in run("measure", "band.model", "-o", "t.tsv")["Warning"]
    assert read_table("t.tsv").count()[["radial", "local_radius"]].tolist() == [0, 24]
    for option in ("--radial", "--per-chromosome", "--window=2Mb"):
        assert "band" in get_error("measure", "band.model", option)
    model = PopulationModel().fit(read_contacts("map.cool", region="chr1", band="1Mb"))
    assert np.isnan(model.mean_distances()[0]).tolist() == [False] * 11 + [True] * 19


@pytest.mark.filterwarnings("default")
def test_short_chromosomes_get_the_tracks_that_are_defined(run):
    write_structure(make_population([5, 5, 5]), "short.model")
    assert "smaller --window" in run("measure", "short.model", "-o", "t.tsv")["Warning"]
    assert read_table("t.tsv").count()[["radial", "local_radius"]].tolist() == [15, 0]


def test_batches_and_separate_chromosomes_keep_their_models(run, contacts):
    for name in ("a.cool", "b.cool"):
        write_contacts(contacts, name)
    run("fit", "a.cool", "b.cool", "-o", "batch/")
    run("fit", "a.cool", "--per-chromosome", "-o", "parts/")
    run("fit", "a.cool", "--per-chromosome", "-o", "joined.tsv")
    run("fit", "a.cool", "--per-chromosome", "-o", "only.model")
    for stem in ("batch/a", "batch/b", "parts/chr1", "parts/chr2"):
        model = read_structure(f"{stem}.model")
        assert model.count_model.is_population
        np.testing.assert_array_equal(model.coords, read_structure(f"{stem}.tsv").coords)
    paths = sorted(map(str, Path().glob("*.model")))
    assert paths == [f"{stem}.chr{number}.model" for stem in ("joined", "only") for number in "12"]
    assert ".model" in get_error("measure", "joined.tsv")
    run("measure", *paths[:2], "--compaction", "-o", "c.bedGraph")
    expected = analysis.compaction(read_structure("parts/chr2.model"))["local_radius"].dropna()
    np.testing.assert_allclose(
        np.loadtxt("c.bedGraph", usecols=3)[-len(expected) :], expected, 1e-5
    )


def test_a_genome_has_the_radial_profile_of_its_trans_contacts_or_of_a_track(run):
    genome = make_population([8] * 10, n_modes=32)
    write_structure(genome, "g.model")
    profile = estimate_radial_profile(genome.count_model, genome.bins)
    summary = run("measure", "g.model", "--radial", "-o", "r.tsv")
    assert profile.description in summary["Radial positions"]
    np.testing.assert_allclose(read_table("r.tsv")["radial"], profile.radial, 1e-5)

    values = np.random.default_rng(0).permutation(80)
    genome.bins.assign(value=values).to_csv("lamin.bedGraph", sep="\t", header=False, index=False)
    track = ["--radial-track", "lamin.bedGraph::peripheral"]
    summary = run("measure", "g.model", "--radial", *track, "-o", "r.tsv")
    assert "radial track" in summary["Radial positions"]
    radii = read_table("r.tsv")["radial"].to_numpy()
    np.testing.assert_array_equal(radii.argsort(), values.argsort())

    run("measure", "g.model", "--per-chromosome", *track, "-o", "c.tsv")
    table = read_table("c.tsv")
    np.testing.assert_allclose(table["radial"], radii.reshape(10, 8).mean(axis=1), 1e-5)
    blocks = np.arange(80).reshape(10, 8)
    sizes = [np.sqrt(genome.count_model.squared_matrix(rows, rows).mean() / 2) for rows in blocks]
    np.testing.assert_allclose(table["radius_of_gyration"], sizes, 1e-4)


def test_a_radial_track_of_the_fit_is_remembered(contacts):
    values = np.arange(50.0)
    table = analysis.radial_position(PopulationModel(radial_track=values).fit(contacts).structure_)
    assert table["radial"].is_monotonic_increasing and "radial track" in table.attrs["radial"]


def test_a_locus_without_a_homolog_applies_to_both():
    bins = make_bins({"chr1(pat)": 2_000_000, "chr1(mat)": 2_000_000}, 100_000)
    coords = np.outer(np.r_[0:20, 100:160:3], [1, 0, 0])
    diploid = Structure(coords, bins)
    table = analysis.distances(diploid, [LOCI])
    assert table[["chrom1", "distance"]].to_numpy().tolist() == [
        ["chr1(pat)", 13],
        ["chr1(mat)", 39],
    ]
    nearest = analysis.neighbors(diploid, "chr1:0", 1)
    assert nearest[["homolog", "distance"]].to_numpy().tolist() == [
        ["chr1(pat)", 1],
        ["chr1(mat)", 3],
    ]
    calibrated = analysis.distances(analysis.calibrate(diploid, *LOCI, 700), [LOCI])
    assert np.mean(calibrated["distance"] ** 2) == pytest.approx(700**2)

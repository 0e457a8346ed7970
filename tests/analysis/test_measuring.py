"""Measurements against plain NumPy."""

import tracemalloc
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from populations import make_population
from scipy.spatial.distance import cdist

from genome3d import Structure, analysis
from genome3d._models.radial.geometry import compute_rms_radii
from genome3d.bins import make_bins
from genome3d.cli import main
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import read_structure, read_track, write_contacts, write_structure

PAIRS = [("chr1:350kb", "chr1:2Mb-2.3Mb"), ("1:0", "CHR2:1,250,000")]
# The central beads of the first and of the second loci of PAIRS.
ROWS = [3, 0]
COLUMNS = [21, 52]

Case = namedtuple("Case", ["structure", "squared_distances"])


@pytest.fixture(scope="module")
def population():
    return make_population([40, 30], excluded_rows=[12])


@pytest.fixture(scope="module", params=["embedding", "ensemble", "population"])
def case(request, population):
    """The input of a measurement, and its mean squared distances."""
    if request.param == "population":
        return Case(population, population.count_model.squared_matrix())
    conformations = population.count_model.sample(1 if request.param == "embedding" else 5)
    squared = np.mean([cdist(coords, coords) ** 2 for coords in conformations], axis=0)
    return Case([population.with_coords(coords) for coords in conformations], squared)


def compute_expected_radii(squared):
    return np.sqrt(pd.DataFrame(squared).mean().to_numpy() - np.nanmean(squared) / 2)


def test_radial_position_matches_numpy(case):
    actual = analysis.radial_position(case.structure)["radial"]
    expected = compute_expected_radii(case.squared_distances)
    if isinstance(case.structure, Structure):  # The population of a genome.
        expected /= np.nanmean(expected)
    np.testing.assert_allclose(actual, expected, 1e-5)


def test_radial_position_on_a_circular_chromosome():
    ring = make_population([50], ring=True)
    expected = compute_expected_radii(ring.count_model.squared_matrix())
    np.testing.assert_allclose(analysis.radial_position(ring)["radial"], expected, 1e-5)


def test_compaction_matches_numpy(case):
    actual = analysis.compaction(case.structure, "600kb")["local_radius"]
    expected = np.full(70, np.nan)
    for row in {*range(2, 38), *range(42, 68)} - {12}:
        window = [
            index
            for index in range(max(row - 3, 0), min(row + 4, 70))
            if (index < 40) == (row < 40)
        ]
        expected[row] = np.sqrt(np.nanmean(case.squared_distances[np.ix_(window, window)]) / 2)
    np.testing.assert_allclose(actual, expected)


def test_distances_and_neighbors_match_numpy(case):
    actual = analysis.distances(case.structure, PAIRS)
    np.testing.assert_allclose(actual["distance"], np.sqrt(case.squared_distances[ROWS, COLUMNS]))
    nearest = [index for index in np.argsort(case.squared_distances[10]) if abs(index - 10) > 3][:6]
    actual = analysis.neighbors(case.structure, "chr1:1,050,000", 6, beyond="300kb")
    assert actual.index.tolist() == nearest
    np.testing.assert_allclose(actual["distance"], np.sqrt(case.squared_distances[10, nearest]))


def test_distance_distribution_matches_sampled_conformations(population):
    conformations = population.count_model.sample(3000)
    sampled_distances = np.linalg.norm(conformations[:, ROWS] - conformations[:, COLUMNS], axis=2)
    names = ["sd", "q05", "median", "q95"]
    expected = np.column_stack(
        [sampled_distances.std(axis=0), *np.quantile(sampled_distances, [0.05, 0.5, 0.95], axis=0)]
    )
    np.testing.assert_allclose(analysis.distances(population, PAIRS)[names], expected, 0.08)
    ensemble_table = analysis.distances(
        [population.with_coords(coords) for coords in conformations[:9]], PAIRS
    )
    np.testing.assert_allclose(ensemble_table["median"], np.median(sampled_distances[:9], axis=0))
    embedding = analysis.distances(population.with_coords(population), PAIRS)
    assert embedding[names].isna().all(axis=None) and embedding.attrs["basis"] == "one structure"


def test_calibration_scales_the_embedding_separately(population):
    coords = analysis.calibrate(population, *PAIRS[0], 450).coords
    assert np.linalg.norm(coords[3] - coords[21]) == pytest.approx(450)


def test_calibration_converts_to_nanometers(case):
    actual = analysis.distances(analysis.calibrate(case.structure, *PAIRS[0], 450), PAIRS)
    expected = np.sqrt(case.squared_distances[ROWS, COLUMNS])
    np.testing.assert_allclose(actual["distance"], 450 * expected / expected[0])
    assert actual.attrs["units"] == "nm"


@given(st.integers(0, 130), st.integers(1, 60), st.sets(st.integers(0, 9), max_size=8))
def test_locus_maps_to_the_placed_bin_nearest_its_midpoint(start, size, unplaced):
    # The distance from the last bead, at the origin, identifies a bead.
    coords = np.outer(np.r_[1:20, 0], [1.0, 0, 0])
    coords[list(unplaced)] = np.nan
    structure = Structure(coords, make_bins({"a": 100, "b": 100}, 10))
    overlapping = [
        index
        for index in range(10)
        if index not in unplaced and start - 10 < 10 * index < start + size
    ]
    columns = ["chrom1", "start1", "end1", "chrom2", "start2", "end2"]
    pairs = pd.DataFrame([("a", start, start + size, "b", 90, 100)], columns=columns)
    if overlapping:
        expected = min(overlapping, key=lambda index: abs(10 * index + 4.5 - start - size // 2))
        assert analysis.distances(structure, pairs)["distance"].tolist() == [expected + 1]
    else:
        with pytest.raises(ValueError, match="No pair has a distance"):
            analysis.distances(structure, pairs)


def test_250_000_bins_need_no_dense_matrix():
    large = make_population([150_000, 100_000], n_modes=4)
    tracemalloc.start()
    radial = analysis.radial_position(large)["radial"]
    assert analysis.compaction(large)["local_radius"].count() == 250_000 - 12
    assert len(analysis.neighbors(large, "chr2:5Mb")) == 10
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    means = large.count_model.squared_matrix([7, 200_000]).mean(axis=1)
    radii = radial[[7, 200_000]] * compute_rms_radii(large.count_model).mean()
    assert np.diff(radii**2) == pytest.approx(np.diff(means), abs=1e-3)


@pytest.mark.filterwarnings("ignore:The file does not record")
@pytest.mark.parametrize("extension", ["tsv", "cif", "pdb", "3dg"])
def test_separate_fits_are_detected_and_measured_separately(extension, run):
    genome = make_genome([40, 30])
    assert not analysis.fitted_apart(genome)
    write_contacts(simulate_counts(genome, random_state=0), "map.cool")
    for output in {"fit.tsv", f"fit.{extension}"}:
        run("fit", "map.cool", "--method", "poisson", "--per-chromosome", "-o", output)
    parts = np.split(read_structure("fit.tsv").coords, [40])
    structure = read_structure(f"fit.{extension}")
    expected = np.linalg.norm(np.vstack([part - part.mean(axis=0) for part in parts]), axis=1)
    np.testing.assert_allclose(analysis.radial_position(structure)["radial"], expected, atol=1e-3)
    assert set(analysis.neighbors(structure, "chr2:0", 50)["chrom"]) == {"chr2"}
    with pytest.raises(ValueError, match="fitted separately"):
        analysis.distances(structure, [("chr1:0", "chr2:0")])


@pytest.mark.filterwarnings("default")
def test_measure_command_writes_tracks_and_distances(run, population, tmp_path):
    write_structure(population, "s.model")
    assert "cells" in run("measure", "s.model", "--radial", "-o", "r.bedGraph")["Measured on"]
    expected = analysis.radial_position(population)["radial"]
    np.testing.assert_allclose(read_track("r.bedGraph", population.bins), expected, 1e-5)
    run("measure", "s.model", "-o", "t.tsv")
    assert list(pd.read_csv("t.tsv", sep="\t"))[3:] == ["radial", "local_radius"]

    (tmp_path / "g.bed").write_text("track name=genes\n1\t340000\t360000\tSox2\t0\t+\n")
    (tmp_path / "p.bedpe").write_text(
        "#chr1\tx1\tx2\tchr2\ty1\ty2\n1\t350000\t350001\t1\t2100000\t2200000\n"
        "1\t1200000\t1300000\t1\t0\t10\n"
    )
    options = ["--genes", "g.bed", "--known", "SOX2", "chr1:2.15Mb", 300]
    summary = run("measure", "s.model", "--pairs", "p.bedpe", *options, "-o", "d.tsv")
    assert summary["Warning"].startswith("1 of 2 pairs") and summary["Measured on"].endswith(
        "in nm"
    )
    np.testing.assert_allclose(pd.read_csv("d.tsv", sep="\t")["distance"], [300, np.nan])


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--neighbors chr1:1.25Mb", "has no position"),
        ("--neighbors Sox2", "among the --genes"),
        ("--distance chr1:0 chr1:90Mb", "outside the structure"),
        ("--known chr1:0 chr1:10 5", "one bead"),
        ("--known chr1:0 chr1:1Mb nan", "above 0 nm"),
        ("--window 100kb", "two bins"),
        ("--centromeres c.bed", "several chromosomes"),
        ("--compaction --centromeres c.bed", "only to radial"),
        ("--radial --per-chromosome", "one table"),
        ("--window 1000Mb", "Use a smaller --window"),
        ("-o both.bedGraph", "one track"),
        ("-o s.tsv", "also an input"),
    ],
)
def test_invalid_measure_options_are_rejected(run, population, arguments, expected_message):
    write_structure(population.with_coords(population), "s.tsv")
    result = CliRunner().invoke(
        main, ["measure", "s.tsv", *arguments.split()], catch_exceptions=False
    )
    assert result.exit_code and expected_message in result.output


def test_compare_homologs_pairs_chromosomes_by_name(run):
    first = make_genome([30]).coords
    second = make_genome([30], random_state=1).coords
    names = ["chr1(pat)", "chr1(mat)", "chr2(pat)", "chr2(mat)", "chrX(mat)"]
    bins = make_bins(dict.fromkeys(names, 30_000), 1000)
    diploid = Structure(np.vstack([first, second, first + 9, 4 - first, first]), bins)
    comparisons = analysis.compare_homologs(diploid)
    assert list(comparisons) == ["chr1", "chr2"] and comparisons["chr2"].mirrored
    assert comparisons["chr1"].rmsd == analysis.compare(Structure(first), Structure(second)).rmsd
    write_structure(diploid, "d.tsv")
    assert run("compare", "d.tsv", "--homologs", "-o", "o.tsv")["Procrustes error"] == "0.0000"
    displacement = read_structure("o.tsv").tracks["displacement"]
    assert displacement[:30].min() > 1e-3 > displacement[30:].max()

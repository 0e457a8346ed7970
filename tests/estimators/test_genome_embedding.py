"""The embedding of a whole genome, and its radial positions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from populations import make_population
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr, zscore

from genome3d import ContactMap, PopulationModel
from genome3d.analysis import radial_position
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import read_contacts, read_structure, read_track, write_contacts
from genome3d.metrics import procrustes_error
from genome3d.model_selection import thin
from genome3d.preprocessing import prepare

GPSEQ = "nucleus/gpseq_HAP1_hg19_1Mb_refcoords.tsv.gz"


def scale_to_unit_ball(coords):
    centered = coords - np.nanmean(coords, axis=0)
    return centered * np.sqrt(0.6 / np.nanvar(coords, axis=0).sum())


def compute_radii(model):
    return pd.Series(np.linalg.norm(scale_to_unit_ball(model.coords_), axis=1))


def assert_fills_a_ball(model):
    radii = compute_radii(model)
    mean_radii = radii.groupby(model.structure_.bins["chrom"], observed=True).mean()
    assert mean_radii.max() < 1.3 * radii.median()
    probes = np.random.default_rng(0).uniform(-1, 1, (8000, 3))
    probes = probes[np.linalg.norm(probes, axis=1) < 1]
    beads = scale_to_unit_ball(model.coords_)[model.structure_.placed]
    assert np.mean(KDTree(beads).query(probes)[0] < 0.2) > 0.7
    bond_lengths = model.structure_.steps()
    assert bond_lengths.max() < 8 * np.median(bond_lengths)


@pytest.fixture(scope="module")
def human_halves(data):
    raw_map = read_contacts(data / "genomes/rao2014_GM12878_primary_genome_2500kb_hg19.cool")
    return [prepare(half) for half in thin(raw_map, 0.5)]


@pytest.fixture(scope="module")
def human(human_halves):
    return PopulationModel().fit(human_halves[0])


def test_human_genome_fills_a_ball_and_agrees_with_held_out_reads(human, human_halves):
    assert_fills_a_ball(human)
    held_out = human_halves[1]
    assert human.score(held_out) > -67
    chromosomes = held_out.bins["chrom"].cat.codes.to_numpy()
    is_trans = pdist(chromosomes[:, None]) > 0
    contacts = squareform(np.asarray(held_out), checks=False)[is_trans][::11]
    distances = pdist(human.coords_)[is_trans][::11]
    assert spearmanr(-distances, contacts, nan_policy="omit")[0] > 0.44


def test_halves_of_the_human_map_give_one_embedding(human, human_halves):
    other = PopulationModel(random_state=1).fit(human_halves[1])
    assert procrustes_error(human.coords_, other.coords_) < 0.1


def test_a_cut_or_an_excluded_chromosome_does_not_move_the_others(human, human_halves):
    contacts = human_halves[0]
    edited = contacts.with_breaks(np.arange(len(contacts)) == 30)
    edited = edited.with_scaling(contacts.bias, contacts.bins["chrom"] != "21")
    assert procrustes_error(human.coords_, PopulationModel().fit(edited).coords_) < 0.2


def test_human_radii_agree_with_gpseq(human, data):
    bins = human.structure_.bins
    peripherality = pd.Series(-read_track(f"{data / GPSEQ}::value", bins))
    radii = compute_radii(human)
    assert peripherality.corr(radii, "spearman") > 0.75
    assert peripherality.corr(radial_position(human.structure_)["radial"], "spearman") > 0.88
    mean_radii = radii.groupby(bins["chrom"], observed=True).mean()
    assert mean_radii["18"] > 1.15 * mean_radii["19"]
    assert mean_radii["4"] > mean_radii["19"]
    assert radii.max() < 3 * radii.median()


def test_yeast_centromeres_cluster_at_the_envelope(data):
    model = PopulationModel().fit(read_contacts(data / "genomes/yeast_genome_10kb.cool"))
    assert_fills_a_ball(model)
    assert model.structure_.metadata["radial_source"] == "rabl"
    centromeres = pd.read_csv(data / "nucleus/centromeres_sacCer3.tsv", sep="\t")
    centromeres["start"] -= centromeres["start"] % 10_000
    bins = model.structure_.bins.astype({"chrom": str}).reset_index()
    bins["chrom"] = "chr" + bins["chrom"].str.removeprefix("chr")
    rows = bins.merge(centromeres, on=["chrom", "start"])["index"]
    points = scale_to_unit_ball(model.coords_)[rows]
    assert len(points) == 16
    assert np.sqrt(points.var(axis=0).sum()) < 0.3
    assert np.linalg.norm(points.mean(axis=0)) > 0.6


def make_territorial_population(seed=0):
    """Twelve chromosomes whose distances need many more than three axes."""
    structure = make_population([24] * 12, n_modes=32, excluded_rows=[5], seed=seed)
    modes = structure.count_model.modes
    walks = np.random.default_rng(seed).normal(size=(12, 24, 32)).cumsum(axis=1)
    modes[:] = 0.1 * walks.reshape(modes.shape)
    modes[5] = np.nan
    return structure


@settings(max_examples=5)
@given(seed=st.integers(0, 999))
def test_radial_positions_have_the_order_of_the_dense_centrality(seed):
    structure = make_territorial_population(seed)
    model = structure.count_model.select(structure.count_model.placed)
    matrix = model.expected_matrix()
    for _ in range(200):
        matrix /= np.sqrt(np.outer(matrix.sum(axis=1), matrix.sum(axis=1)))
    trans = matrix * (model.chains[:, None] != model.chains)
    fractions = trans.sum(axis=1)
    centrality = zscore(fractions) + zscore(trans @ fractions / fractions)
    radial = radial_position(structure)["radial"].to_numpy()
    assert np.flatnonzero(np.isnan(radial)).tolist() == [5]
    assert spearmanr(np.delete(radial, 5), centrality)[0] < -0.995


def test_radii_of_one_structure_are_geometric():
    truth = make_genome([30] * 10)
    model = PopulationModel().fit(simulate_counts(truth, counts_per_bin=5000))
    true_radii = np.linalg.norm(truth.coords - truth.coords.mean(axis=0), axis=1)
    assert procrustes_error(truth, model.coords_) < 0.06
    assert radial_position(model.structure_)["radial"].corr(pd.Series(true_radii)) > 0.9


@pytest.mark.parametrize(
    ("name", "suffix", "sign", "expected_sign"),
    [
        ("lamin.bedGraph", "", 1, 1),
        ("GPSeq.bedGraph", "", -1, 1),
        ("score.bedGraph", "::central", -1, 1),
        ("score.bedGraph", "::peripheral", -1, -1),
        ("score.bedGraph", "::4::Central", 1, -1),
    ],
)
def test_a_track_is_oriented_by_its_suffix_or_name(tmp_path, name, suffix, sign, expected_sign):
    structure = make_territorial_population()
    inferred = radial_position(structure)["radial"]
    track = structure.bins.assign(value=sign * inferred).dropna()
    track.to_csv(tmp_path / name, sep="\t", header=False, index=False)
    stated = radial_position(structure, radial_track=f"{tmp_path / name}{suffix}")["radial"]
    assert stated.corr(inferred, "spearman") == pytest.approx(expected_sign)


def test_a_track_that_contradicts_the_map_needs_its_orientation(tmp_path):
    structure = make_territorial_population()
    track = structure.bins.assign(value=-radial_position(structure)["radial"]).dropna()
    track.to_csv(tmp_path / "score.bedGraph", sep="\t", header=False, index=False)
    with pytest.raises(ValueError, match=r"::central .*::peripheral"):
        radial_position(structure, radial_track=tmp_path / "score.bedGraph")


@pytest.mark.parametrize(
    ("parameters", "lengths", "message"),
    [
        ({"radial_track": np.arange(7)}, [20, 20], r"shape \(7,\) for 40 bins"),
        ({"radial_track": np.ones(40)}, [20, 20], "the same value"),
        ({"radial_track": np.where(np.arange(40) < 10, 1, np.nan)}, [20, 20], "needs at least 50%"),
        ({"radial_track": np.arange(40)}, [40], "several chromosomes"),
        (
            {"centromeres": pd.DataFrame({"chrom": ["chr1", "chr9"], "start": 0, "end": 1})},
            [20, 20],
            "lie on 1 of",
        ),
    ],
)
def test_unusable_annotations_are_named(parameters, lengths, message):
    with pytest.raises(ValueError, match=message):
        PopulationModel(**parameters).fit(simulate_counts(make_genome(lengths)))


def test_a_table_parameter_is_recorded_by_its_type():
    contacts = simulate_counts(make_genome([20, 15]))
    model = PopulationModel(centromeres=contacts.bins.iloc[[10, 27]]).fit(contacts)
    assert model.structure_.metadata["parameters"]["centromeres"] == "DataFrame"


def test_fit_follows_a_track_or_centromeres_and_says_so(run):
    population = make_territorial_population()
    expected_counts = np.nan_to_num(population.count_model.expected_matrix())
    counts = np.triu(np.random.default_rng(0).poisson(30 * expected_counts))
    write_contacts(ContactMap(counts, bins=population.bins), "map.cool")
    track = population.bins.assign(value=np.sin(np.arange(len(population)) / 3))
    track.to_csv("track.bedGraph", sep="\t", header=False, index=False)
    population.bins[12::24].to_csv("centromeres.bed", sep="\t", header=False, index=False)

    summary = run(
        "fit", "map.cool", "-o", "out.model", "--radial-track", "track.bedGraph::peripheral"
    )
    assert "radial track" in summary["Radial positions"]
    structure = read_structure("out.model")
    radii = pd.Series(np.linalg.norm(scale_to_unit_ball(structure.coords), axis=1))
    assert track["value"].corr(radii, "spearman") > 0.7
    assert track["value"].corr(radial_position(structure)["radial"], "spearman") > 0.999

    summary = run("fit", "map.cool", "-o", "out.model", "--centromeres", "centromeres.bed")
    assert "Rabl" in summary["Radial positions"]
    assert "Rabl" in run("measure", "out.model", "--radial", "-o", "out.tsv")["Radial positions"]

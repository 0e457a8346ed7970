"""Signed changes between conditions: of pairs of loci, and of bins."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conditions import compute_rms_distances, compute_true_ratios, make_pair_table, simulate_library
from numpy.testing import assert_allclose

from genome3d import ContactMap
from genome3d.analysis import compare_conditions, diff, distances
from genome3d.io import read_contacts, write_contacts
from genome3d.io._pair_names import read_pairs_or_names

LENGTHS = [90]
DISTANCES_A = compute_rms_distances(LENGTHS)
# The bins from 1.5 to 2.5 Mb move away from all others.
DISTANCES_B = compute_rms_distances(LENGTHS, moved=slice(15, 25))


@pytest.fixture(scope="module")
def libraries():
    rng = np.random.default_rng(7)
    return [
        [simulate_library(matrix, LENGTHS, rng) for _ in range(3)]
        for matrix in (DISTANCES_A, DISTANCES_B)
    ]


@pytest.fixture(scope="module")
def comparison(libraries):
    return compare_conditions(*libraries)


@pytest.mark.filterwarnings("ignore:.*pairs have no ratio")
def test_intervals_cover_the_true_ratios_and_agree_with_p(comparison):
    bins = comparison.a[0].bins
    rows, columns = np.triu_indices(len(bins), 1)
    table = comparison.test_pairs(make_pair_table(bins, rows, columns))
    table["truth"] = compute_true_ratios(DISTANCES_A, DISTANCES_B, bins)[rows, columns]
    table = table.dropna()
    assert 0.9 <= table["truth"].between(table["ci_low"], table["ci_high"]).mean() <= 0.98
    assert ((table["ci_low"] * table["ci_high"] > 0) == (table["p"] < 0.05)).all()
    assert (table["ci_low"][table["truth"] > 0.2] > 0).mean() > 0.95
    assert_allclose(
        np.log2(table["distance_b"] / table["distance_a"]), table["log2_ratio"], 0, 1e-9
    )


def test_a_pair_has_the_measured_distances_whatever_the_other_pairs(comparison):
    pair = ("chr1:2Mb", "chr1:3Mb")
    alone = comparison.test_pairs([pair]).iloc[0]
    with pytest.warns(UserWarning, match="2 of 3 pairs have no ratio.*outside.*one bin"):
        table = comparison.test_pairs([("chr1:2Mb", "chr1:2.05Mb"), pair, ("chr1:2Mb", "chr1:1Gb")])
    assert table["p"].isna().tolist() == [True, False, True]
    assert table.iloc[1].equals(alone)
    measured = [distances(fit, [pair])["distance"][0] for fit in comparison.b]
    assert alone["distance_b"] == pytest.approx(np.prod(measured) ** (1 / 3))


def test_signed_changes_of_bins_point_outward(comparison):
    table = comparison.test_bins()
    assert table["radial_change"][16:24].min() > table["radial_change"][40:].max()
    assert table["compaction_change"][12:28].mean() < -0.1 < table["compaction_change"][40:].min()


def test_pairs_beyond_the_band_have_no_ratio(libraries):
    banded = ContactMap(libraries[1][0].counts, bins=libraries[1][0].bins, max_separation=2_000_000)
    comparison = compare_conditions(libraries[0][:2], banded)
    with pytest.warns(UserWarning, match="beyond its band of 2Mb"):
        table = comparison.test_pairs([("chr1:2Mb", "chr1:3Mb"), ("chr1:2Mb", "chr1:8Mb")])
    assert table["ci_low"][0] > 0 and np.isnan(table["log2_ratio"][1])
    assert comparison.test_bins()["radial_change"].isna().all()


@pytest.mark.filterwarnings("ignore:.*pairs have no ratio")
def test_intervals_cover_zero_between_real_libraries(data):
    paths = [data / f"conditions/rao2017_HCT116_chr1_500kb_untreated{k}.txt.gz" for k in (1, 3)]
    a, b = (read_contacts(path, region="chr1:20Mb-110Mb") for path in paths)
    table = diff(a, b, pairs=make_pair_table(a.bins, *np.triu_indices(len(a), 1))).dropna()
    assert (table["ci_low"] * table["ci_high"] < 0).mean() >= 0.85


def test_command_takes_pairs_by_position_and_by_gene_name(run, libraries):
    write_contacts(libraries[0][0], "a.cool")
    write_contacts(libraries[1][0], "b.cool")
    Path("genes.bed").write_text("chr1\t2000000\t2050000\tSOX2\nchr1\t3000000\t3050000\t7SK\n")
    Path("loops.bedpe").write_text("chr1\t2000000\t2050000\tchr1\t3000000\t3050000\n")
    Path("names.csv").write_text("Gene 1,Gene 2\nSOX2,7SK\n")
    command = ["diff", "--a", "a.cool", "--b", "b.cool", "--genes", "genes.bed", "-o", "d.tsv"]
    tables = []
    for options in (["--pairs", "loops.bedpe"], ["--pairs", "names.csv", "--figure", "d.svg"]):
        assert "1 farther apart in b" in run(*command, *options)["Changed"]
        tables.append(pd.read_csv("d.tsv", sep="\t").drop(columns="name"))
    assert list(tables[0])[-5:] == ["log2_ratio", "ci_low", "ci_high", "p", "q"]
    assert tables[0].equals(tables[1])
    assert "SOX2 to 7SK" in Path("d.svg").read_text("utf-8")


def test_names_are_read_as_text_and_a_short_line_is_reported(tmp_path):
    path = tmp_path / "pairs.txt"
    path.write_text("# loops\nNA  09\n\nMYC chr8:127Mb enhancer\n")
    assert read_pairs_or_names(path) == [("NA", "09"), ("MYC", "chr8:127Mb")]
    path.write_text("SOX2\nMYC\tPVT1\nMYC\tSOX2\n")
    with pytest.raises(ValueError, match="Line 1 has 1 field"):
        read_pairs_or_names(path)

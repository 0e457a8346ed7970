"""The locus grammar, gene names, and loci without a homolog."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from genome3d.analysis._loci import parse_loci
from genome3d.bins import BIN_COLUMNS, make_bins
from genome3d.io import read_track
from genome3d.io._homologs import expand_homolog_pairs, expand_homologs

GRAMMAR = json.loads((Path(__file__).parents[1] / "locus_cases.json").read_text())
SIZES = dict.fromkeys(GRAMMAR["chromosomes"], GRAMMAR["chromosomeSize"])
BINS = make_bins(SIZES, GRAMMAR["binWidth"])
GENES = pd.DataFrame(GRAMMAR["genes"], columns=[*BIN_COLUMNS, "name"])


@pytest.mark.parametrize("case", GRAMMAR["cases"], ids=lambda case: case["text"])
def test_locus_grammar(case):
    if "error" in case:
        with pytest.raises(ValueError, match=case["error"]):
            parse_loci([case["text"]], BINS, GENES)
        return
    loci = expand_homologs(parse_loci([case["text"]], BINS, GENES), BINS)
    assert loci[BIN_COLUMNS].to_numpy().tolist() == case["loci"]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("21", "chr21", ["chr21(pat) chr21(pat)", "chr21(mat) chr21(mat)"]),
        ("chr21(pat)", "chr21(mat)", ["chr21(pat) chr21(mat)"]),
        ("chr21(pat)", "chr21", ["chr21(pat) chr21(pat)", "chr21(pat) chr21(mat)"]),
        ("chr21", "chrX", ["chr21(pat) chrX(mat)", "chr21(mat) chrX(mat)"]),
        ("2L", "absent", ["chr2L absent"]),
    ],
)
def test_pairs_apply_to_homologs(first, second, expected):
    pairs = pd.DataFrame({"chrom1": [first], "chrom2": [second]}, index=[7])
    expanded = expand_homolog_pairs(pairs, BINS)
    assert list(expanded["chrom1"] + " " + expanded["chrom2"]) == expected
    assert list(expanded.index) == [7] * len(expected)


def test_track_applies_to_homologs(tmp_path):
    path = tmp_path / "track.bedGraph"
    path.write_text("chr1\t0\t10\t1.5\nchr2(mat)\t0\t10\t7\nchr1\t10\t20\t2.5\n")
    bins = make_bins({"chr1(pat)": 20, "chr2(pat)": 10, "chr1(mat)": 20, "chr2(mat)": 10}, 10)
    np.testing.assert_array_equal(read_track(path, bins), [1.5, 2.5, np.nan, 1.5, 2.5, 7])

"""Copy-number tables are read by their column names, in the layouts that callers write."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from genome3d import ContactMap
from genome3d.bins import make_bins
from genome3d.preprocessing import prepare

NAMES = ["chr20", "chr21", "chr22", "chrX"]
LENGTH = 10_000_000
SAM_HEADER = "@HD\tVN:1.6\n" + "@SQ\tSN:chr1\tLN:248956422\n" * 100 + "@RG\tID:GATK\tSM:t\n"
# The header, and a row in terms of total copies `n`, the minor allele and the log2 ratio.
LAYOUTS = {
    "BED": ("", "{interval} {n}"),
    "commented BED": ("# copies of my sample\n", "{interval} {n}"),
    "reordered": ("copies chrom start end\n", "{n} {interval}"),
    "ASCAT": ("sample chr startpos endpos nMajor nMinor\n", "t {interval} {major} {minor}"),
    "Battenberg": ("chr startpos endpos BAF pval LogR ntot\n", "{interval} 0.5 1 0 {n}.001"),
    "Battenberg subclones": (
        "chr startpos endpos ntot nMaj1_A nMin1_A frac1_A nMaj2_A nMin2_A frac2_A\n",
        "{interval} 9 {major} {minor} 1 NA NA NA",
    ),
    "GATK": (
        SAM_HEADER + "CONTIG START END NUM_POINTS_COPY_RATIO MEAN_LOG2_COPY_RATIO CALL\n",
        "{interval} 2492 {log2} 0",
    ),
    "GATK model": (
        "CONTIG START END NUM_POINTS_COPY_RATIO LOG2_COPY_RATIO_POSTERIOR_10 "
        "LOG2_COPY_RATIO_POSTERIOR_50\n",
        "{interval} 2492 -3 {log2}",
    ),
    "SEG": ("Chromosome Start End Num_Probes Segment_Mean\n", "{interval} 2824 {log2}"),
    "DNAcopy": ("ID chrom loc.start loc.end num.mark seg.mean\n", "t {interval} 2824 {log2}"),
    "CNVkit": ("chromosome start end gene log2 depth probes\n", "{interval} A,B {log2} 30 99"),
    "CNVkit call": ("chromosome start end gene log2 cn\n", "{interval} - 0.1 {n}"),
    "CNVkit BED": ("", "{interval} tumor {n}"),
    "PURPLE": (
        "chromosome start end copyNumber bafCount minorAlleleCopyNumber majorAlleleCopyNumber\n",
        "{interval} {n}.002 77 {minor}.001 {major}.001",
    ),
    "Sequenza": ("chromosome start.pos end.pos Bf N.BAF CNt A B\n", "{interval} 0.5 77 {n} 1 1"),
    "FACETS": ("chrom start end seg tcn.em lcn.em\n", "{interval} 7 {n} NA"),
    "ichorCNA": (
        "ID chrom start end num.mark copy.number Corrected_Copy_Number\n",
        "t {interval} 247 2 {n}",
    ),
}


@pytest.fixture(scope="module")
def contacts():
    return ContactMap(np.ones((20, 20)), bins=make_bins(dict.fromkeys(NAMES, LENGTH), 2_000_000))


@pytest.fixture
def load_text(contacts, tmp_path):
    """A function that returns the relative copy number of each chromosome, given a file's text."""

    def write_and_load(text):
        path = tmp_path / "segments.txt"
        path.write_text(text.replace(" ", "\t"))
        return prepare(contacts, "none", path).copy_number.reshape(4, 5).mean(axis=1)

    return write_and_load


def format_table(layout, copy_numbers):
    header, template = LAYOUTS[layout]
    rows = [
        template.format(
            interval=f"{name} 1 {LENGTH}",
            n=n,
            major=n - n // 2,
            minor=n // 2,
            log2=f"{np.log2(n / 2) + 0.001:.4f}",
        )
        for name, n in zip(NAMES, copy_numbers, strict=True)
    ]
    return header + "\n".join(rows) + "\n"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_total_copy_number_is_read_from_each_layout(load_text, layout):
    assert_allclose(load_text(format_table(layout, [2, 3, 1, 2])), [1, 1.5, 0.5, 1], rtol=2e-3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("21 0 10000000 1.5\n", [1, 1.5, 1, 1]),
        ("21 0 5000000 3\n", [1, 1.25, 1, 1]),
        ("23 0 10000000 1\n", [1, 1, 1, 0.5]),
        (format_table("BED", [4, 6, 4, 4]), [1, 1.5, 1, 1]),
        ("chr startpos endpos nMajor nMinor\n21 0 10000000 2 0\n", [1, 1, 1, 1]),
        ("chrom start end log2\n20 0 10000000 0.01\n21 0 10000000 NA\n", [1, 1, 1, 1]),
        (
            LAYOUTS["Battenberg subclones"][0] + "21 0 10000000 2.4 1 1 0.6 2 1 0.4\n",
            [1, 1.2, 1, 1],
        ),
        ("20 0 10000000 3 gain\n21 0 10000000 1 loss\nX 0 10000000 2 gain\n", [1.5, 0.5, 1, 1]),
        ("20 0 10000000 4 gain\n21 0 10000000 2 loss\n", [4 / 3, 2 / 3, 1, 1]),
        ("20,0,10000000,4,gain\n21,0,10000000,2,Loss\n", [4 / 3, 2 / 3, 1, 1]),
        ("20 0 10000000 6 gain AB 9\n21 0 10000000 4 neutral AAAA 9\n", [1.5, 1, 1, 1]),
    ],
)
def test_copy_numbers_are_relative_to_the_baseline(load_text, text, expected):
    assert_allclose(load_text(text), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "chrom start end score\n21 0 100 3\n",
            "no column named copies.* chrom, start, end, score",
        ),
        ("a b c d\n21 0 100 3\n", "no column named chrom"),
        ("21 0 100 2824 0.58\n", "5 columns and no header"),
        ("21 0 100\n", "four columns"),
        ("21 0 100 -0.5\n", "log ratios"),
        ("21 0 1000 3\n21 5 10 1\n", "overlaps the one before"),
        ("II 0 1000 3\n", "No interval"),
        ("21 0 1000 2 loss\n", "not diploid"),
        ("ID chrom start end cn\na 21 0 1000 3\nb 21 0 1000 2\n", "2 samples"),
        (format_table("SEG", [4, 6, 4, 4]), "not log2 ratios"),
    ],
)
def test_ambiguous_or_invalid_table_raises(load_text, text, message):
    with pytest.raises(ValueError, match=message):
        load_text(text)


def test_dataframe_is_read_as_a_file_is(contacts):
    frame = pd.DataFrame(
        {"chr": ["21"], "startpos": [0], "endpos": [LENGTH], "nMajor": [2], "nMinor": [1]}
    )
    assert_allclose(prepare(contacts, "none", frame).copy_number[::5], [1, 1.5, 1, 1])
    with pytest.raises(ValueError, match="no column named copies"):
        prepare(contacts, "none", frame.drop(columns="nMinor"))

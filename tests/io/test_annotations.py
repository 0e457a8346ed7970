"""Genes, loops and tracks: BED, BEDPE, GTF, GFF3, bedGraph and bigWig."""

import gzip

import numpy as np
import pybigtools
import pytest

from genome3d.analysis import read_loci, read_pairs
from genome3d.bins import make_bins
from genome3d.io import read_track

GENES = [["09", 100, 900, "dl"], ["09", 2000, 2500, "a;b"]]
ANNOTATIONS = {
    "GENCODE": [
        ("gene", 101, 900, 'gene_id "G1"; gene_name "dl"; level 2;'),
        ("exon", 101, 200, 'gene_id "G1"; transcript_id "T1"; gene_name "dl";'),
        ("gene", 2001, 2500, 'gene_id "a;b"; transcript_id "";'),
    ],
    "exons only": [
        ("exon", 101, 200, 'gene_id "dl"; transcript_id "T1";'),
        ("exon", 2001, 2500, 'gene_id "a;b"; transcript_id "T2";'),
        ("exon", 801, 900, 'gene_id "dl"; transcript_id "T1";'),
    ],
    "GFF3": [
        ("chromosome", 1, 5000, "ID=09;Name=09"),
        ("gene", 101, 900, "ID=gene:G1;Name=dl"),
        ("mRNA", 101, 800, "ID=T1;Parent=gene:G1;Name=dl-RA"),
        ("ncRNA_gene", 2001, 2500, "ID=G2;Name=a%3Bb"),
    ],
}


@pytest.mark.parametrize("dialect", ANNOTATIONS)
def test_genes_of_an_annotation(tmp_path, dialect):
    lines = [
        f"09\tsrc\t{kind}\t{start}\t{end}\t.\t+\t.\t{attributes}"
        for kind, start, end, attributes in ANNOTATIONS[dialect]
    ]
    path = tmp_path / "genes.txt.gz"
    path.write_bytes(gzip.compress("\r\n".join(["#!a", *lines, "##FASTA", ">09", "ACGT"]).encode()))
    assert read_loci(path).to_numpy().tolist() == GENES
    path.write_text("\n".join([*lines, lines[0].replace("\t+", "")]))
    with pytest.raises(ValueError, match=f"Line {len(lines) + 1} lacks the nine fields"):
        read_loci(path)


@pytest.mark.parametrize("n_more_columns", [0, 40])
def test_numeric_names_of_loci_stay_text(write_file, n_more_columns):
    names = [*map(str, range(70)), "007", "1.10"]
    more = [0.5] * n_more_columns
    loci = read_loci(write_file([("01", 5, 9, name, *more) for name in names]))
    pairs = read_pairs(write_file([("01", 5, 9, "02", 7, 8, name, *more) for name in names]))
    assert list(loci["name"]) == list(pairs["name"]) == names
    assert {*loci["chrom"], *pairs["chrom1"], *pairs["chrom2"]} == {"01", "02"}


def test_columns_of_loci_are_taken_by_name(write_file):
    path = write_file([("Symbol", "chr", "start", "end"), ("dl", "09", 100, 900)])
    assert read_loci(path).to_numpy().tolist() == GENES[:1]
    header = ("chr1", "chr2", "start1", "start2", "end1", "end2")
    path = write_file([header, ("2L", "3R", 100, 500, 200, 600)])
    assert read_pairs(path).to_numpy().tolist() == [["2L", 100, 200, "3R", 500, 600, "."]]


@pytest.mark.parametrize("missing_fields", [("", ""), (), (".", "."), ("1", "")])
def test_track_that_starts_without_values(write_file, missing_fields):
    rows = [
        ("chr1", 10 * k, 10 * k + 10, *((1, k) if k >= 80 else missing_fields)) for k in range(82)
    ]
    path = write_file([("chrom", "start", "end", "weight", "E1", "E2"), *rows])
    track = read_track(f"{path}::E1", make_bins({"chr1": 820}, 10))
    np.testing.assert_array_equal(track, [*[np.nan] * 80, 80, 81])


def test_bigwig_equals_the_mean_over_bases(tmp_path):
    values = np.random.default_rng(0).normal(size=100).astype(np.float32).astype(float)
    values[[3, 50]] = np.nan
    records = [("1", 7 * k, 7 * k + 7, value) for k, value in enumerate(values)]
    path = tmp_path / "track.bw"
    pybigtools.open(str(path), "w").write({"1": 750, "2": 90}, [*records, ("2", 0, 9, 1.0)])
    path = path.rename(tmp_path / "track.dat")
    bins = make_bins({"chr1(pat)": 800, "chr3": 100, "chr1(mat)": 800}, 100)
    means = [*np.nanmean(np.repeat(values, 7).reshape(7, 100), axis=1), np.nan]
    np.testing.assert_allclose(read_track(path, bins), [*means, np.nan, *means], atol=1e-12)
    content = path.read_bytes()
    for size in (20, len(content) // 2):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="damaged or truncated"):
            read_track(path, bins)

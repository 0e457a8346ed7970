"""Contact files in the layouts that other tools write: names, phases and several cells."""

import itertools

import cooler
import numpy as np
import pandas as pd
import pytest

from genome3d import ContactMap
from genome3d.io import (
    NeedsResolution,
    read_contacts,
    read_diploid,
    read_structure,
    stored_cells,
    stored_chromosomes,
    write_contacts,
)
from genome3d.io._maps.text import read_pairs
from genome3d.io._table import TextTable

NUMERIC_NAMES = ["09", "9", "1.10", "1.1", "1e3", "True"]
PAIRS_COLUMNS = "#columns: readID chr1 pos1 chr2 pos2 strand1 strand2"


def get_names(contacts):
    return list(contacts.bins["chrom"].cat.categories)


def get_phases(path):
    """Return the phases of each read, in order of position, if no two reads share a bin."""
    return read_diploid(path, resolution=1000).reads()[1].T.tolist()


def make_reads(suffixes):
    """Return a row of a .pairs file for each of `suffixes`, its last fields."""
    return [
        (".", "chr1", 1000 * index + 7, "chr1", 90_001, "+", "-", *suffix)
        for index, suffix in enumerate(suffixes)
    ]


@pytest.mark.parametrize("first_name", ["chrX", "7"])
@pytest.mark.parametrize("layout", ["pairs", "bg2", "3dg"])
def test_numeric_names_stay_text_after_the_sample(write_file, monkeypatch, layout, first_name):
    monkeypatch.setattr(read_pairs, "_READS_PER_CHUNK", 70)
    names = [first_name, *NUMERIC_NAMES]
    loci = list(itertools.product(names, range(0, 70_000, 1000)))
    if layout == "pairs":
        rows = [(".", name, start + 7, name, 500, "+", "-") for name, start in loci]
        result = read_contacts(write_file(rows), resolution=1000)
    elif layout == "bg2":
        rows = [(name, 0, 1000, name, start, start + 1000, 3) for name, start in loci]
        result = read_contacts(write_file(rows))
    else:
        result = read_structure(write_file([(*locus, 0.5, 1, 2) for locus in loci], "s.3dg"))
    assert result.bins["chrom"].value_counts().to_dict() == dict.fromkeys(names, 70)


def test_numeric_names_stay_text_in_later_blocks_of_the_parser(write_file):
    path = write_file("chrX\t0\t10\ta\n" * 70 + "09\t0\t10\t007\n" * 300_000)
    frame = TextTable(path).read(text_columns=[0, 3])
    assert frame[[0, 3]].drop_duplicates().to_numpy().tolist() == [["chrX", "a"], ["09", "007"]]


@pytest.mark.parametrize("n_bins", [8, 40])
def test_numeric_names_stay_text_in_a_dense_matrix(write_file, n_bins):
    rows = [("09", 1000 * k, 1000 * k + 1000, *(k + np.arange(n_bins))) for k in range(n_bins)]
    assert get_names(read_contacts(write_file(rows))) == ["09"]


def test_ashic_a_is_maternal(tmp_path):
    pixel = np.array([[0, 1], [0, 0]])
    symmetric = pixel + pixel.T
    matrices = {"aa": symmetric, "bb": 2 * symmetric, "xx": 3 * symmetric}
    np.savez(tmp_path / "a.npz", **matrices, ab=4 * pixel, ax=5 * pixel, bx=6 * pixel)
    _, phases, counts = read_diploid(tmp_path / "a.npz").reads()
    expected = {1: [1, 1], 2: [0, 0], 3: [-1, -1], 4: [1, 0], 5: [1, -1], 6: [0, -1]}
    assert dict(zip(counts, phases.T.tolist(), strict=True)) == expected


def test_hicpro_allele_tags(write_file):
    rows = [
        ("r", "chr1", 1000 * index + 7, "+", "chr1", 90_001, "-", 200, "f1", "f2", 42, 42, tag)
        for index, tag in enumerate(["0-0", "1-2", "2-0", "3-1"])
    ]
    assert sorted(get_phases(write_file(rows))) == [[-1, -1], [-1, 0], [0, 1], [1, -1]]
    assert read_contacts(write_file(rows), resolution=1000).counts.sum() == 4
    with pytest.raises(ValueError, match="Line 5: '1-Jan' is not an allele tag"):
        get_phases(write_file([*rows, (*rows[0][:-1], "1-Jan")]))


@pytest.mark.parametrize("names", ["phase1 phase0", "phase2 phase1", "Phase_B Phase_A"])
def test_phase_columns_are_taken_by_name(write_file, names):
    path = write_file([[f"{PAIRS_COLUMNS} {names}"], *make_reads([("0", "1")])])
    assert get_phases(path) == [[1, 0]]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 1, 0, 2)])
def test_imputed_phases_fill_in_the_calls(write_file, order):
    names = " ".join(f"phase_prob{index:02b}" for index in order)
    probabilities = np.array([[0, 0.9, 0, 0.1], [0.25] * 4, [0.4, 0, 0.4, 0.2]])[:, order]
    calls = [(".", "."), ("1", "."), (".", ".")]
    reads = make_reads([(*call, *row) for call, row in zip(calls, probabilities, strict=True)])
    path = write_file([[f"{PAIRS_COLUMNS} phase0 phase1 {names}"], *reads])
    assert sorted(get_phases(path)) == [[-1, 0], [0, 1], [1, -1]]


@pytest.mark.parametrize(
    "header",
    [
        ["#chromosome: chr1 120500", "#chromosome: chr10 5000"],
        *(
            [
                f"#chromsize: {name}{suffix} {size}"
                for suffix in suffixes
                for name, size in [("chr1", 120_500), ("chr10", 5000)]
            ]
            for suffixes in [("_hap1", "_hap2"), (".B6", ".CAST")]
        ),
    ],
)
def test_sizes_from_hickit_and_pairtools_phase(write_file, header):
    lines = [*header, f"{PAIRS_COLUMNS} phase1 phase2"]
    path = write_file([*zip(lines), *make_reads([("0", "1"), (".", "1")])])
    for read in (read_contacts, read_diploid):
        ends = read(path, resolution=1000).bins.groupby("chrom", observed=True)["end"].max()
        assert ends.to_dict() == {"chr1": 120_500, "chr10": 5000}


def test_intervals_of_one_base_are_positions(write_file):
    rows = [
        ("chr1", first, first + 1, "chr1", second, second + 1, count)
        for *ends, count in [(3_110_285, 24_000_093, 1), (3_162_115, 24_978_980, 2)]
        for first, second in itertools.permutations(ends)
    ]
    path = write_file(rows)
    columns = "chrom1,start1,end1,chrom2,start2,end2,count"
    contacts = read_contacts(path, columns=columns, resolution="1Mb")
    assert len(contacts) == 25
    assert contacts.counts.sum() == contacts.counts[3, 24] == 3
    with pytest.raises(NeedsResolution):
        read_contacts(path, columns=columns)


@pytest.mark.parametrize("column", ["cell_id", "Cell", "barcode"])
@pytest.mark.parametrize("last_columns", [("count",), (), ("phase1", "phase2")])
def test_table_of_several_cells(write_file, monkeypatch, column, last_columns):
    monkeypatch.setattr(read_pairs, "_READS_PER_CHUNK", 30)
    read_counts = {"1": 70, "01": 3, "2": 5}
    rows = [
        (cell, "chr1", 1000 * index + 500, "chr1", 90_500, *[1] * len(last_columns))
        for cell, count in read_counts.items()
        for index in range(count)
    ]
    path = write_file([(column, "chrom1", "pos1", "chrom2", "pos2", *last_columns), *rows])

    def count_reads(selector):
        if "phase1" in last_columns:
            return read_diploid(f"{path}{selector}", resolution=1000).phased.sum()
        return read_contacts(f"{path}{selector}", resolution=1000).counts.sum()

    assert {cell: count_reads(f"::/cells/{cell}") for cell in stored_cells(path)} == read_counts
    assert count_reads("::/cells") == 78
    with pytest.raises(ValueError, match=f"column {column} names 3 cells"):
        count_reads("")
    with pytest.raises(ValueError, match="no cell 3"):
        count_reads("::/cells/3")


def test_cooler_object(tmp_path, matrix, bins):
    path = tmp_path / "maps.h5"
    write_contacts(ContactMap(matrix, bins=bins), tmp_path / "first.cool")
    first = cooler.Cooler(str(tmp_path / "first.cool"))
    for group, factor in [("a", 1), ("b", 2)]:
        pixels = first.pixels()[:].assign(count=lambda frame, by=factor: by * frame["count"])
        cooler.create_cooler(f"{path}::/{group}", bins, pixels, mode="a")
    for source in (first, cooler.Cooler(f"{path}::/b")):
        expected = source.matrix(balance=False).fetch("chr2")
        assert np.array_equal(read_contacts(source, region="chr2"), expected)
    assert stored_chromosomes(first) == ["chr1", "chr2"]
    with pytest.raises(TypeError, match="not DataFrame"):
        read_contacts(pd.DataFrame(matrix))

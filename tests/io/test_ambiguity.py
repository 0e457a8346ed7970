"""Ambiguous files are either read correctly or rejected with the parameter to set."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from genome3d.bins import make_bins
from genome3d.io import read_contacts, read_structure, read_track

SIZES = {"1": 7_000_000, "2": 5_000_000}


@pytest.fixture(scope="module")
def reads():
    """400 read pairs with a serial number, a mapping quality, and the fields of both ends."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"serial": range(1, 401), "mapq": rng.integers(20, 61, 400)})
    for side in "12":
        frame[f"chrom{side}"] = rng.choice(list(SIZES), 400)
        bin_start = rng.integers(0, 50, 400) * 100_000
        frame[f"pos{side}"] = bin_start + rng.integers(1, 99_000, 400)
        frame[f"end{side}"] = frame[f"pos{side}"] + 50
        frame[f"strand{side}"] = rng.choice(["+", "-"], 400)
        frame[f"flag{side}"] = rng.choice([0, 16], 400)
    return frame


def format_reads(reads, template, prefix=""):
    prefixed_reads = reads.assign(chrom1=prefix + reads["chrom1"], chrom2=prefix + reads["chrom2"])
    rows = (template.format(**row) for row in prefixed_reads.to_dict("records"))
    return "".join(row.replace(" ", "\t") + "\n" for row in rows)


def count_reads(reads):
    """Return the upper triangle of counts in the 100 kb bins of `SIZES`."""
    first, second = (
        reads[f"pos{side}"] // 100_000 + 70 * (reads[f"chrom{side}"] == "2") for side in "12"
    )
    counts = np.zeros((120, 120))
    np.add.at(counts, (np.minimum(first, second), np.maximum(first, second)), 1)
    return counts


PAIRS = ". {chrom1} {pos1} {chrom2} {pos2} {strand1} {strand2}"
BEDPE = "{chrom1} {pos1} {end1} {chrom2} {pos2} {end2}"


@pytest.mark.parametrize("prefix", ["", "chr"])
@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("", "r{serial} {flag1} {chrom1} {pos1} 0 {flag2} {chrom2} {pos2} 1 {mapq} 60"),
        (
            "",
            "{serial} {flag1} {chrom1} {pos1} {serial} {flag2} {chrom2} {pos2} {serial} {mapq} 60",
        ),
        (
            "",
            "{flag1} {chrom1} {pos1} 0 {flag2} {chrom2} {pos2} 1 "
            "{mapq} 50M ACGT 60 50M ACGT r{serial} r{serial}",
        ),
        ("", "{serial} {chrom1} {pos1} {chrom2} {pos2} {strand1} {strand2} UU {mapq} 60"),
        ("", "{chrom1} {pos1} {chrom2} {pos2} {flag1} {flag2}"),
        ("", BEDPE + " {serial}"),
        ("", BEDPE + " {serial} {mapq} {strand1} {strand2}"),
        ("#chrom1 start1 end1 chrom2 start2 end2 name score", BEDPE + " r{serial} {mapq}"),
        ("chr1 pos1 chr2 pos2 mapq1 mapq2", "{chrom1} {pos1} {chrom2} {pos2} {mapq} {mapq}"),
        ("0 1 2 3", "{chrom1} {pos1} {chrom2} {pos2}"),
    ],
)
def test_lines_without_counts_are_single_read_pairs(write_file, reads, header, template, prefix):
    path = write_file(header.replace(" ", "\t") + "\n" + format_reads(reads, template, prefix))
    report = {}
    contacts = read_contacts(path, resolution="100kb", bins=SIZES, notes=report)
    assert np.array_equal(contacts.counts.toarray(), count_reads(reads))
    assert report["Read"] == "400 read pairs"
    assert "one read pair per line" in report["Format"]


@pytest.mark.parametrize(
    ("header", "template", "message"),
    [
        ("", BEDPE + " {mapq}", "no known layout.*columns"),
        ("", "{chrom1} {pos1} {chrom2} {pos2} {mapq} {mapq}", "no known layout.*columns"),
        (
            "",
            "{chrom1} {pos1} 9{end1} {chrom2} {pos2} 9{end2} r{serial} {mapq}",
            "format='bedpe'` or `format='bedpe-c",
        ),
        ("", "{chrom1} {pos1} {pos1} {chrom2} {pos2} {pos2}", "end where they start"),
        (
            "chr1\tpos1\tchr2\tpos2\tn",
            "{chrom1} {pos1} {chrom2} {pos2} {mapq}",
            "several layouts.*columns",
        ),
    ],
)
def test_ambiguous_column_raises_with_the_option_to_set(
    write_file, reads, header, template, message
):
    path = write_file(header + "\n" + format_reads(reads, template, "chr"))
    with pytest.raises(ValueError, match=message):
        read_contacts(path, resolution="100kb")


def test_format_or_columns_overrides_detection(write_file, reads):
    path = write_file(format_reads(reads, BEDPE + " r{serial} {mapq}"))
    options = {"resolution": "100kb", "bins": SIZES, "repeats": "sum"}
    assert read_contacts(path, format="bedpe", **options).counts.sum() == 400
    for layout_option in (
        {"format": "bedpe-counts"},
        {"columns": "chr1,pos1,-,chr2,pos2,-,-,count"},
    ):
        assert read_contacts(path, **layout_option, **options).counts.sum() == reads["mapq"].sum()
    with pytest.raises(ValueError, match="in its 8 columns"):
        read_contacts(path, format="juicer-counts", **options)


def test_excluded_reads_are_reported(write_file, reads):
    lines = (
        format_reads(reads, PAIRS + " UU")
        + format_reads(reads[:30], PAIRS + " DD").replace("DD", "dd ", 1)
        + ".\t!\t0\t1\t5\t-\t+\tNU"
    )
    table = make_bins(SIZES, 100_000)[::2]
    expected = count_reads(reads)[::2, ::2]
    report = {}
    with pytest.warns(UserWarning, match=f"{400 - expected.sum():.0f} outside the bins"):
        contacts = read_contacts(write_file(lines), bins=table, notes=report)
    assert np.array_equal(contacts.counts.toarray(), expected)
    assert "1 unmapped, 30 duplicates" in report["Read"]


def test_mismatched_chromosome_sizes_raise(write_file, reads):
    path = write_file(format_reads(reads, PAIRS))
    max_positions = np.maximum(
        *(reads[f"pos{side}"] * (reads[f"chrom{side}"] == "1") for side in "12")
    )
    row = np.argmax(max_positions > 4_000_000)
    with pytest.raises(ValueError, match=f"Line {row + 1}: .* {max_positions[row]:,} exceeds"):
        read_contacts(path, resolution="100kb", bins=SIZES | {"1": 4_000_000})
    with pytest.raises(ValueError, match=r"No chromosome.* matches .*NC_1"):
        read_contacts(path, resolution="100kb", bins={"NC_1": 7_000_000})


@pytest.mark.parametrize("bins", [None, SIZES, make_bins(SIZES, 100_000)], ids=type)
def test_region_of_read_pairs_equals_submatrix(write_file, reads, bins, monkeypatch):
    monkeypatch.setattr("genome3d.io._maps.text.read_pairs._READS_PER_CHUNK", 90)
    path = write_file(format_reads(reads.sort_values(["chrom1", "chrom2"]), PAIRS))
    contacts = read_contacts(path, region="chr2:1.05Mb-3Mb,1:0-2Mb", resolution="100kb", bins=bins)
    rows = np.r_[0:20, 80:100]
    assert np.array_equal(contacts.counts.toarray(), count_reads(reads)[np.ix_(rows, rows)])


def test_memory_and_bin_limit_depend_only_on_the_region(write_file, reads, monkeypatch):
    monkeypatch.setattr("genome3d.io._maps.text.read_pairs._READS_PER_CHUNK", 4000)
    peak_bytes = []
    for n_reads in (12_000, 120_000):
        positions = np.random.default_rng(0).integers(1, 10**10, (n_reads, 2))
        lines = "".join(f".\tc\t{a}\tc\t{b}\n" for a, b in positions.tolist())
        path = write_file(f"#chromsize: c {10**10}\n{lines}")
        tracemalloc.start()
        assert len(read_contacts(path, region="c:20Mb-21Mb", resolution=500)) == 2000
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[1] < 1.5 * peak_bytes[0]


@pytest.mark.parametrize("has_raw_matrix", [True, False])
@pytest.mark.parametrize("base", [0, 1])
def test_iced_index_base_is_inferred_from_raw_matrix(
    tmp_path, write_file, matrix, pixels, bins, base, has_raw_matrix
):
    for directory in ("raw", "iced"):
        (tmp_path / directory).mkdir()
    write_file(bins.assign(id=range(1, 13)).values, "raw/s_abs.bed")
    path = write_file([(i + base, j + base, n / 4) for i, j, n in pixels], "iced/s_iced.matrix")
    if has_raw_matrix:
        write_file([(i + 1, j + 1, n) for i, j, n in pixels], "raw/s.matrix")
    else:
        with pytest.raises(ValueError, match="from 0 or from 1"):
            read_contacts(path)
    ids = None if has_raw_matrix else f"{base}-based"
    assert np.array_equal(read_contacts(path, ids=ids), matrix / 4)


def test_ambiguous_index_base_raises_if_it_shifts_positions(write_file):
    with pytest.raises(ValueError, match="from 0 or from 1"):
        read_contacts(write_file([(95, 96, 5), (96, 97, 3)]), resolution="100kb")


def test_default_pandas_header_is_distinguished_from_data(tmp_path, write_file, matrix):
    path = tmp_path / "m.csv"
    expected = 1 + matrix
    for base in (0, 1):
        rows = [(i + base, j + base, expected[i, j]) for i, j in np.argwhere(np.triu(expected))]
        pd.DataFrame(rows).to_csv(path, index=False)
        assert np.array_equal(read_contacts(path), expected)
    assert (
        read_contacts(write_file([(0, 1, 2), (0, 2, 7), (1, 2, 4), (2, 3, 1)])).counts.sum() == 14
    )
    with pytest.raises(ValueError, match="a header or a count"):
        read_contacts(write_file([(0, 1, 2), *rows]))
    coords = matrix[:, 1:4] / 8
    pd.DataFrame(coords).to_csv(path, index=False)
    assert np.array_equal(read_structure(path), coords)


@pytest.mark.parametrize("labels", [("row number", "chr10"), ("row number", "10"), ("10",)])
def test_topdom_interval_columns_define_bins(write_file, matrix, labels):
    rows = []
    for index, counts in enumerate(matrix):
        label_fields = [index + 1 if label == "row number" else label for label in labels]
        rows.append([*label_fields, index * 40_000, (index + 1) * 40_000, *counts])
    contacts = read_contacts(write_file(rows))
    assert np.array_equal(contacts, matrix)
    assert contacts.bins.iloc[1].tolist() == [labels[-1], 40_000, 80_000]


def test_transposed_triplets_raise(write_file, pixels):
    with pytest.raises(ValueError, match="as three columns"):
        read_contacts(write_file(np.transpose(pixels)))


@pytest.mark.parametrize("first_line", ["chr1\tabc", "chr1", "chr1\t7Mb", "chrX\t", "chr1 many"])
def test_invalid_first_size_is_reported_by_line(write_file, reads, first_line):
    sizes = write_file(f"{first_line}\nchr2\t5000000\nchr3\t400\n", "chrom.sizes")
    with pytest.raises(ValueError, match="sizes: Line 1: "):
        read_contacts(write_file(format_reads(reads, PAIRS)), resolution="1Mb", bins=sizes)


@pytest.mark.parametrize("first_line", [".\t1\tx\t1\ty\t+\t-", ".\t1", ".\t1\t5\t1\t\t+\t-"])
@pytest.mark.parametrize("header", ["## pairs format v1.0", "id\tchr1\tpos1\tchr2\tpos2\ta\tb"])
def test_invalid_first_read_is_reported_by_line(write_file, reads, header, first_line):
    with pytest.raises(ValueError, match="Line 2: "):
        read_contacts(
            write_file(f"{header}\n{first_line}\n{format_reads(reads, PAIRS)}"), resolution="1Mb"
        )


def test_line_after_pairs_header_is_parsed_as_data(write_file, reads):
    path = write_file(
        f"#columns: readID chr1 pos1 chr2 pos2\nbroken line\n{format_reads(reads, PAIRS)}"
    )
    with pytest.raises(ValueError, match="Line 2: "):
        read_contacts(path, resolution="1Mb")


def test_lines_without_a_pair_are_reported(write_file, reads):
    path = write_file(format_reads(reads, PAIRS) + "# joined\nread401\n")
    report = {}
    read_contacts(path, resolution="1Mb", notes=report)
    assert report["Read"] == "400 read pairs; excluded 2 empty or comment lines"


def test_values_do_not_override_column_names(write_file, pixels):
    with pytest.raises(ValueError, match="no known layout"):
        read_contacts(write_file([("count", "a", "b"), *((n, i, j) for i, j, n in pixels)]))


def test_bias_file_is_aligned_before_region_selection(write_file, reads, pixels):
    bias_path = write_file([[k + 1] for k in range(120)], "bias.txt")
    options = {"resolution": "100kb", "bins": SIZES, "balance": bias_path, "region": "2:0-200kb"}
    assert read_contacts(write_file(format_reads(reads, PAIRS)), **options).bias.tolist() == [
        71,
        72,
    ]
    dump = write_file([(i * 100_000, j * 100_000, n) for i, j, n in pixels])
    options["bins"] = {"1": 5, "2": 12_000_000}
    assert read_contacts(dump, **options | {"region": "2:100kb-300kb"}).bias.tolist() == [2, 3]


def test_fasta_index_provides_chromosome_sizes(write_file, reads):
    index = write_file(
        [("1", 7_000_000, 3, 60, 61), ("2", 5_000_000, 7_116_673, 60, 61)], "g.fa.fai"
    )
    contacts = read_contacts(write_file(format_reads(reads, PAIRS)), resolution="100kb", bins=index)
    assert np.array_equal(contacts.counts.toarray(), count_reads(reads))


def test_ambiguous_point_in_position_raises(write_file, bins):
    rows = [("chr1", "0", "100.000", 1, 2, 3), ("chr1", "100.000", "200.000", 4, 5, 6)]
    for read_file, n_columns in (
        (lambda path: read_contacts(write_file([(0, 1, 5)]), bins=path), 3),
        (lambda path: read_track(path, bins), 4),
        (read_structure, 6),
    ):
        with pytest.raises(ValueError, match=r"the point in 100\.000 may mark"):
            read_file(write_file([row[:n_columns] for row in rows], "other.tsv"))


def test_track_with_several_columns_requires_a_selector(write_file, bins):
    path = write_file([("chrom", "start", "end", "weight", "E1"), ("chr1", 0, 10_000, 0.01, -2.5)])
    with pytest.raises(ValueError, match="::weight or ::E1"):
        read_track(path, bins)
    assert read_track(f"{path}::E1", bins)[0] == read_track(f"{path}::5", bins)[0] == -2.5


def test_hickit_structure_with_a_feature_column(write_file):
    rows = [("1a", k * 20_000, k + 0.5, -1.25, 2.5, 0.03) for k in range(3, 9)]
    structure = read_structure(write_file([("#chromosome: 1a 249250621",), *rows], "cell.3dg"))
    assert structure.coords[structure.placed].tolist() == [list(row[2:5]) for row in rows]
    assert structure.bins[structure.placed].iloc[0].tolist() == ["1a", 60_000, 80_000]

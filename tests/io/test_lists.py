"""Lists of pairs: their layouts, numbering, triangles and limits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genome3d.io import read_contacts

PIXEL_LAYOUTS = {
    "bg2": "{chrom1} {start1} {end1} {chrom2} {start2} {end2} {count}",
    "bg2 from 1": "{chrom1} {first_base1} {end1} {chrom2} {first_base2} {end2} {count}",
    "bedpe": "{chrom1} {start1} {end1} {chrom2} {start2} {end2} . {count} + -",
    "fithic": "{chrom1} {mid1} {chrom2} {mid2} {count}",
    "juicer with score": "0 {chrom1} {start1} 0 0 {chrom2} {start2} 1 {count}",
}
READ_LAYOUTS = {
    "4dn": "read#1 {chrom1} {end1} {chrom2} {first_base2} + -",
    "four columns": "{chrom1} {first_base1} {chrom2} {end2}",
    "strands": "{chrom1} {mid1} + {chrom2} {mid2} -",
    "flags": "{chrom1} {mid1} 16 {chrom2} {mid2} 0",
    "hicpro": "read {chrom1} {mid1} + {chrom2} {mid2} - 300 frag_1 frag_2 42 42",
    "juicer": "0 {chrom1} {mid1} 0 16 {chrom2} {mid2} 1",
    "bedpe": "{chrom1} {read_start1} {mid1} {chrom2} {mid2} {end2} read 60 + -",
}


def format_pixels(template, pixels, bins, prefix="chr"):
    """Return the fields of one line for each pixel."""

    def make_fields(side, bin_index):
        chrom, start, end = bins.iloc[bin_index]
        return {
            f"chrom{side}": chrom.replace("chr", prefix),
            f"start{side}": start,
            f"first_base{side}": start + 1,
            f"read_start{side}": start + 4_850,
            f"mid{side}": start + 5_000,
            f"end{side}": end,
        }

    return [
        template.format(**make_fields(1, i), **make_fields(2, j), count=count).split()
        for i, j, count in pixels
    ]


@pytest.mark.parametrize("prefix", ["chr", ""])
@pytest.mark.parametrize("layout", PIXEL_LAYOUTS)
def test_pixel_layouts_are_detected(write_file, matrix, pixels, bins, layout, prefix):
    path = write_file(format_pixels(PIXEL_LAYOUTS[layout], pixels, bins, prefix))
    assert np.array_equal(read_contacts(path, bins=bins), matrix)
    sizes = write_file([("chr1", 70_000), ("chr2", 50_000)], "chrom.sizes")
    assert np.array_equal(read_contacts(path, bins=sizes), matrix)
    without_bins = read_contacts(path)
    assert np.array_equal(without_bins, matrix[:-1, :-1])
    assert without_bins.bins["start"].tolist() == bins["start"][:-1].tolist()


@pytest.mark.parametrize("prefix", ["chr", ""])
@pytest.mark.parametrize("layout", READ_LAYOUTS)
def test_read_pairs_are_summed(write_file, matrix, pixels, bins, layout, prefix, monkeypatch):
    monkeypatch.setattr("genome3d.io._maps.text.read_pairs._READS_PER_CHUNK", 40)
    reads = [(*pair, 1) for i, j, n in pixels for pair in [(i, j), (j, i), (i, j)][: n % 4]]
    path = write_file(format_pixels(READ_LAYOUTS[layout], reads, bins, prefix))
    assert np.array_equal(read_contacts(path, bins=bins), matrix % 4)
    assert np.array_equal(read_contacts(path, resolution="10kb"), (matrix % 4)[:-1, :-1])


def test_unmapped_and_duplicate_reads_are_excluded(write_file):
    path = write_file(
        "## pairs format v1.0\n#chromsize: chr1 300\n"
        "#columns: readID chrom1 pos1 chrom2 pos2 strand1 strand2 pair_type\n"
        "a\tchr1\t100\tchr1\t101\t+\t-\tUU\nb\t!\t0\tchr1\t5\t-\t+\tNU\n"
        "c\tchr1\t100\tchr1\t101\t+\t-\tDD\n"
    )
    assert read_contacts(path, resolution=100).counts.toarray().tolist() == [
        [0, 1, 0],
        [0, 0, 0],
        [0, 0, 0],
    ]


def test_header_defines_column_order(write_file, matrix, pixels, bins):
    rows = format_pixels("{count} {start2} {chrom2} note {chrom1} {start1}", pixels, bins)
    path = write_file([("Count", "pos2", "chr2", "note", "chr1", "pos1"), *rows])
    assert np.array_equal(read_contacts(path, bins=bins), matrix)


def test_variable_bins_are_preserved(write_file):
    rows = [("c", 0, 70, "c", 70, 100, 4), ("c", 70, 100, "c", 100, 333, 2)]
    contacts = read_contacts(write_file(rows))
    assert contacts.bins["end"].tolist() == [70, 100, 333]
    assert contacts.counts[1, 2] == 2


@pytest.mark.parametrize("index_base", [0, 1, 251])
def test_bin_table_preserves_empty_bins(write_file, matrix, pixels, bins, index_base):
    table = write_file(bins.assign(id=np.arange(12) + index_base).values, "bins.bed")
    contacts = read_contacts(
        write_file([(i + index_base, j + index_base, n) for i, j, n in pixels]), bins=table
    )
    assert np.array_equal(contacts, matrix)
    assert contacts.bins.values.tolist() == bins.values.tolist()


def test_ambiguous_numbering_names_the_option(write_file, matrix, pixels, bins):
    path = write_file(pixels)
    with pytest.raises(ValueError, match=r"ids=.0-based"):
        read_contacts(path, bins=bins)
    assert np.array_equal(read_contacts(path, bins=bins, ids="0-based"), matrix)


@pytest.mark.parametrize("index_base", [0, 1])
def test_index_base_is_inferred_from_the_id_range(write_file, bins, index_base):
    path = write_file([(index_base, index_base + 1, 7), (index_base + 3, index_base + 11, 2)])
    table = write_file(bins.assign(id=range(1, 13)).values, "bins.bed")
    for bins_option in (None, bins, table):
        counts = read_contacts(path, bins=bins_option).counts
        assert (counts.shape, counts[0, 1], counts[3, 11]) == ((12, 12), 7, 2)


@pytest.mark.parametrize("offset", [0, 1, 12_500])
def test_bins_of_base_pair_ids_start_at_zero(write_file, matrix, pixels, offset):
    path = write_file([(i * 25_000 + offset, j * 25_000 + offset, n) for i, j, n in pixels])
    contacts = read_contacts(path)
    assert np.array_equal(contacts, matrix[:-1, :-1])
    assert contacts.bins["end"][0] == 25_000
    assert np.array_equal(read_contacts(path, bins={"chr5": 290_000}), matrix)
    submap = read_contacts(path, region="chr5:50kb-150kb", resolution="50kb")
    assert submap.bins.values.tolist() == [["chr5", 50_000, 100_000], ["chr5", 100_000, 150_000]]
    assert submap.counts[0, 1] == matrix[2:4, 4:6].sum()


def test_off_grid_position_is_reported_by_line(write_file):
    rows = [(k * 10_000, (k + 1) * 10_000, 5) for k in range(30)]
    with pytest.raises(ValueError, match="Line 1: 1 is off the grid of 10,000"):
        read_contacts(write_file([(0, 1, 7), *rows]))
    with pytest.raises(ValueError, match="Line 31: 123500 is off the grid"):
        read_contacts(write_file([*rows, (0, 123_500, 2)]))


@pytest.mark.parametrize("first_column", ["empty", "row numbers"])
def test_empty_or_index_column_is_skipped(write_file, matrix, pixels, first_column):
    rows = [("" if first_column == "empty" else k, *pixel) for k, pixel in enumerate(pixels)]
    path = write_file([("", "a", "b", "c"), *rows], sep=",")
    assert np.array_equal(read_contacts(path, ids="0-based"), matrix[:-1, :-1])


def test_resolution_converts_bin_numbers_to_positions(write_file):
    contacts = read_contacts(write_file([(1, 2, 5), (2, 3, 4)], "chr7.txt"), resolution="1Mb")
    assert contacts.bins.iloc[-1].tolist() == ["chr7", 2_000_000, 3_000_000]


@given(
    st.lists(st.sampled_from(["upper", "lower", "both"]), min_size=21, max_size=21), st.randoms()
)
def test_result_is_invariant_to_orientation_and_order(tmp_path_factory, sides, random):
    expected = np.zeros((6, 6))
    rows = []
    for (i, j), side in zip(np.argwhere(np.tri(6).T), sides, strict=True):
        expected[i, j] = expected[j, i] = random.randint(1, 9)
        rows += {"upper": {(i, j)}, "lower": {(j, i)}, "both": {(i, j), (j, i)}}[side]
    random.shuffle(rows)
    path = tmp_path_factory.mktemp("list") / "map.txt"
    path.write_text("".join(f"{i} {j} {expected[i, j]}\n" for i, j in rows))
    assert np.array_equal(read_contacts(path), expected)


def test_both_triangles_are_not_doubled_by_a_coarser_table(write_file, matrix, pixels, bins):
    both_triangles = {*pixels, *((j, i, n) for i, j, n in pixels)}
    coarse_bins = bins.iloc[[0, 7]].assign(end=[70_000, 50_000])
    contacts = read_contacts(
        write_file(format_pixels(PIXEL_LAYOUTS["bg2"], both_triangles, bins)), bins=coarse_bins
    )
    assert contacts.counts[0, 0] == np.triu(matrix[:7, :7]).sum()


def test_repeated_pairs_are_deduplicated_or_summed(write_file):
    rows = [(0, 1, 4), (1, 2, 6), (0, 2, 1)]
    with pytest.warns(UserWarning, match="counts once"):
        assert read_contacts(write_file(rows * 2)).counts.sum() == 11
    assert read_contacts(write_file(rows * 2), repeats="sum").counts.sum() == 22
    with pytest.warns(UserWarning, match="summed"):
        assert read_contacts(write_file([*rows, (0, 1, 3)])).counts[0, 1] == 7
    assert read_contacts(write_file([(0, 1, 1), (0, 1, 1), (1, 0, 1), (1, 2, 1)])).counts[0, 1] == 3


def test_bins_listed_only_with_nan_are_masked(write_file):
    contacts = read_contacts(write_file([(0, 1, 2.5), (0, 2, "NaN"), (1, 3, 0.5), (2, 2, "NaN")]))
    assert contacts.mask.tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([(1, 2, 5), (2, 4, 1)], {"bins": {"c": 30}, "resolution": 10}, "Line 2: 4 lies outside"),
        ([(0, 1, 5), (1, 0, 3)], {}, "not symmetric"),
        ([(1, 2, 5), (2, 3, 1), (3, 4, 1), (3, 10**9, 1)], {}, "limit of 5,000,000"),
        ([(0, 1000, 5), (1000, 10**12, 1)], {}, "limit of 5,000,000"),
        ([("c", 0, 100, "c", 10**11, 10**11 + 100, 1)], {}, "limit of 5,000,000"),
        ([(0, 1, 5), (1, 10**30, 1)], {}, "Line 2: .* above the limit"),
        ([("c", 0, 100, "c", 300, 400, 1)], {"bins": {"c": 200}}, "Line 1: c:300 lies outside"),
        ([(1234567, 2345671, 1), (1234999, 7654321, 1)], {}, "`resolution`"),
        ([(1, 2, 5), (1, 3, 4), (2, 3, 9)], {}, "format=.triplets.` or `format=.dense"),
        ([(0, 1, 5), (1, 2, 3)], {"balance": "KR"}, "it has none"),
        ([(0, 1, 5), (1, 2, 3)], {"region": "chr1:1Mb-2Mb"}, "no genomic positions"),
    ],
)
def test_invalid_list_raises(write_file, rows, options, message):
    with pytest.raises(ValueError, match=message):
        read_contacts(write_file(rows), **options)


def test_finer_bin_table_raises(write_file, bins):
    with pytest.raises(ValueError, match="20,000 wide"):
        read_contacts(write_file([("chr1", 0, 20_000, "chr1", 20_000, 40_000, 3)]), bins=bins)


@pytest.mark.parametrize("header", ["", "chrom\tstart\tend\tvalue\n"])
@pytest.mark.parametrize("template", ["chr{}\t{}\t{}\t{}\n", "chr{}\t{:,}\t{:,}\t{}\n"])
def test_bin_table_or_track_is_not_detected_as_a_map(write_file, header, template):
    rows = (template.format(c, k * 1000, k * 1000 + 1000, k + 1) for c in "AB" for k in range(9))
    path = write_file(header + "".join(rows))
    with pytest.raises(ValueError, match="as in a bin table or a bedGraph"):
        read_contacts(path)
    assert read_contacts(path, format="sparse").counts.sum() == 90

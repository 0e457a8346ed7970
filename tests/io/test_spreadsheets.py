"""Files as people, Windows and spreadsheets save them."""

import gzip

import numpy as np
import pandas as pd
import pytest

from genome3d.io import read_contacts, read_structure, read_track

TEXT_VARIANTS = {
    "commas": lambda text: text.replace("\t", ","),
    "commas and spaces": lambda text: text.replace("\t", ", "),
    "semicolons, decimal commas": lambda text: text.replace("\t", ";").replace(".", ","),
    "aligned": lambda text: "  " + text.replace("\t", "   ").replace("\n", " \n  "),
    "tabs and spaces": lambda text: "".join(r.replace("\t", " ", 1) for r in text.splitlines(True)),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "classic mac": lambda text: text.replace("\n", "\r"),
    "title": lambda text: "Contacts of run 2, filtered\n\n" + text,
    "open quote in the title": lambda text: '"Contacts\n' + text,
    "comments": lambda text: "# first\n" + text.replace("\n", "\n# later\n", 1),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n", 3) + "\n\n",
    "empty cells below": lambda text: text.replace("\t", ",") + ",,\n,,\n",
    "trailing separator": lambda text: text.replace("\n", "\t\n"),
    "quoted": lambda text: '"' + text.replace("\t", '","').replace("\n", '"\n"')[:-1],
}


@pytest.mark.parametrize("layout", ["triplets", "bg2", "matrix"])
@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_text_variants_give_the_same_map(write_file, matrix, pixels, bins, variant, layout):
    rows = {
        "triplets": [(i, j, n / 4) for i, j, n in pixels],
        "bg2": [(*bins.iloc[i], *bins.iloc[j], n / 4) for i, j, n in pixels],
        "matrix": matrix / 4,
    }[layout]
    path = write_file(TEXT_VARIANTS[variant](write_file(rows).read_text()))
    assert np.array_equal(read_contacts(path, bins=bins, ids="0-based"), matrix / 4)


def test_repeated_header_is_skipped(write_file):
    path = write_file("bin1,bin2,count\n0,1,5\nbin1,bin2,count\n1,2,3\n")
    assert read_contacts(path).counts.sum() == 8


def test_thousands_separators_are_parsed(write_file):
    path = write_file('0,"25,000","1,200"\n"25,000","50,000",3\n')
    assert read_contacts(path).counts.toarray().tolist() == [[0, 1200, 0], [0, 0, 3], [0, 0, 0]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2\t3\tmany", "'many' is not a number"),
        ("#DIV/0!\t3\t1", "'#DIV/0!' is not a number"),
        ("2\t3", "a value is missing"),
        ("2\t3\t-1", "negative"),
        ("2\t3\tinf", "infinite"),
        ("2.5\t3\t1", "not a bin number"),
        ("2\t3\t1,769", "decimals or thousands"),
        ("2\t3\t1.769", "decimals or thousands"),
    ],
)
@pytest.mark.parametrize("row", [0, 70])
def test_invalid_value_is_reported_by_line(write_file, line, message, row):
    rows = [f"{k}\t{k + 1}\t5" for k in range(4, 80)]
    rows.insert(row, line)
    with pytest.raises(ValueError, match=f"map.txt: Line {row + 4}: .*{message}"):
        read_contacts(write_file("A title\nbin1\tbin2\tcount\n\n" + "\n".join(rows)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no data"),
        (b"bin1 bin2 count\n", "no rows of numbers"),
        ("0 1 5\n1 2 3\n".encode("utf-16"), "UTF-8"),
        (gzip.compress(b"0 1 5\n1 2 3\n" * 99, mtime=0)[:-12], "truncated"),
        (b"0 1 5\n" * 99 + b"1 2 3 4\n", "Line 100 has 4 fields"),
    ],
)
def test_unreadable_file_raises(tmp_path, content, message):
    (tmp_path / "map").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_contacts(tmp_path / "map")


def test_track_is_averaged_by_overlap(write_file, bins):
    path = write_file(
        'track type=bedGraph name="a b"\n1\t0\t2500\t8\n1\t2500\t15000\t-4\n'
        "2\t10000\t10010\t3\n2\t20000\t30000\tnan\n9\t0\t10000\t1\n"
    )
    expected = np.full(12, np.nan)
    expected[[0, 1, 8]] = [-1, -4, 3]
    np.testing.assert_allclose(read_track(path, bins), expected)
    with pytest.raises(ValueError, match="lie on chr1, chr2"):
        read_track(write_file("chr9\t0\t10\t1\n"), bins)


def test_spreadsheet_totals_are_dropped(tmp_path):
    beads = "chrom,start,end,x,y,z\nchr1,0,10,1,2,3\nchr1,10,20,4,5,6\nTotal,10,30,5,7,9\n"
    (tmp_path / "s.tsv").write_text(beads)
    assert read_structure(tmp_path / "s.tsv").coords.tolist() == [[1, 2, 3], [4, 5, 6]]
    counts = 1 + np.add.outer(np.arange(6), np.arange(6))
    labels = list("abcdef")
    pivot = pd.DataFrame(counts, labels, labels).assign(Total=counts.sum(axis=1))
    pivot.loc["Grand Total"] = pivot.sum()
    pivot.to_csv(tmp_path / "m.csv")
    np.testing.assert_array_equal(read_contacts(tmp_path / "m.csv"), counts)


def test_blank_row_in_a_table_that_ends_in_text(write_file):
    path = write_file("chrom,start,end,x,y,z,label\nc,0,9,1,2,3,a\n ,\nc,9,18,4,5,6,b\n", "s.tsv")
    assert read_structure(path).coords.tolist() == [[1, 2, 3], [4, 5, 6]]

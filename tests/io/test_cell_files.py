"""Phased pairs, .con, .ncc, PASTIS's matrices and .scool, read and fitted."""

import gzip
from pathlib import Path

import cooler
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import io, sparse

from genome3d.bins import make_bins
from genome3d.cli import main
from genome3d.datasets import (
    make_genome,
    make_globule,
    simulate_cell,
    simulate_counts,
    simulate_phasing,
)
from genome3d.io import read_contacts, read_diploid, read_structure, stored_cells, write_contacts
from genome3d.metrics import procrustes_error

READS = [
    ("chr1", 10, "0", "chr1", 2500, "0"),
    ("chr1", 1500, ".", "chr2", 700, "1"),
    ("chr2", 1200, "1", "chr1", 1000, "0"),
    ("chr1", 2100, ".", "chr2", 1999, "."),
    ("chr1", 2200, ".", "chr2", 1001, "."),
]
# Bins, phases and count.
EXPECTED = {(0, 2, 0, 0, 1), (1, 3, -1, 1, 1), (0, 4, 0, 1, 1), (2, 4, -1, -1, 2)}
HEADER = "## pairs format v1.0\n#columns: readID chr1 pos1 chr2 pos2 strand1 strand2 "
PAIR_TEMPLATE = ".\t{0}\t{1}\t{3}\t{4}\t+\t-\t"


def collect_reads(contacts):
    return set(map(tuple, np.vstack(contacts.reads()).T.tolist()))


def write_reads(path, line, header=""):
    path.write_text(header + "".join(line.format(*read) + "\n" for read in READS))
    return path


@pytest.mark.parametrize(
    ("line", "header"),
    [
        (PAIR_TEMPLATE + "{2}\t{5}", HEADER + "phase0 phase1\n"),
        (PAIR_TEMPLATE + "UU\t{2}\t{5}", HEADER + "pair_type phase1 phase2\n"),
        (PAIR_TEMPLATE + "{2}\t{5}", ""),
        ("{0};{1};{2};{3};{4};{5}", "My cell\nChr1;Pos1;Phase1;Chr2;Pos2;Phase2\n"),
        ("{0},{1},{2}\t{3},{4},{5}", ""),
        ('"{0},{1},{2}","{3},{4},{5}"', "\n"),
    ],
)
def test_phased_lists_are_read_in_all_layouts(tmp_path, line, header):
    path = write_reads(tmp_path / "cell.txt", line, header)
    contacts = read_diploid(path, resolution=1000)
    assert collect_reads(contacts) == EXPECTED
    assert (read_contacts(path, resolution=1000).counts != contacts.pooled().counts).nnz == 0
    assert collect_reads(read_diploid(path, resolution=1000, region="chr1")) == {(0, 2, 0, 0, 1)}


def test_only_confident_imputed_phases_are_used(tmp_path):
    probabilities = [
        "0.9 0 0 0.1",
        "0 0.5 0 0.5",
        "0.1 0.1 0.8 0",
        "0.5 0 0 0.5",
        "0.25 0.25 0.25 0.25",
    ]
    lines = [
        PAIR_TEMPLATE.format(*read) + fields.replace(" ", "\t")
        for read, fields in zip(READS, probabilities, strict=True)
    ]
    names = "phase_prob00 phase_prob01 phase_prob10 phase_prob11\n"
    path = tmp_path / "impute.pairs.gz"
    path.write_bytes(gzip.compress((HEADER + names + "\n".join(lines)).encode()))
    assert collect_reads(read_diploid(path, resolution=1000)) == EXPECTED


def test_invalid_phase_error_has_the_line_number(tmp_path):
    path = write_reads(tmp_path / "cell.con", "{0},{1},{2}\t{3},{4},{5}")
    path.write_text(path.read_text().replace("1200,1", "1200,2"))
    with pytest.raises(ValueError, match=r"cell.con: Line 3: the phase '2'"):
        read_diploid(path, resolution=1000)


@pytest.mark.parametrize(
    "groups", [["7", "8", "8", "9", "10"], ["1.1", "2.1", "0.1", "1.1", "1.1"]]
)
def test_ncc_excludes_ambiguous_reads(tmp_path, groups):
    line = "{0} {1} {1} 1 9 + {3} {4} {4} 1 9 - {6} 55 0\n"
    text = "".join(line.format(*read, group) for read, group in zip(READS, groups, strict=True))
    path = tmp_path / "cell.ncc"
    path.write_text(text)
    read_report = {}
    counts = read_contacts(path, resolution=1000, notes=read_report).counts.todok()
    assert dict(counts) == {(0, 2): 1, (2, 4): 2}
    assert "2 ambiguous" in read_report["Read"]


@pytest.mark.parametrize("extension", [".npy", ".npz", ".mtx", ".txt", ".matrix"])
def test_three_matrices_are_read_in_any_order(tmp_path, extension):
    reads = simulate_phasing(simulate_counts(make_genome([8, 4, 8, 4], resolution=1000)), 0.5)
    paths = [tmp_path / f"{name}{extension}" for name in ("partial", "phased", "ambiguous")]
    for path in paths:
        matrix = getattr(reads, path.stem).tocoo()
        save, content = {
            ".npy": (np.save, matrix.toarray()),
            ".npz": (sparse.save_npz, matrix),
            ".mtx": (io.mmwrite, matrix),
            ".txt": (np.savetxt, matrix.toarray()),
            ".matrix": (np.savetxt, np.column_stack([matrix.row + 1, matrix.col + 1, matrix.data])),
        }[extension]
        save(path, content)
    assert collect_reads(read_diploid(paths, bins=reads.bins)) == collect_reads(reads)
    region = read_diploid(paths, bins=reads.bins, region="chr2", resolution=2000)
    assert len(region) == 2
    assert region.pooled().counts.sum() == reads.pooled().counts[8:, 8:].sum()
    with pytest.raises(ValueError, match="second partial matrix"):
        read_diploid([*paths, paths[0]], bins=reads.bins)


def test_public_dip_c_file_is_read_with_phases(data):
    cell = read_diploid(data / "cells/tan2018_gm12878_11_raw_chr21_22.pairs.gz", resolution="5Mb")
    totals = [matrix.sum() for matrix in (cell.ambiguous, cell.partial, cell.phased)]
    assert totals == [27_463, 6035, 351]


def run_failing_fit(*arguments):
    result = CliRunner().invoke(main, ["fit", *arguments], catch_exceptions=False)
    assert result.exit_code != 0
    return result.output


def test_every_cell_of_a_scool_is_fitted(run):
    truths = {f"cell {seed}": make_globule(300, random_state=seed) for seed in (4, 5)}
    pixels = {}
    for name, truth in truths.items():
        counts = simulate_cell(truth, 3000, reach=2, noise=0).counts.tocoo()
        pixels[name] = pd.DataFrame(
            {"bin1_id": counts.row, "bin2_id": counts.col, "count": counts.data}
        )
    cooler.create_scool("cells.scool", truth.bins, pixels, ordered=True)
    assert stored_cells("cells.scool") == list(truths)
    summary = run("fit", "cells.scool", "--method", "cell", "--starts", 2, "-o", "out")
    assert "enough" in summary["Depth"]
    for name, truth in truths.items():
        structure = read_structure(f"out/{name.replace(' ', '_')}.tsv")
        assert procrustes_error(truth, structure) < 0.2
        assert "precision" in structure.tracks
    assert "names a directory" in run_failing_fit(
        "cells.scool", "--method", "cell", "-o", "out.tsv"
    )


def test_every_cell_of_a_table_is_fitted(run):
    truths = {name: make_globule(100, random_state=int(name)) for name in ("04", "5")}
    lines = ["cell_id chrom1 pos1 chrom2 pos2 count"]
    for name, truth in truths.items():
        pixels = simulate_cell(truth, 1500, reach=2, noise=0).counts.tocoo()
        lines += [
            f"{name} chr1 {1000 * row} chr1 {1000 * column} {count}"
            for row, column, count in zip(pixels.row, pixels.col, pixels.data, strict=True)
        ]
    Path("cells.txt").write_text("\n".join(lines))
    run("fit", "cells.txt", "--method", "cell", "-o", "out")
    for name, truth in truths.items():
        assert procrustes_error(truth.coords, read_structure(f"out/{name}.tsv").coords) < 0.2
    assert "cell_id names 2 cells" in run_failing_fit("cells.txt", "-o", "out.tsv")


def test_summary_of_a_low_depth_cell_suggests_a_resolution(run):
    write_contacts(simulate_cell(make_globule(300), 100), "cell.cool")
    summary = run("fit", "cell.cool", "--method", "cell", "-o", "cell.tsv")
    assert summary["Depth"].endswith("--resolution 50kb")
    assert summary["Beads"].startswith("300 ")


@pytest.mark.parametrize("flags", [[], ["--diploid"]])
def test_phased_cell_is_written_with_dip_c_homolog_names(run, flags):
    write_reads(Path("cell.con"), "{0},{1},{2}\t{3},{4},{5}")
    run("fit", "cell.con", "--method", "cell", *flags, "-r", 500, "-o", "cell.3dg")
    beads = [line.split("\t") for line in Path("cell.3dg").read_text().splitlines()]
    assert {bead[0] for bead in beads} == {"chr1(pat)", "chr1(mat)", "chr2(pat)", "chr2(mat)"}
    assert all(len(bead) == 5 and bead[1].isdigit() for bead in beads)


def test_three_matrices_give_one_fit_with_comparable_homologs(run):
    truth = make_genome([40, 40])
    reads = simulate_phasing(simulate_counts(truth, counts_per_bin=20_000))
    for name in ("ambiguous", "partial", "phased"):
        np.save(name, getattr(reads, name).toarray())
    make_bins({"chr7": 400_000}, 10_000).to_csv("lengths.bed", sep="\t", header=False, index=False)
    inputs = "ambiguous.npy", "partial.npy", "phased.npy", "--diploid", "--bins", "lengths.bed"
    run("fit", *inputs, "-o", "both.model")
    assert procrustes_error(truth, read_structure("both.model")) < 0.05
    error = float(run("compare", "both.model", "--homologs")["Procrustes error"])
    assert error == pytest.approx(procrustes_error(*np.split(truth.coords, 2)), abs=0.03)
    assert "--bootstrap does not apply" in run_failing_fit(
        *inputs, "--bootstrap", "3", "-o", "x.tsv"
    )
    assert "does not apply" in run_failing_fit(*inputs, "--method", "mds2", "-o", "x.tsv")
    assert "No read has a phased end" in run_failing_fit(
        "ambiguous.npy", "--diploid", "-o", "x.tsv"
    )
    write_contacts(reads.pooled(), "pooled.cool")
    assert "No read has a phased end" in run_failing_fit("pooled.cool", "--diploid", "-o", "x.tsv")


def test_malformed_first_contact_is_not_parsed_as_a_title(tmp_path):
    path = write_reads(tmp_path / "cell.con", "{0},{1},{2}\t{3},{4},{5}")
    lines = path.read_text()
    expected = read_contacts(path, resolution=500)
    path.write_text("Cell 7, from Dip-C\n" + lines)
    assert (read_contacts(path, resolution=500).counts != expected.counts).nnz == 0
    path.write_text("chr1,100,0\tcut off in the middle\n" + lines)
    with pytest.raises(ValueError, match="Line 1 is a contact with a malformed end"):
        read_contacts(path, resolution=500)

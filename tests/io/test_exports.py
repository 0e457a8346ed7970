"""Conformations and embeddings in coordinate files, and the structure files of other tools."""

import re

import gemmi
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from populations import make_nucleus, make_population

from genome3d._data.structure import is_embedding
from genome3d.io import read_ensemble, read_structure, write_structure

HOMOLOG_NAMES = ["chr1(1)", "chr1(2)", "chr2"]
# The mandatory header fields of a core table in FOF-CT 2.0.
FOFCT_FIELDS = (
    "##FOF-CT_Version= ##Table_Namespace= ##Genome_Assembly= ##XYZ_Unit= #Lab_Name: "
    "#Experimenter_Name: #Experimenter_Contact: #Description: #Software_Title: #Software_Type: "
    "#Software_Authors: #Software_Description: #Software_Parameters: #Software_Repository: "
    "#Software_PreferredCitationID: #Additional_Tables: ##Columns="
)
FOFCT_COLUMNS = "Spot_ID, Trace_ID, X, Y, Z, Chrom, Chrom_Start, Chrom_End"


def list_chromosomes(structure):
    return list(structure.bins["chrom"].cat.categories)


@pytest.mark.parametrize("extension", ["cif", "pdb", "xyz", "csv", "csv.gz"])
def test_conformations_round_trip(tmp_path, extension):
    nucleus = make_nucleus()
    write_structure(nucleus, tmp_path / f"n.{extension}")
    models = read_ensemble(tmp_path / f"n.{extension}")
    assert_allclose([model.coords for model in models], nucleus.ensemble.conformations, atol=0.3)
    assert list_chromosomes(models[0]) == HOMOLOG_NAMES
    assert_array_equal(models[0].bins["start"], nucleus.bins["start"][nucleus.ensemble.bead_bins])
    assert models[0].metadata["units"] == "nm"
    assert not is_embedding(models[:1])


def test_gemmi_reads_a_model_for_each_conformation(tmp_path):
    write_structure(make_nucleus().with_tracks(score=np.arange(8.0)), tmp_path / "n.cif")
    molecule = gemmi.read_structure(str(tmp_path / "n.cif"))
    chain_names = [[chain.name for chain in model] for model in molecule]
    assert chain_names == [["chr1_1", "chr1_2", "chr2"]] * 3
    assert [residue[0].b_iso for residue in molecule[2][1]] == [0, 2, 3, 4]


def test_fofct_follows_the_specification(tmp_path):
    nucleus = make_nucleus()
    nucleus.metadata["assembly"] = "GRCh38"
    write_structure(nucleus, tmp_path / "n.csv")
    header = re.findall("^#.*", (tmp_path / "n.csv").read_text(), re.MULTILINE)
    assert " ".join(re.match("[^:=]+.", line)[0] for line in header) == FOFCT_FIELDS
    assert header[:4] == [
        "##FOF-CT_Version=v2.0",
        "##Table_Namespace=4dn_FOF-CT_core",
        "##Genome_Assembly=GRCh38",
        "##XYZ_Unit=nm",
    ]
    assert header[-1] == f"##Columns=({FOFCT_COLUMNS}, Cell_ID)"
    names = [*FOFCT_COLUMNS.split(", "), "Cell_ID"]
    spots = pd.read_csv(tmp_path / "n.csv", comment="#", names=names)
    assert spots["Spot_ID"].tolist() == list(range(1, 34))
    traces = spots.groupby(["Trace_ID", "Cell_ID", "Chrom"]).size()
    assert traces.index.get_level_values("Trace_ID").tolist() == list(range(1, 10))
    assert traces.index.get_level_values("Chrom").tolist() == ["chr1", "chr1", "chr2"] * 3
    assert traces.tolist() == [4, 4, 3] * 3
    assert spots.iloc[1][["Chrom_Start", "Chrom_End"]].tolist() == [200_000, 300_000]
    expected = nucleus.ensemble.conformations.reshape(-1, 3)
    assert_allclose(spots[["X", "Y", "Z"]], expected, atol=1e-3)


def test_fofct_requires_physical_lengths(tmp_path):
    with pytest.raises(ValueError, match=r"physical lengths.*nuclear radii"):
        write_structure(make_nucleus("nuclear radii"), tmp_path / "n.csv")
    assert not list(tmp_path.iterdir())


def test_imaged_traces_without_cells_are_models_in_nanometers(write_file):
    text = (
        f"##FOF-CT_version=v0.1\n##XYZ_unit=micron\n##columns=({FOFCT_COLUMNS})\n"
        "1, 7, 1.5, 2.0, 3.0, chr3, 2000, 3000\n"
        "2, 7, 1.6, 2.1, 3.2, chr3, 0, 1000\n"
        "3, 9, 0.5, 0.4, 0.3, chr3, 2000, 3000\n"
    )
    first, second = read_ensemble(write_file(text, "traces.csv"))
    assert first.bins["start"].tolist() == [0, 2000]
    assert_allclose(first.coords, [[1600, 2100, 3200], [1500, 2000, 3000]])
    assert_allclose(second.coords, [[np.nan] * 3, [500, 400, 300]])


@pytest.mark.parametrize("extension", ["tsv", "cif", "pdb", "xyz", "3dg", "csv"])
def test_embedding_is_marked_and_stays_marked_in_a_conversion(tmp_path, extension):
    population = make_population([9, 6])
    population.metadata = {"units": "nm"}
    write_structure(population, tmp_path / f"a.{extension}")
    write_structure(read_structure(tmp_path / f"a.{extension}"), tmp_path / "b.tsv")
    actual = read_structure(tmp_path / "b.tsv")
    assert actual.metadata["coordinates"] == "embedding"
    assert not actual.tracks
    assert population.metadata == {"units": "nm"}
    table = pd.read_csv(tmp_path / "b.tsv", sep="\t")
    assert_allclose(table[["x", "y", "z"]], population.coords, atol=1e-3)

    write_structure(population.with_coords(population.coords), tmp_path / f"c.{extension}")
    assert not is_embedding(read_ensemble(tmp_path / f"c.{extension}"))


@pytest.mark.parametrize("names", ["effect p q", "radial compaction", "effect p q radial"])
def test_table_of_tracks_is_not_read_as_coordinates(write_file, names):
    values = " 0.5" * len(names.split())
    text = f"chrom start end {names}\nchr1 0 1000{values}\nchr1 1000 2000{values}\n"
    with pytest.raises(ValueError, match="--track"):
        read_structure(write_file(text, "changes.tsv"))


@pytest.mark.parametrize("names", ["x_nm y_nm z_nm", "axisX axisY axisZ", "dim1 dim2 dim3"])
def test_other_names_of_the_axes_are_accepted(write_file, names):
    text = f"chrom start end {names}\nchr1 0 1000 1.5 2 3\nchr1 1000 2000 4.5 5 6\n"
    assert read_structure(write_file(text, "s.tsv")).coords.tolist() == [[1.5, 2, 3], [4.5, 5, 6]]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"1a": 3500, "1b": 3500, "X": 2000, "Y": 2000}, ["1(pat)", "1(mat)", "X(mat)", "Y(pat)"]),
        ({"chr2a": 3500, "chr2b": 4000, "chrX": 2000}, ["chr2a", "chr2b", "chrX"]),
    ],
)
def test_hickit_homologs_are_told_by_their_equal_lengths(write_file, sizes, expected):
    lines = [f"#chromosome: {name} {size}" for name, size in sizes.items()]
    lines += [f"{name}\t{start}\t0.5\t1.5\t2.5" for name in sizes for start in (0, 1000)]
    structure = read_structure(write_file("\n".join(lines), "cell.3dg"))
    assert list_chromosomes(structure) == expected
    assert structure.bins["end"][:4].tolist() == [1000, 2000, 3000, 3500]


def make_minimal_mmcif(rows):
    columns = "group_PDB type_symbol id label_asym_id label_comp_id label_seq_id label_atom_id"
    tags = [f"_atom_site.{name}" for name in f"{columns} Cartn_x Cartn_y Cartn_z".split()]
    atoms = [f"HETATM . {serial} {row}" for serial, row in enumerate(rows, 1)]
    return "\n".join(["data_cell", "loop_", *tags, *atoms, ""])


def test_dipc_mmcif_gives_homologs_and_positions(write_file):
    rows = ["2(pat) 000 1 500 1 2 3", "2(pat) 001 1 500 4 5 6", "2(mat) 001 1 000 7 8 9"]
    structure = read_structure(write_file(make_minimal_mmcif(rows), "cell.cif"))
    assert structure.bins[structure.placed].to_numpy().tolist() == [
        ["2(pat)", 500_000, 1_000_000],
        ["2(pat)", 1_500_000, 2_000_000],
        ["2(mat)", 1_000_000, 1_500_000],
    ]
    assert structure.coords[structure.placed].ravel().tolist() == list(range(1, 10))


def test_mmcif_without_optional_columns_is_read(write_file):
    rows = ["A UNK 1 CA 1 2 3", "A UNK 2 CA 4 5 6", "B UNK 1 CA 7 8 9"]
    structure = read_structure(write_file(make_minimal_mmcif(rows), "beads.cif"))
    assert structure.lengths.tolist() == [2, 1]
    assert structure.coords.ravel().tolist() == list(range(1, 10))


def test_text_track_with_leading_zeros_round_trips(tmp_path):
    population = make_population([3]).with_tracks(label=["a", "007", "b"])
    write_structure(population, tmp_path / "s.tsv")
    assert read_structure(tmp_path / "s.tsv").tracks["label"].tolist() == ["a", "007", "b"]

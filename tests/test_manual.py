"""Every snippet and command of the README and the manual, and the manual's build."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import cooler
import numpy as np
import pytest
from cell_inputs import write_cell_inputs
from dask.distributed import LocalCluster

import genome3d
from genome3d import Structure
from genome3d.bins import make_bins
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import write_contacts, write_structure

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def find_code_blocks(page, language):
    matches = re.findall(r"^```(\S*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [code for name, code in matches if name == language]


def find_commands(page):
    lines = "".join(find_code_blocks(page, "")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("genome3d ")]


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """The files that the pages name."""
    directory = tmp_path_factory.mktemp("files")
    genome = make_genome([60, 100], resolution=100_000)
    contacts = simulate_counts(genome, counts_per_bin=5000)
    for name in ("a.cool", "b.cool"):
        write_contacts(contacts, directory / name)
    cooler.zoomify_cooler(
        str(directory / "a.cool"), str(directory / "sample.mcool"), [200_000], 10**6
    )
    for name in ("sample.tsv", "first.tsv", "second.cif"):
        write_structure(genome, directory / name)
    bed = genome.bins.assign(number=range(160))
    for name in ("lengths.bed", "eigenvector.bedGraph"):
        bed.to_csv(directory / name, sep="\t", header=False, index=False)
    for name, part in (("counts.matrix", contacts), ("chr2.txt", contacts.select(range(60, 160)))):
        pixels = part.counts.tocoo()
        np.savetxt(directory / name, np.column_stack([pixels.row, pixels.col, pixels.data]), "%d")
    np.savetxt(directory / "struct_inferred.000.coords", genome.coords)
    write_structure(Structure(genome.coords[60:]), directory / "3dmax.pdb")
    yeast = Structure(genome.coords, make_bins({"chrI": 600_000, "chrXII": 1_000_000}, 10_000))
    write_contacts(simulate_counts(yeast), directory / "yeast.cool")
    (directory / "nucleus.toml").write_text(*find_code_blocks(ROOT / "docs/constraints.md", "toml"))
    (directory / "genes.bed").write_text(
        "chr2\t3000000\t3100000\tSOX2\nchr2\t8000000\t8200000\tMYC\n"
    )
    (directory / "loops.bedpe").write_text("chr2\t3000000\t3100000\tchr2\t5000000\t5100000\n")
    study_tables = find_code_blocks(ROOT / "docs/locus-study.md", "text")
    for name, text in zip(("hg19_genes.bed", "pairs.txt"), study_tables, strict=True):
        (directory / name).write_text(text)
    first = Structure(genome.coords[:60], make_bins({"chr1": 60_000_000}, 1_000_000))
    for seed, name in enumerate(f"{kind}{k}" for kind in ("untreated", "auxin") for k in (1, 2, 3)):
        library = simulate_counts(first, counts_per_bin=5000, random_state=seed)
        write_contacts(library, directory / f"{name}.cool")
    write_cell_inputs(directory)
    return directory


@pytest.fixture
def working_directory(input_directory, tmp_path, monkeypatch, page):
    if page.stem == "constraints":
        pytest.importorskip("cyipopt")
    monkeypatch.chdir(shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_code_blocks(p, "python")], ids=lambda p: p.stem
)
def test_snippets_run(page, working_directory):
    exec("\n".join(find_code_blocks(page, "python")), {"__name__": "__main__"})


@pytest.mark.parametrize("page", list(filter(find_commands, PAGES)), ids=lambda page: page.stem)
def test_commands_run(page, working_directory, run):
    for arguments in find_commands(page):
        if "--scheduler" in arguments:
            with LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
                arguments[arguments.index("--scheduler") + 1] = cluster.scheduler_address
                assert run(*arguments)
        else:
            assert run(*arguments)


def test_the_manual_builds_without_warnings_and_has_every_public_name(tmp_path):
    command = [sys.executable, "-m", "sphinx", "-W", "-q", ROOT / "docs", tmp_path]
    subprocess.run(command, check=True)
    reference = (tmp_path / "api.html").read_text("utf-8")
    for name in [*genome3d.__all__, "read_contacts", "ICE", "Nucleus", "dscc", "bootstrap"]:
        assert re.search(rf'id="genome3d[\w.]*\.{name}"', reference), name

"""No command overwrites an input, records a local path, or loses a finished fit."""

import signal
import subprocess
import sys
from concurrent.futures import BrokenExecutor
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from populations import make_nucleus

from genome3d import PoissonModel
from genome3d._data.structure import is_embedding
from genome3d.cli import main
from genome3d.cli._fit import batch, pipeline
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import (
    read_contacts,
    read_ensemble,
    read_structure,
    write_contacts,
    write_structure,
)

# For each command that writes a table, arguments that end in its output option.
WRITING_COMMANDS = {
    "fit": "a.bg2 -o",
    "view": "s.tsv -o",
    "report": "s.tsv a.bg2 -o",
    "measure": "s.tsv -o",
    "diff": "--a a.bg2 --b a.bg2 -o",
}
REQUIRED_OPTIONS = {
    ("diff", "--genes"): "--pairs s.tsv",
    ("fit", "--replicate"): "--bootstrap 2",
    ("measure", "--genes"): "--radial",
}
FILE_METAVARS = {"BED", "BEDPE", "BEDGRAPH", "FILE", "MAP"}


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    genome = make_genome([20, 15])
    write_structure(genome, "s.tsv")
    write_contacts(simulate_counts(genome, random_state=0), "a.bg2")
    Path("input.tsv").write_text("chr1\t0\t200000\t2\n")


def invoke(command):
    return CliRunner().invoke(main, command.split(), catch_exceptions=False)


def list_input_options():
    """Return each command with each of its options that may name a file."""
    return [
        (name, option.opts[0])
        for name in WRITING_COMMANDS
        for option in main.commands[name].params
        if isinstance(option, click.Option)
        and not option.name.endswith("output")
        and (isinstance(option.type, click.Path) or option.metavar in FILE_METAVARS)
    ]


@pytest.mark.parametrize(
    ("name", "option"), [*list_input_options(), ("fit", "--balance"), ("report", "--balance")]
)
def test_output_that_an_option_reads_is_refused(name, option):
    extra = REQUIRED_OPTIONS.get((name, option), "")
    result = invoke(f"{name} {WRITING_COMMANDS[name]} input.tsv {option} input.tsv {extra}")
    assert result.exit_code == 1 and "is also an input" in result.stderr
    assert Path("input.tsv").read_text() == "chr1\t0\t200000\t2\n"


@pytest.mark.parametrize(
    "command",
    [
        "fit a.bg2 --bins ~/input.tsv -o link.tsv",
        "fit a.bg2 input.tsv -o .",
        "view s.tsv --track input.tsv::4 -o ~/input.tsv",
        "compare s.tsv input.tsv -o link.tsv",
        "simulate s.tsv -o b.cool --truth ./s.tsv",
    ],
)
def test_other_spellings_of_an_input_are_refused(tmp_path, monkeypatch, command):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("link.tsv").symlink_to("input.tsv")
    assert "is also an input" in invoke(command).stderr


def test_existing_output_is_replaced(run):
    run("simulate", "s.tsv", "-o", "a.bg2", "--truth", "input.tsv")
    assert len(read_structure("input.tsv")) == 35


def test_outputs_hold_no_local_path(run, tmp_path):
    directory = tmp_path.rename(tmp_path.with_name("private_directory"))
    try:
        copy_number = ["--copy-number", directory / "input.tsv"]
        tracks = ["--track", directory / "input.tsv"] * 3
        run("fit", directory / "a.bg2", "--checkpoint", "ck", *copy_number, "-o", "out.model")
        for extension in ("cif", "pdb", "tsv", "html"):
            run("view", directory / "out.model", *tracks, "-o", f"out.{extension}")
        run("report", directory / "out.model", directory / "a.bg2", *copy_number, *tracks)
        outputs = list(directory.glob("out.*"))
        assert len(outputs) == 6
        assert not [path for path in outputs if b"private_dir" in path.read_bytes()]
        assert len(read_structure("out.tsv").tracks) == 3
    finally:
        directory.rename(tmp_path)


def test_estimator_records_file_names_only(tmp_path):
    estimator = PoissonModel(checkpoint=tmp_path / "ck").fit(read_contacts("a.bg2"))
    assert estimator.structure_.metadata["parameters"]["checkpoint"] == "ck"


def test_terminated_write_leaves_no_file():
    script = (
        "import signal\n"
        "from genome3d.io import atomic_path\n"
        "with atomic_path('input.tsv') as path:\n"
        "    path.write_text('partial')\n"
        "    signal.raise_signal(signal.SIGTERM)\n"
    )
    expected_paths = sorted(Path().iterdir())
    process = subprocess.run([sys.executable, "-c", script], check=False)
    assert process.returncode == -signal.SIGTERM
    assert sorted(Path().iterdir()) == expected_paths
    assert Path("input.tsv").read_text().startswith("chr1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--cells 1 -o x.model", "omit --cells"), ("-o x.csv", "physical lengths")],
)
def test_unsuitable_output_is_refused_before_the_fit(monkeypatch, arguments, message):
    monkeypatch.delattr(batch, "run_task")
    assert message in invoke(f"fit a.bg2 {arguments}").stderr


def test_fit_is_kept_if_a_bootstrap_worker_is_killed(run, monkeypatch):
    def raise_broken_executor(*_):
        raise BrokenExecutor

    monkeypatch.setattr(pipeline, "run_bootstrap", raise_broken_executor)
    result = invoke("fit a.bg2 --method poisson --bootstrap 2 -o kept.model")
    assert result.exit_code == 1
    assert "without uncertainties. A worker was killed" in result.stderr
    run("fit", "a.bg2", "--method", "poisson", "-o", "expected.model")
    assert np.array_equal(read_structure("kept.model"), read_structure("expected.model"))


def test_only_embeddings_are_marked(run):
    run("fit", "a.bg2", "--per-chromosome", "-o", "joined.tsv")
    run("fit", "a.bg2", "--cells", 1, "-o", "conformation.cif")
    assert is_embedding(read_ensemble("joined.tsv"))
    assert not is_embedding(read_ensemble("conformation.cif"))


def test_view_converts_stored_conformations(run):
    nucleus = make_nucleus()
    conformations = nucleus.ensemble.conformations
    write_structure(nucleus, "n.model")
    run("view", "n.model", "--chrom", "chr2", "-o", "chr2.csv")
    assert_allclose(read_ensemble("chr2.csv"), conformations[:, 8:], atol=1e-3)
    run("view", "n.model", "--cells", 2, "-o", "first.tsv")
    assert_allclose(read_ensemble("first.tsv"), conformations[:2])
    run("view", "n.model", "--model", 3, "--chrom", "chr1(2)", "-o", "third.cif")
    assert_allclose(read_ensemble("third.cif"), conformations[2:, 4:8], atol=1e-2)
    assert "stores 3 conformations" in invoke("view n.model --cells 4 -o x.cif").stderr

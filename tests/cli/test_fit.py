"""The commands fit and demo."""

import gzip
import os
import pty
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from distributed import LocalCluster
from simulations import compute_error

from genome3d.cli import main
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import write_contacts
from genome3d.preprocessing import ICE

GENOME = make_genome([70, 50, 40], random_state=3)
# The Procrustes error that ICE causes on this genome, even with the generating model.
BALANCED_ERROR = 0.052
# The choices of --method.
METHODS = next(
    option.type.choices for option in main.commands["fit"].params if option.name == "method"
)


@pytest.fixture
def map_path(run):
    write_contacts(simulate_counts(GENOME, counts_per_bin=5000), "map.cool")
    return "map.cool"


def read_coords(path):
    return pd.read_csv(path, sep="\t")[["x", "y", "z"]].to_numpy()


def run_failing_fit(*arguments):
    result = CliRunner().invoke(main, ["fit", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code != 0
    return result.output


def test_default_method_recovers_a_known_genome(run, map_path):
    summary = run("fit", map_path, "-o", "out.tsv")
    assert Path("out.tsv").read_text().startswith("chrom\tstart\tend\tx\ty\tz\tcoordinates\n")
    assert compute_error(GENOME, read_coords("out.tsv")) < 1.25 * BALANCED_ERROR
    assert summary["Bins"].startswith("160 placed, 0 excluded")
    assert summary["Alpha"] == "-4 (fixed)"
    assert "consensus embedding, which is for figures" in summary["Output"]
    assert "Depth" not in summary


@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs(run, map_path, method):
    assert "converged" in run("fit", map_path, "-o", "out.tsv", "--method", method)["Fit"]
    assert compute_error(GENOME, read_coords("out.tsv")) < 0.3


def test_alpha_is_fixed_or_cross_validated(run, map_path):
    options = ["-o", "out.tsv", "--method", "poisson", "--normalize", "none"]
    assert run("fit", map_path, *options, "--alpha", "-2.5")["Alpha"] == "-2.5 (fixed)"
    assert (
        run("fit", map_path, *options, "--alpha", "cv")["Alpha"] == "-3 (chosen by held-out reads)"
    )


def test_normalized_map_is_not_rebalanced(run):
    np.save("map.npy", np.asarray(ICE().fit_transform(simulate_counts(GENOME))))
    assert run("fit", "map.npy", "-o", "out.tsv")["Method"].endswith("map as given")
    assert "needs raw counts" in run_failing_fit("map.npy", "-o", "out.tsv", "--bootstrap", 3)


def test_bootstrap_adds_a_column_and_low_depth_is_reported(run):
    write_contacts(simulate_counts(GENOME, counts_per_bin=300), "shallow.cool")
    summary = run("fit", "shallow.cool", "-o", "out.tsv", "--bootstrap", 3)
    assert summary["Depth"].endswith("supports --resolution 50kb")
    assert 0.9 < float(summary["Reproducibility"].split()[2]) < 1
    assert (pd.read_csv("out.tsv", sep="\t")["uncertainty"] > 0).all()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["-o", "nowhere/out.tsv"], "does not exist"),
        (["-o", "out.docx"], "must end in"),
        (["-o", "map.cool"], "also an input"),
        (["-o", "out.tsv", "--alpha", "0.5"], "Did you mean alpha=-2"),
        (["-o", "out.tsv", "--alpha", "steep"], "a number, auto or cv"),
        (["-o", "out.tsv", "--threshold", "2"], "does not apply"),
        (["-o", "out.tsv", "--region", "chr9"], "Unknown region"),
        (["map.cool", "-o", "out"], "both be saved"),
        (["other.cool", "-o", "out.tsv"], "names a directory"),
    ],
)
def test_invalid_options_are_reported_and_nothing_is_written(map_path, options, expected_message):
    assert expected_message in run_failing_fit(map_path, *options)
    assert os.listdir() == ["map.cool"]  # noqa: PTH208


def test_batch_overwrites_outputs_and_continues_after_a_failure(run, map_path):
    Path("out").mkdir()
    for name in ("map", "empty"):
        Path(f"out/{name}.tsv").write_text("old")
    with gzip.open("empty.txt.gz", "wt") as file:
        np.savetxt(file, np.eye(6))
    output = run_failing_fit("empty.txt.gz", map_path, "-o", "out", "-j", 2)
    assert "1 of 2 fits failed: empty.txt.gz" in output
    assert "out/empty.tsv is from an earlier run" in output
    assert compute_error(GENOME, read_coords("out/map.tsv")) < 1.25 * BALANCED_ERROR


def test_per_chromosome_fits_agree_locally_and_on_a_cluster(run):
    genome = make_genome([70, 50, 1, 40], random_state=3)
    contacts = simulate_counts(genome, counts_per_bin=5000)
    counts = contacts.counts.toarray()
    counts[70:120] = counts[:, 70:120] = 0
    write_contacts(contacts.with_counts(counts), "map.cool")
    options = ["map.cool", "--per-chromosome", "--normalize", "none"]
    assert "too few" in run("fit", *options, "-o", "one.tsv")["Skipped"]
    assert np.isnan(read_coords("one.tsv")[70:121]).all()
    assert compute_error(genome.coords[121:], read_coords("one.tsv")[121:]) < 0.05
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        run("fit", *options, "-o", "out", "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= 1
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "chr1.model",
        "chr1.tsv",
        "chr4.model",
        "chr4.tsv",
    ]
    assert compute_error(read_coords("one.tsv")[:70], read_coords("out/chr1.tsv")) < 1e-4


def test_skipping_every_chromosome_is_an_error(run):
    write_contacts(simulate_counts(make_genome([3, 3, 2])), "map.cool")
    assert "No chromosome has the 4 bins" in run_failing_fit(
        "map.cool", "--per-chromosome", "-o", "x.tsv"
    )


def test_progress_bar_is_shown_only_on_a_terminal(map_path):
    command = [sys.executable, "-m", "genome3d", "fit", map_path, "-o", "out.tsv"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    controller_fd, terminal_fd = pty.openpty()
    termios.tcsetwinsize(terminal_fd, (24, 80))
    subprocess.run(command, stderr=terminal_fd, stdout=subprocess.DEVNULL, check=True)
    assert b"160 beads" in os.read(controller_fd, 1 << 16)


@pytest.mark.parametrize(
    ("file", "options", "min_placed"),
    [
        ("genomes/drosophila_genome_100kb_1Mb_dm6.mcool", ["--resolution", "100kb"], 1200),
        ("gm06990/hindiii_yaffe_tanay/chr21.txt.gz", [], 36),
        ("formats/GM12878_2Mb.cool", [], 1300),
        ("genomes/ccrescentus_SRX263925_9958.matrix", ["--circular"], 390),
    ],
)
def test_public_maps_fit_with_default_options(run, data, file, options, min_placed):
    assert "converged" in run("fit", data / file, *options, "-o", "out.tsv")["Fit"]
    assert np.isfinite(read_coords("out.tsv")[:, 0]).sum() >= min_placed


def test_demo_reports_a_small_error_and_saves_an_image(run):
    assert float(run("demo")["Error"].split()[0]) < 0.02
    assert Path("genome3d-demo.png").read_bytes().startswith(b"\x89PNG")

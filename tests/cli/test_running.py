"""A killed worker, a full disk, a bad checkpoint or a memory limit loses no finished work."""

import errno
import os
import re
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest
from click.testing import CliRunner
from dask.distributed import LocalCluster

from genome3d import ContactMap, PoissonModel
from genome3d._fitting import memory
from genome3d._models import checkpoint
from genome3d.cli import main
from genome3d.cli._fit import execution
from genome3d.datasets import make_helix, simulate_counts
from genome3d.io import read_structure, write_contacts, write_structure

FIT_COMMAND = ["fit", "--method", "shrec3d"]


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for name in "ab":
        write_contacts(simulate_counts(make_helix(30), random_state=0), f"{name}.bg2")


def test_summaries_include_the_read_report(run):
    for summary in (run("info", "a.bg2"), run(*FIT_COMMAND, "a.bg2", "-o", "a.tsv")):
        assert "bg2" in summary["Format"] and "counts in column 7" in summary["Format"]
        assert summary["Read"] == f"{len(Path('a.bg2').read_text().splitlines())} lines"


def test_killed_worker_fails_only_its_call():
    calls = [partial(abs, -1), partial(signal.raise_signal, signal.SIGKILL), partial(abs, -3)]
    assert dict(execution.run_in_processes(calls, 2)) == {0: 1, 1: None, 2: 3}


def test_killed_fit_is_reported_and_the_other_is_saved(monkeypatch):
    monkeypatch.setattr(
        execution, "run_in_processes", lambda calls, _: [(0, None), (1, calls[1]())]
    )
    result = CliRunner().invoke(main, [*FIT_COMMAND, "a.bg2", "b.bg2", "-o", "out", "-j", "2"])
    assert result.exit_code == 1 and "Failed: a.bg2: A worker was killed" in result.stderr
    assert read_structure("out/b.tsv").placed.all()


def test_warnings_are_captured_per_thread():
    barrier = Barrier(2)

    def emit_and_capture(name):
        with execution.capture_warnings() as messages:
            barrier.wait(10)
            for text in (name, "shared"):
                warnings.warn(text, stacklevel=1)
            barrier.wait(10)
        return messages

    with warnings.catch_warnings(), ThreadPoolExecutor(2) as pool:
        warnings.resetwarnings()
        assert list(pool.map(emit_and_capture, "ab")) == [["a", "shared"], ["b", "shared"]]


def test_single_thread_cluster_runs_the_fit(run):
    options = {"threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with LocalCluster(n_workers=1, **options) as cluster:
        run(*FIT_COMMAND, "a.bg2", "-o", "a.tsv", "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks == 1


def raise_disk_full(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_full_disk_is_reported_and_the_fit_is_backed_up(monkeypatch):
    original_write_text = Path.write_text
    failed_paths = []

    def write_text(path, *arguments, **options):
        if path.parent.parent.name == "out" and not failed_paths:
            failed_paths.append(path)
            raise_disk_full()
        return original_write_text(path, *arguments, **options)

    monkeypatch.setattr(Path, "write_text", write_text)
    result = CliRunner().invoke(main, [*FIT_COMMAND, "a.bg2", "b.bg2", "-o", "out"])
    assert result.exit_code == 1 and "out/a.tsv: No space left on device" in result.stderr
    backup_path = re.search(r"It is in (\S+)\.", result.stderr)[1]
    assert np.array_equal(read_structure(backup_path), read_structure("out/b.tsv"))


@pytest.mark.parametrize("name", ["m.cool", "m.npy", "m.bg2.gz", "s.model", "s.cif"])
def test_truncated_write_reports_its_path(name):
    resource = pytest.importorskip("resource")
    contacts = simulate_counts(make_helix(30), random_state=0)
    structure = PoissonModel().fit(contacts).structure_
    is_map = name.startswith("m.")
    write = partial(write_contacts, contacts) if is_map else partial(write_structure, structure)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=name):
            write(name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(path.name for path in Path().iterdir()) == ["a.bg2", "b.bg2"]


@pytest.fixture(scope="module")
def long_map():
    return simulate_counts(make_helix(400), random_state=0)


@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_corrupt_checkpoint_restarts_the_fit(long_map, monkeypatch, kept_fraction):
    monkeypatch.setattr(checkpoint.Checkpoint, "remove", lambda _: None)
    model = PoissonModel(checkpoint="saved", random_state=0)
    expected = model.fit(long_map).coords_
    paths = list(Path("saved").iterdir())
    for path in paths:
        path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.warns(UserWarning, match="is damaged"):
        assert paths and np.array_equal(model.fit(long_map).coords_, expected)


def test_checkpoint_on_a_full_disk_does_not_abort_the_fit(long_map, monkeypatch):
    monkeypatch.setattr(np, "savez", raise_disk_full)
    with pytest.warns(UserWarning, match=r"saved/\w+\.npz was not saved: No space"):
        assert PoissonModel(checkpoint="saved").fit(long_map).structure_.placed.all()


@pytest.mark.parametrize(
    ("controller", "limit_file", "usage_file", "cache_key"),
    [
        ("", "memory.max", "memory.current", "inactive_file"),
        ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    ],
)
def test_memory_limit_of_a_parent_cgroup_is_enforced(
    monkeypatch, controller, limit_file, usage_file, cache_key
):
    job_directory = Path("groups", controller, "job")
    job_directory.mkdir(parents=True)
    (job_directory / limit_file).write_text("900000\n")
    (job_directory / usage_file).write_text("890000\n")
    (job_directory / "memory.stat").write_text(f"{cache_key} 20000\n")
    Path("membership").write_text(f"3:cpu:/\n4:{controller}:/job/step\n")
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP_PATH", Path("membership"))
    monkeypatch.setattr(memory, "_CGROUP_ROOT", Path("groups"))
    assert memory.get_available_memory()[0] == 30_000
    with pytest.raises(MemoryError, match="cgroup"):
        PoissonModel().fit(ContactMap(np.ones((30, 30))))


def test_memory_limit_of_a_slurm_job_is_enforced(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "10")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    result = CliRunner().invoke(main, [*FIT_COMMAND, "a.bg2", "-o", "a.tsv"])
    assert result.exit_code == 1 and "SLURM job's limit" in result.stderr

"""The disk cache under concurrent writers, and the workers that fill it in a first run."""

import subprocess

import numpy as np
import pytest
from numba import config, typeof
from numba.core.caching import IndexDataCacheFile
from record_plans import ESTIMATOR_NAMES, record_in_subprocess

from genome3d._kernels.jit import as_read_only, kernel
from genome3d._kernels.precompile import launcher
from genome3d._kernels.precompile.plans import (
    PlanEntry,
    decode_type,
    encode_type,
    get_kernel_name,
    read_plan,
)
from genome3d._kernels.precompile.worker import find_kernel
from genome3d._kernels.threads import limit_threads


@pytest.fixture
def make_kernel(tmp_path, monkeypatch):
    """Return a factory of one kernel, each time as a new process would define it."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))

    def make_kernel():
        def get_first(values):
            return values[0]

        return kernel(get_first)

    return make_kernel


def test_concurrent_writers_do_not_overwrite_each_other(make_kernel, monkeypatch):
    inputs = [np.array([1.5]), np.array([7], np.int32)]
    with monkeypatch.context() as patch:
        # Each writer reads the index before the other has saved its own.
        patch.setattr(IndexDataCacheFile, "_load_index", lambda _: {})
        for values in inputs:
            make_kernel()(values)
    reader = make_kernel()
    assert [reader(values) for values in inputs] == [1.5, 7]
    assert reader.stats.cache_hits.total() == 2


def test_kernel_runs_if_the_cache_cannot_be_written(make_kernel, monkeypatch):
    def raise_quota_exceeded(*_):
        raise OSError("Disk quota exceeded")

    monkeypatch.setattr(IndexDataCacheFile, "save", raise_quota_exceeded)
    assert make_kernel()(np.array([2.5])) == 2.5


def test_types_survive_encoding():
    arrays = (as_read_only(np.zeros((2, 2), np.float32)), np.zeros(4, np.uint32)[::2])
    numba_type = typeof((arrays, (1, 2), 0.5, True))
    assert decode_type(encode_type(numba_type)) == numba_type


@pytest.mark.parametrize("estimator_name", ESTIMATOR_NAMES)
def test_stored_plan_is_current(estimator_name):
    plan = read_plan(estimator_name)
    expected = [PlanEntry(*entry) for entry in record_in_subprocess(estimator_name)]
    assert sorted(plan, key=str) == sorted(expected, key=str), "Run tests/kernels/record_plans.py."
    for entry in plan:
        assert get_kernel_name(find_kernel(entry.kernel_name)) == entry.kernel_name


def test_workers_start_only_on_a_cache_miss_and_end_with_the_block(make_kernel, monkeypatch):
    workers = []
    start_process = subprocess.Popen

    def record_worker(*arguments, **options):
        workers.append(start_process(*arguments, **options))
        return workers[-1]

    plan = [PlanEntry(get_kernel_name(make_kernel()), [])]
    monkeypatch.setattr(launcher, "read_plan", lambda _: plan)
    monkeypatch.setattr(launcher.subprocess, "Popen", record_worker)
    for n_threads, dtype, expected_count in [(1, "f4", 0), (3, "f4", 0), (3, "f8", 2)]:
        with limit_threads(n_threads), launcher.compile_in_parallel("PoissonModel"):
            make_kernel()(np.zeros(1, dtype))
        assert len(workers) == expected_count
    assert all(worker.returncode is not None for worker in workers)

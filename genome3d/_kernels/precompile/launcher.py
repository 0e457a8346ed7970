"""Starting the workers when a fit finds that a kernel of its plan is not cached."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from numba import config
from numba.core import event

from genome3d._kernels.precompile.plans import get_kernel_name, read_plan
from genome3d._kernels.threads import get_thread_count

_MAX_WORKERS = 5  # Each takes 0.2 GB. With more, the fit waits for its longest kernel alone.

_launcher_lock = threading.Lock()  # Held by the one block of a process that may start workers.


@contextmanager
def compile_in_parallel(estimator_name: str) -> Iterator[None]:
    """Let workers on the other threads' cores compile for this block. They end with it."""
    if not _launcher_lock.acquire(blocking=False):
        yield
        return
    try:
        launcher = _Launcher(estimator_name, min(get_thread_count() - 1, _MAX_WORKERS))
        try:
            with event.install_listener("numba:compile", launcher):
                yield
        finally:
            launcher.stop_workers()
    finally:
        _launcher_lock.release()


class _Launcher(event.Listener):
    """Numba notifies it of each compilation, but not of a kernel that is loaded from the cache."""

    def __init__(self, estimator_name: str, worker_count: int) -> None:
        self._estimator_name = estimator_name
        self._worker_count = worker_count
        self._workers: list[subprocess.Popen[bytes]] = []

    def on_start(self, compilation: event.Event) -> None:
        kernel = compilation.data["dispatcher"]
        if self._workers or kernel.stats.cache_path is None:
            return
        planned_names = {entry.kernel_name for entry in read_plan(self._estimator_name)}
        if get_kernel_name(kernel) in planned_names:
            with suppress(OSError):  # Such as a limit on processes.
                self._start_workers()

    def on_end(self, compilation: event.Event) -> None:
        """Do nothing."""

    def stop_workers(self) -> None:
        for worker in self._workers:
            worker.kill()
            worker.wait()

    def _start_workers(self) -> None:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
            "NUMBA_CACHE_DIR": config.CACHE_DIR,  # type: ignore[attr-defined]
            "OPENBLAS_NUM_THREADS": "1",
        }
        # -P keeps the working directory, which may hold any module, off the import path.
        command = [sys.executable, "-P", "-m", f"{__package__}.worker", self._estimator_name]
        for worker_index in range(self._worker_count):
            worker = subprocess.Popen(
                [*command, str(worker_index), str(self._worker_count)],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            self._workers.append(worker)

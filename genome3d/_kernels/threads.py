"""Thread pools for functions that release the GIL."""

import os
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import pairwise
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Self, TypeAlias, TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from genome3d._progress import refresh_progress
from genome3d._typing import Array

_Result = TypeVar("_Result")
# A call, and the queue that receives its exception, or None on success.
_Task: TypeAlias = tuple[Callable[[], None], SimpleQueue[Exception | None]]

_WORK_PER_THREAD = 200_000  # Values read from memory. Less does not pay for waking a thread.
_PENDING_TASKS_PER_THREAD = 4  # Bounds the memory of the results that await their consumer.

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
_active_pool: ContextVar["ThreadPool | None"] = ContextVar("active_pool", default=None)


class ThreadPool:
    """A pool of `n_threads` threads, the calling thread included.

    Inside its ``with`` block it is the pool that `parallel_for` uses. A fit makes thousands of
    calls that take a fraction of a millisecond, for which `concurrent.futures` is too slow.
    """

    def __init__(self, n_threads: int = 1) -> None:
        self.n_threads = n_threads
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()  # None ends the workers.
        self._workers: list[Thread] = []
        self._stop_workers = weakref.finalize(self, self._tasks.put, None)

    def __enter__(self) -> Self:
        self._token = _active_pool.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _active_pool.reset(self._token)
        self._stop_workers()
        for worker in self._workers:
            worker.join()
        self.n_threads = 1

    def run(
        self,
        function: Callable[..., None],
        task_arguments: Sequence[Iterable[object]],
        *shared_arguments: object,
    ) -> None:
        """Call ``function(*arguments, *shared_arguments)`` for each task, and wait for all."""
        if self.n_threads == 1 or len(task_arguments) == 1:
            for arguments in task_arguments:
                function(*arguments, *shared_arguments)
            return
        while len(self._workers) + 1 < min(self.n_threads, len(task_arguments)):
            self._workers.append(Thread(target=_serve_tasks, args=(self._tasks,), daemon=True))
            self._workers[-1].start()
        outcomes: SimpleQueue[Exception | None] = SimpleQueue()
        for arguments in task_arguments[1:]:
            self._tasks.put((partial(function, *arguments, *shared_arguments), outcomes))
        _run_task((partial(function, *task_arguments[0], *shared_arguments), outcomes))
        with suppress(Empty):  # Do not wait for a worker that has not woken up yet.
            while True:
                _run_task(self._tasks.get_nowait())
        for error in [outcomes.get() for _ in task_arguments]:
            if error is not None:
                raise error


def _serve_tasks(tasks: SimpleQueue[_Task | None]) -> None:
    while _run_task(tasks.get()):
        pass
    tasks.put(None)  # For the next worker.


def _run_task(task: _Task | None) -> bool:
    """Run a task and report its outcome. Return False for None."""
    if task is None:
        return False
    call, outcomes = task
    try:
        call()
    except Exception as error:
        outcomes.put(error)
    else:
        outcomes.put(None)
    return True


def make_atomic_counter() -> Array:
    """Return a zero counter for `fetch_and_increment`, padded against false sharing."""
    return np.zeros(16, np.int64)[8:]


def parallel_for(
    function: Callable[..., None], item_count: int, work: int, *shared_arguments: object
) -> None:
    """Call ``function(start, end, *shared_arguments)`` on one range of items per thread.

    `work` is the number of values that all calls read. It limits the number of threads.
    """
    thread_pool = _active_pool.get()
    if thread_pool is None or work < 2 * _WORK_PER_THREAD:
        function(0, item_count, *shared_arguments)
        return
    range_count = min(thread_pool.n_threads, item_count, work // _WORK_PER_THREAD)
    bounds = [item_count * index // range_count for index in range(range_count + 1)]
    thread_pool.run(function, list(pairwise(bounds)), *shared_arguments)


def parallel_map(
    function: Callable[..., _Result],
    task_arguments: Sequence[Iterable[object]],
    *shared_arguments: object,
) -> Iterator[_Result]:
    """Yield ``function(*arguments, *shared_arguments)`` in task order, from a temporary pool."""

    def run_task(arguments: Iterable[object]) -> _Result:
        return function(*arguments, *shared_arguments)

    thread_count = get_thread_count() if len(task_arguments) > 1 else 1
    if thread_count == 1:
        for arguments in task_arguments:
            refresh_progress()
            yield run_task(arguments)
        return
    pending: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(thread_count) as executor:
        for task_number, arguments in enumerate(task_arguments, 1):
            pending.append(executor.submit(run_task, arguments))
            is_last = task_number == len(task_arguments)
            while len(pending) > (0 if is_last else _PENDING_TASKS_PER_THREAD * thread_count):
                refresh_progress()
                yield pending.popleft().result()


@contextmanager
def limit_threads(n_threads: int | None) -> Iterator[None]:
    """Set the default of `get_thread_count` in this thread. None keeps the current default."""
    token = _thread_limit.set(n_threads or _thread_limit.get())
    try:
        yield
    finally:
        _thread_limit.reset(token)


def get_thread_count(n_threads: int | None = None) -> int:
    """Return `n_threads`, or else the limit of `limit_threads`, or else the available cores.

    joblib and cluster schedulers restrict the cores of a worker through OMP_NUM_THREADS.
    """
    requested_count = n_threads or _thread_limit.get()
    if requested_count:
        return requested_count
    openmp_libraries = get_threadpool_controller().select(user_api="openmp").lib_controllers
    openmp_limits = [library.num_threads for library in openmp_libraries]
    # The variable counts even if no OpenMP library is loaded. It may list nested limits.
    outer_limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outer_limit.isdecimal() and int(outer_limit):
        openmp_limits.append(int(outer_limit))
    return max(1, min([cpu_count(), *openmp_limits]))


def get_threadpool_controller() -> ThreadpoolController:
    """Return the controller of the loaded native libraries, cached until the next import."""
    return _make_threadpool_controller(len(sys.modules))


@lru_cache(1)
def _make_threadpool_controller(_module_count: int) -> ThreadpoolController:
    return ThreadpoolController()

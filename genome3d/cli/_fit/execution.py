"""Running independent calls in worker processes or on a Dask cluster."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import TypeVar

from joblib import Parallel, delayed, parallel_config

_T = TypeVar("_T")

# The timeout for connecting to a scheduler, in seconds.
_CONNECT_TIMEOUT = 10

_thread_state = threading.local()
_handler_lock = threading.Lock()


@contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    """Send joblib's work to a Dask cluster, whose workers must see the same files."""
    from dask.distributed import Client

    with Client(address, timeout=_CONNECT_TIMEOUT), parallel_config(backend="dask"):
        yield


def count_cluster_threads() -> int:
    """Return the total number of worker threads of the connected cluster."""
    from dask.distributed import get_client

    return sum(get_client().nthreads().values())


def run_in_processes(
    calls: Sequence[Callable[[], _T]], n_jobs: int
) -> Iterator[tuple[int, _T | None]]:
    """Yield each call's index and result as it completes; None if its worker was killed."""
    pending_calls = dict(enumerate(calls))
    try:
        jobs = [delayed(_call_with_index)(index, call) for index, call in pending_calls.items()]
        for index, result in Parallel(n_jobs, return_as="generator_unordered")(jobs):
            del pending_calls[index]
            yield index, result
    except BrokenExecutor:
        # One killed worker breaks the pool. Serial retries use less memory and isolate the call.
        for index, call in pending_calls.items():
            try:
                yield Parallel(n_jobs)([delayed(_call_with_index)(index, call)])[0]
            except BrokenExecutor:
                yield index, None


def run_on_cluster(calls: Sequence[Callable[[], _T]]) -> Iterator[tuple[int, _T | None]]:
    """Like `run_in_processes`, without joblib, which runs locally if a cluster has one thread."""
    from dask.distributed import KilledWorker, as_completed, get_client

    futures = [
        get_client().submit(_call_with_index, index, call, pure=False)
        for index, call in enumerate(calls)
    ]
    for future in as_completed(futures):
        try:
            yield future.result()
        except KilledWorker:
            yield futures.index(future), None


def _call_with_index(index: int, call: Callable[[], _T]) -> tuple[int, _T]:
    return index, call()


@contextmanager
def capture_warnings() -> Iterator[list[str]]:
    """Collect the warnings of this thread only; `warnings.catch_warnings` is not thread-safe."""
    with _handler_lock:
        if not isinstance(warnings.showwarning, _ThreadLocalWarningHandler):
            warnings.showwarning = _ThreadLocalWarningHandler(warnings.showwarning)
        # Repeat a warning for every input that causes it.
        warnings.simplefilter("always", append=True)
    _thread_state.messages = []
    try:
        yield _thread_state.messages
    finally:
        del _thread_state.messages


class _ThreadLocalWarningHandler:
    """Records warnings in threads inside `capture_warnings`, and forwards all others."""

    def __init__(self, fallback: Callable[..., None]) -> None:
        self._fallback = fallback

    def __call__(self, message: Warning | str, *args: object, **kwargs: object) -> None:
        if hasattr(_thread_state, "messages"):
            _thread_state.messages.append(str(message))
        else:
            self._fallback(message, *args, **kwargs)

"""The resources of a running fit: threads, random generator and checkpoint directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from genome3d import _progress
from genome3d._kernels.threads import (
    ThreadPool,
    get_thread_count,
    get_threadpool_controller,
    limit_threads,
)
from genome3d._typing import PathLike


@dataclass(frozen=True)
class Context:
    """The resources of one initialization of a fit. Create it with `open_context`."""

    thread_pool: ThreadPool
    rng: np.random.Generator
    checkpoint_directory: PathLike | None = None
    seed: int = 0  # The seed of `rng`.


@contextmanager
def open_context(
    n_threads: int | None,
    show_progress: bool = False,
    checkpoint_directory: PathLike | None = None,
    seed: int = 0,
) -> Iterator[Context]:
    """Start a thread pool that is joined on exit, so that no thread is alive at a later fork.

    BLAS is limited to one thread: its sums depend on the thread count, and its idle threads spin.
    """
    with (
        _progress.show_progress(show_progress, step_count=1),
        get_threadpool_controller().limit(limits=1, user_api="blas"),
        limit_threads(n_threads),
        ThreadPool(get_thread_count()) as thread_pool,
    ):
        yield Context(thread_pool, np.random.default_rng(seed), checkpoint_directory, seed)

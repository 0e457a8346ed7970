"""One progress bar for all that a thread does, from reading a map to the last level of its fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_BAR_FORMAT = "{desc}: |{bar}| step {n_fmt}/{total_fmt} [{elapsed}]"
_current_bar: ContextVar[tqdm | None] = ContextVar("current_bar", default=None)


@contextmanager
def show_progress(enabled: bool, step_count: int = 0) -> Iterator[None]:
    """Open a progress bar unless one is open, and add `step_count` steps to it."""
    if not enabled:
        yield
    elif _current_bar.get() is not None:
        add_steps(step_count)
        yield
    else:
        with tqdm(total=step_count, bar_format=_BAR_FORMAT, miniters=0, leave=False) as bar:
            token = _current_bar.set(bar)
            try:
                yield
            finally:
                _current_bar.reset(token)


def add_steps(step_count: int) -> None:
    """Increase the total of the open progress bar."""
    bar = _current_bar.get()
    if bar is not None:
        bar.total += step_count


@contextmanager
def run_step(label: str) -> Iterator[None]:
    """Show `label` while the block runs, then advance the progress bar by one step."""
    bar = _current_bar.get()
    if bar is not None:
        bar.set_description_str(label)
    yield
    if bar is not None:
        bar.update()


def refresh_progress(label: str = "") -> None:
    """Update the elapsed time of the progress bar, and its label if one is given."""
    bar = _current_bar.get()
    if bar is not None:
        bar.set_description_str(label or bar.desc, refresh=False)
        bar.update(0)

"""Running cleanup code when the process is asked to terminate."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# The signals of job schedulers and closed terminals. Windows has no SIGHUP.
_TERMINATION_SIGNALS = [item for item in signal.Signals if item.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Let SIGTERM or SIGHUP unwind the block, and only then terminate the process.

    A signal that the program handles or ignores is left alone. Python delivers signals to the main
    thread only, so in other threads this has no effect.
    """
    received_signals = []

    def raise_exit(number: int, _frame: FrameType | None) -> None:
        received_signals.append(number)
        if len(received_signals) == 1:  # A repeated signal must not interrupt the cleanup.
            raise SystemExit(128 + number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    handled_signals = [
        number
        for number in _TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) is signal.SIG_DFL
    ]
    try:
        for number in handled_signals:
            signal.signal(number, raise_exit)
        yield
    finally:
        for number in handled_signals:
            signal.signal(number, signal.SIG_DFL)
        if received_signals:
            signal.raise_signal(received_signals[0])

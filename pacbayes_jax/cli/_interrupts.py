"""Ctrl-C ends the command quietly, and never leaves half a file."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

INTERRUPTED = 130


@contextlib.contextmanager
def _handling(handler: Any) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) in (signal.SIG_IGN, None):
        yield
        return
    previous = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def exit_on_interrupt(
    before_exit: Callable[[], None] = lambda: None,
) -> contextlib.AbstractContextManager[None]:
    """Returns a context in which Ctrl-C calls `before_exit` and ends the process at once.

    Imports and JAX's callbacks would swallow a KeyboardInterrupt, or print its traceback.
    """

    def leave(*_: Any) -> None:
        try:
            before_exit()
        finally:
            os._exit(INTERRUPTED)

    return _handling(leave)


def raise_on_interrupt() -> contextlib.AbstractContextManager[None]:
    """Returns a context in which Ctrl-C raises, so that a half-written file is removed."""
    return _handling(signal.default_int_handler)

"""How the learner uses the cores. On small matrices, BLAS's own threads mostly wait."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from pacbayes_jax.tables import Table

A = TypeVar("A")
B = TypeVar("B")

_ONE_THREAD_UP_TO = 2000  # rows and columns
_THREADS_FROM = 200  # rows; with fewer, the time goes to Python, which threads cannot share


class _SharedLimit:
    """Limits BLAS to one thread, safely even if several fits overlap.

    The limit applies to the whole process. If each fit restored the value that it found, one that
    began during another would restore a single thread for good. And threadpoolctl lets only the
    thread that set a limit lift it. So one fit at a time owns the limit, and others leave it alone.
    """

    def __init__(self) -> None:
        self._owner = threading.Lock()
        self._allowed = 1

    @contextlib.contextmanager
    def held(self) -> Iterator[int]:
        """Yields how many threads the user's own settings allow."""
        with contextlib.ExitStack() as stack:
            if self._owner.acquire(blocking=False):
                stack.callback(self._owner.release)
                self._allowed = _allowed_threads()
                stack.enter_context(_blas().limit(limits=1))
            yield self._allowed


_ONE_THREAD = _SharedLimit()


def threads_for(table: Table) -> contextlib.AbstractContextManager[Any]:
    """Returns a context that limits BLAS to one thread if the table is small."""
    small = max(len(table), len(table.layout.names)) <= _ONE_THREAD_UP_TO
    return _ONE_THREAD.held() if small else contextlib.nullcontext()


def on_one_thread(fn: Callable[[A], B]) -> Callable[[A], B]:
    """Returns fn, with other libraries' work kept on its own thread, so that several can run."""
    openmp = ThreadpoolController().select(user_api="openmp")  # finding them takes milliseconds

    def limited(item: A) -> B:
        with _ONE_THREAD.held(), openmp.limit(limits=1):
            return fn(item)

    return limited


def parallel_map(fn: Callable[[A], B], items: Sequence[A], rows: int = _THREADS_FROM) -> list[B]:
    """Returns fn of each item, computed in parallel threads if there are enough rows."""
    if len(items) == 1 or rows < _THREADS_FROM:
        return list(map(fn, items))
    with _ONE_THREAD.held() as workers, ThreadPoolExecutor(workers) as pool:
        return list(pool.map(fn, items))


def _allowed_threads() -> int:
    """Returns the fewer of this process's cores and BLAS's threads, which OMP_NUM_THREADS sets."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *(library["num_threads"] for library in _blas().info())])


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")

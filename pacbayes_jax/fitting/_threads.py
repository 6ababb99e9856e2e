"""How the learner uses the cores. On small matrices, BLAS's own threads mostly wait."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from pacbayes_jax.tables._table import Table

A = TypeVar("A")
B = TypeVar("B")

_ONE_THREAD_UP_TO = 2000  # rows and columns
_THREADS_FROM = 200  # rows; with fewer, the time goes to Python, which threads cannot share


def threads_for(table: Table) -> contextlib.AbstractContextManager[Any]:
    small = max(len(table), len(table.layout.names)) <= _ONE_THREAD_UP_TO
    return _blas().limit(limits=1 if small else None)


def side_by_side(fn: Callable[[A], B], items: Sequence[A], rows: int) -> list[B]:
    """Each on a core of its own, with the result that it would have alone."""
    if len(items) == 1 or rows < _THREADS_FROM:
        return list(map(fn, items))
    with _blas().limit(limits=1), ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(fn, items))


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")

"""The learner keeps to the threads that it is allowed, and leaves BLAS as it found it."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from pacbayes_jax.fitting import _threads
from pacbayes_jax.tables._table import as_table

pytestmark = pytest.mark.skipif(not _threads._blas().info(), reason="BLAS has no setting here")


def blas_threads():
    return {library["num_threads"] for library in _threads._blas().info()}


@pytest.mark.parametrize("rows", [10, 3000])
@pytest.mark.parametrize("second_thread", [False, True])
def test_fits_that_overlap_leave_blas_as_it_was(rows, second_thread):
    first, second = (_threads.threads_for(as_table(np.zeros((n, 1)))) for n in (10, rows))
    if (before := blas_threads()) == {1}:
        pytest.skip("BLAS has only one thread to begin with")
    # The first fit ends while the second is still running.
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as two:
        two = two if second_thread else one
        one.submit(first.__enter__).result()
        assert one.submit(blas_threads).result() == {1}
        two.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        two.submit(second.__exit__, None, None, None).result()
    assert blas_threads() == before


@pytest.mark.parametrize(("blas", "cores", "workers"), [(1, 4, 1), (2, 1, 1), (2, 4, 2)])
def test_the_workers_obey_the_users_limits(monkeypatch, blas, cores, workers):
    asked, pool = [], _threads.ThreadPoolExecutor
    monkeypatch.setattr(_threads, "ThreadPoolExecutor", lambda n: asked.append(n) or pool(n))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)), raising=False)
    with threadpool_limits(blas), _threads.threads_for(as_table(np.zeros((10, 1)))):
        assert _threads.parallel_map(abs, [-1, -2], rows=1000) == [1, 2]
    assert asked == [workers]

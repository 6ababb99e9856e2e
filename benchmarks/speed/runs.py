"""This library's runs that need a process of their own: a fresh one, or an earlier release's."""

import functools
import re
import time
from pathlib import Path

import jax
import numpy as np
from remote import serve

import pacbayes_jax as pb

RISK = pb.risks.linear_zero_one()


def problem(X, family):
    prior = pb.DiagonalGaussian(np.zeros(X.shape[1]), 1.0)
    start = pb.FullGaussian.from_diagonal(prior) if family == "full" else prior
    return pb.objective(RISK, prior, n=len(X), theorem="seeger"), start


def load(path):
    with np.load(path) as data:
        return data["X"], data["y"]


def first_run(path, steps):
    X, y = load(path)
    return float(np.asarray(pb.train(*problem(X, "diagonal"), X, y, steps=steps)[1].objective)[-1])


def full(X, y):
    found = pb.train(*problem(X, "full"), X, y)
    return jax.tree.map(lambda leaf: leaf[None], found)


def many_lams(X, y):
    prior = problem(X, "diagonal")[1]

    def trained(lam):
        return pb.train(pb.objective(RISK, prior, n=len(y), lam=lam), prior, X, y)

    return jax.vmap(trained)(np.geomspace(1e3, 1e5, 32))


@functools.cache
def compiled(name, path):
    rows = jax.device_put(load(path))
    return functools.partial(jax.jit(globals()[name]).lower(*rows).compile(), *rows)


def until_it_stops(name, path):
    """The seconds that `full` or `many_lams` takes once compiled."""
    run = compiled(name, path)
    began = time.perf_counter()
    jax.block_until_ready(run())
    return time.perf_counter() - began


def reached(name, path):
    """The objective at which each of its runs stops, and the best of their certificates."""
    (posteriors, history), (X, y) = compiled(name, path)(), load(path)
    objectives, prior = history.objective[:, -1].tolist(), problem(X, "diagonal")[1]

    def bound(i):
        posterior = jax.tree.map(lambda leaf: leaf[i], posteriors)
        return pb.certify(RISK, posterior, prior, X, y, prior_data="none").bound

    return objectives, min(map(bound, range(len(objectives))))


def source():
    return str(Path(pb.__file__).parents[1])


def memory_of_a_gradient(n, d):
    """The most bytes that the process gains during its first gradient. It needs Linux."""

    def resident(field):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    X, y = jax.block_until_ready(jax.device_put((np.ones((n, d), np.float32), np.ones(n, int))))
    objective, start = problem(X, "diagonal")
    gradient = jax.jit(jax.value_and_grad(objective)).lower(start, X, y).compile()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    jax.block_until_ready(gradient(start, X, y))
    # XLA's own buffers are added, in case they reuse memory that the process already had.
    return resident("VmHWM") - before + gradient.memory_analysis().temp_size_in_bytes


if __name__ == "__main__":
    serve(globals())

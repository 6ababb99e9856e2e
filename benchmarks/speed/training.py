"""Whole runs on pairs of MNIST digits, from the prior N(0, I)."""

import contextlib
import functools
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from common import PAIRS, Result, medians, pair, timed
from remote import remote
from runs import RISK, problem

import pacbayes_jax as pb

# Adam's rates: for the mean and the log stds, and for the entries below a full factor's diagonal.
RATES = {
    "diagonal": [(0.03, 0), (0.1, 0), (0.2, 0), (0.3, 0), (0.5, 0)],
    "full": [(0.1, 0.01), (0.1, 0.003), (0.03, 0.003), (0.2, 0.02)],
}
TURNS = {"diagonal": 7, "full": 2}
MOST_SECONDS = 120  # for one run of PyTorch


@contextlib.contextmanager
def saved(options, name):
    """A pair's rows, and a file of them for other processes."""
    X, y = pair(options.data, name)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "rows.npz"), X=X, y=y)
        yield X, y, path


def convergence(options):
    for family in RATES if options.torch else ():
        for name in PAIRS:
            with saved(options, name) as rows, remote(options.torch, "pytorch.py") as torch:
                yield from against_adam(options, family, name, *rows, torch)


def against_adam(options, family, name, X, y, path, torch):
    """Each side has its rows in its own arrays before the clock starts."""
    arguments = *problem(X, family), *jax.device_put((X, y))
    history = np.asarray(pb.train(*arguments)[1].objective)
    goal = 1.01 * float(history.min())
    steps = int(np.argmax(history <= goal)) + 1
    assert pb.train(*arguments, steps=steps)[1].objective[-1] <= goal

    runs, most = {}, MOST_SECONDS
    for rate in RATES[family]:
        runs[rate] = torch("adam", path, family, goal, rate, most)
        most = min(most, 1.1 * runs[rate]["seconds"])
    best = min(runs, key=lambda rate: (max(goal, runs[rate]["bound"]), runs[rate]["seconds"]))
    adam = "adam", path, family, goal, best, MOST_SECONDS
    contenders = {
        "ours": timed(lambda: pb.train(*arguments, steps=steps)),
        "theirs": lambda: torch(*adam)["seconds"],
    }
    ours, theirs = medians(contenders, TURNS[family]).values()
    detail = (
        f"{steps} steps in {ours:.3f} s; PyTorch {runs[best]['version']} at {best}: {theirs:.2f} s"
    )
    detail += f", and stopped short at {runs[best]['bound']:.4f}" * (runs[best]["bound"] > goal)
    title = f"to 1% of the best, {family}, {name}: faster than Adam"
    yield Result(title, theirs / ours, detail, is_speedup=True)
    if family == "diagonal":
        contenders = {
            "ours": timed(
                lambda: whole_process(sys.executable, "runs.py", "first_run", path, steps)
            ),
            "theirs": timed(lambda: whole_process(options.torch, "pytorch.py", *adam)),
        }
        ours, theirs = medians(contenders, turns=7).values()
        detail = f"{ours:.2f} s against {theirs:.2f} s"
        yield Result(
            f"the same in a whole process, {name}: faster", theirs / ours, detail, is_speedup=True
        )


def whole_process(python, script, *words):
    with remote(python, script, JAX_ENABLE_COMPILATION_CACHE="false") as call:
        call(*words)


def until_stopping(options):
    """Times runs that stop by themselves, and compares them with an earlier release's if given."""
    with saved(options, "4 v 9") as (_, _, path), remote(sys.executable, "runs.py") as now:
        for name, title in (
            ("full", "a full covariance until it stops"),
            ("many_lams", "32 lams by vmap until they stop"),
        ):
            if options.before:
                yield from against_before(options.before, now, name, title, path)
            else:
                times = medians({name: functools.partial(now, "until_it_stops", name, path)}, 3)
                yield Result(f"{title}: seconds", times[name], "")


def against_before(checkout, now, name, title, path):
    folder = str(checkout.resolve())
    with remote(sys.executable, "runs.py", PYTHONPATH=folder) as before:
        assert before("source") == folder != now("source")
        contenders = {
            side: functools.partial(side, "until_it_stops", name, path) for side in (now, before)
        }
        ours, theirs = medians(contenders, turns=3).values()
        detail = f"{ours:.1f} s against {theirs:.1f} s"
        yield Result(f"{title}: faster than before", theirs / ours, detail, is_speedup=True)
        ends = zip(now("reached", name, path), before("reached", name, path), strict=True)
        higher, looser = (100 * (np.divide(new, old) - 1) for new, old in ends)
        detail = (
            f"objectives {higher.mean():+.2f}%, from {higher.min():+.2f} to {higher.max():+.2f}"
        )
        yield Result(f"{title}: % looser, best certificate", float(looser), detail)


def certifying(options):
    """Times `pb.certify` beside training that is already compiled."""
    with np.load(options.data / "mnist.npz") as data:
        digits = (
            data["x_train"][:10_000].reshape(-1, 784) / np.float32(255),
            data["y_train"][:10_000],
        )
    binary = pair(options.data, "1 v 7")
    ten = pb.DiagonalGaussian(np.zeros((784, 10)), 1.0)
    for name, (X, y), (objective, start) in (
        ("diagonal", binary, problem(binary[0], "diagonal")),
        ("full", binary, problem(binary[0], "full")),
        ("ten classes", digits, (pb.objective(RISK, ten, n=10_000), ten)),
    ):
        yield timed_certificate(name, objective, start, X, y)


def timed_certificate(name, objective, start, X, y):
    posterior, _ = pb.train(objective, start, X, y)
    contenders = {
        "training": timed(lambda: pb.train(objective, start, X, y)),
        "proving": timed(
            lambda: pb.certify(RISK, posterior, objective.prior, X, y, prior_data="none").bound
        ),
    }
    training, proving = medians(contenders, turns=3).values()
    detail = f"{proving:.2f} s against {training:.2f} s"
    return Result(f"certify over training, {name}", proving / training, detail)

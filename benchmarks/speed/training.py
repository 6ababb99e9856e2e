"""Whole runs on pairs of MNIST digits, from the prior N(0, I)."""

import json
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from common import PAIRS, Result, elsewhere, pair, seconds

import pacbayes_jax as pb

RISK = pb.risks.linear_zero_one()
# For the mean and the log stds, and for the entries below a full factor's diagonal.
RATES = {
    "diagonal": [(0.03, 0), (0.1, 0), (0.3, 0)],
    "full": [(0.1, 0.003), (0.1, 0.01), (0.03, 0.003)],
}
PATIENCE = 11  # PyTorch is stopped at so many times our own time


def problem(X, family):
    prior = pb.DiagonalGaussian(np.zeros(X.shape[1]), 1.0)
    start = pb.FullGaussian.from_diagonal(prior) if family == "full" else prior
    return pb.objective(RISK, prior, n=len(X), theorem="seeger"), start


def cold(folder, name, family, steps):
    """In a new process: the seconds for so many steps, with compilation and then without."""
    X, y = pair(folder, name)
    jnp.zeros(1)  # starts the backend, as importing PyTorch does
    return [seconds(lambda: pb.train(*problem(X, family), X, y, steps=int(steps))) for _ in "12"]


def convergence(options):
    """Adam's rates are the best for each pair; for a full covariance, the best on the first."""
    for family, rates in RATES.items() if options.torch else ():
        for name in PAIRS:
            X, y = pair(options.data, name)
            history = np.asarray(pb.train(*problem(X, family), X, y)[1].objective)
            goal = 1.01 * float(history.min())
            steps = int(np.argmax(history <= goal)) + 1
            first, again = elsewhere(
                sys.executable, "training.py", options.data, name, family, steps
            )
            runs, most = {}, PATIENCE * first
            with tempfile.TemporaryDirectory() as folder:
                np.savez(path := Path(folder, "rows.npz"), X=X, y=y)
                for rate in rates:
                    arguments = ("adam", path, family, goal, json.dumps(rate), most)
                    runs[rate] = elsewhere(options.torch, "pytorch.py", *arguments)
                    most = min(most, runs[rate]["seconds"])
            best = min(
                runs, key=lambda rate: (max(goal, runs[rate]["bound"]), runs[rate]["seconds"])
            )
            taken, reached, version = runs[best].values()
            rates = [best] if family == "full" else rates
            detail = (
                f"{steps} steps, {first:.2f} s ({again:.2f} s once compiled); PyTorch {version} at "
                f"{best}: {taken:.2f} s"
                + (f", stopped at {reached:.4f} of {goal:.4f}" * (reached > goal))
            )
            yield Result(
                f"to 1% of the best, {family}, {name}: faster than Adam", taken / first, detail, 10
            )


def many_lams(options):
    """Left to converge, every lam of a batch takes as many steps as the slowest."""
    X, y = jax.device_put(pair(options.data, "4 v 9"))
    for name, steps in (("60 steps", 60), ("to convergence", 1000)):
        together, apart = timed_lams(X, y, steps)
        detail = f"{together:.1f} s against {apart:.1f} s"
        yield Result(f"32 lams by vmap, {name}: faster than 32 runs", apart / together, detail, 5)


def timed_lams(X, y, steps):
    prior, lams = problem(X, "diagonal")[1], jnp.geomspace(1e3, 1e5, 32)

    def trained(lam, X, y):
        objective = pb.objective(RISK, prior, n=len(y), lam=lam)
        return pb.train(objective, prior, X, y, steps=steps)[1].objective[-1]

    one, all_ = (
        jax.jit(f).lower(lam, X, y).compile()
        for f, lam in ((trained, lams[0]), (jax.vmap(trained, (0, None, None)), lams))
    )
    found = []
    apart = seconds(lambda: found.append(jnp.stack([one(lam, X, y) for lam in lams])) or found)
    together = seconds(lambda: found.append(all_(lams, X, y)) or found)
    np.testing.assert_allclose(np.median(found[0] / found[1]), 1, rtol=0.02)
    return together, apart


def certifying(options):
    """Against training that is already compiled."""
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
    train, found = jax.jit(pb.train).lower(objective, start, X, y).compile(), []
    training = seconds(lambda: found.append(train(objective, start, X, y)[0]) or found)
    proving = seconds(
        lambda: pb.certify(RISK, *found, objective.prior, X, y, prior_data="none").bound
    )
    detail = f"{proving:.2f} s against {training:.2f} s"
    return Result(f"certify over training, {name}", proving / training, detail, 1, False)


if __name__ == "__main__":
    print(json.dumps(cold(*sys.argv[1:])))

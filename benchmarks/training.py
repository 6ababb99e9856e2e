"""Runs `pb.train` with its defaults on the kl bound, from the prior N(0, I), and certifies.

    ./run python benchmarks/training.py DATA --rows wdbc 1v7

DATA holds `mnist.npz` (`x_train`, `y_train`) and `tables/wdbc.csv` (a header, the label last).
"steps" counts the steps up to the last improvement, and "seconds" leaves out compilation. The
Adam line is the diagonal family's best of several rates, each with 1000 cosine-decayed steps; its
seconds are for one rate. Choosing a posterior is free, so that certificate is valid too.
"""

import argparse
import functools
import time
from pathlib import Path

import jax
import numpy as np
import optax
from _images import binary_task

import pacbayes_jax as pb

RISK = pb.risks.linear_zero_one()
ADAM_STEPS = 1000


def wdbc(folder):
    cells = np.loadtxt(folder / "tables" / "wdbc.csv", dtype=str, delimiter=",", skiprows=1)
    X = np.column_stack([cells[:, :-1].astype(float), np.ones(len(cells))])
    return X, np.unique(cells[:, -1], return_inverse=True)[1]


TASKS = {
    "wdbc": wdbc,
    "1v7": functools.partial(binary_task, negative=[1], positive=[7]),
    "4v9": functools.partial(binary_task, negative=[4], positive=[9]),
    "5v6": functools.partial(binary_task, negative=[5], positive=[6]),
    "0-4v5-9": functools.partial(binary_task, negative=range(5), positive=range(5, 10)),
}


def with_adam(objective, start, X, y, rate):
    optimizer = optax.adam(optax.cosine_decay_schedule(rate, ADAM_STEPS))
    return pb.train(objective, start, X, y, optimizer=optimizer, steps=ADAM_STEPS)


def run_task(X, y, families, rates):
    """Yields a name, a certified bound, the steps and the seconds for each way to train."""
    prior = pb.IsotropicGaussian(np.zeros(X.shape[1]), 1.0)
    starts = {
        "isotropic": prior,
        "diagonal": pb.DiagonalGaussian(prior.mean, 1.0),
        "full": pb.FullGaussian.from_diagonal(prior),
    }
    objective = pb.objective(RISK, prior, n=len(X), theorem="seeger")
    rows = jax.device_put((X, y))

    def measure(train, start, *extra):
        compiled = jax.jit(train).lower(objective, start, *rows, *extra).compile()
        began = time.perf_counter()
        posterior, history = jax.block_until_ready(compiled(objective, start, *rows, *extra))
        seconds = time.perf_counter() - began
        certificate = pb.certify(RISK, posterior, prior, X, y, prior_data="none", theorem="seeger")
        return certificate.bound, int(np.argmin(history.objective)) + 1, seconds

    for family in families:
        yield family, *measure(pb.train, starts[family])
    if "diagonal" in families and rates:
        results = {rate: measure(with_adam, starts["diagonal"], rate) for rate in rates}
        best = min(results, key=results.get)
        yield f"diagonal, Adam at {best:g}", *results[best]


def main():
    families = ["isotropic", "diagonal", "full"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--rows", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--families", nargs="+", choices=families, default=families)
    parser.add_argument(
        "--rates", nargs="*", type=float, default=[0.01, 0.03, 0.1, 0.3, 1], help="none skips Adam"
    )
    options = parser.parse_args()

    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}, delta 0.05")
    print(f"{'data':<8} {'posterior':<24} {'bound':>7} {'steps':>6} {'seconds':>8}")
    for task in options.rows:
        results = run_task(*TASKS[task](options.data), options.families, options.rates)
        for name, bound, steps, seconds in results:
            shown = np.ceil(bound * 1e5) / 1e5
            print(f"{task:<8} {name:<24} {shown:7.5f} {steps:6d} {seconds:8.2f}", flush=True)


if __name__ == "__main__":
    main()

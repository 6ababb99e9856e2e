"""Times the value and gradient of the diagonal Gibbs risk, on synthetic float32 rows.

Beside it: `jax.grad` of the plain formula, and one matrix-vector product, which is the cost of
reading the rows once.

    ./run python benchmarks/risk_speed.py
"""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

import pacbayes_jax as pb

BURST = 6


def plain_risk(posterior, X, y):
    return ndtr(-(2 * y - 1) * (X @ posterior.mean) / jnp.sqrt(X**2 @ posterior.std**2)).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=60_000)
    parser.add_argument("--columns", type=int, default=784)
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    X = jnp.asarray(rng.random((options.rows, options.columns), np.float32))
    y = jnp.asarray(rng.integers(2, size=options.rows))
    posterior = pb.DiagonalGaussian(rng.normal(size=options.columns), 1.0)
    contenders = {
        "pb.risks.linear_zero_one": jax.jit(jax.value_and_grad(pb.risks.linear_zero_one())),
        "plain jax.grad": jax.jit(jax.value_and_grad(plain_risk)),
        "matrix-vector product": jax.jit(lambda posterior, X, y: X @ posterior.mean),
    }

    # These calls also compile, so that the timed ones do not.
    ours, plain, _ = (jax.block_until_ready(fn(posterior, X, y)) for fn in contenders.values())
    for found, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())

    # Taking turns spreads any other load on the machine over all three. A training loop repeats
    # one call, so each turn is a burst; its first call, which follows other work, is kept apart.
    times = {name: np.zeros((options.repeats, BURST)) for name in contenders}
    for turn in range(options.repeats):
        for name, fn in contenders.items():
            for call in range(BURST):
                began = time.perf_counter()
                jax.block_until_ready(fn(posterior, X, y))
                times[name][turn, call] = 1000 * (time.perf_counter() - began)

    device = jax.devices()[0].device_kind
    print(f"{options.rows} x {options.columns} on {device}, JAX {jax.__version__}; medians")
    for title, calls in (("Repeated calls", slice(1, None)), ("First calls", slice(1))):
        ours, plain, product = medians = [np.median(taken[:, calls]) for taken in times.values()]
        print(title)
        for name, median in zip(times, medians, strict=True):
            print(f"  {name:<26} {median:7.2f} ms")
        print(f"  {plain / ours:.1f} times as fast as plain jax.grad")
        print(f"  {ours / product:.1f} times the cost of one matrix-vector product")


if __name__ == "__main__":
    main()

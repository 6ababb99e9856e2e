"""A million kl inversions under jit and vmap, beside SciPy's brentq in a loop.

./run python benchmarks/kl_inverse.py

brentq solves a subset, and the times are compared per inversion. It is asked for no more accuracy
than the dtype holds, gets a tight bracket, and calls `math` on Python floats. Errors are relative,
on that subset, against the proof's ball arithmetic.
"""

import math
import os
import time

import jax
import numpy as np
from scipy.optimize import brentq

import pacbayes_jax as pb
from pacbayes_jax.bounds._formula import FORMULAS
from pacbayes_jax.proof._balls import evaluate

SIZE = 1_000_000
SUBSET = 10_000
REPEATS = 7


def excess(p, q, c):
    gap = p - q
    return -q * math.log1p(gap / q) - (1 - q) * math.log1p(-gap / (1 - q)) - c


def by_brentq(pairs, tolerance):
    roots = []
    for q, c in pairs:
        # From Pinsker's inequality, and from kl >= (p - q)^2 / (2p).
        high = min(q + math.sqrt(c / 2) + 1e-9, q + c + math.sqrt(c * (c + 2 * q)), 1 - 1e-12)
        roots.append(brentq(excess, q, high, args=(q, c), xtol=1e-300, rtol=tolerance))
    return np.array(roots)


def best_time(function, *arguments):
    """The result and the least time. The first call compiles, and is not counted."""
    result, times = jax.block_until_ready(function(*arguments)), []
    for _ in range(REPEATS):
        start = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        times.append(time.perf_counter() - start)
    return np.asarray(result), min(times)


def compare(dtype):
    rng = np.random.default_rng(0)
    q = rng.uniform(1e-4, 0.9, SIZE).astype(dtype)
    c = (10 ** rng.uniform(-5, 0, SIZE)).astype(dtype)
    pairs = list(zip(q[:SUBSET].tolist(), c[:SUBSET].tolist(), strict=True))
    truth = np.array([evaluate(FORMULAS["kl_inv_upper"], {"q": q, "c": c}) for q, c in pairs])

    batched = jax.jit(jax.vmap(pb.bounds.kl_inv_upper))
    ours, our_time = best_time(batched, jax.device_put(q), jax.device_put(c))
    theirs, their_time = best_time(by_brentq, pairs, 4 * float(np.finfo(dtype).eps))

    our_time, their_time = our_time / SIZE, their_time / SUBSET
    our_error, their_error = (np.abs(x[:SUBSET] / truth - 1).max() for x in (ours, theirs))
    print(
        f"{dtype.__name__:8}{our_time * 1e9:10.1f}{their_time * 1e9:12.0f}"
        f"{their_time / our_time:8.0f}{our_error:12.1e}{their_error:14.1e}"
    )


def main():
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}; {os.cpu_count()} cores.")
    print(f"JAX solves {SIZE:,} and brentq, on one core, {SUBSET:,}. Best of {REPEATS}.")
    print(f"{'':8}{'JAX ns':>10}{'brentq ns':>12}{'ratio':>8}{'JAX error':>12}{'brentq error':>14}")
    with jax.enable_x64(True):
        for dtype in (np.float32, np.float64):
            compare(dtype)


if __name__ == "__main__":
    main()

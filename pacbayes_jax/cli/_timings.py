"""The measurements of `pacbayes bench`."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from pacbayes_jax import kernel, training
from pacbayes_jax._checks import explaining_memory
from pacbayes_jax.gaussians import DiagonalGaussian, FullGaussian
from pacbayes_jax.risks import linear_zero_one

_COLUMNS = 784
# The rows, and the side of a square matrix. Both are too large for the device's caches.
_CPU_SIZES, _ACCELERATOR_SIZES = (60_000, 2048), (600_000, 8192)
# For each step: the scores, whether the covariance is full, and its share of the rows.
_STEPS = {
    "diagonal": (1, False, 1.0),
    "diagonal, ten classes": (10, False, 1.0),
    "full covariance": (1, True, 0.5),
}
_TURNS, _TURN_SECONDS = 4, 0.3


@explaining_memory()
def measure() -> dict[str, Any]:
    device = jax.devices()[0]
    rows, side = _CPU_SIZES if device.platform == "cpu" else _ACCELERATOR_SIZES
    X = jax.random.uniform(jax.random.key(0), (rows, _COLUMNS), jnp.float32, -1, 1)
    product, square, vector = jax.jit(jnp.matmul), jnp.ones((side, side), X.dtype), X[0]
    work = {"read": lambda: product(X, vector), "multiply": lambda: product(square, square)}
    for name, (scores, full, share) in _STEPS.items():
        work[name] = _step(X[: round(share * rows)], scores, full)
    seconds = _medians(work)
    bandwidth, rate = X.nbytes / seconds["read"], 2 * side**3 / seconds["multiply"]

    def shares(name: str, scores: int, full: bool, share: float) -> dict[str, float]:
        # A step is credited with one read of its rows and four products with them, of which those
        # with a triangular factor count half.
        n = round(share * rows)
        operations = 4 * n * _COLUMNS * (scores + (_COLUMNS / 2 if full else scores))
        return {
            "rows": n,
            "columns": _COLUMNS,
            "seconds": seconds[name],
            "share_of_bandwidth": share * X.nbytes / seconds[name] / bandwidth,
            "share_of_product_rate": operations / seconds[name] / rate,
        }

    instructions = kernel.instructions() if device.platform == "cpu" else None
    return {
        "device": device.device_kind,
        "platform": device.platform,
        "jax": jax.__version__,
        "kernel": instructions is not None,
        "instructions": instructions,
        "bandwidth_gb_per_s": bandwidth / 1e9,
        "product_rate_gflop_per_s": rate / 1e9,
        "steps": {name: shares(name, *step) for name, step in _STEPS.items()},
    }


def _step(X: jax.Array, scores: int, full: bool) -> Callable[[], Any]:
    """Returns a function that takes one default step, with most rows near the boundary."""
    keys = jax.random.split(jax.random.key(1))
    mean = jax.random.normal(keys[0], (_COLUMNS, scores) if scores > 1 else (_COLUMNS,), X.dtype)
    y = jax.random.randint(keys[1], (len(X),), 0, max(scores, 2))
    prior = DiagonalGaussian(mean, 1.0)
    objective = training.objective(linear_zero_one(), prior, n=len(X))
    state = training.init(objective, FullGaussian.from_diagonal(prior) if full else prior, X, y)
    step = jax.jit(training.step)
    return lambda: step(objective, state, X, y)


def _medians(work: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    """Returns each function's median time. They take turns, so other load affects all alike."""
    times: dict[str, list[float]] = {name: [] for name in work}
    jax.block_until_ready([fn() for fn in work.values()])  # compiles them
    for _ in range(_TURNS):
        for name, fn in work.items():
            turn: list[float] = []
            while sum(turn) < _TURN_SECONDS:
                began = time.perf_counter()
                jax.block_until_ready(fn())
                turn.append(time.perf_counter() - began)
            times[name] += turn
    return {name: statistics.median(taken) for name, taken in times.items()}

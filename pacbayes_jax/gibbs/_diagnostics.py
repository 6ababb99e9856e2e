"""Diagnostics of Markov chains. blackjax has some, but two samplers must work without it.

R-hat and the effective sample size are as in Gelman et al., Bayesian Data Analysis, chapter 11.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_NEIGHBOURS = 8
_LEAST_MOVE = 4  # in units of the last place


@jax.jit
def diagnose(samples: Array) -> tuple[Array, Array]:
    """Returns split R-hat and the effective sample size of draws of shape (chains, steps, ...).

    Each coordinate gets its own, and a constant one gets NaN.
    """
    shape, half = samples.shape[2:], samples.shape[1] // 2
    # Splitting each chain in two makes a drift show as a disagreement between the halves.
    draws = jnp.concatenate([samples[:, :half], samples[:, -half:]])
    draws = draws.reshape(len(draws), half, -1).astype(jnp.result_type(samples, float))
    draws -= draws[:1, :1]
    draws /= jnp.abs(draws).max(axis=(0, 1), keepdims=True)
    means = draws.mean(axis=1, keepdims=True)
    power = jnp.abs(jnp.fft.rfft(draws - means, 2 * half, axis=1)) ** 2
    covariances = jnp.fft.irfft(power.mean(axis=0), axis=0)[:half] / (half - 1)
    within = covariances[:1]
    pooled = within * (half - 1) / half + means.var(axis=0, ddof=1)

    # Geyer's rule: sums of neighbouring correlations are positive and falling; the rest is noise.
    correlations = 1 - (within - covariances) / pooled
    pairs = correlations[: half - half % 2].reshape(half // 2, 2, -1).sum(axis=1)
    time = 2 * jnp.maximum(jax.lax.cummin(pairs), 0).sum(axis=0) - 1
    total = len(draws) * half
    ess = total / jnp.maximum(time, 1 / math.log10(total))
    return jnp.sqrt(pooled / within).reshape(shape), ess.reshape(shape)


def rounding(log_density: Callable[[Any], Array], position: Any) -> Array:
    """Returns an estimate of the log density's rounding error at this position, in nats.

    The value's own precision is only a lower limit, since large terms may have cancelled in it.
    Their error shows as scatter among the values at the next few floats.
    """

    def nudged(steps: Array) -> Array:
        def nudge(leaf: Array) -> Array:
            is_float = jnp.issubdtype(leaf.dtype, jnp.floating)
            return leaf + steps.astype(leaf.dtype) * jnp.spacing(leaf) if is_float else leaf

        return log_density(jax.tree.map(nudge, position))

    values = jax.lax.map(nudged, jnp.arange(_NEIGHBOURS))
    # A second difference ignores the density's own slope, and has 6 times the errors' variance.
    scatter = jnp.sqrt(jnp.mean(jnp.diff(values, n=2) ** 2) / 6)
    floor = jnp.finfo(values.dtype).eps * jnp.abs(values[0])
    return jnp.maximum(floor, jnp.where(jnp.isfinite(scatter), scatter, 0))


def is_unresolved(samples: Any) -> bool:
    """Returns whether some coordinate moves, but never by more than a few units of rounding."""
    if not jnp.issubdtype(samples.dtype, jnp.floating):
        return False
    draws = np.asarray(samples, np.float64)
    moves = np.abs(np.diff(draws, axis=1)).max(axis=(0, 1))
    places = float(jnp.finfo(samples.dtype).eps) * np.abs(draws).max(axis=(0, 1))
    return bool(np.any((moves > 0) & (moves <= _LEAST_MOVE * places)))

"""A cheap, smooth surrogate for a dense network's Gibbs error. Only the search uses it."""

import contextlib
import functools
import math
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr

from pacbayes_jax.architectures.factored import Factored

_TINY = 1e-20  # keeps the slope of a square root finite


def dot(a: Array, b: Array) -> Array:
    """Returns a matrix product, in bfloat16 where that is faster."""
    is_faster = jax.default_backend() != "cpu" or _cpu_has_bfloat16()
    return _short_dot(a, b) if is_faster else jnp.dot(a, b)


@functools.cache
def _cpu_has_bfloat16() -> bool:
    with contextlib.suppress(OSError):
        return "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    return False


def _product(a: Array, b: Array) -> Array:
    return jnp.dot(a, b, preferred_element_type=jnp.float32)


@jax.custom_vjp
def _short_dot(a: Array, b: Array) -> Array:
    """Returns a matrix product of bfloat16 factors, in the backward pass too."""
    return _dot_forward(a, b)[0]


def _dot_forward(a: Array, b: Array) -> tuple[Array, tuple[Array, Array]]:
    short = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return _product(*short).astype(a.dtype), short


def _dot_backward(short: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    (a, b), g = short, slope.astype(jnp.bfloat16)
    # XLA's CPU kernel for bfloat16 takes no transposed factor. A padding keeps each transpose from
    # being folded into its product.
    extra = (0, 32 - len(g) % 32)
    by_a = _product(b, jnp.pad(g.T, ((0, 0), extra)))[:, : len(g)].T
    by_b = _product(jnp.pad(a.T, ((0, 0), extra)), jnp.pad(g, (extra, (0, 0))))
    return by_a.astype(slope.dtype), by_b.astype(slope.dtype)


_short_dot.defvjp(_dot_forward, _dot_backward)


def log_right(
    means: list[dict[str, Array]],
    log_stds: list[dict[str, Any]],
    h: Array,
    y: Array,
    key: Array,
) -> Array:
    """Returns about the log of each row's chance of beating every other class.

    The last hidden layer is not drawn. Its many independent units make the scores nearly normal,
    so their moments give a smooth error whose gradient has little noise.
    """
    spread = jnp.zeros_like(h)
    for i, (mean, log_std) in enumerate(zip(means[:-1], log_stds[:-1], strict=True)):
        centre = dot(h, mean["w"]) + mean["b"][None]
        std = jnp.sqrt(_variance(h * h, log_std))
        if i < len(means) - 2:
            h = jax.nn.relu(centre + std * _noise(jax.random.fold_in(key, i), centre))
        else:
            h, spread = _relu_moments(centre, std)
    w, right = means[-1]["w"], jax.nn.one_hot(y, len(means[-1]["b"]), dtype=h.dtype)

    def own(values: Array) -> Array:
        return jnp.sum(right * values, axis=1, keepdims=True)

    scores = h @ w + means[-1]["b"][None]
    alone = _variance(h * h + spread, log_stds[-1])
    shared = spread @ (w * w)
    shared = jax.nn.relu(own(shared) + shared - 2 * (spread * (right @ w.T)) @ w)
    lead = (own(scores) - scores) * jax.lax.rsqrt(own(alone) + alone + shared)
    return jnp.sum((1 - right) * log_ndtr(jnp.clip(lead, -30, 8)), axis=1)


def _variance(squares: Array, log_std: dict[str, Any]) -> Array:
    variance = jax.tree.map(lambda leaf: jnp.exp(2 * leaf), log_std)
    w = variance["w"]
    if isinstance(w, Factored):
        total = jnp.sum(squares * w.inputs.T, axis=1, keepdims=True) * w.outputs[None]
    else:
        total = dot(squares, w)
    return total + variance["b"][None] + _TINY


def _noise(key: Array, like: Array) -> Array:
    """Returns cheap noise that is nearly normal: the standardised count of heads in 16 tosses."""
    words = jax.random.bits(key, (len(like), math.ceil(like.shape[1] / 2)), jnp.uint32)
    heads = jax.lax.population_count(jnp.concatenate([words >> 16, words & 0xFFFF], axis=1))
    return heads[:, : like.shape[1]].astype(like.dtype) / 2 - 4


def _relu_moments(mean: Array, std: Array) -> tuple[Array, Array]:
    """Returns the mean and the variance of max(0, N(mean, std^2))."""
    z = jnp.clip(mean / std, -6, 6)
    on = (1 + jax.lax.erf(z / math.sqrt(2))) / 2
    density = jnp.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    first = z * on + density
    return mean * on + std * density, std * std * jax.nn.relu(on + first * (z - first))

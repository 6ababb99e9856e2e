"""The binary kl and its inverses in floating point, with implicit derivatives.

Each probability is passed with its complement (`q`, `q_bar`), so that both tails keep their
relative accuracy and one solver serves both inverses.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

_SERIES_BELOW = 0.03
_SATURATED = 50.0  # beyond this, exp(-t) is lost beside 1


def _log1p_excess(x: Array) -> Array:
    """Returns x - log1p(x) for small x, where the difference cancels."""
    return x * x * jnp.polyval(jnp.array([(-1) ** k / k for k in range(11, 1, -1)], x.dtype), x)


def _expm1_excess(t: Array) -> Array:
    """Returns t + expm1(-t) for small t, where the sum cancels."""
    series = [(-1) ** k / math.factorial(k) for k in range(8, 1, -1)]
    return t * t * jnp.polyval(jnp.array(series, t.dtype), t)


def _log(q: Array, q_bar: Array) -> Array:
    return jnp.where(q < 0.5, jnp.log(q), jnp.log1p(-q_bar))


def _half_kl(q: Array, p: Array, gap: Array) -> Array:
    """Returns q ln(q/p) + gap, with gap = p - q. It is never negative, so a sum cannot cancel."""
    x = gap / q
    log_ratio = jnp.where(jnp.abs(x) < 0.5, jnp.log1p(x), jnp.log(p / q))
    value = jnp.where(jnp.abs(x) < _SERIES_BELOW, q * _log1p_excess(x), gap - q * log_ratio)
    return jnp.where(q == 0, gap, value)


@jax.custom_jvp
def binary_kl(q: Array, p: Array) -> Array:
    return _half_kl(q, p, p - q) + _half_kl(1 - q, 1 - p, q - p)


@binary_kl.defjvp
def _binary_kl_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    q, p = primals
    # The slopes diverge at 0 and 1. Floors keep them finite, and leave the value unchanged.
    q_, q_bar, p_, p_bar = (jnp.maximum(x, jnp.finfo(x.dtype).tiny) for x in (q, 1 - q, p, 1 - p))
    by_q = jnp.log(q_ / p_) - jnp.log(q_bar / p_bar)
    by_p = jnp.where(q == 0, 1 / p_bar, jnp.where(q == 1, -1 / p_, (p - q) / (p_ * p_bar)))
    return binary_kl(q, p), by_q * tangents[0] + by_p * tangents[1]


@jax.custom_jvp
def solve(q: Array, q_bar: Array, c: Array) -> tuple[Array, Array, Array]:
    """Returns p, 1 - p and t = ln((1 - q) / (1 - p)), for the p >= q with kl(q||p) = c.

    In t the kl is convex and nearly linear, and the start is within a third of the root, so a
    fixed few steps of Halley's method reach full precision.
    """
    safe_q = jnp.maximum(q, jnp.finfo(q.dtype).tiny)
    far = (c - q * _log(safe_q, q_bar)) / q_bar  # exact once p rounds to 1
    t = jnp.minimum(far, c / q_bar + jnp.sqrt(2 * c) * jnp.sqrt(q / q_bar))
    for _ in range(3 if q.dtype == jnp.float64 else 2):
        drop = -jnp.expm1(-t)
        gap = q_bar * drop
        x = gap / safe_q
        value = q_bar * jnp.where(t < _SERIES_BELOW, _expm1_excess(t), t - drop)
        value += jnp.where(x < _SERIES_BELOW, q * _log1p_excess(x), gap - q * jnp.log1p(x))
        newton = (value - c) / gap * (q + gap)
        t -= newton / (1 - newton / drop * q / (q + gap) * (1 - drop) / 2)
    t = jnp.where(c == 0, 0, jnp.where(far > _SATURATED, far, t))
    return jnp.minimum(q - q_bar * jnp.expm1(-t), 1), q_bar * jnp.exp(-t), t


@solve.defjvp
def _solve_jvp(
    primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[tuple[Array, Array, Array], tuple[Array, Array, Array]]:
    (q, q_bar, _), (dq, _, dc) = primals, tangents
    roots = solve(*primals)
    # The slope in c diverges at c = 0, and the slope in q at q = 0. Floors keep both finite.
    tiny = jnp.finfo(q.dtype).tiny
    floor = math.sqrt(tiny)
    t = jnp.clip(roots[2], floor, 1e3)
    drop = -jnp.expm1(-t)
    gap = q_bar * drop
    logit_gap = jnp.log1p(gap / jnp.maximum(q, tiny)) + t
    by_c = (q + gap) * jnp.exp(-t) / drop
    dp = by_c * dc + by_c * logit_gap * dq
    t_by_c = (q + gap) / jnp.maximum(gap, floor)
    dt = t_by_c * dc + (t_by_c * logit_gap - 1 / jnp.maximum(q_bar, floor)) * dq
    return roots, (dp, -dp, dt)


def kl_inv_upper(q: Array, c: Array) -> Array:
    return solve(q, 1 - q, c)[0]


def kl_inv_lower(q: Array, c: Array) -> Array:
    return solve(1 - q, q, c)[1]


def kl_inv_upper_log1m(q: Array, c: Array) -> Array:
    return jnp.log1p(-q) - solve(q, 1 - q, c)[2]

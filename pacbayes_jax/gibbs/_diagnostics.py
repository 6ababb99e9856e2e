"""R-hat and the effective sample size, as in Gelman et al., Bayesian Data Analysis, chapter 11."""

import math

import jax
import jax.numpy as jnp
from jax import Array


@jax.jit
def diagnose(samples: Array) -> tuple[Array, Array]:
    """Both, for each coordinate of draws of shape (chains, steps, ...); NaN for a constant one."""
    shape, half = samples.shape[2:], samples.shape[1] // 2
    # Halving each chain turns a drift into a disagreement.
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

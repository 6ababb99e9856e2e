"""Whether a dense layer's variances stayed within the range of its floats.

JAX takes a number below that range as 0. A std of 1e-19 has such a square in float32, so a unit
that is noisy would pass for a certain one. These checks only watch: they change no draw.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array


def underflow(means: Array, variances: Array) -> Callable[[Array], Array]:
    """Returns a function from the inputs to the most std that underflow can take from a unit."""
    tiny = float(jnp.finfo(variances.dtype).tiny)
    edge, largest = math.sqrt(tiny), jnp.sqrt(variances.max(axis=0))
    # Each term of a variance can vanish as a product, through its weight, or through its input.
    fixed = edge * math.sqrt(len(variances) + 1)
    by_weight = jnp.where((variances < tiny).any(axis=0), edge, 0)
    # An input below the range cannot be told from 0, and the mean loses it too.
    unseen = tiny * (jnp.abs(means).sum(axis=0) + len(variances) * largest)

    def lost(h: Array) -> Array:
        sizes = jnp.abs(h)
        all_inputs = sizes.sum(axis=1, keepdims=True)
        small_inputs = jnp.where(sizes < edge, sizes, 0).sum(axis=1, keepdims=True)
        return fixed + unseen[None] + by_weight[None] * all_inputs + largest[None] * small_inputs

    return lost


def is_harmless(lost: Array, std: Array, size: Array) -> Array:
    """Returns, for each row, whether each unit's lost std is negligible beside `std` or `size`."""
    eps = float(jnp.finfo(std.dtype).eps)
    # Stds add by their squares.
    return (jnp.isfinite(std) & (lost <= jnp.maximum(math.sqrt(eps) * std, eps * size))).all(axis=1)


def leaves_the_winner(lost: Array, std: Array, mean: Array) -> Array:
    """Returns `is_harmless` for the last layer, where only leads count. The best mean must be 0."""
    is_best = jnp.arange(mean.shape[1])[None] == mean.argmax(axis=1)[:, None]
    second = jnp.where(is_best, -jnp.inf, mean).max(axis=1, keepdims=True)
    # The proof counts a certain tie as an error, which no lost noise could make worse.
    is_tie = ((second == 0) & (std == 0)).all(axis=1)
    return is_tie | is_harmless(lost, std, -jnp.where(is_best, second, mean))

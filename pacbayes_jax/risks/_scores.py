"""The Gaussian score w.x of a linear model, which every linear risk starts from."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pacbayes_jax._checks import InputError
from pacbayes_jax.gaussians import FullGaussian, Gaussian, _layout


class Weights(NamedTuple):
    """A posterior, ready to multiply rows. Two classes or a regression have K = 1 score."""

    mean: Array  # (K, d)
    spread: Array  # the variances, (K, d); or factors, (K, d, d) or one that is shared, (1, d, d)

    @property
    def is_full(self) -> bool:
        return self.spread.ndim == 3


class Scores(NamedTuple):
    """The scores of some rows. Each array has the shape (K, rows), or broadcasts to it."""

    mean: Array  # NaN where the variance overflows
    std: Array  # 1 where there is no variance, to keep gradients finite
    certain: Array  # where there is none


def check_shapes(
    posterior: Gaussian, X: tuple[int, ...], y: tuple[int, ...], *, classes: bool
) -> None:
    if len(X) != 2 or len(y) != 1:
        raise InputError(
            f"X must have the shape (rows, columns) and y (rows,); got {X} and {y}. Reshape them."
        )
    shape: tuple[int, ...] = getattr(posterior.mean, "shape", ())
    if shape != X[1:] and not (classes and len(shape) == 2 and shape[0] == X[1] and shape[1] > 1):
        raise InputError(
            f"X has {X[1]} columns, so the posterior's mean must be one array of shape {X[1:]}"
            f"{f', or ({X[1]}, K) for K classes' if classes else ''}; "
            f"got {_layout.describe(posterior.mean)}."
        )


def weights_of(posterior: Gaussian) -> Weights:
    blocks = posterior._blocks()
    if isinstance(posterior, FullGaussian):
        return Weights(blocks.mean, posterior.scale_tril.reshape(blocks.lower.shape))
    return Weights(blocks.mean, jnp.exp(2 * blocks.log_scale))


def moments(weights: Weights, X: Array) -> tuple[Array, Array]:
    """Each score's mean and variance. It is the plain twin of `kernel.moments`."""
    X = X.astype(jnp.result_type(X, weights.mean, jnp.float32))
    if weights.is_full:
        return _products(X, weights.mean), jnp.sum((X @ weights.spread) ** 2, axis=-1)
    return _products(X, weights.mean), _products(X * X, weights.spread)


def _products(X: Array, vectors: Array) -> Array:
    # XLA's CPU back end is much faster on a vector than on a matrix of one column.
    return (X @ vectors[0])[None] if len(vectors) == 1 else (X @ vectors.T).T


def scores(mean: Array, variance: Array) -> Scores:
    certain = variance == 0
    mean *= jnp.where(jnp.isfinite(variance), 1, jnp.nan)
    return Scores(mean, jnp.sqrt(jnp.where(certain, 1, variance)), certain)


def normal_tail(z: Array) -> Array:
    """Phi(-z)."""
    return jax.lax.erfc(z / math.sqrt(2)) / 2

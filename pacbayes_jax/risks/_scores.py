"""The Gaussian score w.x of a linear model, which every linear risk starts from."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pacbayes_jax._checks import InputError
from pacbayes_jax.gaussians import FullGaussian, Gaussian, _layout


class Weights(NamedTuple):
    """A posterior, ready to multiply rows. Exactly one of `variance` and `factor` is set."""

    mean: Array  # (d,) or (d, K)
    variance: Array | None  # shaped like the mean
    factor: Array | None  # (d, d), or (K, d, d)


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
    if isinstance(posterior, FullGaussian):
        return Weights(posterior.mean, None, posterior.scale_tril)
    variance = jnp.exp(2 * posterior._blocks().log_scale)
    return Weights(posterior.mean, _layout.unflatten(variance, posterior.mean), None)


def scores(weights: Weights, X: Array) -> tuple[Array, Array, Array]:
    """Each score's mean and std, and whether it has no variance.

    There the std reads 1, to keep gradients finite. Where it overflows, the mean reads NaN.
    """
    X = X.astype(jnp.result_type(X, weights.mean, jnp.float32))
    mean = X @ weights.mean
    if weights.variance is not None:
        variance = (X * X) @ weights.variance
    else:
        assert weights.factor is not None
        variance = jnp.sum((X @ weights.factor) ** 2, axis=-1).T
    if variance.ndim < mean.ndim:
        variance = variance[:, None]
    certain = variance == 0
    mean *= jnp.where(jnp.isfinite(variance), 1, jnp.nan)
    return mean, jnp.sqrt(jnp.where(certain, 1, variance)), certain


def normal_tail(z: Array) -> Array:
    """Phi(-z)."""
    return jax.lax.erfc(z / math.sqrt(2)) / 2

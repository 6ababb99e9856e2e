"""The exact Gibbs risk of a linear classifier."""

import math
from dataclasses import dataclass
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pacbayes_jax._checks import InputError
from pacbayes_jax.gaussians import Gaussian, _layout
from pacbayes_jax.risks._risk import Relax, Risk
from pacbayes_jax.rows._blocks import Pair, row_means


@dataclass(frozen=True)
class LinearZeroOne(Risk):
    """The zero-one loss of the rule "class 1 if w.x > 0", with w from the posterior."""

    def _check_shapes(self, posterior: Gaussian, X: tuple[int, ...], y: tuple[int, ...]) -> None:
        if len(X) != 2 or len(y) != 1:
            raise InputError(
                f"X must have the shape (rows, columns) and y (rows,); got {X} and {y}. "
                "Reshape them."
            )
        if getattr(posterior.mean, "shape", None) != X[1:]:
            raise InputError(
                f"X has {X[1]} columns, so the posterior's mean must be one array of shape "
                f"{X[1:]}; got {_layout.describe(posterior.mean)}."
            )

    def _check_targets(self, y: Any) -> None:
        wrong = np.flatnonzero((y != 0) & (y != 1))
        if wrong.size:
            raise InputError(
                f"y[{wrong[0]}] is {y[wrong[0]]}, but the labels must be 0 or 1. "
                "For labels of -1 and 1, pass y > 0."
            )

    def _means(
        self, posterior: Gaussian, X: Array, y: Array, key: chex.PRNGKey | None, relax: Relax
    ) -> Pair:
        blocks = posterior._blocks()
        spread = jnp.exp(2 * blocks.log_scale) if blocks.lower is None else blocks.factor()
        sign = jnp.where(y == 1, 1.0, jnp.where(y == 0, -1.0, jnp.nan))
        tail = None if relax is None else jnp.asarray(relax, spread.dtype)
        params = (blocks.mean[0], spread[0], tail)
        return row_means(_errors, params, (X, jax.lax.stop_gradient(sign)))


def _errors(params: tuple[Array, Array, Array | None], X: Array, sign: Array) -> Pair:
    """Each row's guide and chance of an error. `spread` is a Cholesky factor, or the variances."""
    mean, spread, relax = params
    X = X.astype(jnp.result_type(X, mean, jnp.float32))
    margin = sign * (X @ mean)
    variance = (X * X) @ spread if spread.ndim == 1 else jnp.sum((X @ spread) ** 2, axis=1)
    # A row with no variance is decided by its margin, and a tie is an error.
    certain = variance == 0
    z = margin / jnp.sqrt(jnp.where(certain, 1, variance))
    errors = jnp.where(certain, margin <= 0, jax.lax.erfc(z / math.sqrt(2)) / 2)
    errors *= jnp.where(jnp.isfinite(margin) & jnp.isfinite(variance), 1, jnp.nan)
    if relax is None:
        return errors, errors
    # The error flattens on badly wrong rows, and a search gives them up. Its tangent at 0 does not.
    return jnp.where((relax > 0) & (z < 0), 0.5 - z / math.sqrt(2 * math.pi), errors), errors


def linear_zero_one() -> Risk:
    """The error rate of a linear classifier with Gaussian weights, in closed form.

    A row x with the label y in {0, 1} is wrong with probability Phi(-(2y - 1) m.x / sqrt(x'Sx)).
    A score of exactly 0 counts as an error. For an intercept, add a column of ones to X.

    >>> from pacbayes_jax import DiagonalGaussian
    >>> posterior = DiagonalGaussian(mean=jnp.ones(1), std=1.0)
    >>> print(f"{linear_zero_one()(posterior, jnp.array([[2.0]]), jnp.array([1])):.4f}")
    0.1587
    """
    return LinearZeroOne()

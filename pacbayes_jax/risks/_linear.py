"""The Gibbs risk of a linear classifier."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pacbayes_jax._checks import InputError
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.risks._exact import Exact
from pacbayes_jax.risks._risk import Relax, Risk
from pacbayes_jax.risks._scores import Weights, check_shapes, normal_tail, scores, weights_of
from pacbayes_jax.rows._blocks import Pair, RowFn

_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(16)


@dataclass(frozen=True)
class LinearZeroOne(Exact):
    """The zero-one loss of "class 1 if w.x > 0", or of "the class with the largest w_k.x"."""

    def _check_shapes(self, posterior: Gaussian, X: tuple[int, ...], y: tuple[int, ...]) -> None:
        check_shapes(posterior, X, y, classes=True)

    def _check_targets(self, posterior: Gaussian, y: Any) -> None:
        classes = 2 if posterior.mean.ndim == 1 else posterior.mean.shape[1]
        wrong = np.flatnonzero(~((y >= 0) & (y < classes) & (y == np.floor(y))))
        if wrong.size:
            allowed = "0 or 1" if classes == 2 else f"whole numbers from 0 to {classes - 1}"
            raise InputError(
                f"y[{wrong[0]}] is {y[wrong[0]]}, but the labels must be {allowed}. "
                "For labels of -1 and 1, pass y > 0; for K classes, a mean of shape (columns, K)."
            )

    def _by_row(self, posterior: Gaussian, y: Array, relax: Relax) -> tuple[RowFn, Any, Array]:
        weights = weights_of(posterior)
        if weights.mean.ndim == 2:
            return functools.partial(_class_errors, self._margin), weights, y
        sign = jax.lax.stop_gradient(jnp.where(y == 1, 1.0, jnp.where(y == 0, -1.0, jnp.nan)))
        tail = None if relax is None else jnp.asarray(relax, weights.mean.dtype)
        return functools.partial(_sign_errors, self._margin), (weights, tail), sign

    @property
    def _margin(self) -> float:
        return 0.0


@dataclass(frozen=True)
class LinearMargin(LinearZeroOne):
    """Also counts a score that is right by less than `margin` times its row's length."""

    margin: float

    @property
    def _margin(self) -> float:
        return self.margin


def _sign_errors(least: float, params: tuple[Weights, Array | None], X: Array, sign: Array) -> Pair:
    """Each row's guide and chance of an error."""
    weights, relax = params
    mean, std, certain = scores(weights, X)
    margin = sign * mean - (least and least * jnp.linalg.norm(X, axis=1))
    z = margin / std
    # A row with no variance is decided by its margin, and a tie is an error.
    errors = jnp.where(certain, margin <= 0, normal_tail(z))
    errors *= jnp.where(jnp.isfinite(margin), 1, jnp.nan)
    if relax is None:
        return errors, errors
    # The error flattens on badly wrong rows, and a search gives them up. Its tangent at 0 does not.
    return jnp.where((relax > 0) & (z < 0), 0.5 - z / math.sqrt(2 * math.pi), errors), errors


def _class_errors(least: float, weights: Weights, X: Array, y: Array) -> Pair:
    """Each row's chance of an error, by quadrature over the right class's score."""
    mean, std, certain = scores(weights, X)
    right = y[:, None] == jnp.arange(mean.shape[1])[None]
    own_mean, own_std = (jnp.sum(right * x, axis=1, keepdims=True) for x in (mean, std))
    own_mean -= least and least * math.sqrt(2) * jnp.linalg.norm(X, axis=1, keepdims=True)
    nodes = jnp.asarray(_NODES, mean.dtype)[:, None, None]
    z = ((own_mean - mean) / std)[None] + nodes * (own_std / std)[None]
    beaten = jnp.where(right[None], 0, normal_tail(z))
    log_wins = jnp.log1p(-beaten * (1 - jnp.finfo(z.dtype).eps)).sum(axis=2)
    errors = jnp.asarray(_MASSES / _MASSES.sum(), z.dtype) @ -jnp.expm1(log_wins)
    errors = jnp.where(certain.all(axis=1), 1, errors)
    errors *= jnp.where(right.any(axis=1) & jnp.isfinite(mean).all(axis=1), 1, jnp.nan)
    return errors, errors


def linear_zero_one() -> Risk:
    """The error rate of a linear classifier with Gaussian weights.

    With a mean of shape (d,), the labels are 0 and 1, and a row is wrong with probability exactly
    Phi(-(2y - 1) m.x / sqrt(x'Sx)). A tie counts as an error. For an intercept, add a column of
    ones to X.

    With a mean of shape (d, K), the labels run from 0 to K - 1 and the largest score wins. That
    risk has no closed form: this call uses quadrature, and `certify` a proved upper bound.

    >>> from pacbayes_jax import DiagonalGaussian
    >>> posterior = DiagonalGaussian(mean=jnp.ones(1), std=1.0)
    >>> print(f"{linear_zero_one()(posterior, jnp.array([[2.0]]), jnp.array([1])):.4f}")
    0.1587
    """
    return LinearZeroOne()

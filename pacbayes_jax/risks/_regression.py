"""The Gibbs risks of a linear regressor, in closed form.

The target is in units of the clip or the tolerance, so that every loss runs from 0 to 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.scipy.stats import norm

from pacbayes_jax._checks import check_finite
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.risks._exact import Exact
from pacbayes_jax.risks._risk import Convex
from pacbayes_jax.risks._scores import Scores, check_shapes, normal_tail
from pacbayes_jax.rows._means import Pair


def expected_loss(
    loss: str, mu: Any, s: Any, tail: Callable[[Any], Any], density: Callable[[Any], Any]
) -> Any:
    """The mean loss of a residual from N(mu, s^2), on any kind of array.

    `tail` is Phi(-z) and `density` is phi(z).
    """
    low, middle, high = (-1 - mu) / s, -mu / s, (1 - mu) / s
    below, above = tail(-low), tail(high)
    if loss == "within":
        return below + above
    if loss == "absolute":
        linear = mu * (2 * tail(middle) - above + below - 1)
        return below + above + linear + s * (2 * density(middle) - density(low) - density(high))
    edges = s * ((mu - 1) * density(low) - (mu + 1) * density(high))
    return below + above + (mu * mu + s * s) * (1 - above - below) + edges


@dataclass(frozen=True)
class LinearRegression(Exact):
    """For the residual e = w.x - y: "absolute" is min(|e|, 1), "squared" is min(e^2, 1), and
    "within" is 1 if |e| > 1.
    """

    loss: str

    def _check_shapes(self, posterior: Gaussian, X: tuple[int, ...], y: tuple[int, ...]) -> None:
        check_shapes(posterior, X, y, classes=False)

    def _check_targets(self, posterior: Gaussian, y: Any) -> None:
        check_finite("y", y)

    def _losses(self, scores: Scores, X: Array, y: Array, convex: Convex) -> Pair:
        mean, std, certain = (part[0] for part in scores)
        std = jnp.where(certain, math.sqrt(jnp.finfo(std.dtype).eps), std)
        # Far out the loss is 1 anyway, and the formulas would cancel.
        mu = jnp.minimum(jnp.abs(mean - y), 1 + 8 * std)
        losses = jnp.clip(expected_loss(self.loss, mu, std, normal_tail, norm.pdf), 0, 1)
        return losses, losses

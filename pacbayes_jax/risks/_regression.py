"""The Gibbs risks of a linear regressor, in closed form.

The target is in units of the clip or the tolerance, so that every loss runs from 0 to 1.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from pacbayes_jax._checks import check_finite
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.losses import RegressionLoss
from pacbayes_jax.risks._exact import Exact
from pacbayes_jax.risks._risk import Convex
from pacbayes_jax.risks._scores import Scores, check_shapes
from pacbayes_jax.rows import Pair


@dataclass(frozen=True)
class LinearRegression(Exact):
    """It holds the type of its loss and not the limit, so that a new limit compiles nothing."""

    loss: type[RegressionLoss]

    def _check_shapes(self, posterior: Gaussian, X: tuple[int, ...], y: tuple[int, ...]) -> None:
        check_shapes(posterior, X, y, classes=False)

    def _check_targets(self, posterior: Gaussian, y: Any) -> None:
        check_finite("y", y)

    def _losses(self, scores: Scores, X: Array, y: Array, convex: Convex) -> Pair:
        mean, std, certain = (part[0] for part in scores)
        std = jnp.where(certain, math.sqrt(jnp.finfo(std.dtype).eps), std)
        losses = self.loss._expected(mean, std, y)
        return losses, losses

"""Upper bounds on the Gibbs loss of a linear model, row by row."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from flint import arb
from numpy.typing import NDArray
from scipy.special import ndtr

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.proof._balls import precise, round_up
from pacbayes_jax.proof._classes import class_errors_upper
from pacbayes_jax.proof._leaves import U
from pacbayes_jax.proof._scores import PHI_ERROR, Scorer, Scores, miss_upper
from pacbayes_jax.risks._regression import expected_loss
from pacbayes_jax.rows._blocks import host_blocks

ZERO_OR_ONE = ("zero-one", "within")
TARGET_ROUNDING = 2.0**-20
"""Allowed for the rounding of a regression target's offset, in units of the clip."""


def losses_upper(
    loss: str,
    weights: Gaussian | Floats,
    features: Callable[[Indices], NDArray[Any]],
    y: NDArray[Any],
    rows: Indices,
) -> Floats:
    """For each of `rows`, a number in [0, 1] that is at least its exact Gibbs loss.

    Labels must be in range, and regression targets in units of the clip or the tolerance.
    """
    scorer = Scorer(weights)
    pieces = [np.empty(0)]
    for block in host_blocks(rows, scorer.width):
        scores = scorer(features(block).astype(np.float64, copy=False))
        pieces.append(score_losses_upper(loss, scores, y[block]))
    losses = np.concatenate(pieces)
    # Fixed weights are right or wrong, so a bound below 1 proves a loss of 0.
    return np.floor(losses) if loss in ZERO_OR_ONE and not isinstance(weights, Gaussian) else losses


def score_losses_upper(loss: str, scores: Scores, y: NDArray[Any]) -> Floats:
    if scores.mean.shape[1] > 1:
        return class_errors_upper(scores, y.astype(np.intp))
    return _one_score(loss, Scores(*(part[:, 0] for part in scores)), y)


def mean_upper(losses: Floats) -> float:
    with precise():
        return min(1.0, round_up(arb(math.nextafter(math.fsum(losses), math.inf)) / len(losses)))


def _one_score(loss: str, scores: Scores, y: NDArray[Any]) -> Floats:
    mean, mean_error, std, std_error = scores
    if loss == "zero-one":
        return miss_upper(np.where(y == 1, mean, -mean) - mean_error, std, std_error)

    # Changing units rounds the target and the prediction, and the lines below round some more.
    # Beyond 2^600 the loss is 1 whatever the score, and the cap keeps infinity out.
    y = np.clip(y.astype(np.float64), -(2.0**600), 2.0**600)
    mu = np.abs(mean - y)
    mu_error = mean_error + 16 * U * (np.abs(y) + mu + 1) + TARGET_ROUNDING
    if loss == "within":
        near, far = (miss_upper(1 + side - mu_error, std, std_error) for side in (-mu, mu))
        return np.minimum(1.0, near + far + 2 * U)

    power = 1 if loss == "absolute" else 2
    with np.errstate(all="ignore"):
        # The loss has a slope of at most `power`, which prices the errors in mu and in s.
        s = std + std_error
        value = expected_loss(loss, mu, s, lambda z: ndtr(-z), _density)
        value += 16 * PHI_ERROR * (1 + mu + s) ** power + power * (mu_error + 2 * std_error)
    # Where a term has overflowed, the comparison fails and the loss is 1.
    return np.where(value < 1, value, 1.0)


def _density(z: Floats) -> Floats:
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)

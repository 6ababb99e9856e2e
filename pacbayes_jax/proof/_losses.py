"""The twin of each loss: upper bounds on it, in float64 and from 0 to 1.

Labels must be in range, and regression targets in units of the clip or the tolerance.
"""

import abc
import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from pacbayes_jax import losses
from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.proof._classes import class_errors_upper
from pacbayes_jax.proof._leaves import U
from pacbayes_jax.proof._scores import PHI_ERROR, Scores, miss_upper

TARGET_ROUNDING = 2.0**-20
"""Allowed for the rounding of a regression target's offset, in units of the clip."""


class LossTwin(abc.ABC):
    """Each method returns, for each row, a number in [0, 1] that is at least its loss."""

    mean_factor: float = 2.0
    """The most that the mean's risk can exceed the Gibbs risk by, as a factor."""

    @abc.abstractmethod
    def expected(self, scores: Scores, y: NDArray[Any]) -> Floats:
        """Bounds the mean loss of Gaussian scores."""

    @abc.abstractmethod
    def of_predictions(self, predictions: NDArray[Any], y: NDArray[Any], limit: Any) -> Floats:
        """Bounds the loss of another model's predictions. All three are in the user's units."""

    def with_margin(self, scores: Scores, y: NDArray[Any], margins: Floats) -> Floats:
        """Bounds the margin loss, under which a score must be right by at least its margin."""
        return self.expected(_widened(scores, margins), y)


class _ZeroOne(LossTwin):
    def expected(self, scores: Scores, y: NDArray[Any]) -> Floats:
        if scores.mean.shape[1] > 1:
            return class_errors_upper(scores, y.astype(np.intp))
        mean, mean_error, std, std_error = (part[:, 0] for part in scores)
        return miss_upper(np.where(y == 1, mean, -mean) - mean_error, std, std_error)

    def of_predictions(self, predictions: NDArray[Any], y: NDArray[Any], limit: Any) -> Floats:
        return 1.0 * (predictions != y)

    def with_margin(self, scores: Scores, y: NDArray[Any], margins: Floats) -> Floats:
        if scores.mean.shape[1] > 1:
            # A lead is the difference of two scores, and has sqrt(2) times the std of each.
            margins = math.sqrt(0.5) * (1 + 4 * U) * margins
        return super().with_margin(scores, y, margins)


class _Within(LossTwin):
    def expected(self, scores: Scores, y: NDArray[Any]) -> Floats:
        mu, mu_error, std, std_error = _errors(scores, y)
        near, far = (miss_upper(1 + side - mu_error, std, std_error) for side in (-mu, mu))
        return np.minimum(1.0, near + far + 2 * U)

    def of_predictions(self, predictions: NDArray[Any], y: NDArray[Any], limit: Any) -> Floats:
        return 1.0 * ~(np.abs(predictions - y) <= limit)


@dataclasses.dataclass
class ClippedPowerTwin(LossTwin):
    """The loss's slope is at most its power, which prices every error in a score."""

    loss: type[losses.ClippedPower]
    mean_factor: float = dataclasses.field()  # at least 1 / the least mean loss of 1 + s N(0, 1)

    def expected(self, scores: Scores, y: NDArray[Any]) -> Floats:
        (mu, mu_error, std, std_error), power = _errors(scores, y), self.loss._POWER
        with np.errstate(all="ignore"):
            s = std + std_error
            value = self.loss._closed_form(mu, s, lambda z: ndtr(-z), _density)
            value += 16 * PHI_ERROR * (1 + mu + s) ** power + power * (mu_error + 2 * std_error)
        # Where a term has overflowed, the comparison fails and the loss is 1.
        return np.where(value < 1, value, 1.0)

    def of_predictions(self, predictions: NDArray[Any], y: NDArray[Any], limit: Any) -> Floats:
        clipped = np.fmin(np.abs(predictions - y), limit) / limit
        return np.minimum(1, clipped**self.loss._POWER * (1 + 16 * U))

    def with_margin(self, scores: Scores, y: NDArray[Any], margins: Floats) -> Floats:
        # The loss is convex except at the clip, so it is raised to 1 only within two margins of
        # that. Its slope limits the rise.
        rise = np.minimum(1, 2 * self.loss._POWER * margins)
        near = _Within().with_margin(scores, y, 2 * margins)
        return np.minimum(1, (self.expected(scores, y) + rise * near) * (1 + 4 * U))


LOSS_TWINS: dict[type[losses.Loss], LossTwin] = {
    losses.ZeroOne: _ZeroOne(),
    losses.Balanced: _ZeroOne(),
    losses.MissRate: _ZeroOne(),
    losses.Within: _Within(),
    losses.Absolute: ClippedPowerTwin(losses.Absolute, 1.32),
    losses.Squared: ClippedPowerTwin(losses.Squared, 1.48),
}


def loss_twin(loss: losses.Loss) -> LossTwin:
    """Returns the twin of this very type. A subclass may be another loss, so it inherits none."""
    if type(loss) not in LOSS_TWINS:
        raise InputError(f"No proof is known for {loss!r}. Use a loss from pb.losses.")
    return LOSS_TWINS[type(loss)]


def _errors(scores: Scores, y: NDArray[Any]) -> tuple[Floats, Floats, Floats, Floats]:
    """Returns the size of each mean score's error, and the std, each with its uncertainty."""
    mean, mean_error, std, std_error = (part[:, 0] for part in scores)
    # Beyond 2^600 the loss is 1 whatever the score, and the cap keeps infinity out.
    y = np.clip(y.astype(np.float64), -(2.0**600), 2.0**600)
    mu = np.abs(mean - y)
    # Changing units rounds the target and the prediction, and the formulas round some more.
    return mu, mean_error + 16 * U * (np.abs(y) + mu + 1) + TARGET_ROUNDING, std, std_error


def _widened(scores: Scores, margins: Floats) -> Scores:
    return scores._replace(mean_error=scores.mean_error + margins[:, None])


def _density(z: Floats) -> Floats:
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)

"""Losses for `fit`. A bound needs a bounded loss, so regression errors are clipped.

Each loss is a class that knows its range, its units and its expectation under a Gaussian score.
Its twin in `proof/_losses.py` bounds that expectation from above.
"""

import dataclasses
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm

from pacbayes_jax._checks import InputError, check_choice, check_fraction, check_number

__all__ = ["Loss", "absolute", "miss_rate", "squared", "within"]

NODES, _MASSES = np.polynomial.hermite_e.hermegauss(16)
_BY_NAME: dict[str, Any] = {}


@dataclasses.dataclass(frozen=True, repr=False)
class Loss:
    """A loss. Build one with a function of this module.

    Attributes:
        name: "zero-one", "balanced", "miss-rate", "absolute", "squared" or "within".
        limit: The miss rate allowed. Or the clip or the tolerance, in the target's units; None if
            `fit` is to choose it.
        positive: The label that must not be missed.
    """

    name: str
    limit: float | None = None
    positive: Any = None

    _OF_CLASSES: ClassVar[bool] = False
    _IS_RATE: ClassVar[bool] = False  # whether a row loses 0 or 1, so that a risk is a share
    _IS_BOUNDED: ClassVar[bool] = True
    # A bound in everyday words, for a report. A rate is given as a {count} out of a {total}.
    _MEANING: ClassVar[str] = (
        "On average over {rows}, the loss is at most {bound}, where 0 is perfect and {worst} is "
        "the worst."
    )

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            _BY_NAME[name] = cls

    def __new__(cls, name: Any = None, *args: Any, **kwargs: Any) -> Self:
        """Returns a loss of the class that `name` stands for, also in `dataclasses.replace`."""
        if cls is Loss or (name is not None and cls in _BY_NAME.values()):
            check_choice("The loss's name", name, _BY_NAME)
        if cls is Loss:
            return super().__new__(_BY_NAME[name])
        named = _BY_NAME.get(name, cls)
        return super().__new__(cls) if named is cls else named(name, *args, **kwargs)

    def __repr__(self) -> str:
        return f"Loss(name={self.name!r}, limit={self.limit!r}, positive={self.positive!r})"

    def __post_init__(self) -> None:
        if self.positive is not None or (self._OF_CLASSES and self.limit is not None):
            raise InputError(
                f"The loss {self.name!r} has no such setting. Use pb.losses.miss_rate."
            )

    @property
    def _largest(self) -> Fraction:
        """The largest loss, in the user's units. Everywhere else, a loss runs from 0 to 1."""
        return Fraction(1)

    def _words(self) -> tuple[str, str]:
        """Returns the loss with its range and units, and what its mean is called."""
        raise NotImplementedError


class ZeroOne(Loss, name="zero-one"):
    """1 for a wrong class, and otherwise 0."""

    _OF_CLASSES = _IS_RATE = True
    _MEANING = "Of every {total} {rows}, the model is wrong on at most {count}, on average."

    def _words(self) -> tuple[str, str]:
        return "zero-one (the share of wrong predictions, from 0 to 1)", "error rate"

    @classmethod
    def _expected(cls, mean: Array, std: Array, y: Any) -> Array:
        """Returns each row's chance of an error, if its scores, of shape (K, rows), are Gaussian.

        Two classes share one score. More take quadrature over the right class's score.
        """
        if len(mean) == 1:
            return normal_tail(jnp.where(y, mean[0], -mean[0]) / std[0])
        mean, std = mean.T, std.T
        right = y[:, None] == jnp.arange(mean.shape[1])[None]
        own_mean, own_std = (jnp.sum(right * x, axis=1, keepdims=True) for x in (mean, std))
        nodes = jnp.asarray(NODES, mean.dtype)[:, None, None]
        z = ((own_mean - mean) / std)[None] + nodes * (own_std / std)[None]
        beaten = jnp.where(right[None], 0, normal_tail(z))
        log_wins = jnp.log1p(-beaten * (1 - jnp.finfo(z.dtype).eps)).sum(axis=2)
        return jnp.asarray(_MASSES / _MASSES.sum(), z.dtype) @ -jnp.expm1(log_wins)


class Balanced(ZeroOne, name="balanced"):
    """The zero-one loss, averaged within each class and then over the classes."""

    _MEANING = (
        "If every class were equally common, the model would be wrong on at most {count} of every "
        "{total} {rows}, on average."
    )

    def _words(self) -> tuple[str, str]:
        return "balanced (the mean of the classes' error rates, from 0 to 1)", "balanced error rate"


class MissRate(ZeroOne, name="miss-rate"):
    """The zero-one loss, averaged over the positive class alone."""

    _MEANING = (
        "Of every {total} {rows}{comma} that the model should flag, it misses at most {count} on "
        "average."
    )

    limit: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "limit", check_fraction("at_most", self.limit, example=0.05))

    def _words(self) -> tuple[str, str]:
        return (
            f"miss-rate (the share of {self.positive!r} that is given another label, from 0 to 1)",
            f"miss rate for {self.positive!r}",
        )


Function = Callable[[Any], Any]


class RegressionLoss(Loss):
    """A loss that rises with the size of the error, and reaches 1 at an error of `limit`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.limit is None and not self._IS_RATE:
            return
        word = "tolerance" if self._IS_RATE else "clip"
        limit = check_number(word, self.limit)
        if not 1e-100 <= limit <= 1e100:
            raise InputError(
                f"{word} must be positive, from 1e-100 to 1e100; got {self.limit!r}. "
                "Give it in the target's units."
            )
        object.__setattr__(self, "limit", limit)

    @classmethod
    def _expected(cls, mean: Array, std: Array, y: Array) -> Array:
        """Returns each row's mean loss if it scores N(mean, std^2), all in units of the limit."""
        # Far out the loss is 1 anyway, and the formulas would cancel.
        mu = jnp.minimum(jnp.abs(mean - y), 1 + 8 * std)
        return jnp.clip(cls._closed_form(mu, std, normal_tail, norm.pdf), 0, 1)

    @staticmethod
    def _closed_form(mu: Any, s: Any, tail: Function, density: Function) -> Any:
        """Returns the mean loss of an error from N(mu, s^2), on JAX's arrays or NumPy's.

        `tail(z)` is Phi(-z), and `density(z)` is phi(z).
        """
        raise NotImplementedError


class Within(RegressionLoss, name="within"):
    _IS_RATE = True
    _MEANING = (
        "Of every {total} {rows}, the model is off by more than the tolerance on at most {count}, "
        "on average."
    )

    def _words(self) -> tuple[str, str]:
        return (
            f"within (the share of predictions off by more than {self.limit:.15g}, from 0 to 1)",
            f"rate of errors above {self.limit:.15g}",
        )

    @staticmethod
    def _closed_form(mu: Any, s: Any, tail: Function, density: Function) -> Any:
        return tail((1 + mu) / s) + tail((1 - mu) / s)


class ClippedPower(RegressionLoss):
    """min(|error|, clip) to a power."""

    _POWER: ClassVar[int]
    _UNITS: ClassVar[str]

    @property
    def _largest(self) -> Fraction:
        assert self.limit is not None
        return Fraction(self.limit) ** self._POWER

    def _words(self) -> tuple[str, str]:
        clip, largest = f"{self.limit:.15g}", f"{float(self._largest):.15g}"
        return (
            f"{self.name} (errors clipped at {clip}, from 0 to {largest}, in {self._UNITS})",
            f"mean {self.name} error (counting no error as more than {clip})",
        )


class Absolute(ClippedPower, name="absolute"):
    _POWER, _UNITS = 1, "the target's units"
    _MEANING = (
        "On average over {rows}, a prediction is off by at most {bound}, in the units of what is "
        "predicted, if each error counts only up to the cap named above."
    )

    @staticmethod
    def _closed_form(mu: Any, s: Any, tail: Function, density: Function) -> Any:
        low, middle, high = (-1 - mu) / s, -mu / s, (1 - mu) / s
        below, above = tail(-low), tail(high)
        linear = mu * (2 * tail(middle) - above + below - 1)
        return below + above + linear + s * (2 * density(middle) - density(low) - density(high))


class Squared(ClippedPower, name="squared"):
    _POWER, _UNITS = 2, "the square of the target's units"
    _MEANING = (
        "On average over {rows}, the square of a prediction's error is at most {bound}, if each "
        "error counts only up to the cap named above."
    )

    @staticmethod
    def _closed_form(mu: Any, s: Any, tail: Function, density: Function) -> Any:
        low, high = (-1 - mu) / s, (1 - mu) / s
        below, above = tail(-low), tail(high)
        edges = s * ((mu - 1) * density(low) - (mu + 1) * density(high))
        return below + above + (mu * mu + s * s) * (1 - above - below) + edges


class CallersOwn(Loss):
    """A loss that the caller computes. Only its range is known."""

    def _words(self) -> tuple[str, str]:
        span = "from 0 to 1" if self._IS_BOUNDED else "with no upper limit"
        return f"the caller's own ({span})", "mean loss"


class Unbounded(CallersOwn):
    _IS_BOUNDED = False


ZERO_ONE, BOUNDED, UNBOUNDED = Loss("zero-one"), CallersOwn("bounded"), Unbounded("unbounded")


def normal_tail(z: Array) -> Array:
    """Returns Phi(-z)."""
    return jax.lax.erfc(z / math.sqrt(2)) / 2


def absolute(clip: float | None = None) -> Loss:
    """min(|error|, clip). With no clip, `fit` takes twice the spread of the prior's targets."""
    return Loss("absolute", clip)


def squared(clip: float | None = None) -> Loss:
    """min(|error|, clip)^2. With no clip, `fit` takes twice the spread of the prior's targets."""
    return Loss("squared", clip)


def within(tolerance: float) -> Loss:
    """1 if |error| > tolerance, and otherwise 0."""
    return Loss("within", tolerance)


def miss_rate(*, positive: Any, at_most: float) -> Loss:
    """Miss at most this share of the rows labelled `positive`, with the fewest false alarms.

    The model is deterministic, and its certificate bounds both rates together.
    """
    return Loss("miss-rate", at_most, positive)

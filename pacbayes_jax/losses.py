"""Losses for `fit`. A bound needs a bounded loss, so regression errors are clipped."""

import dataclasses
from typing import Any

from pacbayes_jax._checks import InputError, check_choice, check_fraction, check_number

__all__ = ["Loss", "absolute", "miss_rate", "squared", "within"]

_OF_CLASSES = ("zero-one", "balanced", "miss-rate")
_OF_NUMBERS = ("absolute", "squared", "within")


@dataclasses.dataclass(frozen=True)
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

    def __post_init__(self) -> None:
        check_choice("The loss's name", self.name, _OF_CLASSES + _OF_NUMBERS)
        if self.name == "miss-rate":
            object.__setattr__(self, "limit", check_fraction("at_most", self.limit, example=0.05))
            return
        if self.positive is not None or (self.name in _OF_CLASSES and self.limit is not None):
            raise InputError(
                f"The loss {self.name!r} has no such setting. Use pb.losses.miss_rate."
            )
        if self.limit is None and self.name != "within":
            return
        word = "tolerance" if self.name == "within" else "clip"
        limit = check_number(word, self.limit)
        if not 1e-100 <= limit <= 1e100:
            raise InputError(
                f"{word} must be positive, from 1e-100 to 1e100; got {self.limit!r}. "
                "Give it in the target's units."
            )
        object.__setattr__(self, "limit", limit)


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

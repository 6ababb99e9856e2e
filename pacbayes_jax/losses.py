"""Losses for `fit`. A bound needs a bounded loss, so regression errors are clipped."""

import dataclasses

from pacbayes_jax._checks import InputError, check_number

__all__ = ["Loss", "absolute", "squared", "within"]


@dataclasses.dataclass(frozen=True)
class Loss:
    """A loss. Build one with a function of this module.

    Attributes:
        name: "zero-one", "absolute", "squared" or "within".
        limit: The clip or the tolerance, in the target's units; None if `fit` is to choose it.
    """

    name: str
    limit: float | None = None


def absolute(clip: float | None = None) -> Loss:
    """min(|error|, clip). With no clip, `fit` takes twice the spread of the prior's targets."""
    return Loss("absolute", None if clip is None else _limit("clip", clip))


def squared(clip: float | None = None) -> Loss:
    """min(|error|, clip)^2. With no clip, `fit` takes twice the spread of the prior's targets."""
    return Loss("squared", None if clip is None else _limit("clip", clip))


def within(tolerance: float) -> Loss:
    """1 if |error| > tolerance, and otherwise 0."""
    return Loss("within", _limit("tolerance", tolerance))


def _limit(name: str, value: float) -> float:
    limit = check_number(name, value)
    if not 1e-100 <= limit <= 1e100:
        raise InputError(
            f"{name} must be positive, from 1e-100 to 1e100; got {value!r}. "
            "Give it in the target's units."
        )
    return limit

"""Losses for `fit`. A bound needs a bounded loss, so regression errors are clipped."""

import dataclasses

from pacbayes_jax._checks import InputError, check_choice, check_number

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

    def __post_init__(self) -> None:
        check_choice("The loss's name", self.name, ("zero-one", "absolute", "squared", "within"))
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

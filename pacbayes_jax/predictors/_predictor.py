"""What a model and a route need from any predictor.

`rows` is whatever the model's preprocessor gives: a table, an array or another model's answers.
`y` holds an encoded target for each of them, and `indices` picks the rows to work on.
"""

import abc
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.features import Target

Words = NDArray[np.uint32]


class Predictor(abc.ABC):
    # How far a measured rate may move on another machine, beyond float64's rounding.
    TOLERANCE: ClassVar[float] = 0.0

    @abc.abstractmethod
    def predict(self, target: Target, rows: Any, seed: Words | None) -> NDArray[Any]:
        """Returns an encoded answer for each row. With no seed, any draws come from entropy."""

    def answers(self, target: Target, rows: Any, seed: Words | None) -> NDArray[Any]:
        """Returns the same in the user's labels or units."""
        return target.decode(self.predict(target, rows, seed))

    @abc.abstractmethod
    def losses(self, target: Target, rows: Any, y: NDArray[Any], indices: Indices) -> Floats:
        """Returns the loss of `predict` on each of these rows, averaged over its draws."""

    def repeatable_losses(
        self, target: Target, rows: Any, y: NDArray[Any], indices: Indices
    ) -> Floats:
        """Returns the same, where no row's loss may change when more rows are added."""
        return self.losses(target, rows, y, indices)

    def assumptions(self) -> list[Phrase]:
        """Returns what a certificate for this predictor must take on trust."""
        return []


class Measured(NamedTuple):
    """A fixed predictor's results on one block of rows."""

    indices: Indices
    losses: Floats  # proved upper bounds
    scores: tuple[Floats, Floats] | None = None  # a score to rank by, and how far it may be off


class FixedPredictor(Predictor):
    """A predictor that draws nothing, so that a hold-out test covers it."""

    @abc.abstractmethod
    def measure(
        self, target: Target, rows: Any, y: NDArray[Any], indices: Indices
    ) -> Iterator[Measured]:
        """Yields the results on these rows, in their order, a block at a time."""

    def losses(self, target: Target, rows: Any, y: NDArray[Any], indices: Indices) -> Floats:
        blocks = self.measure(target, rows, y, indices)
        return np.concatenate([np.empty(0), *(block.losses for block in blocks)])

    def ties(self, rows: Any, indices: Indices, scores: Floats, slack: Floats, split: int) -> int:
        """Returns how many pairs certainly tie, of a row before `split` and a row after it."""
        return 0


def require(condition: Any, what: str) -> None:
    """Guards a proof against constants that only an edited file could hold."""
    if not condition:
        raise ValueError(f"{what} is out of range")

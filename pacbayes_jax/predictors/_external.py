"""A model that was fitted elsewhere. All that is known of it is its answers on the audited rows."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.features import Answers, Target
from pacbayes_jax.losses import Costs
from pacbayes_jax.predictors._predictor import FixedPredictor, Measured, Words, require
from pacbayes_jax.proof import U, equal_pairs, loss_twin

_LARGEST = float(np.finfo(np.float32).max)
_MOST_CLOSE = 0.001  # of the rows


def _coarse(scores: Any) -> Floats:
    """Returns scores rounded to float32, in which they are the same whatever type they come in."""
    return np.clip(scores, -_LARGEST, _LARGEST).astype(np.float32).astype(np.float64)


def cut_at(score: float, scores: Floats) -> float:
    """Returns a cut that takes in just those of the scores that are at least this one.

    Many rows may tie with it, and must stay in if they later come as float32 or as decimals. So the
    cut is the least number that is the same float32, unless another score lies between the two.
    """
    if abs(own := float(_coarse(score))) == _LARGEST:
        return float(score)
    middle = (own + float(np.nextafter(np.float32(own), np.float32(-np.inf)))) / 2
    lower = middle if _coarse(middle) == own else math.nextafter(middle, math.inf)
    return float(score) if np.any((lower <= scores) & (scores < score)) else lower


@dataclasses.dataclass(frozen=True, eq=False)
class External(FixedPredictor):
    """The rule that turns a model's output into decisions.

    Attributes:
        positive: The class that the scores are higher for.
        threshold: A row that scores at least so much is called positive. With none, the model's
            own predictions stand.
        cutoff: A row whose confidence is below this is referred to a person.
    """

    positive: int = 1
    threshold: float | None = None
    cutoff: float | None = None

    def predict(self, target: Target, rows: Answers, seed: Words | None) -> NDArray[Any]:
        return self.decisions(rows.predictions if self.threshold is None else rows.scores)

    def decisions(self, column: NDArray[Any] | None) -> NDArray[Any]:
        """Returns encoded answers from a column of scores, or of predictions."""
        assert column is not None
        if self.threshold is None:
            return column
        require(self.positive in (0, 1) and np.isfinite(self.threshold), "the threshold")
        return ((column >= self.threshold) == bool(self.positive)).view(np.int8)

    def confidence(self, rows: Answers) -> Floats:
        """Returns the model's own confidence, or else each score's distance from the threshold."""
        if rows.confidence is not None:
            return rows.confidence
        assert rows.scores is not None
        assert self.threshold is not None
        return np.abs(_coarse(rows.scores) - self.threshold)

    def doubts(self, scores: Floats | None) -> Iterator[str]:
        """Warns if many scores would be flagged, but for being rounded to just under the cut."""
        if scores is None or self.threshold is None or _coarse(self.threshold) >= self.threshold:
            return
        close = np.count_nonzero(scores == _coarse(self.threshold))
        if close > _MOST_CLOSE * len(scores):
            yield (
                f"{close:,} scores are under the threshold of {self.threshold!r} by no more than "
                "float32's rounding, and are not flagged. If they are meant to equal it, give a "
                "threshold that lies between two of the scores' values."
            )

    def errors(self, target: Target, decisions: Any, y: NDArray[Any]) -> NDArray[np.bool_]:
        """Returns which answers are wrong. A number is wrong if it is outside the tolerance."""
        if target.loss._OF_CLASSES:
            return decisions != y
        require(target.loss._IS_RATE, "the loss")
        return loss_twin(target.loss).of_predictions(decisions, y, target.loss.limit) > 0

    def losses_of(self, target: Target, decisions: Any, y: NDArray[Any]) -> NDArray[Any]:
        """Returns at least each answer's loss: as booleans, if it can only be 0 or 1."""
        loss = target.loss
        if isinstance(loss, Costs):
            costs = loss._shares(y == self.positive) * (decisions != y)
            return np.minimum(1, costs * (1 + 4 * U))
        if loss._IS_RATE:
            return self.errors(target, decisions, y)
        return loss_twin(loss).of_predictions(decisions, y, loss.limit)

    def measure(
        self, target: Target, rows: Answers, y: NDArray[Any], indices: Indices
    ) -> Iterator[Measured]:
        require(self.positive in (0, 1), "the positive class")
        decisions, scores = self.predict(target, rows, None)[indices], None
        if rows.scores is not None:
            scores = (2 * self.positive - 1) * rows.scores[indices], np.zeros(len(indices))
        yield Measured(indices, 1.0 * self.losses_of(target, decisions, rows.y[indices]), scores)

    def ties(
        self, rows: Answers, indices: Indices, scores: Floats, slack: Floats, split: int
    ) -> int:
        return equal_pairs(scores[:split], scores[split:])

    def assumptions(self) -> list[Phrase]:
        return [Phrase("own-model")]

"""A model that was fitted elsewhere. All that is known of it is its answers on the audited rows."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices, InputError
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.features import Answers, Target
from pacbayes_jax.predictors._predictor import FixedPredictor, Measured, Words, require
from pacbayes_jax.proof import equal_pairs, loss_twin

NO_PREDICTOR = "An audit holds no predictor. Predict with the model that was audited."


@dataclasses.dataclass(frozen=True, eq=False)
class External(FixedPredictor):
    positive: int = 1  # which of two classes the scores are higher for

    def predict(self, target: Target, rows: Answers, seed: Words | None) -> NDArray[Any]:
        raise InputError(NO_PREDICTOR)

    def measure(
        self, target: Target, rows: Answers, y: NDArray[Any], indices: Indices
    ) -> Iterator[Measured]:
        require(self.positive in (0, 1), "the positive class")
        loss, scores = target.loss, None
        losses = loss_twin(loss).of_predictions(
            rows.predictions[indices], rows.y[indices], loss.limit
        )
        if rows.scores is not None:
            scores = (2 * self.positive - 1) * rows.scores[indices], np.zeros(len(indices))
        yield Measured(indices, losses, scores)

    def ties(
        self, rows: Answers, indices: Indices, scores: Floats, slack: Floats, split: int
    ) -> int:
        return equal_pairs(scores[:split], scores[split:])

    def assumptions(self) -> list[Phrase]:
        return [Phrase("own-model")]

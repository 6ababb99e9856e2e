"""The rows of an audit: another model's output, beside the truth."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError, as_numbers, check_finite
from pacbayes_jax.features._preprocessor import Preprocessor
from pacbayes_jax.features._targets import Target, as_target
from pacbayes_jax.rows import digest


@dataclasses.dataclass(frozen=True, eq=False)
class Answers:
    predictions: NDArray[Any]
    scores: Floats | None
    y: NDArray[Any]

    @classmethod
    def of(cls, predictions: Any, scores: Any, y: Any) -> Self:
        try:
            n = len(y)
        except TypeError:
            n = 0
        if not n:
            raise InputError(f"y must hold one value for each row, got {y!r:.40}.")
        y, predictions = as_target(y, n), as_target(predictions, n, "predictions")
        if scores is not None:
            scores = as_numbers("scores", as_target(scores, n, "scores")).astype(np.float64)
            check_finite("scores", scores)
        return cls(predictions, scores, y)

    def __len__(self) -> int:
        return len(self.y)

    def plain(self, target: Target) -> Self:
        """Returns these answers with labels as their codes, and numbers as floats."""
        return type(self)(target.plain(self.predictions), self.scores, target.plain(self.y))


@dataclasses.dataclass(frozen=True)
class AnswersPreprocessor(Preprocessor):
    """It takes answers that are plain already, so it only has to hash them."""

    ASSUMPTION = "model-saw-nothing"

    def read(self, X: Answers) -> Answers:
        return X

    def digests(self, X: Any, raw: Answers) -> dict[str, str]:
        scores = "" if raw.scores is None else digest(raw.scores)
        return {"predictions": digest(raw.predictions), "scores": scores}

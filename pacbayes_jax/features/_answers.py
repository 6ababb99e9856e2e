"""The rows of an audit: another model's output, beside the truth."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError, as_numbers, check_finite
from pacbayes_jax.features._preprocessor import Preprocessor
from pacbayes_jax.features._targets import Classes, Target, as_target
from pacbayes_jax.rows import digest
from pacbayes_jax.tables import Coded, Subgroups, column_names, label_codes, take_column

_UNNAMED = "subgroup"


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class GivenAnswers:
    """An audit's columns, in the user's own labels. Any may be absent, but they have one length.

    Attributes:
        confidence: Higher where the model is surer.
        against: Another model's predictions; or its scores, if it has a threshold.
        by: The subgroups of each named column.
    """

    y: Coded | None = None
    predictions: Coded | None = None
    scores: Floats | None = None
    confidence: Floats | None = None
    against: Coded | None = None
    by: Mapping[str, Subgroups] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        y: Any = None,
        predictions: Any = None,
        scores: Any = None,
        confidence: Any = None,
        against: Any = None,
        by: Any = None,
    ) -> Self:
        """Checks the caller's arrays."""
        given = {"y": y, "predictions": predictions, "scores": scores, "confidence": confidence}
        first = next((name for name, value in given.items() if value is not None), "y")
        try:
            n = len(given[first])
        except TypeError:
            n = 0
        if not n:
            raise InputError(f"{first} must hold one value for each row, got {given[first]!r:.40}.")

        def labels(name: str, values: Any) -> Coded | None:
            return None if values is None else Coded.of(as_target(values, n, name))

        return cls(
            y=labels("y", y),
            predictions=labels("predictions", predictions),
            scores=None if scores is None else _scores("scores", scores, n),
            confidence=None if confidence is None else _scores("confidence", confidence, n),
            against=labels("against", against),
            by={
                name: Subgroups.of(name, as_target(column, n, "by", strict=False))
                for name, column in _named_columns(by).items()
            },
        )

    def __len__(self) -> int:
        columns = (self.y, self.predictions, self.scores, self.confidence)
        return next(len(column) for column in columns if column is not None)


def _scores(name: str, values: Any, n: int) -> Floats:
    scores = as_numbers(name, as_target(values, n, name)).astype(np.float64, copy=False)
    check_finite(name, scores)
    return scores


def _named_columns(by: Any) -> dict[str, Any]:
    if by is None:
        return {}
    if isinstance(by, str):
        raise InputError(f"by must hold a value for each row, got {by!r:.40}. Pass the column.")
    if isinstance(by, Mapping):
        return {str(name): column for name, column in by.items()}
    if names := column_names(by):
        return {name: take_column(by, name)[1] for name in names}
    return {str(getattr(by, "name", None) or _UNNAMED): by}


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Answers:
    """The same columns, with labels as their codes, and numbers as floats."""

    y: NDArray[Any]  # empty for rows that have no labels yet
    predictions: NDArray[Any] | None
    scores: Floats | None
    confidence: Floats | None = None
    against: NDArray[Any] | None = None
    by: Mapping[str, Subgroups] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)


@dataclasses.dataclass(frozen=True)
class AnswersPreprocessor(Preprocessor):
    """It puts an audit's columns in the target's codes, and hashes them.

    Attributes:
        means: The label that each prediction stands for, where the two are spelt otherwise.
        against_scores: Whether the other model's column holds scores.
        asked: The columns that `audit` got from the model itself, and so can get again.
    """

    ASSUMPTION = "model-saw-nothing"

    means: Mapping[Any, Any] = dataclasses.field(default_factory=dict)
    against_scores: bool = False
    asked: tuple[str, ...] = ()

    def translated(self, predictions: Coded) -> Coded:
        """Returns the predictions, each as the label that it means."""
        if not self.means:
            return predictions
        given, labels = predictions.values.tolist(), list(self.means.values())
        places = label_codes(given, list(self.means), merged=True, folded=True)
        meant = [one if at < 0 else labels[at] for one, at in zip(given, places, strict=True)]
        return Coded(np.fromiter(meant, object), predictions.places)

    def plain(self, given: GivenAnswers, target: Target) -> Answers:
        def codes(column: Coded) -> NDArray[Any]:
            values = target.plain(column.values)
            return column.spread(values.astype(np.int16) if isinstance(target, Classes) else values)

        against = None
        if given.against is not None and self.against_scores:
            against = _scores("against", given.against.rows(), len(given))
        elif given.against is not None:
            against = codes(self.translated(given.against))
        return Answers(
            y=np.empty(0) if given.y is None else codes(given.y),
            predictions=codes(self.translated(given.predictions)) if given.predictions else None,
            scores=given.scores,
            confidence=given.confidence,
            against=against,
            by=given.by,
        )

    def read(self, X: Answers) -> Answers:
        return X

    def digests(self, X: Any, raw: Answers) -> dict[str, str]:
        always = {"predictions": raw.predictions, "scores": raw.scores}
        others = {"confidence": raw.confidence, "against": raw.against}
        return (
            {name: "" if column is None else digest(column) for name, column in always.items()}
            | {name: digest(column) for name, column in others.items() if column is not None}
            | {f"by {name}": _digest(subgroups) for name, subgroups in raw.by.items()}
        )


def _digest(subgroups: Subgroups) -> str:
    hasher = hashlib.sha256(json.dumps(subgroups.values).encode())
    hasher.update(np.ascontiguousarray(subgroups.codes, "<i2").data)
    return hasher.hexdigest()

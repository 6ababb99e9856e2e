"""A fitted scikit-learn estimator, as a predictor. A file holds its fingerprint, and never it."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices, InputError
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.features import Classes, RawRows, Target, as_target
from pacbayes_jax.predictors._predictor import FixedPredictor, Measured, Words
from pacbayes_jax.proof import loss_twin
from pacbayes_jax.tables import preview


class LearnerError(InputError):
    """The caller's learner raised an exception."""

    @classmethod
    def of(cls, doing: str, error: Exception) -> "LearnerError":
        cause = " ".join(str(error).split())[:400].rstrip(".")
        return cls(
            f"The learner failed {doing}, with {type(error).__name__}: {cause}. It gets X as it "
            "was given, so put any encoding or imputing into a Pipeline with it."
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Estimator(FixedPredictor):
    """If it was taught 0, 1, 2... in place of labels, `codes` gives each one's class."""

    TOLERANCE = 1e-6  # many estimators compute in float32

    fingerprint: str
    codes: tuple[int, ...] | None = None
    fitted: Any = None

    def answers(self, target: Target, rows: RawRows, seed: Words | None) -> NDArray[Any]:
        plain = self.plain(target, rows, np.arange(len(rows)))
        return target.decode(plain) if isinstance(target, Classes) else plain

    def predict(self, target: Target, rows: RawRows, seed: Words | None) -> NDArray[Any]:
        return target.encode(self.answers(target, rows, seed))

    def plain(self, target: Target, rows: RawRows, indices: Indices) -> NDArray[Any]:
        """Returns its answers on these rows: classes as positions, and numbers as they are."""
        given = self._call("predict", rows, indices)
        try:
            answers = as_target(given, len(indices), "The learner's answer")
            if not isinstance(target, Classes):
                return dataclasses.replace(target, decimal=None).plain(answers)
        except InputError as error:  # its row and its remedy would be those of y
            if np.shape(given) not in ((len(indices),), (len(indices), 1)):
                raise
            raise InputError(
                "One of the learner's answers is missing, infinite or of the wrong kind. Make it "
                "answer every row with a class, or with a finite number if it is a regressor."
            ) from error
        if len(strangers := answers[(positions := self._positions(target, answers)) < 0]):
            raise InputError(
                f"The learner answered {preview(list(dict.fromkeys(strangers.tolist())))}, but the "
                f"classes are {preview(target.labels.tolist())}. Make it answer with the labels "
                "that it was fitted on, or give a numeric loss if it is a regressor."
            )
        return positions

    def scores(self, target: Classes, rows: RawRows, indices: Indices) -> Floats | None:
        """Returns scores as `Model.decision_function` does, or None if it has none to give."""
        fitted = self._present()
        name = next((x for x in ("decision_function", "predict_proba") if hasattr(fitted, x)), None)
        positions = self._positions(target, np.asarray(getattr(fitted, "classes_", ())))
        if name is None or len(positions) < 2 or positions.min() < 0:
            return None
        scores = np.asarray(self._call(name, rows, indices), np.float64)
        if len(positions) == 2 and scores.shape in ((len(indices),), (len(indices), 1)):
            scores = scores.reshape(-1, 1) * [-0.5, 0.5]
        if scores.shape != (len(indices), len(positions)) or np.isnan(scores).any():
            return None
        every = np.full((len(indices), len(target.labels)), -np.inf)
        every[:, positions] = np.nan_to_num(scores).clip(-1e300, 1e300)
        return every[:, 1] - every[:, 0] if target.outputs == 1 else every

    def measure(
        self, target: Target, rows: RawRows, y: NDArray[Any], indices: Indices
    ) -> Iterator[Measured]:
        truths = y[indices] if isinstance(target, Classes) else target.decode(y[indices])
        answers, loss = self.plain(target, rows, indices), target.loss
        yield Measured(indices, loss_twin(loss).of_predictions(answers, truths, loss.limit))

    def assumptions(self) -> list[Phrase]:
        return [Phrase("own-learner"), Phrase("own-model")]

    def _positions(self, target: Classes, labels: NDArray[Any]) -> Indices:
        if self.codes is None:
            return target.encode(labels)
        return np.append(self.codes, -1)[Classes.of(range(len(self.codes))).encode(labels)]

    def _present(self) -> Any:
        if self.fitted is None:
            raise InputError(
                "This model answers with a learner of your own, and a file holds no code. Pass the "
                "one that model.learner gave: pb.load(path, learner=fitted)."
            )
        return self.fitted

    def _call(self, method: str, rows: RawRows, indices: Indices) -> Any:
        fitted = self._present()
        try:
            return getattr(fitted, method)(rows.take(indices))
        except Exception as error:  # the caller's code may fail in any way
            raise LearnerError.of(f"in {method}", error) from error

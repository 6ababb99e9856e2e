"""The hold-out test of a model that was fitted elsewhere, from its predictions."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices, InputError, as_numbers, check_finite
from pacbayes_jax.certificates._certificate import (
    HASHED_SEED,
    INDEPENDENT_GROUPS,
    INDEPENDENT_ROWS,
    ONE_RUN,
    UNSEEN,
    Certificate,
)
from pacbayes_jax.models._digests import Digests
from pacbayes_jax.models._file import Record
from pacbayes_jax.models._format_1 import UNSORTED
from pacbayes_jax.models._issue import issue
from pacbayes_jax.models._records import target_from, target_record
from pacbayes_jax.models._saved import Columns, Saved
from pacbayes_jax.models._targets import Classes, Target, as_groups, as_target
from pacbayes_jax.models._verify import Findings, certificate_differences
from pacbayes_jax.models.routes._fixed import holdout_claim, ranking_test
from pacbayes_jax.models.routes._route import Sample, require
from pacbayes_jax.proof._leaves import U
from pacbayes_jax.proof._ranks import equal_pairs
from pacbayes_jax.rows._order import Order, shuffle
from pacbayes_jax.rows._seeds import digest
from pacbayes_jax.tables._table import take_column


class Answers(NamedTuple):
    """A model's output on some rows, beside the truth."""

    predictions: NDArray[Any]
    scores: Floats | None
    y: NDArray[Any]
    groups: Indices | None

    @classmethod
    def of(cls, predictions: Any, scores: Any, y: Any, groups: Any) -> Self:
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
        return cls(predictions, scores, y, as_groups(groups, n))


@dataclasses.dataclass(frozen=True)
class Terms:
    """What was settled before the predictions were seen."""

    target: Target
    delta: float
    seed: int
    declared: bool  # whether the caller listed the classes
    format: int = 1  # of files when the audit was made. Its proof follows that format's rules
    positive: int = 1  # which of two classes the scores are higher for

    def order(self, answers: Answers) -> Order:
        seed = self.digests(answers).seed(self.seed, self.format)
        return shuffle(len(answers.y), seed, answers.groups)

    def certify(self, answers: Answers) -> Certificate:
        target, order = self.target, self.order(answers)
        sample = Sample(target, target.encode(answers.y), order, self.delta, self.format)
        require(not sample.class_count or sample.y.min() >= 0, "a label")
        misranking = None
        if answers.scores is not None:
            require(sample.class_count == 2 and self.positive in (0, 1), "the positive class")
            scores = [answers.scores[rows] for rows in sample.by_class(0)]
            positives, negatives = scores[self.positive], scores[1 - self.positive]
            ties = equal_pairs(positives, negatives) if sample.halves_ties else 0
            misranking = ranking_test(positives, negatives, self.delta, ties)
        claim = holdout_claim(sample, self._losses(answers), 0, None, misranking)
        claim = dataclasses.replace(claim, mean_bound=None)
        return issue(claim, sample, target.units, self._assumptions(order.grouped))

    def digests(self, answers: Answers) -> Digests:
        columns = {"predictions": digest(self.target.plain(answers.predictions))}
        columns["scores"] = "" if answers.scores is None else digest(answers.scores)
        return Digests.of(columns, self.target.plain(answers.y), answers.groups)

    def _losses(self, answers: Answers) -> Floats:
        target = self.target
        predictions, y = target.plain(answers.predictions), target.plain(answers.y)
        if isinstance(target, Classes):
            return 1.0 * (predictions != y)
        errors = np.abs(predictions - y)
        if target.loss == "within":
            return 1.0 * ~(errors <= target.limit)
        clipped = np.fmin(errors, target.limit) / target.limit
        return np.minimum(1, clipped ** (1 if target.loss == "absolute" else 2) * (1 + 16 * U))

    def _assumptions(self, grouped: bool) -> Iterator[str]:
        yield INDEPENDENT_GROUPS if grouped else INDEPENDENT_ROWS
        yield UNSEEN
        yield "The model answers each row by itself, and will answer new rows as it did these."
        if isinstance(self.target, Classes) and not self.declared:
            yield "Read off the data, but taken as known in advance: the list of classes."
        if self.format > 1:
            yield HASHED_SEED
        yield ONE_RUN


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Audit(Saved):
    """A certificate for a model that was fitted elsewhere, from `audit` or `audit_predictions`.

    `save` stores it with a digest of the predictions. To `verify` it, pass those as X; or, if the
    audit used scores, `{"predictions": ..., "scores": ...}`; or a model's own `(model, X)`.

    Attributes:
        certificate: Its `bound` covers that model's predictions.
    """

    _KIND = "audit"

    _terms: Terms
    _digests: Digests

    def _check(self, X: Any, y: Any, groups: Any) -> Findings:
        if isinstance(X, tuple) and len(X) == 2 and hasattr(X[0], "predict"):
            rows, groups = take_groups(X[0], X[1], groups)
            X = outputs(X[0], rows)
        given = X if isinstance(X, dict) else {"predictions": X}
        scores = given.get("scores") if self._digests.columns["scores"] else None
        answers = Answers.of(given["predictions"], scores, y, groups)
        differences = tuple(self._digests.differences(self._terms.digests(answers))) or tuple(
            certificate_differences(self.certificate, self._terms.certify(answers))
        )
        checked = (
            f"The {len(answers.y):,} predictions and targets are those that were audited.",
            "Every bound, the ledger and the assumptions were recomputed from them, and agree.",
        )
        trusted = (
            "The predictions are the model's own, and these are all the rows that it was tested "
            "on.",
            *[UNSORTED] * (self._terms.format == 1),
        )
        return Findings(differences, checked, trusted)

    def _columns(self) -> Columns:
        raise InputError("An audit holds no predictor. Predict with the model that was audited.")

    def _record(self) -> Record:
        terms = dict(vars(self._terms))
        target = target_record(terms.pop("target"))
        return {"target": target, "options": terms, "data": self._digests.record()}

    @classmethod
    def _from_record(
        cls, certificate: Certificate, record: Record, features: Callable[[Any], Any] | None
    ) -> Self:
        terms = Terms(target_from(record["target"]), **record["options"])
        return cls(certificate, terms, Digests.from_record(record["data"]))


def take_groups(model: Any, X: Any, groups: Any) -> tuple[Any, Any]:
    """The model's rows, and their ids. A column of ids stays only if the model was fitted on it."""
    if not isinstance(groups, str):
        return X, groups
    others, ids = take_column(X, groups)
    return X if groups in list(getattr(model, "feature_names_in_", ())) else others, ids


def outputs(model: Any, X: Any) -> dict[str, Any]:
    """A model's predictions; and for two classes, its scores for the later in sorted order."""
    classes, scores = list(getattr(model, "classes_", ())), None
    if len(classes) == 2:
        if hasattr(model, "decision_function"):
            scores = np.asarray(model.decision_function(X))
        elif hasattr(model, "predict_proba"):
            scores = np.asarray(model.predict_proba(X))[:, 1]
    if scores is not None and sorted(classes) != classes:
        scores = -scores
    return {"predictions": model.predict(X), "scores": scores}

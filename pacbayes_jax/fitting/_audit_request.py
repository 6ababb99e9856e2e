"""What an audit is asked, checked against the columns that it has."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from pacbayes_jax._checks import InputError, check_fraction, check_number
from pacbayes_jax.features import Answers, Classes, GivenAnswers, Target
from pacbayes_jax.losses import ZERO_ONE, Costs, Loss, MissRate
from pacbayes_jax.predictors import External
from pacbayes_jax.routes import AuditRoute


@dataclasses.dataclass(frozen=True)
class Request:
    """The arguments of `audit_predictions` that are no columns."""

    loss: Loss | None
    positive: Any
    threshold: float | None
    min_precision: float | None
    max_error: float | None
    against_threshold: float | None
    means: Mapping[Any, Any]

    @classmethod
    def of(
        cls,
        loss: Loss | None,
        positive: Any,
        threshold: Any,
        min_precision: Any,
        max_error: Any,
        against_threshold: Any,
        means: Any,
    ) -> Self:
        is_misses = isinstance(loss, MissRate)
        if isinstance(loss, MissRate):
            if positive is not None and positive != loss.positive:
                raise InputError("positive= and the miss rate name two labels. Drop positive=.")
            positive = loss.positive
        if (threshold is not None) + (min_precision is not None) + is_misses > 1:
            raise InputError(
                "A threshold is either given, or chosen for a precision, or chosen for a miss "
                "rate. Ask for just one of these."
            )
        if max_error is not None and (min_precision is not None or is_misses):
            raise InputError(
                "An audit chooses either the threshold or the referrals. Give a threshold that was "
                "fixed in advance, or drop max_error= or --max-error."
            )
        if not isinstance(means, Mapping | None):
            raise InputError('means must be a dict, such as {"approve": "good"}. Pass one.')
        return cls(
            loss,
            positive,
            _optional(check_number, "threshold", threshold),
            _optional(check_fraction, "min_precision", min_precision, 0.9),
            _optional(check_fraction, "max_error", max_error, 0.05),
            _optional(check_number, "against_threshold", against_threshold),
            dict(means or {}),
        )

    @property
    def cuts_scores(self) -> bool:
        """Whether the decisions come from a threshold, be it given or chosen."""
        is_asked = self.threshold is not None or self.min_precision is not None
        return is_asked or isinstance(self.loss, MissRate)

    def check(self, given: GivenAnswers) -> None:
        """Raises if a column is missing, or would be ignored."""
        if self.cuts_scores and given.scores is None:
            raise InputError("A threshold needs scores to cut. Add scores= or --score.")
        if self.cuts_scores and given.predictions is not None:
            raise InputError(
                "A threshold makes predictions of its own from the scores. Pass None for the "
                "predictions, or drop --prediction."
            )
        if given.predictions is None and given.scores is None:
            raise InputError("There is nothing to audit. Pass predictions, or scores=.")
        needs_decisions = (
            self.loss not in (None, ZERO_ONE)
            or self.max_error is not None
            or given.against is not None
        )
        if needs_decisions and given.predictions is None and not self.cuts_scores:
            raise InputError(
                "Scores alone give only an AUC. For a loss, referrals or a comparison, add "
                "threshold= or --threshold, or the model's predictions."
            )
        if self.max_error is not None and given.confidence is None and self.threshold is None:
            raise InputError(
                "To choose referrals, an audit must know how sure the model is of each row. Give "
                "scores with a threshold, or add confidence= or --confidence."
            )
        if self.max_error is None and given.confidence is not None:
            raise InputError("The confidence serves referrals. Add max_error= or --max-error.")
        if given.against is not None and isinstance(self.loss, MissRate):
            raise InputError(
                "Any model misses less by flagging more, so miss rates alone compare nothing. "
                "Compare at fixed thresholds, by the error rate or by costs."
            )
        if self.against_threshold is not None and given.against is None:
            raise InputError("There is no other model to cut. Add against= or --against.")
        has_labels = given.against is not None and self.against_threshold is None
        if self.means and given.predictions is None and not has_labels:
            raise InputError("There are no predictions to translate. Drop means= or --means.")

    def route(self, rows: Answers, target: Target) -> AuditRoute:
        positive = self._position(target)
        if self.max_error is not None and not (target.loss._OF_CLASSES or target.loss._IS_RATE):
            raise InputError(
                "Referrals bound a rate of errors, so a number needs a tolerance. Give "
                "loss=pb.losses.within(5) or --tolerance 5, in the target's units."
            )
        if self.threshold is not None and rows.scores is not None:
            _check_flags_some(rows.scores, self.threshold, "The threshold")
        if self.against_threshold is not None and rows.against is not None:
            _check_flags_some(rows.against, self.against_threshold, "The other model's threshold")
        return AuditRoute(
            External(positive, self.threshold),
            self.positive is not None or self.cuts_scores or isinstance(self.loss, Costs),
            self.min_precision,
            self.max_error,
            None if rows.against is None else External(positive, self.against_threshold),
        )

    def _position(self, target: Target) -> int:
        """Returns the place of the positive class."""
        if not isinstance(target, Classes):
            if self.positive is not None:
                raise InputError("A numeric target has no positive label. Drop it.")
            return 1
        if self.positive is not None:
            return target.position(self.positive)
        labels = target.labels.tolist()
        if isinstance(self.loss, Costs) and labels != [0, 1]:
            raise InputError(
                "Costs need to know which label is the one to miss. Name it with positive= or "
                "--positive."
            )
        # Text sorts as text here, as in scikit-learn, even if it spells numbers.
        return int(list(map(type, labels)) != [str, str] or labels[0] < labels[1])


def _optional(check: Any, name: str, value: Any, *more: Any) -> float | None:
    return None if value is None else check(name, value, *more)


def _check_flags_some(scores: Any, threshold: float, subject: str) -> None:
    if scores.max() < threshold:
        raise InputError(
            f"{subject} of {threshold:g} flags no row: the scores run from {scores.min():g} to "
            f"{scores.max():g}. Give it on that scale."
        )

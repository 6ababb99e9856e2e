"""The one place that makes a certificate: it puts a statement in the user's labels and units."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

from pacbayes_jax._errors import InputError
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._findings import Comparison
from pacbayes_jax.certificates._statement import (
    Interval,
    Statement,
    complement,
    rounded,
    rounded_down,
)
from pacbayes_jax.losses import Loss

_UNITS: dict[str, Any] = {"independent-groups": "groups", "independent-tasks": "tasks"}


def issue(
    statement: Statement,
    loss: Loss,
    assumptions: Iterable[Phrase] = (),
    *,
    sampling: str = "independent-rows",
    labels: Sequence[Any] = (),
    counts: Sequence[int] = (),
    max_weight: float | None = None,
) -> Certificate:
    """Returns the certificate. Its delta and its ledger are those of the statement's budget.

    Args:
        statement: What was proved.
        loss: The loss, whose units the certificate is in.
        assumptions: What is taken on trust, besides the statement's own assumptions.
        sampling: The code of the assumption on how the rows came about.
        labels: A label for each of the statement's classes.
        counts: How many rows of the data have each label.
        max_weight: The cap on the rows' weights, if the risks are weighted.
    """

    def scaled(value: float | None) -> float | None:
        return None if value is None else _in_units(loss, value)

    risk, alarms = statement.risk, statement.false_alarms
    classes = dict(zip(labels, statement.classes, strict=True)) if statement.classes else {}
    auc = statement.misranking and complement(statement.misranking)
    precision, recall = statement.precision, statement.recall
    runs = Phrase("one-stream" if statement.theorem == "anytime" else "one-run")
    return Certificate(
        **loss_fields(loss, max_weight),
        max_weight=max_weight,
        bound=_in_units(loss, risk.bound),
        delta=statement.budget.total,
        predictor=statement.predictor,
        theorem=statement.theorem,
        parameters=statement.parameters,
        n=statement.n,
        unit=_UNITS.get(sampling, "rows"),
        empirical_risk=_in_units(loss, 1.0 if risk.measured is None else risk.measured),
        kl=statement.kl,
        ledger=statement.budget.ledger,
        assumptions=(Phrase(sampling), *statement.assumptions, *assumptions, runs),
        mean_predictor_bound=scaled(statement.mean_bound),
        mean_predictor_separate=statement.mean_separate,
        miss_rate_bound=None if alarms is None else risk.bound,
        false_alarm_bound=None if alarms is None else alarms.bound,
        empirical_false_alarms=None if alarms is None else alarms.measured,
        holdout_bound=scaled(statement.holdout_bound),
        baseline_bound=scaled(statement.baseline_bound),
        class_bounds={label: one.bound for label, one in classes.items()} or None,
        class_risks={label: one.measured for label, one in classes.items()} or None,
        class_counts=dict(zip(labels, counts, strict=True)) if counts else None,
        auc_bound=None if auc is None else auc.bound,
        empirical_auc=None if auc is None else auc.measured,
        improvement_bound=statement.improvement,
        positive=None if statement.positive is None else labels[statement.positive],
        threshold=statement.threshold,
        precision_bound=None if precision is None else precision.bound,
        empirical_precision=None if precision is None else precision.measured,
        recall_bound=None if recall is None else recall.bound,
        empirical_recall=None if recall is None else recall.measured,
        **_subgroup_fields(statement, loss),
        referral=statement.referral,
        comparison=None if statement.difference is None else _compared(loss, *statement.difference),
    )


def _subgroup_fields(statement: Statement, loss: Loss) -> dict[str, Any]:
    if not (columns := statement.subgroups):
        return {}
    named = {
        value if len(columns) == 1 else f"{column}={value}": one
        for column, subgroups in columns.items()
        for value, one in subgroups.items()
    }
    if len(named) < sum(map(len, columns.values())):
        raise InputError("Two subgroups would have one name, as COL=value. Rename a column.")
    gaps = {name: _gap([one.risk for one in each.values()]) for name, each in columns.items()}
    return {
        "subgroup_bounds": {name: _ends(loss, one.risk) for name, one in named.items()},
        "subgroup_risks": {name: _measured(loss, one.risk) for name, one in named.items()},
        "subgroup_counts": {name: one.n for name, one in named.items()},
        "gap_bounds": {name: _ends(loss, gap) for name, gap in gaps.items()},
    }


def _gap(risks: Sequence[Interval]) -> Interval:
    """Returns limits on the highest of these risks less the lowest."""
    lowers, uppers = (
        [(x, i) for i, x in enumerate(end)] for end in zip(*(one[:2] for one in risks), strict=True)
    )
    # One subgroup cannot be at both ends of the gap.
    spans = [a - b for a, i in sorted(uppers)[-2:] for b, j in sorted(lowers)[:2] if i != j]
    least = max(lowers)[0] - min(uppers)[0]
    return Interval(max(least, Fraction(0)), max(spans, default=Fraction(0)), None)


def _compared(loss: Loss, difference: Interval, n: int) -> Comparison:
    lower, upper = _ends(loss, difference)
    seen = _measured(loss, difference)
    return Comparison(lower=lower, upper=upper, empirical_difference=seen, n=n)


def _ends(loss: Loss, limits: Interval) -> tuple[float, float]:
    """Returns the limits in the user's units, rounded outwards."""
    return rounded_down(limits.lower * loss._largest), rounded(limits.upper * loss._largest)


def _measured(loss: Loss, limits: Interval) -> float | None:
    return None if limits.measured is None else limits.measured * float(loss._largest)


def loss_fields(loss: Loss, max_weight: float | None = None) -> dict[str, Any]:
    """Returns the fields of a certificate that follow from its loss."""
    words, quantity = loss._words()
    quantity = quantity if max_weight is None else f"weighted {quantity}"
    largest = _in_units(loss, math.inf)
    return {"_loss": loss, "loss": words, "quantity": quantity, "max_loss": largest}


def _in_units(loss: Loss, value: float) -> float:
    """Returns a risk in the user's units, rounded up."""
    if not loss._is_bounded:
        return value
    return rounded(Fraction(min(value, 1)) * loss._largest)

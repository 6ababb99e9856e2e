"""What a report says, whatever it is printed on."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import ROUND_FLOOR, Context, Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from pacbayes_jax.certificates._audit_wording import audit_sections, requirement
from pacbayes_jax.certificates._figures import Row, Section, at_most, measured, rounded_up
from pacbayes_jax.losses import MISRANKING, Balanced, ClippedPower

if TYPE_CHECKING:
    from pacbayes_jax.certificates._certificate import Certificate

WARNING = "Warning: "  # how a note begins if it is one

_MOST_NAMED = 8


class Measurement(NamedTuple):
    """What was measured. If `empirical_risk` is more, `allowance` says what the rest is for."""

    value: float | None  # None if the certificate holds only a bound on it
    allowance: str = ""


def measurement(certificate: Certificate) -> Measurement:
    if _is_sampled(certificate):
        return Measurement(certificate.parameters.get("mc_risk"), "the Monte-Carlo draws")
    if _unscored_classes(certificate):
        risks = [risk for risk in _averaged_classes(certificate).values() if risk is not None]
        return Measurement(sum(risks) / len(risks) if risks else None, "classes with no scored row")
    return Measurement(certificate.empirical_risk)


def _is_sampled(certificate: Certificate) -> bool:
    return "passes" in certificate.parameters


def _averaged_classes(certificate: Certificate) -> Mapping[Any, float | None]:
    """Returns the classes of a balanced error, each with its measured risk."""
    return (isinstance(certificate._loss, Balanced) and certificate.class_risks) or {}


def _unscored_classes(certificate: Certificate) -> list[Any]:
    return [label for label, risk in _averaged_classes(certificate).items() if risk is None]


def _listed(labels: Sequence[Any]) -> str:
    names = [repr(label)[:40] for label in labels[:_MOST_NAMED]]
    if len(labels) > _MOST_NAMED:
        names.append(f"{len(labels) - _MOST_NAMED:,} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def warned(cautions: Iterable[str], stacklevel: int) -> list[str]:
    """Warns of each, as the caller would at this `stacklevel`, and returns them as notes."""
    notes = []
    for caution in cautions:
        warnings.warn(caution, stacklevel=stacklevel + 1)
        notes.append(WARNING + caution)
    return notes


def warnings_of(certificate: Certificate) -> list[str]:
    return [note.removeprefix(WARNING) for note in certificate.notes if note.startswith(WARNING)]


def confidence(certificate: Certificate) -> str:
    context = Context(prec=12, rounding=ROUND_FLOOR)
    return f"{context.subtract(1, Decimal(repr(certificate.delta))).scaleb(2):f}%"


def guarantee(certificate: Certificate) -> str:
    """Returns the headline, with anything that an audit was required to prove."""
    if clause := requirement(certificate):
        return f"{_of_risk(certificate)} At a separate {confidence(certificate)}, {clause}."
    return _of_risk(certificate)


def _of_risk(certificate: Certificate) -> str:
    unit = certificate.unit
    where = "new rows" if unit == "rows" else f"a random row of a new {unit[:-1]}"
    weighted = "weighted " * (certificate.max_weight is not None)
    text = (
        f"With probability at least {confidence(certificate)}, this model's "
        f"{certificate.quantity} on {where} is at most {at_most(certificate, certificate.bound)}"
    )
    if labels := list(_averaged_classes(certificate)):
        text += f", as a mean over the classes {_listed(labels)}, and no others"
    if certificate._loss == MISRANKING and certificate.auc_bound:
        text += f", so its {weighted}AUC is at least {-rounded_up(-certificate.auc_bound):f}"
    if certificate.false_alarm_bound is not None:
        alarms = at_most(certificate, certificate.false_alarm_bound)
        return f"{text}, and its {weighted}rate of false alarms is at most {alarms}."
    if certificate.improvement_bound is not None and not certificate.vacuous:
        reward = 1 - rounded_up(certificate.bound)
        return f"{text}: its mean reward is at least {reward:f}."
    if certificate.vacuous:
        return (
            f"{text}. That is vacuous: it is true of every model. More {certificate.unit}, more "
            "telling columns or a better prior would help."
        )
    if certificate.baseline_bound is not None and certificate.bound >= certificate.baseline_bound:
        return (
            f"{text}. That is no better than always giving the same answer. More "
            f"{certificate.unit}, or more telling columns, would help."
        )
    return f"{text}."


def sections(certificate: Certificate, test_risk: float | None = None) -> list[Section]:
    """Returns all that follows the guarantee, in order."""
    separate = f"a separate statement, at its own {confidence(certificate)}"
    weighted = ", weighted" * (certificate.max_weight is not None)
    of_auc = "the same statement" if certificate._loss == MISRANKING else separate
    every = [
        Section("notes", "What was read, and what was guessed", bullets=certificate.notes),
        _measurements(certificate, test_risk),
        *audit_sections(certificate, separate),
        Section(
            "classes",
            f"Error rate in each class{weighted}: {separate}",
            ("", "measured", "at most"),
            tuple(_classes(certificate)),
        ),
        Section(
            "ranking",
            f"Ranking by the model's scores{weighted}: {of_auc}",
            ("", "measured", "at least"),
            tuple(_ranking(certificate)),
        ),
        _improvement(certificate, separate),
        Section(
            "comparisons",
            f"For comparison: separate statements, each at its own {confidence(certificate)}",
            rows=tuple(_comparisons(certificate)),
        ),
        Section("assumptions", "Assumptions", bullets=certificate.assumptions),
        Section(
            "ledger",
            f"Ledger: how the chance of a false certificate, {certificate.delta:g}, was spent",
            rows=tuple((share.purpose, f"{share.delta:.4g}") for share in certificate.ledger),
        ),
    ]
    return [section for section in every if section.rows or section.bullets]


def _measurements(certificate: Certificate, test_risk: float | None) -> Section:
    def row(name: str, value: float | None, bound: float | None) -> Row:
        return name, measured(certificate, value), at_most(certificate, bound)

    scored = f"this model ({certificate.n:,} {certificate.unit} scored)"
    rows, remarks = [row(scored, measurement(certificate).value, certificate.bound)], []
    if certificate._loss._MEASURED:
        remarks.append(certificate._loss._MEASURED)
    if _is_sampled(certificate):
        remarks.append(
            f"The {certificate.quantity} on the scored rows was measured by Monte-Carlo draws. "
            "Allowing for their noise, it is at most "
            f"{at_most(certificate, certificate.empirical_risk)}, and the bound starts from that."
        )
    if unscored := _unscored_classes(certificate):
        remarks.append(
            f"The measurement leaves out {_listed(unscored)}, which no scored row has. The bound "
            "counts such a class as always wrong, and so starts from "
            f"{measured(certificate, certificate.empirical_risk)}."
        )
    if test_risk is not None:
        rows.append(row("this model, on the test rows", test_risk, None))
    if (alarms := certificate.false_alarm_bound) is not None:
        rows.append(row("its false alarms", certificate.empirical_false_alarms, alarms))
    if certificate.predictor == "gibbs":
        remark = (
            f"The model is drawn afresh for each {certificate._loss._DRAWN_FOR}, so an answer can "
            "change between calls. The bound exceeds the measurement to allow for chance"
        )
        if certificate.kl:
            remark += f", and for what it learned from the scored rows (KL {certificate.kl:.2f})"
        remarks.append(f"{remark}.")
        if certificate.mean_predictor_bound is not None and not certificate.mean_predictor_separate:
            rows.append(row(_REPEATABLE, None, certificate.mean_predictor_bound))
    title = certificate.quantity[:1].upper() + certificate.quantity[1:]
    return Section(
        "measurements", title, ("", "measured", "at most"), tuple(rows), remarks=tuple(remarks)
    )


_REPEATABLE = "its repeatable form, predict_mean"


def _classes(certificate: Certificate) -> Iterator[Row]:
    risks = certificate.class_risks or {}
    for label, bound in (certificate.class_bounds or {}).items():
        seen = measured(certificate, risks.get(label), rate=True)
        yield str(label), seen, at_most(certificate, bound, rate=True)


def _ranking(certificate: Certificate) -> Iterator[Row]:
    if certificate.auc_bound is not None:
        auc = certificate.empirical_auc
        least = -rounded_up(-certificate.auc_bound)
        yield "AUC, where 0.5 is chance", "" if auc is None else f"{auc:.4f}", f"{least:f}"


def _improvement(certificate: Certificate, separate: str) -> Section:
    title, gain = f"Against the logging policy: {separate}", certificate.improvement_bound
    if gain is None:
        return Section("improvement", title)
    rows = (
        (
            "the logging policy's mean reward",
            measured(certificate, certificate.parameters.get("logged_reward")),
            "",
        ),
        ("this policy's gain on it", "", f"{-rounded_up(-gain):f}"),
    )
    verdict = "This policy beats the logging policy."
    if gain <= 0:
        verdict = (
            "The log does not show that this policy beats the logging policy. It may be worse."
        )
    return Section("improvement", title, ("", "measured", "at least"), rows, remarks=(verdict,))


def _comparisons(certificate: Certificate) -> Iterator[Row]:
    mean = certificate.mean_predictor_bound if certificate.mean_predictor_separate else None
    shown = (mean, certificate.bound if certificate.predictor == "deterministic" else None)
    holdout = None if certificate.holdout_bound in shown else certificate.holdout_bound
    how = ", by a hold-out test" if mean == certificate.holdout_bound else ""
    for name, bound in (
        (f"the repeatable predict_mean{how}", mean),
        ("a plain hold-out test of a fixed model", holdout),
        ("always giving the same answer", certificate.baseline_bound),
    ):
        if bound is not None:
            yield name, "at most", at_most(certificate, bound)


def is_capped(certificate: Certificate) -> bool:
    """Returns whether the loss counts each error only up to a clip."""
    return isinstance(certificate._loss, ClippedPower)


def meaning(certificate: Certificate) -> Iterator[str]:
    """Yields the guarantee in everyday words, a sentence for each of its bounds."""
    count, total = _so_many_in(certificate, certificate.bound)
    unit = certificate.unit
    yield certificate._loss._MEANING.format(
        rows="new rows" if unit == "rows" else f"rows, each from a new {unit[:-1]}",
        comma="" if unit == "rows" else ",",
        bound=at_most(certificate, certificate.bound),
        worst=measured(certificate, certificate.max_loss),
        count=count,
        total=total,
    )
    if certificate.false_alarm_bound is not None:
        count, total = _so_many_in(certificate, certificate.false_alarm_bound)
        yield f"Of every {total} that it should leave alone, it flags at most {count} on average."
    if certificate.max_weight is not None:
        yield "These averages are weighted: each row counts in proportion to its weight."


def _so_many_in(certificate: Certificate, bound: float) -> tuple[str, str]:
    """Returns the printed bound as a whole number, rounded up, out of 1,000 or more."""
    share, total = Decimal(at_most(certificate, bound).rstrip("%")).scaleb(-2), 1000
    while 0 < share * total < 5 and total < 10**9:
        total *= 10
    return f"{math.ceil(share * total):,}", f"{total:,}"

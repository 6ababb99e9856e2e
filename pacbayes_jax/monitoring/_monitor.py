"""`monitor`, and what it finds."""

import dataclasses
import math
from typing import Any

import numpy as np

from pacbayes_jax._checks import Floats, InputError, check_fraction
from pacbayes_jax.certificates import Certificate, Section, as_text, guarantee, percent
from pacbayes_jax.models import Application, Face, Trace
from pacbayes_jax.monitoring._evidence import likely_start, log_evidence
from pacbayes_jax.monitoring._promises import Promise, stream_of

_POINTS = 400  # of the evidence, that are kept for a plot


@dataclasses.dataclass(frozen=True, kw_only=True)
class Monitoring:
    """What later rows say of a certificate. `print` gives it in words, and `pb.report` as a page.

    Attributes:
        certificate: The certificate.
        rows: How many rows were read.
        alpha: While the certificate holds, the chance of ever getting an alarm is at most this.
        alarm_row: The first row, counted from 1, by which they contradict it; or None.
        contradicted: Then the promise that they contradict.
        since_row: An estimate of where the trouble began.
        evidence: How near the alarm the rows have come at their worst, where 1 is the alarm.
    """

    certificate: Certificate
    rows: int
    alpha: float
    alarm_row: int | None
    contradicted: str | None
    since_row: int | None
    evidence: float
    _watched: tuple[tuple[str, str], ...] = dataclasses.field(repr=False)
    _course: Trace = dataclasses.field(repr=False, compare=False)
    _model: Face = dataclasses.field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Returns the fields, as values for strict JSON."""
        fields = {name: value for name, value in vars(self).items() if name[0] != "_"}
        return fields | {"certificate": self.certificate.to_dict()}

    def __str__(self) -> str:
        return as_text(self._verdict, [self._section, self._promised])

    @property
    def _verdict(self) -> str:
        if self.alarm_row is None:
            return f"Up to row {self.rows:,}, the later rows do not contradict the certificate."
        return (
            f"By row {self.alarm_row:,}, the later rows contradict the certificate, which says "
            f"that {self.contradicted}."
        )

    @property
    def _section(self) -> Section:
        remark = (
            f"The evidence has come {self.evidence:.0%} of the way to an alarm. That is no proof "
            "that the certificate still holds: a small change takes many rows to show."
            if self.alarm_row is None
            else f"The trouble seems to begin near row {self.since_row:,}. Look for a change in "
            "the rows or in the model, and then certify again on new rows."
        )
        chance = (
            "While the certificate holds, the chance of ever getting an alarm is at most "
            f"{percent(self.alpha)}, however often this is run as the same file grows."
        )
        title = f"What was watched, up to row {self.rows:,}"
        return Section("monitor", title, ("", "measured"), self._watched, remarks=(remark, chance))

    @property
    def _promised(self) -> Section:
        return Section("certificate", "The certificate", remarks=(guarantee(self.certificate),))


def monitor(
    model: Any,
    X: Any,
    y: Any,
    *,
    alpha: float = 0.01,
    groups: Any = None,
    sample_weight: Any = None,
) -> Monitoring:
    """Tests a certificate against later labelled rows, in the order in which they arrived.

    It may be called again and again as rows are added to the end, at no further cost in false
    alarms. A Gibbs model is judged by each row's expected loss, so every call agrees.

    Args:
        model: A model from `fit`, `networks.fit` or `certify_model`, or an audit.
        X: Every row since the certificate. For an audit, the model's answers, as `pb.Audit` says.
        y: Their targets.
        alpha: The chance of ever getting an alarm while the certificate holds.
        groups: Their groups, if it was certified with any. Each group's rows come together.
        sample_weight: Likewise, their weights.

    >>> import pacbayes_jax as pb
    >>> audit = pb.audit_predictions([1] * 200, [1] * 190 + [0] * 10)
    >>> monitor(audit, [1] * 60, [1, 1, 0] * 20).alarm_row
    33
    """
    if not isinstance(model, Face) or isinstance(model, Application):
        raise InputError(
            "model must come from fit, networks.fit, certify_model or an audit; got "
            f"{type(model).__name__}. For any other, audit its predictions, and monitor that."
        )
    if check_fraction("alpha", alpha, example=0.01) > 0.5:
        raise InputError(f"alpha is the chance of a false alarm; got {alpha:g}. Try 0.01.")
    if model.certificate.max_loss == math.inf:
        raise InputError("A loss with no clip cannot be monitored. Certify a clipped one.")
    stream = stream_of(model, X, y, groups, sample_weight)
    if not (promises := [promise for promise in stream.promises if 0 < promise.bound < 1]):
        raise InputError("The certificate is vacuous, so no rows can contradict it. Certify again.")
    # Each promise has an equal share of alpha, and its evidence is scaled so that 1 is an alarm.
    level, worst = math.log(len(promises) / alpha), np.zeros(stream.rows)
    alarm: tuple[int, str, int] | None = None
    for promise in promises:
        rows = np.arange(stream.rows) if promise.rows is None else promise.rows
        excess = promise.weights * (promise.losses - promise.bound)
        evidence = log_evidence(excess, promise.bound) / level
        worst[rows] = np.maximum(worst[rows], evidence)
        for at in np.flatnonzero(evidence >= 1)[:1]:
            if alarm is None or rows[at] + 1 < alarm[0]:
                start = likely_start(excess[: at + 1], promise.weights[: at + 1])
                alarm = int(rows[at]) + 1, promise.words, int(rows[start]) + 1
    alarm_row, contradicted, since_row = alarm or (None, None, None)
    return Monitoring(
        certificate=model.certificate,
        rows=stream.rows,
        alpha=float(alpha),
        alarm_row=alarm_row,
        contradicted=contradicted,
        since_row=since_row,
        evidence=float(worst.max()),
        _watched=tuple((promise.words, _measured(promise)) for promise in promises),
        _course=_course(worst),
        _model=model,
    )


def _measured(promise: Promise) -> str:
    if not promise.weights.any():
        return ""
    mean = np.average(promise.losses, weights=promise.weights)
    return f"{mean:.2%}" if promise.scale is None else f"{mean * promise.scale:.4g}"


def _course(evidence: Floats) -> Trace:
    """Returns the highest evidence in each of some stretches of rows."""
    starts = np.unique(np.arange(_POINTS) * len(evidence) // _POINTS)
    highest = np.maximum.reduceat(evidence, starts).tolist()
    ends = [*starts[1:].tolist(), len(evidence)]
    return Trace("Evidence against the certificate", "later rows", ends, {"evidence": highest})

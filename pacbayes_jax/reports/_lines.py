"""What the line charts show, in the certificate's units."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import EngFormatter

from pacbayes_jax import certificates
from pacbayes_jax._checks import Floats
from pacbayes_jax.models import Trace
from pacbayes_jax.monitoring import Monitoring
from pacbayes_jax.reports._estimates import forecast

_COUNT = EngFormatter(sep="", usetex=False, useMathText=False)
_MOST_EVIDENCE = 1.5


class Curve(NamedTuple):
    name: str
    x: Floats
    y: Floats


@dataclasses.dataclass(frozen=True)
class Lines:
    key: str
    title: str
    x_label: str
    x_tick: Callable[[float], str]
    percent: bool  # whether y is a rate
    curves: list[Curve]
    caption: str
    description: str  # for a reader who cannot see the plot
    certified: Curve | None = None  # a point to mark, such as the one that is a guarantee


def line_charts(
    certificate: certificates.Certificate, trace: Trace | None, monitoring: Monitoring | None = None
) -> list[Lines]:
    """Returns the line charts in which this certificate has something to show."""
    every = (
        None if monitoring is None else _evidence(monitoring),
        None if certificate.referral is None else _referrals(certificate.referral),
        None if trace is None else _training(certificate, trace),
        _forecast(certificate),
    )
    return [chart for chart in every if chart is not None]


def _evidence(monitoring: Monitoring) -> Lines:
    course, alarm = monitoring._course, monitoring.alarm_row
    x, y = np.array(course.x, float), np.minimum(course.curves["evidence"], _MOST_EVIDENCE)
    return Lines(
        "evidence",
        course.title,
        course.x_label,
        _COUNT,
        True,
        [Curve("evidence", x, y), Curve("level of the alarm", np.array([0, x[-1]]), np.ones(2))],
        "The evidence rises while the model does worse than its certificate allows, and falls "
        f"while it does better. It is drawn only up to {_MOST_EVIDENCE:.0%} of the alarm's level.",
        f"A line chart of the evidence, row by row. {monitoring._verdict}",
        None if alarm is None else Curve(f"alarm at row {alarm:,}", np.array([alarm]), np.ones(1)),
    )


def _referrals(referral: certificates.Referral) -> Lines:
    shares, errors = np.array(referral.curve, float).reshape(-1, 2).T
    limit, share = referral.error_bound, referral.empirical_share
    target = certificates.percent(limit)
    chosen = f"chosen: {share:.1%} referred, and {referral.empirical_error:.1%} of the rest wrong"
    return Lines(
        "referrals",
        "More referrals, fewer errors",
        "share of rows referred to a person",
        lambda x: f"{x:g}%",
        True,
        [
            Curve("error rate on the rest, as measured", 100 * shares, errors),
            Curve(f"required: at most {target}", np.array([0.0, 100]), np.full(2, limit)),
        ],
        "The least sure rows are referred first. The choice lies under the requirement, to allow "
        "for chance. No other point on the curve is certified.",
        f"A line chart of the error rate against the share referred; {chosen}.",
        Curve(chosen, np.array([100 * share]), np.array([referral.empirical_error])),
    )


def _training(certificate: certificates.Certificate, trace: Trace) -> Lines | None:
    x, curves = np.asarray(trace.x, np.float64), []
    for name, values in trace.curves.items():
        y = np.asarray(values, np.float64)
        if (kept := np.isfinite(x) & np.isfinite(y)).any():
            curves.append(Curve(str(name), x[kept], y[kept]))
    if not curves:
        return None
    shown = functools.partial(certificates.measured, certificate)
    ends = (f"{name} goes from {shown(y[0])} to {shown(y[-1])}" for name, _, y in curves)
    return Lines(
        "training",
        trace.title,
        trace.x_label,
        _COUNT,
        certificates.is_rate(certificate),
        curves,
        "A record of how fitting went. It is no part of the proof.",
        f"A line chart against {trace.x_label}: {'; '.join(ends)}.",
    )


def _forecast(certificate: certificates.Certificate) -> Lines | None:
    risk, bound, what = certificate.empirical_risk, certificate.bound, "the bound"
    if certificate.false_alarm_bound is not None:
        # The limit on misses is the user's own, and stays where it is.
        if certificate.empirical_false_alarms is None:
            return None
        risk, bound = certificate.empirical_false_alarms, certificate.false_alarm_bound
        what = "the bound on false alarms"
    scale, unit = certificate.max_loss, certificate.unit
    if not risk < bound < scale:
        return None

    def ahead(factor: float) -> float:
        return scale * forecast(risk / scale, bound / scale, factor)

    def about(factor: float) -> str:
        value = certificates.rounded_up(ahead(factor), 3)
        return (
            f"about {value.scaleb(2):f}%"
            if certificates.is_rate(certificate)
            else f"about {value:f}"
        )

    # The forecast falls towards what the proof starts from, which may be above the measurement.
    allowance = certificates.measurement(certificate).allowance
    floor = f"measured today, with the allowance for {allowance}" if allowance else "measured today"
    today, seen = certificates.at_most(certificate, bound), certificates.measured(certificate, risk)
    doublings = np.linspace(0, 4, 41)
    outlook = (
        f"With twice the {unit}, {what} might be {about(2)}, and with 16 times as many {about(16)}."
    )
    return Lines(
        "forecast",
        f"More {unit}: a forecast, not a guarantee",
        f"{unit}, as a multiple of today's",
        lambda x: f"{2**x:g}\N{MULTIPLICATION SIGN}",
        certificates.is_rate(certificate),
        [
            Curve(f"{floor}: {seen}", doublings[[0, -1]], np.full(2, risk)),
            Curve(f"forecast of {what}", doublings, np.array([ahead(2**k) for k in doublings])),
        ],
        f"{outlook} This supposes that the measurement stays as it is; more {unit} often improve "
        "the model too.",
        f"A curve that falls from {today} today towards the {seen} {floor}. {outlook}",
        Curve(f"certified today: at most {today}", doublings[:1], np.array([bound])),
    )

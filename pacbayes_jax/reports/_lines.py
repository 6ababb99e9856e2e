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
from pacbayes_jax.reports._estimates import forecast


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
    certified: Curve | None = None  # a forecast's first point, the only one that is a guarantee


def line_charts(certificate: certificates.Certificate, trace: Trace | None) -> list[Lines]:
    """Returns the line charts in which this certificate has something to show."""
    every = None if trace is None else _training(certificate, trace), _forecast(certificate)
    return [chart for chart in every if chart is not None]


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
        EngFormatter(sep="", usetex=False, useMathText=False),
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

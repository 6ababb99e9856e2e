"""What the line charts show, whatever draws them. Both axes run from 0 to 1."""

import dataclasses
import math
from typing import Any

import numpy as np

from pacbayes_jax._checks import Floats
from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._wording import at_most, is_rate, measured, measurement, rounded_up
from pacbayes_jax.models._trace import Trace
from pacbayes_jax.reports._estimates import forecast

Ticks = tuple[tuple[float, str], ...]

_FACTORS = (1, 2, 4, 8, 16)


@dataclasses.dataclass(frozen=True)
class Curve:
    name: str
    x: Floats
    y: Floats


@dataclasses.dataclass(frozen=True)
class Lines:
    key: str
    title: str
    x_label: str
    x_ticks: Ticks
    y_ticks: Ticks
    curves: tuple[Curve, ...]
    caption: str
    description: str  # for a reader who cannot see the plot
    certified: tuple[float, float, str] | None = None  # the one point that is a guarantee


def line_charts(certificate: Certificate, trace: Trace | None) -> list[Lines]:
    """Those that this certificate has something to show in."""
    every = _training(certificate, trace), _forecast(certificate)
    return [chart for chart in every if chart is not None]


def _training(certificate: Certificate, trace: Trace | None) -> Lines | None:
    if trace is None:
        return None
    x = np.asarray(trace.x, np.float64)
    curves = {}
    for name, values in trace.curves.items():
        y = np.asarray(values, np.float64)
        if (kept := np.isfinite(x) & np.isfinite(y)).any():
            curves[str(name)] = x[kept], y[kept]
    if not curves:
        return None
    xs, ys = (np.concatenate(axis) for axis in zip(*curves.values(), strict=True))
    across = _round_numbers(min(xs.min(), 0.0), xs.max(), least_step=float(all(xs % 1 == 0)))
    up = _round_numbers(min(ys.min(), 0.0), ys.max())
    ends = (
        f"{name} goes from {measured(certificate, y[0])} to {measured(certificate, y[-1])}"
        for name, (_, y) in curves.items()
    )
    return Lines(
        "training",
        trace.title,
        trace.x_label,
        tuple((_place(tick, across), _count(tick)) for tick in across),
        _y_ticks(certificate, up),
        tuple(Curve(name, _place(x, across), _place(y, up)) for name, (x, y) in curves.items()),
        "A record of how fitting went. It is no part of the proof.",
        f"A line chart against {trace.x_label}: {'; '.join(ends)}.",
    )


def _forecast(certificate: Certificate) -> Lines | None:
    risk, bound, what = certificate.empirical_risk, certificate.bound, "the bound"
    if certificate.false_alarm_bound is not None:
        # The limit on misses is the user's own, and stays where it is.
        if certificate.empirical_false_alarms is None:
            return None
        risk, bound = certificate.empirical_false_alarms, certificate.false_alarm_bound
        what = "the bound on false alarms"
    scale = certificate.max_loss
    if not risk < bound < scale:
        return None

    def ahead(factor: float) -> float:
        return scale * forecast(risk / scale, bound / scale, factor)

    def about(factor: float) -> str:
        value = rounded_up(ahead(factor), 3)
        return f"about {value.scaleb(2):f}%" if is_rate(certificate) else f"about {value:f}"

    # The forecast falls towards what the proof starts from, which may be above the measurement.
    allowance = measurement(certificate).allowance
    floor = f"measured today, with the allowance for {allowance}" if allowance else "measured today"
    x = np.linspace(0, 1, 41)
    up = _round_numbers(0.0, min(1.15 * bound, scale))
    path = np.array([ahead(factor) for factor in _FACTORS[-1] ** x])
    outlook = (
        f"With twice the {certificate.unit}, {what} might be {about(2)}, and with 16 times as "
        f"many {about(16)}."
    )
    return Lines(
        "forecast",
        f"More {certificate.unit}: a forecast, not a guarantee",
        f"{certificate.unit}, as a multiple of today's",
        tuple((math.log(k, _FACTORS[-1]), f"{k}\N{MULTIPLICATION SIGN}") for k in _FACTORS),
        _y_ticks(certificate, up),
        (
            Curve(f"{floor}: {measured(certificate, risk)}", x[::40], _place([risk] * 2, up)),
            Curve(f"forecast of {what}", x, _place(path, up)),
        ),
        f"{outlook} This supposes that the measurement stays as it is; more {certificate.unit} "
        "often improve the model too.",
        f"A curve that falls from {at_most(certificate, bound)} today towards the "
        f"{measured(certificate, risk)} {floor}. {outlook}",
        (0.0, _place(bound, up), f"certified today: at most {at_most(certificate, bound)}"),
    )


def _round_numbers(low: float, high: float, least_step: float = 0.0) -> list[float]:
    """Up to six ticks that span low to high, even where matplotlib would call the span empty."""
    span = high - low or 1.0
    power = 10.0 ** math.floor(math.log10(span / 5))
    step = max(next(k * power for k in (1, 2, 5, 10, 20) if 5 * k * power >= span), least_step)
    first = math.floor(low / step)
    return [k * step for k in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


def _place(value: Any, ticks: list[float]) -> Any:
    return (np.asarray(value) - ticks[0]) / (ticks[-1] - ticks[0])


def _count(tick: float) -> str:
    return f"{tick / 1e6:g}M" if tick >= 1e6 else f"{tick:,g}"


def _y_ticks(certificate: Certificate, ticks: list[float]) -> Ticks:
    rate = is_rate(certificate)
    return tuple((_place(t, ticks), f"{100 * t:g}%" if rate else f"{t:,g}") for t in ticks)

"""What each plot shows, whatever draws it. Lengths and heights run from 0 to 1."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from pacbayes_jax._checks import Floats
from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._wording import at_most, is_rate, measured, rounded_up, sections
from pacbayes_jax.models._trace import Trace
from pacbayes_jax.reports._estimates import forecast, price_of_learning

Fill = Literal["measured", "learning", "chance", "other"]
Ticks = tuple[tuple[float, str], ...]

MOST_CLASSES = 10
_FACTORS = (1, 2, 4, 8, 16)


@dataclasses.dataclass(frozen=True)
class Bar:
    """A name and a figure over pieces laid end to end, with a key to those pieces."""

    name: str
    figure: str
    pieces: tuple[tuple[Fill, float], ...]
    legend: tuple[tuple[Fill, str, str], ...] = ()

    def spans(self) -> Iterator[tuple[Fill, float, float]]:
        """Each visible piece's fill, start and length."""
        start = 0.0
        for fill, length in self.pieces:
            if length > 0:
                yield fill, start, length
                start += length


@dataclasses.dataclass(frozen=True)
class Bars:
    key: str
    title: str
    bars: tuple[Bar, ...]
    caption: str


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


def charts(
    certificate: Certificate, trace: Trace | None, test_risk: float | None
) -> list[Bars | Lines]:
    """The plots that this certificate has something to show in."""
    every = (
        _parts(certificate),
        _comparisons(certificate, test_risk),
        _classes(certificate),
        _training(certificate, trace),
        _forecast(certificate),
    )
    return [chart for chart in every if chart is not None]


def weakest_classes(certificate: Certificate) -> list[tuple[Any, float]]:
    return sorted((certificate.class_bounds or {}).items(), key=lambda item: -item[1])


def _split(risk: float | None, bound: float, top: float) -> tuple[tuple[Fill, float], ...]:
    seen = min(risk or 0.0, bound)
    return ("measured", seen / (top or 1)), ("chance", (bound - seen) / (top or 1))


def _parts(certificate: Certificate) -> Bars:
    def bar(name: str, risk: float | None, bound: float, top: float, price: float = 0.0) -> Bar:
        seen = min(risk or 0.0, bound)
        parts: list[tuple[Fill, str, float]] = [
            ("measured", f"measured on the scored {certificate.unit}", seen),
            ("learning", f"the price of learning from those {certificate.unit}", price),
            ("chance", "the allowance for chance", max(bound - seen - price, 0.0)),
        ]
        parts = [part for part in parts if price or part[0] != "learning"]
        legend = [(fill, text, measured(certificate, size)) for fill, text, size in parts]
        legend[0] = ("measured", parts[0][1], measured(certificate, risk))
        return Bar(
            name,
            f"at most {at_most(certificate, bound)}",
            tuple((fill, size / (top or 1)) for fill, _, size in parts),
            tuple(legend),
        )

    risk, bound, scale = certificate.empirical_risk, certificate.bound, certificate.max_loss
    caption = (
        f"A sample of {certificate.unit} can flatter a model, so the bound adds an allowance to "
        "what was measured."
    )
    if (alarms := certificate.false_alarm_bound) is not None:
        top = max(bound, alarms)
        bars = [
            bar("misses", risk, bound, top),
            bar("false alarms", certificate.empirical_false_alarms, alarms, top),
        ]
        caption += " The limit on misses was asked for, and the model was set to meet it."
    else:
        price = scale * price_of_learning(
            risk / scale, bound / scale, kl=certificate.kl, n=certificate.n, delta=certificate.delta
        )
        bars = [bar(certificate.quantity, risk, bound, bound, price)]
        if price:
            caption += (
                " A model that learned from the same sample pays for that too. The total is "
                "certified; how the two additions share it is an estimate."
            )
    return Bars("parts", "What the bound is made of", tuple(bars), caption)


def _comparisons(certificate: Certificate, test_risk: float | None) -> Bars | None:
    section = next((part for part in sections(certificate) if part.key == "comparisons"), None)
    if section is None and test_risk is None:
        return None
    # These bars are as long as the figures that the text prints, so the two cannot disagree.
    others = (
        [(row[0], " ".join(row[1:]), _value(row[-1])) for row in section.rows] if section else []
    )
    risk, bound = certificate.empirical_risk, certificate.bound
    top = max(bound, test_risk or 0.0, *(value for *_, value in others)) or 1.0
    bars = [Bar("this model", f"at most {at_most(certificate, bound)}", _split(risk, bound, top))]
    captions = []
    if test_risk is not None:
        figure = f"measured {measured(certificate, test_risk)}"
        bars.append(Bar("this model, on the test rows", figure, (("measured", test_risk / top),)))
        captions.append("The test figure is a measurement, and no guarantee.")
    bars += [Bar(name, figure, (("other", value / top),)) for name, figure, value in others]
    if section:
        captions.append(f"The grey bars are {section.title[:1].lower()}{section.title[1:]}.")
    caption = " ".join(["Shorter is better.", *captions])
    return Bars("comparisons", "How it compares", tuple(bars), caption)


def _value(figure: str) -> float:
    return float(figure[:-1]) / 100 if figure.endswith("%") else float(figure)


def _classes(certificate: Certificate) -> Bars | None:
    ranked = weakest_classes(certificate)
    if not ranked:
        return None
    bars = []
    for label, bound in ranked[:MOST_CLASSES]:
        risk = (certificate.class_risks or {}).get(label)
        seen = "not measured" if risk is None else f"measured {measured(certificate, risk)}"
        figure = f"{seen}, at most {at_most(certificate, bound)}"
        bars.append(Bar(str(label), figure, _split(risk, bound, ranked[0][1])))
    which = "Weakest first."
    if len(ranked) > len(bars):
        which = f"The weakest {len(bars)} of {len(ranked):,} classes."
    return Bars(
        "classes",
        next(part.title for part in sections(certificate) if part.key == "classes"),
        tuple(bars),
        f"{which} Solid is what was measured, and the pale part is the allowance for chance, "
        "which is large for a class with few rows.",
    )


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

    x = np.linspace(0, 1, 41)
    up = _round_numbers(0.0, min(1.15 * bound, scale))
    path = np.array([ahead(factor) for factor in _FACTORS[-1] ** x])
    outlook = (
        f"With twice the {certificate.unit}, {what} might be {about(2)}, and with 16 times as "
        f"many {about(16)}."
    )
    return Lines(
        "forecast",
        f"With more {certificate.unit}: a forecast, not a guarantee",
        f"{certificate.unit}, as a multiple of today's",
        tuple((math.log(k, _FACTORS[-1]), f"{k}\N{MULTIPLICATION SIGN}") for k in _FACTORS),
        _y_ticks(certificate, up),
        (
            Curve(
                f"measured today: {measured(certificate, risk)}", x[::40], _place([risk] * 2, up)
            ),
            Curve(f"forecast of {what}", x, _place(path, up)),
        ),
        f"{outlook} This supposes that the measurement stays as it is; more {certificate.unit} "
        "often improve the model too.",
        f"A curve that falls from {at_most(certificate, bound)} today towards the measured "
        f"{measured(certificate, risk)}. {outlook}",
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

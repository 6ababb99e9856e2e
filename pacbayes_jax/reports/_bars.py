"""What the bar charts show, whatever draws them. Lengths run from 0 to 1."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Literal

from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._wording import at_most, measured, measurement, sections
from pacbayes_jax.reports._estimates import price_of_learning

Fill = Literal["measured", "learning", "chance", "other"]
Pieces = tuple[tuple[Fill, float], ...]

_MOST_CLASSES = 10


@dataclasses.dataclass(frozen=True)
class Bar:
    """A name and a figure over pieces laid end to end, with a key to those pieces."""

    name: str
    figure: str
    pieces: Pieces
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


def bar_charts(certificate: Certificate, test_risk: float | None) -> list[Bars]:
    """Those that this certificate has something to show in."""
    every = _parts(certificate), _comparisons(certificate, test_risk), _classes(certificate)
    return [chart for chart in every if chart is not None]


def weakest_classes(certificate: Certificate) -> list[tuple[Any, float]]:
    return sorted((certificate.class_bounds or {}).items(), key=lambda item: -item[1])


def _pieces(risk: float | None, bound: float, top: float, price: float = 0.0) -> Pieces:
    """A bound's bar, on a scale that ends at `top`."""
    seen, top = min(risk or 0.0, bound), top or 1.0
    chance = max(bound - seen - price, 0.0)
    return ("measured", seen / top), ("learning", price / top), ("chance", chance / top)


def _price(certificate: Certificate) -> float:
    scale = certificate.max_loss
    risk, bound = certificate.empirical_risk / scale, certificate.bound / scale
    return scale * price_of_learning(
        risk, bound, kl=certificate.kl, n=certificate.n, delta=certificate.delta
    )


def _parts(certificate: Certificate) -> Bars:
    unit, risk, bound = certificate.unit, certificate.empirical_risk, certificate.bound

    def bar(name: str, risk: float | None, bound: float, top: float, price: float = 0.0) -> Bar:
        *_, (_, chance) = _pieces(risk, bound, 1.0, price)
        parts: tuple[tuple[Fill, str, float | None], ...] = (
            ("measured", f"measured on the scored {unit}", risk),
            ("learning", f"the price of learning from those {unit}", price or None),
            ("chance", "the allowance for chance", chance),
        )
        legend = tuple(
            (fill, text, measured(certificate, size))
            for fill, text, size in parts
            if size is not None
        )
        figure = f"at most {at_most(certificate, bound)}"
        return Bar(name, figure, _pieces(risk, bound, top, price), legend)

    caption = (
        f"A sample of {unit} can flatter a model, so the bound adds an allowance to what was "
        "measured."
    )
    if (alarms := certificate.false_alarm_bound) is not None:
        top = max(bound, alarms)
        bars = [
            bar("misses", risk, bound, top),
            bar("false alarms", certificate.empirical_false_alarms, alarms, top),
        ]
        caption += " The limit on misses was asked for, and the model was set to meet it."
    else:
        price = _price(certificate)
        bars = [
            _with_measurement(bar(certificate.quantity, risk, bound, bound, price), certificate)
        ]
        if price:
            caption += (
                " A model that learned from the same sample pays for that too. The total is "
                "certified; how the two additions share it is an estimate."
            )
    return Bars("parts", "What the bound is made of", tuple(bars), caption)


def _with_measurement(bar: Bar, certificate: Certificate) -> Bar:
    """Divides the bar's first piece, if the proof starts from more than was measured."""
    (seen, allowance), risk = measurement(certificate), certificate.empirical_risk
    if not allowance:
        return bar
    (_, name, figure), *rest = bar.legend
    first: list[tuple[Fill, str, str]]
    if seen is None:
        first = [("other", f"{name}, with an allowance for {allowance}", figure)]
    else:
        first = [
            ("measured", name, measured(certificate, seen)),
            ("other", f"the allowance for {allowance}", measured(certificate, max(risk - seen, 0))),
        ]
    (_, whole), *others = bar.pieces
    solid = min(whole, (seen or 0.0) / (certificate.bound or 1.0))
    pieces: Pieces = (("measured", solid), ("other", whole - solid), *others)
    return dataclasses.replace(bar, pieces=pieces, legend=(*first, *rest))


def _comparisons(certificate: Certificate, test_risk: float | None) -> Bars | None:
    section = next((part for part in sections(certificate) if part.key == "comparisons"), None)
    if section is None and test_risk is None:
        return None
    # These bars are as long as the figures that the text prints, so the two cannot disagree.
    others = (
        [(row[0], " ".join(row[1:]), _value(row[-1])) for row in section.rows] if section else []
    )
    bound = certificate.bound
    top = max(bound, test_risk or 0.0, *(value for *_, value in others)) or 1.0
    pieces = _pieces(measurement(certificate).value, bound, top, _price(certificate))
    bars = [Bar("this model", f"at most {at_most(certificate, bound)}", pieces)]
    captions = []
    if test_risk is not None:
        figure = f"measured {measured(certificate, test_risk)}"
        bars.append(Bar("this model, on the test rows", figure, (("measured", test_risk / top),)))
        captions.append("The test figure is a measurement, and no guarantee.")
    bars += [Bar(name, figure, (("other", value / top),)) for name, figure, value in others]
    if section:
        captions.append(f"The grey bars are {section.title[:1].lower()}{section.title[1:]}.")
    caption = " ".join(["Shorter is better.", *captions])
    subject = "it" if certificate.false_alarm_bound is None else "the miss rate"
    return Bars("comparisons", f"How {subject} compares", tuple(bars), caption)


def _value(figure: str) -> float:
    return float(figure[:-1]) / 100 if figure.endswith("%") else float(figure)


def _classes(certificate: Certificate) -> Bars | None:
    ranked = weakest_classes(certificate)
    if not ranked:
        return None
    bars = []
    for label, bound in ranked[:_MOST_CLASSES]:
        risk = (certificate.class_risks or {}).get(label)
        seen = "not measured" if risk is None else f"measured {measured(certificate, risk)}"
        figure = f"{seen}, at most {at_most(certificate, bound)}"
        bars.append(Bar(str(label), figure, _pieces(risk, bound, ranked[0][1])))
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

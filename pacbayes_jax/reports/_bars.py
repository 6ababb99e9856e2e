"""What the bar charts show, in the certificate's units."""

import dataclasses
from collections.abc import Iterator
from typing import Literal

from pacbayes_jax.certificates import Certificate, Section, at_most, measured, measurement, sections
from pacbayes_jax.reports._estimates import price_of_learning

Fill = Literal["measured", "other", "learning", "chance"]

_MOST_CLASSES, _MOST_SUBGROUPS = 10, 20
_MARK = 0.008  # of the longest bar


@dataclasses.dataclass(frozen=True)
class Bar:
    """A name and a figure over pieces laid end to end. A legend names and sizes those pieces."""

    name: str
    figure: str
    length: float
    pieces: dict[Fill, float]
    legend: tuple[tuple[Fill, str, str], ...] = ()
    start: float = 0.0  # of an interval, which has its measurement as a mark
    mark: float | None = None


@dataclasses.dataclass(frozen=True)
class Bars:
    key: str
    title: str
    bars: list[Bar]
    caption: str

    def spans(self, bar: Bar) -> Iterator[tuple[Fill, float, float]]:
        """Yields each visible piece's fill, start and length, as shares of the longest bar."""
        longest, start = max(other.length for other in self.bars), bar.start
        for fill, size in bar.pieces.items():
            if (size := min(size, bar.length - start)) > 0:
                yield fill, start / longest, size / longest
                start += size
        if bar.mark is not None and longest:
            yield "measured", min(max(bar.mark / longest - _MARK / 2, 0), 1 - _MARK), _MARK


def bar_charts(certificate: Certificate, test_risk: float | None) -> list[Bars]:
    """Returns the bar charts in which this certificate has something to show."""
    said = {section.key: section for section in sections(certificate)}
    charts = [_parts(certificate)]
    if "comparisons" in said or test_risk is not None:
        charts.append(_comparisons(certificate, said.get("comparisons"), test_risk))
    if "subgroups" in said:
        charts.append(_subgroups(certificate, said["subgroups"]))
    if "classes" in said:
        charts.append(_classes(certificate, said["classes"].title))
    return charts


def _bound_bar(
    certificate: Certificate, name: str, bound: float, sizes: dict[Fill, float | None]
) -> Bar:
    """Returns a bound's bar: the sizes that are known, and then the allowance for chance."""
    pieces = {fill: size for fill, size in sizes.items() if size is not None}
    pieces["chance"] = max(bound - sum(pieces.values()), 0.0)
    return Bar(name, f"at most {at_most(certificate, bound)}", bound, pieces)


def _parts(certificate: Certificate) -> Bars:
    unit, risk, bound = certificate.unit, certificate.empirical_risk, certificate.bound
    seen, allowance = measurement(certificate)
    names = {
        "measured": f"measured on the scored {unit}",
        "other": f"the allowance for {allowance}",
        "learning": f"the price of learning from those {unit}",
        "chance": "the allowance for chance",
    }
    if seen is None:
        names["other"] = f"{names['measured']}, with an allowance for {allowance}"

    def bar(name: str, bound: float, sizes: dict[Fill, float | None]) -> Bar:
        plain = _bound_bar(certificate, name, bound, sizes)
        legend = ((f, names[f], measured(certificate, size)) for f, size in plain.pieces.items())
        return dataclasses.replace(plain, legend=tuple(legend))

    caption = (
        f"A sample of {unit} can flatter a model, so the bound adds an allowance to what was "
        "measured."
    )
    if (alarms := certificate.false_alarm_bound) is not None:
        bars = [
            bar("misses", bound, {"measured": risk}),
            bar("false alarms", alarms, {"measured": certificate.empirical_false_alarms}),
        ]
        caption += " The limit on misses was asked for, and the model was set to meet it."
    else:
        other = max(risk - (seen or 0.0), 0.0) if allowance else None
        price = _price(certificate) or None
        sizes: dict[Fill, float | None] = {"measured": seen, "other": other, "learning": price}
        bars = [bar(certificate.quantity, bound, sizes)]
        if price:
            caption += (
                " A model that learned from the same sample pays for that too. The total is "
                "certified; how the two additions share it is an estimate."
            )
    return Bars("parts", "What the bound is made of", bars, caption)


def _price(certificate: Certificate) -> float:
    scale = certificate.max_loss
    risk, bound = certificate.empirical_risk / scale, certificate.bound / scale
    return scale * price_of_learning(
        risk, bound, kl=certificate.kl, n=certificate.n, delta=certificate.delta
    )


def _comparisons(certificate: Certificate, others: Section | None, test_risk: float | None) -> Bars:
    seen, price = measurement(certificate).value, _price(certificate)
    sizes: dict[Fill, float | None] = {"measured": seen, "learning": price}
    bars = [_bound_bar(certificate, "this model", certificate.bound, sizes)]
    caption = "Shorter is better."
    if test_risk is not None:
        figure = f"measured {measured(certificate, test_risk)}"
        bars.append(Bar("this model, on the test rows", figure, test_risk, {"measured": test_risk}))
        caption += " The test figure is a measurement, and no guarantee."
    if others:
        # These bars are as long as the figures that the text prints, so the two cannot disagree.
        for name, *words in others.rows:
            length = float(words[-1].replace("%", "e-2"))
            bars.append(Bar(name, " ".join(words), length, {"other": length}))
        caption += f" The grey bars are {others.title[:1].lower()}{others.title[1:]}."
    subject = "it" if certificate.false_alarm_bound is None else "the miss rate"
    return Bars("comparisons", f"How {subject} compares", bars, caption)


def _classes(certificate: Certificate, title: str) -> Bars:
    ranked = sorted((certificate.class_bounds or {}).items(), key=lambda item: -item[1])
    bars = []
    for label, bound in ranked[:_MOST_CLASSES]:
        risk = (certificate.class_risks or {}).get(label)
        seen = measured(certificate, risk, rate=True)
        seen = f"measured {seen}" if seen else "not measured"
        bar = _bound_bar(certificate, str(label), bound, {"measured": risk})
        bars.append(
            dataclasses.replace(
                bar, figure=f"{seen}, at most {at_most(certificate, bound, rate=True)}"
            )
        )
    which = "Weakest first."
    if len(ranked) > len(bars):
        which = f"The weakest {len(bars)} of {len(ranked):,} classes."
    caption = (
        f"{which} Solid is what was measured, and the pale part is the allowance for chance, "
        "which is large for a class with few rows."
    )
    return Bars("classes", title, bars, caption)


def _subgroups(certificate: Certificate, section: Section) -> Bars:
    """Returns an interval for each subgroup, or else for those that are proved to fare worst."""
    bounds, risks, bars = certificate.subgroup_bounds or {}, certificate.subgroup_risks or {}, []
    shown = sorted(bounds, key=lambda name: -bounds[name][0])[:_MOST_SUBGROUPS]
    for name, *_, least, most in (row for row in section.rows if row[0] in shown):
        figure, (lower, upper) = f"{least} to {most}", bounds[name]
        bars.append(Bar(name, figure, upper, {"chance": upper}, (), lower, risks.get(name)))
    caption = (
        "Each subgroup's true figure lies somewhere along its pale bar, and the dark mark is what "
        f"was measured. Few {certificate.unit} make a long bar."
    )
    if len(bounds) > len(bars):
        caption = f"The {len(bars)} of {len(bounds):,} with the highest lower limits. {caption}"
    return Bars("subgroups", "Where each subgroup's figure lies", bars, caption)

"""A certificate in plain words. Every bound is rounded up."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pacbayes_jax.certificates._certificate import Certificate

_WIDTH = 88


def rounded_up(value: float, digits: int = 4) -> Decimal:
    """The least number of so many significant digits that is no less than `value`."""
    return Context(prec=digits, rounding=ROUND_CEILING).create_decimal(value)


def report(certificate: Certificate, test_risk: float | None = None) -> str:
    sections = [
        textwrap.fill(_guarantee(certificate), _WIDTH),
        _section("What was read, and what was guessed", _bullets(certificate.notes)),
        _measurements(certificate, test_risk),
        _section(
            f"For comparison: separate statements, each at its own {_confidence(certificate)}",
            _table([(name, "at most", value) for name, value in _comparisons(certificate)]),
        ),
        _section("Assumptions", _bullets(certificate.assumptions)),
        _section(
            f"Ledger: how the chance of a false certificate, {certificate.delta:g}, was spent",
            [f"  {share.delta:<10.4g} {share.purpose}" for share in certificate.ledger],
        ),
    ]
    return "\n\n".join(section for section in sections if section)


def _is_rate(certificate: Certificate) -> bool:
    return certificate.loss.startswith(("zero-one", "within"))


def _amount(certificate: Certificate, value: float) -> str:
    if _is_rate(certificate):
        return f"{rounded_up(value).scaleb(2):f}%"
    return f"{rounded_up(value):f}"


def _confidence(certificate: Certificate) -> str:
    context = Context(prec=12, rounding=ROUND_FLOOR)
    return f"{context.subtract(1, Decimal(repr(certificate.delta))).scaleb(2):f}%"


def _guarantee(certificate: Certificate) -> str:
    bound = _amount(certificate, certificate.bound)
    text = (
        f"With probability at least {_confidence(certificate)}, this model's "
        f"{certificate.quantity} on new rows is at most {bound}."
    )
    if certificate.vacuous:
        return (
            f"{text} That is vacuous: it is true of every model. More rows, more telling "
            "columns or a better prior would help."
        )
    if certificate.baseline_bound is not None and certificate.bound >= certificate.baseline_bound:
        return (
            f"{text} That is no better than always giving the same answer. More rows, or more "
            "telling columns, would help."
        )
    return text


def _measurements(certificate: Certificate, test_risk: float | None) -> str:
    def row(name: str, measured: float | None, bound: float | None) -> tuple[str, ...]:
        # A measurement is no promise, so it is rounded to nearest.
        form = ".2%" if _is_rate(certificate) else ".4g"
        return (
            name,
            "" if measured is None else format(measured, form),
            "" if bound is None else _amount(certificate, bound),
        )

    rows = [
        ("", "measured", "at most"),
        row(
            f"this model ({certificate.n:,} rows scored)",
            certificate.empirical_risk,
            certificate.bound,
        ),
    ]
    if test_risk is not None:
        rows.append(row("this model, on the test rows", test_risk, None))
    remarks = []
    if certificate.predictor == "gibbs":
        remark = (
            "The model is drawn afresh for each row, so an answer can change between calls. The "
            "bound exceeds the measurement to allow for chance"
        )
        if certificate.kl:
            remark += f", and for what it learned from the scored rows (KL {certificate.kl:.2f})"
        remarks.append(f"{remark}.")
        if certificate.mean_predictor_bound is not None:
            rows.append(
                row("its repeatable form, predict_mean", None, certificate.mean_predictor_bound)
            )
    return _section(certificate.quantity.capitalize(), _table(rows) + _bullets(remarks, mark=""))


def _comparisons(certificate: Certificate) -> Iterable[tuple[str, str]]:
    named = [
        ("a plain hold-out test of a fixed model", certificate.holdout_bound),
        ("always giving the same answer", certificate.baseline_bound),
    ]
    return [(name, _amount(certificate, bound)) for name, bound in named if bound is not None]


def _section(title: str, lines: Sequence[str]) -> str:
    return "\n".join([title, *lines]) if lines else ""


def _bullets(sentences: Iterable[str], mark: str = "- ") -> list[str]:
    first, rest = f"  {mark}", "  " + " " * len(mark)
    return [
        textwrap.fill(text, _WIDTH, initial_indent=first, subsequent_indent=rest)
        for text in sentences
    ]


def _table(rows: Sequence[tuple[str, ...]]) -> list[str]:
    width = max((len(row[0]) for row in rows), default=0)
    return [
        f"  {row[0]:<{width}}{''.join(f' {cell:>9}' for cell in row[1:])}".rstrip() for row in rows
    ]

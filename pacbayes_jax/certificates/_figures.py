"""A report's sections, and how its figures are printed. Every bound is rounded against us."""

from __future__ import annotations

import dataclasses
from decimal import ROUND_CEILING, Context, Decimal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pacbayes_jax.certificates._certificate import Certificate

Row = tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Section:
    """A title over a table, a list and some remarks, any of which may be empty."""

    key: str
    title: str
    columns: Row = ()
    rows: tuple[Row, ...] = ()
    bullets: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()


def rounded_up(value: float, digits: int = 4) -> Decimal:
    """Returns the least number of so many significant digits that is no less than `value`."""
    return Context(prec=digits, rounding=ROUND_CEILING).create_decimal(value)


def is_rate(certificate: Certificate) -> bool:
    """Returns whether the risk is a share. A caller may have set `max_loss` by hand."""
    return certificate._loss._IS_RATE and certificate.max_loss == 1


def percent(asked: float | Decimal) -> str:
    """Formats a rate as the user wrote it. Its proof takes a float on the safe side of that."""
    return f"{Decimal(str(asked)).scaleb(2):f}%"


def at_most(certificate: Certificate, bound: float | None, *, rate: bool = False) -> str:
    """Formats an upper bound. It is in the loss's units, unless it is said to be a `rate`."""
    if bound is None:
        return ""
    if bound == certificate.miss_rate_bound and len(repr(bound)) <= 6:
        return percent(bound)
    return _in_units(rounded_up(bound), rate or is_rate(certificate))


def at_least(certificate: Certificate, bound: float | None, *, rate: bool = False) -> str:
    return "" if bound is None else _in_units(-rounded_up(-bound), rate or is_rate(certificate))


def _in_units(value: Decimal, rate: bool) -> str:
    return percent(value) if rate else f"{value:f}"


def measured(certificate: Certificate, value: float | None, *, rate: bool = False) -> str:
    """Formats a measurement. It is no promise, so it is rounded to nearest."""
    return "" if value is None else format(value, ".2%" if rate or is_rate(certificate) else ".4g")

"""A report as plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from pacbayes_jax.certificates._figures import Row, Section
from pacbayes_jax.certificates._wording import guarantee, sections

if TYPE_CHECKING:
    from pacbayes_jax.certificates._certificate import Certificate

_WIDTH, _LONGEST_NAME = 88, 60


def report(certificate: Certificate, test_risk: float | None = None) -> str:
    return as_text(guarantee(certificate), sections(certificate, test_risk))


def as_text(headline: str, parts: Iterable[Section]) -> str:
    return "\n\n".join([_fill(headline), *("\n".join(_lines(part)) for part in parts)])


def _lines(section: Section) -> Iterator[str]:
    yield _fill(section.title)
    if section.key == "ledger":
        yield from (_fill(purpose, f"  {delta:<10} ") for purpose, delta in section.rows)
    else:
        yield from _table([section.columns] * bool(section.columns) + list(section.rows))
    yield from (_fill(text, "  - ") for text in section.bullets)
    yield from (_fill(text, "  ") for text in section.remarks)


def _fill(text: str, lead: str = "") -> str:
    return textwrap.fill(
        printable(text), _WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead)
    )


def _table(rows: Sequence[Row]) -> Iterator[str]:
    names = [printable(row[0])[:_LONGEST_NAME] for row in rows]
    width = max(map(len, names), default=0)
    for name, row in zip(names, rows, strict=True):
        yield f"  {name:<{width}}{''.join(f' {cell:>9}' for cell in row[1:])}".rstrip()


def printable(text: str) -> str:
    """Escapes control characters, with which a label could overwrite a bound on a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)

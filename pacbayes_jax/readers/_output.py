"""CSV that a spreadsheet can open without running anything."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

# With their full-width twins, which some spreadsheets take as the same.
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]")
_HARMLESS = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[-+]+|[=@]")
# Semicolons and tabs too: in many countries a spreadsheet splits the line at them.
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]|^\s|\s$|^$')


def csv_bytes(columns: Mapping[str, Sequence[Any]]) -> bytes:
    """Returns UTF-8 with a header. Text that would run as a formula gets an apostrophe first.

    >>> csv_bytes({"prediction": ["=1+1", "-", -3.5]})
    b"prediction\\n'=1+1\\n-\\n-3.5\\n"
    """
    rows = [tuple(columns), *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(_cell, row)) + "\n" for row in rows).encode(errors="replace")


def is_guarded(cells: Sequence[Any]) -> bool:
    """Returns whether `csv_bytes` changes any of these cells."""
    return any(isinstance(cell, str) and _would_run(cell) for cell in cells)


def unguarded(cell: str) -> str:
    """Returns the label that `csv_bytes` wrote as this cell."""
    return cell[1:] if cell.startswith("'") and _would_run(cell[1:]) else cell


def _would_run(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _HARMLESS.fullmatch(text)


def _cell(value: Any) -> str:
    text = "" if value is None else str(value)
    if _would_run(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

"""Dates in a pattern of Java's SimpleDateFormat, which is how an ARFF file declares them."""

import datetime
import re

import numpy as np
import pyarrow as pa

from pacbayes_jax._errors import InputError
from pacbayes_jax.tables.arrow import Cells

# For each letter, strptime's code when it is written once or twice, three times, and more often.
_CODES = {"y": "yYY", "M": "mbB", "E": "aaA"} | {
    letter: 3 * code for letter, code in zip("dDHhmsSaZXz", "djHIMSfpzzZ", strict=True)
}
_PART = re.compile(r"'[^']*'|([A-Za-z])\1*|%")
# Patterns whose order of day and month is the one that undeclared dates would be read in.
_USUAL = re.compile(r"$|y{4}\W?M|[dM]")


def read_dates(name: str, column: pa.Array, pattern: str) -> pa.Array:
    """Returns times in UTC, or the text itself if some cells stray from a usual pattern."""
    cells, form = Cells(name, column), _PART.sub(_translated, pattern)
    times = [_time(cell, form) for cell in cells.written.to_pylist()]
    wrong = cells.present & np.array([time is None for time in times], bool)
    if not wrong.any():
        return pa.array(times, pa.timestamp("us")).take(cells.codes)
    if _USUAL.match(pattern):
        return column
    raise InputError(
        f"The attribute {name!r} declares dates as {pattern!r:.40}, but {cells.first(wrong)}. "
        "Correct one of them."
    )


def _translated(part: re.Match[str]) -> str:
    text, letter = part[0], part[1]
    if letter not in _CODES:
        return (text.strip("'") or "'").replace("%", "%%")
    return "%Y" if text == "y" else "%" + _CODES[letter][min(max(len(text) - 2, 0), 2)]


def _time(cell: str, form: str) -> datetime.datetime | None:
    try:
        time = datetime.datetime.strptime(cell, form)
        return time.replace(tzinfo=None) - (time.utcoffset() or datetime.timedelta())
    except (ValueError, OverflowError, re.error):
        return None

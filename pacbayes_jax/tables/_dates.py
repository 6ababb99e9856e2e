"""Dates and times as people write them. A time with an offset becomes UTC."""

import datetime
import re

_MONTHS = "january february march april may june july august september october november december"
_NUMBER_OF = {"sept": 9} | {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 9)
}
_TIME = (
    r"(?:(?:t|,? )(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d{1,9}))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<sign>[-+])(?P<oH>\d\d):?(?P<oM>\d\d)?)?)?"
)
_FORMS = [
    re.compile(form + _TIME)
    for form in (
        r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)",
        r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})",  # nobody puts the month first with dots
        r"(?P<a>\d\d?)([-/])(?P<b>\d\d?)\2(?P<y>\d{4}|(?<=/)\d\d)",
        r"(?P<d>\d\d?)[- ](?P<m>[a-z]{3,9})\.?[- ](?P<y>\d{4}|\d\d)",
        r"(?P<m>[a-z]{3,9})\.? (?P<d>\d\d?),? (?P<y>\d{4})",
    )
]
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


def looks_like_date(cell: str) -> bool:
    return any(microseconds(cell.lower(), order) is not None for order in ("dmy", "mdy"))


def needs_order(cell: str) -> bool:
    return _FORMS[2].fullmatch(cell) is not None


def microseconds(cell: str, order: str) -> int | None:
    """Returns the time since 1970 of a cell in lower case, or None if it is no date."""
    for form in _FORMS:
        if match := form.fullmatch(cell):
            try:
                return _count(match.groupdict(""), order)
            except ValueError:
                return None
    return None


def _count(parts: dict[str, str], order: str) -> int:
    if "a" in parts:
        parts[order[0]], parts[order[1]] = parts["a"], parts["b"]
    year, day, hour, minute, second = (int(parts[key] or 0) for key in "ydHMS")
    if len(parts["y"]) == 2:
        year += 1900 if year >= 69 else 2000  # as POSIX has it
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    month = _NUMBER_OF.get(parts["m"]) or int(parts["m"])
    fraction = int(parts["f"].ljust(6, "0")[:6])
    local = datetime.datetime(year, month, day, hour, minute, second, fraction) - _EPOCH
    offset = 60_000_000 * (60 * int(parts["oH"] or 0) + int(parts["oM"] or 0))
    return local // _MICROSECOND + (offset if parts["sign"] == "-" else -offset)

"""Weka's ARFF files, dense or sparse. SciPy's reader knows neither strings nor sparse rows."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from pacbayes_jax._errors import InputError
from pacbayes_jax.readers._bytes import lines
from pacbayes_jax.readers._hints import Hints
from pacbayes_jax.readers._java_dates import read_dates
from pacbayes_jax.readers._limits import check_shape, check_width
from pacbayes_jax.readers._sheet import Sheet, by_name, gather
from pacbayes_jax.tables import tidy
from pacbayes_jax.tables.arrow import Cells

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(\S.*)", re.IGNORECASE)
_VALUES = {
    ",": re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^,%]*+)\s*+(,|%.*|$)"""),
    "\t": re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^\t%]*+) *+(\s*+%.*|\t|$)"""),
}
_COMMENTED = re.compile(rf"(\{{(?:{_QUOTED}|[^}}])*+\}})\s*+%.*")
_ENTRY = re.compile(rf"""\s*+(\d{{1,9}})\s++({_QUOTED}|(?!['"])[^,]*+)\s*+(?:,|$)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

Lines = Iterator[tuple[int, str]]


class Attribute(NamedTuple):
    name: str
    kind: str  # numeric, nominal, string or date
    values: Sequence[str] = ()  # a nominal's values, or a date's format


def read_arff(text: bytes, hints: Hints, notes: list[str]) -> Sheet:
    stripped = ((number, line.strip()) for number, line in enumerate(lines(text), 1))
    content = ((number, line) for number, line in stripped if line and line[0] != "%")
    attributes = _attributes(content)
    rows = _rows(content, attributes, len(text))
    columns = by_name([attribute.name for attribute in attributes], gather(rows, len(attributes)))
    sheet = Sheet(columns, True, ["ARFF", *notes])
    for name, kind, values in attributes:
        if kind == "numeric":
            sheet.numeric.add(name)
        elif kind == "date":
            if order := re.match("['\"]?([dM])", values[0]):
                sheet.date_order = "dmy" if order[1] == "d" else "mdy"
            if not hints.format_1 and (pattern := re.match(rf"{_QUOTED}|[^%]*", values[0])):
                columns[name] = read_dates(name, columns[name], _unquote(pattern[0].strip()))
        else:
            sheet.text[name] = ()
        if kind == "nominal":
            declared = list(dict.fromkeys(filter(None, map(tidy, values))))
            respelt = _as_declared(name, columns[name], declared)
            if not hints.format_1:
                sheet.text[name], columns[name] = declared, respelt
    return sheet


def _attributes(content: Lines) -> list[Attribute]:
    attributes: list[Attribute] = []
    for number, line in content:
        if line.lower().startswith("@data") and attributes:
            return attributes
        if line.lower().startswith("@relation"):
            continue
        match = _ATTRIBUTE.fullmatch(line)
        if match is None:
            raise _bad_line(number, line, "is not an @attribute")
        name, kind = tidy(_unquote(match[1])), match[2]
        word = kind.split()[0].lower()
        if kind.startswith("{") and "}" in kind:
            values = _values(number, kind[1 : kind.rindex("}")])
            attributes.append(Attribute(name, "nominal", [value or "" for value in values]))
        elif word.startswith(("numeric", "real", "integer")):
            attributes.append(Attribute(name, "numeric"))
        elif word in ("string", "date"):
            attributes.append(Attribute(name, word, [kind[len(word) :].strip()]))
        else:
            raise _bad_line(number, line, "declares no numeric, nominal, string or date type")
        check_width(len(attributes))
    raise InputError("It has no @data line, so it is cut short. Save or fetch it again.")


def _rows(content: Lines, attributes: Sequence[Attribute], size: int) -> Iterator[list[str | None]]:
    # A sparse row leaves out zeros, and a nominal's zero is its first value.
    zeros: list[str | None] = [
        {"numeric": "0", "nominal": (*each.values, "")[0]}.get(each.kind) for each in attributes
    ]
    for count, (number, line) in enumerate(content, 1):
        row = _sparse(number, line, zeros) if line[0] == "{" else _values(number, line, len(zeros))
        if len(row) != len(attributes):
            raise _bad_line(number, line, f"has {len(row):,} values, not {len(attributes):,}")
        check_shape(count, len(row), size // 4)  # each cell is text here, and slow to make
        yield row


def _values(number: int, line: str, least: int = 2) -> list[str | None]:
    if not re.search("['\"%]", line):
        return [_value(token) for token in line.split("," if "," in line else "\t")]
    values = _split(line, ",")
    if "\t" in line and len(values) < least:
        values = max(values, _split(line, "\t"), key=len)
    if not values:
        raise _bad_line(number, line, "has a quote that is not closed where its value ends")
    return values


def _split(line: str, separator: str) -> list[str | None]:
    """Returns the line's values, or none if a quote is not closed before a separator."""
    values, position = [], 0
    while match := _VALUES[separator].match(line, position):
        values.append(_value(match[1]))
        if match[2] != separator:
            return values
        position = match.end()
    return []


def _sparse(number: int, line: str, zeros: Sequence[str | None]) -> list[str | None]:
    if commented := _COMMENTED.fullmatch(line):
        line = commented[1]
    row, entries, position = list(zeros), line[1:-1].strip(), 0
    while (match := _ENTRY.match(entries, position)) and int(match[1]) < len(row):
        row[int(match[1])], position = _value(match[2]), match.end()
    if position < len(entries) or line[-1] != "}" or re.search(r"\}\s*,\s*\{[^'\"]*$", line[-40:]):
        raise _bad_line(number, line, "is not a sparse row such as {0 1.5, 3 yes}, with no weight")
    return row


def _value(token: str) -> str | None:
    token = token.strip()
    return None if token == "?" else _unquote(token)


def _unquote(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _as_declared(name: str, column: pa.Array, declared: Sequence[str]) -> pa.Array:
    """Returns the cells in the letter case that the attribute declares them in."""
    cells = Cells(name, column)
    spellings = {word.casefold(): word for word in declared} | {word: word for word in declared}
    words = map(tidy, cells.written.to_pylist())
    found = [word and (spellings.get(word) or spellings.get(word.casefold())) for word in words]
    if None in found:
        where = cells.first([word is None for word in found])
        raise InputError(
            f"In the attribute {name!r}, {where}, which it does not declare. Correct one of them."
        )
    return pa.array(found, pa.string()).take(cells.codes)


def _bad_line(number: int, line: str, fault: str) -> InputError:
    return InputError(f"Line {number:,}, {line!r:.40}, {fault}. Correct it.")

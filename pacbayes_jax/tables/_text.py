"""A frame's columns of text and other objects, put through the parser that reads files."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pacbayes_jax._checks import InputError
from pacbayes_jax.tables._cells import as_floats, spelt
from pacbayes_jax.tables._parser import Doubt, Parser
from pacbayes_jax.tables._reading import Reading

_SEPARATOR = "\t"  # like a frame's columns, it says nothing about the decimal mark


class Text:
    """Decides what each of these columns holds.

    Attributes:
        dates, categorical: The columns of those kinds. The others are numbers.
        doubts: Warnings. Where a file would be refused, a frame's column stays categories.
    """

    def __init__(self, columns: Mapping[str, NDArray[Any]]) -> None:
        written = {name: _arrow(_written(column)) for name, column in columns.items()}
        parser = Parser(columns=written, used=list(columns), separator=_SEPARATOR)
        self.dates, self.categorical, self.doubts = set[str](), set[str](), list[str]()
        for name in columns:
            try:
                values = parser.detect(name)
            except Doubt as doubt:
                values = None
                self.doubts.append(
                    f"{doubt.args[0]} It was read as categories. Convert it to numbers or dates, "
                    "or name it in pb.Schema(categorical=)."
                )
            if values is None:
                self.categorical.add(name)
            elif pa.types.is_timestamp(values.type):
                self.dates.add(name)
        self.reading = Reading(parser.decimals, parser.date_orders)


def parsed(name: str, column: NDArray[Any], reading: Reading, *, is_dates: bool) -> NDArray[Any]:
    """The column as numbers or dates, by the decimal mark or the order that it was fitted with."""
    # A cell that is a number already must not be read by the decimal mark of the others.
    is_text = np.array([is_dates or isinstance(cell, str | bytes) for cell in column.tolist()])
    parser = Parser(
        columns={name: _arrow(_written(column), ~is_text)},
        used=[name],
        separator=_SEPARATOR,
        decimal=reading.decimals.get(name),
        date_order=reading.date_orders.get(name),
        usual_decimal=reading.decimal,
        usual_order=reading.date_order,
        missing=reading.missing,
    )
    try:
        values = parser.dates(name) if is_dates else parser.numbers(name)
    except Doubt as doubt:
        kind = "dates" if is_dates else "numbers"
        raise InputError(
            f"{doubt.args[0]} It was fitted as {kind}: correct that cell, or convert the column."
        ) from None
    result = values.to_numpy(zero_copy_only=False)
    if is_text.all():
        return result
    others = as_floats(f"The column {name!r}", np.where(is_text, np.nan, column))
    return np.where(is_text, result, others)


def respelt(name: str, cells: list[str], reading: Reading) -> list[str]:
    """Categories in the spellings that were fitted, and empty where a word means no value."""
    parser = Parser(
        columns={name: _arrow(cells)},
        used=[],
        separator=_SEPARATOR,
        missing=reading.missing,
        exact=name not in reading.spellings,
    )
    return parser.categories(name, reading.spellings.get(name, ())).fill_null("").to_pylist()


def amounts(column: NDArray[Any]) -> tuple[NDArray[Any], str] | None:
    """A target's text as numbers, with their decimal mark; or None if it is not numbers."""
    name = "y"
    parser = Parser(columns={name: _arrow(_written(column))}, used=[], separator=_SEPARATOR)
    try:
        values = parser.detect(name, is_target=True)
    except InputError:
        return None
    if values is None or values.null_count:
        return None
    return values.to_numpy(), parser.decimals.get(name, ".")


def _written(column: NDArray[Any]) -> list[str]:
    return [cell if type(cell) is str else spelt(cell) for cell in column.tolist()]


def _arrow(cells: list[str], hidden: NDArray[np.bool_] | None = None) -> pa.Array:
    try:
        return pa.array(cells, pa.string(), mask=hidden)
    except UnicodeEncodeError:  # half of a surrogate pair, as from a file's name
        return _arrow([cell.encode(errors="backslashreplace").decode() for cell in cells], hidden)

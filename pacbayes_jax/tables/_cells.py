"""One column at a time: is it numbers, and what is missing?"""

import collections
import datetime
import numbers
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices, InputError

MOST_COLUMNS = 8192
MOST_CATEGORIES = 256
MOST_CHARACTERS = 131_072  # in a file's cell; it is the csv module's own limit
NUMBER = (numbers.Real, Decimal, np.bool_)
_WHOLE = re.compile(r"^(-?\d+)\.0+$")

Column = Any
"""A NumPy array, from a frame or an array; or an Arrow array, from a file."""


class Categories(np.ndarray[Any, Any]):
    """Cells that were declared categories, so that text among them is never read as numbers."""


def is_categorical(series: Any) -> bool:
    return isinstance(series, nw.Series) and series.dtype in (nw.Categorical, nw.Enum)


def column_of(series: Any) -> NDArray[Any]:
    """Returns a narwhals series in NumPy, with NaN, NaT or None where it is missing."""
    # On a few rows, asking for the nulls is the slow part. Floats and complete text can skip it.
    dtype = series.dtype
    if dtype.is_float():
        return series.to_numpy()
    cells = series.to_list() if dtype == nw.String else None
    if cells and set(map(type, cells)) == {str}:
        return np.fromiter(cells, object, len(cells))
    missing = series.is_null().to_numpy().astype(bool)
    if dtype == nw.Datetime or (dtype == nw.Date and not missing.any()):
        return series.to_numpy().astype("datetime64[us]")
    if dtype == nw.Duration:
        return series.to_numpy().astype("timedelta64[us]")
    if (dtype.is_numeric() or dtype == nw.Boolean) and not missing.any():
        return series.to_numpy()
    column = np.fromiter(cells or series.to_list(), object, len(series))
    column[missing] = None
    # pandas has no type for plain dates, and holds them as objects.
    is_dates = not missing.all() and all(type(cell) is datetime.date for cell in column[~missing])
    return column.astype("datetime64[us]") if is_dates else column


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    if isinstance(cell, list | dict | set | np.ndarray):
        raise InputError(f"A cell holds several values: {cell!r:.40}. Give each its own column.")
    # pandas' NA compares as neither equal nor unequal.
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def is_empty(column: NDArray[Any]) -> bool:
    return all(map(is_missing, column))


def is_numeric(column: NDArray[Any]) -> bool:
    """Returns whether each cell is a number or a time by its type, and not just by its spelling."""
    if column.dtype.kind in "biufMmV":
        return True
    return all(isinstance(cell, NUMBER) or is_missing(cell) for cell in column)


def as_floats(owner: str, column: NDArray[Any]) -> Floats:
    if column.dtype.kind in "Mm":
        ticks = column.astype(f"{column.dtype.kind}8[us]").astype(np.int64)
        return np.where(np.isnat(column), np.nan, ticks / 1e6)
    if column.dtype.kind in "biufV":
        with np.errstate(over="ignore"):  # a longdouble becomes infinity, which callers refuse
            return column.astype(np.float64, copy=False)
    values = np.empty(len(column))
    for row, cell in enumerate(column.tolist()):
        missing = is_missing(cell)
        try:
            # float() would drop the imaginary part of one of NumPy's complex numbers.
            number: Any = complex(cell) if isinstance(cell, np.complexfloating) else cell
            values[row] = np.nan if missing else float(number)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"{owner} should hold numbers, but row {row + 1} is {cell!r:.40}. "
                "Correct that cell, or leave it missing."
            ) from None
    return values


def distinct_cells(column: NDArray[Any]) -> tuple[list[str], Indices]:
    """Returns the column's distinct cells as text, and the position of each row's among them."""
    places: dict[str, int] = {}
    cells = (cell if type(cell) is str else _category(cell) for cell in column.tolist())
    codes = np.array([places.setdefault(cell, len(places)) for cell in cells])
    return list(places), codes


def spelt(cell: Any) -> str:
    """Returns the cell as a file would hold it."""
    if is_missing(cell):
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if type(cell).__name__ == "Period":  # pandas' month or quarter stands for its start
        cell = cell.start_time
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def commonest(counts: collections.Counter[str], most: int = MOST_CATEGORIES) -> list[str]:
    """Returns the categories to keep. One seen once teaches nothing, and may identify a person."""
    return [cell for cell, count in counts.most_common(most) if count > 1]


def without_point_zero(cell: str) -> str:
    """Returns "3" for "3.0", because a missing value turns a column of integers into floats."""
    return _WHOLE.sub(r"\1", cell) if cell.endswith("0") else cell


def preview(values: Sequence[Any], most: int = 8) -> str:
    """Returns the first few values, for a message."""
    shown = ", ".join(repr(value)[:40] for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def _category(cell: Any) -> str:
    if is_missing(cell):
        return ""
    if isinstance(cell, float | np.floating | bool | np.bool_) and float(cell).is_integer():
        return str(int(cell))
    return without_point_zero(str(cell).strip())

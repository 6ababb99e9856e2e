"""The one form in which rows travel: a matrix of numbers beside a matrix of categories."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._arrays import FREE_TEXT_REMEDY, array_of, holds_text, is_free_text, refuse_sparse
from pacbayes_jax._checks import Floats, Indices, InputError
from pacbayes_jax.rows._blocks import host_blocks
from pacbayes_jax.tables._cells import MOST_COLUMNS as MOST_COLUMNS
from pacbayes_jax.tables._cells import (
    Categories,
    as_categories,
    as_floats,
    column_of,
    is_categorical,
    is_missing,
    is_numeric,
)
from pacbayes_jax.tables._cells import preview as preview
from pacbayes_jax.tables._reading import Reading
from pacbayes_jax.tables._records import as_frame
from pacbayes_jax.tables._scratch import scratch
from pacbayes_jax.tables._words import as_numerals

MOST_CLASSES = 1000
MOST_INTEGER_CLASSES = 30  # a target with more whole numbers is taken for an amount
_MOST_KEPT_CELLS = 10**7  # beyond, a frame's columns are converted one at a time

_Columns = dict[str, Callable[[], NDArray[Any]]]


@dataclasses.dataclass(frozen=True)
class Layout:
    """A table's columns. An array's are named by their positions."""

    names: tuple[str, ...]
    categorical: tuple[str, ...]
    named: bool
    dates: tuple[str, ...] = ()  # among the numbers, as seconds since 1970
    reading: Reading | None = None  # None for a model of format 1, which parsed no text

    @property
    def numeric(self) -> tuple[str, ...]:
        categorical = set(self.categorical)
        return tuple(name for name in self.names if name not in categorical)


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    layout: Layout
    numbers: NDArray[Any]  # NaN where missing, never infinite
    categories: NDArray[np.object_]  # text, empty where missing
    doubts: tuple[str, ...] = ()  # warnings about how its columns were typed

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Indices) -> "Table":
        return Table(self.layout, self.numbers[rows], self.categories[rows])

    def copy_of(self, rows: Indices) -> "Table":
        """As `take`, for any number of rows."""
        numbers = scratch((len(rows), self.numbers.shape[1]), self.numbers.dtype)
        for places in host_blocks(np.argsort(rows), len(self.layout.names)):
            numbers[places] = self.numbers[rows[places]]
        return Table(self.layout, numbers, self.categories[rows])

    def blocks(self) -> Iterator[tuple[slice, "Table"]]:
        """Every row in order, a little at a time, because the numbers may be in a file."""
        for rows in host_blocks(np.arange(len(self)), len(self.layout.names)):
            span = slice(rows[0], rows[-1] + 1)
            yield span, Table(self.layout, self.numbers[span], self.categories[span])


def as_table(X: Any, categorical: Sequence[str | int] = ()) -> Table:
    """Reads an array or a frame, and decides which columns are numbers, dates or categories."""
    X = as_frame(X)
    _check_distinct(column_names(X) or ())
    columns, named = _columns(X)
    chosen = {str(name) for name in categorical}
    for name in chosen - columns.keys():
        raise InputError(f"There is no column {name!r} to treat as categories. {_listing(columns)}")
    dates, text = set(), {}
    for name, convert in columns.items():
        column = convert()
        # An empty column might hold anything later, and only categories take anything.
        if name in chosen or isinstance(column, Categories) or _is_empty(column):
            chosen.add(name)
        elif not is_numeric(column):
            _check_real(name, column)
            text[name] = column
        elif column.dtype.kind == "M":
            dates.add(name)
    reading, doubts = Reading.attached_to(X), []
    if reading is not None:
        chosen.update(text)
    elif text:
        from pacbayes_jax.tables._text import Text  # pyarrow is slow to import

        found = Text(text)
        reading, doubts = found.reading, found.doubts
        chosen, dates = chosen | found.categorical, dates | found.dates
    layout = Layout(
        tuple(columns),
        tuple(name for name in columns if name in chosen),
        named,
        tuple(name for name in columns if name in dates),
        reading or Reading(),
    )
    return dataclasses.replace(_assemble(layout, columns, X), doubts=tuple(doubts))


def as_table_like(X: Any, layout: Layout) -> Table:
    """Reads new rows with the columns of old ones: by name if both have names, else by position."""
    X = as_frame(X)
    if layout.reading is not None:
        _check_distinct(column_names(X) or (), layout.names if layout.named else None)
    columns, named = _columns(X)
    if named and layout.named:
        _require(layout.names, columns)
    elif len(columns) == len(layout.names):
        columns = dict(zip(layout.names, columns.values(), strict=True))
    else:
        raise InputError(
            f"The model was fitted on {len(layout.names)} columns, but X has {len(columns)}. "
            "Pass the same columns, in the same order."
        )
    return _assemble(layout, columns, X)


def column_names(X: Any) -> tuple[str, ...] | None:
    """None unless X is a frame."""
    frame = _frame(X)
    return None if frame is None else tuple(map(str, frame.columns))


def select(X: Any, names: Sequence[str]) -> Any:
    """These columns of a frame, in this order and in its own type. An array is left as it is."""
    present = column_names(X)
    if present is None:
        return X
    _require(names, present)
    _check_distinct(present, names)
    return _frame(X)[:, [present.index(name) for name in names]].to_native()


def take_column(X: Any, name: str) -> tuple[Any, NDArray[Any]]:
    """A frame without this column, and the column."""
    X = as_frame(X)
    present = column_names(X) or ()
    _check_distinct(present)
    if name not in present:
        listing = _listing(present) if present else "X is not a frame: pass one id for each row."
        raise InputError(f"There is no column {name!r} to group by. {listing}")
    rest = select(X, [other for other in present if other != name])
    return rest, column_of(_frame(X)[:, present.index(name)])


def take_rows(X: Any, rows: Indices) -> Any:
    """These rows of an array or a frame, in its own type."""
    frame = _frame(X)
    return as_array(X)[rows] if frame is None else frame[rows].to_native()


def as_array(X: Any) -> NDArray[Any]:
    if np.ma.is_masked(X):
        raise InputError("X has masked entries. Fill them with NaN, which reads as missing.")
    refuse_sparse("X", X)
    try:
        array = array_of(X)
    except ValueError:
        raise InputError("X has rows of different lengths. Give each the same columns.") from None
    if array.dtype.names:
        raise InputError("X is a structured array. Pass pandas.DataFrame(X).")
    if isinstance(X, tuple) and array.dtype == object and holds_text(X):
        # NumPy spells a tuple's numbers if one cell is text, and saved digests rely on that.
        is_plain = all(isinstance(cell, str | int | float | np.number) for cell in array.flat)
        return np.frompyfunc(str, 1, 1)(array) if is_plain else array
    return array


def _frame(X: Any) -> Any:
    if isinstance(X, np.ndarray):  # narwhals takes longer to say so than one row takes to predict
        return None
    try:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError("X has two columns of the same name. Rename one.") from None
    return frame if isinstance(frame, nw.DataFrame) else None


def _check_distinct(present: Sequence[str], needed: Collection[str] | None = None) -> None:
    """Columns go by their names as text, so 1 and "1" are one name."""
    for name, count in collections.Counter(present).items():
        if count > 1 and (needed is None or name in needed):
            raise InputError(f"X has two columns of the same name, {name!r:.40}. Rename one.")


def _check_real(name: str, column: NDArray[Any]) -> None:
    if any(issubclass(kind, complex | np.complexfloating) for kind in set(map(type, column))):
        raise InputError(
            f"The column {name!r} holds complex numbers. Give their real and imaginary parts, or "
            "their size and angle, a column each."
        )


def _require(names: Sequence[str], present: Collection[str]) -> None:
    for name in names:
        if name not in present:
            raise InputError(f"The model needs the column {name!r}. {_listing(present)}")


def _columns(X: Any) -> tuple[_Columns, bool]:
    frame = _frame(X)
    if frame is not None:
        _check_size(frame.shape)
        columns: _Columns = {
            str(series.name): functools.partial(_converted, series)
            for series in frame.iter_columns()
        }
        if len(frame) * len(columns) <= _MOST_KEPT_CELLS:
            columns = {name: functools.cache(column) for name, column in columns.items()}
        return columns, True
    array = as_array(X)
    if array.ndim == 1 and is_free_text(array):
        raise InputError(f"X is free text, and not a table. {FREE_TEXT_REMEDY}")
    if array.ndim < 2:
        raise InputError(
            f"X must be a frame, or an array with a row for each example; got {type(X).__name__} "
            f"of shape {array.shape}. For a single column, use X.reshape(-1, 1)."
        )
    _check_size((len(array), int(np.prod(array.shape[1:]))))
    by_position = enumerate(array.reshape(len(array), -1).T)
    return {str(i): functools.partial(np.asarray, column) for i, column in by_position}, False


def _check_size(shape: tuple[int, int]) -> None:
    if not shape[0] or not 1 <= shape[1] <= MOST_COLUMNS:
        raise InputError(
            f"X has {shape[0]:,} rows and {shape[1]:,} columns. It needs at least one row, and "
            f"from 1 to {MOST_COLUMNS:,} columns."
        )


def _converted(series: Any) -> NDArray[Any]:
    column = column_of(series)
    if is_categorical(series):
        return np.array(as_categories(column), object).view(Categories)
    return column


def _assemble(layout: Layout, columns: _Columns, X: Any) -> Table:
    n = len(next(iter(columns.values()))())
    sentinels = as_numerals(layout.reading.missing if layout.reading else ())
    is_plain = not (layout.categorical or layout.dates or sentinels)
    is_array = type(X) in (np.ndarray, np.memmap)
    if is_plain and is_array and X.dtype.kind in "biuf" and X.dtype.itemsize <= 8:
        numbers = np.asarray(X).reshape(n, -1)  # no copy, and no widening until a block is used
    else:
        numbers = scratch((n, len(layout.numeric)), order="F")
        for j, name in enumerate(layout.numeric):
            numbers[:, j] = _numbers(name, columns[name](), layout)
            if sentinels and name not in layout.dates:
                numbers[np.isin(numbers[:, j], sentinels), j] = np.nan
    categories = np.empty((n, len(layout.categorical)), object)
    for j, name in enumerate(layout.categorical):
        categories[:, j] = _categories(name, columns[name](), layout.reading)
    table = Table(layout, numbers, categories)
    for span, block in table.blocks():
        if (infinite := np.isinf(block.numbers)).any():
            row, j = np.argwhere(infinite)[0]
            raise InputError(
                f"The column {layout.numeric[j]!r} is infinite in row {span.start + row + 1}. "
                "Replace that with a number, or leave it missing."
            )
    return table


def _categories(name: str, column: NDArray[Any], reading: Reading | None) -> list[str]:
    cells = as_categories(column)
    if reading is None or not (name in reading.spellings or reading.missing):
        return cells
    from pacbayes_jax.tables._text import respelt

    return respelt(name, cells, reading)


def _numbers(name: str, column: NDArray[Any], layout: Layout) -> Floats:
    """Dates and numbers never stand for each other: a spreadsheet counts days, and we seconds."""
    is_dates = name in layout.dates
    if layout.reading is not None and not is_numeric(column):
        from pacbayes_jax.tables._text import parsed

        column = parsed(name, column, layout.reading, is_dates=is_dates)
    if is_dates != (column.dtype.kind == "M") and not _is_empty(column):
        fitted = "dates" if is_dates else "numbers"
        raise InputError(
            f"The column {name!r} was fitted as {fitted}, but now has the type {column.dtype}. "
            f"Convert it to {'a datetime type' if is_dates else 'those same numbers'}."
        )
    return as_floats(f"The column {name!r}", column)


def _is_empty(column: NDArray[Any]) -> bool:
    return all(map(is_missing, column))


def _listing(columns: Collection[str]) -> str:
    return f"The columns are {preview(list(columns))}."

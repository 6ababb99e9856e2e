"""The columns of an audit's file that no flag names. They may show that its rows are dependent."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection

import pyarrow as pa

from pacbayes_jax._checks import Indices, InputError
from pacbayes_jax.readers._columns import Columns
from pacbayes_jax.readers._hints import Hints
from pacbayes_jax.readers._sheet import Sheet
from pacbayes_jax.readers._source import Source
from pacbayes_jax.tables._table import MOST_COLUMNS, Table, as_table

Pick = Callable[[int, int], Indices]
"""From the numbers of rows and of columns to the rows that are wanted."""


def other_columns(
    sheet: Sheet, hints: Hints, used: Collection[str | None], pick: Pick
) -> tuple[Table, Indices] | None:
    """Typed as `fit` would type them. What cannot be read is left out: no bound needs it."""
    names = [name for name in sheet.names if name not in used][:MOST_COLUMNS]
    rows = pick(len(sheet), len(names))
    part = {name: sheet.columns[name].take(rows) for name in names}
    with contextlib.suppress(InputError):
        columns = Columns(dataclasses.replace(sheet, columns=part), hints, Source(), names)
        typed = {name: _typed(columns, name, is_text=name in sheet.text) for name in names}
        found = {name: column for name, column in typed.items() if column is not None}
        return as_table(pa.table(found)), rows
    return None


def _typed(columns: Columns, name: str, *, is_text: bool) -> pa.Array | None:
    with contextlib.suppress(InputError):
        if not is_text and (column := columns.detect(name)) is not None:
            return column
    with contextlib.suppress(InputError):
        return columns.categories(name)
    return None

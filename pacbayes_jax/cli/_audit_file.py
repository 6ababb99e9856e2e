"""The file of `pacbayes audit`: its predictions, and the other columns that may show dependence."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from pacbayes_jax._errors import InputError
from pacbayes_jax.fitting._audit_remarks import Excerpt, rows_to_search
from pacbayes_jax.readers import Dataset, Hints, Source, read_predictions
from pacbayes_jax.readers._columns import Columns
from pacbayes_jax.readers._formats import open_sheet
from pacbayes_jax.readers._sheet import Sheet
from pacbayes_jax.tables._table import MOST_COLUMNS, as_table


def read_audit_file(
    path: Path, hints: Hints, named: Mapping[str, Any]
) -> tuple[Dataset, Excerpt | None]:
    """The columns that the flags name, and an excerpt of any others."""
    excerpt = _look_through(path, hints, named) if path.is_file() else None  # a pipe reads once
    return read_predictions(path, hints, **named), excerpt


def _look_through(path: Path, hints: Hints, named: Mapping[str, Any]) -> Excerpt | None:
    try:
        sheet = open_sheet(path, hints, None)
        lacks_predictions = named["prediction"] == "prediction" and not sheet.lookup("prediction")
        if not (lacks_predictions and named["score"]):
            used = {sheet.find(name) for name in named.values() if name}
            return _other_columns(sheet, hints, used)
    except (InputError, MemoryError):
        return None  # read_predictions says why, and names the file
    raise InputError(
        "An audit needs a column of predicted labels beside the scores, and none is named "
        "'prediction'. Name it with --prediction; or add one, from a threshold on the scores that "
        "was fixed in advance."
    )


def _other_columns(sheet: Sheet, hints: Hints, used: set[str]) -> Excerpt | None:
    """Typed as `fit` would type them. One that cannot be read is left out: no bound needs it."""
    names = [name for name in sheet.names if name not in used][:MOST_COLUMNS]
    rows = rows_to_search(len(sheet), len(names))
    part = {name: sheet.columns[name].take(rows) for name in names}
    columns = Columns(dataclasses.replace(sheet, columns=part), hints, Source(), names)
    typed = {}
    for name in names:
        with contextlib.suppress(InputError):
            typed[name] = columns.categories(name) if name in sheet.text else _typed(columns, name)
    return Excerpt(as_table(pa.table(typed)), rows) if typed else None


def _typed(columns: Columns, name: str) -> pa.Array:
    with contextlib.suppress(InputError):
        if (column := columns.detect(name)) is not None:
            return column
    return columns.categories(name)

"""The type that each column arrives in, and what a narrower type would do to its numbers."""

import datetime
import itertools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats
from pacbayes_jax.tables._table import _frame, as_array

FLOATS: dict[str, Any] = {"float32": np.float32, "float16": np.float16, "bfloat16": jnp.bfloat16}
"""The floats that are narrower than float64."""

INTEGER, DATE, DURATION, TEXT = "integer", "date", "duration", "text"
ZONED, LOCAL = "datetime with a time zone", "datetime with no time zone"
NUMBERS = ("float64", *FLOATS, INTEGER, "boolean")
DAY = 86_400  # seconds


def column_types(X: Any, names: Sequence[str] | None = None) -> NDArray[np.str_]:
    """The type of each of a frame's columns, or of those named. An array has just one."""
    frame = _frame(X)
    if frame is None:
        return np.array([_array_type(X.dtype if hasattr(X, "ndim") else as_array(X).dtype)])
    types = {str(name): _series_type(frame, name, dtype) for name, dtype in frame.schema.items()}
    return np.array([types[name] for name in names or types])


def _series_type(frame: Any, name: Any, dtype: Any) -> str:
    if dtype == nw.Datetime:
        return LOCAL if dtype.time_zone is None else ZONED
    if dtype == nw.Object:
        # pandas has no type for plain dates.
        cells = frame.get_column(name).drop_nulls().head(1).to_list()
        return DATE if cells and type(cells[0]) is datetime.date else TEXT
    if dtype.is_float():
        return str(dtype).lower()
    named = {nw.Date: DATE, nw.Duration: DURATION, nw.Boolean: "boolean"}
    return INTEGER if dtype.is_integer() else named.get(dtype.base_type(), TEXT)


def _array_type(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    if name in FLOATS:
        return name
    if name.startswith("datetime64"):
        return DATE if np.datetime_data(dtype)[0] in "YMWD" else LOCAL
    kinds = {"f": "float64", "i": INTEGER, "u": INTEGER, "b": "boolean", "m": DURATION}
    return kinds.get(getattr(dtype, "kind", ""), TEXT)


def rounded_to(kind: str, numbers: NDArray[Any]) -> Floats:
    """The numbers as that type would hold them. What is too large for it becomes its largest."""
    numbers = np.asarray(numbers, np.float64)
    if kind in FLOATS:
        largest = float(jnp.finfo(FLOATS[kind]).max)
        return np.clip(numbers, -largest, largest).astype(FLOATS[kind]).astype(np.float64)
    with np.errstate(over="ignore"):
        return DAY * np.floor(numbers / DAY) if kind == DATE else np.floor(numbers)


def cast(X: Any, columns: NDArray[np.bool_], kind: str) -> Any:
    """X with these columns as floats of this type, or X itself if there are none."""
    if not columns.any():
        return X
    with np.errstate(over="ignore"):
        if (frame := _frame(X)) is None:
            return as_array(X).astype(FLOATS.get(kind, np.float64))
        chosen = itertools.compress(frame.iter_columns(), columns)
        dtype = getattr(nw, kind.capitalize())
        return frame.with_columns(*(series.cast(dtype) for series in chosen)).to_native()

"""Reads a clean CSV file: UTF-8, commas, a header, and a point for decimals.

Anything that looks otherwise is refused by name, because a silent misread is worse.
"""

import collections
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from pacbayes_jax._checks import InputError
from pacbayes_jax.tables._table import MOST_COLUMNS, preview

_NEVER_A_LABEL = ["", "?", "n/a", "#n/a", "nan", "null"]
_MISSING = [*_NEVER_A_LABEL, "-", "na", "none"]  # among numbers
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_DRESSED_NUMBER = r"^[-+−(]?[$€£]?\s?\d[\d.,'’\s  ]*(e[-+]?\d+)?\s?[$€£%)]?$"  # noqa: RUF001
_REMEDY = "Save it as UTF-8 with commas, a header and the same cells in each row."


def read_text(path: Path) -> pa.Table:
    """Every cell as text, without the spaces around it."""
    parse = csv.ParseOptions(newlines_in_values=True)
    read = csv.ReadOptions(block_size=1 << 24)
    try:
        with csv.open_csv(path, read_options=read, parse_options=parse) as reader:
            names = reader.schema.names
        _check_header(path, [name.strip() for name in names])
        as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        table = csv.read_csv(path, read_options=read, parse_options=parse, convert_options=as_text)
    except FileNotFoundError:
        raise InputError(f"There is no file {str(path)!r}. Check the path.") from None
    except OSError as error:
        raise InputError(f"Cannot open {str(path)!r}: {error}.") from None
    except (pa.ArrowInvalid, UnicodeDecodeError) as error:
        cause = ascii(str(error))[1:-1][:120]
        raise InputError(f"Cannot read {str(path)!r} as CSV ({cause}). {_REMEDY}") from None
    columns = {name.strip(): pc.utf8_trim_whitespace(table[name]) for name in names}
    return pa.table(columns)


def typed_columns(text: pa.Table, categorical: Collection[str]) -> pa.Table:
    return pa.table({name: _typed(name, text[name], categorical) for name in text.column_names})


def typed_target(text: pa.Table, name: str, categorical: Collection[str]) -> NDArray[Any]:
    """Whole numbers come back as integers, so that a class prints as it was written."""
    column = _typed(name, text[name], categorical)
    if column.type == pa.string():
        absent = pc.is_in(pc.utf8_lower(column), pa.array(_NEVER_A_LABEL))
        return (column if name in categorical else pc.if_else(absent, None, column)).to_numpy()
    values = column.to_numpy()
    is_whole = (np.abs(values) < 2**53).all() and (values % 1 == 0).all()
    return values.astype(np.int64) if is_whole else values


def _typed(name: str, column: pa.ChunkedArray, categorical: Collection[str]) -> pa.ChunkedArray:
    """Numbers where the column spells them; otherwise the text as it is."""
    if name in categorical:
        return column
    lowered = pc.utf8_lower(column)
    present = pc.if_else(pc.is_in(lowered, pa.array(_MISSING)), None, lowered)
    plain = pc.match_substring_regex(present, _NUMBER)
    if pc.all(plain, min_count=0).as_py():
        return present.cast(pa.float64())
    numberlike = pc.or_(plain, pc.match_substring_regex(present, _DRESSED_NUMBER))
    if pc.mean(numberlike).as_py() >= 0.9:
        row = pc.index(plain, False).as_py()
        raise InputError(
            f"The column {name!r} looks like numbers, but row {row + 1} is "
            f"{column[row].as_py()!r:.40}. Write plain numbers such as 1234.5, or pass "
            f"--categorical {name!r}."
        )
    return column


def _check_header(path: Path, names: list[str]) -> None:
    if len(names) > MOST_COLUMNS + 1:
        problem = f"has {len(names):,} columns, and the limit is {MOST_COLUMNS:,} and a target."
    elif len(names) < 2:
        problem = f"starts with one cell, {names[0]!r:.60}, and needs a target and more. {_REMEDY}"
    elif "" in names:
        problem = f"has no name for column {names.index('') + 1}. Name that column, or delete it."
    elif _is_data(names):
        problem = f"starts with {preview(names, 3)}, which look like data. Add a header."
    elif repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        problem = f"names two columns {repeated[0]!r}. Rename one, or add a header if it has none."
    else:
        return
    raise InputError(f"The file {str(path)!r} {problem}")


def _is_data(names: list[str]) -> bool:
    """Numbers in the first row, unless they rise like positions, years or wavelengths."""
    values = [float(name) for name in names if re.match(_NUMBER, name, re.IGNORECASE)]
    rising = len(values) >= 3 and values == sorted(set(values))
    return bool(values) and not rising

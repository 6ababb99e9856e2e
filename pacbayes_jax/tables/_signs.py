"""Signs that a column is not what it was read as. They serve warnings, and change no result."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._arrays import FREE_TEXT_REMEDY, is_free_text
from pacbayes_jax.tables._cells import preview
from pacbayes_jax.tables._table import Table

_SAMPLE = 2000  # rows
_LEAST_REPEATS = 3
_LEAST_OTHERS = 10  # distinct values; among fewer, any may lie far from the rest


def free_text(table: Table) -> list[str]:
    """Returns the columns of sentences, which were read as categories but are none."""
    columns = zip(table.layout.categorical, table.categories.T, strict=True)
    return [name for name, cells in columns if is_free_text(cells)]


def misreadings(table: Table, amounts: NDArray[Any] | None) -> Iterator[str]:
    """Yields warnings about the columns, and about the target if it is `amounts`."""
    yield from table.doubts
    if sentences := free_text(table):
        yield (
            f"These columns are free text: {preview(sentences)}. Each whole cell was read as one "
            f"category, so their words tell the model nothing. {FREE_TEXT_REMEDY}"
        )
    rows, dates = slice(None, None, len(table) // _SAMPLE + 1), set(table.layout.dates)
    found: dict[float, list[str]] = {}
    for name, numbers in zip(table.layout.numeric, table.numbers[rows].T, strict=True):
        if name not in dates and (value := _sentinel(numbers)) is not None:
            found.setdefault(value, []).append(name)
    for value, names in found.items():
        yield (
            f"The value {value:.15g} recurs far from all the others in {preview(names)}. If it "
            f"stands for no value, pass --missing {value:.15g}, or in Python replace it with NaN."
        )
    if amounts is not None and (value := _sentinel(amounts[rows])) is not None:
        yield (
            f"The value {value:.15g} recurs far from all the others in the target. If it stands "
            "for no value, remove those rows: --missing can declare that of an input, but every "
            "row needs a target. The bound is then on rows whose target is known."
        )


def _sentinel(numbers: NDArray[Any]) -> float | None:
    """Returns a likely code for no value, such as -200: a repeated extreme far from the rest."""
    values, counts = np.unique(numbers[~np.isnan(numbers)].astype(np.float64), return_counts=True)
    if len(values) <= _LEAST_OTHERS:
        return None
    for end, others in ((0, values[1:]), (-1, values[:-1])):
        value = float(values[end])
        gulf, spread = abs(value - float(others[end])), float(others[-1]) - float(others[0])
        is_impossible = value <= -9 and others[0] >= 0
        if value and counts[end] >= _LEAST_REPEATS and (gulf > 2 * spread or is_impossible):
            return value
    return None

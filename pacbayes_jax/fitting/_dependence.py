"""Signs that a table's rows are not independent. They prompt a warning, and nothing else."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax.tables import Table

_ID = {"id", "ids", "uid", "uuid", "guid", "mrn"}
_OWNERS = {
    *("patient", "subject", "participant", "person", "user", "customer", "client", "account"),
    *("household", "speaker", "device", "session"),
}
_SUFFIXES = {"", "no", "nr", "nbr", "num", "number", "code", "key", "name"}
_TIME = {"time", "timestamp", "date", "datetime", "day", "week", "month", "year", "t", "epoch"}
_LEAST_VALUES = 10
_LEAST_TIMES = 20
_MOST_ROWS = 100_000


def repeated_ids(table: Table) -> list[str]:
    """Returns the columns that look like the ids of groups of rows.

    Such a column has many values that repeat. It is also named like an id, or holds codes such as
    P017, or has its equal values next to each other.
    """
    found = []
    for name, cells in _columns(table):
        is_text = cells.dtype == object
        if not is_text and not (cells[:100] % 1 == 0).all():
            continue
        values = set(cells.tolist())
        if not _LEAST_VALUES <= len(values) <= 0.9 * len(cells) or _words(name) & _TIME:
            continue
        in_runs = np.count_nonzero(cells[1:] != cells[:-1]) < len(values)
        coded = is_text and all(re.fullmatch(r"[^\W\d]+[-_ ]?\d{2,}", value) for value in values)
        if _is_id(name) or coded or (in_runs and len(values) >= _LEAST_TIMES):
            found.append(name)
    return found


def time_orders(table: Table) -> list[str]:
    """Returns the numeric columns that are named as dates, or are sorted but are no row number."""
    found = []
    for name, cells in _columns(table):
        if cells.dtype == object:
            continue
        steps = np.diff(cells.astype(np.float64).clip(-1e300, 1e300))
        ordered = ((steps >= 0).all() or (steps <= 0).all()) and np.sum(steps != 0) >= _LEAST_TIMES
        dated = _words(name) & {"date", "datetime", "timestamp"} and "birth" not in name.lower()
        is_id = _is_id(name) or (np.abs(steps) == 1).all()
        if dated or (ordered and (_words(name) & _TIME or not is_id)):
            found.append(name)
    return found


def _columns(table: Table) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yields each column's name and cells, without missing cells, which would hide a pattern."""
    for name, cells in zip(table.layout.numeric, table.numbers[:_MOST_ROWS].T, strict=True):
        yield name, cells[~np.isnan(cells)]
    for name, cells in zip(table.layout.categorical, table.categories[:_MOST_ROWS].T, strict=True):
        yield name, cells[cells != ""]


def _is_id(name: str) -> bool:
    """Returns True for names such as patient_id, patient and patient_no, but not patient_age."""
    words = _words(name) - _SUFFIXES
    return bool(words & _ID) or (bool(words) and words <= _OWNERS)


def _words(name: str) -> set[str]:
    return set(re.split(r"[^a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))

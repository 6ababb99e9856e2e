"""How large a file may be. Each limit is checked before the memory is spent."""

from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from pacbayes_jax._errors import InputError
from pacbayes_jax.tables._table import MOST_COLUMNS

MOST_BYTES = 2_000_000_000
MOST_CELLS = 250_000_000
MOST_CHARACTERS = 131_072  # in a cell; it is the csv module's own limit
MOST_FILE_COLUMNS = MOST_COLUMNS + 64  # room for the target, the groups and ignored columns
MOST_GROWTH = 250
_ANY_FILE_BYTES = 100_000_000
_ANY_FILE_CELLS = 10_000_000


def most_unpacked(size: int) -> int:
    """The bytes that a compressed file of this size may unpack to."""
    return min(MOST_BYTES, max(_ANY_FILE_BYTES, MOST_GROWTH * size))


def check_unpacked(unpacked: int, size: int) -> None:
    if unpacked > most_unpacked(size):
        raise InputError(
            f"It unpacks to more than {most_unpacked(size):,} bytes, the limit for a file of its "
            "size. Save it as plain CSV, or bring a random sample of its rows."
        )


def check_width(columns: int) -> None:
    if columns > MOST_FILE_COLUMNS:
        raise InputError(
            f"It has at least {columns:,} columns, and the limit is {MOST_COLUMNS:,} to predict "
            "from. Keep fewer."
        )


def check_cells(columns: Mapping[str, pa.Array], names: Iterable[str | None]) -> None:
    for name in filter(None, names):
        if columns[name].type in (pa.string(), pa.binary()):
            lengths = pc.utf8_length(columns[name].view(pa.string()))
            if (pc.max(lengths).as_py() or 0) > MOST_CHARACTERS:
                raise InputError(
                    f"A cell of the column {name!r} is longer than the limit of "
                    f"{MOST_CHARACTERS:,} characters. Shorten it."
                )


def check_shape(rows: int, columns: int, size: int, on_disk: int = 0) -> None:
    """`size` is in bytes: a sparse format can describe a vast table in very few.

    `on_disk` of the columns are not held in memory.
    """
    check_width(columns)
    most = max(_ANY_FILE_CELLS, MOST_GROWTH * size)
    if rows * max(columns - on_disk, 1) > MOST_CELLS or not on_disk:
        most = min(most, MOST_CELLS)
    if rows * columns > most:
        raise InputError(
            f"It spans {rows:,} rows by {columns:,} columns, and the limit for a file of its size "
            f"is {most:,} cells. Delete any stray cells, or bring a random sample of its rows."
        )

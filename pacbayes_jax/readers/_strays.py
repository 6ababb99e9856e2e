"""Rows and columns of nothing but separators and stray punctuation, which count as empty."""

import re
import string
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pacbayes_jax._checks import Indices
from pacbayes_jax.tables.arrow import (
    Cells,
    as_flags,
    each_chunk,
    every,
    looks_like_number,
    matches,
    whole,
)

# Not + or ?, which are a common label and the common mark of a missing value.
_STRAY = "^[-\\s_=.,;:|*'\"`~/\\\\#!\u00a0\u00b7\u2013\u2014\u2026]*$"
_SEPARATORS = ",;|\t"
_FIRST = 20  # cells, by which nearly every column has shown that it holds more


def is_stray_line(cells: Sequence[str]) -> bool:
    """Returns whether a line is only punctuation, such as the ----+---- below a header."""
    return re.match(_STRAY, "".join(cells).replace("-+-", "")) is not None


def without_padding(text: bytes, sample: Sequence[str]) -> bytes:
    """Drops the separators that end each line, if they are of a kind that divides no cells.

    A spreadsheet adds such empty columns to a file that it opened with the wrong separator.
    """
    filled = [line.strip("\r\n ") for line in sample if line.strip()]
    mark = filled[0][-1] if filled else " "
    if mark not in _SEPARATORS or not all(line.endswith(mark) for line in filled):
        return text
    first = filled[0].rstrip(mark)
    if (
        mark in first
        or looks_like_number(first)
        or not any(other in first for other in _SEPARATORS)
    ):
        return text
    edge = re.escape(mark.encode())
    bare = re.sub(rb"(?<!%s)%s++ *+(?=[\r\n]|\Z)" % (edge, edge), b"", text)
    return text if mark.encode() in bare else bare


def is_stray_column(column: pa.Array) -> bool:
    return every(matches(column[:_FIRST], _STRAY)) and every(matches(column, _STRAY))


def candidates(column: pa.Array, cell: str = "") -> Indices:
    """Returns the rows that may be punctuation, or be `cell` with any padding.

    Those left out end in an ASCII letter or digit that `cell` does not end in.
    """
    may_end = np.ones(256, bool)
    may_end[[ord(x) for x in string.ascii_letters + string.digits if x != cell[-1:]]] = False

    def flags(chunk: pa.Array) -> np.ndarray:
        _, offsets, data = chunk.buffers()
        if chunk.type != pa.string() or not (len(chunk) and data):
            return np.ones(len(chunk), bool)
        edges = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
        last = np.frombuffer(data, np.uint8).take(edges[1:] - 1)
        return may_end.take(last) | (edges[1:] == edges[:-1])

    return np.flatnonzero(np.concatenate(each_chunk(flags, column) or [np.zeros(0, bool)]))


def cells_at(column: pa.Array, rows: Indices) -> pa.Array:
    """Returns the cells of these rising rows. `take` would first join all the column's chunks."""
    wanted = np.zeros(len(column), bool)
    wanted[rows] = True
    return whole(column.filter(wanted))


def stray_rows(grid: Sequence[pa.Array], rows: Indices) -> Indices:
    """Returns those of the rows that are only punctuation, unless their symbols are categories."""
    for column in grid:
        if len(rows):
            rows = rows[as_flags(matches(cells_at(column, rows), _STRAY))]
    if not len(rows):
        return rows
    marks = [pc.utf8_trim_whitespace(cells_at(column, rows)) for column in grid]
    marked = {j: as_flags(pc.not_equal(cells, "")) for j, cells in enumerate(marks)}
    others, is_data = np.delete(np.arange(len(grid[0])), rows), np.zeros(len(rows), bool)
    for j, is_marked in marked.items():
        if len(others) < 2:  # below any header, the whole table is symbols
            is_data |= is_marked
        elif is_marked.any() and not is_stray_column(grid[j]):
            is_data |= is_marked & _are_categories(marks[j], cells_at(grid[j], others[1:]))
    return rows[~is_data]


def _are_categories(marks: pa.Array, column: pa.Array) -> np.ndarray:
    """Returns which symbols are categories of the column. Among numbers, a dash is none."""
    cells = Cells("", column)
    if cells.share(cells.matching(r"\d")) > 0.9:
        return np.zeros(len(marks), bool)
    return as_flags(pc.is_in(marks, cells.written))

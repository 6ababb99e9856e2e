"""Finds the table in a grid of text: below any title, with or without a header."""

import collections
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pacbayes_jax._checks import Indices, InputError
from pacbayes_jax.readers._header import Evidence, Row, is_word
from pacbayes_jax.readers._hints import Hints
from pacbayes_jax.readers._sheet import Sheet, by_name, positions
from pacbayes_jax.readers._source import Source
from pacbayes_jax.readers._strays import candidates, cells_at, is_stray_column, stray_rows
from pacbayes_jax.tables import fold, preview, tidy
from pacbayes_jax.tables.arrow import as_flags, every, matches

MOST_TITLE_ROWS = 50
_UNNAMED = re.compile(r"column \d+")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)

Test = Callable[[pa.Array], bool]


def find_table(
    grid: Sequence[pa.Array], hints: Hints, earlier: Source | None, notes: list[str]
) -> Sheet:
    suspects = candidates(grid[0]) if grid else np.arange(0)
    blank = _rows_equal(grid, [""] * len(grid), suspects)
    marked = np.arange(0)
    if grid and not hints.format_1:
        marked = np.setdiff1d(stray_rows(grid, suspects), blank)
        blank = np.union1d(blank, marked)
    grid = _without(grid, blank)
    if not grid or not len(grid[0]):
        raise InputError("It is empty. Save the table again.")
    # A column of punctuation has no say about the header, and is spare unless it has a name.
    is_empty = _is_blank if hints.format_1 else is_stray_column
    count = max(MOST_TITLE_ROWS + 10, min(500, 100_000 // len(grid)))
    tops = [pc.utf8_trim_whitespace(column[:count]).to_pylist() for column in grid]
    columns = ([""] * len(top) if is_empty(c) else top for c, top in zip(grid, tops, strict=True))
    head = list(zip(*columns, strict=True))
    top, has_header = _find_top(head, hints, earlier)
    gaps = blank - np.arange(len(blank))
    if top:
        notes.append(skipped_note([next(filter(None, row)) for row in head[:top]]))
    if not has_header:
        notes.append("It has no header, so its columns go by their positions (--header).")
        return _unnamed([column[top:] for column in grid], notes, gaps[gaps >= top] - top, is_empty)
    start = top + 1
    # Dashes just below the header are a rule, or the units of numbers that have none.
    if (is_rule := (gaps == start) & np.isin(blank, marked)).any():
        notes.append("A line of units or dashes below the header was skipped.")
        gaps = gaps[~is_rule]
    if len(head) > start + 3 and Evidence(head[start], head[start + 1 :]).is_units():
        notes.append(f"A line of units below the header was skipped: {preview(head[start], 3)}.")
        start += 1
    body, gaps = [column[start:] for column in grid], gaps[gaps >= start] - start
    header = [cells[top] for cells in tops]
    if (
        len(grid) > 1
        and any(map(is_word, head[top]))
        and len(again := _rows_equal(body, header, candidates(body[0], header[0])))
    ):
        notes.append("The header is repeated further down, and was skipped there.")
        body, gaps = _without(body, again), gaps - np.searchsorted(again, gaps)
    return _named(head[top], body, notes, gaps, is_empty)


def skipped_note(titles: Sequence[str]) -> str:
    return f"Skipped above the table (--skip-rows): {preview(titles, 3)}."


def _find_top(head: Sequence[Row], hints: Hints, earlier: Source | None) -> tuple[int, bool]:
    """Returns the table's first row, and whether it is a header."""
    reach = 1 if hints.skip_rows is not None else MOST_TITLE_ROWS
    if hints.header is not False and earlier is not None and earlier.named:
        wanted = {fold(name) for name in earlier.inputs if not _UNNAMED.fullmatch(name)}
        # Names that are all numbers could be matched by a row of data further down.
        for top, row in enumerate(head[: reach if any(map(is_word, wanted)) else 1]):
            if wanted and wanted <= set(map(fold, row)):
                return top, True
    filled = [sum(map(bool, row)) for row in head]
    dense = next((i for i, count in enumerate(filled[:reach]) if 2 * count > max(filled)), 0)
    if hints.header:
        return dense, True
    if hints.header is None and dense and Evidence(head[dense], head[dense + 1 :]).is_header():
        return dense, True
    # With no header below it, a sparse row may be data, so only a plain title is skipped.
    top = 0
    while top < dense and filled[top] == 1 and Evidence(head[top], head[dense:]).over_values:
        top += 1
    if hints.header is False:
        return top, False
    verdict = Evidence(head[top], head[top + 1 :]).is_header()
    if earlier is not None:
        verdict = _as_earlier(head[top], earlier, verdict)
    is_unsplit = earlier is None and len(head[0]) == 1  # the caller has a better message
    if verdict is None and len(head) > top + 1 and not is_unsplit:
        raise InputError(
            f"Its first row, {preview(head[top], 4)}, could be names or data. Pass --header or "
            "--no-header."
        )
    return top, verdict is not False


def _as_earlier(row: Row, earlier: Source, verdict: bool | None) -> bool | None:
    """Returns whether the row is a header, judged also by the model's names and categories."""
    words = {fold(cell) for cell in row if is_word(cell)}
    if earlier.named and 2 * len(words & set(map(fold, earlier.columns))) >= len(row):
        return True
    known = {fold(word) for spellings in earlier.reading.spellings.values() for word in spellings}
    known |= {fold(label) for label in earlier.labels or () if isinstance(label, str)}
    if 2 * len(words & known) > len(words):
        return False
    if verdict is None and not earlier.named and not (known and len(words) == len(row)):
        return False
    return verdict


def _unnamed(body: Sequence[pa.Array], notes: list[str], gaps: Indices, is_empty: Test) -> Sheet:
    names = positions(len(body))
    sheet = Sheet(by_name(names, body), False, notes, gaps=gaps.tolist())
    while len(names) > 1 and is_empty(sheet.columns[names[-1]]):
        sheet.spare.add(names.pop())
    _check_no_total(body)
    return sheet


def _named(
    header: Row, body: Sequence[pa.Array], notes: list[str], gaps: Indices, is_empty: Test
) -> Sheet:
    written = ["" if cell == "Unnamed: 0" else tidy(cell) for cell in header]
    names = [name or f"column {j}" for j, name in enumerate(written, 1)]
    twins = _number_twins(names)
    sheet = Sheet(by_name(names, body), True, notes, gaps=gaps.tolist(), twins=twins)
    unnamed = [name for name, given in zip(names, written, strict=True) if not given]
    sheet.spare = {name for name in unnamed if is_empty(sheet.columns[name])}
    for name in sheet.names:
        if name not in unnamed or not _is_index(sheet.columns[name]):
            break
        sheet.spare.add(name)
        notes.append(f"The unnamed {name} was taken for an index, and left out.")
    _check_no_total(body)
    return sheet


def _number_twins(names: list[str]) -> list[list[str]]:
    """Renames a second `age` to `age (2)`, so that it can be ignored. Returns each such set."""
    alike = collections.defaultdict[str, list[str]](list)
    for j, name in enumerate(names):
        if alike[name]:
            names[j] = f"{name} ({len(alike[name]) + 1})"
        alike[name].append(names[j])
    return [twins for twins in alike.values() if len(twins) > 1]


def _is_blank(column: pa.Array) -> bool:
    return every(pc.equal(pc.utf8_trim_whitespace(column), ""))


def _is_index(column: pa.Array) -> bool:
    distinct = len(column.unique())
    if every(matches(column, r"^\s*\d+\s*$")):
        return 10 * distinct > len(column)  # tables that were joined repeat their index
    return distinct == len(column) and not every(matches(column, r"^[-+\d.,eE\s]*$"))


def _check_no_total(body: Sequence[pa.Array]) -> None:
    if len(body[0]) < 3:
        return
    for column in body:
        if cell := column[-1].as_py().strip():
            if _TOTAL.fullmatch(cell) and pc.index(column, column[-1]).as_py() == len(column) - 1:
                raise InputError(f"Its last row, {cell!r}, sums up the others. Delete that row.")
            return


def _rows_equal(grid: Sequence[pa.Array], row: Row, rows: Indices) -> Indices:
    """Returns those of the rows that have these cells. Most fail in the first column."""
    for column, cell in zip(grid, row, strict=True):
        if len(rows):
            rows = rows[as_flags(pc.equal(pc.utf8_trim_whitespace(cells_at(column, rows)), cell))]
    return rows


def _without(grid: Sequence[pa.Array], rows: Indices) -> list[pa.Array]:
    if not len(rows):
        return list(grid)
    kept = np.ones(len(grid[0]), bool)
    kept[rows] = False
    flags = pa.array(kept)
    return [column.filter(flags) for column in grid]

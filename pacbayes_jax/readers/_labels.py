"""The columns that no row may lack: the target, the groups, and another model's predictions."""

import collections
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pacbayes_jax import tables
from pacbayes_jax._errors import InputError
from pacbayes_jax.readers._output import unguarded
from pacbayes_jax.readers._sheet import Sheet
from pacbayes_jax.readers._source import Label
from pacbayes_jax.tables.arrow import Cells


def first_target(
    sheet: Sheet, parser: tables.Parser, name: str, *, as_text: bool, as_numbers: bool
) -> tuple[tables.Coded, tuple[str, ...] | None]:
    """Returns the targets, and their labels if they are text."""
    if as_numbers or (not as_text and _is_numbers(sheet, parser, name)):
        return numbers(parser, name), None
    cells, declared = parser.cells(name), () if parser.exact else sheet.text.get(name, ())
    words = _words(parser, cells, literal=as_text, known=declared)
    is_declared = as_text or name in sheet.unmerged
    if not parser.exact and (parser.format_1 or not is_declared):
        words = _respelt(parser, cells, words, declared, parser.word_of)
    labels = tuple(sorted(set(words)))
    if len(labels) > tables.MOST_CLASSES:
        raise InputError(
            f"The target {name!r} has {len(labels):,} different labels, and the limit is "
            f"{tables.MOST_CLASSES:,} classes. Check --target; if they are amounts, pass --numeric."
        )
    if "NA" in labels:
        parser.note("The label {} was read as a class, and not as a missing value.", "NA")
    for label in _twins(labels):
        parser.note("These labels differ only in case or form, and were kept apart: {}.", label)
    return tables.Coded(np.array(words, object).view(tables.Categories), cells.codes), labels


def later_target(
    sheet: Sheet, parser: tables.Parser, name: str, labels: Sequence[Label] | None
) -> tables.Coded:
    """Returns the targets, spelt as `labels` are. One that matches none is left as it is."""
    if labels is None or all(type(label) in (int, float) for label in labels):
        column, are_floats = numbers(parser, name), labels and isinstance(labels[0], float)
        return column.astype(float) if are_floats else column
    cells, known = parser.cells(name), {str(label): label for label in labels}
    # A label that the file declares gives way to the model's spelling, unless it declares both.
    declared, taken = sheet.text.get(name, ()), set(map(tables.fold, known))
    standing = [
        *_twins(declared),
        *(word for word in declared if tables.fold(word) not in taken),
        *known,
    ]
    key = parser.word_of if _twins(known) else tables.fold
    words = _respelt(parser, cells, _words(parser, cells, known=standing), standing, key)
    known |= {str(int(label)): label for label in labels if isinstance(label, bool)}
    found = [known.get(word, word) for word in words]
    are_flags = all(isinstance(label, bool) for label in found)
    values = np.array(found, bool if are_flags else object)
    return tables.Coded(values.view(tables.Categories), cells.codes)


def complete(parser: tables.Parser, name: str) -> tables.Coded:
    """Returns a column of numbers, none of which is missing or infinite."""
    found = parser.numbers_coded(name, may_be_empty=False)
    if not np.isfinite(found.values).all():
        cells = parser.cells(name)
        raise _missing(parser, cells, ~np.isfinite(_of_each_cell(cells, found)))
    return found


def numbers(parser: tables.Parser, name: str) -> tables.Coded:
    """Returns whole numbers as integers, so that a class prints as it was written."""
    values = (found := complete(parser, name)).values
    is_whole = -(2**53) < values.min() <= values.max() < 2**53 and (np.rint(values) == values).all()
    found = found.astype(np.int64 if is_whole else np.float64)
    return tables.Coded.of(found.values) if found.places is None else found


def groups(sheet: Sheet, parser: tables.Parser, name: str) -> NDArray[Any]:
    """Returns the ids as text, which keeps long ones apart, and with their spellings merged."""
    cells = parser.cells(name)
    words = _words(parser, cells, known=sheet.text.get(name, ()))
    return np.array([tables.fold(word) for word in words], object)[cells.codes]


def _is_numbers(sheet: Sheet, parser: tables.Parser, name: str) -> bool:
    kind, cells = sheet.columns[name].type, parser.cells(name)
    if pa.types.is_boolean(kind):
        return False
    if pa.types.is_timestamp(kind) or cells.orders:
        raise InputError(
            f"The target {name!r} holds dates. Choose another with --target, or give it as a "
            "number of days, or pass --categorical to make each date a class."
        )
    if name in sheet.text or name in sheet.unmerged:
        # Declared as classes. `fit` takes a few integers as classes too, as it would from a CSV.
        written = cells.written.to_pylist()
        are_integers = all(cell.removeprefix("-").isdecimal() for cell in written)
        if len(written) > tables.MOST_INTEGER_CLASSES or not are_integers:
            return False
    values = parser.detect_coded(name, is_target=True)
    if values is None:
        return False
    are_few = len(cells.written) <= min(tables.MOST_INTEGER_CLASSES, len(values) / 2)
    return not are_few or _are_distinct(cells, _of_each_cell(cells, values))


def _of_each_cell(cells: Cells, column: tables.Coded) -> NDArray[Any]:
    if column.places is not None:
        return column.values
    found = np.empty(len(cells.written), column.values.dtype)
    found[cells.codes] = column.values
    return found


def _are_distinct(cells: Cells, values: NDArray[Any]) -> bool:
    """Returns whether these few labels stay apart as numbers."""
    seen: dict[float, str] = {}
    for cell, value in zip(cells.written.to_pylist(), values.tolist(), strict=True):
        if abs(value) >= 2**53 and cell.isdecimal():
            return False
        if seen.setdefault(value, cell) != cell and value % 1 > 0:
            raise InputError(
                f"The target has both {seen[value]!r} and {cell!r}, which could be one number or "
                f"two classes. Pass --numeric {cells.name!r} or --categorical {cells.name!r}."
            )
    return True


def _words(
    parser: tables.Parser, cells: Cells, *, literal: bool = False, known: Sequence[str] = ()
) -> list[str]:
    written, exact = cells.written.to_pylist(), set(known)
    keep = parser.exact and not known
    if not keep and not parser.format_1:
        written = [cell if cell in exact else unguarded(cell) for cell in written]
    words = [cell if keep or cell in exact else tables.tidy(cell) for cell in written]
    missing = {""} if literal or keep else tables.missing_words({*words, *known}) - exact
    if any(flags := [word in missing for word in words]):
        raise _missing(parser, cells, flags)
    return words


def _missing(parser: tables.Parser, cells: Cells, flags: Any) -> InputError:
    where = cells.first(flags)
    more = ""
    if parser.missing:
        # Without the declared values blanked, so that the cell is quoted as it was written.
        whole = Cells(cells.name, parser.column(cells.name))
        where, more = whole.first(flags), " A value that --missing names counts as none."
    elif not where.endswith("empty") and not cells.numerals.marks:
        more = " If that is a label, pass --exact-text."
    return InputError(
        f"The column {cells.name!r} needs a value in each row, but {where}. Fill it in, or remove "
        f"the row.{more}"
    )


def _respelt(
    parser: tables.Parser,
    cells: Cells,
    words: list[str],
    known: Collection[str],
    key: Callable[[str], str],
) -> list[str]:
    spellings = tables.respell(tables.tally(words, cells.counts.tolist()), known, key)
    for word, spelling in sorted(spellings.items()):
        if word == f"{spelling}.":
            parser.note("The final dot was dropped from the labels {}.", word)
        elif word != spelling:
            parser.note("Matched to labels that differ only in case or form: {}.", word)
    return [spellings[word] for word in words]


def _twins(labels: Collection[str]) -> list[str]:
    """Returns the labels that differ from another only in letter case or form."""
    counts = collections.Counter(map(tables.fold, labels))
    return [label for label in labels if counts[tables.fold(label)] > 1]

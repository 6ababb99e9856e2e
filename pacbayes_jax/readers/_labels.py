"""The columns that no row may lack: the target, the groups, and another model's predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pacbayes_jax._errors import InputError
from pacbayes_jax.readers._columns import Columns
from pacbayes_jax.readers._output import unguarded
from pacbayes_jax.readers._source import Label
from pacbayes_jax.tables._cells import Categories
from pacbayes_jax.tables._distinct import Cells
from pacbayes_jax.tables._table import MOST_CLASSES, MOST_INTEGER_CLASSES, preview
from pacbayes_jax.tables._words import fold, missing_words, respell, tally, tidy


def first_target(
    columns: Columns, name: str, *, as_text: bool, as_numbers: bool
) -> tuple[NDArray[Any], tuple[str, ...] | None]:
    """The targets, and their labels if they are text."""
    if as_numbers or (not as_text and _is_numbers(columns, name)):
        return numbers(columns, name), None
    cells = columns.cells(name)
    declared = [] if columns.exact else columns.spellings(name)
    words = _words(columns, cells, literal=as_text, known=declared)
    if not columns.exact:
        spellings = respell(tally(words, cells.counts.tolist()), declared)
        _note_respelt(columns, spellings)
        words = [spellings[word] for word in words]
    labels = tuple(sorted(set(words)))
    if len(labels) > MOST_CLASSES:
        raise InputError(
            f"The target {name!r} has {len(labels):,} different labels, and the limit is "
            f"{MOST_CLASSES:,} classes. Check --target; if they are amounts, pass --numeric."
        )
    if "NA" in labels:
        columns.note("The label {} was read as a class, and not as a missing value.", "NA")
    return np.array(words, object)[cells.codes.to_numpy()].view(Categories), labels


def later_target(columns: Columns, name: str, labels: Sequence[Label] | None) -> NDArray[Any]:
    """The targets, spelt as `labels` are. One that matches none of them is left as it is."""
    if labels is None or all(type(label) in (int, float) for label in labels):
        values = numbers(columns, name)
        return values.astype(float) if labels and isinstance(labels[0], float) else values
    cells = columns.cells(name)
    known = {str(label): label for label in labels}
    standing = columns.spellings(name, known)
    words = _words(columns, cells, known=standing)
    spellings = respell(tally(words, cells.counts.tolist()), standing)
    _note_respelt(columns, spellings)
    known |= {str(int(label)): label for label in labels if isinstance(label, bool)}
    found = [known.get(spellings[word], spellings[word]) for word in words]
    are_flags = all(isinstance(label, bool) for label in found)
    y = np.array(found, bool if are_flags else object)[cells.codes.to_numpy()]
    return y.view(Categories)


def numbers(columns: Columns, name: str) -> NDArray[Any]:
    """Whole numbers come back as integers, so that a class prints as it was written."""
    column = columns.numbers(name)
    if column.null_count:
        cells = columns.cells(name)
        rows = np.unique(cells.codes.to_numpy(), return_index=True)[1]
        raise _missing(columns, cells, column.is_null().take(rows))
    values = column.to_numpy(zero_copy_only=False, writable=True)
    is_whole = (np.abs(values) < 2**53).all() and (values % 1 == 0).all()
    return values.astype(np.int64) if is_whole else values


def groups(columns: Columns, name: str) -> NDArray[Any]:
    """As text, which keeps long ids apart. Spellings always merge: that is the safe side."""
    cells = columns.cells(name)
    words = [tidy(word) for word in _words(columns, cells, known=columns.spellings(name))]
    spellings = respell(tally(words, cells.counts.tolist()))
    return np.array([spellings[word] for word in words], object)[cells.codes.to_numpy()]


def _is_numbers(columns: Columns, name: str) -> bool:
    kind, cells = columns.sheet.columns[name].type, columns.cells(name)
    if pa.types.is_boolean(kind):
        return False
    if pa.types.is_timestamp(kind) or cells.orders:
        raise InputError(
            f"The target {name!r} holds dates. Choose another with --target, or give it as a "
            "number of days, or pass --categorical to make each date a class."
        )
    if name in columns.sheet.text:
        # Declared as classes. `fit` takes a few integers as classes too, as it would from a CSV.
        written = cells.written.to_pylist()
        are_integers = all(cell.removeprefix("-").isdecimal() for cell in written)
        if len(written) > MOST_INTEGER_CLASSES or not are_integers:
            return False
    values = columns.detect(name, is_target=True)
    if values is None:
        return False
    if len(cells.written) <= min(MOST_INTEGER_CLASSES, len(values) / 2):
        return _are_distinct(cells, values)
    return True


def _are_distinct(cells: Cells, values: pa.Array) -> bool:
    """Whether these few labels stay apart as numbers."""
    _, rows = np.unique(cells.codes.to_numpy(), return_index=True)
    seen: dict[Any, str] = {}
    for cell, value in zip(cells.written.to_pylist(), values.take(rows).to_pylist(), strict=True):
        if not isinstance(value, float):
            continue
        if abs(value) >= 2**53 and cell.isdecimal():
            return False
        if seen.setdefault(value, cell) != cell and not value.is_integer():
            raise InputError(
                f"The target has both {seen[value]!r} and {cell!r}, which could be one number or "
                f"two classes. Pass --numeric {cells.name!r} or --categorical {cells.name!r}."
            )
    return True


def _words(
    columns: Columns, cells: Cells, *, literal: bool = False, known: Sequence[str] = ()
) -> list[str]:
    written, exact = cells.written.to_pylist(), set(known)
    keep = columns.exact and not known
    if not keep and not columns.format_1:
        written = [cell if cell in exact else unguarded(cell) for cell in written]
    words = [cell if keep or cell in exact else tidy(cell) for cell in written]
    missing = {""} if literal or keep else missing_words({*words, *known}) - exact
    if any(flags := [word in missing for word in words]):
        raise _missing(columns, cells, flags)
    return words


def _missing(columns: Columns, cells: Cells, flags: Any) -> InputError:
    where = cells.first(flags)
    more = ""
    if columns.missing:
        # Without the declared values blanked, so that the cell is quoted as it was written.
        where = Cells(cells.name, columns.sheet.columns[cells.name]).first(flags)
        more = " A value that --missing names counts as none."
    elif not where.endswith("empty") and not cells.numerals.marks:
        more = " If that is a label, pass --exact-text."
    return InputError(
        f"The column {cells.name!r} needs a value in each row, but {where}. Fill it in, or remove "
        f"the row.{more}"
    )


def _note_respelt(columns: Columns, spellings: dict[str, str]) -> None:
    changed = {word: spelling for word, spelling in spellings.items() if word != spelling}
    for word, spelling in sorted(changed.items()):
        if word == f"{spelling}.":
            columns.note("The final dot was dropped from the labels {}.", word)
        else:
            columns.note("Matched to labels that differ only in case or form: {}.", word)
    # An alphabet in both cases is no typing slip.
    letters = sorted(word for word in changed if len(word) == 1)
    if len({fold(letter) for letter in letters}) >= 10 and set(changed.values()) <= set(spellings):
        raise InputError(
            f"The labels {preview(letters, 3)} each appear in both cases. Pass --exact-text to "
            "keep those apart, or write them in one case."
        )

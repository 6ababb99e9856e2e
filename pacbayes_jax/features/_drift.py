"""Signs that later rows are written otherwise than the fitted ones, which no bound covers.

This looks at every fitted row, so it may serve a warning and never a prediction.
"""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from pacbayes_jax import tables
from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.features._encoders import CLIP, Standardiser

_LEAST_STRANGERS = 5
_SAMPLE = 1000
_SELDOM = 0.01
_SYNONYMS = dict.fromkeys([*tables.NEVER_A_WORD, "na", "none"], "") | tables.BOOLEANS
_WHY = "the bound holds only for rows like those that were fitted."


@dataclasses.dataclass(frozen=True, eq=False)
class DriftCheck:
    """What the fitted columns were like.

    Attributes:
        centre, scale: Where each column's numbers lay.
        categories: The common ones of each column that had few.
        crowded: The commonest of each other column. None in format 1.
        types: The type of each column of categories. None in format 1.
        complete: The columns that were seldom or never blank. None in format 1.
    """

    centre: Floats
    scale: Floats
    categories: Mapping[str, Sequence[str]]
    crowded: Mapping[str, Sequence[str]] | None = None
    types: Sequence[str] | None = None
    complete: Sequence[str] | None = None

    @classmethod
    def of(cls, table: tables.Table) -> Self:
        encoder, most = (
            Standardiser.of(_numbers(table)),
            min(tables.MOST_CATEGORIES, len(table) / 2),
        )
        few: dict[str, list[str]] = {}
        crowded: dict[str, list[str]] = {}
        for name, counts in _counts(table):
            (few if len(counts) <= most else crowded)[name] = sorted(tables.commonest(counts))
        complete = [name for name, share in _blank_shares(table) if share <= _SELDOM]
        return cls(encoder.centre, encoder.scale, few, crowded, complete=complete)

    def warnings(self, table: tables.Table, types: Sequence[str]) -> Iterator[str]:
        """Yields a warning for each sign of drift. It raises if a new type renamed a category."""
        complete = set(self.complete or ())
        blank = [name for name, share in _blank_shares(table) if share > 0.5 and name in complete]
        # One row may lack a cell by chance, but hardly half of its cells.
        if blank and (len(table) >= _LEAST_STRANGERS or len(blank) > max(1, len(complete) / 2)):
            yield (
                f"Most or all of {tables.preview(blank, 12)} is blank, which the fitted rows "
                f"seldom or never were. Check where these columns come from: {_WHY}"
            )
        numbers = _numbers(table).numbers
        with np.errstate(over="ignore"):
            far = np.sum(np.abs(numbers - self.centre) > CLIP * self.scale, axis=0)
        names = table.layout.numeric
        if moved := [names[j] for j in np.flatnonzero(_is_most(far, len(numbers)))]:
            yield (
                f"Most of the numbers in {tables.preview(moved)} are far from the fitted ones. "
                f"Check their units, and the order of the columns: {_WHY}"
            )
        for (name, counts), now, then in zip(
            _counts(table), types, self.types or types, strict=True
        ):
            known = set(self.categories.get(name) or (self.crowded or {}).get(name, ()))
            new = [cell for cell in counts if cell not in known]
            is_retyped = now != then and counts.keys() != {""}  # blanks come in any type
            twin = _twin(name, new, known, now if is_retyped else None)
            if twin and is_retyped:
                raise InputError(
                    f"{twin}, because it arrives as {now} and was fitted as {then}. Pass it as "
                    f"{then}, with the same spelling: {_WHY}"
                )
            if twin and name in self.categories:
                yield f"{twin}. Write them alike: {_WHY}"
            elif name in self.categories and _is_most(sum(counts[c] for c in new if c), len(table)):
                yield (
                    f"Most of the column {name!r} is new categories, such as {max(new)!r:.40}. "
                    f"Check their spelling: {_WHY}"
                )


def _twin(name: str, new: Sequence[str], known: set[str], kind: str | None) -> str | None:
    """Returns a sentence if a new category is a known one in another form, or in type `kind`."""
    gists = {_gist(cell): cell for cell in sorted(known)} if new else {}
    pairs = [(cell, gists[gist]) for cell in new if (gist := _gist(cell)) in gists]
    if kind in tables.FLOATS:  # a long code may even turn into another known one
        codes = [cell for cell in sorted(known) if cell.isdecimal() and len(cell) < 20]
        rounded = (f"{x:.0f}" for x in tables.rounded_to(kind, np.array(codes, float)))
        pairs += [pair for pair in zip(rounded, codes, strict=True) if int(pair[0]) != int(pair[1])]
    for pair in pairs:
        now, then = (repr(text)[:40] if text else "nothing" for text in pair)
        return f"The column {name!r} has {now} where the fitted rows had {then}"
    return None


def _blank_shares(table: tables.Table) -> Iterator[tuple[str, float]]:
    rows = _spaced(table)
    yield from zip(table.layout.numeric, np.isnan(table.numbers[rows]).mean(axis=0), strict=True)
    blank = np.mean(table.categories[rows] == "", axis=0)
    yield from zip(table.layout.categorical, blank, strict=True)


def _gist(cell: str) -> str:
    """Returns a key that a change of type keeps: 007 and 7 share it, and so do True and 1."""
    word = tables.fold(cell)
    if word.isdecimal():
        return word.lstrip("0") or "0"
    try:
        return _SYNONYMS[word] if word in _SYNONYMS else f"{float(word):.6g}"
    except ValueError:
        return word


def _is_most(count: Any, rows: int) -> Any:
    return count >= max(_LEAST_STRANGERS, rows / 2)


def _numbers(table: tables.Table) -> tables.Table:
    """Returns evenly spaced rows, without their categories."""
    return tables.Table(
        table.layout, table.numbers[_spaced(table)], table.categories[_spaced(table), :0]
    )


def _spaced(table: tables.Table) -> slice:
    return slice(None, None, len(table) // _SAMPLE + 1)


def _counts(table: tables.Table) -> Iterator[tuple[str, collections.Counter[str]]]:
    return zip(table.layout.categorical, map(collections.Counter, table.categories.T), strict=True)

"""Signs that later rows are written otherwise than the fitted ones, which no bound covers.

This looks at every fitted row, so it may serve a warning and never a prediction.
"""

import collections
import dataclasses
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Self

import numpy as np

from pacbayes_jax._checks import Floats
from pacbayes_jax.features._encoders import CLIP, Standardiser
from pacbayes_jax.tables._cells import MOST_CATEGORIES, commonest
from pacbayes_jax.tables._table import Table, preview
from pacbayes_jax.tables._words import NEVER_A_WORD, fold

_LEAST_STRANGERS = 5
_SAMPLE = 1000
_SYNONYMS = dict.fromkeys([*NEVER_A_WORD, "na", "none"], "") | {"false": "0", "true": "1"}
_WHY = "the bound holds only for rows like those that were fitted."


@dataclasses.dataclass(frozen=True, eq=False)
class Familiar:
    """Where each column's numbers lay, and the categories of each column that had few."""

    centre: Floats
    scale: Floats
    categories: Mapping[str, Collection[str]]

    @classmethod
    def of(cls, table: Table) -> Self:
        encoder, most = Standardiser.of(_numbers(table)), min(MOST_CATEGORIES, len(table) / 2)
        categories = {
            name: sorted(commonest(counts))
            for name, counts in _counts(table)
            if len(counts) <= most
        }
        return cls(encoder.centre, encoder.scale, categories)

    def surprises(self, table: Table) -> Iterator[str]:
        numbers = _numbers(table).numbers
        with np.errstate(over="ignore"):
            far = np.sum(np.abs(numbers - self.centre) > CLIP * self.scale, axis=0)
        names = table.layout.numeric
        if moved := [names[j] for j in np.flatnonzero(_is_most(far, len(numbers)))]:
            yield (
                f"Most of the numbers in {preview(moved)} are far from the fitted ones. Check "
                f"their units, and the order of the columns: {_WHY}"
            )
        for name, counts in _counts(table):
            if name in self.categories:
                yield from _new_categories(name, counts, set(self.categories[name]))


def _new_categories(name: str, counts: collections.Counter[str], known: set[str]) -> Iterator[str]:
    new = [cell for cell in counts if cell not in known]
    gists = {_gist(cell): cell for cell in sorted(known)} if new else {}
    if twins := [(cell, gists[_gist(cell)]) for cell in new if _gist(cell) in gists]:
        cell, fitted = (repr(cell)[:40] if cell else "nothing" for cell in twins[0])
        yield (
            f"The column {name!r} has {cell} where the fitted rows had {fitted}. Write them "
            f"alike: {_WHY}"
        )
    elif _is_most(sum(counts[cell] for cell in new if cell), counts.total()):
        yield (
            f"Most of the column {name!r} is new categories, such as {max(new)!r:.40}. Check their "
            f"spelling: {_WHY}"
        )


def _gist(cell: str) -> str:
    """What survives a change of file format or of type: 007 and 7, True and 1, NA and nothing."""
    word = fold(cell)
    if word.isdecimal():
        return word.lstrip("0") or "0"
    try:
        return _SYNONYMS[word] if word in _SYNONYMS else f"{float(word):.6g}"
    except ValueError:
        return word


def _is_most(count: Any, rows: int) -> Any:
    return count >= max(_LEAST_STRANGERS, rows / 2)


def _numbers(table: Table) -> Table:
    """Evenly spaced rows, without their categories."""
    rows = slice(None, None, len(table) // _SAMPLE + 1)
    return Table(table.layout, table.numbers[rows], table.categories[rows, :0])


def _counts(table: Table) -> Iterator[tuple[str, collections.Counter[str]]]:
    return zip(table.layout.categorical, map(collections.Counter, table.categories.T), strict=True)

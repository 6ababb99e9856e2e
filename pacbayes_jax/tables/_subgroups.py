"""A column whose values each get a bound of their own."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._errors import InputError
from pacbayes_jax.tables._cells import without_point_zero
from pacbayes_jax.tables._coded import Coded
from pacbayes_jax.tables._parser import Parser
from pacbayes_jax.tables._words import as_numerals, respell, tally, tidy, word_of

MOST_SUBGROUPS = 1000  # in one column
_MISSING = "(missing)"
_MOST_SPELLINGS = 20 * MOST_SUBGROUPS


@dataclasses.dataclass(frozen=True, eq=False)
class Subgroups:
    """The values, sorted, and each row's place among them. Empty cells are a subgroup too."""

    values: tuple[str, ...]
    codes: NDArray[np.int16]

    @classmethod
    def of(cls, name: str, column: NDArray[Any]) -> Self:
        coded = Coded.of(column)
        found = cls.read(Parser(column=lambda _: coded.values), name)
        return cls(found.values, coded.spread(found.codes))

    @classmethod
    def read(cls, parser: Parser, name: str) -> Self:
        cells = parser.cells(name)
        if len(cells.written) > _MOST_SPELLINGS:
            raise _too_many(name, len(cells.written))
        words = [cell or _MISSING for cell in cells.written.to_pylist()]
        if not parser.exact:
            # Which spellings are one word follows from each cell alone, as a subgroup must.
            words = [without_point_zero(tidy(word)) for word in words]
            if len(set(map(word_of, words))) < len(set(words)):
                spellings = respell(tally(words, cells.counts.tolist()), (), word_of)
                words = [spellings[word] for word in words]
                parser.note("Subgroups such as 'red' and 'Red' were merged in {}.", name)
        values = sorted(set(words), key=_rank)
        if len(values) > MOST_SUBGROUPS:
            raise _too_many(name, len(values))
        places = {value: place for place, value in enumerate(values)}
        return cls(tuple(values), np.array([places[w] for w in words], np.int16)[cells.codes])


def _rank(word: str) -> tuple[bool, float, str]:
    """Sorts numbers by their size, then text, and the empty cells last."""
    numbers = [number for number in as_numerals([word]) if not np.isnan(number)]
    return word == _MISSING, min(numbers, default=np.inf), word


def _too_many(name: str, count: int) -> InputError:
    return InputError(
        f"The column {name!r:.40} has {count:,} different values, and the limit is "
        f"{MOST_SUBGROUPS:,} subgroups. Put them in bands whose edges owe nothing to these rows. "
        "If they are ids of rows that belong together, pass them as groups= or --groups."
    )

"""What a fit decided about a table's columns, so that later rows are read alike."""

import dataclasses
from collections.abc import Mapping


@dataclasses.dataclass(frozen=True)
class Reading:
    """How a table's text was read.

    Attributes:
        decimals: The decimal mark of each column of numbers that showed one.
        date_orders: "dmy" or "mdy", for each column of dates that needed it.
        spellings: The common categories of each column, as they are spelt. A column that is not
            listed is taken exactly as written, and only its empty cells are missing.
        missing: The values that were declared to mean no value.
        unmerged: The columns in which each spelling is a category of its own.
    """

    decimals: Mapping[str, str] = dataclasses.field(default_factory=dict)
    date_orders: Mapping[str, str] = dataclasses.field(default_factory=dict)
    spellings: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    missing: tuple[str, ...] = ()
    unmerged: tuple[str, ...] = ()

    @property
    def follows_text(self) -> bool:
        """Whether the cells decided anything. Among words, they decide whether NA is missing."""
        are_numerals = (
            words and all(map(str.isdecimal, words)) for words in self.spellings.values()
        )
        return bool(self.decimals or self.date_orders or not all(are_numerals))


@dataclasses.dataclass(frozen=True)
class Layout:
    """A table's columns and their kinds. An array's columns are named by their positions."""

    names: tuple[str, ...]
    categorical: tuple[str, ...]
    named: bool
    dates: tuple[str, ...] = ()  # among the numbers, as seconds since 1970
    reading: Reading | None = None  # None for a model of format 1, which parsed no text

    @property
    def numeric(self) -> tuple[str, ...]:
        categorical = set(self.categorical)
        return tuple(name for name in self.names if name not in categorical)

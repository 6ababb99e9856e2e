"""What was decided about a table's text when it was fitted, so that later rows are read alike."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

_KEY = b"pacbayes_jax.reading"


@dataclasses.dataclass(frozen=True)
class Reading:
    """How a table's text was read.

    Attributes:
        decimals: The decimal mark of each column of numbers that showed one.
        date_orders: "dmy" or "mdy", for each column of dates that needed it.
        spellings: The common words of each column of categories that is not taken as written.
        missing: The values that were declared to mean no value.
    """

    decimals: Mapping[str, str] = dataclasses.field(default_factory=dict)
    date_orders: Mapping[str, str] = dataclasses.field(default_factory=dict)
    spellings: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    missing: Sequence[str] = ()

    @property
    def decimal(self) -> str | None:
        """The mark that all the columns share, if they do."""
        return _only(self.decimals)

    @property
    def date_order(self) -> str | None:
        return _only(self.date_orders)

    @property
    def disagreeing(self) -> dict[str, tuple[str, ...]]:
        """The columns that use each mark or order, where the table as a whole has no one."""
        choices = {
            **(self.decimals if self.decimal is None else {}),
            **(self.date_orders if self.date_order is None else {}),
        }
        return {
            choice: tuple(name for name in choices if choices[name] == choice)
            for choice in sorted(set(choices.values()))
        }

    def record(self) -> dict[str, Any]:
        """Plain JSON. Mappings become pairs, since a column may have any name."""
        return {
            field: list(value.items() if isinstance(value, Mapping) else value)
            for field, value in vars(self).items()
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        spellings = {name: tuple(words) for name, words in record["spellings"]}
        marks = dict(record["decimals"]), dict(record["date_orders"])
        return cls(*marks, spellings, tuple(record["missing"]))

    def attach(self, table: Any) -> Any:
        """Marks an Arrow table from a file as read already, so that its text stays categories."""
        return table.replace_schema_metadata({_KEY: json.dumps(self.record())})

    @classmethod
    def attached_to(cls, X: Any) -> Self | None:
        metadata = getattr(getattr(X, "schema", None), "metadata", None)
        is_marked = isinstance(metadata, dict) and _KEY in metadata
        return cls.from_record(json.loads(metadata[_KEY])) if metadata and is_marked else None


def _only(choices: Mapping[str, str]) -> str | None:
    distinct = set(choices.values())
    return distinct.pop() if len(distinct) == 1 else None

"""Fingerprints of the rows that a certificate came from, column by column."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, Self

from numpy.typing import NDArray

from pacbayes_jax._checks import Indices
from pacbayes_jax.models._file import Record
from pacbayes_jax.rows._seeds import canonical, digest, seed_from
from pacbayes_jax.tables._table import Table, preview


@dataclasses.dataclass(frozen=True)
class Digests:
    """SHA-256 of the values as they were read, so the file's own form plays no part."""

    rows: int
    columns: Mapping[str, str]
    target: str
    groups: str | None

    @classmethod
    def of(cls, columns: Mapping[str, str], y: NDArray[Any], groups: Indices | None) -> Self:
        return cls(len(y), columns, digest(y), None if groups is None else digest(groups))

    def seed(self, seed: int, format: int) -> int:
        """What orders these rows and makes any draws. Format 1 used the user's seed by itself."""
        if format == 1:
            return seed
        # Sorted, so that the columns' names and order play no part.
        return seed_from(seed, [*sorted(self.columns.values()), self.target, self.groups or ""])

    def differences(self, found: "Digests") -> Iterator[str]:
        if found.rows != self.rows:
            yield f"The data has {found.rows:,} rows, but the model was fitted on {self.rows:,}."
            return
        changed = [name for name, value in self.columns.items() if found.columns.get(name) != value]
        if changed:
            yield f"The data differs from what was fitted in the columns {preview(changed)}."
        if found.target != self.target:
            yield "The data differs from what was fitted in the target."
        if found.groups != self.groups:
            yield "The data differs from what was fitted in its groups, or in having any."
        if len(changed) == len(self.columns) and found.target != self.target:
            yield "If these are the same rows, put them back in the order that they were fitted in."

    def record(self) -> Record:
        return dataclasses.asdict(self) | {"columns": list(self.columns.items())}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record["rows"], dict(record["columns"]), record["target"], record["groups"])


def column_digests(table: Table) -> dict[str, str]:
    hashers = {name: hashlib.sha256() for name in table.layout.numeric}
    for _, block in table.blocks():
        columns = canonical(block.numbers.T)
        for hasher, column in zip(hashers.values(), columns, strict=True):
            hasher.update(column.data)
    categories = zip(table.layout.categorical, map(digest, table.categories.T), strict=True)
    return {name: hasher.hexdigest() for name, hasher in hashers.items()} | dict(categories)

"""What every format's reader returns: named columns, with no roles yet."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pacbayes_jax._errors import InputError
from pacbayes_jax.tables import SparseTable, fold, preview


@dataclasses.dataclass(eq=False)
class Sheet:
    """A file's cells, with what the file itself declares about them."""

    columns: dict[str, pa.Array]  # text, which may be in chunks, or the format's own types
    named: bool
    notes: list[str]
    spare: set[str] = dataclasses.field(default_factory=set)  # an index, or blank and unnamed
    # The columns that are declared as text, each with any categories that the file lists.
    text: dict[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    unmerged: set[str] = dataclasses.field(default_factory=set)  # those of a categorical type
    numeric: set[str] = dataclasses.field(default_factory=set)  # text declared as numbers
    narrow: dict[str, str] = dataclasses.field(default_factory=dict)  # "float16" or "float32"
    twins: list[list[str]] = dataclasses.field(default_factory=list)  # columns that had one name
    target: str | None = None  # where the format itself has one
    images: NDArray[Any] | None = None
    sparse: SparseTable | None = None  # the inputs, if they stay sparse and so are not columns
    separator: str | None = None  # None if the format has its own way to store a number
    date_order: str | None = None
    first_index: Literal[0, 1] | None = None
    gaps: Sequence[int] = ()  # for each blank row that was skipped, how many rows are above it
    digest: str = ""  # the SHA-256 of the file as it is stored, in hexadecimal

    def __len__(self) -> int:
        if self.images is not None:
            return len(self.images)
        return len(next(iter(self.columns.values()), ()))

    @property
    def names(self) -> list[str]:
        return [name for name in self.columns if name not in self.spare]

    @functools.cached_property
    def _folded(self) -> dict[str, list[str]]:
        folded = collections.defaultdict(list)
        for name in self.columns:
            folded[fold(name)].append(name)
        return folded

    def keep_blank_rows(self) -> None:
        """Puts back the blank rows above the last, so that each prediction stays beside its row."""
        inner = [gap for gap in self.gaps if gap < len(self)]
        if inner:
            rows = np.insert(np.arange(len(self)), inner, -1)
            places = pa.array(rows, mask=rows < 0)
            self.columns = {name: column.take(places) for name, column in self.columns.items()}
            self.gaps = self.gaps[len(inner) :]

    def lookup(self, name: str) -> str | None:
        """Returns the column of this name, or else the only one that differs in case or spacing."""
        if name in self.columns:
            return name
        alike = self._folded.get(fold(name), [])
        return alike[0] if len(alike) == 1 else None

    def ambiguity(self, twins: Sequence[str], remedy: str) -> InputError:
        first, second = (self.position(name) for name in twins[:2])
        return InputError(
            f"Two columns are named {twins[0]!r:.40}, at positions {first} and {second}. {remedy}"
        )

    def position(self, name: str) -> int:
        return list(self.columns).index(name) + 1

    def find(self, column: str) -> str:
        """Returns the column that a user means by a name or a position from 1."""
        if (name := self.lookup(column)) is not None:
            for twins in self.twins:
                if name == twins[0]:
                    raise self.ambiguity(twins, "Give the position of the one that you mean.")
            return name
        names = list(self.columns)
        if column.isdecimal() and len(column) < 10 and 1 <= int(column) <= len(names):
            return names[int(column) - 1]
        if not self.named:
            raise InputError(
                f"It has no header, so no column {column!r:.40}. Give a position from 1 to "
                f"{len(names)}, or pass --header if the first row holds names."
            )
        raise InputError(
            f"It has no column {column!r:.40}. Give one of {preview(names)}, or a position from 1 "
            f"to {len(names)}."
        )


def positions(count: int) -> list[str]:
    return [str(position) for position in range(1, count + 1)]


def by_name(names: Sequence[str], columns: Iterable[pa.Array]) -> dict[str, pa.Array]:
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise InputError(f"Two columns are named {name!r:.40}. Rename one.")
    return dict(zip(names, columns, strict=True))


def gather(rows: Iterable[Sequence[str | None]], width: int) -> list[pa.Array]:
    """Returns rows of text as columns. It works in batches, as Python's strings are large."""
    batches, cells = [], list[str | None]()
    for row in rows:
        cells += row
        if len(cells) >= 1 << 18:
            batches.append(pa.array(cells, pa.large_string()))
            cells.clear()
    flat = pa.concat_arrays([*batches, pa.array(cells, pa.large_string())])
    batches.clear()
    return [flat[j::width].cast(pa.string()) for j in range(width)]

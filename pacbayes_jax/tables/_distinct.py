"""One column as its distinct cells, so that each spelling is examined once."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pacbayes_jax._errors import InputError
from pacbayes_jax.tables._dates import looks_like_date, microseconds, needs_order
from pacbayes_jax.tables._numbers import Numerals
from pacbayes_jax.tables._words import NEVER_A_NUMBER

_MISSING = pa.array(sorted(NEVER_A_NUMBER))
_SAMPLE = 20


class Cells:
    def __init__(self, name: str, column: pa.Array, missing: Collection[str] = ()) -> None:
        """The cells in `missing` count as empty."""
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        try:
            encoded = column.cast(pa.string()).fill_null("").dictionary_encode()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(
                f"The column {name!r} holds {column.type!s:.40}, not numbers, dates or text. "
                "Leave it out with --ignore."
            ) from None
        self.name = name
        self.codes = encoded.indices
        self.written = pc.utf8_trim_whitespace(encoded.dictionary)
        if missing:
            is_declared = pc.is_in(self.written, pa.array(missing))
            self.written = pc.if_else(is_declared, "", self.written)
        lowered = pc.utf8_lower(self.written)
        # As a number or a date would be read: in lower case, and null where missing.
        self.present = pc.if_else(pc.is_in(lowered, _MISSING), None, lowered)
        self.numerals = Numerals(self.present)

    @property
    def is_empty(self) -> bool:
        return self.present.null_count == len(self.present)

    @functools.cached_property
    def counts(self) -> NDArray[Any]:
        return np.bincount(self.codes.to_numpy(), minlength=len(self.written))

    @functools.cached_property
    def dates(self) -> dict[str, pa.Array]:
        """The cells as times under each order of day and month; empty unless some are dates."""
        if not any(map(looks_like_date, self.present.drop_null()[:_SAMPLE].to_pylist())):
            return {}
        cells = self.present.fill_null("").to_pylist()

        def read(order: str) -> pa.Array:
            return pa.array([microseconds(cell, order) for cell in cells], pa.timestamp("us"))

        day_first = read("dmy")
        return {"dmy": day_first, "mdy": read("mdy") if self.has_order else day_first}

    @functools.cached_property
    def has_order(self) -> bool:
        return any(map(needs_order, self.present.drop_null().to_pylist()))

    @property
    def orders(self) -> list[str]:
        """The orders under which every cell is a date."""
        missing = self.present.null_count
        return [order for order, times in self.dates.items() if times.null_count == missing]

    def spread(self, values: pa.Array) -> pa.Array:
        """From one value for each distinct cell to one for each row."""
        return values.take(self.codes)

    def share(self, flags: pa.Array) -> float:
        """Of the rows that are not missing."""
        present = self.counts[_as_numpy(self.present.is_valid())].sum()
        return float(self.counts[_as_numpy(flags)].sum() / max(present, 1))

    def first(self, flags: pa.Array | Sequence[bool]) -> str:
        """Names the first row whose cell is flagged, for a message."""
        row = int(_as_numpy(pa.array(flags))[self.codes.to_numpy()].argmax())
        cell = self.written[self.codes[row].as_py()].as_py()
        return f"row {row + 1:,} is {cell!r:.40}" if cell else f"row {row + 1:,} is empty"


def _as_numpy(flags: pa.Array) -> NDArray[np.bool_]:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)

"""One column of text as its distinct cells, so that each spelling is examined once."""

import functools
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pacbayes_jax._arrays import counts_of
from pacbayes_jax._errors import InputError
from pacbayes_jax.tables._cells import Column, spelt
from pacbayes_jax.tables._dates import looks_like_date, microseconds, needs_order
from pacbayes_jax.tables._numbers import Numerals, each_chunk, matches
from pacbayes_jax.tables._words import BOOLEANS, NEVER_A_NUMBER

Flags = NDArray[np.bool_]

_MISSING = pa.array(sorted(NEVER_A_NUMBER))
_SAMPLE = 20
_HEAD = 1000  # rows, which show whether a column repeats itself


class Cells:
    """A column's distinct cells. The arrays that it takes and gives have one entry for each.

    Attributes:
        written: The cells without their padding. Those that were declared `missing` are empty.
        codes: For each row, the position of its cell among them.
    """

    def __init__(self, name: str, column: Column, missing: Collection[str] = ()) -> None:
        encoded = _encoded(_as_text(name, column))
        self.name, self.codes = name, encoded.indices.to_numpy()
        self.written = pc.utf8_trim_whitespace(encoded.dictionary)
        if missing:
            is_declared = pc.is_in(self.written, pa.array(missing))
            self.written = pc.if_else(is_declared, "", self.written)
        self.longest = pc.max(pc.utf8_length(self.written)).as_py() or 0
        lowered = pc.utf8_lower(self.written)
        # As a number or a date would be read: in lower case, and null where missing.
        self._lowered = pc.if_else(pc.is_in(lowered, _MISSING), None, lowered)
        self.present = as_flags(self._lowered.is_valid())
        self.numerals = Numerals(self._lowered)

    @functools.cached_property
    def counts(self) -> NDArray[Any]:
        return counts_of(self.codes, len(self.written))

    @functools.cached_property
    def dates(self) -> dict[str, NDArray[np.datetime64]]:
        """The cells as times under each order of day and month; empty unless some are dates."""
        if not any(map(looks_like_date, self._lowered.drop_null()[:_SAMPLE].to_pylist())):
            return {}
        cells = self._lowered.fill_null("").to_pylist()

        def read(order: str) -> NDArray[np.datetime64]:
            return np.array([microseconds(cell, order) for cell in cells], "datetime64[us]")

        day_first = read("dmy")
        return {"dmy": day_first, "mdy": read("mdy") if self.has_order else day_first}

    @functools.cached_property
    def has_order(self) -> bool:
        return any(map(needs_order, self._lowered.drop_null().to_pylist()))

    @property
    def orders(self) -> list[str]:
        """The orders under which every cell is a date."""
        return [order for order in self.dates if not self.not_dates(order).any()]

    def not_dates(self, order: str | None = None) -> Flags:
        """Returns which cells are no dates in this order, or else in the one that fits most."""
        orders = [order] if order else self.dates
        failures = [np.isnat(self.dates[one]) & self.present for one in orders]
        return min(failures, key=self.share, default=self.present)

    def not_numbers(self, mark: str) -> Flags:
        return self.present & ~as_flags(self.numerals.fits(mark))

    def booleans(self) -> NDArray[np.float64] | None:
        """Returns 0 for false and 1 for true, or None if some cell is neither."""
        values = pc.index_in(self._lowered, pa.array(list(BOOLEANS))).cast(pa.float64())
        is_all = values.null_count == self._lowered.null_count
        return values.to_numpy(zero_copy_only=False) if is_all else None

    def matching(self, pattern: str) -> Flags:
        return as_flags(matches(self._lowered, pattern))

    def share(self, flags: Flags) -> float:
        """Returns the share that is flagged, of the rows that are not missing."""
        return float(self.counts[flags].sum() / max(self.counts[self.present].sum(), 1))

    def first(self, flags: Any) -> str:
        """Returns a phrase that names the first row whose cell is flagged, for a message."""
        row = int(np.asarray(flags)[self.codes].argmax())
        cell = self.written[self.codes[row]].as_py()
        return f"row {row + 1:,} is {cell!r:.40}" if cell else f"row {row + 1:,} is empty"


def as_flags(flags: pa.Array) -> Flags:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def whole(column: pa.Array) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def stored_values(column: pa.Array) -> NDArray[Any] | None:
    """Returns a column that its file stores as numbers or times, or None for any other."""
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    if any(is_kind(column.type) for is_kind in kinds):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return column.to_numpy(zero_copy_only=False) if pa.types.is_timestamp(column.type) else None


def _encoded(text: pa.Array) -> pa.DictionaryArray:
    """Returns the distinct cells in the order that they first appear, and each row's position."""
    text = text.fill_null("") if text.null_count else text
    # Merging the chunks' own lists keeps that order, and is cheap if the lists are short.
    if len(text) > 100 * _HEAD and 2 * len(text[:_HEAD].unique()) < _HEAD:
        return whole(pa.chunked_array(each_chunk(pc.dictionary_encode, text)))
    return whole(text.dictionary_encode())


def _as_text(name: str, column: Column) -> pa.Array:
    if isinstance(column, np.ndarray):
        cells = [cell if type(cell) is str else spelt(cell) for cell in column.tolist()]
        try:
            return pa.array(cells, pa.string())
        except UnicodeEncodeError:  # half of a surrogate pair, as from a file's name
            return pa.array([cell.encode(errors="backslashreplace").decode() for cell in cells])
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(
            f"The column {name!r} holds {column.type!s:.40}, not numbers, dates or text. "
            "Leave it out with --ignore."
        ) from None

"""Numbers as people write them: 1,234.5 and 1.234,5, (12), 5%, $3."""

import dataclasses
import functools
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pacbayes_jax._checks import Floats

T = TypeVar("T")

_THREADS_FROM = 1 << 22  # bytes
_EXPONENT = r"(e[-+]?\d+)?"
_PLAIN = rf"^[-+]?((\d+\.?\d*|\.\d+){_EXPONENT}|inf|infinity)$"
_POINT_OR_THOUSANDS = rf"^[^.]*$|^[-+]?[1-9]\d{{0,2}}\.\d{{3}}{_EXPONENT}$"
_CURRENCY = "[$€£¥₹]"
_DRESSED = (
    rf"^[-+\u2212(]? ?{_CURRENCY}? ?[-(]?[.,]?\d[\d.,'\u2019\s]*{_EXPONENT}"
    rf" ?(%|{_CURRENCY})?[-)]?$"
)
_LIKE_A_NUMBER = re.compile(f"{_DRESSED}|{_PLAIN}", re.IGNORECASE)
_UNDRESS = (
    ("\u2212", "-"),
    ("\u2019", "'"),
    (f" ?{_CURRENCY} ?", ""),
    (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),
    (r"(\d) ?%$", r"\1e-2"),
)


def _pattern(mark: str) -> str:
    point, group = re.escape(mark), "[, ']" if mark == "." else "[. ']"
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if mark == "." else ""
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+{lakhs})"
    return rf"^[-+]?(({whole}({point}\d*)?|{point}\d+){_EXPONENT}|inf|infinity)$"


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}


def looks_like_number(cell: str) -> bool:
    return len(cell) < 64 and _LIKE_A_NUMBER.match(cell) is not None


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)


def every(flags: pa.Array) -> bool:
    return pc.all(flags, min_count=0).as_py()


def some(flags: pa.Array) -> bool:
    return pc.any(flags, min_count=0).as_py()


def chunks(column: pa.Array) -> list[pa.Array]:
    return column.chunks if isinstance(column, pa.ChunkedArray) else [column]


def each_chunk(fn: Callable[[pa.Array], T], column: pa.Array) -> list[T]:
    """Returns fn of each chunk of a column. A large one gets as many threads as pyarrow has."""
    parts = chunks(column)
    if min(len(parts), pa.cpu_count()) < 2 or column.nbytes < _THREADS_FROM:
        return list(map(fn, parts))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(fn, parts))


def plain_values(column: pa.Array, longest: int) -> Floats | None:
    """Returns a column of text as numbers, if every cell is plain, unpadded and not too long."""
    if pc.max(pc.binary_length(column)).as_py() > longest:
        return None
    try:
        parts = each_chunk(lambda chunk: chunk.cast(pa.float64()), column)
    except pa.ArrowInvalid:
        return None
    values = np.concatenate([part.to_numpy(zero_copy_only=False) for part in parts])
    # Besides what _PLAIN matches, in either case, the cast takes only spellings of NaN.
    return None if np.isnan(values).any() else values


@dataclasses.dataclass(frozen=True, eq=False)
class Numerals:
    """A column's distinct cells in lower case, null where missing, read as numbers."""

    cells: pa.Array

    @functools.cached_property
    def plain(self) -> bool:
        return every(matches(self.cells, _PLAIN))

    @functools.cached_property
    def bare(self) -> pa.Array:
        """The cells with their signs in front, and without any currency or percent sign."""
        if self.plain:
            return self.cells
        cells = pc.utf8_normalize(self.cells, "NFKC")
        # Dollars beside euros are not one quantity, so they keep their signs and fail to parse.
        signs = pc.extract_regex(cells, f"(?P<sign>{_CURRENCY})").drop_null()
        if len(signs) and len(signs.field("sign").unique()) > 1:
            return cells
        for pattern, replacement in _UNDRESS:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        return cells

    def fits(self, mark: str) -> pa.Array:
        return matches(self.bare, _PATTERNS[mark])

    @functools.cached_property
    def marked(self) -> bool:
        return some(matches(self.bare, "[.,]"))

    @functools.cached_property
    def marks(self) -> list[str]:
        """The decimal marks under which every cell is a number."""
        if self.plain:
            # The usual column, spared the long patterns: only 1.234 can be read in two ways.
            return [".", ","] if every(matches(self.cells, _POINT_OR_THOUSANDS)) else ["."]
        return [mark for mark in ".," if every(self.fits(mark))]

    @property
    def padded(self) -> bool:
        """Whether these are digits such as 007, which are more often codes than amounts."""
        return some(matches(self.cells, r"^0\d+$")) and every(matches(self.cells, r"^\d+$"))

    def values(self, mark: str) -> Floats:
        cells = self.bare
        if not (self.plain and mark == "."):
            cells = pc.replace_substring_regex(cells, "[, ']" if mark == "." else "[. ']", "")
            cells = pc.replace_substring(cells, ",", ".")
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)

"""Whether a certificate covers numbers that arrive in another type than they were fitted in.

A model rounds its columns to float32 wherever that loses next to nothing, both in the proof and in
every later call. Rows in float64 and in float32 then get the very same answers. Any other
narrowing is refused if it is coarse, and gets a warning if it is fine.
"""

import dataclasses
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.tables._table import Layout, preview
from pacbayes_jax.tables._types import (
    DATE,
    DURATION,
    FLOATS,
    INTEGER,
    LOCAL,
    NUMBERS,
    ZONED,
    cast,
    column_types,
    rounded_to,
)

# A rounding is measured by how far it moves a column's values, as a share of their spread.
COARSE = 5e-3
_HARMLESS = 1e-4
_HARMLESS_TO_TIES = 1e-6  # a threshold for a miss rate sits on a score that many rows may share
_NOISE = 1e-10  # of their size: quartiles that close are one value, computed in two ways
_TELLING_ROWS = 20  # so many values that fit a narrow type have passed through it
_OTHER_ORIGIN = ({ZONED, LOCAL}, *({DURATION, number} for number in NUMBERS))
_TRACES = {"float32": "float32 values", INTEGER: "whole numbers", DATE: "whole days"}
SAMPLE_ROWS = 1000
WHOLE = ""  # the name under which all of X counts as one column

Types = NDArray[np.str_]


def moved_share(numbers: Floats, moved: Floats) -> Floats:
    """How far each column is `moved`, over its spread. Outliers do not widen the spread."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        size = np.nanmax(np.abs(numbers), axis=0, initial=np.finfo(float).tiny)
        ordered, count = np.sort(numbers, axis=0), np.sum(~np.isnan(numbers), axis=0)
        low, high = (np.take_along_axis(ordered, (k * count // 4)[None], 0)[0] for k in (1, 3))
        squares, std = ((moved - numbers) / size) ** 2, np.nanstd(numbers / size, axis=0)
        overall = np.sqrt(np.nanmean(squares, axis=0)) / np.where(std > 1e-14, std, np.inf)
        middle = np.sqrt(np.mean(squares, axis=0, where=(low <= numbers) & (numbers <= high)))
        middle *= size / np.where(high - low > _NOISE * np.abs(high), high - low, np.inf)
    return np.nan_to_num(np.fmax(overall, middle), posinf=np.inf)


def kept_types(layout: Layout, types: Types, seen: Floats, gain: float) -> Types:
    """The type that each numeric column is rounded to. `seen` are rows that are never scored."""
    fine = ~np.isin(layout.numeric, layout.dates)
    if len(seen):
        fine = fine & (gain * moved_share(seen, rounded_to("float32", seen)) <= COARSE)
    return np.where(np.isin(types, (*FLOATS, DATE)), types, np.where(fine, "float32", "float64"))


@dataclasses.dataclass(frozen=True, eq=False)
class Precision:
    """What each narrower type would do to some columns. It serves messages, never a prediction.

    Attributes:
        names: The columns.
        types: Their types when they were fitted. None in format 1, which therefore only warns.
        shares: For each narrower type, how far it moves each column, as a share of its spread.
        has_ties: Whether the model is a threshold for a miss rate.
    """

    names: Sequence[str]
    types: Sequence[str] | None
    shares: Mapping[str, Floats]
    has_ties: bool = False

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        types: Types,
        numbers: Floats,
        unrounded: NDArray[np.bool_] | bool,
        gain: float = 1.0,
        has_ties: bool = False,
    ) -> Self:
        """From some rows as the model sees them. `gain` is the target's spread over its clip."""
        shares = {kind: gain * moved_share(numbers, rounded_to(kind, numbers)) for kind in FLOATS}
        shares["float32"] = np.where(unrounded, np.inf, 0.0)
        shares[DATE] = gain * moved_share(numbers, rounded_to(DATE, numbers))
        # Whole numbers are news only where most of the fitted ones were not.
        shares[INTEGER] = moved_share(numbers, rounded_to(INTEGER, numbers))
        shares[INTEGER] *= np.mean(numbers % 1 > 0, axis=0) > 0.5
        shares = {kind: np.resize(share, len(names)) for kind, share in shares.items()}
        return cls(names, np.resize(types, len(names)).tolist(), shares, has_ties)

    @classmethod
    def guessed(cls, names: Sequence[str], centre: Floats, scale: Floats, has_ties: bool) -> Self:
        """From all that format 1 recorded. Rounding moves a value by about a quarter of a step."""
        sizes = (np.abs(centre) / scale + np.isfinite(scale)) / 4
        shares = {kind: float(jnp.finfo(dtype).eps) * sizes for kind, dtype in FLOATS.items()}
        return cls(names, None, shares, has_ties)

    def doubts(self, types: Types, numbers: NDArray[Any] | None = None) -> Iterator[str]:
        """Warnings about rows of these types. It raises where the bound may well be false."""
        types = np.resize(types, len(self.names))
        changed = types != np.array(self.types or "")
        for kind, share in self.shares.items():
            arrived = changed & (types == kind) & (kind != INTEGER)
            harmless, coarse = (_HARMLESS_TO_TIES,) * 2 if self.has_ties else (_HARMLESS, COARSE)
            if self.types is not None and (refused := arrived & (share > coarse)).any():
                raise InputError(self._too_coarse(refused, kind))
            if (doubted := arrived & (share > harmless)).any():
                fitted = "a finer type" if self.types is None else self.types[int(doubted.argmax())]
                yield (
                    f"{self._subject(doubted)} as {kind}, whose precision may matter to this "
                    f"model. A bound that was proved on {fitted} does not cover these rows: pass "
                    "them in the type that was fitted."
                )
        if self.types is not None and numbers is not None:
            yield from self._narrowed_on_the_way(numbers)
        for name, fitted, served in zip(self.names, self.types or (), types, strict=False):
            if {fitted, served} in _OTHER_ORIGIN:
                yield (
                    f"The column {name!r} was fitted as {fitted}, but arrives as {served}. The "
                    "bound holds only if that means the same: times with no zone are read as UTC, "
                    "and durations as seconds."
                )

    def narrowed(self, X: Any) -> Any:
        """X, no finer than it was when it was fitted."""
        for kind in FLOATS.keys() & set(self.types or ()):
            finer = np.isin(column_types(X), list({"float64", "float32"} - {kind}))
            X = cast(X, finer & (np.array(self.types) == kind), kind)
        return X

    def _narrowed_on_the_way(self, numbers: NDArray[Any]) -> Iterator[str]:
        """Widening a column again does not bring its digits back."""
        for kind, held in _TRACES.items():
            suspects = np.flatnonzero(self.shares[kind] > COARSE)
            rows = np.asarray(numbers[:SAMPLE_ROWS, suspects], np.float64)
            fits = np.all((rounded_to(kind, rows) == rows) | np.isnan(rows), axis=0)
            fits &= np.sum(np.abs(np.diff(rows, axis=0)) > 0, axis=0) > 0
            fits &= np.sum(~np.isnan(rows), axis=0) >= _TELLING_ROWS
            if fits.any():
                yield (
                    f"{self._subject(np.isin(np.arange(len(self.names)), suspects[fits]))} as "
                    f"nothing but {held}, unlike the fitted rows. If they were rounded on the way, "
                    "the bound does not cover them: pass them with all their digits."
                )

    def _too_coarse(self, columns: NDArray[np.bool_], kind: str) -> str:
        assert self.types is not None
        fitted = self.types[int(columns.argmax())]
        lost = "has no time of day"
        if kind in FLOATS:
            lost = f"keeps about {round(-np.log10(float(jnp.finfo(FLOATS[kind]).eps)))} digits"
        return (
            f"{self._subject(columns)} as {kind}, which {lost}. That precision is too low for what "
            f"the model learned from {fitted}, so the bound would not hold. Pass the original "
            f"values as {fitted}, or fit again on {kind}."
        )

    def _subject(self, columns: NDArray[np.bool_]) -> str:
        names = list(itertools.compress(self.names, columns))
        if list(self.names) == [WHOLE]:
            return "X arrives"
        return (
            f"The column {names[0]!r} arrives"
            if len(names) == 1
            else f"The columns {preview(names)} arrive"
        )

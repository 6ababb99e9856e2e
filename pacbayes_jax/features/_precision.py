"""Whether a certificate covers numbers that arrive in another type than they were fitted in.

A narrowing that the model does not make itself is refused if it is coarse, and gets a warning if it
is fine or only suspected.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax import tables
from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.features._rounding import COARSE, moved_share

SAMPLE_ROWS = 1000
ALL_OF_X = ""  # the name under which all of X counts as one column

# Shares of a column's spread, from which a rounding gets a warning and from which an error. A
# threshold for a miss rate sits just under a score that many rows may share.
_LIMITS, _LIMITS_WITH_TIES = (1e-4, COARSE), (5e-6, 3e-5)
_OTHER_ORIGIN = (
    {tables.ZONED, tables.LOCAL},
    *({tables.DURATION, number} for number in tables.NUMBERS),
)
# Values that all fit a narrow type have passed through it, unless so many could by this chance.
_TRACES, _CHANCE = (
    {"float32": "float32 values", tables.WHOLE: "whole numbers", tables.DATE: "whole days"},
    0.01,
)
_TYPED_BY_HAND = 20  # fewer rows than this may well be whole on purpose


@dataclasses.dataclass(frozen=True, eq=False)
class Precision:
    """What each narrower type would do to some columns.

    Attributes:
        names: The columns.
        types: Their types when they were fitted. None in format 1, which therefore only warns.
        shares: For each narrower type, how far it moves each column, as a share of its spread.
        has_ties: Whether the model is a threshold for a miss rate.
        fitting: For some of those types, the chance that a value fits the type already.
    """

    names: Sequence[str]
    types: Sequence[str] | None
    shares: Mapping[str, Floats]
    has_ties: bool = False
    fitting: Mapping[str, Floats] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        types: tables.Types,
        numbers: Floats,
        unrounded: NDArray[np.bool_] | bool,
        gain: float = 1.0,
        has_ties: bool = False,
    ) -> Self:
        """Returns it as measured on some rows. `gain` is the target's spread over its clip."""
        shares = {
            kind: gain * moved_share(numbers, tables.rounded_to(kind, numbers))
            for kind in ("float16", "bfloat16", *tables.STEPS)
        }
        shares["float32"] = np.where(unrounded, np.inf, 0.0)
        shares = {kind: np.resize(share, len(names)) for kind, share in shares.items()}
        fitting = {kind: np.ones(len(names)) for kind in _TRACES}
        for kind, chances in fitting.items():
            if (coarse := shares[kind] > COARSE).any():
                sample = numbers[:, coarse] if numbers.shape[1] > 1 else numbers
                counts = [mask.sum(axis=0) + 1 for mask in (_fits(kind, sample), ~np.isnan(sample))]
                chances[coarse] = np.divide(*counts)
        return cls(names, np.resize(types, len(names)).tolist(), shares, has_ties, fitting)

    @classmethod
    def guessed(cls, names: Sequence[str], centre: Floats, scale: Floats, has_ties: bool) -> Self:
        """Returns an estimate for format 1. Rounding moves a value by about a quarter of a step."""
        sizes = (np.abs(centre) / scale + np.isfinite(scale)) / 4
        shares = {
            kind: float(jnp.finfo(dtype).eps) * sizes for kind, dtype in tables.FLOATS.items()
        }
        return cls(names, None, shares, has_ties)

    def doubts(self, types: tables.Types, numbers: NDArray[Any] | None = None) -> Iterator[str]:
        """Yields warnings about rows of these types. It raises if the bound may well be false."""
        types = np.resize(types, len(self.names))
        changed = types != np.array(self.types or "")
        for kind in dict.fromkeys(types[changed].tolist()):
            if kind in self.shares:
                yield from self._narrowed(changed & (types == kind), kind)
        if self.types is None:
            return
        for j in np.flatnonzero(changed).tolist():
            if {self.types[j], types[j]} in _OTHER_ORIGIN:
                yield (
                    f"The column {self.names[j]!r} was fitted as {self.types[j]}, but arrives as "
                    f"{types[j]}. The bound holds only if that means the same: times with no zone "
                    "are read as UTC, and durations as seconds."
                )
        if numbers is not None:
            yield from self._traces(types, changed, numbers[:SAMPLE_ROWS])

    def as_fitted(self, X: Any) -> Any:
        """Returns X in the fitted types, since a function may compute in the types that it gets."""
        fitted, served = np.broadcast_arrays(np.array(self.types), tables.column_types(X))
        for then, now in dict.fromkeys(zip(fitted.tolist(), served.tolist(), strict=True)):
            if then == now or not {then, now} <= set(tables.NUMBERS) - {"bool"}:
                continue
            is_lossless = (
                now in tables.INTEGERS and then in tables.INTEGERS and np.can_cast(now, then)
            )
            kind = then if then not in tables.INTEGERS or is_lossless else "float64"
            if now not in tables.INTEGERS or kind == then:
                X = tables.cast(X, (fitted == then) & (served == now), kind)
        return X

    def _narrowed(self, columns: NDArray[np.bool_], kind: str) -> Iterator[str]:
        harmless, coarse = _LIMITS_WITH_TIES if self.has_ties else _LIMITS
        if self.types is not None and (refused := columns & (self.shares[kind] > coarse)).any():
            fitted, lost = self.types[int(refused.argmax())], "drops part of the time of day"
            if kind in tables.FLOATS:
                step = float(jnp.finfo(tables.FLOATS[kind]).eps)
                lost = f"keeps about {round(-np.log10(step))} digits"
            raise InputError(
                f"{self._subject(refused)} as {kind}, which {lost}. That precision is too low for "
                f"what the model learned from {fitted}, so the bound would not hold. Pass the "
                f"original values as {fitted}, or fit again on {kind}."
            )
        if (doubted := columns & (self.shares[kind] > harmless)).any():
            fitted = "a finer type" if self.types is None else self.types[int(doubted.argmax())]
            yield (
                f"{self._subject(doubted)} as {kind}, whose precision may matter to this model. A "
                f"bound that was proved on {fitted} does not cover these rows: pass them in the "
                "type that was fitted."
            )

    def _traces(
        self, types: tables.Types, changed: NDArray[np.bool_], numbers: NDArray[Any]
    ) -> Iterator[str]:
        """Yields warnings about columns that seem to have been rounded and then widened again."""
        counts = np.sum(~np.isnan(numbers), axis=0)
        for kind, chances in self.fitting.items():
            suspects = (chances**counts <= _CHANCE) & (types != kind)
            if kind == tables.WHOLE and suspects.any():
                suspects &= (counts >= _TYPED_BY_HAND) | np.isin(types, tables.INTEGERS).all()
            if suspects.any():
                rows = numbers[:, suspects].astype(np.float64)
                suspects[suspects] = _fits(kind, rows).sum(axis=0) == counts[suspects]
            if suspects.any():
                yield (
                    f"{self._subject(suspects)} as nothing but {_TRACES[kind]}, unlike the fitted "
                    "rows. If they were rounded on the way, the bound does not cover them: pass "
                    "them with all their digits."
                )
        if changed.any() and (finer := changed & np.isin(self.types or (), tables.INTEGERS)).any():
            finer[finer] = np.sum(numbers[:, finer] % 1 > 0, axis=0) > counts[finer] / 2
            if finer.any():
                yield (
                    f"{self._subject(finer)} with fractions, unlike the fitted integers. If those "
                    "had been rounded, round these alike: the bound holds only for such rows."
                )

    def _subject(self, columns: NDArray[np.bool_]) -> str:
        names = list(itertools.compress(self.names, columns))
        if list(self.names) == [ALL_OF_X]:
            return "X arrives"
        if len(names) == 1:
            return f"The column {names[0]!r} arrives"
        return f"The columns {tables.preview(names)} arrive"


def _fits(kind: str, numbers: Floats) -> NDArray[np.bool_]:
    rounded = tables.rounded_to(kind, numbers)
    if kind == "float32":  # a text file has the shortest digits that name the float32
        return (rounded == numbers) | (rounded.astype(kind).astype(str).astype(float) == numbers)
    return rounded == numbers

"""Between the user's labels or numbers and what a linear model scores."""

import dataclasses
import itertools
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax import tables
from pacbayes_jax._arrays import array_of, refuse_sparse
from pacbayes_jax._checks import Floats, Indices, InputError
from pacbayes_jax.losses import ZERO_ONE, Balanced, Loss, RegressionLoss
from pacbayes_jax.proof import TARGET_ROUNDING

_LONGEST_FIXED = 100  # characters; NumPy pads each prediction to the longest label


def as_target(y: Any, n: int, name: str = "y", *, strict: bool = True) -> NDArray[Any]:
    """Returns one value for each of n rows. If `strict`, none may be missing."""
    series = (
        y if isinstance(y, np.ndarray) else nw.from_native(y, series_only=True, pass_through=True)
    )
    if np.ma.is_masked(y):
        raise InputError(f"{name} has masked entries. Remove those rows.")
    refuse_sparse(name, y)
    is_series = isinstance(series, nw.Series)
    try:
        values = tables.column_of(series) if is_series else array_of(y)
    except ValueError:
        raise InputError(f"{name} has entries of different lengths. Give one per row.") from None
    if values.dtype.kind == "f" and isinstance(y, list | tuple) and set(map(type, y)) == {int}:
        values = np.array(y, object)  # NumPy rounds integers that lie on both sides of 2**63
    if values.dtype == np.longdouble:
        values = tables.as_floats(name, values)
    if values.shape not in ((n,), (n, 1)):
        raise InputError(
            f"{name} must hold one value for each of the {n:,} rows, but has the shape "
            f"{values.shape}."
        )
    if values.dtype.kind in "Mm" and name != "groups":
        raise InputError(
            f"{name} holds dates or durations. Give it as numbers, such as days, or as text."
        )
    values = values.reshape(n)
    if values.dtype.kind in "biufMm":
        bad = ~np.isfinite(values)
    else:
        bad = np.array([tables.is_missing(value) or value in (np.inf, -np.inf) for value in values])
    for row in np.flatnonzero(bad & strict)[:1]:
        subject = "The target" if name == "y" else name
        raise InputError(
            f"{subject} is missing or infinite in row {row + 1}. Fill it in, or remove the row."
        )
    is_declared = tables.is_categorical(series) if is_series else isinstance(y, tables.Categories)
    return values.view(tables.Categories) if is_declared else values


def as_amounts(y: NDArray[Any], decimal: str | None) -> Floats:
    """Returns a target as numbers. Text is parsed if a decimal mark was settled for it."""
    if decimal is None or tables.is_numeric(y):
        return tables.as_floats("The target", y)
    return as_target(tables.parsed_amounts(y, decimal), len(y))


def as_groups(groups: Any, n: int, format: int) -> Indices | None:
    """Returns each row's group, numbered as they first appear. Format 1 merged no spellings."""
    if groups is None:
        return None
    return tables.group_codes(as_target(groups, n, "groups"), merged=format > 1)


@dataclasses.dataclass(frozen=True, eq=False)
class Classes:
    """Labels, as their positions in a list. Two classes share one score; more have one each."""

    labels: NDArray[Any]
    loss: Loss = ZERO_ONE
    merged: bool = False  # whether "1" stands for the label 1, and 1 for "1"; not so in format 1
    folded: bool = False  # whether "Yes" stands for "yes", as it does if the fitted rows had both

    def __post_init__(self) -> None:
        if not self.loss._OF_CLASSES:
            raise ValueError(f"{self.loss!r} is no loss for classes")

    @classmethod
    def of(cls, labels: Sequence[Any], loss: Loss = ZERO_ONE, merged: bool = False) -> "Classes":
        objects = np.fromiter(labels, object)
        kinds = {type(label) for label in labels}
        is_long = kinds == {str} and max(map(len, labels)) > _LONGEST_FIXED
        if len(kinds) > 1 or np.ndim(labels[0]) or is_long:
            return cls(objects, loss, merged)
        typed = np.array(labels)
        # NumPy rounds to floats a list of integers on both sides of 2**63.
        return cls(objects if kinds == {int} and typed.dtype.kind == "f" else typed, loss, merged)

    @property
    def balanced(self) -> bool:
        """Whether each class counts equally, however rare."""
        return isinstance(self.loss, Balanced)

    @property
    def outputs(self) -> int:
        """How many scores a linear model gives a row."""
        return len(self.labels) if len(self.labels) > 2 else 1

    def position(self, positive: Any) -> int:
        """Returns the place among the labels of the one that the user called positive."""
        labels = self.labels.tolist()
        if not isinstance(positive, Hashable) or positive not in set(labels):
            raise InputError(
                f"The positive label {positive!r:.40} is not among the target's classes, "
                f"{tables.preview(labels)}. Name one of them."
            )
        return labels.index(positive)

    def encode(self, y: NDArray[Any]) -> NDArray[Any]:
        """Returns each label's position, or -1 for a label that is not in the list."""
        distinct, places = (y, ...) if y.dtype == object else np.unique(y, return_inverse=True)
        return self._codes(distinct.tolist(), folded=self.folded)[places]

    plain = encode

    def respelt(self, y: NDArray[Any]) -> list[str]:
        """Returns the labels in y that are no class as they stand, but another spelling of one."""
        distinct = dict.fromkeys(y.tolist()) if y.dtype.kind in "OUT" else ()
        words = [label for label in distinct if isinstance(label, str)]
        differs = self._codes(words, folded=True) != self._codes(words, folded=False)
        return list(itertools.compress(words, differs))

    def folding(self, y: NDArray[Any]) -> "Classes":
        """Returns these classes, made to accept other spellings if y has any."""
        return dataclasses.replace(self, folded=True) if self.respelt(y) else self

    def _codes(self, given: Sequence[Any], *, folded: bool) -> Indices:
        return tables.label_codes(given, self.labels.tolist(), merged=self.merged, folded=folded)

    def decide(self, scores: Floats) -> NDArray[Any]:
        return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.intp)

    def decode(self, decisions: NDArray[Any]) -> NDArray[Any]:
        return self.labels[decisions]

    def known(self, y: NDArray[Any], *, strict: bool) -> NDArray[np.bool_]:
        """Returns which labels are classes, and warns of others. If `strict`, some must be."""
        known = self.encode(y) >= 0
        if not known.all():
            strangers = tables.preview(list(dict.fromkeys(y[~known].tolist())))
            text = (
                f"The model's classes are {tables.preview(self.labels.tolist())}, not {strangers}."
            )
            if strict and not known.any():
                raise InputError(f"{text} Spell the labels as they were in fitting.")
            warnings.warn(f"{text} Those {np.sum(~known):,} rows count as errors.", stacklevel=4)
        return known


@dataclasses.dataclass(frozen=True, eq=False)
class Numbers:
    """A numeric target, less an offset and in units of the clip or the tolerance."""

    loss: Loss  # with its limit
    offset: float
    decimal: str | None = None  # the mark, if the target was fitted as text
    balanced = False
    outputs = 1

    def __post_init__(self) -> None:
        if 2 * np.spacing(abs(self.offset)) > TARGET_ROUNDING * self.limit:
            raise InputError(
                f"Near the target's size of {self.offset:.3g}, floats are too coarse to measure "
                f"errors of {self.limit:g}. Subtract a constant from the target."
            )

    @property
    def limit(self) -> float:
        if not isinstance(self.loss, RegressionLoss) or self.loss.limit is None:
            raise ValueError(f"{self.loss!r} is no regression loss with its limit")
        return self.loss.limit

    def plain(self, y: NDArray[Any]) -> NDArray[Any]:
        """Returns the targets as numbers that depend on nothing fitted."""
        return as_amounts(y, self.decimal)

    def encode(self, y: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            return (self.plain(y) - self.offset) / self.limit

    def decide(self, scores: Floats) -> NDArray[Any]:
        return scores[:, 0]

    def decode(self, decisions: NDArray[Any]) -> NDArray[Any]:
        return self.offset + self.limit * decisions

    def known(self, y: NDArray[Any], *, strict: bool) -> NDArray[np.bool_]:
        return np.ones(len(y), bool)


Target = Classes | Numbers

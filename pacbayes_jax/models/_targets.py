"""Between the user's labels or numbers and what a linear model scores."""

import dataclasses
import warnings
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.certificates._units import ERROR_RATE, Units, regression_units
from pacbayes_jax.proof._linear import TARGET_ROUNDING
from pacbayes_jax.tables._cells import as_floats, column_of, is_missing
from pacbayes_jax.tables._table import preview


def as_target(y: Any, n: int) -> NDArray[Any]:
    """One value for each of n rows, none of them missing."""
    series = nw.from_native(y, series_only=True, pass_through=True)
    if np.ma.is_masked(y):
        raise InputError("y has masked entries. Remove those rows.")
    try:
        values = column_of(series) if isinstance(series, nw.Series) else np.asarray(y)
    except ValueError:
        raise InputError("y has entries of different lengths. Give one value per row.") from None
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        values = np.asarray(y, object)  # NumPy would spell a NaN among text as "nan"
    if values.shape not in ((n,), (n, 1)):
        raise InputError(
            f"y must hold one value for each of X's {n:,} rows, but has the shape {values.shape}."
        )
    if values.dtype.kind in "Mm":
        raise InputError(
            "y holds dates or durations. Give it as numbers, such as days, or as text."
        )
    values = values.reshape(n)
    if values.dtype.kind in "biuf":
        bad = ~np.isfinite(values)
    else:
        bad = np.array([is_missing(value) or value in (np.inf, -np.inf) for value in values])
    for row in np.flatnonzero(bad)[:1]:
        raise InputError(
            f"The target is missing or infinite in row {row + 1}. Fill it in, or remove the row."
        )
    return values


@dataclasses.dataclass(frozen=True, eq=False)
class Classes:
    """Labels, as their positions in a list. Two classes share one score; more have one each."""

    labels: NDArray[Any]
    loss = "zero-one"
    units = ERROR_RATE

    def encode(self, y: NDArray[Any]) -> NDArray[Any]:
        """-1 for a label that is not in the list."""
        codes = {label: code for code, label in enumerate(self.labels.tolist())}
        return np.array([codes.get(label, -1) for label in y.tolist()])

    def decide(self, scores: Floats) -> NDArray[Any]:
        return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.intp)

    def decode(self, decisions: NDArray[Any]) -> NDArray[Any]:
        return self.labels[decisions]

    def combine(self, decisions: NDArray[Any], shares: Floats) -> NDArray[Any]:
        """The weighted vote of several predictors, one in each row of `decisions`."""
        votes = np.zeros((decisions.shape[1], len(self.labels)))
        for decision, share in zip(decisions, shares, strict=True):
            votes[np.arange(len(votes)), decision] += share
        return votes.argmax(axis=1)

    def known(self, y: NDArray[Any]) -> NDArray[np.bool_]:
        known = self.encode(y) >= 0
        if not known.all():
            strangers = preview(list(dict.fromkeys(y[~known].tolist())))
            text = f"The model's classes are {preview(self.labels.tolist())}, not {strangers}."
            if not known.any():
                raise InputError(f"{text} Spell the labels as they were in fitting.")
            warnings.warn(f"{text} Those {np.sum(~known):,} rows count as errors.", stacklevel=3)
        return known


@dataclasses.dataclass(frozen=True, eq=False)
class Numbers:
    """A numeric target, less an offset and in units of the clip or the tolerance."""

    loss: str
    limit: float
    offset: float

    def __post_init__(self) -> None:
        if 2 * np.spacing(abs(self.offset)) > TARGET_ROUNDING * self.limit:
            raise InputError(
                f"Near the target's size of {self.offset:.3g}, floats are too coarse to measure "
                f"errors of {self.limit:g}. Subtract a constant from the target."
            )

    @property
    def units(self) -> Units:
        return regression_units(self.loss, self.limit)

    def encode(self, y: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            return (as_floats("The target", y) - self.offset) / self.limit

    def decide(self, scores: Floats) -> NDArray[Any]:
        return scores[:, 0]

    def decode(self, decisions: NDArray[Any]) -> NDArray[Any]:
        return self.offset + self.limit * decisions

    def combine(self, decisions: NDArray[Any], shares: Floats) -> NDArray[Any]:
        """The weighted median: where it is far off, so is half of the weight."""
        weights = np.broadcast_to(shares[:, None], decisions.shape)
        return np.quantile(decisions, 0.5, axis=0, weights=weights, method="inverted_cdf")

    def known(self, y: NDArray[Any]) -> NDArray[np.bool_]:
        return np.ones(len(y), bool)


Target = Classes | Numbers

"""Settles, from the fitted rows, how an intake treats the types of later ones."""

import dataclasses
from typing import Any

import numpy as np

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.features._intake import Intake, apply
from pacbayes_jax.features._precision import (
    COARSE,
    SAMPLE_ROWS,
    WHOLE,
    Precision,
    kept_types,
    moved_share,
)
from pacbayes_jax.tables._table import Table, take_rows
from pacbayes_jax.tables._types import INTEGER, cast, column_types

_SAMPLE_CELLS, _LEAST_ROWS = 200_000, 64


def with_precision(
    intake: Intake, X: Any, raw: Table, order: Indices, unscored: int, gain: float, has_ties: bool
) -> Intake:
    """`order` has independent rows, and only the first `unscored` of them shape a prediction."""
    rows = order[: np.clip(_SAMPLE_CELLS // len(raw.layout.names), _LEAST_ROWS, SAMPLE_ROWS)]
    if intake.function is not None:
        precision = _through_function(intake, take_rows(X, rows[:_LEAST_ROWS]), gain, has_ties)
        return dataclasses.replace(intake, precision=precision)
    every, layout = intake.types(X), raw.layout
    # A model that is being rebuilt may be given the same rows in other types.
    types = np.array(intake.precision.types) if intake.precision else every[intake.is_numeric]
    kept = kept_types(layout, types, _columns(intake, raw.take(rows[:unscored])), gain)
    intake = dataclasses.replace(intake, kept=tuple(kept.tolist()))
    numbers = _columns(intake, intake.rounded(raw.take(rows)))
    unrounded = (kept == "float64") & ~np.isin(layout.numeric, layout.dates)
    precision = Precision.of(layout.numeric, types, numbers, unrounded, gain, has_ties)
    if intake.familiar is None:  # an image may come in any units, and so as whole numbers
        precision.shares[INTEGER][:] = 0
        return dataclasses.replace(intake, precision=precision)
    familiar = dataclasses.replace(intake.familiar, types=every[~intake.is_numeric].tolist())
    return dataclasses.replace(intake, precision=precision, familiar=familiar)


def _columns(intake: Intake, table: Table) -> Floats:
    """An image's pixels share their units, so they count as one column."""
    numbers = table.numbers.astype(np.float64)
    return numbers if intake.image is None else numbers.reshape(-1, 1)


def _through_function(intake: Intake, X: Any, gain: float, has_ties: bool) -> Precision:
    """A function may magnify a rounding, as a difference of two times does. So it is tried."""
    types = column_types(X)
    narrow = cast(cast(X, types == "float64", "float32"), types == "float64", "float64")
    share = 0.0
    if narrow is not X:
        try:
            before, after = (apply(intake.function, x).astype(np.float64) for x in (X, narrow))
            share = gain * moved_share(before, after).max()
        except (LookupError, ValueError):  # it knows its values by all their digits
            share = np.inf
    # Half precision is never covered, and nothing is known of its effect.
    moved = {"float32": share, "float16": max(share, COARSE), "bfloat16": max(share, COARSE)}
    is_float = np.isin(types, ("float64", "float32"))
    shares = {kind: np.where(is_float, value, 0.0) for kind, value in moved.items()}
    return Precision(intake.inputs or [WHOLE], types.tolist(), shares, has_ties)

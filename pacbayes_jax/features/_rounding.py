"""Which columns a model rounds to float32, in its proof and in every later call.

Where it does, rows in float64 and in float32 get the very same answers.
"""

import warnings

import numpy as np

from pacbayes_jax._checks import Floats
from pacbayes_jax.tables import DATE, FLOATS, Layout, Types, rounded_to

COARSE = 5e-3
"""The most that a rounding may move a column's values, as a share of their spread."""

_NOISE = 1e-10  # of their size: quartiles that close are one value, computed in two ways
_LEAST_RESIDUAL = 1e-5  # of a column's spread; the learner's penalty would ignore a smaller one
_FINE_ANYHOW = 1e-6
_MOST_PARTNERS = 8


def kept_types(layout: Layout, types: Types, seen: Floats, gain: float) -> Types:
    """Returns the type that each numeric column is rounded to.

    Args:
        layout: The columns.
        types: The type of each numeric one. A narrow type is kept.
        seen: Rows that are never scored. There may be none, and an image is one long column.
        gain: The target's spread over its clip, if that is above 1.
    """
    is_date = np.isin(layout.numeric, layout.dates)
    fine, daily = ~is_date, types == DATE
    if len(seen):
        shares = gain * moved_share(seen, rounded_to("float32", seen))
        for j in np.flatnonzero((shares > _FINE_ANYHOW) & (shares <= COARSE)).tolist():
            shares[j] /= _residual(seen, j)
        fine = fine & (shares <= COARSE)
        daily = daily | (is_date & (rounded_to(DATE, seen) == seen).all(axis=0))
    kept = np.where(daily, DATE, np.where(fine, "float32", "float64"))
    return np.where(np.isin(types, list(FLOATS)), types, kept)


def moved_share(numbers: Floats, moved: Floats) -> Floats:
    """Returns how far each column is `moved`, over a spread that outliers do not widen."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        size = np.nanmax(np.abs(numbers), axis=0, initial=np.finfo(float).tiny)
        ordered, count = np.sort(numbers, axis=0), np.sum(~np.isnan(numbers), axis=0)
        low, high = (np.take_along_axis(ordered, (k * count // 4)[None], 0)[0] for k in (1, 3))
        squares, std = ((moved - numbers) / size) ** 2, np.nanstd(numbers / size, axis=0)
        overall = np.sqrt(np.nanmean(squares, axis=0)) / np.where(std > 1e-14, std, np.inf)
        middle = np.sqrt(np.mean(squares, axis=0, where=(low <= numbers) & (numbers <= high)))
        middle *= size / np.where(high - low > _NOISE * np.abs(high), high - low, np.inf)
    return np.nan_to_num(np.fmax(overall, middle), posinf=np.inf)


def _residual(numbers: Floats, j: int) -> float:
    """Returns the share of column j's spread that the columns most like it leave unexplained.

    A start and an end may each span a day, while all that matters is the minutes between them.
    """
    numbers = numbers[~np.isnan(numbers[:, j])]
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        numbers = numbers / np.nanmax(np.abs(numbers), axis=0)
        scaled = (numbers - np.nanmean(numbers, axis=0)) / np.nanstd(numbers, axis=0)
    likeness = np.abs(np.nan_to_num(scaled).T @ np.nan_to_num(scaled[:, j]))
    likeness[j] = 0
    partners = np.argsort(-likeness)[: min(_MOST_PARTNERS, len(numbers) // 4)]
    partners = partners[likeness[partners] > 0]
    least = 1.0
    # A partner with blanks leaves fewer rows, so each number of partners is tried.
    for count in range(1, len(partners) + 1):
        rows = scaled[:, [j, *partners[:count]]]
        rows = rows[np.isfinite(rows).all(axis=1)]
        if len(rows) < 4 * count:
            break
        others = np.column_stack([rows[:, 1:], np.ones(len(rows))])
        left = np.std(rows[:, 0] - others @ np.linalg.lstsq(others, rows[:, 0])[0])
        least = min(least, float(left)) if left > _LEAST_RESIDUAL else least
    return least

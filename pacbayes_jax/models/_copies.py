"""Rows that look like copies of each other. They prompt a warning, and change nothing else.

Equal rows prove nothing: a table of a few categories or small integers repeats by nature. So the
number of times that a row occurs is compared with the rest of the table, and with how common the
row's own values are.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.rows import host_blocks
from pacbayes_jax.tables import Layout, Table, preview

MOST_ROWS = 100_000
_STRETCHES = 100
_MOST_CELLS = 5_000_000  # in the estimate of how often rows are equal by chance
_LEAST_COPIES = 10
_LEAST_SHARE = 0.05
_FEW_VALUES = 30  # a column with no more than these repeats by nature, and so does a class
_ABOVE_CHANCE = 5


class Copies(NamedTuple):
    rows: int  # how many rows repeat an earlier one
    originals: int  # how many distinct rows they repeat
    classes: list[int]  # the codes of the classes that are made of copies


def copies_warnings(
    X: Table | NDArray[Any],
    y: NDArray[Any],
    labels: Sequence[Any] | None,
    groups: Indices | None = None,
) -> Iterator[str]:
    """Yields a warning if many rows look like copies.

    Args:
        X: A table, or numbers of any shape with a row for each example.
        y: Each row's position in `labels`; or its number, if `labels` is None.
        labels: The classes.
        groups: Each row's group. Copies within one group do no harm.
    """
    if not isinstance(X, Table):
        numbers = X.reshape(len(X), -1)
        layout = Layout(tuple(map(str, range(numbers.shape[1]))), (), named=False)
        X = Table(layout, numbers, np.empty((len(X), 0), object))
    found = copied_rows(X, y, groups, are_classes=labels is not None)
    if found is None:
        return
    where = "" if groups is None else " in another group"
    text = (
        f"At least {found.rows:,} rows repeat another{where} exactly, far more than chance would: "
        f"they look like copies of {found.originals:,} distinct row{'s' * (found.originals > 1)}"
    )
    if labels is not None and found.classes:
        named = preview([labels[code] for code in found.classes])
        text += f", and make up the class{'es' * (len(found.classes) > 1)} {named}"
    remedy = "Keep one of each" if groups is None else "Keep one of each, or put them in one group"
    text += (
        f". If they are copies, as from oversampling or a join, the bound does not hold. {remedy}."
    )
    yield text + (
        ' To make a rare class count without copies, pb.fit and pb.audit take loss="balanced", '
        "and the command --loss balanced."
    ) * bool(found.classes)


def copied_rows(
    table: Table, y: NDArray[Any], groups: Indices | None = None, *, are_classes: bool = True
) -> Copies | None:
    """Returns a count of the likely copies, or None if they are few or chance explains them."""
    rows = sampled_runs(len(table), MOST_ROWS)
    hashes = _hashes(table, y, rows)
    if groups is not None:
        _, kept = np.unique(np.column_stack([hashes, groups[rows]]), axis=0, return_index=True)
        rows, hashes = rows[kept], hashes[kept]
    _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    rows, n = rows[firsts], len(hashes)
    if n - len(rows) < _LEAST_COPIES:
        return None

    # Three signs make rows suspect: many rows repeat, one class repeats, or a few repeat often.
    # A sign counts only if the columns' own frequencies do not explain it.
    repeated, unique_share = counts > 1, np.mean(counts == 1)
    is_widespread = repeated.sum() >= max(_LEAST_COPIES, _LEAST_SHARE * len(rows))
    suspects = list(_repetitive_classes(y[rows], counts)) if are_classes else []
    frequent = (counts >= _LEAST_COPIES) & (unique_share >= 0.9)
    if not (is_widespread or suspects or counts[frequent].sum() >= _LEAST_SHARE * n):
        return None
    chance = _chance(table, rows, counts)
    surprising = (counts - 1 >= _ABOVE_CHANCE * chance.others) & ~chance.is_extreme

    classes = [code for code in suspects if surprising[y[rows] == code].mean() >= 0.5]
    copied = np.isin(y[rows], classes)
    frequent &= surprising & chance.has_own_value
    if frequent.sum() >= 3 and counts[frequent].sum() >= _LEAST_SHARE * n:
        copied |= frequent
    if is_widespread and chance.pairs < 0.1:
        copied |= repeated
    if not (copied := copied & repeated).any():
        return None
    return Copies(int(np.sum(counts[copied] - 1)), int(copied.sum()), classes)


def sampled_runs(n: int, most: int) -> Indices:
    """Returns up to `most` indices, in even runs up to the end, where copies are often added."""
    if n <= most:
        return np.arange(n)
    length = most // _STRETCHES
    starts = np.linspace(0, n - length, _STRETCHES).astype(np.intp)
    return (starts[:, None] + np.arange(length)).ravel()


def _hashes(table: Table, y: NDArray[Any], rows: Indices) -> NDArray[np.int64]:
    hashes: list[int] = []
    for block in host_blocks(rows, len(table.layout.names)):
        part = table.take(block)
        numbers = map(np.ndarray.tobytes, part.numbers)
        hashes += map(hash, zip(numbers, y[block].tolist(), *part.categories.T, strict=True))
    return np.array(hashes, np.int64)


def _repetitive_classes(y: NDArray[Any], counts: Indices) -> Iterator[int]:
    """Yields the classes whose median row occurs at least twice as often as is usual.

    What is usual is the 90th percentile of the counts in the class with the most distinct rows.
    """
    codes, sizes = np.unique(y, return_counts=True)
    if sizes.max() <= _FEW_VALUES:
        return
    usual = np.quantile(counts[y == codes[sizes.argmax()]], 0.9)
    for code in codes.tolist():
        own = counts[y == code]
        if np.median(own) >= 2 * usual and np.sum(own - 1) >= _LEAST_COPIES:
            yield code


class _Chance(NamedTuple):
    """How often rows would be equal if the columns were independent, for each distinct row."""

    pairs: float  # the expected number of equal pairs in the whole table
    others: Floats  # the expected number of rows that equal this one
    has_own_value: NDArray[np.bool_]  # whether it has a value that few rows but its copies have
    is_extreme: NDArray[np.bool_]  # least in every column, or greatest, where rows pile up anyway


def _chance(table: Table, rows: Indices, counts: Indices) -> _Chance:
    n = int(counts.sum())
    pairs, others = n**2 / 2, np.full(len(rows), float(n))
    has_own_value, at_ends = np.zeros(len(rows), bool), np.ones((2, len(rows)), bool)
    # Leaving columns out can only make equal rows look likelier.
    step = math.ceil(len(rows) * len(table.layout.names) / _MOST_CELLS)
    for column in [*table.numbers.T, *table.categories.T][::step]:
        values, places = np.unique(column[rows], return_inverse=True)
        totals = np.bincount(places, counts).astype(np.float64)
        pairs *= np.sum((totals / n) ** 2)
        support, is_coarse = totals[places], len(values) <= _FEW_VALUES
        at_ends &= (places == [[0], [len(values) - 1]]) & is_coarse
        if values.dtype != object and not is_coarse:
            # A row's own copies must not make its measurements look common.
            support = np.maximum(support - counts, _natural_totals(values, totals)[places])
            has_own_value |= 10 * support <= totals[places]
        others *= support / n
    return _Chance(pairs, others, has_own_value, at_ends[0] | at_ends[1])


def _natural_totals(values: NDArray[Any], totals: Floats) -> Floats:
    """Returns how many rows could have each of these sorted values without being copies.

    Any number of rows may be zero or missing. If values were rounded to a grid, one may be as
    common as its neighbour.
    """
    gaps = np.diff(values.astype(np.float64).clip(-1e300, 1e300))
    touching = gaps <= 1.5 * np.nanmin(gaps)
    beside = np.maximum(np.r_[0, totals[:-1] * touching], np.r_[totals[1:] * touching, 0])
    return np.where((values == 0) | np.isnan(values), totals, np.minimum(totals, beside))

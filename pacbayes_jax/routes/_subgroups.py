"""Limits on the risk in every subgroup, all holding together."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._arrays import counts_of
from pacbayes_jax.certificates import Budget, Subgroup
from pacbayes_jax.losses import MissRate
from pacbayes_jax.routes._limits import Losses, interval, misranking_interval, pieces, summed
from pacbayes_jax.routes._units import Units

Rows = NDArray[Any]
Found = dict[str, dict[str, Subgroup]]


def risks_by_subgroup(units: Units, losses: Losses, budget: Budget) -> Found:
    def limits(own: Losses, y: Rows, share: Budget) -> Subgroup:
        parts = units.parts(own, y)
        found = [interval(part.losses, share.shared_by(len(parts))) for part in parts]
        is_misses = isinstance(units.sample.target.loss, MissRate)
        return Subgroup(summed(parts, found), len(parts[0].losses if is_misses else y))

    return _by_subgroup(units, losses, limits, budget)


def misranking_by_subgroup(units: Units, budget: Budget) -> Found:
    def limits(scores: Rows, y: Rows, share: Budget) -> Subgroup:
        is_positive = y == units.positive
        found = misranking_interval(scores[is_positive], scores[~is_positive], share)
        return Subgroup(found, len(y))

    assert units.rows.scores is not None
    return _by_subgroup(units, units.rows.scores, limits, budget)


def _by_subgroup(
    units: Units,
    column: Rows,
    limits: Callable[[Rows, Rows, Budget], Subgroup],
    budget: Budget,
) -> Found:
    values, y, by = units(column), units.y, units.rows.by
    members = {name: _members(values, y, units(x.codes), len(x.values)) for name, x in by.items()}
    # Given who is in which subgroup, their number is fixed too. One with no unit claims nothing.
    filled = sum(len(own) > 0 for each in members.values() for own, _ in each)
    share = budget.shared_by(max(1, filled))
    return {
        name: {x: limits(*own, share) for x, own in zip(one.values, members[name], strict=True)}
        for name, one in by.items()
    }


def _members(values: Rows, y: Rows, codes: Rows, count: int) -> list[tuple[Rows, Rows]]:
    """Returns each subgroup's values and targets, in any order."""
    if values.dtype != bool or y.dtype.kind != "i":
        return [(values[rows], y[rows]) for rows in pieces(np.arange(len(y)), codes, count)]
    # There are few kinds of row, so counting them is far quicker than sorting the rows.
    kinds = np.arange(2 * int(y.max(initial=0)) + 2, dtype=y.dtype)
    size = count * len(kinds)
    table = counts_of(
        codes * np.min_scalar_type(-size - 1).type(len(kinds)) + (2 * y + values), size
    )
    return [
        (np.repeat(kinds % 2 == 1, n), np.repeat(kinds // 2, n)) for n in table.reshape(count, -1)
    ]

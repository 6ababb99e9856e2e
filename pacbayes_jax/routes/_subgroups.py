"""Limits on the risk in every subgroup, all holding together."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax.certificates import Budget, Subgroup
from pacbayes_jax.losses import MissRate
from pacbayes_jax.routes._limits import Losses, interval, misranking_interval, pieces, summed
from pacbayes_jax.routes._units import Units

Found = dict[str, dict[str, Subgroup]]


def risks_by_subgroup(units: Units, losses: Losses, budget: Budget) -> Found:
    def limits(own: Losses, y: NDArray[Any], share: Budget) -> Subgroup:
        parts = units.parts(own, y)
        found = [interval(part.losses, share.shared_by(len(parts))) for part in parts]
        is_misses = isinstance(units.sample.target.loss, MissRate)
        return Subgroup(summed(parts, found), len(parts[0].losses if is_misses else y))

    return _by_subgroup(units, losses, limits, budget)


def misranking_by_subgroup(units: Units, budget: Budget) -> Found:
    def limits(scores: NDArray[Any], y: NDArray[Any], share: Budget) -> Subgroup:
        is_positive = y == units.positive
        found = misranking_interval(scores[is_positive], scores[~is_positive], share)
        return Subgroup(found, len(y))

    assert units.rows.scores is not None
    return _by_subgroup(units, units.rows.scores, limits, budget)


def _by_subgroup(
    units: Units,
    column: NDArray[Any],
    limits: Callable[[NDArray[Any], NDArray[Any], Budget], Subgroup],
    budget: Budget,
) -> Found:
    values, y, by = units(column), units.y, units.rows.by
    members = {
        name: pieces(np.arange(len(y)), units(one.codes), len(one.values))
        for name, one in by.items()
    }
    # Given who is in which subgroup, their number is fixed too. One with no unit claims nothing.
    filled = sum(len(rows) > 0 for each in members.values() for rows in each)
    share = budget.shared_by(max(1, filled))
    return {
        name: {
            value: limits(values[rows], y[rows], share)
            for value, rows in zip(one.values, members[name], strict=True)
        }
        for name, one in by.items()
    }

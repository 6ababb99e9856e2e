"""Limits on the mean loss of independent rows. Booleans get an exact test, and other losses bets.

Rows that a fixed rule picks, each by itself, are independent draws too, given which they are. So
these serve a class, a subgroup, or the rows that a model flags.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax import proof
from pacbayes_jax._arrays import counts_of
from pacbayes_jax._checks import Floats
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.certificates import NOTHING_KNOWN, Budget, Estimate, Interval, rounded
from pacbayes_jax.routes._fixed import misranking

Losses = NDArray[Any]


class Part(NamedTuple):
    """A risk is the sum of its parts' mean losses, each times its weight."""

    weight: Fraction
    losses: Losses


_SLACK = 2.0**-40  # more than a loss from 0 to 1 was rounded by
_DIRECTION_AND_SIZE = (9, 1)  # of a comparison's delta: a verdict needs only the first


def upper(losses: Losses, budget: Budget) -> Estimate:
    if losses.dtype == bool:
        return rate(np.count_nonzero(losses), len(losses), budget)
    if not len(losses):
        return NOTHING_KNOWN
    return Estimate(proof.mixture_upper(losses, budget.delta), proof.mean_upper(losses))


def rate(errors: Any, n: Any, budget: Budget) -> Estimate:
    return Estimate(*proof.rate_upper(int(errors), int(n), budget.delta)) if n else NOTHING_KNOWN


def interval(losses: Losses, budget: Budget) -> Interval:
    half = budget.shared_by(2)
    if losses.dtype == bool:
        top, bottom = upper(losses, half), upper(~losses, half)
    else:
        top, bottom = (upper(np.minimum(1, x + _SLACK), half) for x in (losses, 1 - losses))
    return _between(bottom, top, float(losses.mean()) if len(losses) else None)


def misranking_interval(positives: Floats, negatives: Floats, budget: Budget) -> Interval:
    half, pairs = budget.shared_by(2), (positives, negatives)
    top, bottom = misranking(*pairs, None, half), misranking(*pairs[::-1], None, half)
    return _between(bottom, top, top.measured)


def difference(ours: Losses, theirs: Losses, budget: Budget) -> Interval:
    """Returns limits on the first model's risk less the second's, from the same rows."""
    seen = float(np.mean(1.0 * ours - theirs)) if len(ours) else None
    if ours.dtype != bool:
        lower, higher, _ = interval((1 + ours - theirs) / 2, budget)
        return Interval(2 * lower - 1, 2 * higher - 1, seen)
    # The difference is the share of rows on which just one model errs, times the lead among those.
    direction, size = budget.split([Phrase("whole")] * 2, _DIRECTION_AND_SIZE)
    differs = ours != theirs
    lead, share = interval(ours[differs], direction), interval(differs, size)
    leads = 2 * lead.lower - 1, 2 * lead.upper - 1
    corners: list[Fraction] = [x * y for x in (share.lower, share.upper) for y in leads]
    return Interval(min(corners), max(corners), seen)


def summed(parts: Sequence[Part], intervals: Sequence[Interval]) -> Interval:
    """Returns limits on a risk, from limits on its parts that hold together."""
    lowers, uppers, seen = zip(*intervals, strict=True)
    measured = None if None in seen else float(_total(parts, seen))
    return Interval(_total(parts, lowers), _total(parts, uppers), measured)


def upper_of_parts(parts: Sequence[Part], budgets: Sequence[Budget]) -> Estimate:
    """Bounds a risk. A part with no rows counts as always wrong."""
    found = [upper(part.losses, budget) for part, budget in zip(parts, budgets, strict=True)]
    seen = [1.0 if one.measured is None else one.measured for one in found]
    return Estimate(*(rounded(_total(parts, x)) for x in ([one.bound for one in found], seen)))


def _total(parts: Sequence[Part], values: Sequence[Any]) -> Fraction:
    pairs = zip(parts, values, strict=True)
    return sum((part.weight * Fraction(value) for part, value in pairs), Fraction(0))


def pieces(values: NDArray[Any], codes: NDArray[Any], count: int) -> list[NDArray[Any]]:
    """Returns the values of the rows that have each code."""
    if count == 2:
        return [values.compress(codes == code) for code in (0, 1)]
    ends = np.cumsum(counts_of(codes, count))
    return np.split(values[np.argsort(codes, kind="stable")], ends[:-1])


def _between(complement: Estimate, top: Estimate, measured: float | None) -> Interval:
    return Interval(1 - Fraction(complement.bound), Fraction(top.bound), measured)

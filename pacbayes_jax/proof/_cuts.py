"""The lowest cut on a score that keeps the error rate of the rows above it under a target.

Every cut is tested in turn, from a high one down, until a test fails. A false claim then needs
the first bad cut to pass its own test, so the other cuts cost nothing. The highest cuts have too
few rows to pass, so runs of tests start at several ranks, each with a share of delta. A run that
gets past a later start takes over its share. docs/soundness.md has the argument.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flint import arb
from scipy.special import betainccinv

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.proof._balls import binomial_cdf, precise
from pacbayes_jax.proof._ranks import positives_needed, safe_rank

_GROWTH = 3  # from one start to the next
# Of a start's share: for its tests, and for each end of its window. Together they are under 1.
_TESTS, _WINDOW_END = 0.799, 0.1


class Start(NamedTuple):
    """Two ranks from the top, with a fixed quantile almost surely between them, and a level."""

    first: int
    last: int
    level: float


def safe_cut(scores: Floats, wrong: Floats, target: float, delta: float) -> float | None:
    """Returns the lowest score that was proved a safe cut, or None if none was.

    Among new rows that score at least so much, the error rate is then under `target`, but for a
    chance of delta. `wrong` holds the scores of those rows that are errors.
    """
    ordered = np.sort(scores)
    firsts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    cuts, sizes = ordered[firsts], (len(scores) - firsts)[::-1]
    errors = (len(wrong) - np.sort(wrong).searchsorted(cuts))[::-1]
    starts, passed = starts_for(len(scores), target, delta), 0
    for g, start in enumerate(starts):
        # A run that has come so far already has this start's share.
        if (end := sizes.searchsorted(start.last)) >= passed:
            stop = _run(sizes, errors, starts[g:], target)
            passed = stop if stop > end else passed
    return float(cuts[-passed]) if passed else None


def starts_for(n: int, target: float, delta: float) -> list[Start]:
    """Returns the starts, which depend on no row. The first has just enough rows to pass."""
    count = 1
    while positives_needed(target, delta / (count + 1)) * _GROWTH**count <= n / 4:
        count += 1
    # An early share serves more runs than a late one, but the very first is easily lost.
    weights = [2.0 ** -max(g, 1) for g in range(count)]
    shares = [delta * weight / sum(weights) for weight in weights]
    firsts = (positives_needed(target, _TESTS * shares[0]) * _GROWTH**g for g in range(count))
    return [
        Start(first, _last_rank(first, n, _WINDOW_END * share), _TESTS * share)
        for first, share in zip(firsts, shares, strict=True)
        if first <= n
    ]


def _last_rank(first: int, n: int, tail: float) -> int:
    """Returns the end of the window that starts at `first`. Above n, there is no such window."""
    # The share of the population above the quantile, on a grid where 1 less it is exact.
    share = math.ceil(betainccinv(first, n - first + 1, tail) * 2**30 + 1) / 2**30
    with precise():
        is_proved = share < 1 and binomial_cdf(first - 1, n, arb(share)) <= tail
    return n + 1 - (safe_rank(n, 1 - share, tail) if is_proved else 0)


def _run(sizes: Indices, errors: Indices, starts: Sequence[Start], target: float) -> int:
    """Returns the first cut that fails, in the run from the first of these starts."""
    own, *later = starts
    at = int(sizes.searchsorted(own.first))
    while at < len(sizes):
        level = own.level + sum(start.level for start in later if start.last <= sizes[at])
        too_many = safe_rank(int(sizes[at]), target, level)
        if errors[at] >= too_many:
            break
        # Lower cuts have more rows, so they pass too until they have that many errors.
        at = int(errors.searchsorted(too_many))
    return at

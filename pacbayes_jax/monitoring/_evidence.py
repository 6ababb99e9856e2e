"""Evidence against a bound, which may be looked at after every row.

A bet multiplies its wealth by 1 + b (loss - bound) on each row. While the bound holds, wealth
cannot grow on average, so by Ville's inequality it ever reaches 1 / alpha with a chance of at most
alpha. That stays true of a mixture over stakes and over starting rows, whose weights sum to 1.
"""

import math

import numpy as np

from pacbayes_jax._checks import Floats

_BOLDEST, _SPACING = 0.9, 2.5  # a stake is the share of its wealth that a bet can lose on one row
_SMALLEST_RISE = 1 / 20  # of the bound, that has a stake to suit it
_MOST_STAKES = 24
_AT_ONCE = 0.2  # of the weight, for a certificate that was false from the start
_HORIZON = 1000  # rows; later starts weigh less and less, and none weighs nothing


def log_evidence(excess: Floats, bound: float) -> Floats:
    """Returns the logarithm of the wealth after each row, from each row's loss less the bound.

    A row's entry depends on no later row, nor on how many there are.
    """
    unspent = (1 - _AT_ONCE) / np.sqrt(1 + np.arange(len(excess)) / _HORIZON)
    starts = np.log(-np.diff(unspent, prepend=1.0))
    stakes, total = _stakes(bound), np.log(unspent)
    for stake in stakes:
        gains = np.log1p(stake * excess / bound)
        wealth = np.cumsum(gains)
        begun = wealth + np.logaddexp.accumulate(starts - (wealth - gains))
        total = np.logaddexp(total, begun - math.log(len(stakes)))
    return total


def likely_start(excess: Floats, weights: Floats) -> int:
    """Returns the row from which the losses to the end stand most clearly above the bound."""
    rise, size = (np.cumsum(x[::-1])[::-1] for x in (excess, weights))
    return int(np.argmax(rise / np.sqrt(size + 1)))


def _stakes(bound: float) -> Floats:
    # The best stake against a rate of p is (p - bound) / (1 - bound).
    stakes = _BOLDEST / _SPACING ** np.arange(_MOST_STAKES)
    return stakes[stakes >= _SMALLEST_RISE * bound / _SPACING]

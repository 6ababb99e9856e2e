"""Bounds by betting: each row scores a predictor built from the rows before it.

If a predictor has the true risk R, and a stake a in (0, 1) is also fixed before its row, then
(1 - a loss) / (1 - a R) has mean 1. The product over all rows is a martingale, which by Markov's
inequality stays under 1 / delta. Each bound here is the worst risk that this allows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flint import arb
from scipy.optimize import brentq

from pacbayes_jax._checks import Floats
from pacbayes_jax.proof._balls import precise, round_up
from pacbayes_jax.proof._leaves import UNDERFLOW, U
from pacbayes_jax.proof._linear import mean_upper

LOG_ERROR = 8 * U
"""Assumed of NumPy's log1p, relatively; the tests measure it."""

_MIXTURE = (3, 4, 4, 3, 2, 1, 1, 1, 1)  # the weight of each stake
_BOLDEST, _GRID = 0.99, 2.0**20


class Bet(NamedTuple):
    """One part of a risk, and the rows that score it.

    Bets may share a row if its weights add up to at most 1, by Hölder's inequality.
    """

    share: float  # of the risk that is bounded
    stake: float
    losses: Floats
    weights: Floats


def sequential_upper(
    stakes: Sequence[float], losses: Sequence[Floats], delta: float
) -> tuple[float, float]:
    """Bounds on the true and empirical risk of the mixture with the weights n_t a_t."""
    n = sum(map(len, losses))
    with precise():
        nats, weight, measured = -arb(delta).log(), arb(0), arb(0)
        for stake, block in zip(stakes, losses, strict=True):
            nats += _nats_lost(stake, block, 1.0)
            weight += len(block) * arb(stake)
            measured += len(block) * arb(stake) * mean_upper(block)
        # By Jensen's inequality, the worst case has the same a_t R_t in every block.
        bound = -(-nats / n).expm1() * n / weight
        return min(1.0, round_up(bound)), min(1.0, round_up(measured / weight))


def bets_upper(bets: Sequence[Bet], delta: float) -> float:
    """Bounds the sum of share x risk, for any shares. A part with no rows counts as 1.

    The risks satisfy sum(-count ln(1 - stake R)) <= nats. For any price >= 0, the sum is then at
    most price x nats, plus each bet's maximum of share R + price count ln(1 - stake R).
    """
    counts = [math.fsum(bet.weights) * (1 - 2 * U) for bet in bets]
    with precise():
        lost = (_nats_lost(bet.stake, bet.losses, bet.weights) for bet in bets)
        nats = sum(lost, -arb(delta).log())
        price, guesses = _worst_case(bets, np.array(counts), float(nats))
        total = price * nats
        for bet, count, guess in zip(bets, counts, map(arb, guesses), strict=True):
            left, cost = 1 - bet.stake * guess, arb(price) * count
            # A concave function lies under its tangent, wherever that is drawn.
            slope = bet.share - cost * bet.stake / left
            total += bet.share * guess + cost * left.log()
            total += (-slope * guess).max(slope * (1 - guess))
        return min(1.0, round_up(total * (1 + 2.0**-40)))  # the shares were rounded


def mixture_upper(losses: Floats, delta: float) -> float:
    """Bounds a fixed predictor's risk by a mixture of bets, which gains from a small variance.

    No stake is learned from any row, so the order of the rows plays no part.
    """
    n = len(losses)
    # Rounding up to a grid leaves few distinct losses, however many rows there are.
    values, counts = np.unique(np.ceil(losses * _GRID) / _GRID, return_counts=True)
    # The first stake suits a fair coin, and each later one a loss with half the spread.
    odds = math.sqrt(-8 * math.log(delta) / n) * 2.0 ** np.arange(len(_MIXTURE))
    stakes = np.append(np.minimum(odds / (1 + odds), _BOLDEST)[:-1], _BOLDEST)
    with precise():
        starts = [
            (arb(weight) * delta / sum(_MIXTURE)).log()
            - _nats_lost(stake, values, counts.astype(float))
            for weight, stake in zip(_MIXTURE, stakes, strict=True)
        ]
        guesses = np.array([float(start) for start in starts])

        def excess(risk: float) -> float:
            return float(np.logaddexp.reduce(guesses - n * np.log1p(-stakes * risk)))

        if excess(1) <= 0:
            return 1.0
        # Floats only guess. The wealth rises with the risk, so any risk that it refutes will do.
        risk = brentq(excess, 0, 1, xtol=1e-300) * (1 + 2.0**-32)
        logs = (x - n * (-arb(a) * risk).log1p() for x, a in zip(starts, stakes, strict=True))
        return min(1.0, risk) if sum((x.exp() for x in logs), arb(0)) >= 1 else 1.0


def _nats_lost(stake: float, losses: Floats, weights: Floats | float) -> arb:
    """Returns an upper bound on the weighted sum of -ln(1 - stake loss)."""
    if not 0 < stake < 1 - 2.0**-20:
        raise ValueError(f"Every stake must lie strictly between 0 and 1, got {stake}.")
    terms = -np.log1p(-np.nextafter(stake * losses, 1)) * weights
    return arb(math.fsum(terms)) * (1 + arb(2 * LOG_ERROR + 4 * U)) + UNDERFLOW


def _worst_case(bets: Sequence[Bet], counts: Floats, nats: float) -> tuple[float, Floats]:
    """Guesses the best price, and the risks that it leads to. Nothing rests on either."""
    shares, stakes = np.array([(bet.share, bet.stake) for bet in bets]).T
    low, high = -60.0, 20.0
    for _ in range(50):
        middle = (low + high) / 2
        risks = np.clip(1 / stakes - math.exp(middle) * counts / shares, 0, 1)
        spent = -counts @ np.log1p(-stakes * risks)
        low, high = (middle, high) if spent > nats else (low, middle)
    return math.exp(middle), risks

"""Estimates of a bound's parts, and of its course with more rows. They certify nothing.

Whatever the theorem, a bound has a budget of c = kl(empirical risk || bound) nats a row. Taking
the KL's part out of c, or dividing c by more rows, and inverting the kl again gives figures that
agree with the real bound. All risks here are on the scale from 0 to 1.
"""

import math

from scipy.special import xlog1py


def _kl(risk: float, bound: float) -> float:
    if bound >= 1:
        return math.inf
    gap = bound - risk
    gain = risk * math.log1p(gap / risk) if risk > 1e-300 else 0.0
    return float(xlog1py(1 - risk, gap / (1 - bound))) - gain


def _kl_inverse(risk: float, nats: float, limit: float) -> float:
    """Returns the kl inverse, up to `limit`. The one in `bounds` would have to be compiled."""
    low, high = risk, limit
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if _kl(risk, middle) < nats else (low, middle)
    return high


def price_of_learning(risk: float, bound: float, *, kl: float, n: int, delta: float) -> float:
    """Returns how much lower the bound would be with a KL of 0."""
    if kl <= 0 or bound <= risk:
        return 0.0
    spent, chance = _kl(risk, bound), -math.log(delta)
    if math.isinf(spent):
        return bound - _kl_inverse(risk, chance / n, bound)
    # A theorem that uses the variance spends less than kl / n, and chance still has its share.
    rest = max(spent - kl / n, spent * chance / (chance + kl))
    return bound - _kl_inverse(risk, rest, bound)


def forecast(risk: float, bound: float, factor: float) -> float:
    """Returns the bound on `factor` times the rows, at the same empirical risk and KL."""
    return bound if factor == 1 else _kl_inverse(risk, _kl(risk, bound) / factor, bound)

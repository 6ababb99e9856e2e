"""A bound's parts, and its course with more rows. These illustrate: they certify nothing.

Whatever the theorem, a bound spends c = kl(measured || bound) nats on each row. Taking away the
KL's part of c, or spreading c over more rows, gives figures that agree with the real bound.
All risks here are on the scale from 0 to 1.
"""

import math

from scipy.special import xlog1py


def _nats(risk: float, bound: float) -> float:
    if bound >= 1:
        return math.inf
    gap = bound - risk
    gain = risk * math.log1p(gap / risk) if risk > 1e-300 else 0.0
    return float(xlog1py(1 - risk, gap / (1 - bound))) - gain


def _reach(risk: float, nats: float, limit: float) -> float:
    """The bound that so many nats give, up to `limit`. Bisection spares a report JAX's compiler."""
    low, high = risk, limit
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if _nats(risk, middle) < nats else (low, middle)
    return high


def price_of_learning(risk: float, bound: float, *, kl: float, n: int, delta: float) -> float:
    """How much lower the bound would be with a KL of 0."""
    if kl <= 0 or bound <= risk:
        return 0.0
    spent, chance = _nats(risk, bound), -math.log(delta)
    if math.isinf(spent):
        return bound - _reach(risk, chance / n, bound)
    # A theorem that uses the variance spends less than kl / n, and chance still has its share.
    return bound - _reach(risk, max(spent - kl / n, spent * chance / (chance + kl)), bound)


def forecast(risk: float, bound: float, factor: float) -> float:
    """The bound with `factor` times the rows, if the measurement and the KL stayed as they are."""
    return bound if factor == 1 else _reach(risk, _nats(risk, bound) / factor, bound)

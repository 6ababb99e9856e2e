"""The last step of a proof: a theorem on balls."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from flint import arb
from scipy.optimize import brentq
from scipy.special import bdtr

from pacbayes_jax._checks import Floats
from pacbayes_jax.bounds.internal import Theorem
from pacbayes_jax.proof._balls import BALLS, as_balls, binomial_cdf, precise, round_up

_HOPELESS = 1e30  # a Renyi divergence whose exponential even a ball may not hold


def theorem_upper(theorem: Theorem, known: Mapping[str, Any], top: float = 1.0) -> float:
    """Bounds a true risk in [0, top], from upper bounds on the empirical risk and divergence."""
    theorem.formula.check(known)
    if theorem.order is not None and known["renyi"] > _HOPELESS:
        return top
    with precise():
        arguments = theorem.arguments(BALLS, as_balls(known))
        return min(top, round_up(arb(theorem.formula.body(BALLS, **arguments))))


def holdout_upper(
    losses: Floats, delta: float, *, zero_one: bool, tie: Fraction | None = None
) -> tuple[float, float]:
    """Bounds on a fixed predictor's true and empirical risk, from its losses in [0, 1]."""
    n, total = len(losses), math.fsum(losses)
    if zero_one:
        return rate_upper(total, n, delta, tie)
    with precise():
        risk = arb(math.nextafter(total, math.inf)) / n
        bound = BALLS.kl_inv_upper(risk, -arb(delta).log() / n)
        return min(1.0, round_up(bound)), min(1.0, round_up(risk))


def rate_upper(
    errors: float, n: int, delta: float, tie: Fraction | None = None
) -> tuple[float, float]:
    """Bounds on the true and the empirical rate of errors, by Clopper and Pearson's exact test.

    It counts the share `tie` of the chance of exactly so many errors. That share must be no
    smaller than a uniform draw that is independent of the losses.
    """
    with precise():
        bound = BALLS.clopper_pearson_upper(errors, n, delta)
        if tie is not None and tie < 1 and errors < n:
            bound = _tie_broken(int(errors), n, delta, tie, bound)
        return min(1.0, round_up(bound)), min(1.0, round_up(arb(errors) / n))


def _tie_broken(errors: int, n: int, delta: float, tie: Fraction, plain: arb) -> arb:
    """Returns a risk at which P(fewer errors) + tie x P(as many) is proved to be below delta."""

    def chance(cdf: Any, share: Any, risk: Any) -> Any:
        fewer = cdf(errors - 1, n, risk) if errors else 0
        return (1 - share) * fewer + share * cdf(errors, n, risk)

    def excess(risk: float) -> float:
        return chance(bdtr, float(tie), risk) - delta

    # Floats only guess. The chance falls as the risk rises, so any point under delta will do.
    if excess(0) > 0 > excess(float(plain)):
        guess = brentq(excess, 0, float(plain), xtol=1e-300)
        share = arb(tie.numerator) / tie.denominator
        for margin in (1e-12, 1e-10, 1e-8, 1e-5):
            if (risk := arb(guess * (1 + margin))) < 1 and chance(
                binomial_cdf, share, risk
            ) < delta:
                return risk
    return plain

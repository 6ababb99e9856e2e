"""Bounds that involve drawing from the posterior: one predictor, or a Monte-Carlo risk."""

from pacbayes_jax.bounds._arithmetic import Arithmetic, Real
from pacbayes_jax.bounds._bounded import complexity
from pacbayes_jax.bounds._formula import formula
from pacbayes_jax.bounds._rules import UNIT_RISK, between, count, inside


@formula(UNIT_RISK)
def disintegrated(xp: Arithmetic, risk: Real, log_ratio: Real, *, n: Real, delta: Real) -> Real:
    """R(h) <= kl+(r(h), max(0, ln(posterior / prior)(h) + ln(2 sqrt(n) / delta)) / n).

    For one h drawn from the posterior of a learning rule fixed in advance (Blanchard and Fleuret
    2007; Rivasplata et al. 2020). The best of k draws needs delta / k. It is not a certificate
    for the Gibbs predictor.

    >>> print(f"{disintegrated(0.1, 20.0, n=1000, delta=0.05):.4f}")
    0.1839
    """
    return xp.kl_inv_upper(risk, xp.maximum(0, complexity(xp, log_ratio, n, delta)))


@formula(UNIT_RISK)
def disintegrated_renyi(
    xp: Arithmetic, risk: Real, renyi: Real, *, alpha: Real, n: Real, delta: Real
) -> Real:
    """R(h) <= kl+(r(h), (D_alpha + (2 alpha - 1)/(alpha - 1) ln(2 / delta) + ln(2 sqrt(n))) / n).

    As `disintegrated`, with a divergence that does not depend on the draw, and a fixed alpha > 1
    (Viallard et al. 2024). It is not a certificate for the Gibbs predictor.

    >>> print(f"{disintegrated_renyi(0.1, 20.0, alpha=2, n=1000, delta=0.05):.4f}")
    0.1976
    """
    nats = (2 * alpha - 1) / (alpha - 1) * xp.log(2 / delta) + xp.log(2 * xp.sqrt(n))
    return xp.kl_inv_upper(risk, (renyi + nats) / n)


@formula(between("mc_risk", 0, 1), count("draws"), inside("delta_mc", 0, 1))
def monte_carlo_seeger(
    xp: Arithmetic, mc_risk: Real, kl: Real, *, draws: Real, delta_mc: Real, n: Real, delta: Real
) -> Real:
    """`seeger` at r = kl+(mc_risk, ln(1 / delta_mc) / draws). It fails at rate delta + delta_mc.

    `mc_risk` is a mean over `draws` independent draws (Langford and Caruana 2002). Predictors
    that are each scored on all the rows count once each; with a fresh predictor for every row,
    each row of each pass counts. It is not a certificate unless the draws were made that way.

    >>> setting = dict(draws=10000, delta_mc=0.01, n=1000, delta=0.04)
    >>> print(f"{monte_carlo_seeger(0.1, 20.0, **setting):.4f}")
    0.1960
    """
    risk = xp.kl_inv_upper(mc_risk, -xp.log(delta_mc) / draws)
    return xp.kl_inv_upper(risk, complexity(xp, kl, n, delta))

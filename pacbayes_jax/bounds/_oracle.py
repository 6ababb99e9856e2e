"""Oracle inequalities, which compare the Gibbs posterior with any other distribution.

Here `risk` is that comparator's true risk R', and `kl` its divergence from the prior. R' cannot be
observed, so these explain a method and certify nothing.
"""

import jax
import jax.numpy as jnp
from jax import Array

from pacbayes_jax._checks import check_count, check_delta
from pacbayes_jax.bounds._arithmetic import JAX, Arithmetic, Real
from pacbayes_jax.bounds._chances import logged_if_small
from pacbayes_jax.bounds._formula import formula
from pacbayes_jax.bounds._rules import above, at_least, rule

_RANGE = (above("b", 0), rule("0 <= risk <= b", lambda risk, b: (risk >= 0) & (risk <= b)))


@formula(*_RANGE)
def oracle(
    xp: Arithmetic, risk: Real, kl: Real, *, n: Real, delta: Real, lam: Real, b: Real = 1
) -> Real:
    """R <= R' + lam b^2 / (4n) + 2 (KL + ln(2 / delta)) / lam. Not a certificate.

    For a loss in [0, b] and a fixed lam; R is the Gibbs posterior's true risk, and R' (`risk`) that
    of any comparator. With a convex loss it also covers the posterior's mean prediction. Guedj 2019
    prints lam b / n for the middle term, which can fail beyond b = 4.

    >>> print(f"{oracle(0.1, 20.0, n=1000, delta=0.05, lam=400.0):.4f}")
    0.3184
    """
    return risk + lam * b**2 / (4 * n) + 2 * (kl + xp.log(2 / delta)) / lam


@formula(above("b", 0))
def oracle_lam(xp: Arithmetic, kl: Real, *, n: Real, delta: Real, b: Real = 1) -> Real:
    """sqrt(8n (KL + ln(2 / delta))) / b: the lam that minimises `oracle`. Not a certificate.

    >>> print(f"{oracle_lam(20.0, n=1000, delta=0.05):.1f}")
    435.3
    """
    return xp.sqrt(8 * n * (kl + xp.log(2 / delta))) / b


@formula(*_RANGE)
def oracle_best(xp: Arithmetic, risk: Real, kl: Real, *, n: Real, delta: Real, b: Real = 1) -> Real:
    """R <= R' + b sqrt(2 (KL + ln(2 / delta)) / n): `oracle` at `oracle_lam`. Not a certificate.

    >>> print(f"{oracle_best(0.1, 20.0, n=1000, delta=0.05):.4f}")
    0.3177
    """
    return risk + b * xp.sqrt(2 * (kl + xp.log(2 / delta)) / n)


def _grid_size(xp: Arithmetic, n: Real, delta: Real) -> Real:
    return 1 + xp.maximum(0, xp.ceil(xp.log(n / (2 * xp.log(2 / delta))) / xp.log(4.0)))


@formula(*_RANGE)
def oracle_adaptive(
    xp: Arithmetic, risk: Real, kl: Real, *, n: Real, delta: Real, b: Real = 1
) -> Real:
    """R <= R' + 1.061 b sqrt(2 (KL + ln(2G / delta)) / n), for any comparator. Not a certificate.

    It covers the Gibbs posterior whose lam, among the G of `oracle_lams`, minimises
    `hoeffding_linear` at delta / (2G). Unlike in `oracle_best`, no comparator sets this lam.

    >>> print(f"{oracle_adaptive(0.1, 20.0, n=1000, delta=0.05):.4f}")
    0.3387
    """
    nats = kl + xp.log(2 * _grid_size(xp, n, delta) / delta)
    return risk + 1061 * b * xp.sqrt(2 * nats / n) / 1000


def oracle_lams(*, n: int, delta: float, b: float = 1) -> Array:
    """Returns the grid of lams for `oracle_adaptive`, each twice the last. Not a certificate.

    n and delta set its length, so they must be concrete.

    >>> print(oracle_lams(n=1000, delta=0.05).round())
    [ 172.  344.  687. 1374. 2749.]
    """
    with jax.ensure_compile_time_eval():
        size = _grid_size(JAX, float(check_count("n", n)), logged_if_small(check_delta(delta)))
    return oracle_lam(0, n=n, delta=delta, b=b) * 2 ** jnp.arange(int(size))


@formula(
    at_least("risk", 0),
    # The limit itself is the usual choice, so the rule allows for its rounding.
    rule("lam <= n / (4 sigma^2)", lambda lam, n, sigma: lam <= n / (4 * sigma**2) * (1 + 1e-6)),
)
def aggregation_expected(
    xp: Arithmetic, risk: Real, kl: Real, *, n: Real, lam: Real, sigma: Real
) -> Real:
    """E |aggregate - f|^2 <= R' + KL / lam, in expectation only. Not a certificate.

    For exponentially weighted aggregation of candidates not fitted to y, on a fixed design with
    y = f(x) + N(0, sigma^2) (Dalalyan and Tsybakov 2008). `risk` is the comparator's mean squared
    distance from f on the design.

    >>> print(f"{aggregation_expected(0.1, 5.0, n=1000, lam=250.0, sigma=1.0):.2f}")
    0.12
    """
    return risk + kl / lam

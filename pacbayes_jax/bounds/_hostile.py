"""Bounds from a Renyi divergence, which need only a moment: heavy tails and dependent rows."""

from pacbayes_jax.bounds._arithmetic import Arithmetic, Real
from pacbayes_jax.bounds._formula import formula
from pacbayes_jax.bounds._rules import UNIT_RISK, above, at_least, rule


@formula(UNIT_RISK, at_least("alpha", 2))
def begin_renyi(
    xp: Arithmetic, risk: Real, renyi: Real, *, alpha: Real = 2, n: Real, delta: Real
) -> Real:
    """R <= r + (exp(D_alpha) / delta)^(1 - 1/alpha) / (2 sqrt(n)), for a loss in [0, 1].

    For every posterior and a fixed alpha >= 2 (Begin et al. 2016). Below 2, use `hostile`.

    >>> print(f"{begin_renyi(0.1, 1.0, alpha=2, n=10000, delta=0.05):.4f}")
    0.1369
    """
    return risk + xp.exp((renyi - xp.log(delta)) * (alpha - 1) / alpha) / (2 * xp.sqrt(n))


@formula(above("p", 1), above("moment", 0))
def hostile(
    xp: Arithmetic, risk: Real, renyi: Real, *, p: Real = 2, moment: Real, delta: Real
) -> Real:
    """R <= r + (moment exp(D_p) / delta)^(1/q), with q = p / (p - 1).

    For every posterior and a fixed p > 1, with no need for independence or a bounded loss
    (Alquier and Guedj 2018). Assumes moment >= E |r(h) - R(h)|^q, the mean being over h from the
    prior and over the data; the `moment_*` functions give it.

    >>> print(f"{hostile(0.1, 1.0, p=2, moment=2.5e-5, delta=0.05):.4f}")
    0.1369
    """
    return risk + xp.exp((xp.log(moment) + renyi - xp.log(delta)) * (p - 1) / p)


@formula(rule("1 < q <= 2", lambda q: (q > 1) & (q <= 2)), above("variance", 0))
def moment_independent(xp: Arithmetic, *, variance: Real, n: Real, q: Real = 2) -> Real:
    """(variance / n)^(q/2): a `moment` for independent rows. Not a certificate.

    `variance` bounds the prior mean of the loss's true variance. A sample variance will not do.

    >>> print(f"{moment_independent(variance=0.25, n=100):.4f}")
    0.0025
    """
    return xp.exp(xp.log(variance / n) * q / 2)


@formula(above("q", 1))
def moment_bounded(xp: Arithmetic, *, n: Real, q: Real = 2) -> Real:
    """A `moment` for independent rows and a loss in [0, 1]. Not a certificate.

    It is (4n)^(-q/2) up to q = 2, and q Gamma(q/2) (2n)^(-q/2) beyond.

    >>> print(f"{moment_bounded(n=100, q=4):.4f}")
    0.0001
    """
    return bounded_moment(xp, n, q)


def bounded_moment(xp: Arithmetic, n: Real, q: Real) -> Real:
    by_tail = xp.log(q) + xp.lgamma(q / 2) - xp.log(2 * n) * q / 2
    return xp.exp(xp.if_positive(q - 2, by_tail, -xp.log(4 * n) * q / 2))


@formula()
def moment_mixing(xp: Arithmetic, *, mixing: Real, n: Real) -> Real:
    """(1/4 + 2 mixing) / n: a `moment` at q = 2 for a stationary series. Not a certificate.

    For a loss in [0, 1]. `mixing` bounds the sum of the alpha-mixing coefficients from lag 1 on;
    if they are at most c1 exp(-c2 j), then c1 / (exp(c2) - 1) will do.

    >>> print(f"{moment_mixing(mixing=1.0, n=100):.4f}")
    0.0225
    """
    return (0.25 + 2 * mixing) / n


@formula(at_least("norm_squared", 0))
def moment_mixing_unbounded(
    xp: Arithmetic, *, variance: Real, norm_squared: Real, mixing: Real, n: Real
) -> Real:
    """(variance + 16 norm_squared mixing) / n: `moment_mixing` with no range. Not a certificate.

    For some k > 2, `norm_squared` bounds the prior mean of (E |loss|^k)^(2/k), and `mixing` the
    sum of the alpha-mixing coefficients, each to the power 1 - 2/k (Davydov's inequality).

    >>> print(f"{moment_mixing_unbounded(variance=1, norm_squared=2, mixing=1, n=100):.2f}")
    0.33
    """
    return (variance + 16 * norm_squared * mixing) / n


@formula(at_least("y4", 0), at_least("y2_x2", 0), at_least("x4", 0), above("sigma_prior", 0))
def squared_loss_variance(
    xp: Arithmetic, *, y4: Real, y2_x2: Real, x4: Real, sigma_prior: Real
) -> Real:
    """A `variance` for a linear model's squared loss under heavy tails. Not a certificate.

    The prior is N(0, sigma_prior^2 I). The other arguments bound the population's E y^4,
    E y^2 |x|^2 and E |x|^4.

    >>> print(squared_loss_variance(y4=3, y2_x2=1, x4=3, sigma_prior=1))
    18.0
    """
    return y4 + 6 * sigma_prior**2 * y2_x2 + 3 * sigma_prior**4 * x4

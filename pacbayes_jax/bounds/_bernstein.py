"""Bounds that gain from a loss of small spread. Each holds for every posterior at once."""

from pacbayes_jax.bounds._arithmetic import Arithmetic, Real
from pacbayes_jax.bounds._bounded import complexity
from pacbayes_jax.bounds._formula import formula
from pacbayes_jax.bounds._rules import LOSS_RANGE, UNIT_RISK, above, at_least, between, count, rule

_LONGEST_GRID = 32  # enough for n up to 1e19; a shorter grid is still valid


@formula(UNIT_RISK, between("var", 0, 0.5), count("n", 2), above("c1", 1), above("c2", 1))
def empirical_bernstein(
    xp: Arithmetic,
    risk: Real,
    var: Real,
    kl: Real,
    *,
    n: Real,
    delta: Real,
    c1: Real = 1.15,
    c2: Real = 1.15,
) -> Real:
    """R <= r + (1 + c1) sqrt((e - 2) V K / n), or r + 2K / n where V is too small for that.

    For a loss in [0, 1] (Tolstikhin and Seldin 2013). V bounds the true variance, and K is the KL
    plus a union bound over a grid; c1 and c2 are the two grids' ratios, fixed in advance.

    `var` is the posterior mean of each predictor's own sample variance (divisor n - 1). The
    variance of the posterior-averaged losses is smaller, and gives a false bound.

    >>> print(f"{empirical_bernstein(0.1, 0.01, 20.0, n=10000, delta=0.05):.4f}")
    0.1147
    """
    nats, e_2 = xp.log(2 / delta), xp.exp(1.0) - 2
    grid1 = xp.maximum(1, xp.ceil(xp.log(e_2 * n / (4 * nats)) / (2 * xp.log(c1))) + 1)
    grid2 = xp.ceil(xp.log((xp.sqrt((n - 1) / nats + 1) + 1) / 2) / xp.log(c2))
    k1, k2 = (kl + nats + xp.log(grid1)) / n, (kl + nats + xp.log(grid2)) / (n - 1)
    spread = e_2 * xp.minimum(0.25, var + (1 + c2) * xp.sqrt(var * k2 / 2) + 2 * c2 * k2)
    return risk + xp.if_positive(spread - k1, (1 + c1) * xp.sqrt(spread * k1), 2 * k1)


@formula(
    above("b", 0),
    rule("risk <= b", lambda risk, b: risk <= b),
    at_least("second_moment", 0),
)
def unexpected_bernstein(
    xp: Arithmetic, risk: Real, second_moment: Real, kl: Real, *, n: Real, delta: Real, b: Real = 1
) -> Real:
    """R <= r + min over g of m2 (-ln(1 - gb) - gb) / (g b^2) + (KL + ln(G / delta)) / (g n).

    For a loss of at most b, with no lower limit (Mhammedi et al. 2019, in the form of Wu and
    Seldin 2022). m2 is the posterior mean of the squared loss, and g runs over 2^-j / b for
    j = 1, ..., G = ceil(log2(sqrt(n / ln(1 / delta)) / 2)).

    >>> print(f"{unexpected_bernstein(0.1, 0.02, 20.0, n=10000, delta=0.05):.4f}")
    0.1126
    """
    size = xp.maximum(1, xp.ceil(xp.log(-n / xp.log(delta)) / xp.log(4.0)) - 1)
    nats = kl + xp.log(size) - xp.log(delta)

    def slack(j: Real) -> Real:
        gb = xp.exp(-xp.minimum(j, size) * xp.log(2.0))
        return second_moment * (-xp.log1p(-gb) - gb) / (gb * b) + nats * b / (gb * n)

    return risk + xp.least(slack, range(1, _LONGEST_GRID + 1))


@formula(
    LOSS_RANGE,
    rule("a <= mu <= b", lambda a, mu, b: (a <= mu) & (mu <= b)),
    # A millionth of the range allows for the rounding of b - mu and mu - a.
    rule(
        "0 <= risk_plus <= b - mu",
        lambda risk_plus, a, mu, b: (risk_plus >= 0) & (risk_plus <= b - mu + (b - a) / 1e6),
    ),
    rule(
        "0 <= risk_minus <= mu - a",
        lambda risk_minus, a, mu, b: (risk_minus >= 0) & (risk_minus <= mu - a + (b - a) / 1e6),
    ),
)
def split_kl(
    xp: Arithmetic,
    risk_plus: Real,
    risk_minus: Real,
    kl: Real,
    *,
    n: Real,
    delta: Real,
    mu: Real = 0.5,
    a: Real = 0,
    b: Real = 1,
) -> Real:
    """R <= mu + (b - mu) kl+(r+ / (b - mu), c) - (mu - a) kl-(r- / (mu - a), c).

    For a loss in [a, b] and a mu fixed in advance (Wu and Seldin 2022). r+ and r- are the Gibbs
    means of max(0, loss - mu) and max(0, mu - loss); c = (KL + ln(4 sqrt(n) / delta)) / n. An
    estimate of r- must be a lower bound.

    >>> print(f"{split_kl(0.02, 0.1, 20.0, n=1000, delta=0.05, mu=0, a=-1, b=1):.4f}")
    0.0281
    """
    c = complexity(xp, kl, n, delta / 2)

    def share(part: Real, width: Real) -> Real:
        ratio = part / xp.if_positive(width, width, 1)
        return xp.if_positive(ratio - 1, 1, ratio)

    above_mu = (b - mu) * xp.kl_inv_upper(share(risk_plus, b - mu), c)
    return mu + above_mu - (mu - a) * xp.kl_inv_lower(share(risk_minus, mu - a), c)

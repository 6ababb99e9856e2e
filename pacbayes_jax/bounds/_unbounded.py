"""Bounds for a loss with no range, from an assumption on its moment generating function."""

from pacbayes_jax.bounds._arithmetic import Arithmetic, Real
from pacbayes_jax.bounds._formula import formula
from pacbayes_jax.bounds._rules import above, at_least, count, rule


@formula(at_least("psi", 0))
def alquier(xp: Arithmetic, risk: Real, kl: Real, *, delta: Real, lam: Real, psi: Real) -> Real:
    """R <= r + (KL + ln(1 / delta) + psi) / lam, for any loss and a lam fixed in advance.

    Assumes psi >= ln E exp(lam (R(h) - r(h))), the mean being over h from the prior and over the
    data (Alquier, Ridgway and Chopin 2016).

    >>> print(f"{alquier(0.1, 20.0, delta=0.05, lam=400.0, psi=20.0):.4f}")
    0.2075
    """
    return risk + (kl - xp.log(delta) + psi) / lam


@formula(at_least("c", 0), rule("c * lam < n", lambda c, lam, n: c * lam < n))
def sub_gamma(
    xp: Arithmetic, risk: Real, kl: Real, *, n: Real, delta: Real, lam: Real, s2: Real, c: Real
) -> Real:
    """R <= r + (KL + ln(1 / delta)) / lam + lam s2 / (2 (n - c lam)), for a fixed lam.

    Assumes, for every predictor h and 0 < t < 1 / c, that ln E exp(t (R(h) - loss)) is at most
    t^2 s2 / (2 (1 - ct)). That it holds on average over the prior, as Germain et al. 2016
    assume, is not enough.

    >>> print(f"{sub_gamma(1.3, 20.0, n=1000, delta=0.05, lam=400.0, s2=0.3, c=0.1):.4f}")
    1.4200
    """
    return risk + (kl - xp.log(delta)) / lam + lam * s2 / (2 * (n - c * lam))


@formula()
def sub_gaussian(
    xp: Arithmetic, risk: Real, kl: Real, *, n: Real, delta: Real, lam: Real, s2: Real
) -> Real:
    """R <= r + (KL + ln(1 / delta)) / lam + lam s2 / (2n): `sub_gamma` with c = 0.

    A loss in [a, b] has s2 = (b - a)^2 / 4. For a loss that is never negative, any bound on
    every predictor's mean squared loss will do.

    >>> print(f"{sub_gaussian(0.1, 20.0, n=1000, delta=0.05, lam=400.0, s2=0.25):.4f}")
    0.2075
    """
    return risk + (kl - xp.log(delta)) / lam + lam * s2 / (2 * n)


@formula(
    count("d"),
    above("sigma_prior", 0),
    above("sigma_x", 0),
    at_least("sigma_noise", 0),
    at_least("w_norm", 0),
)
def blr_psi_upper(
    xp: Arithmetic,
    *,
    lam: Real,
    d: Real,
    sigma: Real,
    sigma_prior: Real,
    sigma_x: Real,
    sigma_noise: Real,
    w_norm: Real,
) -> Real:
    """A `psi` for `alquier` in Bayesian linear regression. Not a certificate.

    The loss is the negative log-likelihood at noise level sigma; the prior is
    N(0, sigma_prior^2 I); x ~ N(0, sigma_x^2 I) has d entries; y = w.x + N(0, sigma_noise^2),
    where w has the unknown norm `w_norm`. The result is infinite from
    lam = (sigma / (sigma_x sigma_prior))^2 on, however many rows there are.

    >>> model = dict(d=20, sigma=1.0, sigma_prior=0.1, sigma_x=1.0, sigma_noise=0.3, w_norm=0.5)
    >>> print(f"{blr_psi_upper(lam=10.0, **model):.4f}", blr_psi_upper(lam=200.0, **model))
    2.8925 inf
    """
    used = lam * (sigma_x * sigma_prior / sigma) ** 2
    safe = xp.if_positive(1 - used, used, 0 * used)
    noise = (sigma_x * w_norm) ** 2 / (1 - safe) + sigma_noise**2
    psi = lam * noise / (2 * sigma**2) - d * xp.log1p(-safe) / 2
    return xp.if_positive(1 - used, psi, float("inf"))

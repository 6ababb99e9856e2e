"""Divergences between any two Gaussians, in closed form."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from pacbayes_jax._checks import is_traced
from pacbayes_jax.bounds.internal import above
from pacbayes_jax.gaussians._families import Gaussian, check_pair


def _never_negative(divergence: Array) -> Array:
    # Rounding can leave -1e-8 near the prior, which every theorem would refuse.
    return divergence - jax.lax.stop_gradient(jnp.minimum(divergence, 0))


def kl(posterior: Gaussian, prior: Gaussian) -> Array:
    """Returns KL(posterior || prior), in nats, between Gaussians of any two families.

    >>> from pacbayes_jax import IsotropicGaussian
    >>> print(kl(IsotropicGaussian(jnp.ones(4), 1.0), IsotropicGaussian(jnp.zeros(4), 1.0)))
    2.0
    """
    check_pair(posterior, prior)
    return _never_negative(posterior._kl(prior))


def renyi(posterior: Gaussian, prior: Gaussian, *, alpha: ArrayLike) -> Array:
    """Returns the Renyi divergence D_alpha(posterior || prior), for alpha > 0. At 1 it is the KL.

    Above 1 it is +inf, with a zero gradient, once the posterior's variance in any direction
    reaches alpha / (alpha - 1) times the prior's.
    """
    check_pair(posterior, prior)
    valid = _check_order("renyi", "alpha", alpha, 0)
    return jnp.where(valid, _never_negative(posterior._renyi(prior, alpha)), jnp.nan)


def f_divergence(posterior: Gaussian, prior: Gaussian, *, p: ArrayLike) -> Array:
    """Returns the f-divergence of f(x) = x^p - 1, for p > 1: exp((p - 1) D_p) - 1.

    It is the one in the bound for hostile data (Alquier and Guedj 2018).
    """
    valid = _check_order("f_divergence", "p", p, 1)
    divergence = renyi(posterior, prior, alpha=p)
    diverges = jnp.isinf(divergence)
    exponent = (jnp.asarray(p, divergence.dtype) - 1) * jnp.where(diverges, 0, divergence)
    return jnp.where(valid, jnp.where(diverges, jnp.inf, jnp.expm1(exponent)), jnp.nan)


def chi_square(posterior: Gaussian, prior: Gaussian) -> Array:
    """Returns exp(D_2) - 1. It is +inf once a variance reaches twice the prior's."""
    return f_divergence(posterior, prior, p=2)


def _check_order(owner: str, name: str, order: ArrayLike, low: float) -> Array:
    rule = above(name, low)
    if not is_traced(order):
        rule.check(owner, {name: order})
    return rule.holds(order)

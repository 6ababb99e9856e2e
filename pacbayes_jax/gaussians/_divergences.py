"""Divergences between any two Gaussians, in closed form."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

from pacbayes_jax._checks import is_traced
from pacbayes_jax.bounds._rules import above
from pacbayes_jax.gaussians._families import Gaussian, check_pair
from pacbayes_jax.gaussians._layout import Blocks


def _whitened(posterior: Gaussian, prior: Gaussian) -> Blocks:
    """The posterior, in the coordinates where the prior is N(0, I)."""
    check_pair(posterior, prior)
    ours, theirs = posterior._blocks(), prior._blocks()
    shift, log_ratio = ours.mean - theirs.mean, ours.log_scale - theirs.log_scale
    if theirs.lower is None:
        inverse = jnp.exp(-theirs.log_scale)
        lower = None if ours.lower is None else ours.lower * inverse[:, :, None]
        return Blocks(shift * inverse, log_ratio, lower)
    both = jnp.concatenate([shift[:, :, None], ours.factor()], axis=-1)
    solved = solve_triangular(theirs.factor(), both, lower=True)
    return Blocks(solved[:, :, 0], log_ratio, jnp.tril(solved[:, :, 1:], -1))


def _never_negative(divergence: Array) -> Array:
    # Rounding can leave -1e-8 near the prior, which every theorem would refuse.
    return divergence - jax.lax.stop_gradient(jnp.minimum(divergence, 0))


def _kl(white: Blocks) -> Array:
    total = jnp.sum(jnp.expm1(2 * white.log_scale) / 2 - white.log_scale + white.mean**2 / 2)
    return total if white.lower is None else total + jnp.sum(white.lower**2) / 2


def kl(posterior: Gaussian, prior: Gaussian) -> Array:
    """KL(posterior || prior), in nats, between Gaussians of any two families.

    >>> from pacbayes_jax import IsotropicGaussian
    >>> print(kl(IsotropicGaussian(jnp.ones(4), 1.0), IsotropicGaussian(jnp.zeros(4), 1.0)))
    2.0
    """
    return _never_negative(_kl(_whitened(posterior, prior)))


def renyi(posterior: Gaussian, prior: Gaussian, *, alpha: ArrayLike) -> Array:
    """The Renyi divergence D_alpha(posterior || prior), for alpha > 0. At 1 it is the KL.

    Above 1 it is +inf, with a zero gradient, once the posterior's variance in any direction
    reaches alpha / (alpha - 1) times the prior's.
    """
    white = _whitened(posterior, prior)
    valid = _check_order("renyi", "alpha", alpha, 0)
    alpha = jnp.asarray(alpha, white.mean.dtype)
    excess = jnp.where(alpha == 1, -0.5, alpha - 1)
    mixture = _diagonal_mixture if white.lower is None else _full_mixture
    diverges, log_det, distance = mixture(white, excess)
    value = (1 + excess) / 2 * distance - log_det / (2 * excess) - white.log_scale.sum()
    value = jnp.where(alpha == 1, _kl(white), value)
    value = jnp.where(diverges & ~jnp.isnan(_kl(white)), jnp.inf, _never_negative(value))
    return jnp.where(valid, value, jnp.nan)


def f_divergence(posterior: Gaussian, prior: Gaussian, *, p: ArrayLike) -> Array:
    """The f-divergence of f(x) = x^p - 1, for p > 1: exp((p - 1) D_p) - 1.

    It is the one in the bound for hostile data (Alquier and Guedj 2018).
    """
    valid = _check_order("f_divergence", "p", p, 1)
    divergence = renyi(posterior, prior, alpha=p)
    diverges = jnp.isinf(divergence)
    exponent = (jnp.asarray(p, divergence.dtype) - 1) * jnp.where(diverges, 0, divergence)
    return jnp.where(valid, jnp.where(diverges, jnp.inf, jnp.expm1(exponent)), jnp.nan)


def chi_square(posterior: Gaussian, prior: Gaussian) -> Array:
    """exp(D_2) - 1. It is +inf once a variance reaches twice the prior's."""
    return f_divergence(posterior, prior, p=2)


def _check_order(owner: str, name: str, order: ArrayLike, low: float) -> Array:
    rule = above(name, low)
    if not is_traced(order):
        rule.check(owner, {name: order})
    return rule.holds(order)


# Each describes S = I - excess (covariance - I): whether it fails to be positive definite, ln det S
# and mean' S^-1 mean. Where it fails, I stands in, so that no NaN reaches a gradient.


def _diagonal_mixture(white: Blocks, excess: Array) -> tuple[Array, Array, Array]:
    change = -excess * jnp.expm1(2 * white.log_scale)
    diverges = jnp.any(change <= -1)
    change = jnp.where(diverges, 0, change)
    return diverges, jnp.log1p(change).sum(), jnp.sum(white.mean**2 / (1 + change))


def _full_mixture(white: Blocks, excess: Array) -> tuple[Array, Array, Array]:
    factor = white.factor()
    eye = jnp.eye(factor.shape[-1], dtype=factor.dtype)[None]
    mixture = eye - excess * (jnp.matmul(factor, factor.mT, precision="highest") - eye)
    diverges = ~jnp.isfinite(jnp.linalg.cholesky(jax.lax.stop_gradient(mixture))).all()
    root = jnp.linalg.cholesky(jnp.where(diverges, eye, mixture))
    solved = solve_triangular(root, white.mean[:, :, None], lower=True)
    return diverges, 2 * jnp.log(jnp.diagonal(root, axis1=1, axis2=2)).sum(), jnp.sum(solved**2)

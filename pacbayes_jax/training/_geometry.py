"""Steps in the Fisher metric of a Gaussian, which is blind to the scale of the columns."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from pacbayes_jax.gaussians import FullGaussian, Gaussian, IsotropicGaussian, _layout

# A GPU or a TPU may round the products with the rows, but not these: they update a factor.
_PRECISION = "highest"


def inverse_fisher(posterior: Gaussian) -> Gaussian:
    """For independent weights, the inverse metric is diagonal: here it is, leaf by leaf."""
    if isinstance(posterior, IsotropicGaussian):
        classes, d = _layout.block_shape(posterior.mean)
        variance = jax.tree.map(lambda leaf: jnp.full_like(leaf, posterior.std**2), posterior.mean)
        return posterior._of(variance, jnp.full_like(posterior.log_std, 1 / (2 * classes * d)))
    variance = jax.tree.map(jnp.square, posterior.std)
    return posterior._of(variance, jax.tree.map(lambda leaf: jnp.full_like(leaf, 0.5), variance))


def whitened_gradient(posterior: FullGaussian, gradient: FullGaussian) -> tuple[Array, Array]:
    """The gradient where the posterior is N(0, I): in the mean, and twice that in the covariance.

    Working there keeps float32 accurate on unscaled columns, where X'X would not be.
    """
    factor = posterior.scale_tril
    diagonal = gradient.log_diagonal * jnp.exp(-posterior.log_diagonal)
    by_factor = jnp.tril(gradient.lower, -1) + _diagonal_matrix(diagonal)
    # The product is symmetric, and its lower half needs only the lower half of `by_factor`.
    half = jnp.matmul(factor.mT, by_factor, precision=_PRECISION)
    by_covariance = jnp.tril(half) + jnp.tril(half, -1).mT
    by_mean = _apply(factor.mT, _layout.flatten(gradient.mean))
    # A factor that K classes share has K times the Fisher information.
    return by_mean, by_covariance / (len(by_mean) if factor.ndim == 2 else 1)


def natural_step(
    posterior: FullGaussian, by_mean: Array, by_covariance: Array, rate: Array
) -> tuple[FullGaussian, Array]:
    """Moves the precision, then the mean, along a whitened gradient.

    Halves the rate until the precision keeps at least half its size in every direction, and
    returns the rate that it used.
    """
    eye = _diagonal_matrix(jnp.ones_like(posterior.log_diagonal))

    def too_far(rate: Array) -> Array:
        failed = jnp.isnan(jnp.linalg.cholesky(eye / 2 + rate * by_covariance)).any()
        return failed & (rate > 1e-30)

    rate = jax.lax.while_loop(too_far, lambda rate: rate / 2, rate)
    # Factoring the reversed matrix gives precision = U U' with U upper, so L U'^-1 stays lower.
    upper = jnp.flip(jnp.linalg.cholesky(jnp.flip(eye + rate * by_covariance, (-2, -1))), (-2, -1))
    factor = solve_triangular(upper, posterior.scale_tril.mT).mT
    shift = _apply(
        factor, jnp.vectorize(solve_triangular, signature="(d,d),(d)->(d)")(upper, by_mean)
    )
    mean = _layout.unflatten(_layout.flatten(posterior.mean) - rate * shift, posterior.mean)
    log_diagonal = posterior.log_diagonal - jnp.log(jnp.diagonal(upper, axis1=-2, axis2=-1))
    return posterior._of(mean, log_diagonal, jnp.tril(factor, -1)), rate


def _apply(matrix: Array, vectors: Array) -> Array:
    return jnp.einsum("...ij,...j->...i", matrix, vectors, precision=_PRECISION)


def _diagonal_matrix(diagonal: Array) -> Array:
    return jnp.vectorize(jnp.diag, signature="(d)->(d,d)")(diagonal)

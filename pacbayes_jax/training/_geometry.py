"""Steps in the Fisher metric of a Gaussian, which is blind to the scale of the columns."""

import jax
import jax.numpy as jnp
from jax import Array

from pacbayes_jax import kernel
from pacbayes_jax.gaussians import FullGaussian, Gaussian, IsotropicGaussian, _layout

# A GPU or a TPU may round the products with the rows, but not these: they update a factor.
_PRECISION = "highest"
# The kernel factorises on one thread. For more weights than this, LAPACK's threads gain more than
# they cost, although they go on spinning beside the next pass over the rows.
_MOST_NATIVE = 2048


def inverse_fisher(posterior: Gaussian) -> Gaussian:
    """For independent weights, the inverse metric is diagonal: here it is, leaf by leaf."""
    if isinstance(posterior, IsotropicGaussian):
        classes, d = _layout.block_shape(posterior.mean)
        variance = jax.tree.map(lambda leaf: jnp.full_like(leaf, posterior.std**2), posterior.mean)
        return posterior._of(variance, jnp.full_like(posterior.log_std, 1 / (2 * classes * d)))
    variance = jax.tree.map(jnp.square, posterior.std)
    return posterior._of(variance, jax.tree.map(lambda leaf: jnp.full_like(leaf, 0.5), variance))


def step_length(posterior: FullGaussian, gradient: FullGaussian) -> Array:
    """About how many standard deviations a natural step at a rate of 1 moves the mean."""
    return jnp.linalg.norm(_whitened(_layout.flatten(gradient.mean), _factors(posterior)))


def natural_step(
    posterior: FullGaussian, gradient: FullGaussian, rate: Array
) -> tuple[FullGaussian, Array]:
    """Moves the precision, then the mean, along the natural gradient.

    Halves the rate until the precision keeps at least half its size in every direction, and
    returns the rate that it used.
    """
    factors, by_mean = _factors(posterior), _layout.flatten(gradient.mean)
    rate = jnp.asarray(rate, factors.dtype)  # wider rows may have widened it
    diagonal = gradient.log_diagonal * jnp.exp(-posterior.log_diagonal)
    slopes = jnp.tril(gradient.lower, -1) + _diagonal_matrix(diagonal)
    # A factor that K classes share has K times the Fisher information.
    slopes = slopes.reshape(factors.shape) * (len(factors) / len(by_mean))
    is_native = kernel.accepts(factors, factors, rate) and factors.shape[-1] <= _MOST_NATIVE
    native = kernel.step_factors if is_native else None
    moved, rate = kernel.dispatch(_step_factors, native, factors, slopes, rate)
    shift = jnp.einsum("...ij,...j->...i", moved, _whitened(by_mean, moved), precision=_PRECISION)
    mean = _layout.unflatten(_layout.flatten(posterior.mean) - rate * shift, posterior.mean)
    moved = moved.reshape(posterior.lower.shape)
    log_diagonal = jnp.log(jnp.diagonal(moved, axis1=-2, axis2=-1))
    return posterior._of(mean, log_diagonal, jnp.tril(moved, -1)), rate


def _step_factors(
    setting: kernel.Setting, factors: Array, slopes: Array, rate: Array
) -> tuple[Array, Array]:
    """The plain twin of `kernel.step_factors`.

    It works where the posterior is N(0, I). That keeps float32 accurate on unscaled columns, where
    X'X would not be.
    """
    # Twice the gradient in the covariance. It is symmetric, and its lower half needs only the
    # lower half of the slopes.
    half = jnp.matmul(factors.mT, slopes, precision=_PRECISION)
    whitened = jnp.tril(half) + jnp.tril(half, -1).mT
    eye = jnp.eye(factors.shape[-1], dtype=factors.dtype)[None]

    def root(matrix: Array) -> Array:
        return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)

    def too_far(rate: Array) -> Array:
        return jnp.isnan(root(eye / 2 + rate * whitened)).any() & (rate > 1e-30)

    rate = jax.lax.while_loop(too_far, lambda rate: rate / 2, rate)
    # Factoring the reversed matrix gives precision = U U' with U upper, so L U'^-1 stays lower.
    upper = jnp.flip(root(jnp.flip(eye + rate * whitened, (-2, -1))), (-2, -1))
    return jax.lax.linalg.triangular_solve(upper, factors, transpose_a=True), rate


def _factors(posterior: FullGaussian) -> Array:
    """Of shape (K, d, d), or (1, d, d) if there is only one."""
    return posterior.scale_tril.reshape(-1, *posterior.lower.shape[-2:])


def _whitened(by_mean: Array, factors: Array) -> Array:
    return jnp.einsum("...i,...ij->...j", by_mean, factors, precision=_PRECISION)


def _diagonal_matrix(diagonal: Array) -> Array:
    return jnp.vectorize(jnp.diag, signature="(d)->(d,d)")(diagonal)

"""The family with a full covariance, and its natural-gradient step."""

import dataclasses
from collections.abc import Iterable
from types import ModuleType
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pacbayes_jax import kernel
from pacbayes_jax._checks import Floats, InputError, is_traced
from pacbayes_jax.gaussians import _layout
from pacbayes_jax.gaussians._blocks import Blocks, Weights
from pacbayes_jax.gaussians._families import (
    MOST_DENSE,
    Gaussian,
    as_floats,
    as_mean,
    dtype_of,
    log_of,
)
from pacbayes_jax.gaussians.diagonal import DiagonalGaussian, IsotropicGaussian

# A GPU or a TPU may round the products with the rows, but not these: they update a factor.
_PRECISION = "highest"
# The kernel factorises on one thread. For more weights than this, LAPACK's threads gain more than
# they cost, although they go on spinning beside the next pass over the rows.
_MOST_NATIVE = 2048


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class FullGaussian(Gaussian):
    """N(mean, L L'), with L = `scale_tril`.

    Args:
        mean: Any pytree of floats, d in all. One (d, K) array stands for K independent classes.
        scale_tril: A lower-triangular (d, d) factor with a positive diagonal. Classes share it,
            unless its shape is (K, d, d).
    """

    log_diagonal: Array
    lower: Array  # only the entries below the diagonal count
    _NAME = "full"
    _TAKES_NATURAL_STEPS = True

    def __init__(self, mean: Any, scale_tril: ArrayLike) -> None:
        mean = as_mean(mean)
        _check_size(_layout.block_shape(mean)[1])
        factor = as_floats("scale_tril", scale_tril, dtype_of(mean))
        if factor.shape not in _factor_shapes(mean):
            raise InputError(
                f"scale_tril must have the shape {' or '.join(map(str, _factor_shapes(mean)))} "
                f"for a mean of shape {_layout.describe(mean)}, got {factor.shape}."
            )
        if not is_traced(factor) and np.triu(factor, 1).any():
            raise InputError(
                "scale_tril has entries above its diagonal. For a covariance matrix, pass "
                "jnp.linalg.cholesky(covariance)."
            )
        diagonal = jnp.diagonal(factor, axis1=-2, axis2=-1)
        log_diagonal = log_of("The diagonal of scale_tril", diagonal, factor.dtype)
        self._set(mean, log_diagonal, jnp.tril(factor, -1))

    @classmethod
    def from_diagonal(cls, gaussian: IsotropicGaussian | DiagonalGaussian) -> Self:
        """Returns the very same distribution, free to gain correlations in training."""
        if not isinstance(gaussian, IsotropicGaussian | DiagonalGaussian):
            raise InputError(
                "from_diagonal takes an IsotropicGaussian or a DiagonalGaussian, "
                f"got {type(gaussian).__name__}."
            )
        _check_size(_layout.block_shape(gaussian.mean)[1])
        log_scale = gaussian._blocks().log_scale
        if not _layout.is_per_class(gaussian.mean):
            log_scale = log_scale[0]
        lower = jnp.zeros((*log_scale.shape, log_scale.shape[-1]), log_scale.dtype)
        return cls._of(gaussian.mean, log_scale, lower)

    @property
    def scale_tril(self) -> Array:
        """The Cholesky factor of the covariance."""
        lower = self._blocks().lower.reshape(self.lower.shape)
        # Multiplying by the identity instead would make the gradient a slow sum of products.
        on_diagonal = jnp.broadcast_to(jnp.eye(lower.shape[-1], dtype=bool), lower.shape)
        return jnp.where(on_diagonal, jnp.exp(self.log_diagonal)[..., None], lower)

    @property
    def std(self) -> Any:
        return _layout.unflatten(jnp.linalg.norm(self._blocks().factor(), axis=-1), self.mean)

    def _blocks(self, xp: ModuleType = jnp) -> Blocks:
        shape = np.shape(self.lower)
        self._require(
            shape in _factor_shapes(self.mean) and np.shape(self.log_diagonal) == shape[:-1]
        )
        mean = _layout.flatten(self.mean, xp)
        lower = xp.tril(self.lower, -1).reshape(-1, *shape[-2:])
        return Blocks(mean, xp.broadcast_to(self.log_diagonal, mean.shape), lower)

    def _factors(self) -> Array:
        """Returns the factors, of shape (K, d, d), or (1, d, d) if there is only one."""
        return self.scale_tril.reshape(-1, *self.lower.shape[-2:])

    def _score_weights(self) -> Weights:
        return Weights(self._blocks().mean, self._factors())

    def _step_length(self, gradient: Self) -> Array:
        return jnp.linalg.norm(_whitened(_layout.flatten(gradient.mean), self._factors()))

    def _natural_step(self, gradient: Self, rate: Array) -> tuple[Self, Array]:
        """Moves the precision, and then the mean.

        It halves the rate until the precision keeps at least half its size in every direction.
        """
        factors, by_mean = self._factors(), _layout.flatten(gradient.mean)
        rate = jnp.asarray(rate, factors.dtype)  # wider rows may have widened it
        diagonal = gradient.log_diagonal * jnp.exp(-self.log_diagonal)
        slopes = jnp.tril(gradient.lower, -1) + _diagonal_matrix(diagonal)
        # A factor that K classes share has K times the Fisher information.
        slopes = slopes.reshape(factors.shape) * (len(factors) / len(by_mean))
        is_native = kernel.accepts(factors, factors, rate) and factors.shape[-1] <= _MOST_NATIVE
        native = kernel.step_factors if is_native else None
        moved, rate = kernel.dispatch(_step_factors, native, factors, slopes, rate)
        shift = jnp.einsum(
            "...ij,...j->...i", moved, _whitened(by_mean, moved), precision=_PRECISION
        )
        mean = _layout.unflatten(_layout.flatten(self.mean) - rate * shift, self.mean)
        moved = moved.reshape(self.lower.shape)
        log_diagonal = jnp.log(jnp.diagonal(moved, axis1=-2, axis2=-1))
        return self._of(mean, log_diagonal, jnp.tril(moved, -1)), rate

    @classmethod
    def _starting_at(cls, gaussian: Any) -> Self:
        if not gaussian._HAS_ONE_STD:
            return cls.from_diagonal(gaussian)
        # Classes share one factor: for ten, that is a tenth of the work and nearly as tight.
        return cls(gaussian.mean, gaussian.std * jnp.eye(len(gaussian.mean)))

    @classmethod
    def _approximating(cls, mean: Floats, factor: Floats, root_precisions: Floats) -> Self:
        return cls(mean, factor)

    def _trimmed(self, d: int) -> Self:
        mean, log_diagonal, lower = map(np.asarray, (self.mean, self.log_diagonal, self.lower))
        return self._of(*map(np.array, (mean[:d], log_diagonal[..., :d], lower[..., :d, :d])))

    def _narrowed(self, factors: Floats) -> Self:
        shifts = np.broadcast_to(np.log(factors), self.log_diagonal.shape)
        log_diagonal = np.asarray(self.log_diagonal) + shifts
        lower = np.asarray(self.lower) * np.exp(shifts)[..., None]
        return self._of(self.mean, *(x.astype(self.mean.dtype) for x in (log_diagonal, lower)))


def _check_size(d: int) -> None:
    if d > MOST_DENSE:
        raise InputError(
            f"A full covariance over {d:,} weights takes {4 * d * d / 1e9:,.0f} GB a copy, and the "
            f"limit is {MOST_DENSE:,} weights. Use a DiagonalGaussian or a LowRankGaussian."
        )


def _factor_shapes(mean: Any) -> Iterable[tuple[int, ...]]:
    classes, d = _layout.block_shape(mean)
    return [(d, d), (classes, d, d)] if _layout.is_per_class(mean) else [(d, d)]


def _step_factors(
    setting: kernel.Setting, factors: Array, slopes: Array, rate: Array
) -> tuple[Array, Array]:
    """Returns what `kernel.step_factors` does, in plain JAX.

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


def _whitened(by_mean: Array, factors: Array) -> Array:
    return jnp.einsum("...i,...ij->...j", by_mean, factors, precision=_PRECISION)


def _diagonal_matrix(diagonal: Array) -> Array:
    return jnp.vectorize(jnp.diag, signature="(d)->(d,d)")(diagonal)

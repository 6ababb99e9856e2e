"""The two families whose weights are independent."""

import dataclasses
from types import ModuleType
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.gaussians import _layout
from pacbayes_jax.gaussians._blocks import Blocks
from pacbayes_jax.gaussians._families import Gaussian, as_mean, dtype_of, log_of


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class IsotropicGaussian(Gaussian):
    """N(mean, std^2 I), with one std for all weights. It stays so in training.

    Args:
        mean: Any pytree of floats.
        std: One positive number.
    """

    log_std: Array
    _NAME = "isotropic"
    _HAS_ONE_STD = True

    def __init__(self, mean: Any, std: ArrayLike) -> None:
        mean = as_mean(mean)
        log_std = log_of("std", std, dtype_of(mean))
        if log_std.ndim:
            raise InputError(
                f"std must be one number, got the shape {log_std.shape}. "
                "Use DiagonalGaussian for one per weight."
            )
        self._set(mean, log_std)

    @property
    def std(self) -> Array:
        return jnp.exp(self.log_std)

    def _blocks(self, xp: ModuleType = jnp) -> Blocks:
        self._require(np.ndim(self.log_std) == 0)
        mean = _layout.flatten(self.mean, xp)
        return Blocks(mean, xp.broadcast_to(self.log_std, mean.shape), None)

    def _log_stds(self) -> Any:
        return jax.tree.map(lambda leaf: jnp.full_like(leaf, self.log_std), self.mean)

    def _inverse_fisher(self) -> Self:
        classes, d = _layout.block_shape(self.mean)
        variance = jax.tree.map(lambda leaf: jnp.full_like(leaf, self.std**2), self.mean)
        return self._of(variance, jnp.full_like(self.log_std, 1 / (2 * classes * d)))

    @classmethod
    def _starting_at(cls, gaussian: Gaussian) -> Gaussian:
        return gaussian

    @classmethod
    def _approximating(cls, mean: Floats, factor: Floats, root_precisions: Floats) -> Self:
        return cls(mean, np.mean(root_precisions**2) ** -0.5)


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class DiagonalGaussian(Gaussian):
    """Independent weights, each with its own mean and std.

    Args:
        mean: Any pytree of floats.
        std: Positive numbers that broadcast to `mean`: one number, or a prefix of its tree.

    >>> DiagonalGaussian(mean={"w": jnp.zeros(2)}, std=1.0).std
    {'w': Array([1., 1.], dtype=float32)}
    """

    log_std: Any
    _NAME = "diagonal"

    def __init__(self, mean: Any, std: Any) -> None:
        mean = as_mean(mean)

        def spread(part: Any, means: Any) -> Any:
            return jax.tree.map(
                lambda leaf: jnp.broadcast_to(log_of("std", part, leaf.dtype), leaf.shape), means
            )

        try:
            whole = isinstance(mean, Array)
            log_std = spread(std, mean) if whole else jax.tree.map(spread, std, mean)
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(
                f"std, of shape {_layout.describe(std)}, does not broadcast to the mean, of shape "
                f"{_layout.describe(mean)}. Pass one number, or one for each weight."
            ) from None
        self._set(mean, log_std)

    @property
    def std(self) -> Any:
        return jax.tree.map(jnp.exp, self.log_std)

    def _blocks(self, xp: ModuleType = jnp) -> Blocks:
        self._require(_layout.shapes(self.log_std) == _layout.shapes(self.mean))
        return Blocks(_layout.flatten(self.mean, xp), _layout.flatten(self.log_std, xp), None)

    def _log_stds(self) -> Any:
        return self.log_std

    def _inverse_fisher(self) -> Self:
        variance = jax.tree.map(jnp.square, self.std)
        return self._of(variance, jax.tree.map(lambda leaf: jnp.full_like(leaf, 0.5), variance))

    @classmethod
    def _starting_at(cls, gaussian: Gaussian) -> Self:
        return cls(gaussian.mean, gaussian.std)

    @classmethod
    def _approximating(cls, mean: Floats, factor: Floats, root_precisions: Floats) -> Self:
        return cls(mean, 1 / root_precisions)

    def _narrowed(self, factors: Floats) -> Self:
        log_std = (np.asarray(self.log_std).T + np.log(factors)).T
        return self._of(self.mean, log_std.astype(self.mean.dtype))

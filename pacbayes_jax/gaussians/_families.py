"""The three families of Gaussians.

Their leaves are unconstrained, so any gradient step leaves them valid. The leaves define the
distribution: `std` and `scale_tril` are read back from them, to rounding.
"""

import abc
import dataclasses
from collections.abc import Iterable
from types import ModuleType
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pacbayes_jax._checks import InputError, as_numbers, check_finite, is_traced
from pacbayes_jax.gaussians import _layout
from pacbayes_jax.gaussians._layout import Blocks

MOST_FULL_WEIGHTS = 16_384
_RESCALE = "Rescale the weights, or work in float64 under jax.enable_x64."


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class Gaussian(abc.ABC):
    """A Gaussian over a pytree of weights. It is never batched: use vmap."""

    _NAME: ClassVar[str]

    mean: Any

    def __init_subclass__(cls) -> None:
        # Not register_dataclass: that calls the constructor, which would take logs again.
        def flatten(self: Gaussian) -> tuple[list[tuple[Any, Any]], None]:
            names = [field.name for field in dataclasses.fields(self)]
            return [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in names], None

        jax.tree_util.register_pytree_with_keys(cls, flatten, lambda _, parts: cls._of(*parts))

    @property
    @abc.abstractmethod
    def std(self) -> Any:
        """The standard deviation of each weight."""

    def sample(self, key: Array) -> Any:
        """One draw, shaped like the mean. A Gibbs risk is that of a fresh draw for each row."""
        check_not_narrowed(self)
        blocks = self._blocks()
        noise = jax.random.normal(key, blocks.mean.shape, blocks.mean.dtype)
        return _layout.unflatten(blocks.at(noise), self.mean)

    @abc.abstractmethod
    def _blocks(self, xp: ModuleType = jnp) -> Blocks:
        """The flat view. It checks the shapes, which vmap or tree.map may have changed."""

    @classmethod
    def _of(cls, *parts: Any) -> Self:
        self = object.__new__(cls)
        self._set(*parts)
        return self

    def _set(self, *parts: Any) -> None:
        for field, part in zip(dataclasses.fields(self), parts, strict=True):
            object.__setattr__(self, field.name, part)

    def _require(self, consistent: bool) -> None:
        if not consistent:
            raise InputError(
                f"The leaves of {_layout.describe(self)} do not fit together. If this is a batch "
                "from vmap, take one with jax.tree.map(lambda leaf: leaf[i], batch)."
            )


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class IsotropicGaussian(Gaussian):
    """N(mean, std^2 I), with one std for all weights. It stays so in training.

    Args:
        mean: Any pytree of floats.
        std: One positive number.
    """

    _NAME = "isotropic"

    log_std: Array

    def __init__(self, mean: Any, std: ArrayLike) -> None:
        mean = _as_mean(mean)
        log_std = _log_of("std", std, _dtype(mean))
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


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class DiagonalGaussian(Gaussian):
    """Independent weights, each with its own mean and std.

    Args:
        mean: Any pytree of floats.
        std: Positive numbers that broadcast to `mean`: one number, or a prefix of its tree.

    >>> DiagonalGaussian(mean={"w": jnp.zeros(2)}, std=1.0).std
    {'w': Array([1., 1.], dtype=float32)}
    """

    _NAME = "diagonal"

    log_std: Any

    def __init__(self, mean: Any, std: Any) -> None:
        mean = _as_mean(mean)

        def spread(part: Any, means: Any) -> Any:
            return jax.tree.map(
                lambda leaf: jnp.broadcast_to(_log_of("std", part, leaf.dtype), leaf.shape), means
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


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class FullGaussian(Gaussian):
    """N(mean, L L'), with L = `scale_tril`.

    Args:
        mean: Any pytree of floats, d in all. One (d, K) array stands for K independent classes.
        scale_tril: A lower-triangular (d, d) factor with a positive diagonal. Classes share it,
            unless its shape is (K, d, d).
    """

    _NAME = "full"

    log_diagonal: Array
    lower: Array  # only the entries below the diagonal count

    def __init__(self, mean: Any, scale_tril: ArrayLike) -> None:
        mean = _as_mean(mean)
        check_full_size(_layout.block_shape(mean)[1])
        factor = _as_floats("scale_tril", scale_tril, _dtype(mean))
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
        log_diagonal = _log_of("The diagonal of scale_tril", diagonal, factor.dtype)
        self._set(mean, log_diagonal, jnp.tril(factor, -1))

    @classmethod
    def from_diagonal(cls, gaussian: IsotropicGaussian | DiagonalGaussian) -> Self:
        """The very same distribution, free to gain correlations in training."""
        if not isinstance(gaussian, IsotropicGaussian | DiagonalGaussian):
            raise InputError(
                "from_diagonal takes an IsotropicGaussian or a DiagonalGaussian, "
                f"got {type(gaussian).__name__}."
            )
        check_full_size(_layout.block_shape(gaussian.mean)[1])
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


def check_full_size(d: int) -> None:
    if d > MOST_FULL_WEIGHTS:
        raise InputError(
            f"A full covariance over {d:,} weights takes {4 * d * d / 1e9:,.0f} GB a copy, and the "
            f"limit is {MOST_FULL_WEIGHTS:,} weights. Use a DiagonalGaussian."
        )


def check_gaussian(name: str, value: Any) -> None:
    if not isinstance(value, Gaussian):
        raise InputError(
            f"{name} must be an IsotropicGaussian, a DiagonalGaussian or a FullGaussian, "
            f"got {type(value).__name__}."
        )


def check_not_narrowed(gaussian: Gaussian) -> None:
    """The proof reads float64 leaves exactly, but without x64 JAX would draw from rounded ones."""
    for leaf in jax.tree.leaves(gaussian):
        if jax.dtypes.canonicalize_dtype(leaf.dtype) != leaf.dtype:
            raise InputError(
                f"The Gaussian has {leaf.dtype} leaves, which JAX would round here. Make this "
                "call under jax.enable_x64(True), as when the Gaussian was built."
            )


def check_pair(posterior: Gaussian, prior: Gaussian) -> None:
    """Checks that both are Gaussians over the same weights."""
    check_gaussian("posterior", posterior)
    check_gaussian("prior", prior)
    if _layout.shapes(posterior.mean) != _layout.shapes(prior.mean):
        raise InputError(
            f"The posterior's mean has the shape {_layout.describe(posterior.mean)} and the "
            f"prior's {_layout.describe(prior.mean)}. Build both over the same weights; from a "
            "batch, take one with jax.tree.map(lambda leaf: leaf[i], batch)."
        )


def _factor_shapes(mean: Any) -> Iterable[tuple[int, ...]]:
    classes, d = _layout.block_shape(mean)
    return [(d, d), (classes, d, d)] if _layout.is_per_class(mean) else [(d, d)]


def _dtype(mean: Any) -> Any:
    return jnp.result_type(*jax.tree.leaves(mean))


def _as_mean(mean: Any) -> Any:
    mean = jax.tree.map(lambda leaf: _as_floats("mean", leaf), mean)
    if not _layout.block_shape(mean)[0] * _layout.block_shape(mean)[1]:
        raise InputError("mean is empty. Pass at least one weight.")
    return mean


def _as_floats(name: str, value: Any, dtype: Any = None) -> Array:
    if is_traced(value):
        value = jnp.asarray(value)
    elif not isinstance(value, Array):
        value = as_numbers(name, value)
    # An explicit dtype drops weak typing, which would make a loop's carry change type.
    dtype = jnp.result_type(value, float) if dtype is None else dtype
    if not is_traced(value):
        numbers = as_numbers(name, value)
        check_finite(name, numbers)
        largest = float(np.abs(numbers).max(initial=0))
        if largest > float(jnp.finfo(dtype).max):
            raise InputError(f"{name} reaches {largest}, too large for {dtype}. {_RESCALE}")
    return jnp.asarray(value, dtype)


def _log_of(name: str, value: Any, dtype: Any) -> Array:
    array = _as_floats(name, value, dtype)
    if not is_traced(value):
        least = float(as_numbers(name, value).astype(np.float64).min(initial=np.inf))
        if least <= 0:
            raise InputError(f"{name} must be positive, got {least}.")
        if least < float(jnp.finfo(dtype).tiny):
            raise InputError(f"{name} falls to {least}, too small for {dtype}. {_RESCALE}")
    return jnp.log(array)

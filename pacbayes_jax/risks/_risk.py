"""What training and certifying need from every risk."""

import abc
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pacbayes_jax._checks import InputError, as_numbers, check_finite, explaining_memory, is_traced
from pacbayes_jax.gaussians import Gaussian, check_gaussian

Convex = Array | None
"""Whether to follow the convex surrogate. It is None outside the default optimisers."""


class Risk(abc.ABC):
    """A model with a loss. Build one with a function of `pb.risks`; do not subclass it."""

    def __call__(
        self, posterior: Gaussian, X: ArrayLike, y: ArrayLike, *, key: Array | None = None
    ) -> Array:
        """Returns the posterior's Gibbs risk, averaged over the rows. It is differentiable.

        An exact risk ignores `key`. Bad values in X or y raise where they can be read, and give
        NaN under a transformation.
        """
        surrogate, risk = self._measure(posterior, X, y, key)
        return jax.lax.stop_gradient(risk) + (surrogate - jax.lax.stop_gradient(surrogate))

    @explaining_memory()
    def _measure(
        self, posterior: Gaussian, X: Any, y: Any, key: Array | None
    ) -> tuple[Array, Array]:
        """Returns the surrogate that training minimises, and the risk. They are often the same."""
        self._check_key(key)
        X, y = self._checked(posterior, X, y, scan_features=False)
        surrogate, risk = _compiled_means(self, posterior, X, y, key)
        # A pass over X would cost a third of the risk itself, so only a NaN prompts one.
        if not is_traced(surrogate) and np.isnan(surrogate):
            self._checked(posterior, X, y)
            self._explain_nan(posterior, X, y, key)
        return surrogate, risk

    def _check_key(self, key: Any) -> None:  # noqa: B027
        """Raises if the risk needs a key and this is not one."""

    def _check_has_slope(self, posterior: Gaussian, X: Any, y: Any) -> None:  # noqa: B027
        """Raises if it is plain that training would have no gradient to follow."""

    def _explain_nan(self, posterior: Gaussian, X: Any, y: Any, key: Any) -> None:  # noqa: B027
        """Raises, if a NaN on finite rows has a likely cause."""

    def _checked(
        self, posterior: Gaussian, X: Any, y: Any, *, scan_features: bool = True
    ) -> tuple[Any, Any]:
        """Returns X and y as arrays, having checked their shapes and any concrete values."""
        check_gaussian("posterior", posterior)
        X, y = (
            a if isinstance(a, Array) else as_numbers(name, a) for name, a in (("X", X), ("y", y))
        )
        if not X.ndim or not y.ndim or len(X) != len(y) or not len(X):
            raise InputError(
                f"X and y must have the same number of rows, at least one; got the shapes "
                f"{X.shape} and {y.shape}."
            )
        self._check_shapes(posterior, X.shape, y.shape)
        if not is_traced(y):
            self._check_targets(posterior, as_numbers("y", y))
        # Rows on a device come to the host only if their sum shows that something is wrong.
        if scan_features and not is_traced(X) and not (isinstance(X, Array) and _has_finite_sum(X)):
            check_finite("X", as_numbers("X", X))
        return X, y

    @abc.abstractmethod
    def _check_shapes(
        self, posterior: Gaussian, X: tuple[int, ...], y: tuple[int, ...]
    ) -> None: ...

    @abc.abstractmethod
    def _check_targets(self, posterior: Gaussian, y: Any) -> None: ...

    @abc.abstractmethod
    def _means(
        self, posterior: Gaussian, X: Array, y: Array, key: Array | None, convex: Convex
    ) -> tuple[Array, Array]:
        """Returns the surrogate that the search differentiates, and the risk, from one pass.

        The surrogate is the risk itself, or the caller's stand-in for it. Where `convex` is true,
        it is a convex upper bound, which has fewer local minima.
        """


def _has_finite_sum(X: Array) -> bool:
    with jax.ensure_compile_time_eval():  # a function under jit may have closed over X
        return not jnp.issubdtype(X.dtype, jnp.inexact) or bool(np.isfinite(jnp.sum(X)))


def at_most_one(risk: Array) -> Array:
    """Caps the value and keeps the gradient. Rounding can leave a risk of 1 an ulp too high."""
    return jax.lax.stop_gradient(jnp.minimum(risk, 1)) + (risk - jax.lax.stop_gradient(risk))


@functools.partial(jax.jit, static_argnums=0)
def _compiled_means(
    risk: Risk, posterior: Gaussian, X: Array, y: Array, key: Array | None
) -> tuple[Array, Array]:
    surrogate, value = risk._means(posterior, X, y, key, None)
    return at_most_one(surrogate), at_most_one(value)


def check_risk(risk: Any) -> None:
    if not isinstance(risk, Risk):
        raise InputError(
            f"risk must come from pb.risks, got {risk!r}. Try pb.risks.linear_zero_one()."
        )

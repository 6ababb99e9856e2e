"""Failure probabilities that are too small for float32, stored as their logarithm."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from pacbayes_jax._checks import is_traced

CHANCES = ("delta", "delta_mc")
_SMALL = 1e-19  # well above float32's limit, since a formula may divide it further


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class LogProbability:
    """A probability stored as its log. Formulas only multiply or divide one, then take its log."""

    log: Any

    __array_ufunc__ = None  # so that a NumPy number leaves a product to this class

    def __mul__(self, other: Any) -> Self:
        return type(self)(self.log + jnp.log(other))

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Self:
        return type(self)(self.log - jnp.log(other))

    def __rtruediv__(self, other: Any) -> Self:
        return type(self)(jnp.log(other) - self.log)


def log(x: Any) -> Any:
    return x.log if isinstance(x, LogProbability) else jnp.log(x)


def logged_if_small(chance: Any) -> Any:
    """Returns a `LogProbability` for a tiny concrete probability, and anything else unchanged."""
    if isinstance(chance, LogProbability) or is_traced(chance):
        return chance
    values = np.asarray(chance, np.float64)
    if not (((values > 0) & (values < 1)).all() and (values < _SMALL).any()):
        return chance
    return LogProbability(np.log(values) if values.ndim else float(np.log(values)))

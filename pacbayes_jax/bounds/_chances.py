"""Failure probabilities that are too small for float32, carried by their logarithm."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from pacbayes_jax._checks import is_traced

CHANCES = ("delta", "delta_mc")
_SMALL = 1e-19  # which leaves room to share it among very many candidates


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class LogProbability:
    """A positive number. A formula only multiplies or divides a chance, and then takes its log."""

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
    """The chance as it is, unless it can be read, lies between 0 and 1, and is very small."""
    if isinstance(chance, LogProbability) or is_traced(chance):
        return chance
    values = np.asarray(chance, np.float64)
    if not (((values > 0) & (values < 1)).all() and (values < _SMALL).any()):
        return chance
    return LogProbability(np.log(values) if values.ndim else float(np.log(values)))

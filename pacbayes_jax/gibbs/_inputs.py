"""Checks of arguments that may be concrete or traced."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError, as_numbers, check_finite, is_traced


def checked(name: str, value: Any, *axes: str) -> Any:
    """An array with these axes, none empty, and finite where that can be read."""
    array = jnp.asarray(value) if is_traced(value) else as_numbers(name, value)
    if array.ndim != len(axes) or not array.size:
        wanted = (
            f"have the shape ({', '.join(axes)}), with no empty axis" if axes else "be one number"
        )
        raise InputError(
            f"{name} must {wanted}, got the shape {array.shape}. For a batch, use jax.vmap."
        )
    if isinstance(array, np.ndarray):
        check_finite(name, array)
    return array


def positive(name: str, value: Any, *, above: float = 0) -> Any:
    """One finite number above a limit: a float, or a traced value that is NaN where it is not."""
    array = checked(name, value)
    if is_traced(array):
        return jnp.where((array > above) & (array < math.inf), array, jnp.nan)
    if not array > above:
        raise InputError(f"{name} must be above {above}, got {value}. Pass a value in that range.")
    return float(array)


def table(features: Any, y: Any) -> tuple[Any, Any]:
    features, y = checked("features", features, "rows", "columns"), checked("y", y, "rows")
    if len(features) != len(y):
        raise InputError(
            f"features has {len(features)} rows and y has {len(y)}. Pass one target for each row."
        )
    return features, y


def float_type(*arrays: Any) -> Any:
    """The widest float among the arrays that JAX allows, and at least float32."""
    return jnp.promote_types(jnp.result_type(float, *arrays), jnp.float32)


def on_device(name: str, array: Any, dtype: Any) -> Array:
    """Casts, unless a number would turn into infinity."""
    if not is_traced(array):
        largest = float(np.abs(np.asarray(array, np.float64)).max())
        if largest > float(jnp.finfo(dtype).max):
            raise InputError(
                f"{name} reaches {largest}, too large for {dtype}. Rescale it, or work in float64 "
                "under jax.enable_x64."
            )
    return jnp.asarray(array, dtype)


def exact_weights(name: str, weights: Any, models: int) -> Floats:
    """Weights that can be divided by their sum, in float64. Widening a float is exact."""
    array = checked(name, as_numbers(name, weights), "models").astype(np.float64)
    if len(array) != models:
        raise InputError(f"{name} has {len(array)} entries for {models} models. Give one for each.")
    if array.min() < 0 or not array.max() > 0:
        raise InputError(
            f"{name} runs from {array.min()} to {array.max()}, but weights must not be negative "
            "or all zero. For logarithms, pass jax.nn.softmax of them."
        )
    return array


def prior_weights(prior: Any, models: int, dtype: Any) -> tuple[Array, Array]:
    """A prior over the models that sums to 1, by default the uniform one, and its logarithm.

    A weight that is too small for the type is 0, and only its logarithm holds it.
    """
    if not is_traced(prior):
        given = np.ones(models) if prior is None else exact_weights("prior", prior, models)
        weights = given / given.max()
        with np.errstate(divide="ignore"):
            logs = np.log(given) - np.log(given.max()) - np.log(weights.sum())
        weights /= weights.sum()
        weights[weights < jnp.finfo(dtype).tiny] = 0
        return jnp.asarray(weights, dtype), jnp.asarray(logs, dtype)
    traced = checked("prior", prior, "models").astype(dtype)
    if len(traced) != models:
        raise InputError(f"prior has {len(traced)} entries for {models} models. Give one for each.")
    traced = jnp.where(traced >= 0, traced, jnp.nan)
    logs = jnp.log(jnp.where(traced == 0, 1, traced)) - jnp.log(traced.sum())
    return traced / traced.sum(), jnp.where(traced == 0, -jnp.inf, logs)


def unit_losses(losses: Any) -> NDArray[Any]:
    """A table of losses in [0, 1], with a column for each model."""
    array = checked("losses", as_numbers("losses", losses), "rows", "models")
    if array.min() < 0 or array.max() > 1:
        row, column = np.argwhere((array < 0) | (array > 1))[0]
        raise InputError(
            f"losses[{row}, {column}] is {array[row, column]}, outside [0, 1]. Clip the loss at a "
            "level fixed in advance, and divide by that level."
        )
    return array


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, got {value!r}.")

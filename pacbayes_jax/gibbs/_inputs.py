"""Checks of arguments that may be traced. Only a concrete value can raise for being bad."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError, as_numbers, check_finite, check_fits, is_traced


def finite_array(name: str, value: Any) -> Any:
    """Returns a NumPy array of finite numbers, or a traced array, which cannot be checked."""
    if is_traced(value):
        return jnp.asarray(value)
    array = as_numbers(name, value)
    check_finite(name, array)
    return array


def checked(name: str, value: Any, *axes: str) -> Any:
    """Returns `finite_array`, which must have these axes, none of them empty."""
    array = finite_array(name, value)
    if array.ndim != len(axes) or not array.size:
        wanted = (
            f"have the shape ({', '.join(axes)}), with no empty axis" if axes else "be one number"
        )
        raise InputError(
            f"{name} must {wanted}, got the shape {array.shape}. For a batch, use jax.vmap."
        )
    return array


def positive(name: str, value: Any, *, above: float = 0) -> Any:
    """Returns one finite number above a limit. A traced number out of range becomes NaN."""
    array = checked(name, value)
    if is_traced(array):
        return jnp.where((array > above) & (array < math.inf), array, jnp.nan)
    if not array > above:
        raise InputError(f"{name} must be above {above}, got {value}. Pass a value in that range.")
    return float(array)


def table(features: Any, y: Any) -> tuple[Any, Any]:
    """Returns a matrix of features and a vector of targets, with the same rows."""
    features, y = checked("features", features, "rows", "columns"), checked("y", y, "rows")
    check_same_rows("features", features, y)
    return features, y


def check_same_rows(name: str, X: Any, y: Any) -> None:
    if len(X) != len(y):
        raise InputError(f"{name} has {len(X)} rows and y has {len(y)}. Pass one y for each row.")


def float_type(*arrays: Any) -> Any:
    """Returns the widest float among the arrays that JAX allows, and at least float32."""
    return jnp.promote_types(jnp.result_type(float, *arrays), jnp.float32)


def on_device(name: str, array: Any, dtype: Any = None) -> Array:
    """Returns a JAX array of this type, by default its own, unless a number would overflow."""
    # An explicit dtype drops weak typing, which would make a loop's carry change type.
    dtype = jnp.result_type(array) if dtype is None else dtype
    if not is_traced(array):
        check_fits(name, np.asarray(array), dtype)
    return jnp.asarray(array, dtype)


def exact_weights(name: str, weights: Any, models: int) -> Floats:
    """Returns the weights, unrounded, in float64. None may be negative, and not all may be 0."""
    array = _one_for_each_model(name, as_numbers(name, weights), models).astype(np.float64)
    if array.min() < 0 or not array.max() > 0:
        raise InputError(
            f"{name} runs from {array.min()} to {array.max()}, but weights must not be negative "
            "or all zero. For logarithms, pass jax.nn.softmax of them."
        )
    return array


def prior_weights(prior: Any, models: int, dtype: Any) -> tuple[Array, Array]:
    """Returns the normalised prior over the models, by default uniform, and its logarithm.

    A weight that is too small for the type becomes 0, and survives only in the logarithm.
    """
    if not is_traced(prior):
        given = np.ones(models) if prior is None else exact_weights("prior", prior, models)
        weights = given / given.max()
        with np.errstate(divide="ignore"):
            logs = np.log(given) - np.log(given.max()) - np.log(weights.sum())
        weights /= weights.sum()
        weights[weights < jnp.finfo(dtype).tiny] = 0
        return jnp.asarray(weights, dtype), jnp.asarray(logs, dtype)
    traced = _one_for_each_model("prior", prior, models).astype(dtype)
    traced = jnp.where(traced >= 0, traced, jnp.nan)
    logs = jnp.log(jnp.where(traced == 0, 1, traced)) - jnp.log(traced.sum())
    return traced / traced.sum(), jnp.where(traced == 0, -jnp.inf, logs)


def _one_for_each_model(name: str, values: Any, models: int) -> Any:
    array = checked(name, values, "models")
    if len(array) != models:
        raise InputError(f"{name} has {len(array)} entries for {models} models. Give one for each.")
    return array


def unit_losses(losses: Any) -> NDArray[Any]:
    """Returns a table of losses in [0, 1], with a column for each model."""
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

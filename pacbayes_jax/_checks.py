"""The checks of arguments that several layers share."""

import contextlib
import numbers
import re
import warnings
from collections.abc import Collection, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._arrays import FREE_TEXT_REMEDY, array_of, is_free_text, refuse_sparse
from pacbayes_jax._errors import InputError as InputError

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|Out of memory")


def is_traced(*values: Any) -> bool:
    """Returns whether any leaf belongs to jit, vmap or grad, so that its value cannot be read."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


class DeviceMemoryError(jax.errors.JaxRuntimeError, MemoryError):  # type: ignore[misc]
    """JAX's own error, with a remedy."""


@contextlib.contextmanager
def explaining_memory() -> Iterator[None]:
    """Adds a remedy when the device runs out of memory. It also serves as a decorator."""
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if isinstance(error, DeviceMemoryError) or not _OUT_OF_MEMORY.search(str(error)):
            raise
        raise DeviceMemoryError(
            f"The device ran out of memory ({str(error).splitlines()[0].rstrip('.')}). Use a "
            "diagonal posterior, a smaller batch_size or a smaller vmap; or pass the rows as an "
            "np.memmap, which is streamed."
        ) from error


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """Runs products and convolutions at their type's full precision. It is also a decorator.

    By default a GPU multiplies float32 with 11 bits, and a TPU with 8.
    """
    with jax.default_matmul_precision("highest"):
        yield


def check_fraction(name: str, value: Any, example: float) -> float:
    """Returns `value` as a float strictly between 0 and 1."""
    scalar = _scalar(value)
    if not isinstance(scalar, numbers.Real) or not 0 < float(scalar) < 1:
        raise InputError(
            f"{name} must be strictly between 0 and 1, got {value!r}. Try {name}={example}."
        )
    return float(scalar)


def check_delta(delta: Any) -> float:
    value = check_fraction("delta", delta, example=0.05)
    if value > 0.5:
        warnings.warn(
            f"delta is the chance that the bound is false, so at {value:g} it may well be. For a "
            f"confidence of {100 * value:g}%, pass delta={1 - value:.6g}.",
            stacklevel=3,
        )
    return value


def check_count(name: str, value: Any, *, at_least: int = 1) -> int:
    scalar = _scalar(value)
    if isinstance(scalar, bool) or not isinstance(scalar, int) or scalar < at_least:
        raise InputError(f"{name} must be an integer of at least {at_least}, got {value!r}.")
    return scalar


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_function(name: str, value: Any, form: str) -> None:
    if not callable(value):
        raise InputError(f"{name} must be a function {form}; got {value!r:.60}.")


def as_numbers(name: str, values: Any) -> NDArray[Any]:
    """Returns a NumPy array of real numbers, without a copy where there already is one."""
    if is_traced(values if isinstance(values, jax.Array) else None):
        raise InputError(f"{name} is being traced. Make this call outside jit, vmap and grad.")
    if isinstance(values, jax.Array) and not (
        values.is_fully_addressable or values.is_fully_replicated
    ):
        raise InputError(f"{name} spans several hosts. Pass each host's own rows, with hosts=.")
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Fill them in first.")
    refuse_sparse(name, values)
    array = np.empty(0)
    try:
        array = array_of(values)
        if array.dtype.kind in "biuf" and array.dtype.itemsize <= 8:
            return array
        is_list_of_text = isinstance(values, list | tuple) and str in set(map(type, array.flat))
        # Longdouble, frames of mixed columns, and bfloat16.
        if array.dtype.kind in "fOV" and not is_list_of_text:
            with np.errstate(over="ignore"):
                return array.astype(np.float64)
        cause = "it holds text" if is_list_of_text else f"its type is {array.dtype}"
    except (TypeError, ValueError, OverflowError) as error:
        cause = str(error)[:200].rstrip(".")
    _refuse_free_text(name, array, getattr(values, "columns", None))
    raise InputError(
        f"{name} must be a rectangular array of real numbers ({cause}). Convert it to numbers."
    )


def _refuse_free_text(name: str, array: NDArray[Any], titles: Any) -> None:
    if array.ndim == 1 and is_free_text(array):
        raise InputError(f"{name} is free text. {FREE_TEXT_REMEDY}")
    for j, column in enumerate(array.T if array.ndim == 2 else ()):
        if is_free_text(column):
            title = titles[j] if titles is not None and isinstance(titles[j], str) else j
            raise InputError(f"{name}'s column {title!r:.40} is free text. {FREE_TEXT_REMEDY}")


def check_finite(name: str, array: NDArray[Any]) -> None:
    # The extremes show NaN and infinity without an array of flags as large as the data.
    if array.size == 0 or (np.isfinite(array.min()) and np.isfinite(array.max())):
        return
    where = np.unravel_index(np.argmin(np.isfinite(array)), array.shape)
    place = f"[{', '.join(map(str, where))}]" if where else ""
    raise InputError(
        f"{name}{place} is {array[where]}, but every value must be finite. "
        "Replace each NaN and infinity with a number."
    )


def check_fits(name: str, array: NDArray[Any], dtype: Any) -> None:
    """Raises if a cast to `dtype` would turn a number into infinity."""
    if array.dtype != dtype and jnp.issubdtype(dtype, jnp.floating):
        largest = max(float(array.max(initial=0)), -float(array.min(initial=0)))
        if largest > float(jnp.finfo(dtype).max):
            raise InputError(
                f"{name} reaches {largest}, too large for {dtype}. Rescale it, or work in float64 "
                "under jax.enable_x64."
            )


def check_number(name: str, value: Any) -> float:
    """Returns `value` as one finite float."""
    array = as_numbers(name, value)
    if array.ndim:
        raise InputError(f"{name} must be one number, got the shape {array.shape}.")
    check_finite(name, array)
    return float(array)


def _scalar(value: Any) -> Any:
    is_array = isinstance(value, np.generic | np.ndarray | jax.Array)
    return value.item() if is_array and value.ndim == 0 and not is_traced(value) else value

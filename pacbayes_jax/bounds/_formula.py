"""Turns a formula, written once, into a public JAX function and a record for the proof."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pacbayes_jax._checks import InputError, as_numbers, is_traced
from pacbayes_jax.bounds._arithmetic import JAX, Arithmetic, Real
from pacbayes_jax.bounds._chances import CHANCES, LogProbability, logged_if_small
from pacbayes_jax.bounds._rules import BY_NAME, Rule

P = ParamSpec("P")

LISTS = frozenset({"lams", "f", "log_evidences"})
"""The arguments that hold a list of values, along their last axis."""

_EXTREME = 1e12  # beyond this or its inverse, a product of a few arguments can leave float32


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula's code, with the ranges that its arguments must lie in."""

    name: str
    body: Callable[..., Real]
    signature: inspect.Signature
    rules: tuple[Rule, ...]

    def check(self, arguments: Mapping[str, Any]) -> None:
        """Raises if a rule is broken. Rules with a missing or traced argument are skipped."""
        for rule in self.rules:
            if all(name in arguments and not is_traced(arguments[name]) for name in rule.names):
                rule.check(self.name, arguments)

    def evaluate(self, arguments: Mapping[str, Any]) -> Array:
        """Returns the value in JAX. An argument out of range raises, or gives NaN if traced.

        Concrete arguments that are too large or too small for float32 are evaluated in float64.
        """
        given = {name: _as_array(name, value) for name, value in arguments.items()}
        given |= {name: logged_if_small(given[name]) for name in CHANCES if name in given}
        # Python numbers, and lists of them, take the dtype of the arrays beside them.
        typed = [x for x in jax.tree.leaves(dict(arguments)) if hasattr(x, "dtype")]
        dtype = jnp.result_type(float, *typed)
        # Half precision cannot even hold n.
        working = jnp.promote_types(dtype, jnp.float32)
        cast = _cast(given, working)
        shape = _common_shape(self.name, cast)
        fault = self._fault(cast)
        if fault is None and (working == np.float64 or is_traced(given) or not _is_extreme(given)):
            return _evaluate(self, shape, cast).astype(dtype)
        wide = {name: x if is_traced(x) else _cast(x, np.float64) for name, x in given.items()}
        if (true_fault := self._fault(wide)) is not None:
            if fault is not None:
                raise true_fault
            return _evaluate(self, shape, cast).astype(dtype)  # in range once rounded
        if is_traced(given):
            raise InputError(
                f"An argument is in range only until it is rounded to {working}, the type of the "
                f"traced ones. Work in float64 under jax.enable_x64. After rounding, {fault}"
            )
        with jax.ensure_compile_time_eval(), jax.enable_x64(True):
            value = np.asarray(_evaluate(self, shape, wide))
        with np.errstate(over="ignore"):
            return jnp.asarray(value.astype(dtype))

    def _fault(self, arguments: Mapping[str, Any]) -> InputError | None:
        try:
            self.check(
                {name: x for name, x in arguments.items() if not isinstance(x, LogProbability)}
            )
        except InputError as error:
            return error
        return None


FORMULAS: dict[str, Formula] = {}


def formula(
    *rules: Rule,
) -> Callable[[Callable[Concatenate[Arithmetic, P], Real]], Callable[P, Array]]:
    """Returns a decorator that adds a formula to `FORMULAS` and makes it a JAX function."""

    def decorate(body: Callable[Concatenate[Arithmetic, P], Real]) -> Callable[P, Array]:
        signature = inspect.Signature(
            list(inspect.signature(body).parameters.values())[1:], return_annotation=Array
        )
        by_name = tuple(rule for rule in BY_NAME if rule.names[0] in signature.parameters)
        record = Formula(body.__name__, body, signature, by_name + rules)
        FORMULAS[record.name] = record

        @functools.wraps(body)
        def function(*args: P.args, **kwargs: P.kwargs) -> Array:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return record.evaluate(bound.arguments)

        vars(function)["__signature__"] = signature
        return function

    return decorate


def _as_array(name: str, value: Any) -> Any:
    if value is None:  # NumPy would read it as NaN
        raise InputError(f"{name} must be a number or an array of real numbers, got None.")
    if isinstance(value, LogProbability):
        return value
    return jnp.asarray(value) if is_traced(value) else as_numbers(name, value)


def _cast(arguments: Any, dtype: Any) -> Any:
    """Returns the arguments as JAX will see them in this type, with subnormal numbers as 0."""

    def cast(value: Any) -> Any:
        if is_traced(value):
            return value.astype(dtype)
        with np.errstate(over="ignore"):
            array = np.asarray(value).astype(dtype)
        return np.where(np.abs(array) < np.finfo(dtype).tiny, np.zeros((), dtype), array)

    return jax.tree.map(cast, arguments)


def _is_extreme(arguments: Mapping[str, Any]) -> bool:
    sizes = (np.abs(np.asarray(x, np.float64)) for x in jax.tree.leaves(arguments))
    return any(
        (((x > 0) & (x < 1 / _EXTREME)) | ((x > _EXTREME) & (x < np.inf))).any() for x in sizes
    )


def _common_shape(owner: str, arguments: Mapping[str, Any]) -> tuple[int, ...]:
    shapes = {name: jax.tree.leaves(value)[0].shape for name, value in arguments.items()}
    for name in LISTS & shapes.keys():
        if not shapes[name] or not shapes[name][-1]:
            raise InputError(f"{owner} needs a list of numbers for {name}, with at least one.")
        shapes[name] = shapes[name][:-1]
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        raise InputError(
            f"{owner} needs arguments whose shapes broadcast together, got {shapes}."
        ) from None


@jax.jit(static_argnums=(0, 1))
def _evaluate(record: Formula, shape: tuple[int, ...], arguments: dict[str, Array]) -> Array:
    def spread(name: str, value: Array) -> Array:
        if name in LISTS:
            return jnp.moveaxis(jnp.broadcast_to(value, (*shape, value.shape[-1])), -1, 0)
        # Scalars stay scalars, so that what depends on n alone is computed once.
        return jnp.broadcast_to(value, shape) if value.ndim else value

    arguments = {
        name: jax.tree.map(functools.partial(spread, name), x) for name, x in arguments.items()
    }
    # A LogProbability was in range when it was made.
    tests = [
        rule.holds(*(arguments[name] for name in rule.names))
        for rule in record.rules
        if not rule.concrete_only and not isinstance(arguments[rule.names[0]], LogProbability)
    ]
    tests += [~jnp.isnan(value) for value in jax.tree.leaves(arguments)]
    valid = functools.reduce(
        jnp.logical_and, (test.all(axis=0) if test.ndim > len(shape) else test for test in tests)
    )
    # A product, unlike a `where`, makes the gradient NaN too.
    return record.body(JAX, **arguments) * jnp.where(valid, 1, jnp.nan)

"""The ranges that the arguments of a formula must lie in."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pacbayes_jax._checks import InputError


@dataclass(frozen=True)
class Rule:
    """A condition on some arguments. `holds` uses operators alone, so it serves NumPy and JAX.

    A rule that is `concrete_only` ignores traced values, so that training may pass through points
    where the formula is smooth but is not a bound.
    """

    text: str
    names: tuple[str, ...]
    holds: Callable[..., Any]
    concrete_only: bool = False

    def check(self, owner: str, arguments: Mapping[str, Any]) -> None:
        """Raises where the rule is broken. NaN passes, for the caller to refuse or pass on."""
        values = np.broadcast_arrays(*(arguments[name] for name in self.names))
        with np.errstate(all="ignore"):
            broken = ~self.holds(*values) & ~np.isnan(values).any(axis=0)
        if broken.any():
            got = ", ".join(
                f"{name}={value[broken][0]!s}"
                for name, value in zip(self.names, values, strict=True)
            )
            raise InputError(f"{owner} needs {self.text}, got {got}. Pass values in that range.")


def rule(text: str, holds: Callable[..., Any]) -> Rule:
    """Returns a rule on the arguments that have the names of the parameters of `holds`."""
    return Rule(text, tuple(inspect.signature(holds).parameters), holds)


def between(name: str, low: float, high: float) -> Rule:
    return Rule(f"{low} <= {name} <= {high}", (name,), lambda x: (low <= x) & (x <= high))


def inside(name: str, low: float, high: float) -> Rule:
    return Rule(f"{low} < {name} < {high}", (name,), lambda x: (low < x) & (x < high))


def above(name: str, low: float) -> Rule:
    return Rule(f"a finite {name} > {low}", (name,), lambda x: (low < x) & (x < math.inf))


def at_least(name: str, low: float) -> Rule:
    return Rule(f"{name} >= {low}", (name,), lambda x: low <= x)


def count(name: str, low: int = 1) -> Rule:
    """Returns the rule for a count. Fractions pass, so that a bound has a derivative in it."""
    return Rule(f"a finite {name} >= {low}", (name,), lambda x: (low <= x) & (x < math.inf))


UNIT_RISK = between("risk", 0, 1)
LOSS_RANGE = rule("finite ends a < b", lambda a, b: (-math.inf < a) & (a < b) & (b < math.inf))
RISK_IN_RANGE = rule("a <= risk <= b", lambda a, risk, b: (a <= risk) & (risk <= b))

# A name means the same in every formula, so these apply wherever it appears.
BY_NAME = (
    count("n"),
    count("models"),
    inside("delta", 0, 1),
    at_least("kl", 0),
    at_least("renyi", 0),
    above("lam", 0),
    above("alpha", 1),
    above("sigma", 0),
    at_least("s2", 0),
    at_least("variance", 0),
    at_least("mixing", 0),
)

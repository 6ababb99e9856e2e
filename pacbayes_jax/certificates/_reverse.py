"""A theorem in reverse: the rows that a target needs, and the KL that it affords.

The theorem is proved to meet the target at each answer, so rounding never flatters a plan.
"""

from collections.abc import Callable
from typing import Any

from pacbayes_jax._checks import (
    InputError,
    check_count,
    check_delta,
    check_fraction,
    check_number,
)
from pacbayes_jax.bounds.internal import DEFAULT_THEOREM, UNIT_RISK, find_theorem
from pacbayes_jax.proof import theorem_upper

_MOST = 10**15
_KL_STEPS = 10**9  # to a nat


def rows_needed(
    risk: float,
    kl: float,
    *,
    target: float,
    delta: float = 0.05,
    theorem: str | Callable[..., Any] = DEFAULT_THEOREM,
    **parameters: Any,
) -> int:
    """Returns the fewest scored rows with which this empirical risk and KL meet `target`.

    For a theorem on a Renyi divergence, `kl` is that divergence. The Bernstein bounds have small
    jumps, so for them fewer rows may now and then do.

    >>> rows_needed(0.05, 20.0, target=0.1)
    1612
    """
    bound = _bound(theorem, risk, target, delta, parameters)
    kl = check_number("kl", kl)
    best = bound(kl, _MOST)
    if best > target:
        raise InputError(
            f"No number of rows reaches target={target}: even 1e15 give {best:.4g}. "
            "Raise the target, or lower the risk."
        )

    def enough(n: int) -> bool:
        try:
            return bound(kl, n) <= target
        except InputError:  # n is below the theorem's range; all else passed above
            return False

    return _boundary(enough, passes=_MOST, fails=0)


def kl_budget(
    risk: float,
    *,
    target: float,
    n: int,
    delta: float = 0.05,
    theorem: str | Callable[..., Any] = DEFAULT_THEOREM,
    **parameters: Any,
) -> float:
    """Returns the most KL, in nats, with which this empirical risk on n rows is within `target`.

    For a theorem on a Renyi divergence, the answer is that divergence.

    >>> print(f"{kl_budget(0.05, target=0.1, n=10000):.1f}")
    159.2
    """
    bound = _bound(theorem, risk, target, delta, parameters)
    n = check_count("n", n)
    best = bound(0.0, n)
    if best > target:
        raise InputError(
            f"No KL reaches target={target}: even 0 gives {best:.4g} on {n} rows. "
            "Raise the target, or see rows_needed."
        )

    def affordable(steps: int) -> bool:
        return bound(steps / _KL_STEPS, n) <= target

    fails = _KL_STEPS
    while affordable(fails):
        fails *= 16
    return _boundary(affordable, passes=0, fails=fails) / _KL_STEPS


def _bound(
    theorem: Any, risk: Any, target: Any, delta: Any, parameters: dict[str, Any]
) -> Callable[[float, int], float]:
    check_fraction("target", target, example=0.1)
    found = find_theorem(theorem)
    known = found.bind(parameters) | {
        "risk": check_number("risk", risk),
        "delta": check_delta(delta),
    }
    UNIT_RISK.check(found.name, known)
    return lambda kl, n: theorem_upper(found, known | {"kl": kl, "renyi": kl, "n": n})


def _boundary(test: Callable[[int], bool], *, passes: int, fails: int) -> int:
    """Returns an integer that passes the test, next to one that fails it."""
    while abs(passes - fails) > 1:
        middle = (passes + fails) // 2
        passes, fails = (middle, fails) if test(middle) else (passes, middle)
    return passes

"""A theorem in reverse: the rows that a target needs, and the KL that it affords.

Each answer is checked to meet the target, so rounding never flatters a plan.
"""

from collections.abc import Callable
from typing import Any

from scipy.special import bdtr, betaincc

from pacbayes_jax._checks import (
    InputError,
    check_count,
    check_delta,
    check_fraction,
    check_number,
)
from pacbayes_jax.bounds.internal import DEFAULT_THEOREM, UNIT_RISK, find_theorem
from pacbayes_jax.proof import safe_rank, theorem_upper

_MOST, _MOST_AUDITED = 10**15, 10**9
_KL_STEPS = 10**9  # to a nat


def rows_needed(
    risk: float,
    kl: float | None = None,
    *,
    target: float,
    delta: float = 0.05,
    power: float | None = None,
    theorem: str | Callable[..., Any] = DEFAULT_THEOREM,
    **parameters: Any,
) -> int:
    """Returns the fewest scored rows with which this empirical risk and KL meet `target`.

    For a theorem on a Renyi divergence, `kl` is that divergence. The Bernstein bounds have small
    jumps, so for them fewer rows may now and then do.

    With no `kl` the answer is for an audit of an error rate, which needs far fewer rows. An audit
    measures more than the true rate about half of the time. So with `power`, such as 0.8, `risk` is
    taken as the true rate, and the answer gives the audit that chance of meeting the target.
    That chance has small jumps, so a few rows more or fewer may move it either way.

    >>> rows_needed(0.05, 20.0, target=0.1)
    1612
    >>> rows_needed(0.136, target=0.15), rows_needed(0.136, target=0.15, power=0.8)
    (1802, 3955)
    """
    if kl is None and theorem == DEFAULT_THEOREM and not parameters:
        return _for_an_audit(check_number("risk", risk), target, check_delta(delta), power)
    if kl is None or power is not None:
        raise InputError("A theorem needs kl, and only an audit takes power. Pass just one kind.")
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


def _for_an_audit(risk: float, target: Any, delta: float, power: Any) -> int:
    target = check_fraction("target", target, example=0.1)
    power = None if power is None else check_fraction("power", power, example=0.8)
    if not 0 <= risk < target:
        raise InputError(
            f"No number of rows reaches target={target:g} from a risk of {risk:g}. Give a risk "
            "from 0 up, below the target."
        )

    def enough(n: int) -> bool:
        if power is not None:
            errors = safe_rank(n, target, delta) - 1
            return errors >= 0 and bdtr(errors, n, risk) >= power
        # A fractional count of errors makes this smooth, so that every larger n passes too.
        return betaincc(risk * n + 1, n - risk * n, target) <= delta * (1 - 1e-9)

    if not enough(_MOST_AUDITED):
        raise InputError(
            f"More than {_MOST_AUDITED:,} rows would be needed to reach target={target:g} from a "
            f"risk of {risk:g}. Raise the target."
        )
    return _boundary(enough, passes=_MOST_AUDITED, fails=0)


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

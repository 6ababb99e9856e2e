"""Ball arithmetic for the formulas of `bounds`: every result encloses the exact value."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from flint import arb, ctx
from scipy.special import betainccinv

from pacbayes_jax._checks import InputError
from pacbayes_jax.bounds._arithmetic import Arithmetic, Real
from pacbayes_jax.bounds._formula import Formula

_BITS = 160
_HALVINGS = 90
_XI_TERMS = 4096


def precise() -> AbstractContextManager[Any]:
    """The working precision. It sets how narrow the balls are, never whether they hold."""
    return ctx.workprec(_BITS)


def round_up(ball: arb) -> float:
    """A float that is no less than any point of the ball."""
    if ball.is_nan() or not ball.rad().is_finite():
        raise InputError("The bound is undefined at these values. Use less extreme ones.")
    value = float(ball.upper())
    while value < math.inf and not arb(value) >= ball:
        value = math.nextafter(value, math.inf)
    return value


def as_balls(values: Mapping[str, Any]) -> dict[str, Any]:
    """Floats and integers convert exactly."""
    return {
        name: [arb(x) for x in value] if isinstance(value, tuple | list) else arb(value)
        for name, value in values.items()
    }


def evaluate(formula: Formula, arguments: Mapping[str, Any]) -> float:
    """A formula at exact arguments, rounded up."""
    with precise():
        return round_up(arb(formula.body(BALLS, **as_balls(arguments))))


def _crossing(low: arb, is_above: Callable[[arb], bool]) -> tuple[arb, arb]:
    """Bisects [low, 1]. The top end is 1 or passed the test; the bottom is `low` or failed it."""
    high = arb(1)
    for _ in range(_HALVINGS):
        middle = ((low + high) / 2).mid()
        low, high = (low, middle) if is_above(middle) else (middle, high)
    return low, high


def _unit(x: arb) -> arb:
    """Clips an exact number to [0, 1]."""
    if not x.is_finite():
        raise InputError("The bound is undefined at these values. Use less extreme ones.")
    return arb(0) if x < 0 else arb(1) if x > 1 else x


def _binomial_cdf(k: int, n: int, p: arb) -> arb:
    """P(Binomial(n, p) <= k), summed downwards from k."""
    log_choose = arb(n + 1).lgamma() - arb(k + 1).lgamma() - arb(n - k + 1).lgamma()
    term = total = (log_choose + k * p.log() + (n - k) * (-p).log1p()).exp()
    odds = (1 - p) / p
    for j in range(k, 0, -1):
        ratio = odds * j / (n - j + 1)
        if ratio < 1 and term < total * 2.0**-80:
            # The ratios only fall from here, so a geometric series covers the rest.
            return total.union(total + term * ratio / (1 - ratio))
        term *= ratio
        total += term
    return total


class BallArithmetic:
    """`Arithmetic` on balls. A comparison of balls is true only when it is certain."""

    @property
    def pi(self) -> arb:
        return arb.pi()

    def exp(self, x: Real) -> arb:
        return arb(x).exp()

    def expm1(self, x: Real) -> arb:
        return arb(x).expm1()

    def log(self, x: Real) -> arb:
        return arb(x).log()

    def log1p(self, x: Real) -> arb:
        return arb(x).log1p()

    def lgamma(self, x: Real) -> arb:
        return arb(x).lgamma()

    def sqrt(self, x: Real) -> arb:
        return arb(x).sqrt()

    def ceil(self, x: Real) -> arb:
        return arb(x).ceil()

    def minimum(self, x: Real, y: Real) -> arb:
        return self.if_positive(arb(x) - y, y, x)

    def maximum(self, x: Real, y: Real) -> arb:
        return self.if_positive(arb(x) - y, x, y)

    def if_positive(self, x: Real, then: Real, otherwise: Real) -> arb:
        if arb(x) > 0:
            return arb(then)
        if arb(x) <= 0:
            return arb(otherwise)
        return arb(then).union(arb(otherwise)) if arb(x).is_finite() else arb("nan")

    def least(self, fn: Callable[[arb], arb], values: Iterable[Real]) -> arb:
        return functools.reduce(arb.min, (fn(arb(value)) for value in values))

    def log_mean_exp(self, values: list[arb]) -> arb:
        return (sum((value.exp() for value in values), arb(0)) / len(values)).log()

    def binary_kl(self, q: Real, p: Real) -> arb:
        def half(a: arb, b: arb) -> arb:
            return arb(0) if a == 0 else arb("inf") if b == 0 else a * (a / b).log()

        return half(arb(q), arb(p)) + half(1 - arb(q), 1 - arb(p))

    def kl_inv_upper(self, q: Real, c: Real) -> arb:
        q, c = arb(q), arb(c)
        if not c.is_finite():
            return arb("nan")
        # It rises with q, so each end of q gives an end of the result.
        least, most = _unit(q.lower()), _unit(q.upper())
        low, _ = _crossing(least, lambda p: not self.binary_kl(least, p) <= c)
        _, high = _crossing(most, lambda p: self.binary_kl(most, p) > c)
        return low.union(high)

    def kl_inv_lower(self, q: Real, c: Real) -> arb:
        return 1 - self.kl_inv_upper(1 - arb(q), c)

    def kl_inv_upper_log1m(self, q: Real, c: Real) -> arb:
        return (-self.kl_inv_upper(q, c)).log1p()

    def xi(self, n: Real) -> arb:
        size = _integer("n", n)
        if size > _XI_TERMS:
            # Ramanujan's theta lies between 1/3 and 1/2.
            half = (arb(size + 1).lgamma() + size - size * arb(size).log()).exp() / 2
            return (half + 0.5).union(half + arb(2) / 3)
        term = total = arb(1)
        for j in range(size):
            term = term * (size - j) / size
            total += term
        return total

    def clopper_pearson_upper(self, k: Real, n: Real, delta: Real) -> arb:
        errors, rows, delta = _integer("k", k), _integer("n", n), arb(delta)
        if errors == rows:
            return arb(1)
        # SciPy only guesses. Widen around its guess until both ends are proved.
        guess = float(betainccinv(errors + 1, rows - errors, float(delta)))
        for width in (1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-3):
            low, high = arb(guess * (1 - width)), arb(min(1.0, guess * (1 + width)))
            if _binomial_cdf(errors, rows, low) > delta and (
                high == 1 or _binomial_cdf(errors, rows, high) < delta
            ):
                return low.union(high)
        return arb(0).union(self.kl_inv_upper(arb(errors) / rows, -delta.log() / rows))


def _integer(name: str, value: Real) -> int:
    exact = arb(value).unique_fmpz() if arb(value).is_integer() else None
    if exact is None:
        raise InputError(f"{name} must be a whole number, got {float(value)}.")
    return int(exact)


BALLS: Arithmetic = BallArithmetic()

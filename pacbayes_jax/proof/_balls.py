"""Ball arithmetic for the formulas of `bounds`: every result encloses the exact value."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from flint import arb, ctx
from scipy.special import betainccinv

from pacbayes_jax._checks import InputError
from pacbayes_jax.bounds.internal import Arithmetic, Formula, Real
from pacbayes_jax.proof._leaves import U

_BITS = 160
_HALVINGS = 90
_MOST_SUMMED = 10**9  # errors; beyond, a binomial tail takes minutes
_XI_TERMS = 4096
_MANY_TERMS = 24  # from this count of errors, NumPy sums a binomial tail


def precise() -> AbstractContextManager[Any]:
    """Sets the working precision, which affects how narrow the balls are and nothing else."""
    return ctx.workprec(_BITS)


def round_up(ball: arb) -> float:
    """Returns a float that is no less than any point of the ball."""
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
    """Returns a formula at exact arguments, rounded up. NaN and values out of range raise."""
    # Left as Python floats, defaults would be rounded on the way: 1 + 1.15 is inexact.
    call = formula.signature.bind(**arguments)
    call.apply_defaults()
    for name, value in call.arguments.items():
        if np.isnan(np.asarray(value, float)).any():
            raise InputError(f"{formula.name} needs a number for {name}, got {value}.")
    formula.check(call.arguments)
    with precise():
        return round_up(arb(formula.body(BALLS, **as_balls(call.arguments))))


def _exponent(q: arb, q_bar: arb, c: arb, *, err_high: bool) -> arb:
    """Bounds t = ln((1 - q) / (1 - p)), where p >= q has kl(q||p) = c, and q_bar = 1 - q.

    From t, both p and 1 - p follow without cancellation.
    """
    if q == 0 or q_bar == 0 or c == 0 or not c.is_finite():
        return c
    # The kl is q_bar t - q ln(p / q), and q <= p <= 1.
    low, high = (c / q_bar).lower(), ((c - q * q.log()) / q_bar).upper()
    for _ in range(_HALVINGS):
        t = (low * high).sqrt().mid()
        kl = q_bar * t - q * (-q_bar * (-t).expm1() / q).log1p()
        # The end that is returned moves only on a certain comparison.
        is_above = kl > c if err_high else not kl < c
        low, high = (low, t) if is_above else (t, high)
    return high if err_high else low


def _enclose(q: Real, c: Real, value: Callable[[arb, arb], arb], *, upper: bool) -> arb:
    """Encloses value(q, t) at one of the kl's two roots, for a value monotone in that root."""
    q, c = arb(q), arb(c)
    if c.is_nan():
        return c
    # Both roots rise with q, and move away from q as c grows.
    inner, outer = (q.lower(), q.upper()) if upper else (q.upper(), q.lower())
    ends = []
    for end, size, err_high in ((_unit(inner), c.lower(), False), (_unit(outer), c.upper(), True)):
        pair = (end, 1 - end) if upper else (1 - end, end)
        t = _exponent(*pair, size if size > 0 else arb(0), err_high=err_high)
        ends.append(value(end, t))
    return ends[0] if ends[0] == ends[1] else ends[0].union(ends[1])


def kl_limit(risk: arb, nats: arb) -> float:
    """Returns at least the upper root of kl(risk||p) = nats, in half the time of an enclosure."""
    q = _unit(risk.upper())
    return round_up(q - (1 - q) * (-_exponent(q, 1 - q, nats.upper(), err_high=True)).expm1())


def _unit(x: arb) -> arb:
    """Clips an exact number to [0, 1]."""
    if not x.is_finite():
        raise InputError("The bound is undefined at these values. Use less extreme ones.")
    return arb(0) if x < 0 else arb(1) if x > 1 else x


def _binomial_mass(k: int, n: int, p: arb) -> arb:
    return (_log_choose(k, n) + k * p.log() + (n - k) * (-p).log1p()).exp()


@functools.lru_cache(maxsize=1)  # one limit needs it four times
def _log_choose(k: int, n: int) -> arb:
    with precise():
        return arb(n + 1).lgamma() - arb(k + 1).lgamma() - arb(n - k + 1).lgamma()


def binomial_cdf(k: int, n: int, p: arb) -> arb:
    """P(Binomial(n, p) <= k), summed downwards from k."""
    term = total = _binomial_mass(k, n, p)
    odds = (1 - p) / p
    if k >= _MANY_TERMS and odds * k < n - k + 1 and odds.rad() < odds * U:
        return term * _falling_series(k, n, float(odds))
    for j in range(k, 0, -1):
        ratio = odds * j / (n - j + 1)
        if ratio < 1 and term < total * 2.0**-80:
            # The ratios only fall from here, so a geometric series covers the rest.
            return total.union(total + term * ratio / (1 - ratio))
        term *= ratio
        total += term
    return total


def _falling_series(k: int, n: int, odds: float) -> arb:
    """Encloses the sum of the masses from k down, over the mass at k, which is the greatest."""
    j = np.arange(k, max(0, k - 12 * math.isqrt(k)), -1.0)
    with np.errstate(under="ignore"):
        terms = np.cumprod(odds * (j / (n - j + 1)))
    # Each step costs at most 7 roundings, with the sum's. No later term is above the last.
    total = (1 + arb(terms.sum())) * arb(1, 8 * len(j) * U)
    return total + arb(0, 2 * (k - len(j)) * terms[-1])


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
        return _enclose(q, c, lambda q, t: q - (1 - q) * (-t).expm1(), upper=True)

    def kl_inv_lower(self, q: Real, c: Real) -> arb:
        return _enclose(q, c, lambda q, t: q * (-t).exp(), upper=False)

    def kl_inv_upper_log1m(self, q: Real, c: Real) -> arb:
        return _enclose(q, c, lambda q, t: arb("-inf") if q == 1 else (-q).log1p() - t, upper=True)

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

    def log_gamma_ratio(self, n: Real) -> arb:
        return (arb(n) + 1).lgamma() - (arb(n) + 0.5).lgamma()

    def clopper_pearson_upper(self, k: Real, n: Real, delta: Real) -> arb:
        errors, rows, delta = _integer("k", k), _integer("n", n), arb(delta)
        if errors == rows:
            return arb(1)
        if min(errors, rows - errors) > _MOST_SUMMED:
            raise InputError(f"k={errors} of n={rows} is too many to sum. Use kl_inv_upper.")
        # SciPy only guesses, at times to 8 digits. One step of Newton's method polishes that.
        guess = arb(float(betainccinv(errors + 1, rows - errors, float(delta))))
        if 0 < guess < 1:
            slope = _binomial_mass(errors, rows, guess) * (rows - errors) / (1 - guess)
            guess += (binomial_cdf(errors, rows, guess) - delta) / slope
        for width in (1e-15 if errors < _MANY_TERMS else 1e-13, 1e-12, 1e-9, 1e-6, 1e-3):
            low, high = (guess - guess * width).mid(), (guess + guess * width).mid()
            if (
                0 < low < 1
                and binomial_cdf(errors, rows, low) > delta
                and (high >= 1 or binomial_cdf(errors, rows, high) < delta)
            ):
                return low.union(_unit(high))
        return arb(0).union(self.kl_inv_upper(arb(errors) / rows, -delta.log() / rows))


def _integer(name: str, value: Real) -> int:
    exact = arb(value).unique_fmpz() if arb(value).is_integer() else None
    if exact is None:
        raise InputError(f"{name} must be a whole number, got {float(value)}.")
    return int(exact)


BALLS: Arithmetic = BallArithmetic()

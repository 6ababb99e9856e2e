"""The budgets take the accuracy of a few library functions on trust. This measures them."""

import numpy as np
from scipy.special import ndtr

from pacbayes_jax.proof._leaves import EXP_ERROR, UNDERFLOW, U
from pacbayes_jax.proof._scores import PHI_ERROR
from pacbayes_jax.proof._sequential import LOG_ERROR

from exact import mp


def test_the_normal_distribution_function_is_well_within_its_allowance():
    rng = np.random.default_rng(0)
    # It changes its approximation at 1, sqrt(2) and 8 sqrt(2).
    seams = np.outer([1, 2**0.5, 128**0.5], 1 + np.linspace(-1e-9, 1e-9, 21)).ravel()
    sizes = np.concatenate([rng.uniform(0, 9, 600), np.geomspace(1e-300, 1e5, 100), seams, [0]])
    points = np.concatenate([sizes, -sizes])
    worst = max(abs(mp.ncdf(z) - p) for z, p in zip(points, ndtr(points), strict=True))
    assert worst < PHI_ERROR / 16
    assert ndtr([-np.inf, -1e300, 1e300, np.inf]).tolist() == [0, 0, 1, 1]


def test_exp_is_well_within_its_allowance():
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.uniform(-138, 138, 2000), rng.normal(size=1000) ** 5 / 100])
    # NumPy may run other code on a strided array than on a contiguous one.
    for values in (np.exp(points), np.exp(np.repeat(points, 2)[::2])):
        worst = max(abs(value / mp.exp(x) - 1) for x, value in zip(points, values, strict=True))
        assert worst < EXP_ERROR / 2


def test_log1p_is_well_within_its_allowance():
    rng = np.random.default_rng(0)
    near_one = 1 - np.geomspace(2.0**-20, 0.5, 300)
    points = -np.concatenate([rng.random(2000), np.geomspace(1e-300, 0.5, 700), near_one])
    for values in (np.log1p(points), np.log1p(np.repeat(points, 2)[::2])):
        worst = max(abs(value / mp.log1p(x) - 1) for x, value in zip(points, values, strict=True))
        assert worst < LOG_ERROR / 2


def test_powers_and_hypot_are_well_within_the_same_allowance():
    rng = np.random.default_rng(0)
    bases, exponents = rng.random(1000) ** rng.uniform(0.01, 30, 1000), rng.random(1000)
    results = zip(bases, exponents, bases**exponents, np.hypot(bases, exponents), strict=True)
    for base, exponent, power, length in results:
        assert abs(power / mp.power(base, exponent) - 1) < EXP_ERROR / 2
        assert abs(length / mp.hypot(base, exponent) - 1) < EXP_ERROR / 2


def test_the_allowances_are_those_that_the_manual_states():
    assert np.finfo(np.float64).epsneg == U
    assert (EXP_ERROR, LOG_ERROR, PHI_ERROR, UNDERFLOW) == (8 * U, 8 * U, 2.0**-45, 2.0**-480)

"""From the proof's range of 0 to 1 to the user's units, in exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest

from pacbayes_jax.certificates._units import BALANCED, ERROR_RATE, product_up, regression_units


def test_a_product_is_the_least_float_that_is_no_less():
    for a, b in [
        (0.5, 3.0),
        (0.0, 3.0),
        (1e-200, 1e-200),
        *np.random.default_rng(0).random((20, 2)),
    ]:
        product = product_up(a, b)
        assert math.nextafter(product, -1) < Fraction(a) * Fraction(b) <= product


@pytest.mark.parametrize(
    ("loss", "power", "words"),
    [
        ("within", 0, "off by more than 0.7, from 0 to 1)"),
        ("absolute", 1, "clipped at 0.7, from 0 to 0.7, in the target's units"),
        ("squared", 2, "clipped at 0.7, from 0 to 0.49, in the square of the target's units"),
    ],
)
def test_a_bound_is_scaled_up_to_the_losss_range(loss, power, words):
    units, largest = regression_units(loss, 0.7), Fraction(0.7) ** power
    assert words in units.loss
    for value in np.linspace(0, 1, 21).tolist():
        assert 0 <= Fraction(units.scale_up(value)) - Fraction(value) * largest < 1e-15
    assert units.scale_up(1.5) == units.scale_up(1) == units.largest


def test_a_rate_keeps_its_value():
    assert ERROR_RATE.scale_up(0.1) == BALANCED.scale_up(0.1) == 0.1

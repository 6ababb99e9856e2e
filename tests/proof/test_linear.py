"""A linear model's loss on each row, against numerical integration."""

import functools
import itertools
from fractions import Fraction

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import ndtr

from pacbayes_jax.proof._linear import losses_upper, mean_upper, score_losses_upper
from pacbayes_jax.proof._scores import Scores
from pacbayes_jax.rows import _blocks

from exact import assert_above, from_leaves

POWERS = {"absolute": 1, "squared": 2}


@functools.cache
def true_loss(loss, mu, s):
    """Of a residual from N(mu, s^2); for the zero-one loss, of a margin."""
    if loss == "zero-one":
        return ndtr(-mu / s)
    outside = ndtr((mu - 1) / s) + ndtr((-mu - 1) / s)
    if loss == "within":
        return outside

    def weighted(e):
        return abs(e) ** POWERS[loss] * np.exp(-(((e - mu) / s) ** 2) / 2)

    return outside + quad(weighted, -1, 1, points=[0], epsabs=1e-14)[0] / (s * np.sqrt(2 * np.pi))


def proved(loss, mean, mean_error, std, std_error, y):
    parts = (np.full((1, 1), float(x)) for x in (mean, mean_error, std, std_error))
    return score_losses_upper(loss, Scores(*parts), np.array([y]))[0]


@pytest.mark.parametrize("loss", ["zero-one", "within", *POWERS])
def test_every_corner_of_wide_errors_is_covered(loss):
    for mean, y in itertools.product([-0.5, 0.25, 1.5], [0, 1]):
        centre = (2 * y - 1) * mean if loss == "zero-one" else mean - y
        corners = itertools.product([centre - 0.01, centre + 0.01], [0.48, 0.52])
        worst = max(true_loss(loss, *corner) for corner in corners)
        assert worst - 1e-14 <= proved(loss, mean, 0.01, 0.5, 0.02, y) <= worst + 0.12


@pytest.mark.parametrize("loss", ["within", *POWERS])
@pytest.mark.parametrize("mean", [-3.25, -2.5])
def test_a_regression_loss_carries_its_whole_budget(loss, mean, coarse):
    mu, s = abs(mean + 3), 0.4 + 0.002
    mu_error = 0.001 + 16 * coarse.U * (3 + mu + 1) + 2.0**-20
    if loss == "within":
        tails = ndtr((np.array([mu, -mu]) + mu_error - 1) / s) + coarse.PHI_ERROR + 4 * coarse.U
        expected = tails.sum() + 2 * coarse.U
    else:
        k = POWERS[loss]
        expected = true_loss(loss, mu, s) + 16 * coarse.PHI_ERROR * (1 + mu + s) ** k
        expected += k * (mu_error + 2 * 0.002)
    assert abs(proved(loss, mean, 0.001, 0.4, 0.002, -3) - expected) < 1e-13


@pytest.mark.parametrize("loss", ["within", *POWERS])
@pytest.mark.parametrize("y", [-np.inf, -1e200, -40, 40, 1e200, np.inf])
def test_a_target_far_from_any_score_costs_exactly_1(loss, y):
    for mean in (-(2.0**499), 0, 2.0**499):
        assert proved(loss, mean, 0, 1, 1e-100, y) == 1


@pytest.mark.parametrize("y", [-(2.0**30), 2.0**30])
def test_a_large_target_is_taken_as_it_is(y):
    assert_above(proved("absolute", y + 0.25, 0, 0, 1e-100, y), 0.25, 1e-5)


def test_rows_are_scored_in_their_order_across_blocks(monkeypatch):
    monkeypatch.setattr(_blocks, "_BLOCK_ENTRIES", 1)
    monkeypatch.setattr(_blocks, "_HOST_ENTRIES", 1)
    rng = np.random.default_rng(0)
    X, y, rows = rng.normal(size=(90, 2)), rng.integers(2, size=90), rng.permutation(90)[:70]
    mean = np.array([1.0, -2.0])
    margins = (2 * y - 1) * (X @ mean)
    found = losses_upper("zero-one", from_leaves(mean, 0), X.__getitem__, y, rows)
    assert found == pytest.approx(ndtr(-margins / np.linalg.norm(X, axis=1))[rows], abs=1e-12)
    fixed = losses_upper("zero-one", mean, X.__getitem__, y, rows)
    assert fixed.tolist() == (margins <= 0)[rows].tolist()
    assert losses_upper("zero-one", mean, X.__getitem__, y, rows[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("loss", "weights", "expected"),
    [
        ("absolute", [1.0], [0.5, 0, 1]),
        ("squared", [1.0], [0.25, 0, 1]),
        ("within", [1.0], [0, 0, 1]),
        ("zero-one", [1.0], [1, 1, 0]),
        ("zero-one", [[1.0, 0.0]], [0, 1, 1]),
    ],
)
def test_fixed_weights_get_the_plain_loss_and_a_tie_is_an_error(loss, weights, expected):
    X, y = np.array([[0.5], [0], [3]]), np.array([0.0, 0, 1])
    found = losses_upper(loss, np.array(weights), X.__getitem__, y, np.arange(3))
    for value, truth in zip(found, expected, strict=True):
        assert_above(value, truth, 1e-5 if loss in POWERS else 0)


def test_a_mean_is_never_rounded_down(slack):
    rng = np.random.default_rng(0)
    lost = [np.array([1, 2.0**-60, 0, 0]), np.array([1] + [2.0**-54] * 63)]
    for losses in [*lost, *rng.random((20, 7))]:
        assert_above(mean_upper(losses), sum(map(Fraction, losses)) / len(losses), slack)
    assert mean_upper(np.ones(3)) == 1

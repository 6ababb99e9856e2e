"""Each loss's twin, with and without a margin, against numerical integration."""

import functools
import itertools

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import ndtr, ndtri

from pacbayes_jax import InputError
from pacbayes_jax.losses import BOUNDED, Loss, miss_rate
from pacbayes_jax.proof._losses import loss_twin
from pacbayes_jax.proof._margins import mean_risk_upper
from pacbayes_jax.proof._scores import Scores

from exact import assert_above


def named(name):
    return Loss(name, None if name == "zero-one" else 1)


def twin(name):
    return loss_twin(named(name))


def mean_factor_upper(name, theta, kappa):
    return mean_risk_upper(named(name), 1.0, theta, kappa)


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
    return twin(loss).expected(Scores(*parts), np.array([y]))[0]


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


QUANTILES = ndtri((np.arange(4000) + 0.5) / 4000)


def upper(loss, mean, std, margin, y):
    mean, std = np.broadcast_arrays(np.reshape(mean, (len(mean), -1)), std)
    scores = Scores(mean, 0 * mean, std, 0 * mean + 1e-100)
    return twin(loss).with_margin(scores, np.full(len(mean), y), np.full(len(mean), margin))


def margin_loss(loss, score, margin):
    """For the label 1, or the target 0. It is fixed with the prior, as the theorem needs."""
    if loss == "zero-one":
        return 1.0 * (score <= margin)
    if loss == "within":
        return 1.0 * (abs(score) > 1 - margin)
    return np.where(abs(score) > 1 - 2 * margin, 1, abs(score) ** (1 if loss == "absolute" else 2))


@pytest.mark.parametrize("loss", ["zero-one", "within", "absolute", "squared"])
def test_the_margin_loss_is_bounded_and_with_its_factor_covers_the_mean(loss):
    means = np.concatenate([np.linspace(-1.5, 1.5, 25), [1 + 1e-9]])
    tightest = 0
    for theta, std, kappa in itertools.product([0, 0.1, 1, 3], [0.01, 0.2, 1.2], [0.1, 1, 3]):
        margin = theta * std
        exact = margin_loss(loss, means[:, None] + kappa * std * QUANTILES, margin).mean(axis=1)
        bounds = upper(loss, means, kappa * std, margin, int(loss == "zero-one"))
        assert (exact <= bounds + 1e-3).all()
        if loss in ("zero-one", "within"):
            assert bounds == pytest.approx(exact, abs=1e-3)
        covered = mean_factor_upper(loss, theta, kappa) * exact
        assert (margin_loss(loss, means, 0) <= covered + 2e-3).all()
        tightest = max(tightest, np.max(margin_loss(loss, means, 0) / (covered + 1e-3)))
    assert tightest > 0.98


@pytest.mark.parametrize("theta", [0.3, 2])
def test_among_many_classes_the_margin_is_on_the_lead(theta):
    rng = np.random.default_rng(0)
    means, stds = rng.normal(size=(20, 4)) + np.array([2, 0, 0, 0]), rng.uniform(0.5, 1, (20, 4))
    means[0], stds[0] = [0, 0, -50, -50], 1  # a tie with one rival: the worst case
    own = means[:, :1] + stds[:, :1] * QUANTILES - 2**0.5 * theta
    exact = 1 - ndtr((own[:, None] - means[:, 1:, None]) / stds[:, 1:, None]).prod(1).mean(1)
    bounds = upper("zero-one", means, stds, theta, 0)
    assert (exact - 1e-3 <= bounds).all()
    assert (bounds <= exact + 0.01).all()
    assert 1 <= bounds[0] * mean_factor_upper("zero-one", theta, 1) < 1 + 1e-9


@pytest.mark.parametrize(("loss", "power"), [("absolute", 1), ("squared", 2)])
def test_without_a_margin_the_factor_is_that_of_the_worst_spread(loss, power):
    losses = np.minimum(1, abs(1 + np.linspace(0.5, 2, 151)[:, None] * QUANTILES) ** power)
    assert 1 <= mean_factor_upper(loss, 0, 1) * losses.mean(axis=1).min() < 1.001
    assert mean_factor_upper("zero-one", 0, 1) == mean_factor_upper("within", 0, 1) == 2


@pytest.mark.parametrize("margin", [0.1, 0.6])
def test_a_margin_loss_carries_its_whole_budget(margin, coarse):
    def scores(means, error):
        return Scores(*np.broadcast_arrays(np.array([means]), error, 0.2, 1e-3))

    def assert_loss(loss, means, expected):
        found = twin(loss).with_margin(scores(means, 0.01), y, np.array([margin]))
        assert abs(found - np.minimum(1, expected)) < 1e-14

    y, rounding = np.zeros(1), 1 + 4 * coarse.U
    lead = scores([1, 0.2], 0.01 + margin * 0.5**0.5 * rounding)
    assert_loss("zero-one", [1, 0.2], twin("zero-one").expected(lead, y))
    for mean in (0.1, -0.9):
        near = twin("within").expected(scores([mean], 0.01 + 2 * margin), y)
        for loss, slope in (("absolute", 1), ("squared", 2)):
            plain = twin(loss).expected(scores([mean], 0.01), y)
            assert_loss(loss, [mean], (plain + min(1, 2 * margin * slope) * near) * rounding)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("zero-one", [0, 1, 1, 1, 1]),
        ("within", [0, 0, 0, 1, 1]),
        ("absolute", [0, 0.5, 1, 1, 1]),
        ("squared", [0, 0.25, 1, 1, 1]),
    ],
)
def test_another_models_predictions_get_the_plain_loss(loss, expected, coarse):
    found = twin(loss).of_predictions(np.array([3, 2, 5, -3, np.nan]), np.full(5, 3.0), 2.0)
    rounded = np.minimum(1, np.array(expected) * (1 + 16 * coarse.U))
    assert found == pytest.approx(rounded, abs=1e-15)
    assert found.dtype == np.float64


def test_two_classes_may_have_a_score_each():
    scores = Scores(*np.broadcast_arrays(np.array([[1.0, 0.0]]), 0.0, 1.0, 1e-100))
    assert_above(twin("zero-one").expected(scores, np.zeros(1))[0], ndtr(-(0.5**0.5)), 1e-2)


def test_only_a_loss_with_a_twin_has_a_proof():
    for loss in (Loss("balanced"), miss_rate(positive=1, at_most=0.1)):
        assert type(loss_twin(loss)) is type(twin("zero-one"))
    with pytest.raises(InputError, match="No proof is known"):
        loss_twin(BOUNDED)

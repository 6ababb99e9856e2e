"""The margin loss, its factor and the single draw, against quadrature and mpmath."""

import itertools

import numpy as np
import pytest
from scipy.special import ndtr, ndtri
from scipy.stats import kstest, multivariate_normal

import pacbayes_jax as pb
from pacbayes_jax.proof._linear import score_losses_upper
from pacbayes_jax.proof._margins import (
    draw,
    margin_losses_upper,
    margins_upper,
    mean_factor_upper,
    widening_upper,
)
from pacbayes_jax.proof._scores import Scores

from exact import FAMILIES, assert_above, draw_gaussian, from_leaves, matrix, mp

QUANTILES = ndtri((np.arange(4000) + 0.5) / 4000)


def upper(loss, mean, std, margin, y):
    mean, std = np.broadcast_arrays(np.reshape(mean, (len(mean), -1)), std)
    scores = Scores(mean, 0 * mean, std, 0 * mean + 1e-100)
    return margin_losses_upper(loss, scores, np.full(len(mean), y), np.full(len(mean), margin))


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


def test_the_factor_and_the_margins_against_mpmath():
    for theta, kappa in itertools.product([1e-9, 0.5, 3, 40], [0.01, 1.1, 1e6]):
        exact = 1 / mp.ncdf(mp.mpf(theta) / kappa)
        assert exact <= mean_factor_upper("zero-one", theta, kappa) <= exact + 1e-15
    x = np.random.default_rng(0).normal(size=(30, 5)) * np.geomspace(1e-100, 1e100, 30)[:, None]
    prior = pb.IsotropicGaussian(np.zeros(5), 0.3)
    std = mp.exp(float(prior.log_std))
    for row, margin in zip(x, margins_upper(prior, 1.5, x), strict=True):
        assert 1 <= margin / (1.5 * std * mp.norm(matrix(row))) < 1 + 1e-12


def posterior_and_factors(family, classes):
    rng = np.random.default_rng(0)
    if not classes:
        posterior = draw_gaussian(family, rng)
        factor = posterior.scale_tril if family == "full" else np.eye(4) * posterior.std
        return posterior, [np.asarray(factor, float)]
    mean, factors = rng.normal(size=(4, 3)), np.tril(0.3 * rng.normal(size=(3, 4, 4))) + np.eye(4)
    if family == "diagonal":
        stds = rng.uniform(0.5, 2, (4, 3))
        return pb.DiagonalGaussian(mean, stds), [np.diag(std) for std in stds.T]
    if family == "shared":
        return pb.FullGaussian(mean, factors[0]), [factors[0]] * 3
    return pb.FullGaussian(mean, factors), factors


SHAPES = [(f, False) for f in FAMILIES] + [(f, True) for f in ("diagonal", "shared", "full")]


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("family", "classes"), SHAPES)
def test_widening_is_the_largest_singular_value(family, classes):
    posterior, factors = posterior_and_factors(family, classes)
    exact = max(np.linalg.norm(factor, 2) for factor in factors) / 0.7
    kappa = widening_upper(posterior, pb.IsotropicGaussian(0 * posterior.mean, 0.7))
    assert exact * (1 - 1e-14) <= kappa <= exact * (1 + 1e-5)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("family", "classes"), SHAPES)
def test_a_draw_has_the_posteriors_law_and_its_density_ratio(family, classes):
    posterior, factors = posterior_and_factors(family, classes)
    prior = pb.IsotropicGaussian(0 * posterior.mean + 0.2, 0.7)
    means, noise = np.reshape(posterior.mean, (4, -1)).T, []
    for seed in range(60):
        weights, log_ratio = draw(posterior, prior, seed)
        assert weights.shape == posterior.mean.shape
        exact = 0
        for w, mean, factor in zip(weights.reshape(4, -1).T, means, factors, strict=True):
            exact += multivariate_normal.logpdf(w, mean, factor @ factor.T)
            exact -= multivariate_normal.logpdf(w, np.full(4, 0.2), 0.49)
            noise.extend(np.linalg.solve(factor, w - mean))
        assert exact - 1e-13 <= log_ratio <= exact + 1e-10
    assert kstest(noise, "norm").pvalue > 0.001


@pytest.mark.parametrize(("loss", "power"), [("absolute", 1), ("squared", 2)])
def test_without_a_margin_the_factor_is_that_of_the_worst_spread(loss, power):
    losses = np.minimum(1, abs(1 + np.linspace(0.5, 2, 151)[:, None] * QUANTILES) ** power)
    assert 1 <= mean_factor_upper(loss, 0, 1) * losses.mean(axis=1).min() < 1.001
    assert mean_factor_upper("zero-one", 0, 1) == mean_factor_upper("within", 0, 1) == 2


def test_a_margin_carries_its_whole_budget(coarse):
    x, prior = np.array([[3.0, 4], [0, 0], [0, 1]]), from_leaves([0, 0], 0.5)
    epsilon = 2 * ((2 + 8) * coarse.U + coarse.EXP_ERROR)
    expected = 1.5 * np.exp(0.5) * (np.array([5, 0, 1]) + coarse.UNDERFLOW) * (1 + epsilon)
    assert abs(margins_upper(prior, 1.5, x) - expected).max() < 1e-13


@pytest.mark.parametrize("margin", [0.1, 0.6])
def test_a_margin_loss_carries_its_whole_budget(margin, coarse):
    def scores(means, error):
        return Scores(*np.broadcast_arrays(np.array([means]), error, 0.2, 1e-3))

    def assert_loss(loss, means, expected):
        found = margin_losses_upper(loss, scores(means, 0.01), y, np.array([margin]))
        assert abs(found - np.minimum(1, expected)) < 1e-14

    y, rounding = np.zeros(1), 1 + 4 * coarse.U
    lead = scores([1, 0.2], 0.01 + margin * 0.5**0.5 * rounding)
    assert_loss("zero-one", [1, 0.2], score_losses_upper("zero-one", lead, y))
    for mean in (0.1, -0.9):
        near = score_losses_upper("within", scores([mean], 0.01 + 2 * margin), y)
        for loss, slope in (("absolute", 1), ("squared", 2)):
            plain = score_losses_upper(loss, scores([mean], 0.01), y)
            assert_loss(loss, [mean], (plain + min(1, 2 * margin * slope) * near) * rounding)


def test_a_factor_and_a_widening_are_rounded_up(slack):
    for x in np.linspace(0.1, 2, 8).tolist():
        assert_above(mean_factor_upper("absolute", x, 1.1), 1 / mp.ncdf(mp.mpf(x) / 1.1), slack)
        kappa = widening_upper(from_leaves([0, 0], [x, -1]), from_leaves([0, 0], 0.25))
        assert_above(kappa, mp.exp(mp.mpf(x) - 0.25), slack)


@pytest.mark.parametrize("widest", range(3))
@pytest.mark.parametrize("part", ["diagonal", "lower", "shared lower"])
def test_the_widest_class_sets_the_widening(part, widest):
    logs, lowers = np.zeros((3, 2)), np.zeros((3, 2, 2))
    if part == "diagonal":
        logs[widest, 0] = np.log(2)
    else:
        lowers[widest, 1, 0] = 1.5
    leaves = (logs[0], lowers[widest]) if part == "shared lower" else (logs, lowers)
    kappa = widening_upper(from_leaves(np.zeros((2, 3)), *leaves), from_leaves(np.zeros((2, 3)), 0))
    assert_above(kappa, 2, 1e-5)


def test_nothing_rests_on_the_accuracy_of_the_eigenvalue(slack, monkeypatch):
    monkeypatch.setattr(np.linalg, "eigvalsh", lambda _: np.array([3.0]))
    monkeypatch.setattr(np.linalg, "cholesky", lambda _: np.diag([0, 2**0.5]))
    for log in np.linspace(0.7, 1, 12):
        posterior = from_leaves([0, 0], [log, 0], np.zeros((2, 2)))
        assert_above(widening_upper(posterior, from_leaves([0, 0], 0)), mp.exp(log), 1e-5)


def test_a_draws_density_ratio_is_rounded_up(slack):
    for seed in range(8):
        (weight,), found = draw(from_leaves([0.5], 0), from_leaves([0], 0), seed)
        assert_above(found, weight / 2 - 0.125, slack)


@pytest.mark.parametrize("correlated", [False, True])
def test_a_draws_density_ratio_carries_its_whole_budget(correlated, coarse):
    rng = np.random.default_rng(0)
    mean, logs, lower = *rng.normal(size=(2, 4)), np.tril(rng.normal(size=(4, 4)), -1)
    posterior = from_leaves(mean, logs, lower if correlated else None)
    weights, found = draw(posterior, from_leaves(np.full(4, 0.2), -0.5), seed=3)
    factor = np.diag(np.exp(logs)) + correlated * lower
    # A saved model's draw is made again from its seed, so the stream must never change.
    noise = np.random.RandomState(np.random.PCG64([3, 1])).standard_normal(4)
    assert weights == pytest.approx(mean + factor @ noise, abs=1e-14)
    epsilon = 2 * ((4 + 8) * coarse.U + coarse.EXP_ERROR)
    error = epsilon * (abs(factor) @ abs(noise) + abs(mean - 0.2)) + coarse.UNDERFLOW
    far = np.sum(((abs(weights - 0.2) + error) * np.exp(0.5)) ** 2)
    squares = far * (1 + 2 * coarse.EXP_ERROR + 8 * coarse.U) - noise @ noise * (1 - 2 * coarse.U)
    assert abs(found - (squares / 2 - 4 * 0.5 - logs.sum())) < 1e-12

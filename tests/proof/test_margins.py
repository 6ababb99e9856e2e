"""Margins, the mean's factor and the single draw, against quadrature and mpmath."""

import itertools

import numpy as np
import pytest
from scipy.stats import kstest, multivariate_normal

import pacbayes_jax as pb
from pacbayes_jax.losses import ZERO_ONE
from pacbayes_jax.proof._margins import (
    draw,
    margins_upper,
    mean_risk_upper,
    widening_upper,
)

from exact import FAMILIES, assert_above, draw_gaussian, from_leaves, matrix, mp


def test_the_factor_and_the_margins_against_mpmath():
    for theta, kappa in itertools.product([1e-9, 0.5, 3, 40], [0.01, 1.1, 1e6]):
        exact = 1 / mp.ncdf(mp.mpf(theta) / kappa)
        assert exact <= mean_risk_upper(ZERO_ONE, 1.0, theta, kappa) <= exact + 1e-15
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


def test_a_margin_carries_its_whole_budget(coarse):
    x, prior = np.array([[3.0, 4], [0, 0], [0, 1]]), from_leaves([0, 0], 0.5)
    epsilon = 2 * ((2 + 8) * coarse.U + coarse.EXP_ERROR)
    expected = 1.5 * np.exp(0.5) * (np.array([5, 0, 1]) + coarse.UNDERFLOW) * (1 + epsilon)
    assert abs(margins_upper(prior, 1.5, x) - expected).max() < 1e-13


def test_with_no_margin_the_factor_is_the_losss_own():
    assert mean_risk_upper(pb.losses.absolute(1), 0.25) == 0.33
    assert mean_risk_upper(ZERO_ONE, 0.25, 1.0) == mean_risk_upper(ZERO_ONE, 0.25, 1.0, 1.0) < 0.5


def test_a_factor_and_a_widening_are_rounded_up(slack):
    for x in np.linspace(0.1, 2, 8).tolist():
        assert_above(mean_risk_upper(ZERO_ONE, 0.3, x, 1.1), 0.3 / mp.ncdf(mp.mpf(x) / 1.1), slack)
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

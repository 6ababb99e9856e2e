"""The margin loss, its factor and the single draw, against quadrature and mpmath."""

import itertools

import numpy as np
import pytest
from scipy.special import ndtr, ndtri
from scipy.stats import kstest, multivariate_normal

import pacbayes_jax as pb
from pacbayes_jax.proof._margins import (
    draw,
    margin_losses_upper,
    margins_upper,
    mean_factor_upper,
    widening_upper,
)
from pacbayes_jax.proof._scores import Scores

from exact import FAMILIES, draw_gaussian, matrix, mp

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

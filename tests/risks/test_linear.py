"""`pb.risks.linear`, in the search and in the certificate, against numerical integration."""

import functools
import math

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from jax.test_util import check_grads
from score_losses import BOUNDED, LOSSES, gaussian_mean

import pacbayes_jax as pb

import reference

# Each row reads one weight, so it has a mean and a std of its own.
MEANS = np.array([0.3, -1.5, 6.0, -4.0, 0.9, 20.0, 0.0, 1.0])
STDS = np.array([1.0, 0.2, 0.5, 3.0, 0.01, 15.0, 300.0, 0.05])
X, Y = np.eye(8), np.array([1, 0, 1, 1, 1, 0, 0, 1])


def posterior():
    return pb.DiagonalGaussian(MEANS, STDS)


@functools.cache
def truths(name):
    return np.array([float(gaussian_mean(name, *row)) for row in zip(MEANS, STDS, Y, strict=True)])


@pytest.mark.parametrize("name", LOSSES)
def test_the_risk_is_the_integral_in_the_losss_units(name):
    risk = pb.risks.linear(LOSSES[name][0])
    by_row = jax.vmap(lambda w: risk(posterior(), X, Y, sample_weight=w))(jnp.eye(8))
    np.testing.assert_allclose(by_row, truths(name), rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("name", BOUNDED)
def test_the_certificate_is_never_below_the_reference_and_close_to_it(x64, name):
    risk, repeats = pb.risks.linear(LOSSES[name][0]), 2000
    rows = np.tile(X, (repeats, 1)), np.tile(Y, repeats)
    found = pb.certify(risk, posterior(), posterior(), *rows, prior_data="none", theorem="seeger")
    truth, top = truths(name).mean(), found.max_loss
    assert truth <= found.empirical_risk <= truth * 1.001
    nats = mp.log(2 * mp.sqrt(8 * repeats) / mp.mpf("0.05")) / (8 * repeats)
    bound = top * reference.kl_inv_upper(mp.mpf(truth) / top, nats)
    assert bound <= found.bound <= bound * 1.001
    assert "fixed-loss" in [text.code for text in found.assumptions]


@pytest.mark.parametrize("name", ["absolute", "hinge", "logistic"])
def test_the_gradient_is_that_of_the_integral(name):
    slopes, step = jax.grad(pb.risks.linear(LOSSES[name][0]))(posterior(), X, Y), 1e-4
    for i in (0, 1, 3):
        mean = functools.partial(gaussian_mean, name, y=Y[i])
        by_mean = mean(MEANS[i] + step, STDS[i]) - mean(MEANS[i] - step, STDS[i])
        by_std = mean(MEANS[i], STDS[i] * (1 + step)) - mean(MEANS[i], STDS[i] * (1 - step))
        found = [8 * slopes.mean[i], 8 * slopes.log_std[i]]
        assert found == pytest.approx([float(x / 2 / step) for x in (by_mean, by_std)], abs=1e-3)


def test_the_logistic_quadratures_slopes_are_exactly_those_of_its_values(x64):
    """A line search would stall on slopes that were only as near as the integral."""
    of_gaussian = functools.partial(pb.losses.logistic(4)._of_gaussian, y=Y)
    check_grads(of_gaussian, (MEANS + 0.013, STDS), order=2, eps=1e-6, atol=1e-7, rtol=1e-6)


def line(n=400):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=n), np.ones(n)])
    return X, X @ [300.0, 1000.0] + 10 * rng.normal(size=n)


def test_a_search_finds_targets_that_lie_far_beyond_the_clip():
    (X, y), risk = line(), pb.risks.linear(pb.losses.squared(clip=30))
    prior = pb.DiagonalGaussian(np.zeros(2), std=500.0)
    objective = pb.objective(risk, prior, n=len(y))
    found, history = pb.train(objective, pb.FullGaussian.from_diagonal(prior), X, y)
    certificate = pb.certify(risk, found, prior, X, y, prior_data="none")
    assert certificate.max_loss == 900
    assert 90 < certificate.empirical_risk < certificate.bound < 230
    assert history.objective[-1] == pytest.approx(certificate.bound, rel=1e-3)
    assert history.risk[-1] == pytest.approx(certificate.empirical_risk, rel=1e-3)


def test_lam_multiplies_the_risk_in_the_losss_units():
    risk, prior = pb.risks.linear(pb.losses.absolute(2.5)), pb.DiagonalGaussian(MEANS + 1, STDS * 9)
    r, kl = truths("absolute").mean(), float(pb.kl(posterior(), prior))
    assert pb.objective(risk, prior, n=8, lam=70.0)(posterior(), X, Y) == pytest.approx(r + kl / 70)
    options = {"theorem": "hoeffding_linear", "lam": 40.0}
    rows = np.tile(X, (900, 1)), np.tile(Y, 900)
    found = pb.certify(risk, posterior(), posterior(), *rows, prior_data="none", **options)
    assert found.bound == pytest.approx(r + math.log(20) / 40 + 40 * 2.5**2 / (8 * 7200))
    assert found.parameters == {"lam": 40.0, "a": 0.0, "b": 2.5}


def test_an_unclipped_loss_trains_to_the_bayes_posterior_and_needs_tails_to_certify():
    (X, y), risk = line(), pb.risks.linear(pb.losses.squared(clip=math.inf))
    prior, lam = pb.DiagonalGaussian(np.zeros(2), std=500.0), 2.0
    found, _ = pb.train(pb.objective(risk, prior, n=len(y), lam=lam), prior, X, y)
    precision = 2 * lam * X.T @ X / len(y) + np.eye(2) / 500**2
    exact = np.linalg.solve(precision, 2 * lam * X.T @ y / len(y))
    np.testing.assert_allclose(found.mean, exact, atol=0.05)
    np.testing.assert_allclose(found.std, precision.diagonal() ** -0.5, rtol=0.1)

    certify = functools.partial(pb.certify, risk, found, prior, X, y, prior_data="none")
    for options in ({}, {"theorem": "sub_gaussian", "lam": 1}, {"theorem": "sub_gamma", "s2": 1}):
        with pytest.raises(pb.InputError, match="constants for its tails"):
            certify(**options)
    stated = certify(theorem="sub_gaussian", lam=0.5, s2=4e4)
    risk = float(np.mean((X @ found.mean - y) ** 2 + X**2 @ found.std**2))
    assert stated.bound == pytest.approx(risk + 2 * (stated.kl + math.log(20)) + 25, rel=1e-4)
    assert (stated.max_loss, stated.mean_predictor_bound) == (math.inf, stated.bound)
    assert any("variance factor 40000" in text for text in stated.assumptions)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pb.risks.linear(pb.losses.hinge(2))(posterior(), X, 2 * Y - 1), "must be 0 or 1"),
        (lambda: pb.risks.linear(LOSSES["costs"][0])(posterior(), X, Y + 1), "must be 0 or 1"),
        (lambda: pb.risks.linear(pb.losses.absolute()), "no clip"),
        (lambda: pb.risks.linear(max), "pb.losses.custom"),
        (lambda: pb.risks.linear(pb.losses.Loss("balanced")), "only pb.fit"),
        (lambda: pb.losses.logistic(clip=0), "clip must be positive"),
        (lambda: pb.losses.within(math.inf), "must be finite"),
        (lambda: pb.losses.costs(miss=-1, false_alarm=1), "at least 0"),
        (lambda: pb.losses.costs(miss=0, false_alarm=0), "larger cost must be positive"),
        (lambda: pb.fit(X, Y, loss=pb.losses.hinge(2)), "serves only your own loop"),
        (lambda: pb.fit(X, Y, loss=pb.losses.squared(math.inf)), "no clip serves only"),
        (lambda: pb.audit_predictions(Y, Y, loss=pb.losses.hinge(2)), "serves only your own"),
        (
            lambda: pb.objective(
                pb.risks.linear(pb.losses.hinge(2)),
                posterior(),
                n=8,
                theorem="alquier",
                lam=1,
                psi=1,
            ),
            "claim about an unclipped loss",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(pb.InputError, match=message):
        call()

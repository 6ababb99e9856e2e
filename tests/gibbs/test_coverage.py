"""Each guarantee holds where the true risk is known, and fails once a protection is removed."""

import jax
import numpy as np
import pytest
from scipy.stats import binom, norm

import pacbayes_jax as pb
from pacbayes_jax import proof

RUNS, DELTA, ROWS, MODELS = 30, 0.2, 30, 500
LIMIT = binom.isf(0.001, RUNS, DELTA)  # failures that chance can explain


def failures(is_false):
    return sum(is_false(np.random.default_rng(seed)) for seed in range(RUNS))


def check(is_false, monkeypatch, protection):
    assert failures(is_false) <= LIMIT
    monkeypatch.setattr(proof, protection, lambda *_: 0.0)
    assert failures(is_false) > LIMIT


def coins(rng):
    """Every model's true risk is 1/2."""
    return rng.random((ROWS, MODELS)) < 0.5


def is_below_half(losses, prior=None, **options):
    posterior = pb.gibbs.finite(losses.mean(axis=0), lam=1e4, prior=prior)
    options = {"prior_data": "none", "delta": DELTA} | options
    return pb.gibbs.certify_finite(posterior, losses, **options).bound < 0.5


def test_the_luckiest_model_needs_its_kl(monkeypatch):
    check(lambda rng: is_below_half(coins(rng)), monkeypatch, "finite_kl_upper")


def test_lever_needs_the_exact_posterior(monkeypatch):
    def is_false(rng):
        return is_below_half(coins(rng), theorem="lever", lam=0.1)

    check(is_false, monkeypatch, "gibbs_distance_upper")


def test_lever_needs_its_lam():
    assert failures(lambda rng: is_below_half(coins(rng), theorem="lever", lam=1e4)) <= LIMIT


def test_rows_that_trained_the_models_must_not_count():
    def is_false(rng, prior_data):
        losses = coins(rng)[:, :5]
        losses[:20] = False
        return is_below_half(losses, prior_data=prior_data)

    assert failures(lambda rng: is_false(rng, np.arange(20))) <= LIMIT
    assert failures(lambda rng: is_false(rng, "none")) > LIMIT


def test_a_private_prior_needs_its_price():
    def is_false(rng, declared):
        losses = coins(rng)
        draw = pb.gibbs.private_draw(losses, epsilon=8.0, key=jax.random.key(rng.integers(1000)))
        return is_below_half(losses[:, [draw.index]], prior_data=draw if declared else "none")

    assert failures(lambda rng: is_false(rng, True)) <= LIMIT
    assert failures(lambda rng: is_false(rng, False)) > LIMIT


@pytest.mark.parametrize("averaged", [False, True])
def test_a_regression_that_memorises_noise_needs_its_kl(monkeypatch, averaged):
    def is_false(rng):
        # A row is one of 40 categories, and its target a fair -1 or 1.
        features, y = np.eye(40)[rng.integers(40, size=ROWS)], rng.choice([-1.0, 1.0], ROWS)
        model = pb.gibbs.linear_regression(features, y, sigma=0.1, sigma_prior=1.0)
        mean, scale = np.asarray(model.posterior.mean), np.asarray(model.posterior.scale_tril)
        offsets, std = mean - np.array([[-1], [1]]), np.linalg.norm(scale, axis=1)
        truth = np.mean(norm.cdf((offsets - 0.5) / std) + norm.cdf((-offsets - 0.5) / std))
        if averaged:
            model, features = pb.gibbs.model_average([model]), [features]
        certificate = pb.gibbs.certify_regression(
            model, features, y, loss=pb.losses.within(0.5), prior_data="none", delta=DELTA
        )
        return certificate.bound < truth

    check(is_false, monkeypatch, "kl_upper")


def test_heavy_tails_need_the_divergence(monkeypatch):
    def is_false(rng):
        losses = rng.standard_t(3, (ROWS, MODELS))  # mean 0, variance 3, and no third moment
        posterior = pb.gibbs.finite(losses.mean(axis=0), lam=1e4)
        options = {"prior_data": "none", "delta": DELTA, "variance": 3.0}
        return pb.gibbs.certify_hostile(posterior, losses, **options).bound < 0

    check(is_false, monkeypatch, "finite_renyi_upper")


def test_a_series_needs_its_mixing():
    # A fair two-state chain that flips with chance f has alpha_j = (1 - 2f)^j / 4.
    n, flip, delta, runs = 20_000, 0.002, 0.1, 100
    posterior = pb.gibbs.hostile([0.5], moment=1.0)

    def bounds(mixing):
        for rng in map(np.random.default_rng, range(runs)):
            losses = (rng.integers(2) + np.cumsum(rng.random((n, 1)) < flip, axis=0)) % 2
            options = {"prior_data": "none", "delta": delta, "mixing": mixing}
            yield pb.gibbs.certify_hostile(posterior, losses, **options).bound

    honest, limit = (
        np.array(list(bounds((1 - 2 * flip) / (8 * flip)))),
        binom.isf(0.001, runs, delta),
    )
    assert np.sum(honest < 0.5) <= limit
    assert honest.max() < 1
    assert sum(bound < 0.5 for bound in bounds(0.0)) > limit

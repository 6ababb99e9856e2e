"""Many classes: the search's quadrature and the proof's upper bound, against mpmath."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest

import pacbayes_jax as pb

RISK = pb.risks.linear_zero_one()


def true_error(means, stds, label):
    means, stds = [mp.mpf(float(m)) for m in means], [mp.mpf(float(s)) for s in stds]
    others = [k for k in range(len(means)) if k != label]

    def wins(t):
        score = means[label] + stds[label] * t
        return mp.npdf(t) * mp.fprod(mp.ncdf((score - means[k]) / stds[k]) for k in others)

    steps = [(means[k] - means[label]) / stds[label] for k in others]
    return 1 - mp.quad(wins, sorted({-10, 0, 10, *(t for t in steps if abs(t) < 10)}))


def proved_error(means, stds, label):
    posterior = pb.DiagonalGaussian(np.array([means], float), np.array([stds], float))
    return pb.certify(
        RISK, posterior, posterior, [[1.0]], [label], prior_data="none"
    ).empirical_risk


@pytest.mark.parametrize("seed", range(12))
def test_proof_is_just_above_the_truth(x64, seed):
    rng = np.random.default_rng(seed)
    classes = 3 + seed % 4
    means, stds = rng.normal(size=classes) * (seed % 3), rng.uniform(0.7, 1.4, classes)
    truth = true_error(means, stds, 0)
    assert truth <= proved_error(means, stds, 0) <= truth + 1.5e-3
    posterior = pb.DiagonalGaussian(means[None], stds[None])
    assert RISK(posterior, np.ones((1, 1)), np.array([0])) == pytest.approx(float(truth), abs=1e-3)


@pytest.mark.parametrize("narrow", [0.3, 0.01, 1e-6])
@pytest.mark.parametrize("label", [0, 1])
def test_proof_holds_where_quadrature_is_too_low(x64, narrow, label):
    means, stds = [0.3, 0.0, 0.1], [1.0, narrow, 2 * narrow]
    truth = true_error(means, stds, label)
    assert truth <= proved_error(means, stds, label) <= truth + 0.06


def test_two_classes_are_exact(x64):
    truth = mp.ncdf(-0.7 / mp.sqrt(0.3**2 + 2**2))
    assert truth <= proved_error([0.5, -0.2], [0.3, 2.0], 0) <= truth + 1e-9


def test_a_cancelling_score_cannot_flatter_the_proof(x64):
    # In float64 the rival's score of 1 vanishes between the other two terms.
    mean = np.array([[0.5, 1e16, -9], [0, 1, 0], [0, -1e16, 0]])
    posterior = pb.DiagonalGaussian(mean, 1e-3)
    X, y = np.ones((1, 3)), np.array([0])
    assert (X @ mean).argmax() == 0
    assert pb.certify(RISK, posterior, posterior, X, y, prior_data="none").empirical_risk == 1


def _families(rng, d, classes):
    mean = rng.normal(size=(d, classes))
    factors = np.tril(0.3 * rng.normal(size=(classes, d, d)), -1) + np.eye(d)
    return [
        pb.IsotropicGaussian(mean, 0.8),
        pb.DiagonalGaussian(mean, rng.uniform(0.6, 1.2, (d, classes))),
        pb.FullGaussian(mean, factors[0]),
        pb.FullGaussian(mean, factors),
    ]


@pytest.mark.parametrize("family", range(4))
def test_search_and_proof_agree_with_real_draws(family):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 3)), rng.integers(4, size=30)
    X[0] = 0
    y[0] = 1  # a row of zeros ties, and argmax then answers 0
    posterior = _families(rng, 3, 4)[family]
    draws = jax.vmap(posterior.sample)(jax.random.split(jax.random.key(0), 20000))
    drawn = np.mean((X @ np.asarray(draws)).argmax(axis=-1) != y)
    proved = pb.certify(RISK, posterior, posterior, X, y, prior_data="none").empirical_risk
    assert proved == pytest.approx(drawn, abs=0.004)
    assert RISK(posterior, X, y) == pytest.approx(proved, abs=0.002)


def test_training_with_a_shared_factor_reaches_a_stationary_point():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=400)
    X = 3 * np.eye(4)[y] + rng.normal(size=(400, 4))
    prior = pb.IsotropicGaussian(jnp.zeros((4, 4)), 1.0)
    objective = pb.objective(RISK, prior, n=400)
    posterior, history = pb.train(
        objective, pb.FullGaussian(prior.mean, jnp.eye(4)), X, y, steps=40
    )
    slopes = jax.tree.leaves(jax.grad(objective)(posterior, X, y))
    assert max(np.abs(slope).max() for slope in slopes) < 2e-3
    certificate = pb.certify(RISK, posterior, prior, X, y, prior_data="none")
    assert certificate.bound == pytest.approx(float(history.objective[-1]), abs=1e-3)
    assert certificate.bound < 0.3


@pytest.mark.parametrize("label", [-1, 3, 0.5, np.nan])
def test_a_label_out_of_range_is_an_error_or_nan(label):
    posterior = pb.DiagonalGaussian(jnp.zeros((1, 3)), 1.0)
    X, y = np.ones((2, 1)), np.array([0, label], float)
    with pytest.raises(ValueError, match="from 0 to 2"):
        pb.certify(RISK, posterior, posterior, X, y, prior_data="none")
    assert np.isnan(jax.jit(RISK)(posterior, X, y))

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from scipy.special import logsumexp, rel_entr

import pacbayes_jax as pb

RISKS = np.array([0.30, 0.12, 0.10, 0.45, 0.10])
PRIOR = np.array([0.3, 0.2, 0.1, 0.1, 0.3])
RIVALS = np.random.default_rng(0).dirichlet(np.ones(5), 500)


@pytest.mark.parametrize("lam", [0.0, 1e-3, 1.0, 40.0, 3000.0])
def test_the_donsker_varadhan_identity(x64, lam):
    posterior = pb.gibbs.finite(RISKS, lam=lam, prior=PRIOR)
    with mp.workdps(50):
        masses = [mp.mpf(p) * mp.exp(-mp.mpf(lam) * r) for p, r in zip(PRIOR, RISKS, strict=True)]
        weights, least = [float(m / sum(masses)) for m in masses], float(-mp.log(sum(masses)))
    np.testing.assert_allclose(posterior.weights, weights, rtol=1e-12)
    assert abs(lam * float(posterior.risk) + float(posterior.kl) - least) < 1e-12
    assert np.all(lam * RIVALS @ RISKS + rel_entr(RIVALS, PRIOR).sum(axis=1) > least)


@pytest.mark.parametrize("lam", [1e9, 1e38, 1e300, np.inf])
def test_a_huge_lam_shares_the_best_models_by_their_prior(lam):
    posterior = pb.gibbs.finite(RISKS, lam=lam, prior=PRIOR)
    np.testing.assert_allclose(posterior.weights, [0, 0, 0.25, 0, 0.75], rtol=1e-6)
    assert float(posterior.kl) == pytest.approx(-np.log(0.4), rel=1e-6)


def test_a_model_outside_the_prior_gets_no_weight():
    posterior = pb.gibbs.finite(RISKS, lam=np.inf, prior=[1, 1, 0, 1, 0])
    assert posterior.weights.tolist() == [0, 1, 0, 0, 0]
    assert float(posterior.kl) == pytest.approx(np.log(3))


def test_it_runs_under_jit_vmap_and_grad():
    def neg_log_z(lam):
        posterior = pb.gibbs.finite(RISKS, lam=lam)
        return lam * posterior.risk + posterior.kl, posterior.risk

    lams = np.array([1.0, 30.0, -1.0])
    (values, risks), slopes = jax.jit(jax.vmap(jax.value_and_grad(neg_log_z, has_aux=True)))(lams)
    expected = -logsumexp(-lams[:2, None] * RISKS, b=0.2, axis=1)
    np.testing.assert_allclose(values[:2], expected, rtol=1e-5)
    np.testing.assert_allclose(slopes[:2], risks[:2], rtol=1e-4)
    assert np.isnan(values[2])


def test_predict_draws_a_model_for_each_row_and_predict_mean_averages():
    posterior = pb.gibbs.finite(RISKS, lam=5.0)
    labels = posterior.predict(np.tile(list("abcde"), (4000, 1)), key=jax.random.key(0))
    shares = [np.mean(labels == label) for label in "abcde"]
    np.testing.assert_allclose(shares, posterior.weights, atol=0.025)
    np.testing.assert_allclose(posterior.predict_mean(np.eye(5)), posterior.weights, rtol=1e-6)
    traced = jax.jit(pb.gibbs.Finite.predict_mean)(posterior, np.eye(5))
    np.testing.assert_allclose(traced, posterior.weights, rtol=1e-6)


@pytest.mark.parametrize("p", [1.5, 2.0, 4.0])
@pytest.mark.parametrize("moment", [1e-7, 1e-3, 10.0])
def test_the_hostile_posterior_attains_the_least_bound(x64, p, moment):
    def bound(weights):
        power_mean = np.sum(PRIOR * (weights / PRIOR) ** p, axis=-1) ** (1 / p)
        return weights @ RISKS + (moment / 0.05) ** (1 - 1 / p) * power_mean

    weights = np.asarray(pb.gibbs.hostile(RISKS, moment=moment, p=p, prior=PRIOR).weights)
    room = np.maximum(bound(weights) - RISKS, 0)
    assert PRIOR @ room ** (p / (p - 1)) == pytest.approx(moment / 0.05, rel=1e-8)
    assert bound(weights) < bound(RIVALS).min()


def test_the_hostile_posterior_has_the_true_derivative(x64):
    def risk(moment):
        return pb.gibbs.hostile(RISKS, moment=moment, prior=PRIOR).risk

    by_steps = (float(risk(1.001e-3)) - float(risk(0.999e-3))) / 2e-6
    assert float(jax.jit(jax.grad(risk))(1e-3)) == pytest.approx(by_steps, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"risks": [0.1, np.nan]}, r"risks\[1\] is nan"),
        ({"risks": []}, "no empty axis"),
        ({"risks": np.ones((2, 2))}, r"shape \(models\)"),
        ({"risks": [0.0, 1e300]}, "too large for float32"),
        ({"lam": -1}, "lam must be at least 0"),
        ({"lam": np.nan}, "lam must be at least 0"),
        ({"lam": jnp.ones(2)}, "Use jax.vmap"),
        ({"prior": [1, 1, 1]}, "3 entries for 2 models"),
        ({"prior": [-1, -2]}, "softmax"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(pb.InputError, match=message):
        pb.gibbs.finite(**{"risks": [0.1, 0.2], "lam": 1.0} | arguments)

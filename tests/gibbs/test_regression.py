import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from scipy.special import logsumexp

import pacbayes_jax as pb

POSTER = {"sigma": 0.25, "sigma_prior": 200**0.5}


def poster_data():
    rng = np.random.RandomState(42)
    x = rng.rand(15, 1) * 2 * np.pi
    y = np.sin(x[:, 0]) + rng.normal(0, 0.25, 15)
    return [x ** np.append(np.arange(1, degree + 1), 0) for degree in range(1, 8)], y


def exact(features, y, sigma, sigma_prior, eta):
    """-ln Z from the n-by-n marginal, and the rest from the normal equations, in 80 digits."""
    with mp.workdps(80):
        F, y, (n, d) = mp.matrix(features.tolist()), mp.matrix(y.tolist()), features.shape
        s2, p2 = mp.mpf(sigma) ** 2, mp.mpf(sigma_prior) ** 2
        marginal = s2 / eta * mp.eye(n) + p2 * F * F.T
        log_det = mp.log(mp.det(marginal / (s2 / eta)))
        constant = mp.log(2 * mp.pi * s2) / 2
        evidence = eta * n * constant + (log_det + (y.T * mp.lu_solve(marginal, y))[0]) / 2
        S = (eta * F.T * F / s2 + mp.eye(d) / p2) ** -1
        mean, spread = eta * S * F.T * y / s2, F * S * F.T
        squares = mp.norm(y - F * mean) ** 2 + sum(spread[i, i] for i in range(n))
        size = (sum(S[i, i] for i in range(d)) + mp.norm(mean) ** 2) / p2
        numbers = evidence, constant + squares / (2 * s2 * n), (size - d + log_det) / 2
        return np.array(numbers, float), np.array(list(mean), float), np.array(S.tolist(), float)


def test_the_posters_table_to_four_decimals_in_default_precision():
    features, y = poster_data()
    models = [pb.gibbs.linear_regression(f, y, **POSTER) for f in features]
    evidences = [50.0064, 54.8103, 30.1619, 37.4873, 43.7316, 51.2141, 59.8043]
    kls = [10.5137, 16.4657, 22.9678, 29.8362, 37.0443, 44.5970, 52.8529]
    assert [round(float(model.neg_log_evidence), 4) for model in models] == evidences
    assert [round(float(model.kl), 4) for model in models] == kls

    average = pb.gibbs.model_average(models)
    assert np.argmax(average.weights) + 1 == 3
    total = -logsumexp(-np.array(evidences), b=1 / 7)
    assert float(average.neg_log_evidence) == pytest.approx(total, abs=1e-4)
    assert 15 * float(average.risk) + float(average.kl) == pytest.approx(total, abs=1e-4)
    assert total < min(evidences) + np.log(7)  # so averaging has the better evidence bound


@pytest.mark.parametrize(
    ("rows", "eta", "traced"),
    [(15, 1.0, False), (15, 0.25, False), (15, 0.25, True), (4, 1, False)],
)
def test_it_matches_mpmath_on_ill_conditioned_features(x64, rows, eta, traced):
    features, y = poster_data()
    features, y = features[-1][:rows], y[:rows]

    def fit(eta):
        return pb.gibbs.linear_regression(features, y, eta=eta, **POSTER)

    model = (jax.jit(fit) if traced else fit)(eta)
    numbers, mean, covariance = exact(features, y, eta=eta, **POSTER)
    evidence, risk, kl = map(float, (model.neg_log_evidence, model.risk, model.kl))
    np.testing.assert_allclose([evidence, risk, kl], numbers, rtol=1e-9)
    assert evidence == pytest.approx(eta * rows * risk + kl, abs=1e-12)
    factor = np.asarray(model.posterior.scale_tril)
    np.testing.assert_allclose(model.posterior.mean, mean, rtol=1e-7)
    np.testing.assert_allclose(factor @ factor.T, covariance, rtol=1e-7)


def test_it_runs_under_vmap_and_grad():
    features, y = poster_data()

    def evidence(sigma_prior):
        model = pb.gibbs.linear_regression(features[2], y, sigma=0.25, sigma_prior=sigma_prior)
        return model.neg_log_evidence

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(evidence)))(np.array([2.0, -1.0]))
    assert float(values[0]) == pytest.approx(float(evidence(2.0)), rel=1e-4)
    by_steps = (float(evidence(2.01)) - float(evidence(1.99))) / 0.02
    assert float(slopes[0]) == pytest.approx(by_steps, rel=1e-2)
    assert np.isnan(values[1])


def test_train_on_the_gaussian_likelihood_recovers_the_closed_form():
    features, y = poster_data()
    model = pb.gibbs.linear_regression(features[2], y, **POSTER)

    def log_likelihood(w, x, y):
        return jax.scipy.stats.norm.logpdf(y, w @ x, 0.25)

    target = pb.gibbs.tempered(log_likelihood, model.prior, features[2], y)
    posterior, history = pb.gibbs.variational(target)
    assert float(jax.jit(pb.kl)(posterior, model.posterior)) < 1e-3
    objective, risk, kl = np.asarray(history)[:, -1]
    np.testing.assert_allclose(
        [15 * objective, risk, kl], [model.neg_log_evidence, model.risk, model.kl], atol=0.02
    )


def test_predictions_follow_the_posterior():
    features, y = poster_data()
    models = [pb.gibbs.linear_regression(f, y, sigma=1.0, sigma_prior=1.0) for f in features[:2]]
    average = pb.gibbs.model_average(models, prior=[1, 20])
    rows, weights = [f[0] for f in features[:2]], np.asarray(average.weights)
    means = np.array([x @ np.asarray(m.posterior.mean) for m, x in zip(models, rows, strict=True)])
    spreads = [
        np.sum((x @ np.asarray(m.posterior.scale_tril)) ** 2)
        for m, x in zip(models, rows, strict=True)
    ]
    repeated = [np.tile(x, (20_000, 1)) for x in rows]

    @jax.jit
    def both(key):
        return average.predict(repeated, key=key), average.predict_mean(repeated)

    draws, centre = jax.device_get(both(jax.random.key(0)))
    assert weights.min() > 0.1
    assert centre[0] == pytest.approx(weights @ means, rel=1e-4)
    assert draws.mean() == pytest.approx(centre[0], abs=0.01)
    assert np.mean(draws**2) == pytest.approx(weights @ (means**2 + spreads), rel=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": np.ones(3)}, r"features must have the shape \(rows, columns\)"),
        ({"y": np.ones(2)}, "3 rows and y has 2"),
        ({"y": [0, np.inf, 0]}, r"y\[1\] is inf"),
        ({"y": [0, 1e200, 0]}, "overflows"),
        ({"sigma": 0}, "sigma must be above 0"),
        ({"eta": jnp.ones(2)}, "eta must be one number"),
    ],
)
def test_bad_input(arguments, message):
    given = {"features": np.eye(3, 2), "y": np.ones(3), "sigma": 1.0, "sigma_prior": 1.0}
    with pytest.raises(pb.InputError, match=message):
        pb.gibbs.linear_regression(**given | arguments)

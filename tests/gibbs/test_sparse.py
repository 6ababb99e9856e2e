import itertools
import math

import jax
import numpy as np
import pytest
from scipy.stats import invgamma
from sklearn.linear_model import LassoCV

import pacbayes_jax as pb

KEY = jax.random.key(0)
LONG = {"chains": 8, "warmup": 100, "steps": 3000}
SHORT = {"sigma": 1.0, "chains": 1, "warmup": 30, "steps": 60}


def small(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    return X, 0.8 * X[:, 0] + rng.normal(size=rows)


def test_the_subsets_have_their_enumerated_law():
    (X, y), eta = small(8, 4), 0.75
    ratios = np.geomspace(1e-3, 1e5, 300)
    hyperprior = ratios * invgamma.pdf(ratios, 0.5, scale=0.5 / np.mean(X**2))
    law, mean = np.zeros(16), np.zeros(4)
    for code, mask in enumerate(map(np.flatnonzero, itertools.product([0, 1], repeat=4))):
        if len(mask) <= 3:
            # The weights and sigma integrate out in closed form, and the ratio on a grid.
            marginals = np.eye(8) + eta * ratios[:, None, None] * (X[:, mask] @ X[:, mask].T)
            solved = np.linalg.solve(marginals, y)
            masses = hyperprior * np.linalg.det(marginals) ** -0.5 * (solved @ y) ** (-eta * 8 / 2)
            masses *= 0.8 ** len(mask) / math.comb(4, len(mask))
            law[code] = masses.sum()
            mean[mask] += eta * (masses * ratios) @ solved @ X[:, mask]
    draws = np.asarray(
        pb.gibbs.sparse_regression(X, y, key=KEY, eta=eta, max_size=3, **LONG).samples
    )
    seen = np.bincount(((draws != 0) @ [8, 4, 2, 1]).ravel(), minlength=16) / 24_000
    np.testing.assert_allclose(seen, law / law.sum(), atol=0.012)
    np.testing.assert_allclose(draws.mean(axis=(0, 1)), mean / law.sum(), atol=0.012)


@pytest.mark.parametrize("known", [True, False])
def test_the_heavy_tailed_posterior_has_its_moments_on_a_grid(known):
    (X, y), eta = small(2 if known else 12, 2), 0.5
    axis = np.linspace(-6, 6, 201)
    w = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    sigmas = np.array([0.7]) if known else np.geomspace(0.2, 10, 40)
    widths = np.array([0.4]) if known else 12 * sigmas / np.linalg.norm(X)
    squares, masses = np.sum((w @ X.T - y) ** 2, axis=1), 0
    for sigma, width in zip(sigmas, widths, strict=True):
        prior = np.prod(width**3 / (width**2 + w**2) ** 2, axis=1)
        masses += prior * sigma ** (-eta * len(y)) * np.exp(-eta * squares / (2 * sigma**2))
    options = {"sigma": 0.7, "sigma_prior": 0.4} if known else {}
    draws = pb.gibbs.sparse_regression(
        X, y, key=KEY, prior="heavy-tailed", eta=eta, **LONG, **options
    )
    samples, masses = np.reshape(draws.samples, (-1, 2)), masses / masses.sum()
    np.testing.assert_allclose(samples.mean(axis=0), masses @ w, atol=0.02)
    np.testing.assert_allclose(np.mean(samples**2, axis=0), masses @ w**2, rtol=0.06)


def test_it_beats_the_lasso_with_100_rows_and_500_columns():
    errors = []
    for rng in map(np.random.default_rng, range(3)):
        X, truth = rng.normal(size=(100, 500)), np.repeat([1.0, 0.0], [5, 495])
        y = X @ truth + rng.normal(size=100)
        lasso = LassoCV(cv=3, eps=0.05, fit_intercept=False).fit(X, y)
        draws = np.asarray(
            pb.gibbs.sparse_regression(X, y, key=KEY, **SHORT, sigma_prior=2.0).samples[0]
        )
        errors.append([np.sum((w - truth) ** 2) for w in (draws.mean(axis=0), lasso.coef_)])
    assert all(ours < theirs for ours, theirs in errors)


@pytest.mark.parametrize("prior", ["subsets", "heavy-tailed"])
def test_float32_copes_with_very_little_noise(prior):
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(100, 500)), np.repeat([3000.0, 0.0], [3, 497])
    options = {"prior": prior, "sigma_prior": 3000.0 if prior == "subsets" else 0.05, **SHORT}
    draws = pb.gibbs.sparse_regression(X, X @ truth + rng.normal(size=100), key=KEY, **options)
    np.testing.assert_allclose(np.mean(np.asarray(draws.samples[0]), axis=0), truth, atol=0.5)


def test_a_posterior_on_the_empty_model_is_no_fault():
    X, y = np.random.default_rng(0).normal(size=(100, 500)), np.full(100, 1e-3)
    draws = pb.gibbs.sparse_regression(X, y, key=KEY, **SHORT, sigma_prior=1e12)
    assert not np.any(draws.mean)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "lasso"}, "prior must be one of"),
        ({"sigma_prior": 1.0}, "needs sigma too"),
        ({"prior": "heavy-tailed", "max_size": 3}, "is for prior='subsets'"),
        ({"y": np.zeros(3)}, "y is 0 throughout"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.gibbs.sparse_regression(**{"features": np.eye(3), "y": np.ones(3), "key": KEY} | options)

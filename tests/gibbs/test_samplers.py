import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy.signal import lfilter

import pacbayes_jax as pb

KEY = jax.random.key(0)
LONG = {"chains": 8, "warmup": 500, "steps": 4000}
SUBSETS = np.array([0.1, 0.2, 0.3, 0.4])  # the chances of {}, {1}, {2} and {1, 2}


def log_likelihood(w, x, y):
    return norm.logpdf(y, w @ x)


@pytest.fixture(scope="module")
def regression():
    """A tempered posterior, with its mean and covariance."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 2)) + 0.5
    y = X @ [1.0, -2.0] + rng.normal(size=40)
    covariance = np.linalg.inv(0.25 * X.T @ X + 4 * np.eye(2))
    prior = pb.IsotropicGaussian(np.zeros(2), std=0.5)
    target = pb.gibbs.tempered(log_likelihood, prior, X, y, eta=0.25)
    return target, covariance @ X.T @ y / 4, covariance


@pytest.mark.parametrize(
    ("options", "acceptance"),
    [
        ({"method": "metropolis"}, 0.234),
        ({"method": "mala"}, 0.574),
        ({"method": "sgld", "step_size": 0.002, "batch_size": 30, "steps": 12_000}, 1),
    ],
)
def test_a_sampler_finds_the_closed_form(regression, options, acceptance):
    target, mean, covariance = regression
    draws = pb.gibbs.sample(target, target._prior, key=KEY, **LONG | options)
    white = (np.reshape(draws.samples, (-1, 2)) - mean) @ np.linalg.cholesky(
        np.linalg.inv(covariance)
    )
    np.testing.assert_allclose(white.mean(axis=0), 0, atol=0.08)
    np.testing.assert_allclose(np.cov(white.T), np.eye(2), atol=0.08)
    np.testing.assert_allclose(draws.acceptance_rate, acceptance, atol=0.12)
    if options["method"] == "mala":
        np.testing.assert_allclose([draws.mean, draws.median], [mean, mean], atol=0.02)
        assert draws.problems == ()
        assert "8 chains of 4,000 draws, which certify nothing" in str(draws)


def test_the_mode_of_a_gaussian_is_its_mean(regression):
    target, mean, _ = regression
    np.testing.assert_allclose(pb.gibbs.mode(target, [0, 0]), mean, atol=1e-3)


def test_only_the_unadjusted_sampler_is_biased():
    def variance(method, step_size):
        options = {"method": method, "step_size": step_size, **LONG}
        return pb.gibbs.sample(lambda w: -(w**2) / 8, 0.0, key=KEY, **options).samples.var()

    sizes = np.array([2.0, 4.0])
    ula, mala = jax.jit(jax.vmap(lambda h: (variance("ula", h), variance("mala", h))))(sizes)
    np.testing.assert_allclose(ula, 4 / (1 - sizes / 8), rtol=0.04)
    np.testing.assert_allclose(mala, 4, rtol=0.04)


def follows_subsets(states):
    return (
        np.abs(np.bincount(np.ravel(states), minlength=4) / np.size(states) - SUBSETS).max() < 0.02
    )


def test_metropolis_hastings_corrects_a_lopsided_proposal():
    def draw(key, state):
        return (state + jnp.where(jax.random.bernoulli(key, 0.7), 1, -1)) % 4

    def log_q(proposed, state):
        return jnp.log(jnp.where(proposed == (state + 1) % 4, 0.7, 0.3))

    options = {"method": "metropolis", "proposal": (draw, log_q), **LONG}
    draws = pb.gibbs.sample(lambda state: jnp.log(SUBSETS)[state], 0, key=KEY, **options)
    assert follows_subsets(draws.samples)


def test_the_transdimensional_sampler_is_exact():
    def log_density(mask, w):
        return jnp.log(SUBSETS)[mask[0] + 2 * mask[1]] + mask @ norm.logpdf(w, 1, 0.5)

    def propose(key, mask):
        w = jax.random.normal(key, (2,))
        return mask * w, mask @ norm.logpdf(w)

    draws = pb.gibbs.transdimensional(
        log_density, propose, [0, 0], key=KEY, **LONG | {"steps": 10_000}
    )
    masks, w = jax.device_get(draws.samples)
    assert follows_subsets(masks @ [1, 2])
    np.testing.assert_allclose([w[masks].mean(), w[masks].std()], [1, 0.5], atol=0.02)


def test_the_published_transdimensional_sampler_is_not():
    # Algorithm 2 of Guedj 2019, with one point in each model.
    sizes, moves = np.array([0, 1, 1, 2]), np.zeros((4, 4))
    for state, shift in itertools.product(range(4), (-1, 1)):
        neighbours = np.flatnonzero(sizes == sizes[state] + shift)
        picked = SUBSETS[neighbours] / SUBSETS[neighbours].sum()
        moves[state, neighbours] = picked * np.minimum(1, SUBSETS[neighbours] / SUBSETS[state]) / 3
    moves += np.diag(1 - moves.sum(axis=1))
    law = np.linalg.matrix_power(moves, 1000)[0]
    np.testing.assert_allclose(law, [0.132, 0.105, 0.237, 0.526], atol=1e-3)
    assert not follows_subsets(np.random.default_rng(0).choice(4, 80_000, p=law))


def half_line(outside, w):
    return jnp.where(w > 0, -w, outside)


def on_half_line(outside, start=1.0, step_size=0.5):
    density = jax.tree_util.Partial(half_line, outside)
    return pb.gibbs.sample(density, start, key=KEY, step_size=step_size, **LONG)


def test_a_density_of_zero_is_no_fault():
    assert np.mean(np.asarray(on_half_line(-np.inf).samples)) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.nan,), "was not finite"),
        ((np.inf,), "was not finite"),
        ((-np.inf, -1.0), "was not finite"),
        ((-np.inf, 1.0, 1e6), "never moved"),
    ],
)
def test_a_broken_chain_is_reported(arguments, message):
    with pytest.raises(pb.InputError, match=message):
        on_half_line(*arguments)


def test_a_diverging_chain_is_reported_after_jit():
    @jax.jit
    def diverge(key):
        draws = pb.gibbs.sample(lambda w: -(w**2), 0.0, key=key, method="ula", step_size=2.0)
        return draws, draws.mean

    draws, mean = diverge(KEY)
    assert np.isnan(mean)
    assert "was not finite" in draws.problems[0]


def chains_of(samples):
    return pb.gibbs.Chains(samples.astype(np.float32), np.ones(8), np.zeros(8, int))


def test_the_diagnostics_of_an_autoregression():
    noise = np.random.default_rng(0).normal(size=(8, 4000, 2))
    series = np.stack([lfilter([1], [1, -a], noise[..., i]) for i, a in enumerate((0, 0.8))], -1)
    np.testing.assert_allclose(chains_of(series).ess, [32_000, 32_000 * 0.2 / 1.8], rtol=0.12)
    np.testing.assert_allclose(chains_of(series).r_hat, 1, atol=0.01)
    series[:4, :, 0] += 2  # the chains' means now vary as much as their draws
    assert chains_of(series).r_hat[0] == pytest.approx(np.sqrt(1 + 16 / 15), rel=0.02)
    assert "the chains disagree" in chains_of(series).problems[0]


def test_certify_refuses_chains_and_their_samples():
    chains, X, y = chains_of(np.ones((8, 4, 2))), np.eye(2), np.array([0, 1])
    prior = pb.DiagonalGaussian(np.zeros(2), std=1.0)
    for posterior in (chains, chains.samples):
        with pytest.raises(pb.InputError, match="neither exact nor independent"):
            pb.certify(pb.risks.linear_zero_one(), posterior, prior, X, y, prior_data="none")
    with pytest.raises(pb.InputError, match="neither exact nor independent"):
        pb.gibbs.certify_finite(chains, X, prior_data="none")


def test_without_blackjax_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "blackjax", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[samplers\]"):
        pb.gibbs.sample(jnp.negative, 0.0, key=KEY)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "nuts"}, "method must be one of"),
        ({"method": "ula"}, "cannot tune itself"),
        ({"method": "sgld", "step_size": 0.1}, "must come from pb.gibbs.target"),
        ({"batch_size": 4}, "is for method='sgld'"),
        ({"method": "metropolis", "proposal": jnp.negative}, "two functions"),
        ({"key": 0}, "key must be"),
        ({"steps": 1}, "at least 4"),
        ({"start": np.nan}, "start is nan"),
        ({"start": np.zeros(2)}, "must return one number"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.gibbs.sample(jnp.negative, **{"start": 0.0, "key": KEY} | options)

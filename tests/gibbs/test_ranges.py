"""Numbers at the limits of float32, types that differ, and keys that never change."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pacbayes_jax as pb
from pacbayes_jax import gibbs

KEY = jax.random.key(0)
COUNTS = np.random.default_rng(0).poisson(5000, 5000).astype(float)
CHAINS = {"key": KEY, "chains": 2, "warmup": 300, "steps": 700}


def test_a_model_whose_prior_is_below_float32_can_win():
    prior = 0.5 ** np.arange(1, 201)
    losses = np.arange(2000)[:, None] < np.where(np.arange(1, 201) == 151, 100, 1000)
    risks = losses.mean(axis=0)
    posterior = gibbs.finite(risks, lam=2000.0, prior=prior)
    certificate = gibbs.certify_finite(posterior, losses, prior_data="none")
    assert posterior.weights[150] == 1
    assert [float(posterior.kl), certificate.kl] == pytest.approx([151 * np.log(2)] * 2)
    assert certificate.bound < 0.16
    assert gibbs.hostile(risks, moment=1e-60, prior=prior).weights[150] == 1


def test_an_average_keeps_such_a_prior_too():
    x = np.linspace(-1, 1, 200)[:, None]
    models = [gibbs.linear_regression(f, x[:, 0], sigma=0.1, sigma_prior=1.0) for f in (x**2, x)]
    average = gibbs.model_average(models, prior=[1, 1e-50])
    loss = pb.losses.absolute(clip=1.0)
    certificate = gibbs.certify_regression(
        average, [x**2, x], x[:, 0], loss=loss, prior_data="none"
    )
    assert certificate.kl == pytest.approx(50 * np.log(10) + float(models[1].kl))


@pytest.mark.parametrize("size", [1e-22, 1e22])
def test_a_regression_draws_its_noise_at_any_scale(size):
    model = gibbs.linear_regression([[1.0]], [0.0], sigma=1.0, sigma_prior=1.0)
    draws = np.asarray(model.predict(np.full((200, 1), size), key=KEY), float)
    assert draws.std() / size == pytest.approx(0.5**0.5, rel=0.15)


def test_one_key_gives_each_study_a_private_draw_of_its_own():
    """The candidates tie on every table, so each must win about half of the studies."""
    rng = np.random.default_rng(0)
    tables = [np.repeat(rng.random((5, 1)), 2, axis=1) for _ in range(60)]
    drawn = [gibbs.private_draw(table, epsilon=0.1, key=KEY).index for table in tables * 2]
    assert drawn[:60] == drawn[60:]
    assert 0.3 < np.mean(drawn) < 0.7


def poisson(w, constant, y):
    return y * w - jnp.exp(w) - constant


def flat(w):
    return 0 * w


def counts(constant=0.0):
    return gibbs.tempered(poisson, flat, np.full(5000, constant), COUNTS)


@jax.jit
def quietly_sampled(density):
    """Under jit, a chain that rounding has frozen raises nothing."""
    return gibbs.sample(density, 8.517, **CHAINS)


@pytest.mark.parametrize("constant", [0.0, np.mean(COUNTS * np.log(5000) - 5000)])
def test_a_density_too_coarse_for_the_accept_step_is_a_problem(constant):
    """The constant makes the value small, and leaves its terms as coarse as they were."""
    assert "At the precision of float32" in " ".join(quietly_sampled(counts(constant)).problems)


@pytest.mark.usefixtures("x64")
def test_a_float32_start_is_widened_by_float64_rows():
    start, best = np.float32(8.517), np.log(COUNTS.mean())
    assert float(gibbs.mode(counts(), start)) == pytest.approx(best, abs=1e-7)
    draws = gibbs.sample(counts(), start, **CHAINS)
    assert float(draws.samples.std()) == pytest.approx(0.0002, rel=0.15)
    assert draws.problems == ()


@pytest.mark.usefixtures("x64")
def test_float32_parameters_stay_so_beside_float32_rows():
    X, start = np.ones((3, 2), "f4"), {"a": np.zeros(2, "f4"), "b": np.zeros((), "f4")}
    density = gibbs.target(lambda w, x, y: (w["a"] @ x + w["b"]) ** 2, lambda w: 0, X, X, lam=1)
    wide = (lambda key, w: jax.tree.map(jnp.float64, w), lambda new, old: 0.0)
    for options in (
        {"method": "sgld", "step_size": 0.1, "batch_size": 2},
        {"method": "metropolis", "proposal": wide},
    ):
        draws = jax.eval_shape(lambda o=options: gibbs.sample(density, start, key=KEY, **o))
        assert draws.samples["a"].dtype == np.float32


def test_steps_that_are_lost_in_a_parameters_last_bits_are_a_problem():
    steps = np.random.default_rng(0).normal(size=(2, 700))
    coarse, fine = (
        gibbs.Chains(np.float32(1e6 + size * steps), np.ones(2), np.zeros(2)) for size in (0.03, 1)
    )
    assert "lost in the precision of float32" in coarse.problems[0]
    assert fine.problems == ()


def test_rows_and_starts_beyond_float32_are_refused_and_do_not_become_infinite():
    with pytest.raises(pb.InputError, match=r"X reaches 1e\+60, too large for float32"):
        gibbs.tempered(poisson, flat, [1.0, -1e60], [1, 2])
    with pytest.raises(pb.InputError, match=r"start reaches 1e\+60, too large for float32"):
        gibbs.mode(flat, {"w": 1e60})

"""`train` as a pure function, and the `init` and `step` beneath it."""

import chex
import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import pacbayes_jax as pb

RISK = pb.risks.linear_zero_one()
N, LAM, STEPS = 200, 100.0, 300
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 3))
Y = (X @ [1, -1, 0] + 0.3 * _rng.normal(size=N) > 0).astype(int)
PRIOR = pb.DiagonalGaussian(np.zeros(3), 1.0)


def penalised(lam=LAM):
    return pb.objective(RISK, PRIOR, n=N, lam=lam)


def final(history):
    return np.asarray(history.objective)[..., -1]


@pytest.fixture(scope="module")
def optimum():
    return pb.train(penalised(), PRIOR, X, Y, steps=STEPS)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"optimizer": optax.lbfgs()}, 1e-4),
        ({"optimizer": optax.adam(0.05)}, 1e-3),
        ({"optimizer": optax.adam(0.03), "batch_size": 50, "key": jax.random.key(0)}, 0.02),
    ],
    ids=["lbfgs", "adam", "adam on minibatches"],
)
def test_optax_optimizers_find_the_same_optimum(options, tolerance, optimum):
    posterior, history = pb.train(penalised(), PRIOR, X, Y, steps=STEPS, **options)
    assert history.objective.shape == (STEPS,)
    assert_allclose(penalised()(posterior, X, Y), final(optimum[1]), rtol=tolerance)
    assert_allclose(history.objective, history.risk + history.kl / LAM, rtol=1e-5)


def test_vmap_over_lam_under_jit_equals_separate_runs():
    def run(lam):
        return pb.train(penalised(lam), PRIOR, X, Y, steps=STEPS)

    # A far larger lam has many local minima, and rounding may pick a different one in a batch.
    lams = [3.0, 20.0, LAM]
    posteriors, histories = jax.jit(jax.vmap(run))(np.array(lams))
    for i, lam in enumerate(lams):
        posterior, history = run(lam)
        assert_allclose(final(histories)[i], final(history), rtol=1e-4)
        assert_allclose(np.asarray(posteriors.mean)[i], posterior.mean, rtol=0.02, atol=0.01)


def test_a_callable_theorem_trains_and_new_values_do_not_trace_again(optimum):
    calls = []

    def mine(risk, kl, *, n, delta, price):
        calls.append(None)
        return risk + price * kl

    def run(price, prior, X):
        objective = pb.objective(RISK, prior, n=N, theorem=mine, price=price)
        return final(pb.train(objective, prior, X, Y, steps=STEPS)[1])

    assert_allclose(run(1 / LAM, PRIOR, X), final(optimum[1]), rtol=1e-4)
    traced = len(calls)
    assert run(0.1, pb.DiagonalGaussian(np.ones(3), 2.0), 2 * X) > final(optimum[1])
    assert len(calls) == traced


def test_init_and_step_retrace_nothing_and_end_where_train_does(optimum):
    step = jax.jit(chex.assert_max_traces(pb.training.step, n=1))
    state, values = pb.training.init(penalised(), PRIOR, X, Y), []
    while not state.converged and len(values) < STEPS:
        state, measured = step(penalised(), state, X, Y)
        values.append(float(measured.objective))
    assert state.converged
    assert values[0] == 0.5
    assert_allclose(values, np.asarray(optimum[1].objective)[: len(values)], rtol=1e-3)
    chex.assert_trees_all_close(state.posterior, optimum[0], rtol=0.02, atol=0.01)


def test_a_step_with_an_optax_optimizer_is_that_optimizers_step():
    state = pb.training.init(penalised(), PRIOR, X, Y, optimizer=optax.sgd(0.5))
    state, _ = pb.training.step(penalised(), state, X[:20], Y[:20])
    gradient = jax.jit(jax.grad(penalised()))(PRIOR, X[:20], Y[:20])
    expected = jax.tree.map(lambda leaf, slope: leaf - 0.5 * slope, PRIOR, gradient)
    chex.assert_trees_all_close(state.posterior, expected, atol=1e-7)
    assert not state.converged


def test_step_names_the_pair_that_it_returned():
    with pytest.raises(pb.InputError, match="step returns a pair"):
        pb.training.step(penalised(), (PRIOR, None), X, Y)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"objective": lambda posterior, X, y: 0.0}, "must come from pb.objective"),
        ({"start": np.zeros(3)}, "must be an IsotropicGaussian"),
        ({"start": pb.DiagonalGaussian(np.zeros(2), 1.0)}, "same weights"),
        ({"X": X * [1, np.nan, 1]}, r"X\[0, 1\] is nan"),
        ({"X": X * [1, 1e39, 1]}, "too large for float32"),
        ({"X": X[1:]}, "same number of rows"),
        ({"y": 2 * Y - 1}, "is -1"),
        ({"steps": 0}, "steps must be"),
        ({"batch_size": 0, "key": jax.random.key(0)}, "batch_size must be"),
        ({"batch_size": 10}, "Pass key="),
        ({"batch_size": 10, "key": 0}, "key must come from"),
        ({"optimizer": optax.adam}, r"Try optax.adam\(0.01\)"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(pb.InputError, match=message):
        pb.train(**{"objective": penalised(), "start": PRIOR, "X": X, "y": Y} | changes)

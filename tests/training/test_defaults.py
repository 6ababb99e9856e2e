"""With no optimizer named, training converges on unscaled columns, from any start."""

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import pacbayes_jax as pb

import exact

RISK = pb.risks.linear_zero_one()
N, D = 569, 31
PRIOR = pb.DiagonalGaussian(np.zeros(D), 1.0)
SEEGER = pb.objective(RISK, PRIOR, n=N, theorem="seeger")
REACHED = {"isotropic": 0.334, "diagonal": 0.193, "full": 0.157}

BAD_STARTS = {
    "far": (30 * np.random.default_rng(0).normal(size=D), 1.0),
    "wide": (np.zeros(D), 100.0),
    "narrow": (np.ones(D), 1e-6),
}


def start(family, mean=PRIOR.mean, std=1.0):
    if family == "isotropic":
        return pb.IsotropicGaussian(mean, std)
    if family == "diagonal":
        return pb.DiagonalGaussian(mean, std)
    return pb.FullGaussian(mean, std * np.eye(D))


@pytest.mark.parametrize("family", exact.FAMILIES)
def test_each_family_converges_and_its_history_is_true(family, table):
    posterior, history = pb.train(SEEGER, start(family), *table)
    assert jax.tree.structure(posterior) == jax.tree.structure(start(family))
    certificate = pb.certify(RISK, posterior, PRIOR, *table, prior_data="none", theorem="seeger")
    assert certificate.bound < REACHED[family]
    objective, risk, kl = map(np.asarray, history)
    assert objective.shape == risk.shape == kl.shape == (1000,)
    assert np.all(np.diff(objective) <= 0)
    assert objective[300] == objective[-1]
    proved = [certificate.bound, certificate.empirical_risk, certificate.kl]
    assert_allclose([objective[-1], risk[-1], kl[-1]], proved, rtol=1e-4)


@pytest.mark.parametrize("family", exact.FAMILIES)
@pytest.mark.parametrize("bad", ["far", "wide"])
def test_a_start_whose_bound_is_saturated_at_1_recovers(family, bad, table):
    objective = np.asarray(pb.train(SEEGER, start(family, *BAD_STARTS[bad]), *table)[1].objective)
    assert objective[0] == 1
    assert objective[-1] < REACHED[family]


@pytest.mark.parametrize(
    ("family", "options"),
    [("diagonal", {"theorem": "catoni", "lam": 800.0}), ("full", {"theorem": "begin_renyi"})],
    ids=["flat above 1", "infinite"],
)
def test_other_plateaus_are_left_too(family, options, table):
    objective = pb.objective(RISK, PRIOR, n=N, **options)
    best = np.asarray(pb.train(objective, start(family), *table)[1].objective)[-1]
    for mean, std in BAD_STARTS.values():
        values = np.asarray(pb.train(objective, start(family, mean, std), *table)[1].objective)
        assert values[0] > 0.9
        assert values[-1] < 1.01 * best < 0.55


@pytest.mark.parametrize("family", ["isotropic", "diagonal"])
def test_steps_that_are_lost_in_rounding_do_not_end_the_search(family, table):
    for std in np.geomspace(2e-7, 4e-6, 12):
        history = pb.train(SEEGER, start(family, np.ones(D), std), *table)[1]
        assert np.asarray(history.objective)[-1] < REACHED[family]


def test_default_steps_can_be_differentiated(table):
    X, y = table[0][::10, :3] / 100, table[1][::10]
    prior = pb.DiagonalGaussian(np.zeros(3), 1.0)

    def risk_after_three_steps(lam):
        objective = pb.objective(RISK, prior, n=len(y), lam=lam)
        state = pb.training.init(objective, prior, X, y)
        state = jax.lax.fori_loop(0, 3, lambda _, s: pb.training.step(objective, s, X, y)[0], state)
        return RISK(state.posterior, X, y)

    both = jax.jit(jax.value_and_grad(risk_after_three_steps))
    change = (both(5.1)[0] - both(4.9)[0]) / 0.2
    assert_allclose(both(5.0)[1], change, rtol=0.01)


def test_the_diagonal_default_is_no_worse_than_tuned_adam(table):
    X, y = table

    def adam(X, rate):
        optimizer = optax.adam(optax.cosine_decay_schedule(rate, 1000))
        return pb.train(SEEGER, PRIOR, X, y, optimizer=optimizer)[1].objective[-1]

    tune = jax.jit(jax.vmap(adam, (None, 0)))
    standardised = np.column_stack([(X - X.mean(0))[:, :-1] / X.std(0)[:-1], X[:, -1]])
    for columns in (X, standardised):
        tuned = np.min(np.asarray(tune(columns, np.geomspace(0.003, 1, 6))))
        assert np.asarray(pb.train(SEEGER, PRIOR, columns, y)[1].objective)[-1] < 1.001 * tuned


@pytest.mark.parametrize("family", ["diagonal", "full"])
def test_minibatches_come_close_and_follow_their_key(family, table):
    def bound(seed):
        key = jax.random.key(seed)
        posterior, _ = pb.train(SEEGER, start(family), *table, batch_size=64, key=key)
        return pb.certify(RISK, posterior, PRIOR, *table, prior_data="none").bound

    assert bound(0) == bound(0) != bound(1)
    assert max(bound(0), bound(1)) < 1.05 * REACHED[family]


def test_rows_that_teach_nothing_leave_the_prior(table):
    X, y = table
    posterior, _ = pb.train(SEEGER, start("full"), 0 * X, y)
    assert pb.certify(RISK, posterior, PRIOR, X, y, prior_data="none").kl < 1e-6


@pytest.mark.parametrize(("family", "dtype"), [("full", "float64"), ("diagonal", "float32")])
def test_under_x64_the_posterior_keeps_the_dtype_of_the_start(family, dtype, table, x64):
    posterior, history = pb.train(SEEGER, start(family, np.zeros(D, dtype)), *table)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(posterior)} == {dtype}
    assert np.asarray(history.objective)[-1] < REACHED[family]


@pytest.mark.parametrize("family", ["diagonal", "full"])
def test_a_search_stops_soon_after_its_bound_does(family, table):
    state, values = pb.training.init(SEEGER, start(family), *table), []
    while not state.converged:
        state, measured = pb.training.step(SEEGER, state, *table)
        values.append(float(measured.objective))
    assert values[-1] < REACHED[family]
    assert values[-30] > 1.0001 * values[-1]
    for _ in range(100):
        state, measured = pb.training.step(SEEGER, state, *table)
    assert values[-1] < 1.002 * measured.objective

import chex
import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import pacbayes_jax as pb
from pacbayes_jax.bounds._theorems import REFUSED
from pacbayes_jax.training._problem import value_and_lam

import exact

RISK = pb.risks.linear_zero_one()
_rng = np.random.default_rng(0)
X, Y = _rng.normal(size=(12, 4)), _rng.integers(2, size=12)
POSTERIOR, PRIOR = (exact.draw_gaussian("diagonal", _rng) for _ in range(2))
evaluate = jax.jit(lambda objective, posterior: objective(posterior, X, Y))


@pytest.fixture(scope="module")
def terms():
    return float(exact.binary_risk(POSTERIOR, X, Y)), float(exact.kl(POSTERIOR, PRIOR))


def test_lam_alone_gives_the_penalised_risk(terms):
    found = pb.objective(RISK, PRIOR, n=1000, lam=5.0)(POSTERIOR, X, Y)
    assert_allclose(found, terms[0] + terms[1] / 5, rtol=1e-6)


@pytest.mark.parametrize("n", [300, 3_000_000_000])
def test_n_is_the_one_given_and_not_the_size_of_the_batch(n, terms):
    found = evaluate(pb.objective(RISK, PRIOR, n=n, theorem="seeger", delta=0.01), POSTERIOR)
    nats = terms[1] + np.log(2 * np.sqrt(n) / 0.01)
    assert_allclose(found, float(exact.kl_inverse(terms[0], nats / n)), rtol=1e-6)


def test_the_default_is_the_bound_that_certify_gives():
    certificate = pb.certify(RISK, POSTERIOR, PRIOR, X, Y, prior_data="none")
    assert_allclose(evaluate(pb.objective(RISK, PRIOR, n=12), POSTERIOR), certificate.bound, 1e-6)


def test_a_callable_gets_the_terms_and_its_parameters(terms):
    def mine(risk, kl, *, n, delta, weight):
        return risk + weight * kl / n + delta

    found = evaluate(pb.objective(RISK, PRIOR, n=10, theorem=mine, weight=3.0), POSTERIOR)
    assert_allclose(found, terms[0] + 0.3 * terms[1] + 0.05, rtol=1e-6)


def test_a_function_of_pb_bounds_stands_for_its_name():
    by_name, by_function = (
        pb.objective(RISK, PRIOR, n=12, theorem=form) for form in ("split_kl", pb.bounds.split_kl)
    )
    chex.assert_trees_all_equal(by_name, by_function)


def test_a_users_own_loop_trains_and_traces_once_for_any_lam():
    adam = optax.adam(0.1)

    @jax.jit
    @chex.assert_max_traces(n=1)
    def update(objective, posterior, state):
        updates, state = adam.update(jax.grad(objective)(posterior, X, Y), state)
        return optax.apply_updates(posterior, updates), state

    risks = []
    for lam in (5.0, 500.0):
        objective = pb.objective(RISK, PRIOR, n=12, lam=lam)
        posterior, state = PRIOR, adam.init(PRIOR)
        for _ in range(100):
            posterior, state = update(objective, posterior, state)
        risks.append(RISK(posterior, X, Y))
    assert risks[1] + 0.05 < risks[0] < RISK(PRIOR, X, Y)


def test_a_traced_lam_out_of_range_gives_nan():
    assert np.isnan(
        evaluate(jax.jit(lambda x: pb.objective(RISK, PRIOR, n=12, lam=x))(-1.0), PRIOR)
    )


@pytest.mark.parametrize("theorem", REFUSED)
def test_a_theorem_that_does_not_hold_for_every_posterior_is_refused(theorem):
    for form in (theorem, getattr(pb.bounds, theorem)):
        with pytest.raises(pb.InputError, match=REFUSED[theorem][:25]):
            pb.objective(RISK, PRIOR, n=12, theorem=form)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": 0}, "n >= 1"),
        ({"n": np.nan}, "n is nan"),
        ({"delta": 1.5}, "delta < 1"),
        ({"lam": 0.0}, "lam > 0"),
        ({"lam": np.array([1.0, 2.0])}, "jax.vmap"),
        ({"lamb": 5.0}, "no parameter 'lamb'"),
        ({"theorem": "seeger", "lam": 5.0}, "no parameter 'lam'"),
        ({"theorem": "catoni"}, "needs the parameter lam"),
        ({"theorem": "thiemann", "lam": 2.0}, "lam < 2"),
        ({"theorem": "sub_gamma", "lam": 12.0, "c": 1.0}, r"c \* lam < n"),
        ({"theorem": "seger"}, "is unknown"),
        ({"risk": pb.risks.linear_zero_one}, "risk must come from"),
        ({"prior": np.zeros(4)}, "prior must be"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(pb.InputError, match=message):
        pb.objective(**{"risk": RISK, "prior": PRIOR, "n": 12} | changes)


@pytest.mark.parametrize(("risk", "n"), [(0.01, 200), (0.1, 5000), (0.5, 100_000)])
def test_catonis_best_lam_is_the_ratio_of_the_kl_bounds_slopes(risk, n):
    def kl_bound(risk, kl):
        return pb.bounds.kl_inv_upper(risk, (kl - np.log(0.05)) / n)

    bound, lam = map(float, value_and_lam(kl_bound, risk, 1.0, n))
    lams = lam * np.array([1, 0.9, 1.1])
    least, *others = pb.bounds.catoni(risk, 1.0, n=n, delta=0.05, lam=lams).tolist()
    assert pytest.approx(bound, 1e-5) == least < min(others)

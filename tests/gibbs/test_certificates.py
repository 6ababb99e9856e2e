"""The certificates against mpmath, and what they refuse."""

import dataclasses
import json
import random

import jax
import mpmath as mp
import numpy as np
import pytest
from scipy.stats import chisquare

import pacbayes_jax as pb
from pacbayes_jax.bounds._theorems import THEOREMS
from pacbayes_jax.proof._finite import draw_exactly

import exact
import reference

N = 60
LOSSES = np.random.default_rng(0).random((N, 5)) * [0.3, 0.35, 0.4, 0.9, 1.0]
PRIOR = [1, 2, 3, 4, 5]


@pytest.fixture(autouse=True)
def digits():
    with mp.workdps(50):
        yield


@pytest.fixture
def posterior():
    return pb.gibbs.finite(LOSSES.mean(axis=0), lam=20.0, prior=PRIOR)


def shares(weights):
    weights = np.array([mp.mpf(float(w)) for w in np.asarray(weights)])
    return weights / weights.sum()


def measure(posterior, losses=LOSSES):
    w, p = shares(posterior.weights), shares(posterior.prior)
    table = np.vectorize(mp.mpf)(losses)
    risks, squares = table.sum(axis=0) / len(table), (table**2).sum(axis=0) / len(table)
    return {
        "risk": w @ risks,
        "kl": sum(a * mp.log(a / b) for a, b in zip(w, p, strict=True) if a),
        "renyi": mp.log(np.sum(w**2 / p)),
        "second_moment": w @ squares,
        "var": w @ (squares - risks**2) * N / (N - 1),
    }


def just_above(value, truth, slack=1e-10):
    return truth <= value <= truth + slack


@pytest.mark.parametrize(
    ("theorem", "inputs", "parameters"),
    [
        ("seeger_exact_xi", ("risk", "kl"), {}),
        ("catoni", ("risk", "kl"), {"lam": 30.0}),
        ("empirical_bernstein", ("risk", "var", "kl"), {}),
        ("unexpected_bernstein", ("risk", "second_moment", "kl"), {}),
        ("begin_renyi", ("risk", "renyi"), {}),
    ],
)
def test_a_finite_certificate_is_just_above_the_truth(posterior, theorem, inputs, parameters):
    known = measure(posterior)
    truth = getattr(reference, theorem)(*map(known.get, inputs), n=N, delta=0.05, **parameters)
    certificate = pb.gibbs.certify_finite(
        posterior, LOSSES, prior_data="none", theorem=theorem, **parameters
    )
    assert just_above(certificate.bound, min(truth, 1))
    assert just_above(certificate.kl, known["kl"])
    assert just_above(certificate.empirical_risk, known["risk"])


@pytest.mark.parametrize("theorem", THEOREMS)
def test_every_theorem_of_certify_serves(posterior, theorem):
    certificate = pb.gibbs.certify_finite(
        posterior, LOSSES, prior_data="none", theorem=theorem, **exact.parameters(theorem, N)
    )
    assert certificate.empirical_risk < certificate.bound <= 1
    assert sum(share.delta for share in certificate.ledger) <= 0.05


def test_only_the_weights_and_the_prior_are_trusted(posterior):
    forged = dataclasses.replace(posterior, risk=0.0, kl=0.0, weights=posterior.weights / 4)
    honest, other = (
        pb.gibbs.certify_finite(p, LOSSES, prior_data="none") for p in (posterior, forged)
    )
    assert honest == other
    assert json.loads(json.dumps(honest.to_dict()))["mean_predictor_bound"] is None


def test_the_priors_rows_and_candidates_are_paid_for(posterior):
    certificate = pb.gibbs.certify_finite(
        posterior, LOSSES, prior_data=np.arange(20), candidates=3, convex=True
    )
    known = measure(posterior, LOSSES[20:])
    truth = reference.seeger_exact_xi(known["risk"], known["kl"], n=40, delta=mp.mpf(0.05) / 3)
    assert just_above(certificate.bound, truth)
    assert (certificate.n, len(certificate.ledger)) == (40, 3)
    assert certificate.mean_predictor_bound == certificate.bound
    assert "convex" in str(certificate)


def test_the_distribution_dependent_prior(posterior):
    certificate = pb.gibbs.certify_finite(
        posterior, LOSSES, prior_data="none", theorem="lever", lam=20.0
    )
    truth = reference.lever(measure(posterior)["risk"], lam=20.0, n=N, delta=0.05)
    assert just_above(certificate.bound, truth, slack=1e-5)
    assert "lam did not depend" in " ".join(certificate.assumptions)


def test_the_private_prior(posterior):
    draw = pb.gibbs.private_draw(LOSSES, epsilon=0.2, key=jax.random.key(0))
    certificate = pb.gibbs.certify_finite(posterior, LOSSES, prior_data=draw)
    known = measure(posterior)
    truth = reference.dp_prior(known["risk"], known["kl"], n=N, delta=0.05, epsilon=0.2)
    assert just_above(certificate.bound, truth)
    assert [share.delta for share in certificate.ledger] == pytest.approx([0.025, 0.025])
    for rows, options, message in [(N - 1, {}, "from 60 rows"), (N, {"epsilon": 0}, "its own")]:
        with pytest.raises(pb.InputError, match=message):
            pb.gibbs.certify_finite(posterior, LOSSES[:rows], prior_data=draw, **options)


def test_the_private_draw_has_the_law_of_the_exponential_mechanism():
    masses = PRIOR * np.exp(-0.1 * N / 2 * LOSSES.mean(axis=0))
    draws = [
        pb.gibbs.private_draw(LOSSES, epsilon=0.1, key=jax.random.key(seed), prior=PRIOR).index
        for seed in range(400)
    ]
    assert chisquare(np.bincount(draws, minlength=5), 400 * masses / masses.sum()).pvalue > 0.001


def test_an_exact_draw_reaches_what_floating_point_cannot():
    rest = random.Random(0)

    def bits(call):
        return 0 if call < 24 else rest.getrandbits(64)

    assert draw_exactly(np.ones(2), [1000, 0], 1.0, bits) == 0  # its chance is e^-1000
    assert draw_exactly(np.ones(2), [1100, 0], 1.0, bits) == 1


@pytest.mark.parametrize("p", [2, 3])
@pytest.mark.parametrize(
    ("constants", "second"),
    [
        ({"variance": 2.0}, 2.0),
        ({"mixing": 2.0**-6}, 0.25 + 2.0**-5),
        ({"variance": 2.0, "mixing": 0.5, "norm_squared": 3.0}, 26.0),
    ],
)
def test_a_hostile_certificate_is_just_above_the_truth(posterior, constants, second, p):
    certificate = pb.gibbs.certify_hostile(posterior, LOSSES, prior_data="none", p=p, **constants)
    w, prior = shares(posterior.weights), shares(posterior.prior)
    power_mean = np.sum(prior * (w / prior) ** p) ** (mp.mpf(1) / p)
    gap = mp.sqrt(mp.mpf(second) / N) * mp.mpf(0.05) ** (mp.mpf(1) / p - 1) * power_mean
    truth = min(measure(posterior)["risk"] + gap, certificate.max_loss)
    assert just_above(certificate.bound, truth)
    said = " ".join(certificate.assumptions)
    assert all(f"at most {value}" in said for value in constants.values())
    assert ("stationary" in said) == ("mixing" in constants) != ("independent draws" in said)
    assert "With probability at least 95%" in str(certificate)
    record = json.loads(json.dumps(certificate.to_dict(), allow_nan=False))
    assert record["max_loss"] == (None if "variance" in constants else 1)


@pytest.fixture
def regressions():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(N, 2))
    y, features = 3 * X[:, 0] + 0.2 * X[:, 1] + rng.normal(size=N), [X[:, :1], X]
    return [pb.gibbs.linear_regression(f, y, sigma=1, sigma_prior=3) for f in features], features, y


def tail_risk(model, features, y, tolerance):
    mean, factor = (
        np.asarray(x, float) for x in (model.posterior.mean, model.posterior.scale_tril)
    )
    pairs = zip(features @ mean - y, np.linalg.norm(features @ factor, axis=1), strict=True)
    return sum(mp.ncdf((m - tolerance) / s) + mp.ncdf((-m - tolerance) / s) for m, s in pairs) / N


def test_an_average_pays_for_its_models_in_the_kl(regressions):
    models, features, y = regressions
    average = pb.gibbs.model_average(models)
    certificate = pb.gibbs.certify_regression(
        average, features, y, loss=pb.losses.within(2.0), prior_data="none"
    )
    w = shares(average.weights)
    kl = sum(
        a * (mp.log(2 * a) + exact.kl(m.posterior, m.prior)) for a, m in zip(w, models, strict=True)
    )
    risk = w @ [tail_risk(m, f, y, 2.0) for m, f in zip(models, features, strict=True)]
    assert just_above(certificate.kl, kl)
    assert just_above(certificate.bound, exact.default_bound(risk, kl, N, 0.05), slack=1e-5)
    assert certificate.mean_predictor_bound is None


@pytest.mark.parametrize(("name", "power", "factor"), [("absolute", 1, 1.32), ("squared", 2, 1.48)])
def test_a_regression_is_certified_in_the_targets_units(regressions, name, power, factor):
    (_, model), (_, features), y = regressions
    loss = getattr(pb.losses, name)(clip=2.5)
    certificate = pb.gibbs.certify_regression(model, features, y, loss=loss, prior_data="none")
    noise = np.random.default_rng(0).normal(size=(2, 20_000))
    mean, scale = np.asarray(model.posterior.mean), np.asarray(model.posterior.scale_tril)
    errors = features @ (mean[:, None] + scale @ noise) - y[:, None]
    risk, top = np.mean(np.minimum(np.abs(errors), 2.5) ** power), 2.5**power
    assert certificate.empirical_risk == pytest.approx(risk, rel=2e-3)
    truth = top * exact.default_bound(certificate.empirical_risk / top, certificate.kl, N, 0.05)
    assert certificate.bound == pytest.approx(float(truth), rel=1e-10)
    assert certificate.mean_predictor_bound == pytest.approx(min(top, factor * certificate.bound))


def test_what_is_refused(posterior, regressions):
    (_, model), (_, features), y = regressions
    outside = dataclasses.replace(posterior, prior=np.array([0, 1, 1, 1, 1]))
    finite, hostile = pb.gibbs.certify_finite, pb.gibbs.certify_hostile
    regression, rows = pb.gibbs.certify_regression, (model, features, y)
    for certify, arguments, options, message in [
        (finite, (posterior, 2 * LOSSES), {}, "outside"),
        (finite, (posterior, LOSSES * np.nan), {}, "is nan"),
        (finite, (posterior, LOSSES[:, :4]), {}, "5 entries for 4 models"),
        (finite, (posterior, LOSSES[:, 0]), {}, r"shape \(rows, models\)"),
        (finite, (outside, LOSSES), {}, "KL is infinite"),
        (finite, (model, LOSSES), {}, "must come from"),
        (finite, (posterior, LOSSES), {"theorem": "dp_prior", "epsilon": 0.1}, "private"),
        (finite, (posterior, LOSSES), {"theorem": "lever"}, "needs the parameter lam"),
        (finite, (posterior, LOSSES), {"convex": "no"}, "True or False"),
        (finite, (posterior, LOSSES), {"prior_data": None}, "prior_data must be"),
        (finite, (posterior, LOSSES > 0.2), {"convex": True}, "not convex"),
        (hostile, (posterior, LOSSES > 0.2), {"mixing": 1, "convex": True}, "not convex"),
        (hostile, (posterior, LOSSES), {}, "Pass variance="),
        (hostile, (posterior, LOSSES), {"variance": 1, "mixing": 1}, "Pass variance="),
        (hostile, (posterior, LOSSES), {"variance": 1, "p": 1.5}, "no higher moment"),
        (hostile, (posterior, LOSSES), {"variance": -1}, "variance"),
        (hostile, (posterior, 2 * LOSSES), {"mixing": 1}, "outside"),
        (hostile, (posterior, LOSSES), {"mixing": 1, "prior_data": [0]}, "other rows depend"),
        (regression, rows, {"loss": pb.losses.squared()}, "Fix one before"),
        (regression, rows, {"loss": pb.losses.within(1), "theorem": "lever"}, "memorised"),
        (regression, (model, features[:, :1], y), {"loss": pb.losses.within(1)}, "1 columns"),
    ]:
        with pytest.raises(pb.InputError, match=message):
            certify(*arguments, **{"prior_data": "none"} | options)
    with pytest.raises(TypeError, match="prior_data"):
        finite(posterior, LOSSES)


def test_a_regression_that_float32_cannot_carry_out_is_refused():
    rng = np.random.default_rng(0)
    times = 1.7e9 + 1e6 * rng.random((200, 1))
    y, loss = times[:, 0] + rng.normal(0, 0.1, 200), pb.losses.absolute(clip=1.0)

    def certified():
        model = pb.gibbs.linear_regression(times, y, sigma=0.1, sigma_prior=1.0)
        return model, pb.gibbs.certify_regression(model, times, y, loss=loss, prior_data="none")

    with jax.enable_x64(False), pytest.raises(pb.InputError, match="too coarse"):
        certified()
    with jax.enable_x64(True):
        model, certificate = certified()
        assert np.abs(model.predict(times, key=jax.random.key(0)) - y).mean() < certificate.bound
    with jax.enable_x64(False), pytest.raises(pb.InputError, match="float64 leaves"):
        model.predict(times, key=jax.random.key(0))


def test_draws_that_cancel_beyond_float32_are_refused_though_the_mean_is_0():
    features, y = np.outer(np.linspace(1e7, 2e7, N), [1, 1.3]), np.zeros(N)
    model = pb.gibbs.linear_regression(features, y, sigma=0.01, sigma_prior=1.0)
    with pytest.raises(pb.InputError, match="too coarse"):
        pb.gibbs.certify_regression(model, features, y, loss=pb.losses.within(1), prior_data="none")


def test_the_aggregate_of_timestamps_keeps_its_seconds(posterior):
    times = 1.7e9 + np.arange(N)
    assert np.abs(posterior.predict_mean(np.outer(times, np.ones(5))) - times).max() < 1e-5


def test_edited_weights_predict_as_they_are_certified():
    pruned = dataclasses.replace(pb.gibbs.finite([0, 0], lam=1.0), weights=np.array([0.5, 0]))
    losses = np.zeros((N, 2))
    assert pb.gibbs.certify_finite(pruned, losses, prior_data="none", convex=True).bound < 0.2
    assert pruned.predict_mean(np.ones((1, 2))).tolist() == [1]

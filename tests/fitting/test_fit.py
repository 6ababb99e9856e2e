"""What `fit` returns, on each route and task."""

import json
import math

import jax
import numpy as np
import pytest
from scipy.stats import beta
from sklearn.datasets import load_breast_cancer, load_digits

import pacbayes_jax as pb
from pacbayes_jax.fitting import _learner

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1200, 3))
SIGNAL = X[:, 0] + 0.5 * X[:, 1] + 0.3 * RNG.normal(size=len(X))
LABELS = np.where(SIGNAL > 0, "up", "down")


def check_predict_has_the_measured_risk(model, X, y, measure):
    rows = np.tile(np.arange(len(y)), 20)
    losses = measure(model.predict(X[rows], key=jax.random.key(0)), y[rows])
    assert model.risk(X, y) == pytest.approx(losses.mean(), abs=4 * losses.std() / len(rows) ** 0.5)


@pytest.mark.parametrize(
    ("options", "theorem", "n", "candidates"),
    [
        ({}, "sequential", 120, 2),
        ({"splits": 1}, "sequential", 166, 1),
        ({"prior": "learned"}, "catoni", 120, 1),
        ({"posterior": "isotropic", "features": "stumps"}, "catoni", 120, 1),
        ({"prior": "data-free"}, "seeger_exact_xi", 200, 1),
    ],
)
def test_routes(options, theorem, n, candidates):
    model = pb.fit(X[:200], LABELS[:200], delta=0.01, **options)
    certificate = model.certificate
    assert (certificate.theorem, certificate.n, len(certificate.ledger)) == (theorem, n, candidates)
    assert 0.0099 < sum(share.delta for share in certificate.ledger) <= 0.01
    assert model.risk(X[200:], LABELS[200:]) < certificate.bound < 0.35
    assert certificate.holdout_bound < 0.3
    check_predict_has_the_measured_risk(model, X[200:], LABELS[200:], np.not_equal)
    if theorem != "sequential":
        known = {"n": n, "delta": 0.01 / candidates, **certificate.parameters}
        again = getattr(pb.bounds, theorem)(certificate.empirical_risk, certificate.kl, **known)
        assert certificate.bound == pytest.approx(float(again), rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "options", "largest", "measure"),
    [
        (pb.losses.absolute(clip=80), {}, 80, lambda a, b: np.minimum(abs(a - b), 80)),
        (pb.losses.within(50), {}, 1, lambda a, b: abs(a - b) > 50),
        (
            pb.losses.squared(clip=80),
            {"prior": "learned", "features": "linear"},
            6400,
            lambda a, b: np.minimum(abs(a - b), 80) ** 2,
        ),
        (
            pb.losses.absolute(clip=80),
            {"prior": "data-free"},
            80,
            lambda a, b: np.minimum(abs(a - b), 80),
        ),
    ],
)
def test_regression_is_in_the_targets_units(loss, options, largest, measure):
    y = 300 + 100 * SIGNAL
    model = pb.fit(X[:300], y[:300], loss=loss, **options)
    certificate = model.certificate
    assert certificate.max_loss == largest
    shares = [share.delta for share in certificate.ledger]
    ledgers = {"data-free": [0.0125] * 4, "learned": [0.05], None: [0.05 / 16, 0.75 / 16]}
    assert shares == pytest.approx(ledgers[options.get("prior")])
    assert model.risk(X[300:], y[300:]) < certificate.bound < 0.8 * certificate.baseline_bound
    check_predict_has_the_measured_risk(model, X[300:], y[300:], measure)
    assert measure(model.predict_mean(X[300:]), y[300:]).mean() < certificate.bound


def test_a_clip_is_chosen_and_reported():
    certificate = pb.fit(X[:200], 1e9 + SIGNAL[:200]).certificate
    assert certificate.max_loss == pytest.approx(2 * SIGNAL.std(), rel=0.4)
    assert f"No clip was given, so {certificate.max_loss:g}" in " ".join(certificate.notes)
    assert certificate.bound < 0.45
    declared = pb.fit(X[:50], SIGNAL[:50], schema=pb.Schema(target_range=(-5, 5))).certificate
    assert declared.max_loss == 10


def test_real_data_beats_both_comparisons():
    data = load_breast_cancer()
    certificate = pb.fit(data.data, data.target).certificate
    assert certificate.bound < 0.06
    assert certificate.baseline_bound == pytest.approx(beta.ppf(0.975, 213, 357))
    assert 0.02 < certificate.holdout_bound < 0.08
    assert json.loads(json.dumps(certificate.to_dict()))["bound"] == certificate.bound


@pytest.mark.parametrize(
    ("features", "learns"), [("linear", False), ("stumps", False), ("rbf", True), ("auto", True)]
)
@pytest.mark.usefixtures("pinned_order")
def test_feature_maps_on_exclusive_or(features, learns):
    model = pb.fit(X[:300], X[:300, 0] * X[:300, 1] > 0, features=features, splits=1)
    assert (model.certificate.bound < 0.25) == learns
    assert ("no better than always" in " ".join(str(model.certificate).split())) != learns


def test_stumps_learn_a_band():
    assert pb.fit(X[:300], abs(X[:300, 2]) < 0.7, features="stumps").certificate.bound < 0.15


def test_few_centres_do_nearly_as_well_as_all(monkeypatch):
    y = np.sin(2 * X[:300, 0]) + X[:300, 1] ** 2
    exact = pb.fit(X[:300, :2], y, features="rbf").certificate.bound
    monkeypatch.setattr(_learner, "MOST_CENTRES", 60)
    approximate = pb.fit(X[:300, :2], y, features="rbf").certificate.bound
    assert approximate != exact
    assert approximate < 1.5 * exact


def test_images():
    digits = load_digits()
    images, y = digits.images[:500], digits.target[:500]
    model = pb.fit(images, y, features="image")
    assert model.certificate.bound < 0.1
    assert np.array_equal(model.predict_mean(images), model.predict_mean(images / 16))
    flat = pb.fit(images.reshape(500, 64), y, features="image")
    assert flat.certificate.bound == model.certificate.bound
    with pytest.raises(ValueError, match="pixels"):
        model.predict(images.reshape(500, 4, 16))


def test_predict_draws_for_each_row_and_repeats_only_with_a_key():
    model = pb.fit(X[:60], SIGNAL[:60])
    same_row = np.tile(X[:1], (200, 1))
    first = model.predict(same_row, key=jax.random.key(1))
    assert len(set(first.round(9))) == len(model.certificate.parameters["rows"]) > 1
    assert np.array_equal(first, model.predict(same_row, key=jax.random.key(1)))
    assert not np.array_equal(model.predict(same_row), model.predict(same_row))
    assert np.ptp(model.predict_mean(same_row)) < 1e-9


def test_the_seed_alone_sets_the_result():
    bounds = [pb.fit(X[:60], LABELS[:60], seed=seed).certificate.bound for seed in (0, 0, 1)]
    assert bounds[0] == bounds[1] != bounds[2]


def test_a_vacuous_bound_is_called_that():
    certificate = pb.fit(X[:10], SIGNAL[:10], loss=pb.losses.within(1e-9)).certificate
    assert certificate.vacuous
    assert math.isclose(certificate.bound, 1)
    assert "vacuous" in str(certificate)


def test_the_progress_bar_is_silent_in_a_pipe_unless_asked_for(capsys):
    pb.fit(X[:60], LABELS[:60])
    assert capsys.readouterr() == ("", "")
    pb.fit(X[:60], LABELS[:60], progress=True)
    assert "Trying splits" in capsys.readouterr().err
    pb.fit(X[:60], LABELS[:60], progress=True, splits=1)
    assert "Fitting and scoring" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(6))
def test_with_nothing_to_learn_the_bound_stays_near_chance(seed):
    certificate = pb.fit(np.ones((200, 1)), np.arange(200) % 2, seed=seed).certificate
    assert 0.5 < certificate.bound < 0.7
    assert 0.5 < certificate.holdout_bound < 0.7


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_data_free_regression_with_more_unscaled_columns_than_rows():
    wide = np.random.default_rng(0).uniform(0, 5000, (30, 60))
    certificate = pb.fit(
        wide, SIGNAL[:30], prior="data-free", loss=pb.losses.absolute(1)
    ).certificate
    assert 0.6 < certificate.bound <= 1


@pytest.mark.usefixtures("pinned_order")
def test_a_learned_priors_mean_is_certified_by_its_margin():
    model = pb.fit(X[:200], LABELS[:200], prior="learned", predictor="deterministic")
    certificate = model.certificate
    assert (certificate.theorem, certificate.predictor) == ("margin", "deterministic")
    assert np.array_equal(model.predict(X), model.predict_mean(X))
    assert model.risk(X[200:], LABELS[200:]) < certificate.bound < 1.5 * certificate.holdout_bound


@pytest.mark.usefixtures("pinned_order")
def test_a_deterministic_model_is_repeatable_and_gets_the_exact_test():
    model = pb.fit(X[:200], LABELS[:200], predictor="deterministic", splits=1)
    held = np.random.default_rng(0).permutation(200)[100:]
    errors = np.sum(model.predict(X[held]) != LABELS[held])
    certificate = model.certificate
    assert certificate.predictor == "deterministic"
    assert certificate.bound == pytest.approx(beta.ppf(0.95, errors + 1, 100 - errors))
    assert np.array_equal(model.predict(X), model.predict_mean(X))

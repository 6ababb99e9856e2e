"""A tie counts one half in the AUC, and in format 1 as an error."""

import numpy as np
import pytest
from fitting.populations import DELTA, Population, count_false, limit
from sklearn.metrics import roc_auc_score

import pacbayes_jax as pb
from pacbayes_jax.certificates._budget import Budget
from pacbayes_jax.losses import ZERO_ONE
from pacbayes_jax.predictors._linear import LinearPredictor
from pacbayes_jax.routes import _audit, _derandomise
from pacbayes_jax.routes._fixed import misranking

from inside import order_of

pytestmark = pytest.mark.usefixtures("untrained")

# The chance of each of three grades, in each class. Over a third of the pairs tie.
GRADES = np.array([[0.6, 0.3, 0.1], [0.3, 0.4, 0.3]])
TRUE_AUC = GRADES[1] @ (GRADES[0].cumsum() - GRADES[0] / 2)


def graded(rng, n):
    y = 1 * (rng.random(n) < 0.4)
    return 1.0 * (rng.random((n, 1)) > GRADES.cumsum(axis=1)[y]).sum(axis=1, keepdims=True), y


X, Y = graded(np.random.default_rng(0), 400)


def audit(X, y, **options):
    return pb.audit_predictions(1 * (X[:, 0] > 0), y, scores=X[:, 0], **options)


def test_an_audits_auc_is_the_usual_one_and_its_bound_holds():
    assert audit(X, Y).certificate.empirical_auc == pytest.approx(roc_auc_score(Y, X[:, 0]))
    rng, runs = np.random.default_rng(1), 100
    found = [audit(*graded(rng, 600), delta=DELTA).certificate.auc_bound for _ in range(runs)]
    assert np.sum(np.array(found) > TRUE_AUC) <= limit(runs)
    assert np.median(found) > TRUE_AUC - 0.06  # with ties as errors, the truth is 0.16 lower


@pytest.mark.parametrize(
    "options",
    [
        {"predictor": "deterministic", "features": "linear"},
        {"predictor": "deterministic", "features": "rbf"},
        {"predictor": "deterministic", "features": "stumps"},
        {"loss": pb.losses.miss_rate(positive=1, at_most=0.4), "features": "rbf"},
    ],
)
def test_a_fitted_models_auc_is_the_usual_one(options):
    model = pb.fit(X, Y, **options)
    rows = order_of(model).span(model._fitted.route.unscored)
    scores = model.decision_function([[0.0], [1.0], [2.0]])[X[rows, 0].astype(int)]
    assert model.certificate.empirical_auc == pytest.approx(roc_auc_score(Y[rows], scores))


def test_rows_that_only_nearly_tie_get_no_credit():
    near = X + 1e-14 * np.arange(len(X))[:, None]
    options = {"predictor": "deterministic", "features": np.positive}  # whose rows are not rounded
    assert pb.fit(near, Y, **options).certificate.empirical_auc < TRUE_AUC - 0.08


@pytest.mark.parametrize("predictor", ["gibbs", "deterministic"])
def test_a_posteriors_pairs_that_tie_count_one_half(predictor):
    options = {"prior": "learned", "predictor": predictor}
    population, runs = Population(*graded(np.random.default_rng(2), 2000)), 8
    assert count_false(population, 400, runs, **options)["auc"] <= limit(runs)
    with pytest.warns(UserWarning, match="Constant"):
        certificate = pb.fit(np.zeros((400, 1)), Y, **options).certificate
    assert certificate.empirical_auc == pytest.approx(0.5)
    assert certificate.auc_bound < 0.5


def test_a_tie_costs_the_mean_at_least_one_half_by_every_way():
    n, prior = 100_000, pb.IsotropicGaussian(np.zeros(1), std=1.0)
    tied = _derandomise.Examples(
        lambda rows: np.zeros((len(rows), 1)), np.ones(n), tied=np.ones(n, bool)
    )
    for theta in (0.0, 3.0):
        prover = _derandomise.Prover(ZERO_ONE, prior, prior, theta, seed=0)
        for way in ("margin", "draw", "tandem", "c-bound"):
            bound, measured = prover(way, tied, Budget.of(0.05)).risk
            assert measured == pytest.approx(0.5)
            assert 0.5 <= bound <= (0.52 if way in ("margin", "draw") else 1)


@pytest.mark.parametrize("kind", ["audit", "hold-out", "posterior"])
def test_a_certificate_by_format_1s_rule_is_implied(monkeypatch, tmp_path, kind):
    with monkeypatch.context() as patch:
        patch.setattr(LinearPredictor, "ties", lambda *_: 0)
        patch.setattr(_audit, "misranking", lambda a, b, _, budget: misranking(a, b, 0, budget))
        patch.setattr(_derandomise, "are_tied", lambda *_: False)
        if kind == "audit":
            model, given = audit(X, Y), {"predictions": 1 * (X[:, 0] > 0), "scores": X[:, 0]}
            strict = np.mean(X[Y == 1] > X[Y == 0].T)
            assert model.certificate.empirical_auc == pytest.approx(strict)
        else:
            prior = "learned" if kind == "posterior" else "auto"
            model = pb.fit(X, Y, prior=prior, predictor="deterministic", features="linear")
            given = X
    assert model.certificate.empirical_auc < TRUE_AUC - 0.08
    model.save(tmp_path / "m")
    assert pb.verify(tmp_path / "m", given, Y).certificate == model.certificate


def test_scores_are_higher_for_the_text_that_sorts_last_even_if_it_spells_a_number():
    y = np.array(["10", "2"])[Y]
    found = pb.audit_predictions(y, y, scores=X[:, 0]).certificate
    assert found.empirical_auc == pytest.approx(roc_auc_score(Y, X[:, 0]))

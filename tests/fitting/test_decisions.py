"""Miss rates, class bounds and audits: their exact values, and small or odd tables."""

import itertools
import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta
from sklearn.linear_model import LogisticRegression

import pacbayes_jax as pb
from pacbayes_jax.tables._table import as_table

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
SIGNAL = X[:, 0] + 0.5 * RNG.normal(size=400)
Y = np.where(SIGNAL > 0.3, "ill", "well")
THREE = np.digitize(SIGNAL, [-0.5, 0.5])
HELD = np.random.default_rng(0).permutation(400)[200:]


def exact_test(errors, delta):
    return beta.ppf(1 - delta, errors.sum() + 1, len(errors) - errors.sum())


@pytest.mark.parametrize(("y", "positive"), [(Y, "ill"), (Y, "well"), (THREE, 1)])
@pytest.mark.usefixtures("pinned_order")
def test_a_threshold_misses_the_safe_number_and_tests_its_alarms(y, positive):
    model = pb.fit(X, y, loss=pb.losses.miss_rate(positive=positive, at_most=0.2))
    certificate, called, actual = model.certificate, model.predict(X[HELD]) == positive, y[HELD]
    missed = ~called[actual == positive]
    one_more = np.arange(len(missed)) <= missed.sum()
    assert exact_test(missed, 0.025) <= 0.2 < exact_test(one_more, 0.025)
    assert certificate.bound == certificate.miss_rate_bound == 0.2
    assert certificate.empirical_risk == model.risk(X[HELD], actual) == missed.mean()
    alarms = exact_test(called[actual != positive], 0.025)
    assert certificate.false_alarm_bound == pytest.approx(alarms)
    assert [share.delta for share in certificate.ledger] == pytest.approx([0.025] * 2)
    # The row that set the threshold stays positive when it is asked about alone.
    assert [model.predict(X[[row]])[0] == positive for row in HELD] == called.tolist()
    assert np.array_equal(model.decision_function(X[HELD]) >= 0, called)


def test_rows_that_tie_with_the_threshold_stay_positive_in_float32():
    rng = np.random.default_rng(0)
    levels, kinds = np.array([[0.1], [0.3], [0.7]]), rng.integers(3, size=200)
    y = rng.random(200) < np.array([0, 0.5, 0.9])[kinds]
    loss = pb.losses.miss_rate(positive=True, at_most=0.2)
    model = pb.fit(levels[kinds], y, loss=loss, features="linear")
    for nudge in (-(2.0**-24), 0, 2.0**-24):
        assert model.predict(levels * (1 + nudge)).tolist() == [False, True, True]


@pytest.mark.filterwarnings("ignore:There are more columns")
@pytest.mark.parametrize("width", [1, 500])
def test_a_score_moves_between_blocks_far_less_than_ranks_allow(width):
    rows = np.random.default_rng(0).standard_t(2, size=(40, width))
    fitted = pb.fit(rows, Y[:40], features="rbf", predictor="deterministic")._fitted
    stage, table = fitted.route.predictor, as_table(rows)
    together, slack = stage.scores(table, np.arange(40))
    alone = np.vstack([stage.scores(table, np.array([row]))[0] for row in range(40)])
    assert (np.abs(alone - together) <= slack / 1000).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.usefixtures("untrained")
@pytest.mark.parametrize("prior", ["auto", "learned", "data-free"])
@pytest.mark.parametrize("predictor", ["gibbs", "deterministic"])
def test_the_smallest_tables_with_absent_classes(prior, predictor):
    groups = np.repeat(np.arange(10), [1, 1, 25, 2, 1, 1, 3, 1, 1, 4])
    for rows, classes, ids in itertools.product([X[:40], np.ones((40, 1))], [2, 3], [None, groups]):
        y = np.arange(40) % (classes - 1)
        options = {"prior": prior, "predictor": predictor, "features": "linear", "groups": ids}
        model = pb.fit(
            rows, y, loss="balanced", schema=pb.Schema(classes=range(classes)), **options
        )
        certificate = model.certificate
        assert certificate.class_bounds[classes - 1] == 1
        assert certificate.class_risks[classes - 1] is None
        assert 1 / classes <= certificate.empirical_risk + 1e-12
        assert 1 / classes < certificate.bound <= 1
        assert certificate.baseline_bound >= Fraction(classes - 1, classes)
        assert certificate.auc_bound == (0 if classes == 2 else None)
        assert "balanced" in str(certificate)
        json.dumps(certificate.to_dict(), allow_nan=False)


def test_an_audit_is_the_exact_test_of_each_class():
    model = LogisticRegression().fit(X[:100], Y[:100])
    certificate = pb.audit(model, X[100:], Y[100:], loss="balanced").certificate
    wrong, scores = model.predict(X[100:]) != Y[100:], model.decision_function(X[100:])
    bounds = {label: exact_test(wrong[Y[100:] == label], 0.025) for label in ("ill", "well")}
    assert certificate.class_bounds == pytest.approx(bounds)
    assert certificate.bound == pytest.approx(np.mean([*bounds.values()]))
    ranked = scores[Y[100:] == "well", None] > scores[Y[100:] == "ill"]
    assert 0.7 < certificate.auc_bound < certificate.empirical_auc == pytest.approx(ranked.mean())
    assert not any("Read off" in sentence for sentence in certificate.assumptions)


@pytest.mark.parametrize("inputs", [["x"], ["x", "who"]])
def test_an_audit_takes_its_groups_from_a_column(inputs):
    frame = pd.DataFrame({"x": X[:, 0], "who": np.arange(400) // 4})
    model = LogisticRegression().fit(frame[inputs], Y)
    audit = pb.audit(model, frame, Y, groups="who")
    assert audit.certificate == pb.audit(model, frame[inputs], Y, groups=frame["who"]).certificate
    assert pb.verify(audit, (model, frame), Y, groups="who").certificate.n == 100


def test_an_audit_counts_the_models_classes_and_the_rows_own():
    model, y = LogisticRegression().fit(X, THREE), np.where(THREE == 2, 7, THREE)
    certificate = pb.audit(model, X, y, loss="balanced").certificate
    assert [certificate.class_bounds[label] for label in (2, 7)] == [1, 1]
    assert certificate.bound > 0.5
    assert any("Read off" in sentence for sentence in certificate.assumptions)


@pytest.mark.parametrize(
    "options", [{"loss": pb.losses.absolute(1)}, {"schema": pb.Schema(classes=[0, 1, 2])}]
)
def test_an_audit_drops_scores_that_it_cannot_use(options):
    y = THREE // 2
    certificate = pb.audit(LogisticRegression().fit(X, y), X, y, **options).certificate
    assert certificate.auc_bound is None
    assert certificate.bound < 0.3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": Y[:5]}, "predictions must hold one value for each of the 5"),
        ({"y": None}, "y must hold"),
        ({"y": ["ill"] * 400}, "list all the classes"),
        ({"y": THREE}, "Spell them alike"),
        ({"predictions": [None, *Y[1:]]}, "predictions is missing"),
        ({"predictions": ["odd", *Y[1:]], "loss": "balanced"}, "'odd', which no row has"),
        ({"scores": np.full(400, np.nan)}, "scores is missing"),
        ({"predictions": THREE, "y": THREE, "scores": SIGNAL}, "exactly two classes"),
        ({"predictions": SIGNAL, "y": SIGNAL}, "fixed in advance"),
        ({"groups": np.zeros(400)}, "1 group is too few"),
        ({"loss": pb.losses.miss_rate(positive="ill", at_most=0.1)}, "needs scores to cut"),
    ],
)
def test_bad_predictions(changes, message):
    with pytest.raises(pb.InputError, match=message):
        pb.audit_predictions(**{"predictions": Y, "y": Y} | changes)


def test_bad_models_and_rows():
    with pytest.raises(pb.InputError, match="audit_predictions"):
        pb.audit(Y, X, Y)
    with pytest.raises(pb.InputError, match=r"cannot predict.*not fitted"):
        pb.audit(LogisticRegression(), X, Y)
    model = LogisticRegression().fit(X, Y)
    with pytest.raises(pb.InputError, match="different lengths"):
        pb.audit(model, X[:2], [["ill"], ["ill", "well"]])
    with pytest.raises(pb.InputError, match="Spell them alike"):
        pb.audit(model, X, THREE)

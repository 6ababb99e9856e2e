"""Guarantees that are true, but would mislead without a word of warning."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.dummy import DummyClassifier

import pacbayes_jax as pb
from pacbayes_jax.fitting import _fit, _notes

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(240, 1))
X += np.sign(X)
Y = np.where(X[:, 0] > 0, "paid", "default")
RISK = 1 / (1 + np.exp(X[:, 0]))  # higher for the label that sorts first


def words(certificate):
    return " ".join(str(certificate).split())


def test_scores_that_run_the_other_way_are_pointed_out_until_the_label_is_named(tmp_path):
    with pytest.warns(UserWarning, match="worse than chance.*higher for 'default'.*--positive"):
        assert pb.audit_predictions(Y, Y, scores=RISK).certificate.empirical_auc == 0
    assert pb.audit_predictions(Y, Y, scores=RISK, positive="paid").certificate.empirical_auc == 0
    audit = pb.audit_predictions(Y, Y, scores=RISK, positive="default")
    assert audit.certificate.empirical_auc == 1
    audit.save(tmp_path / "a")
    pb.verify(tmp_path / "a", {"predictions": Y, "scores": RISK}, Y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "late"}, "'late' is not among"),
        ({"positive": "late", "scores": RISK}, "'late' is not among"),
        ({"positive": ["paid"], "scores": RISK}, "is not among"),
    ],
)
def test_a_positive_label_must_have_rows(options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.audit_predictions(Y, Y, **options)


@pytest.mark.parametrize("y", [Y, Y == "default", 1 * (Y == "default")])
def test_scores_in_place_of_labels_are_refused(y):
    for scores in (RISK.round(1), RISK.astype(str)):
        with pytest.raises(pb.InputError, match=r"look like scores.*--score"):
            pb.audit_predictions(scores, y)


def test_a_prediction_that_is_no_class_is_named_and_counts_as_an_error():
    y = 1 * (Y == "paid")
    with pytest.warns(UserWarning, match=r"24 of the 240 predictions are something else: 0\.5"):
        audit = pb.audit_predictions(np.where(np.arange(240) % 10, y, 0.5), y)
    assert audit.certificate.empirical_risk == pytest.approx(0.1)


@pytest.mark.parametrize("route", ["sequential", "hold-out", "audit"])
def test_a_balanced_error_names_its_classes_and_those_that_no_row_has(route):
    def certificate(**options):
        if route == "audit":
            return pb.audit_predictions(Y, Y, loss="balanced", **options).certificate
        predictor = "gibbs" if route == "sequential" else "deterministic"
        options |= {"predictor": predictor, "features": "linear"}
        return pb.fit(X, Y, loss="balanced", **options).certificate

    found = certificate()
    assert "a mean over the classes 'default' and 'paid', and no others." in words(found)
    assert any("mean over the classes 'default', 'paid'" in n for n in found.to_dict()["notes"])
    with pytest.warns(UserWarning, match="No scored row has the class 'late'.*always.*33.33%"):
        found = certificate(schema=pb.Schema(classes=["default", "late", "paid"]))
    assert found.empirical_risk == pytest.approx(1 / 3)
    assert "rows scored) 0.00%" in words(found)
    assert "leaves out 'late'" in words(found)


def test_an_audit_gives_the_clipped_share():
    y, errors = RNG.normal(size=200), np.r_[np.zeros(38), np.full(161, 4.0), 9]
    with pytest.warns(UserWarning, match="81% of the errors reach the clip of 1,"):
        pb.audit_predictions(y + errors, y, loss=pb.losses.absolute(clip=1))
    notes = pb.audit_predictions(y + errors, y, loss=pb.losses.squared(clip=5)).certificate.notes
    assert "The clip of 5 cut 1 of the errors, or 0.50%. The largest was 9." in notes
    pb.audit_predictions(y + errors, y, loss=pb.losses.within(1))


@pytest.mark.parametrize(("clip", "count"), [(0.1, 1), (3, 0)])
def test_a_fit_whose_errors_reach_the_clip_is_noticed(monkeypatch, clip, count):
    jobs, fit_context = [], _fit.fit_context
    monkeypatch.setattr(
        _fit, "fit_context", lambda *given: jobs.append(fit_context(*given)) or jobs[0]
    )
    noise = np.random.default_rng(1).normal(size=len(X))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = pb.fit(X, noise, loss=pb.losses.absolute(clip), features="linear")
    assert len(list(_notes.after_fitting(jobs[0], model._fitted.route))) == count


def test_an_audit_notices_repeated_ids_as_fit_does():
    frame = pd.DataFrame({"x": X[:, 0], "loan_id": np.arange(240) // 12})
    model = DummyClassifier().fit(frame, Y)
    with pytest.warns(UserWarning, match="ids that repeat: 'loan_id'"):
        pb.audit(model, frame, Y)
    pb.audit(model, frame, Y, groups="loan_id")


@pytest.mark.parametrize(
    "rows", [Y.tolist(), scipy.sparse.csr_array(X), [[0] * (i % 3) for i in range(240)], X * np.inf]
)
def test_an_audit_takes_rows_that_are_no_table(rows):
    assert pb.audit(DummyClassifier().fit(X, Y), rows, Y).certificate.n == 240


def test_a_delta_that_looks_like_a_confidence_is_pointed_out():
    with pytest.warns(UserWarning, match=r"confidence of 95%, pass delta=0\.05\."):
        assert pb.certify_holdout([0, 1], delta=0.95).delta == 0.95
    pb.certify_holdout([0, 1], delta=0.5)

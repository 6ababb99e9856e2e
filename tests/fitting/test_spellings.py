"""Labels that differ only in case or form are merged in the open, or not at all."""

import numpy as np
import pandas as pd
import pytest

import pacbayes_jax as pb
from pacbayes_jax.sklearn import CertifiedClassifier

X = np.random.default_rng(0).normal(size=(90, 1))
Y = np.where(X[:, 0] > 0, "other", np.where(np.arange(90) % 3, "Polish", "polish"))
GUESSES = np.where(X[:, 0] > 0, "other", "polish")
QUICK = {"features": "linear", "predictor": "deterministic"}


def codes(certificate):
    return [assumption.code for assumption in certificate.assumptions]


def test_merged_labels_get_a_warning_and_an_assumption(tmp_path):
    with pytest.warns(UserWarning, match="'polish' were taken as other spellings"):
        model = pb.fit(X, Y, **QUICK)
    assert model.classes.tolist() == ["Polish", "other"]
    model.save(tmp_path / "m")
    assert "merged-labels" in codes(pb.verify(tmp_path / "m", X, Y, rebuild=True).certificate)


@pytest.mark.parametrize("y", [Y, np.char.replace(Y, "polish", "Polish")])
def test_so_do_an_audits(y):
    with pytest.warns(UserWarning, match="'polish' were taken as other spellings"):
        found = pb.audit_predictions(GUESSES, y).certificate
    assert found.empirical_risk == 0
    assert "merged-labels" in codes(found)


def test_a_model_of_clean_labels_counts_another_spelling_as_an_error():
    model = pb.fit(X, GUESSES, **QUICK)
    assert "merged-labels" not in codes(model.certificate)
    with pytest.warns(UserWarning, match="count as errors"):
        assert model.risk(X, Y) >= np.mean(Y == "Polish")


def test_declared_labels_are_compared_exactly():
    assert len(pb.fit(X, pd.Series(Y, dtype="category"), **QUICK).classes) == 3
    with pytest.warns(UserWarning, match="count as errors"):
        found = pb.audit_predictions(Y, GUESSES, schema=pb.Schema(classes=["other", "polish"]))
    assert found.certificate.empirical_risk == pytest.approx(np.mean(Y != GUESSES))


def test_an_estimator_merges_nothing_since_its_score_does_not():
    estimator = CertifiedClassifier(features="linear").fit(X, Y)
    assert estimator.classes_.tolist() == ["Polish", "other", "polish"]
    assert pb.verify(estimator.model_, X, Y, rebuild=True).certificate == estimator.certificate_


@pytest.mark.parametrize("labels", [["U.S", "U.S."], ["1", "1.0"], ["5", "1,200.5", "12,000"]])
def test_two_spellings_alone_are_two_classes_and_amounts_sort_as_numbers(labels):
    y = np.resize(labels, len(X))
    assert pb.fit(X, y, **QUICK).classes.tolist() == labels


def test_a_declared_column_still_has_its_missing_values_read_off():
    frame = pd.DataFrame({"country": np.resize(["FR", "DE", "NA"], len(X)), "x": X[:, 0]})
    model = pb.fit(frame, GUESSES, schema=pb.Schema(categorical=["country"]), **QUICK)
    assert "a missing value" in " ".join(model.certificate.assumptions)

"""Groups of rows: their order, their ids, leaving them out, and signs that they were forgotten."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare
from sklearn import datasets

import pacbayes_jax as pb
from pacbayes_jax.features._maps import Linear, Radial
from pacbayes_jax.fitting import _notes, _ridge
from pacbayes_jax.fitting._dependence import repeated_ids, time_orders
from pacbayes_jax.models._copies import copied_rows
from pacbayes_jax.rows._order import shuffle
from pacbayes_jax.tables._table import as_table

N = 120
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 2))
Y = (X[:, 0] + 0.3 * RNG.normal(size=N) > 0).astype(int)
IDS = RNG.permutation(np.arange(N) // 3)
OPTIONS = {"features": "linear", "predictor": "deterministic"}


def test_the_order_keeps_groups_whole_and_favours_no_size_or_row():
    groups = np.array([0, 1, 2, 1, 2, 2, 2])
    firsts, picks = [], []
    for seed in range(600):
        order = shuffle(7, seed, groups)
        assert sorted(order.span(0)) == list(range(7))
        for unit, one in enumerate(order.one_per_group(0)):
            assert set(order.span(unit, unit + 1)) == set(np.flatnonzero(groups == groups[one]))
        assert (
            order.sizes(0).tolist() == np.bincount(groups)[groups[order.one_per_group(0)]].tolist()
        )
        firsts.append(groups[order.rows[0]])
        picks.extend(order.one_per_group(0))
    assert chisquare(np.bincount(firsts)).pvalue > 0.001
    assert chisquare(np.bincount(picks), 600 / np.bincount(groups)[groups]).pvalue > 0.001


@pytest.mark.parametrize(
    "ids",
    [
        IDS * 1.0,
        [f"{' ' * (row % 2)}p{i}" for row, i in enumerate(IDS)],
        [(int, str, float)[row % 3](i) for row, i in enumerate(IDS)],
        pd.Series(IDS).astype("category"),
        np.datetime64("2020-01-01") + IDS,
    ],
)
def test_however_an_id_is_spelt_its_rows_stay_together(ids):
    expected = pb.fit(X, Y, groups=IDS, **OPTIONS).certificate
    assert (expected.n, expected.unit) == (18, "groups")
    assert pb.fit(X, Y, groups=ids, **OPTIONS).certificate.to_dict() == expected.to_dict()
    assert pb.audit_predictions(Y, Y, groups=ids).certificate.n == 40


def test_a_column_of_ids_is_not_a_feature_and_weighs_the_measured_risk():
    frame = pd.DataFrame({"a": X[:, 0], "who": np.minimum(IDS, 19), "b": X[:, 1]})
    model = pb.fit(frame, Y, groups="who", **OPTIONS)
    assert model.certificate.bound == pb.fit(X, Y, groups=frame.who, **OPTIONS).certificate.bound
    errors = pd.Series(model.predict(frame[["a", "b"]]) != Y)
    assert model.risk(frame, Y) == pytest.approx(errors.groupby(frame.who).mean().mean())
    with pytest.warns(UserWarning, match="counts each row"):
        assert model.risk(X, Y) == pytest.approx(errors.mean())


@pytest.mark.parametrize(("columns", "radial"), [(3, False), (40, False), (3, True)])
@pytest.mark.parametrize("grouped", [False, True])
def test_leaving_out_is_refitting(columns, radial, grouped):
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(24, columns)), rng.uniform(0.2, 2, 24)
    targets = rows[:, :2] + 0.5 * rng.normal(size=(24, 2))
    sizes = [1, 1, 2, 2, 3, 5, 10] if grouped else [1] * 24
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    f = Radial(Linear.of(rows, 1.0), 0.5, rows) if radial else Linear.of(rows, 1.0)
    penalty, guesses = _ridge.leave_one_out(f, rows, targets, weights, groups if grouped else None)
    for group in range(len(sizes)):
        kept = groups != group
        refit = Radial(Linear.of(rows, 1.0), 0.5, rows[kept]) if radial else f
        fitted = _ridge.solve(refit, rows[kept], targets[kept], weights[kept], penalty)
        assert guesses[~kept] == pytest.approx(refit(rows[~kept]) @ fitted[:-1] + fitted[-1], 1e-6)


@pytest.mark.parametrize(
    ("name", "cells", "warning"),
    [
        ("patientID", IDS, "ids that repeat"),
        ("subject_no", IDS, "ids that repeat"),
        ("user_id", np.where(np.arange(N) % 9, IDS, np.nan), "ids that repeat"),
        ("who", [f"P-{i:03}" if i else None for i in IDS], "ids that repeat"),
        ("who", np.repeat(RNG.permutation(40), 3), "ids that repeat"),
        ("clock", np.cumsum(RNG.random(N)), "time order"),
        ("clock", np.where(np.arange(N) % 9, -np.cumsum(RNG.random(N)), np.nan), "time order"),
        ("day", np.arange(N), "time order"),
        ("visit_date", np.datetime64("2020-01-01") + RNG.integers(900, size=N), "time order"),
    ],
)
def test_signs_of_dependence_bring_a_warning_and_change_nothing(monkeypatch, name, cells, warning):
    frame = pd.DataFrame({"x": X[:, 0], name: cells})
    with pytest.warns(UserWarning, match=f"{warning}: '{name}'"):
        warned = pb.fit(frame, Y, **OPTIONS)
    assert any(warning in note for note in warned.certificate.notes)
    monkeypatch.setattr(_notes, "data_warnings", lambda *_: ())
    quiet = pb.fit(frame, Y, **OPTIONS)
    unnoted = [model.certificate.to_dict() | {"notes": ()} for model in (warned, quiet)]
    assert unnoted[0] == unnoted[1]
    assert np.array_equal(warned.decision_function(frame), quiet.decision_function(frame))


def test_copied_rows_bring_a_warning_and_rows_that_agree_by_chance_do_not():
    rows = np.random.default_rng(1).normal(size=(40, 6))
    with pytest.warns(UserWarning, match="At least 80 rows repeat"):
        pb.fit(rows[IDS], Y[IDS], **OPTIONS)
    with warnings.catch_warnings(action="error"):
        pb.fit(rows[IDS], Y[IDS], groups=IDS, **OPTIONS)
        pb.fit(X.round(), Y, **OPTIONS)


def test_ordinary_columns_and_declared_groups_bring_none():
    frame = pd.DataFrame(
        {
            "patient_age": RNG.integers(20, 80, N),
            "session length": RNG.integers(30, size=N),
            "birth_date": np.datetime64("1950-01-01") + RNG.integers(9000, size=N),
            "month": RNG.integers(1, 13, N),
            "town": RNG.choice([f"{letter}ville" for letter in "ABCDEFGHIJKL"], N),
            "sorted flag": np.arange(N) > 50,
            "huge": RNG.choice([-1e308, 1e308], N),
        }
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pb.fit(frame, Y, **OPTIONS)
        pb.fit(frame.assign(patient=IDS), Y, groups=IDS, **OPTIONS)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits"])
def test_well_known_tables_bring_none(name):
    data = getattr(datasets, f"load_{name}")(as_frame=True)
    table = as_table(data.data)
    assert not copied_rows(table, data.target.to_numpy())
    assert repeated_ids(table) == time_orders(table) == []

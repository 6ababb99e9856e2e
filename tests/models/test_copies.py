"""Oversampled rows bring a warning on every route, and rows that repeat by nature bring none."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.preprocessing import StandardScaler

import pacbayes_jax as pb
from pacbayes_jax.models import _copies
from pacbayes_jax.models._copies import Copies, copied_rows, copies_warnings
from pacbayes_jax.tables._table import as_table

N = 300
WARNING = "196 rows repeat another exactly.*4 distinct rows, and make up the class 'rare'.*balanced"


def oversampled(X, distinct=4, times=50):
    """The last rows of X become a class of their own, and are copied."""
    common = len(X) - distinct
    rows = np.r_[:common, np.tile(np.arange(common, len(X)), times)]
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows], 1 * (rows >= common)


def table(kind, n=N):
    rng = np.random.default_rng(0)
    words = pd.DataFrame(rng.choice(list("abcd"), (n, 6)))
    return {
        "one column": rng.normal(size=(n, 1)),
        "two rounded": rng.normal(size=(n, 2)).round(2),
        "wide": rng.normal(size=(n, 200)).astype(np.float32),
        "integers": rng.integers(10, size=(n, 4)),
        "categories": words,
        "mixed": words[[0]].assign(x=np.where(np.arange(n) % 7, rng.normal(size=n), np.nan)),
    }[kind]


@pytest.mark.parametrize(("distinct", "times"), [(1, 100), (4, 50), (9, 5)])
@pytest.mark.parametrize(
    "kind", ["one column", "two rounded", "wide", "integers", "categories", "mixed"]
)
def test_few_rows_copied_many_times_are_found(kind, distinct, times):
    X, y = oversampled(table(kind), distinct, times)
    assert copied_rows(as_table(X), y) == Copies(distinct * (times - 1), distinct, [1])


def test_copies_are_found_within_a_class_and_among_numbers():
    X, _ = oversampled(table("wide")[:, :2])
    assert copied_rows(as_table(X), 1 * (X[:, 0] > 0)) == Copies(196, 4, [])
    assert copied_rows(as_table(X), X.sum(axis=1), are_classes=False) == Copies(196, 4, [])


def test_copies_at_the_end_of_a_long_table_are_found(monkeypatch):
    monkeypatch.setattr(_copies, "MOST_ROWS", 1000)
    X, y = oversampled(table("two rounded", 5000), times=200)
    assert copied_rows(as_table(X), y).classes == [1]


@pytest.mark.parametrize("n", [200, 3000])
@pytest.mark.parametrize("columns", [1, 3, 8])
def test_tables_that_repeat_by_nature_stay_quiet(n, columns):
    rng, shape = np.random.default_rng(0), (n, columns)
    for X in (
        1 * (rng.random(shape) < 0.05),
        rng.poisson(2, shape),
        rng.geometric(0.1, shape),
        np.eye(4 * columns)[np.minimum(rng.zipf(1.5, n), 4 * columns) - 1],
        np.clip((rng.normal(size=(n, 1)) + 0.4 * rng.normal(size=shape) + 3).round(), 1, 5),
        rng.exponential(size=shape) * (rng.random(shape) < 0.3),
        rng.normal(size=shape).round(1),
        rng.normal(size=(5, columns))[rng.integers(5, size=n)],
    ):
        score = X @ np.arange(1, X.shape[1] + 1)
        for y in (rng.random(n) < 0.05, score > score.min(), score > np.quantile(score, 0.9)):
            assert copied_rows(as_table(X), 1 * y) is None


def test_only_copies_in_different_groups_count():
    X, y = oversampled(table("two rounded"))
    originals = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    assert not list(copies_warnings(X, y, "ab", originals))
    with pytest.warns(UserWarning, match="in another group.*put them in one group"):
        pb.fit(X, y, groups=np.arange(len(y)) // 2, predictor="deterministic", features="linear")


@pytest.mark.parametrize("route", ["fit", "images", "function", "transformer", "audit"])
def test_every_route_warns_and_keeps_the_warning(route):
    X, y = oversampled(table("wide")[:, : 16 if route == "images" else 2])
    y, fixed = np.array(["common", "rare"])[y], {"predictor": "deterministic"}
    estimator = pb.sklearn.CertifiedClassifier(transformer=StandardScaler())
    with pytest.warns(UserWarning, match=WARNING):
        result = {
            "fit": lambda: pb.fit(X, y, features="linear", **fixed),
            "images": lambda: pb.fit(X.reshape(-1, 4, 4), y, **fixed),
            "function": lambda: pb.fit(X, y, features=np.tanh, **fixed),
            "transformer": lambda: estimator.fit(X, y).model_,
            "audit": lambda: pb.audit(DummyClassifier().fit(X, y), X, y),
        }[route]()
    assert "Warning: At least 196 rows repeat" in str(result.certificate)


def test_an_array_of_any_shape_serves():
    X, y = oversampled(table("wide").reshape(N, 10, 10, 2))
    (text,) = copies_warnings(X, y, ["common", "rare"])
    assert "196 rows" in text
    assert "'rare'" in text

"""A table that is sorted by its labels, with one seed for every study.

Each simulation is run again without hashing the seed with the data, and must then fail.
"""

import jax
import numpy as np
import pandas as pd
import pytest
from fitting.populations import limit
from sklearn.preprocessing import FunctionTransformer

import pacbayes_jax as pb
from pacbayes_jax.models import _digests
from pacbayes_jax.rows._order import shuffle

from inside import order_of
from models import kinds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DELTA, RUNS = 0.05, 60
X = np.random.default_rng(0).normal(size=(40, 2))
Y = 1 * (X[:, 0] > 0)


def test_sorted_labels_are_split_at_random(monkeypatch):
    """The column is constant, so the model errs on the quarter of the rows that are 1."""
    n = 240
    # By itself, this seed scores too few of the last ranks, in every study.
    seed = min(range(300), key=lambda seed: np.sum(shuffle(n, seed, None).span(n // 2) >= 0.75 * n))
    options = {"seed": seed, "delta": DELTA, "features": "linear", "predictor": "deterministic"}
    options["splits"] = 1

    def false_certificates():
        rng = np.random.default_rng(0)
        tables = (
            (np.full((n, 1), rng.random()), np.sort(rng.random(n) < 0.25)) for _ in range(RUNS)
        )
        return sum(pb.fit(*table, **options).certificate.bound < 0.25 for table in tables)

    assert false_certificates() <= limit(RUNS, DELTA)
    monkeypatch.setattr(_digests, "seed_from", lambda seed, _: seed)
    assert false_certificates() > limit(RUNS, DELTA)


def test_a_grouped_audit_picks_a_new_row_of_each_group_in_each_study(monkeypatch):
    """Each group has a right row and then a wrong one, so the error in each class is one half."""

    def picks(n):
        return shuffle(2 * n, 0, np.arange(2 * n) // 2).one_per_group(0) % 2

    n = min(range(100, 200), key=lambda n: (picks(n).mean() - 0.5) * n**0.5)
    groups, options = np.arange(2 * n) // 2, {"schema": pb.Schema(classes=[0, 1]), "delta": 0.2}

    def false_certificates():
        rng, count = np.random.default_rng(0), 0
        for _ in range(RUNS):
            y = 1 * (rng.random(n) < 0.03)[groups]
            found = pb.audit_predictions(y ^ np.arange(2 * n) % 2, y, groups=groups, **options)
            count += min(found.certificate.class_bounds.values()) < 0.5
        return count

    assert false_certificates() <= limit(RUNS, 0.2)
    monkeypatch.setattr(_digests, "seed_from", lambda seed, _: seed)
    assert false_certificates() > limit(RUNS, 0.2)


def orders_and_seeds(X, y, **options):
    model = pb.fit(X, y, **options)
    drawn = getattr(model._fitted.route, "drawn", None)
    return order_of(model).rows.tolist(), None if drawn is None else drawn.tolist()


@pytest.mark.usefixtures("untrained")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": "learned"},
        {"prior": "data-free", "predictor": "deterministic"},
        {"loss": pb.losses.miss_rate(positive=1, at_most=0.7)},
        {"groups": np.arange(40) // 2},
        {"features": np.tanh},
    ],
)
def test_every_route_repeats_on_one_table_and_on_no_other(options):
    options = {"features": "linear"} | options
    first = orders_and_seeds(X, Y, **options)
    assert orders_and_seeds(X.copy(), Y.tolist(), **options) == first
    last = np.arange(40) == 39
    for other in (
        orders_and_seeds(X + last[:, None], Y, **options),
        orders_and_seeds(X, Y ^ last, **options),
        orders_and_seeds(X, Y, **options, seed=1),
    ):
        assert other[0] != first[0]
        assert other[1] is None or other[1] != first[1]


def test_the_names_and_the_order_of_columns_play_no_part():
    frame = pd.DataFrame({"b": X[:, 1], "a": X[:, 0]})
    assert orders_and_seeds(frame, np.where(Y, "yes", "no")) == orders_and_seeds(X, Y)


def test_a_transformer_learns_from_the_unscored_rows_and_not_from_their_index():
    seen = []

    class Spy(FunctionTransformer):
        def fit(self, X, y=None):
            seen.append(X)
            return self

    frame = pd.DataFrame(X)
    estimator = pb.sklearn.CertifiedClassifier(transformer=Spy()).fit(frame, Y)
    assert seen[0].index.tolist() == list(range(20))
    assert np.array_equal(seen[0], X[order_of(estimator.model_).span(0, 20)])


def test_a_transformer_that_rewrites_its_rows_is_refused():
    """The new digest would give another order, in which its own rows are scored."""

    class Marker(FunctionTransformer):
        def fit(self, X, y=None):
            for record in X["records"]:
                record["seen"] = 1
            return self

        def transform(self, X):
            return np.array([[record["x"]] for record in X["records"]])

    frame = pd.DataFrame({"records": [{"x": x} for x in X[:, 0]]})
    with pytest.raises(pb.InputError, match="changed X in place"):
        pb.sklearn.CertifiedClassifier(transformer=Marker()).fit(frame, Y)


def test_sampled_draws_are_new_for_each_table():
    risk = pb.risks.sampled(lambda w, x: w, lambda out, y: jax.nn.sigmoid(out))
    fixed, options = pb.DiagonalGaussian(0.0, 1.0), {"prior_data": "none", "passes": 1}

    def measured(rows):
        found = pb.certify(risk, fixed, fixed, rows, Y, key=jax.random.key(0), **options)
        return found.parameters["mc_risk"]

    assert measured(X) == measured(X.copy()) != measured(X + 1)


@pytest.mark.usefixtures("untrained")
def test_one_key_for_a_row_at_a_time_is_not_one_fixed_model():
    """The prior errs on half of its draws, but any one draw gives all these rows one answer."""
    model, key = pb.fit(X, Y, prior="data-free"), jax.random.key(0)
    answers = [model.predict([[1 + i / 1000, 0]], key=key)[0] for i in range(100)]
    assert 30 < sum(answers) < 70
    assert np.array_equal(model.predict(X, key=key), model.predict(X, key=key))


def test_format_1_keeps_its_split_and_names_what_it_assumed(tmp_path):
    frame = kinds.rows()
    for kind in ("hold-out", "audit"):
        rows = kinds.inputs(kind, frame), frame[kinds.KINDS[kind][0]]
        pb.load(kinds.FIXTURES / f"{kind}.model").save(tmp_path / "again")
        old = pb.verify(tmp_path / "again", *rows, rebuild=kind != "audit")
        assert "were not sorted" in " ".join(old.trusted)
        assert "not sorted" not in str(pb.verify(kinds.fit(kind, frame), *rows))

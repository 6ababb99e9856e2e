"""No scored row shapes anything that it is scored with."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

import pacbayes_jax as pb
from pacbayes_jax.fitting import _fit, _learner, _sequential, _splits
from pacbayes_jax.routes import _baseline
from pacbayes_jax.rows._order import shuffle

pytestmark = pytest.mark.usefixtures("pinned_order")

N = 80  # rows, or groups
SIZES = np.random.default_rng(0).choice([1, 2, 5], N)
CASES = [
    ("two", False),
    ("three", False),
    ("numbers", False),
    ("balanced", False),
    ("two", True),
    ("numbers", True),
    ("balanced", True),
]


def table(seed, task, n=N):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n) * 10**seed,
            "holes": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
            "colour": rng.choice([f"shade {seed}", "red", "blue"], n),
        }
    )
    signal = X["size"].to_numpy() + rng.normal(size=n)
    return X, signal if task == "numbers" else np.digitize(
        signal, [0] if task == "two" else [-1, 1]
    )


def spliced(task, grouped, kept, number=1):
    """`fit`'s arguments, with new cells and labels after the first `kept` units of its order."""
    groups = np.repeat(np.arange(N), SIZES) if grouped else None
    n = len(groups) if grouped else N
    (X, y), (other_X, other_y) = table(0, task, n), table(1, task, n)
    first = shuffle(n, 3, groups).reshuffled(3, number).span(0, kept)
    same = np.isin(np.arange(n), first)
    return {
        "X": X.where(np.tile(same[:, None], 3), other_X),
        "y": np.where(same, y, other_y),
        "groups": groups,
        "loss": "balanced" if task == "balanced" else "auto",
        "seed": 3,
        "splits": 1 if number == 1 else 8,
    }


def keep_split(monkeypatch, number):
    """The search, which may look at every row, always ends on this split."""

    def search(first, builder):
        context = first.on_split(number)
        return _splits.Search(context, builder.build(context), "", [])

    monkeypatch.setattr(_fit, "best_split", search)


def contents(thing):
    """Every number and word inside some records, as nested lists."""
    if isinstance(thing, pb.Gaussian):
        return contents(jax.tree.leaves(thing))
    if dataclasses.is_dataclass(thing):
        return contents(vars(thing))
    if isinstance(thing, dict):
        return contents(list(thing.items()))
    if isinstance(thing, list | tuple):
        return [contents(part) for part in thing]
    return np.asarray(thing).tolist()


@pytest.mark.parametrize(("task", "grouped"), CASES)
@pytest.mark.parametrize(("block", "number"), [(0, 5), (-4, 1)])
def test_a_block_changes_nothing_that_scores_it(monkeypatch, task, grouped, block, number):
    keep_split(monkeypatch, number)
    # Low enough that the later blocks take the path of a large table.
    for module in (_learner, _sequential):
        monkeypatch.setattr(module, "CHOOSING_ROWS", 30)
    monkeypatch.setattr(_learner, "MOST_CENTRES", 35)
    edges = _sequential.boundaries(N, task == "numbers", number > 1)
    block %= len(edges)
    models = [pb.fit(**spliced(task, grouped, kept, number)) for kept in (N, edges[block])]

    def settled(model, count):
        route = model._fitted.route
        alone = route.tested_stake if route.tested < count else None
        parts = [route.edges, route.tested, alone, route.stages[:count], route.stakes[:count]]
        return contents([model._fitted.target, model._fitted.preprocessor.kept, *parts])

    assert settled(models[0], block + 1) == settled(models[1], block + 1)
    assert settled(models[0], block + 2) != settled(models[1], block + 2)
    assert models[0].certificate.n == N - edges[0]


@pytest.mark.usefixtures("untrained")
@pytest.mark.parametrize(("task", "grouped"), CASES)
@pytest.mark.parametrize(
    ("prior", "predictor", "kept"),
    [("learned", "gibbs", 32), ("learned", "deterministic", 32), ("data-free", "gibbs", 0)],
)
def test_scored_rows_change_no_prior_feature_lam_or_theta(task, grouped, prior, predictor, kept):
    options = {"prior": prior, "predictor": predictor}
    if (task, prior) == ("numbers", "data-free"):
        options["loss"] = pb.losses.absolute(clip=2)
    seen = []
    for same in (N, kept, max(kept - 5, 0)):
        model = pb.fit(**spliced(task, grouped, same) | options)
        assert model.certificate.n == N - kept
        settled = dict(vars(model._fitted.route.prior))
        assert {"features", "candidates", "lam", "theta", "margin_lam"} <= settled.keys()
        if prior == "data-free":
            del settled["holdout_predictor"]  # it has rows of its own, and the next test
        seen.append(contents([model._fitted.target, model._fitted.preprocessor.kept, settled]))
    assert seen[0] == seen[1]
    assert (seen[0] != seen[2]) == (prior == "learned")


@pytest.mark.usefixtures("untrained")
@pytest.mark.parametrize("grouped", [False, True])
def test_held_out_rows_change_nothing_of_a_data_free_priors_holdout_predictor(grouped):
    models = [pb.fit(**spliced("two", grouped, kept), prior="data-free") for kept in (N, 40, 39)]
    priors = [model._fitted.route.prior for model in models]
    assert contents(priors[0]) == contents(priors[1]) != contents(priors[2])
    assert priors[0].holdout_unscored == 40


def test_a_feature_map_that_scales_by_its_input_is_refused():
    X, y = np.random.default_rng(0).normal(size=(N, 3)), np.arange(N) % 2
    with pytest.raises(ValueError, match="each row by itself"):
        pb.fit(X, y, features=lambda x: (x - x.mean(axis=0)) / x.std(axis=0))
    with pytest.raises(ValueError, match="each row by itself"):
        pb.fit(np.add(X, [0, 0, 1e4]), y, features=lambda x: x - [x[:, 0].mean(), 0, 0])
    model = pb.fit(X, y, features=np.tanh)
    assert any("feature map" in sentence for sentence in model.certificate.assumptions)


@pytest.mark.usefixtures("untrained")
def test_the_baseline_scores_no_row_that_chose_the_clip(monkeypatch):
    starts, honest = [], _baseline.holdout_test
    monkeypatch.setattr(_baseline, "holdout_test", lambda *a: starts.append(a[2]) or honest(*a))
    certificate = pb.fit(*table(0, "numbers"), prior="learned").certificate
    assert starts == [N - certificate.n]


@pytest.mark.parametrize(("task", "grouped"), CASES)
def test_held_out_rows_change_nothing_of_a_deterministic_model(monkeypatch, task, grouped):
    keep_split(monkeypatch, 5)
    kept = 56 if task == "numbers" else 45
    tables = (spliced(task, grouped, same, 5) for same in (N, kept, kept - 1))
    models = [pb.fit(**given, predictor="deterministic") for given in tables]
    seen = [contents([m._fitted.target, m._fitted.route]) for m in models]
    assert seen[0] == seen[1] != seen[2]
    assert models[0].certificate.n == N - kept


def test_the_rounding_comes_from_the_kept_splits_own_rows(monkeypatch):
    """Only the first split's unscored rows have the spread that makes float32 good enough."""
    keep_split(monkeypatch, 5)
    rng, order = np.random.default_rng(0), shuffle(N, 0, None)
    x = 1e6 + rng.random(N)
    wide = np.setdiff1d(order.span(0, 45), order.reshuffled(0, 5).span(0, 45))
    x[wide] += rng.random(len(wide)) * 1e6
    X, y, options = x[:, None], np.arange(N) % 2, {"predictor": "deterministic"}
    model = pb.fit(X, y, **options)
    assert model._fitted.preprocessor.kept == ("float64",)
    pb.verify(model, X, y, rebuild=True)
    keep_split(monkeypatch, 1)
    assert pb.fit(X, y, **options)._fitted.preprocessor.kept == ("float32",)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("task", ["two", "three"])
def test_held_out_rows_move_a_threshold_but_not_its_scorer(task, grouped):
    loss = {"loss": pb.losses.miss_rate(positive=0, at_most=0.5)}
    routes = [pb.fit(**spliced(task, grouped, same) | loss)._fitted.route for same in (N, 40, 39)]
    assert (
        contents(routes[0].classifier.linear)
        == contents(routes[1].classifier.linear)
        != contents(routes[2].classifier.linear)
    )
    assert routes[0].classifier.threshold != routes[1].classifier.threshold
    assert routes[0].unscored == 40


def test_held_out_negatives_do_not_move_a_threshold():
    X, y = table(0, "two")
    held = np.isin(np.arange(N), shuffle(N, 0, None).span(40)) & (y == 0)
    loss = pb.losses.miss_rate(positive=1, at_most=0.3)
    before, after = (pb.fit(rows, y, loss=loss) for rows in (X, X.assign(size=X["size"] + held)))
    assert contents(before._fitted.route) == contents(after._fitted.route)
    assert before.certificate.false_alarm_bound < after.certificate.false_alarm_bound

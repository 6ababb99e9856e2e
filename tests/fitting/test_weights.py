"""Weights for rows: the thinned order, what the learner sees, and the weighted guarantee."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pacbayes_jax as pb
from pacbayes_jax.fitting._learner import Importance
from pacbayes_jax.models import container, encoded
from pacbayes_jax.rows import Order, shuffle

RNG = np.random.default_rng(0)
N = 200
X = RNG.normal(size=(N, 2))
Y = (X[:, 0] + 0.3 * RNG.normal(size=N) > 0).astype(int)
W = RNG.choice([0.0, 1.0, 2.0, 4.0], N)
WEIGHTS = {"sample_weight": W, "max_weight": 4}


def fit(X=X, y=Y, **options):
    return pb.fit(X, y, **{"features": "linear"} | options)


def test_a_row_is_kept_in_proportion_to_its_weight_and_the_others_are_spare():
    chances = np.repeat([0, 0.1, 0.5, 1], 20_000)
    order = shuffle(len(chances), 0, None, chances)
    kept = np.bincount(order.rows // 20_000, minlength=4) / 20_000
    assert (kept[0], kept[3]) == (0, 1)
    np.testing.assert_allclose(kept[1:3], [0.1, 0.5], atol=0.01)
    assert sorted([*order.rows, *order.spare()]) == list(range(len(chances)))
    for rows in (order.rows, order.spare()):  # neither keeps the order of a sorted table
        assert abs(stats.spearmanr(rows, np.arange(len(rows))).statistic) < 0.02


def test_a_kept_group_and_its_first_row_both_have_the_weighted_mean_loss():
    """Groups of one light row, or of three rows whose weights differ, in equal numbers."""
    count = 20_000
    chances, losses = np.tile([0.2, 1, 0.5, 0.1], count), np.tile([0.3, 1, 0, 0.5], count)
    groups = np.repeat(np.arange(2 * count), np.tile([1, 3], count))
    truth = np.average(losses, weights=chances / np.bincount(groups)[groups])
    order = shuffle(len(groups), 0, groups, chances)
    means = np.add.reduceat(losses[order.rows], order.starts[:-1]) / order.sizes(0)
    assert means.mean() == pytest.approx(truth, abs=0.008)
    assert losses[order.one_per_group(0)].mean() == pytest.approx(truth, abs=0.008)
    assert len(set(groups[order.one_per_group(0)])) == len(order) < len(order.rows)
    assert not len(order.spare())


def test_the_first_rows_by_priority_stand_for_all():
    weights = np.repeat([0.05, 1], [50_000, 2000])
    priorities = weights / RNG.random(len(weights))
    ranks = np.argsort(-priorities)
    first = Importance(weights[ranks], priorities[ranks]).first(6000).first(3000)
    totals = np.bincount(weights[ranks[:3000]] == 1, first.weights)
    np.testing.assert_allclose(totals, [2500, 2000], rtol=0.06)


def test_weights_at_the_cap_change_only_the_words():
    plain, weighted = fit(), fit(sample_weight=np.full(N, 3), max_weight=3)
    ours, theirs = weighted.certificate, plain.certificate
    assert (ours.bound, ours.n, ours.class_bounds) == (theirs.bound, theirs.n, theirs.class_bounds)
    assert (ours.max_weight, theirs.max_weight) == (3, None)
    assert "this model's weighted error rate" in str(ours)
    assert "weight" not in str(theirs)
    (extra,) = set(ours.assumptions) - set(theirs.assumptions)
    assert (extra.code, extra.arguments) == ("declared-weights", {"cap": 3})


def test_the_cap_is_never_read_off_the_rows():
    tight, generous = (fit(sample_weight=W, max_weight=cap).certificate for cap in (4, 12))
    assert generous.n < tight.n / 2


@pytest.mark.usefixtures("pinned_order")
@pytest.mark.parametrize("y", [Y, X[:, 0] + X[:, 1] ** 2], ids=["classes", "numbers"])
def test_a_predictor_learns_from_spare_rows_and_from_no_row_that_scores_it(y):
    order = shuffle(N, 0, None, W / 4)

    def learned(changed):
        """The first predictor, if these rows' cells, targets and weights were others."""
        is_changed = np.isin(np.arange(N), changed)
        heavier = np.where(is_changed & np.isin(np.arange(N), order.rows), 4, W)
        cells = np.where(is_changed[:, None], X[::-1], X)
        targets = np.where(is_changed, y[::-1], y)
        model = fit(cells, targets, sample_weight=heavier, max_weight=4, splits=1)
        route = model._fitted.route
        parts = [encoded(route.stages[0]), encoded(model._fitted.target), route.stakes[0]]
        return container.digest(parts), list(route.edges)

    before = learned([])
    assert learned(order.span(before[1][0])) == before
    assert learned(order.spare()) != before


def test_spare_rows_tighten_the_bound(monkeypatch):
    def mean_bound():
        rows = np.random.default_rng(1).normal(size=(4, 300, 20))
        options = {"sample_weight": np.full(300, 0.3), "predictor": "deterministic"}
        return np.mean([fit(x, x.sum(axis=1) > 0, **options).certificate.bound for x in rows])

    helped = mean_bound()
    monkeypatch.setattr(Order, "spare", lambda order: order.rows[:0])
    assert helped < 0.7 * mean_bound()


def test_the_learner_follows_the_weights():
    """Most rows follow one rule, and the few that carry most of the weight follow its opposite."""
    x, is_heavy = RNG.normal(size=(1500, 1)), RNG.random(1500) < 0.2
    y, weights = (x[:, 0] > 0) ^ is_heavy, np.where(is_heavy, 0.8, 0.02)
    model = fit(x, y, sample_weight=weights, predictor="deterministic")
    assert model.risk(x, y, sample_weight=weights) < 0.2


@pytest.mark.parametrize("grouped", [False, True])
def test_the_bound_holds_on_sorted_rows_and_ignoring_the_weights_breaks_it(grouped):
    """A fifth of the rows are pure noise and weigh ten times as much as the others."""
    truth = 0.5 * 0.2 / (0.2 + 0.8 * 0.1)  # the least weighted risk of any predictor

    def is_false(seed, weighted):
        rng = np.random.default_rng(seed)
        is_noise, side = rng.random(300) < 0.2, rng.integers(2, size=300)
        y = np.where(is_noise, rng.integers(2, size=300), side)
        rows = np.repeat(np.lexsort([is_noise, y]), 1 + grouped)
        x = (side + 0.01 * rng.normal(size=300))[rows, None]
        weights = np.where(is_noise, 1, 0.1)[rows] if weighted else None
        options = {"sample_weight": weights, "groups": rows if grouped else None}
        return fit(x, y[rows], predictor="deterministic", **options).certificate.bound < truth

    assert sum(is_false(seed, True) for seed in range(30)) <= 4
    assert all(is_false(seed, False) for seed in range(5))


@pytest.mark.usefixtures("untrained")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "balanced", "predictor": "deterministic"},
        {"loss": pb.losses.miss_rate(positive=1, at_most=0.4)},
        {"loss": pb.losses.absolute(clip=2), "prior": "learned"},
        {"prior": "data-free"},
        {"groups": np.arange(N) // 2},
    ],
    ids=["sequential", "balanced", "threshold", "learned", "data-free", "groups"],
)
def test_each_route_saves_and_verifies_with_its_weights_alone(tmp_path, options):
    model, path, groups = fit(**WEIGHTS, **options), tmp_path / "m", options.get("groups")
    model.save(path)
    verified = pb.verify(path, X, Y, groups=groups, sample_weight=W, rebuild=True)
    assert verified.certificate == model.certificate
    assert verified.certificate.quantity.startswith("weighted ")
    for other in (None, W[::-1], W / 2):
        with pytest.raises(pb.VerificationError, match="in its weights"):
            pb.verify(path, X, Y, groups=groups, sample_weight=other)


def test_a_weighted_certificate_cannot_pass_for_a_plain_one():
    model = fit(**WEIGHTS)
    plain = dataclasses.replace(model.certificate, max_weight=None, quantity="error rate")
    with pytest.raises(pb.VerificationError, match="max_weight"):
        pb.verify(dataclasses.replace(model, certificate=plain), X, Y, sample_weight=W)
    with pytest.raises(pb.VerificationError, match="in its weights"):
        pb.verify(fit(), X, Y, sample_weight=W)


def test_risk_is_the_weighted_mean():
    model = fit(**WEIGHTS, predictor="deterministic")
    wrong = model.predict(X) != Y
    assert model.risk(X, Y, sample_weight=W) == pytest.approx(np.average(wrong, weights=W))
    with pytest.warns(UserWarning, match="counts each row equally"):
        assert model.risk(X, Y) == pytest.approx(wrong.mean())
    balanced = fit(loss="balanced", predictor="deterministic")
    wrong = balanced.predict(X) != Y
    errors = np.bincount(Y, W * wrong) / np.bincount(Y, W)
    assert balanced.risk(X, Y, sample_weight=W) == pytest.approx(errors.mean())
    assert balanced.risk(X, Y, sample_weight=W * Y) == pytest.approx(errors[1])


@pytest.mark.parametrize("features", ["linear", lambda frame: frame[["a", "b"]].to_numpy()])
def test_a_named_column_is_no_feature_and_is_remembered(features):
    frame = pd.DataFrame({"a": X[:, 0], "w": W, "b": X[:, 1]})
    model = fit(frame, sample_weight="w", max_weight=4, features=features)
    bare = frame[["a", "b"]]
    assert model.certificate == fit(bare, **WEIGHTS, features=features).certificate
    assert model.risk(frame, Y) == model.risk(bare, Y, sample_weight=W)
    pb.verify(model, frame, Y, rebuild=True)


def spoiled(value):
    return np.where(np.arange(N) == 6, value, 1.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": spoiled(-1)}, "Row 7 has the weight -1, but a weight cannot be neg"),
        ({"sample_weight": spoiled(np.nan)}, "missing or infinite in row 7"),
        ({"sample_weight": spoiled(1.5)}, "Row 7 has the weight 1.5, above the cap of 1.0"),
        ({"sample_weight": np.full(N, 1 / N)}, "is 0.005 of the cap, so only"),
        ({"sample_weight": np.zeros(N)}, "Every weight is zero"),
        ({"sample_weight": W[1:]}, "one value for each of the 200 rows"),
        ({"sample_weight": ["heavy"] * N}, "should hold numbers"),
        ({"sample_weight": "w"}, "no column 'w' of weights"),
        ({"sample_weight": W, "max_weight": 0}, "must be above 0"),
        ({"sample_weight": W, "max_weight": np.inf}, "max_weight"),
        ({"sample_weight": W, "max_weight": None}, "max_weight"),
        ({"max_weight": 4}, "Pass sample_weight too"),
    ],
)
def test_bad_weights(options, message):
    with pytest.raises(pb.InputError, match=message):
        fit(**options)

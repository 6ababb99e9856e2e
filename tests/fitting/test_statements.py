"""Each statement is false at most at the rate delta, and more often without its protection."""

import dataclasses
import itertools
import math

import numpy as np
import pytest
from fitting.populations import DELTA, Population, blobs, count_false, limit, patients, worst

import pacbayes_jax as pb
from pacbayes_jax import proof
from pacbayes_jax.certificates._budget import Budget
from pacbayes_jax.features._targets import Classes
from pacbayes_jax.fitting import _audit, _fit, _ridge
from pacbayes_jax.predictors._linear import Thresholded
from pacbayes_jax.routes import _derandomise, _sequential, _threshold
from pacbayes_jax.rows._order import Order, shuffle

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("untrained"),
]


class FirstColumn:
    """A model fitted elsewhere, which rounds the first column to a class."""

    def __init__(self, classes):
        self.classes_ = np.arange(classes)

    def decision_function(self, X):
        return X[:, 0]

    def predict(self, X):
        return np.clip(np.round(X[:, 0]), 0, self.classes_[-1]).astype(int)


ROUTES = {
    "sequential": {},
    "hold-out": {"predictor": "deterministic"},
    "gibbs": {"prior": "learned"},
    "margin": {"prior": "learned", "predictor": "deterministic"},
    "audit": {"audited": FirstColumn(2)},
}
MISSES = pb.losses.miss_rate(positive=1, at_most=0.3)


@pytest.mark.parametrize(
    ("options", "numbers", "broken"),
    [
        (ROUTES["sequential"], False, "bound"),
        (ROUTES["hold-out"], False, "bound"),
        (ROUTES["gibbs"], False, "bound"),
        (ROUTES["margin"], False, "bound"),
        (ROUTES["audit"], False, "bound"),
        ({"loss": "balanced"}, False, "bound"),
        ({"loss": MISSES}, False, "either"),
        ({"loss": pb.losses.absolute(clip=1.5)}, True, "bound"),
        ({"loss": pb.losses.within(1), "predictor": "deterministic"}, True, "bound"),
    ],
)
def test_groups_count_and_not_their_rows(monkeypatch, options, numbers, broken):
    population, runs = patients(numbers=numbers), 20
    assert worst(count_false(population, 80, runs, **options)) <= limit(runs)
    for module in (_fit, _audit):
        monkeypatch.setattr(module, "as_groups", lambda *_: None)
    assert count_false(population, 80, runs, **options)[broken] > limit(runs)


@pytest.mark.parametrize("route", ["hold-out", "audit"])
def test_classes_and_ranks_take_one_row_of_each_group(monkeypatch, route):
    monkeypatch.setattr(Order, "one_per_group", Order.span)
    counts = count_false(patients(), 80, 40, **ROUTES[route])
    assert min(counts["classes"], counts["auc"]) > limit(40)


@pytest.mark.parametrize("options", [{"predictor": "deterministic"}, {"audited": FirstColumn(6)}])
def test_classes_share_delta(monkeypatch, options):
    population, runs = blobs([0.2, 0.2, 0.2, 0.15, 0.15, 0.1], d=7), 40
    population.X[:, 1:] += 1.5 * np.eye(6)[population.y]
    assert worst(count_false(population, 300, runs, **options)) <= limit(runs)
    monkeypatch.setattr(Budget, "shared_by", lambda budget, count: budget)
    assert count_false(population, 300, runs, **options)["classes"] > limit(runs)


def test_so_do_those_whose_bounds_have_too_much_slack_to_show_it(monkeypatch):
    X, y, _ = blobs([0.5, 0.3, 0.2], size=100)
    spent, betting, prove = [], _sequential.betting, _derandomise.Prover.__call__
    monkeypatch.setattr(_sequential, "betting", lambda *a: spent.append(a[1].delta) or betting(*a))
    monkeypatch.setattr(
        _derandomise.Prover, "__call__", lambda *a: spent.append(a[3].delta) or prove(*a)
    )
    pb.fit(X, y, features="linear", splits=1)
    assert len(spent) == 3 * len(_sequential._CLASS_STAKES)
    assert 0.0499 < sum(spent) <= 0.05
    spent.clear()
    pb.fit(X, y, features="linear", prior="learned")
    assert 0.0499 < sum(spent[:3]) <= 0.05
    assert set(spent[3:]) == {0.05}


def test_the_commonest_class_pays_for_its_choice(monkeypatch):
    population, runs = Population(np.zeros((6, 1)), np.arange(6)), 30
    options = {"audited": FirstColumn(6)}
    assert count_false(population, 100, runs, **options)["baseline"] <= limit(runs)
    monkeypatch.setattr(Budget, "shared_by", lambda budget, count: budget)
    assert count_false(population, 100, runs, **options)["baseline"] > limit(runs)


@pytest.mark.parametrize("route", ROUTES)
def test_a_rare_class_counts_as_much_as_a_common_one(monkeypatch, route):
    # A third of the rare class looks like the common one.
    population, runs = blobs([0.9, 0.1], signal=6), 16
    population.X[np.flatnonzero(population.y)[::3], 0] -= 6
    population = population._replace(X=population.X / 6)
    options = ROUTES[route] | {"loss": "balanced"}
    assert worst(count_false(population, 400, runs, **options)) <= limit(runs)
    monkeypatch.setattr(Classes, "balanced", False)
    assert count_false(population, 400, runs, **options)["bound"] > limit(runs)


@pytest.mark.parametrize("loss", ["zero-one", "balanced"])
def test_no_row_scores_a_stage_that_learned_from_it(monkeypatch, loss):
    monkeypatch.setattr(_ridge, "_PENALTIES", [1e-3])
    population, runs = blobs([0.6, 0.4], d=100, signal=0, size=800), 12
    assert worst(count_false(population, 90, runs, loss=loss)) <= limit(runs)

    def a_block_late(places, edges):
        firsts = np.searchsorted(places, [0, *edges[:-1]])
        return [(np.arange(a, b), np.ones(b - a)) for a, b in itertools.pairwise(firsts)]

    monkeypatch.setattr(_sequential, "deal", a_block_late)
    monkeypatch.setattr(
        _sequential.Sequential, "point_predictor", property(lambda self: self.stages[-1])
    )
    counts = count_false(population, 90, runs, loss=loss)
    broken = ["classes", "mean", "hold-out", "auc", *["bound"] * (loss == "balanced")]
    assert min(counts[statement] for statement in broken) > limit(runs)


@pytest.mark.parametrize("route", ["hold-out", "audit"])
def test_an_auc_rests_on_the_smaller_class_and_not_on_the_pairs(monkeypatch, route):
    population, runs, options = blobs([0.95, 0.05]), 60, ROUTES[route] | {"delta": 0.05}
    assert worst(count_false(population, 300, runs, **options)) <= limit(runs, 0.05)
    honest = proof.misranking_upper

    def by_pairs(positives, negatives, delta, ties):
        return honest(
            positives, negatives, delta ** (1 / max(len(positives), len(negatives))), ties
        )

    monkeypatch.setattr(proof, "misranking_upper", by_pairs)
    assert count_false(population, 300, runs, **options)["auc"] > limit(runs, 0.05)


@pytest.mark.parametrize("options", [ROUTES["hold-out"], ROUTES["audit"], {"loss": MISSES}])
def test_tied_scores_count_no_more_than_half(monkeypatch, options):
    population, runs = blobs([0.7, 0.3], tied=True), 16
    assert worst(count_false(population, 200, runs, **options)) <= limit(runs)
    honest = proof.misranking_upper
    monkeypatch.setattr(
        proof, "misranking_upper", lambda p, n, delta, _: honest(p + 1e-3, n, delta)
    )
    assert count_false(population, 200, runs, **options)["auc"] > limit(runs)


class FewPositives(Population):
    """The same labels every time, which the guarantee allows: it is conditional on them."""

    def sample(self, rng, n):
        labels = np.zeros(n, int)
        labels[shuffle(n, 0, None).rows[:: n // 6]] = 1  # three to learn from, and three held out
        labels[labels == 0] = np.resize(np.setdiff1d(self.y, 1), n - 6)
        rows = np.zeros(n, int)
        for label in np.unique(labels):
            rows[labels == label] = rng.choice(
                np.flatnonzero(self.y == label), sum(labels == label)
            )
        return self.X[rows], labels, None


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.3, 0.4, 0.3]])
@pytest.mark.usefixtures("pinned_order")
def test_the_threshold_is_at_the_highest_safe_rank(monkeypatch, shares):
    # The least of three scores is above the median with the chance 1/8; the second, 1/2.
    population, runs = FewPositives(*blobs(shares)), 80
    options = {"loss": pb.losses.miss_rate(positive=1, at_most=0.5), "seed": 0}
    counts = count_false(population, 60, runs, **options)
    assert 0 < counts["bound"] <= limit(runs, DELTA / 2)
    assert counts["alarms"] <= limit(runs, DELTA / 2)
    assert worst(counts) <= limit(runs)
    honest = _threshold.safe_rank
    monkeypatch.setattr(_threshold, "safe_rank", lambda *given: honest(*given) + 1)
    assert count_false(population, 60, runs, **options)["bound"] > limit(runs, DELTA / 2)


@pytest.mark.parametrize(("nudge", "broken"), [(0, "bound"), (1, "alarms")])
@pytest.mark.usefixtures("pinned_order")
def test_scores_that_tie_with_the_threshold_are_positive(monkeypatch, nudge, broken):
    population, runs = blobs([0.7, 0.3], tied=True, signal=2), 16
    assert worst(count_false(population, 200, runs, loss=MISSES)) <= limit(runs)
    honest, predict = _threshold.Threshold._range, Thresholded.predict

    def above_the_tie(route, *given):
        """The proof takes the tied rows for negative; with a nudge, `predict` still does not."""
        rank, *ends = honest(route, *given)
        return rank, *(math.fsum(ends) / 2 + 1e-3,) * 2

    def nudged(classifier, *given):
        return predict(
            dataclasses.replace(classifier, threshold=classifier.threshold - nudge * 2e-3), *given
        )

    monkeypatch.setattr(_threshold.Threshold, "_range", above_the_tie)
    monkeypatch.setattr(Thresholded, "predict", nudged)
    assert count_false(population, 200, runs, loss=MISSES)[broken] > limit(runs)

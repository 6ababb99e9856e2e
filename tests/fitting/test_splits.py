"""The best of several splits: it is paid for, it is tighter, and it saves and verifies."""

import dataclasses
import zlib

import numpy as np
import pytest
from fitting.populations import Population, blobs, count_false, limit, worst
from scipy.stats import binom, chisquare
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler

import pacbayes_jax as pb
from pacbayes_jax.certificates import Budget
from pacbayes_jax.fitting import _splits
from pacbayes_jax.routes import _baseline
from pacbayes_jax.rows import Split, shuffle

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y, _ = blobs([0.5, 0.5], signal=2, size=200)
FIXED = {"predictor": "deterministic", "features": "linear"}


class Lucky(ClassifierMixin, BaseEstimator):
    """Each fit errs on another 30% of the rows, so that the best of many is mostly luck."""

    def fit(self, X, y):
        rng = np.random.default_rng(zlib.crc32(X.tobytes()))
        self.classes_, self.answers_ = np.arange(2), (np.arange(600) + (rng.random(600) < 0.3)) % 2
        return self

    def predict(self, X):
        return self.answers_[X[:, 0].astype(int)]

    decision_function = predict


def test_every_statement_about_the_winner_pays_for_the_choice(monkeypatch):
    population, runs = Population(np.arange(600.0)[:, None], np.arange(600) % 2), 30
    options = {"learner": Lucky(), "features": "auto", "splits": 16}
    assert worst(count_false(population, 200, runs, **options)) <= limit(runs)
    monkeypatch.setattr(Budget, "for_split", lambda budget, split: budget)
    counts = count_false(population, 200, runs, **options)
    assert min(counts["bound"], counts["mean"], counts["classes"]) > limit(runs)


@pytest.mark.parametrize("options", [{"features": "linear"}, FIXED])
def test_so_do_those_whose_bounds_have_too_much_slack_to_show_it(options):
    model = pb.fit(X, Y, **options)
    fitted, paid = model._fitted, model.certificate
    sample = fitted.sample(fitted.preprocessor(X), Y, None)
    unpaid = dataclasses.replace(fitted, split=Split()).certify(sample)
    assert paid.auc_bound < unpaid.auc_bound
    assert paid.holdout_bound > unpaid.holdout_bound
    assert paid.baseline_bound == unpaid.baseline_bound  # it scores every row in any split


def test_a_regressions_baseline_pays_since_its_rows_follow_the_split(monkeypatch):
    spent, honest = [], _baseline.holdout_test
    monkeypatch.setattr(_baseline, "holdout_test", lambda *a: spent.append(a[3]) or honest(*a))
    pb.fit(X[:, 1:], X[:, 0], **FIXED)
    assert [budget.delta for budget in spent] == pytest.approx([0.05 / 32])


def test_an_auditor_can_check_the_number_from_the_certificate():
    found = pb.fit(X, Y, **FIXED).certificate
    number, count = found.parameters["split"], found.parameters["splits"]
    errors = round(found.empirical_risk * found.n)
    law = binom(found.n, found.bound)
    assert count * law.cdf(errors - 1) + number * law.pmf(errors) == pytest.approx(found.delta)


def test_it_is_tighter_than_one_split_and_the_screen_is_why(monkeypatch):
    def mean_bound(**options):
        fits = (pb.fit(X, Y, seed=seed, **FIXED, **options) for seed in range(8))
        return np.mean([model.certificate.bound for model in fits])

    best = mean_bound()
    assert best < 0.97 * mean_bound(splits=1)
    honest = _splits._Screen.promising
    monkeypatch.setattr(_splits._Screen, "promising", lambda *given: honest(*given)[::-1])
    assert best < 0.97 * mean_bound()


def test_where_no_row_is_wrong_the_first_split_is_kept_and_pays_nothing():
    found = pb.fit(Y[:, None], Y, **FIXED).certificate
    assert found.bound == pytest.approx(1 - 0.05 ** (1 / found.n))
    notes = " ".join(found.notes)
    assert "Of 32 random splits, number 1 had the least bound of the 1 fitted" in notes


def test_every_split_is_a_uniform_order_of_whole_groups():
    groups = np.array([0, 1, 1, 2, 2, 2])
    first = shuffle(6, 0, groups)
    orders = [first.reshuffled(0, number) for number in range(2, 602)]
    for order in orders[:20]:
        assert [len(set(groups[order.span(i, i + 1)])) for i in range(3)] == [1] * 3
        assert set(order.one_per_group(0)) == set(first.one_per_group(0))
    counts = np.unique([order.rows for order in orders], axis=0, return_counts=True)[1]
    assert len(counts) == 6
    assert chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("split", [Split(1, 32), Split(0, 32), Split(33, 32), None])
def test_a_file_cannot_claim_another_split_or_fewer(split):
    model = pb.fit(X, Y, **FIXED)
    pb.verify(model, X, Y, rebuild=True)
    number = model._fitted.split.number
    assert 1 < number < 32
    object.__setattr__(model._fitted, "split", split or Split(number, number))
    with pytest.raises(pb.VerificationError):
        pb.verify(model, X, Y)


def test_a_large_table_and_a_transformer_get_one_split(monkeypatch):
    estimator = pb.sklearn.CertifiedClassifier(transformer=StandardScaler())
    assert "splits" not in estimator.fit(X, Y).certificate_.parameters
    with pytest.raises(pb.InputError, match="transformer is fitted on one split"):
        estimator.set_params(splits=2).fit(X, Y)
    monkeypatch.setattr(_splits, "MOST_UNITS", 199)
    assert pb.fit(X, Y, **FIXED).certificate == pb.fit(X, Y, splits=1, **FIXED).certificate


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"splits": 0}, "splits must be"),
        ({"splits": "many"}, "splits must be"),
        ({"splits": 10**6}, "past the limit of 10,000"),
        ({"splits": 2, "prior": "learned"}, "only one split"),
    ],
)
def test_bad_counts(options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.fit(X, Y, **options)

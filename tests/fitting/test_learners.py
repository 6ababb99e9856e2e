"""`learner=`: any scikit-learn estimator, which sees only its split's rows."""

import copy
import dataclasses
import pickle

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from click.testing import CliRunner
from fitting.populations import Population, count_false, limit, worst
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, scale
from sklearn.tree import DecisionTreeClassifier

import pacbayes_jax as pb
from pacbayes_jax.cli import main
from pacbayes_jax.fitting import _estimator
from pacbayes_jax.models import fingerprint

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3))
AMOUNTS = X[:, 0] + 0.3 * RNG.normal(size=120)
Y = np.where(AMOUNTS > 0, "10", "9")  # text sorts these the other way round
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
TEXTS = [f"{'good' if x > 0 else 'bad'} film number{i}" for i, x in enumerate(X[:, 0])]
FOLDS = KFold(2, shuffle=True)
SCALER = StandardScaler().fit(X)


def boosted(library):
    if library == "xgboost":
        return pytest.importorskip(library).XGBClassifier(n_estimators=5, n_jobs=1)
    options = {"n_estimators": 5, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}
    return pytest.importorskip(library).LGBMClassifier(**options)


CASES = {
    "frame": (LogisticRegression, FRAME, Y),
    "polars": (DecisionTreeClassifier, pl.DataFrame(X, orient="row"), Y == "9"),
    "sparse": (RidgeClassifier, scipy.sparse.coo_array(X), np.digitize(AMOUNTS, [-1, 1])),
    "texts": (lambda: make_pipeline(TfidfVectorizer(), RidgeClassifier()), TEXTS, Y),
    "dicts": (
        lambda: make_pipeline(DictVectorizer(), RidgeClassifier()),
        FRAME.to_dict("records"),
        Y,
    ),
    "search": (lambda: GridSearchCV(RidgeClassifier(), {"alpha": [1, 9]}, cv=FOLDS), X, Y),
    "numbers": (lambda: GradientBoostingRegressor(n_estimators=15, subsample=0.5), X, AMOUNTS),
    "xgboost": (lambda: boosted("xgboost"), X, Y),
    "lightgbm": (lambda: boosted("lightgbm"), FRAME, Y),
}


@pytest.mark.parametrize("case", CASES)
def test_it_fits_saves_and_verifies(case, tmp_path):
    (make, rows, y), path = CASES[case], tmp_path / "model"
    model = pb.fit(rows, y, learner=make(), splits=2)
    found = model.certificate
    assert model.risk(rows, y) < found.bound < found.baseline_bound
    assert any("learner knows only" in sentence for sentence in found.assumptions)
    model.save(path)
    assert "are the learner's own" in " ".join(pb.verify(path, rows, y).trusted)
    learner = pickle.loads(pickle.dumps(model.learner))
    assert "asked again" in str(pb.verify(path, rows, y, learner=learner, rebuild=True))
    assert np.array_equal(pb.load(path, learner=learner).predict(rows), model.predict(rows))
    if case != "xgboost":
        assert np.array_equal(learner.predict(rows), model.predict(rows))
    if found.auc_bound is not None:
        assert roc_auc_score(y == model.classes[1], model.decision_function(rows)) > 0.85

    refitted = learner.fit(rows, y == "9" if case == "xgboost" else y)
    with pytest.raises(pb.InputError, match="not the fitted learner that was certified"):
        pb.load(path, learner=refitted)


@pytest.mark.parametrize("grouped", [False, True])
def test_a_clone_sees_its_own_rows_shuffled_and_with_no_index(grouped):
    class Spy(RidgeClassifier):
        def fit(self, X, y):
            assert X.index.tolist() == list(range(len(X)))
            self.seen_ = X["row"].tolist()
            return super().fit(X, y)

    frame, groups = FRAME.assign(row=RNG.permutation(120) / 7), np.arange(120) // 2
    groups = groups if grouped else None
    model = pb.fit(frame, Y, learner=(spy := Spy()), groups=groups, splits=4)
    fitted = model._fitted
    unscored = fitted.sample(frame, Y, groups).order.span(0, fitted.route.unscored)
    assert model.learner.seen_ == frame["row"][unscored].tolist()
    assert not hasattr(spy, "seen_")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_memoriser_on_coin_flips_gets_no_false_statement_unless_it_sees_its_rows(monkeypatch):
    coins = Population(np.tile(RNG.random((200, 1)), (2, 1)), np.arange(400) // 200)
    options, runs = {"learner": KNeighborsClassifier(1), "features": "auto", "splits": 3}, 10
    assert worst(count_false(coins, 80, runs, **options)) <= limit(runs)
    honest = _estimator._fit_first
    monkeypatch.setattr(_estimator, "_fit_first", lambda *given: honest(*given[:2], 80))
    counts = count_false(coins, 80, runs, **options)
    assert min(counts["bound"], counts["classes"], counts["auc"]) > limit(runs)


def test_no_scored_row_sets_the_stake(pinned_order):
    options = {"learner": LinearRegression(), "splits": 1}
    before = pb.fit(X, AMOUNTS, **options)._fitted
    scored = np.isin(np.arange(120), before.sample(X, AMOUNTS, None).order.span(84))
    after = pb.fit(X, AMOUNTS + scored / 2, **options)._fitted
    assert (before.route.unscored, before.route.stake) == (84, after.route.stake)


class Holder:
    def __init__(self):
        self.scaler = SCALER

    def __call__(self, rows):
        return self.scaler.transform(rows)


class Hiding(Holder, BaseEstimator):
    pass


@pytest.mark.parametrize(
    "step",
    [
        FrozenEstimator(SCALER),
        FunctionTransformer(SCALER.transform),
        FunctionTransformer((lambda scaler: lambda rows: scaler.transform(rows))(SCALER)),
        FunctionTransformer(lambda rows, scaler=SCALER: scaler.transform(rows)),
        FunctionTransformer(lambda rows: SCALER.transform(rows)),
        FunctionTransformer(Holder()),
        FunctionTransformer(Holder().__call__),
        Hiding(),
    ],
)
def test_a_frozen_step_is_refused_wherever_it_is(step):
    pipeline = make_pipeline(StandardScaler(), RidgeClassifier())
    search = GridSearchCV(pipeline, {"standardscaler": [step]})
    for learner in (make_pipeline(step, RidgeClassifier()), search):
        with pytest.raises(pb.InputError, match="stays fitted when it is cloned"):
            pb.fit(X, Y, learner=learner)


def test_a_fitted_learner_gets_a_warning_and_is_left_alone():
    fitted = LogisticRegression(warm_start=True).fit(X, Y)
    before = fitted.coef_.copy()
    with pytest.warns(UserWarning, match="already fitted") as caught:
        model = pb.fit(X, Y, learner=fitted, splits=2)
    assert len(caught) == 1
    assert np.array_equal(fitted.coef_, before)
    assert (
        model.certificate.bound == pb.fit(X, Y, learner=clone(fitted), splits=2).certificate.bound
    )


class Answering(ClassifierMixin, BaseEstimator):
    def __init__(self, answer=None):
        self.answer = answer

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.answer(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": LogisticRegression(C=-1)}, "failed to fit 67 of the rows, with Invalid"),
        ({"learner": Answering(lambda X: 1 / 0)}, "failed in predict, with ZeroDivisionError"),
        ({"learner": Answering(lambda X: ["maybe"] * len(X))}, "answered 'maybe', but the classes"),
        ({"learner": Answering(lambda X: X)}, "answer must hold one value for each"),
        ({"learner": Answering(lambda X: X[:, 0] * np.nan)}, "answers is missing"),
        ({"learner": make_pipeline(FunctionTransformer(scale), RidgeClassifier())}, "row alone"),
        ({"learner": LogisticRegression}, r"Pass an instance: learner=LogisticRegression\(\)"),
        ({"learner": StandardScaler()}, "must be a scikit-learn estimator"),
        ({"learner": LinearRegression(), "loss": "balanced"}, "does not suit a regressor"),
        ({"predictor": "gibbs"}, "one fixed model"),
        ({"prior": "learned"}, "no use for prior="),
        ({"features": np.tanh}, "no use for features="),
        ({"schema": pb.Schema(categorical=[0])}, "categorical has no effect"),
        ({"loss": pb.losses.miss_rate(positive="9", at_most=0.3)}, "library's own learner"),
    ],
)
def test_one_clear_error(options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.fit(X, Y, **{"learner": RidgeClassifier()} | options)


def test_a_splitter_that_a_function_shares_with_the_caller_is_left_alone():
    step = FunctionTransformer(lambda rows: rows * FOLDS.get_n_splits())
    pb.fit(X, Y, learner=make_pipeline(step, RidgeClassifier()), splits=1)
    assert FOLDS.random_state is None


def test_scores_that_depend_on_the_other_rows_get_a_warning():
    class Centred(RidgeClassifier):
        def predict(self, X):
            return np.where(X[:, 0] > 0, "10", "9")

        def decision_function(self, X):
            return X[:, 0].mean() - X[:, 0]

    with pytest.warns(UserWarning, match="asked about a row alone"):
        pb.fit(X, Y, learner=Centred(), splits=1)


@pytest.mark.parametrize(
    "holding",
    [
        jax.numpy.array,
        pd.Series,
        pd.DataFrame,
        pl.Series,
        bytes,
        set,
        lambda values: pd.Series([0, 1], values),
        lambda values: [jax.random.key(0), values],
    ],
)
def test_a_fingerprint_sees_weights_however_they_are_held(holding):
    first, same, other = (fingerprint(Answering(holding([1, x]))) for x in (2, 2, 3))
    assert first == same != other


def test_a_fingerprint_sees_the_classes_of_a_tree():
    one, other = (DecisionTreeClassifier().fit([[0], [1]], y) for y in ([0, 1], [1, 2]))
    assert fingerprint(one) != fingerprint(other)


def test_a_split_on_which_the_learner_fails_is_passed_over_with_a_warning():
    def answer(rows):
        assert X[0, 0] not in rows, "an unknown category"
        return np.where(rows[:, 0] > 0, "10", "9")

    with pytest.warns(UserWarning, match="passed over. The learner failed in predict.*category"):
        model = pb.fit(X, Y, learner=Answering(answer))
    assert model.certificate.auc_bound is None
    with pytest.raises(pb.InputError, match="gives no score"):
        model.decision_function(X)


def test_forged_answers_are_found_once_the_learner_is_given(tmp_path):
    model, path = pb.fit(X, Y, learner=RidgeClassifier(), splits=2), tmp_path / "model"
    sample = (fitted := model._fitted).sample(X, Y, None)
    perfect = dataclasses.replace(fitted.route, answers=sample.y[sample.order.span(67)])
    forged = dataclasses.replace(fitted, route=perfect)
    dataclasses.replace(model, certificate=forged.certify(sample), _fitted=forged).save(path)
    with pytest.raises(pb.VerificationError, match="empirical_risk"):
        pb.verify(path, X, Y, learner=model.learner)
    with pytest.raises(pb.InputError, match="pass its fitted learner"):
        pb.verify(path, X, Y, rebuild=True)
    with pytest.raises(pb.InputError, match="a file holds no code"):
        pb.load(path).predict(X)
    FRAME.assign(label=Y).to_csv(table := tmp_path / "rows.csv", index=False)
    assert CliRunner().invoke(main, ["verify", str(path), str(table)]).exit_code == 2


def test_later_rows_are_matched_by_name_and_the_model_keeps_its_own_learner():
    model = pb.fit(FRAME, Y, learner=LogisticRegression(), splits=2)
    expected, rows = model.predict(FRAME), copy.deepcopy(FRAME)
    model.learner.fit(FRAME, Y[::-1])
    assert np.array_equal(model.predict(rows.assign(id=0).iloc[:, ::-1]), expected)
    with pytest.warns(UserWarning, match="as float32, whose precision may matter"):
        model.predict(rows.astype(np.float32))


def test_the_estimators_take_a_learner():
    estimator = pb.sklearn.CertifiedClassifier(learner=LogisticRegression(), splits=2)
    estimator = pickle.loads(pickle.dumps(clone(estimator).fit(FRAME, Y)))
    assert np.array_equal(estimator.predict(FRAME), estimator.learner_.predict(FRAME))
    assert estimator.decision_function(FRAME) == pytest.approx(
        estimator.learner_.decision_function(FRAME)
    )
    regressor = pb.sklearn.CertifiedRegressor(learner=LinearRegression(), max_weight=2)
    assert regressor.fit(X, AMOUNTS, sample_weight=1 + (X[:, 1] > 0)).certificate_.bound < 0.6
    with pytest.raises(pb.InputError, match="one Pipeline"):
        regressor.set_params(transformer=StandardScaler()).fit(X, AMOUNTS)

"""Each statement of an audit, against SciPy's beta quantiles and the rows themselves."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, binom, binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

import pacbayes_jax as pb

MEANS = {"approve": "good", "decline": "bad"}


def upper(wrong, delta=0.05):
    return 1.0 if all(wrong) else beta.isf(delta, np.sum(wrong) + 1, np.sum(~wrong))


def interval(wrong, delta):
    return 1 - upper(~wrong, delta / 2), upper(wrong, delta / 2)


def scored(loans, **options):
    options = {"scores": loans.risk, "positive": "bad"} | options
    return pb.audit_predictions(None, loans.outcome, **options)


def errors(loans, threshold=0.5, column="risk"):
    return ((loans[column] >= threshold) != (loans.outcome == "bad")).to_numpy()


def distances(scores):
    return abs(scores.astype(np.float32).astype(float) - 0.5)


def test_a_threshold_flags_the_scores_that_equal_it(loans):
    found, flagged, bad = (
        scored(loans, threshold=0.5).certificate,
        loans.risk >= 0.5,
        loans.outcome == "bad",
    )
    assert (loans.risk == 0.5).any()
    assert found.bound == pytest.approx(upper(errors(loans)))
    assert found.precision_bound == pytest.approx(1 - upper(~bad[flagged]))
    assert found.recall_bound == pytest.approx(1 - upper(~flagged[bad]))
    assert found.empirical_precision == pytest.approx(bad[flagged].mean())
    assert found.class_counts == dict(loans.outcome.value_counts())


def test_translated_predictions_give_what_the_threshold_gives(loans):
    cut = scored(loans, threshold=0.5).certificate
    audit = pb.audit_predictions(loans.decision, loans.outcome, positive="bad", means=MEANS)
    for name in ("bound", "precision_bound", "recall_bound", "class_bounds", "baseline_bound"):
        assert getattr(audit.certificate, name) == getattr(cut, name)
    assert audit.predict(["Decline", "approve"]).tolist() == ["bad", "good"]


def test_scores_alone_bound_the_auc_in_all_and_in_each_subgroup(loans):
    found, bad = scored(loans, by=loans.region).certificate, loans.outcome == "bad"
    assert found.empirical_auc == pytest.approx(roc_auc_score(bad, loans.risk))
    assert found.auc_bound == pytest.approx(1 - found.bound)
    east = loans.region == "east"
    risk, n = 1 - roc_auc_score(bad[east], loans.risk[east]), bad[east].value_counts().min()
    ends = [f(risk, np.log(8 / 0.05) / n) for f in (pb.bounds.kl_inv_lower, pb.bounds.kl_inv_upper)]
    assert found.subgroup_bounds["east"] == pytest.approx(np.array(ends), rel=1e-4)
    assert found.subgroup_bounds["isles"] == (0, 1)


def test_every_subgroup_of_every_column_shares_delta(loans):
    found = scored(loans, threshold=0.5, by=loans[["region", "sex"]]).certificate
    columns = loans[["region", "sex"]].fillna("(missing)")
    members = {f"{x}={value}": columns[x] == value for x in columns for value in set(columns[x])}
    assert found.subgroup_bounds.keys() == members.keys()
    for name, rows in members.items():
        assert found.subgroup_bounds[name] == pytest.approx(interval(errors(loans)[rows], 0.05 / 7))
        assert found.subgroup_counts[name] == rows.sum()
    sexes = [ends for name, ends in found.subgroup_bounds.items() if name.startswith("sex")]
    widest = max(a[1] - b[0] for a in sexes for b in sexes if a != b)
    assert found.gap_bounds["sex"] == pytest.approx((0, widest))


def test_subgroups_are_sorted_and_spelt_as_one():
    by = ["10", 9, 9.0, "Red", "red", "red", np.nan, "", "NA"]
    found = pb.audit_predictions([0, 1, 1] * 3, [0, 1, 0] * 3, by=by).certificate
    assert [*found.subgroup_counts.items()] == [
        ("9", 2), ("10", 1), ("NA", 1), ("red", 3), ("(missing)", 2)
    ]  # fmt: skip


@pytest.mark.parametrize("loss", ["balanced", pb.losses.costs(miss=5, false_alarm=1)])
def test_a_risk_of_two_parts_gives_each_half_of_delta(loans, loss):
    found = scored(loans, threshold=0.5, loss=loss, by=loans["size"]).certificate

    def expected(rows, limits):
        wrong, bad = errors(loans)[rows], (loans.outcome == "bad").to_numpy()[rows]
        if loss == "balanced":
            return (limits(wrong[bad]) + limits(wrong[~bad])) / 2
        return limits(wrong) + 4 * limits(wrong & bad)

    assert found.bound == pytest.approx(expected(slice(None), lambda x: upper(x, 0.025)))
    ends = expected(loans["size"] == 2, lambda x: np.array(interval(x, 0.05 / 6)))
    assert found.subgroup_bounds["2"] == pytest.approx(ends)


def test_a_chosen_threshold_is_paid_for_twice_by_every_row(loans):
    audit = scored(
        loans, min_precision=0.85, by=loans.sex, against=loans.old, against_threshold=0.5
    )
    found, n = audit.certificate, len(loans)
    assert found.precision_bound == 0.85 < found.empirical_precision < 0.9
    assert "at least 85% of the rows that it flags" in " ".join(str(found).split())
    others = loans.drop(np.flatnonzero(np.isclose(loans.risk, found.threshold))[0])
    wrong, bad = errors(others, found.threshold), others.outcome == "bad"
    assert found.bound == pytest.approx(upper(wrong, 0.025 / n))
    assert found.recall_bound == pytest.approx(1 - upper(wrong[bad], 0.025 / n))
    assert found.class_bounds["good"] == pytest.approx(upper(wrong[~bad], 0.0125 / n))
    ends = interval(wrong[others.sex == "F"], 0.025 / n / 3)
    assert found.subgroup_bounds["F"] == pytest.approx(ends)
    assert (found.n, found.comparison.n) == (n - 1, n - 1)
    assert sum(share.delta for share in found.ledger) <= 0.05
    assert audit.predict([found.threshold, found.threshold - 1e-9]).tolist() == ["bad", "good"]


def test_a_miss_rate_takes_the_highest_safe_score_of_a_positive(loans):
    loss = pb.losses.miss_rate(positive="bad", at_most=0.1)
    found, bad = scored(loans, loss=loss, by=loans.sex).certificate, loans.outcome == "bad"
    rank = np.sum(binom.cdf(np.arange(bad.sum()), bad.sum(), 0.1) <= 0.025)
    assert 0 < np.sort(loans.risk[bad])[rank - 1] - found.threshold < 1e-7
    assert found.false_alarm_bound == pytest.approx(
        upper(loans.risk[~bad] >= found.threshold, 0.025)
    )
    assert (found.bound, found.recall_bound) == pytest.approx((0.1, 0.9))
    assert sum(found.subgroup_counts.values()) in (bad.sum(), bad.sum() - 1)


def test_referrals_meet_their_target_and_pay_for_the_share(loans):
    audit = scored(loans, threshold=0.5, max_error=0.1)
    found, referred = audit.certificate.referral, audit.refers(loans.risk)
    assert referred.tolist() == (distances(loans.risk) < found.cutoff).tolist()
    assert upper(errors(loans)[~referred]) < found.error_bound == 0.1 < errors(loans).mean()
    others = np.delete(referred, np.argmin(referred))
    assert found.share_bound == pytest.approx(upper(others, 0.0025 / len(loans)))
    assert found.curve[0] == pytest.approx((0, errors(loans).mean()))
    assert audit.certificate.bound == scored(loans, threshold=0.5).certificate.bound


def test_a_number_is_referred_by_its_own_confidence():
    rng = np.random.default_rng(0)
    spread = rng.uniform(0, 2, 600)
    y, given = spread * rng.normal(size=600), {"predictions": np.zeros(600), "confidence": -spread}
    audit = pb.audit_predictions(y=y, loss=pb.losses.within(1), max_error=0.15, **given)
    answered = ~audit.refers(given)
    assert np.mean(abs(y[answered]) > 1) < 0.15 < np.mean(abs(y) > 1)
    assert spread[answered].max() < spread[~answered].min()


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [(30, 52, "better"), (52, 30, "worse"), (33, 49, "not enough rows"), (0, 0, "not enough rows")],
)
def test_a_verdict_is_the_sign_test_on_the_rows_where_the_models_differ(ours, theirs, verdict):
    y, rows = np.arange(1000) % 2, np.arange(1000)
    first, second = (
        y ^ wrong ^ (rows >= 900) for wrong in (rows < ours, (rows >= 100) & (rows < 100 + theirs))
    )
    found = pb.audit_predictions(first, y, against=second).certificate.comparison
    assert found.verdict == verdict
    assert found.lower < (ours - theirs) / 1000 == pytest.approx(found.empirical_difference)
    assert found.empirical_difference < found.upper
    if ours:
        assert (binomtest(ours, ours + theirs).pvalue < 0.045) == (verdict != "not enough rows")
    assert (found.rows_needed is not None) == (ours == 33)


def test_the_rows_that_a_comparison_asks_for_decide_it():
    y = np.arange(1000) % 2
    first, second = y ^ (np.arange(1000) < 35), y ^ (np.arange(1000) >= 955)
    needed = pb.audit_predictions(first, y, against=second).certificate.comparison.rows_needed
    first, y, second = (np.tile(x, round(needed / 1000)) for x in (first, y, second))
    assert 4000 < needed < 12_000
    assert pb.audit_predictions(first, y, against=second).certificate.comparison.verdict == "better"


def test_a_regression_gains_from_a_small_variance_whatever_the_order():
    errors = np.random.default_rng(0).normal(size=300)
    found = pb.audit_predictions(
        errors, np.zeros(300), loss=pb.losses.absolute(10), against=2 * errors
    )
    plain = 10 * pb.certify_holdout(abs(errors) / 10).bound
    assert abs(errors).mean() < found.certificate.bound < (abs(errors).mean() + plain) / 2
    assert found.certificate.comparison.verdict == "better"
    in_order = pb.audit_predictions(np.sort(errors), np.zeros(300), loss=pb.losses.absolute(10))
    assert in_order.certificate.bound == found.certificate.bound


def test_weights_at_the_cap_change_nothing_and_others_move_the_risk(loans):
    plain, ones = scored(loans, threshold=0.5).certificate, np.ones(len(loans))
    assert (
        scored(loans, threshold=0.5, sample_weight=3 * ones, max_weight=3).certificate.bound
        == plain.bound
    )
    weights = np.where(errors(loans), 1, 0.25)
    heavy = scored(loans, threshold=0.5, sample_weight=weights).certificate
    assert heavy.bound > np.average(errors(loans), weights=weights) > 2 * plain.bound
    assert heavy.precision_bound < 0.7 < plain.precision_bound


def test_copies_in_one_group_count_once(loans):
    options = {"threshold": 0.5, "against_threshold": 0.5, "max_error": 0.1}
    copied = pd.concat([loans] * 3)
    once, thrice = (
        scored(x, by=x.region, against=x.old, groups=groups, **options).certificate
        for x, groups in ((loans, None), (copied, copied.id))
    )
    for name in ("precision_bound", "recall_bound", "subgroup_bounds", "referral", "comparison"):
        assert getattr(thrice, name) == getattr(once, name)


@pytest.mark.parametrize("learner", [LogisticRegression(), LinearSVC()])
def test_a_model_is_asked_for_its_own_scores_and_confidence(loans, learner):
    X, y, other = loans[["risk", "region"]], loans.outcome, LogisticRegression()
    model, has_chances = learner.fit(X[["risk"]], y), hasattr(learner, "predict_proba")
    other.fit(loans[["old"]].set_axis(["risk"], axis=1), y)
    scores = (
        model.predict_proba(X[["risk"]])[:, 0]
        if has_chances
        else -model.decision_function(X[["risk"]])
    )
    audit = pb.audit(model, X, y, positive="bad", threshold=0.3, by="region")
    expected = scored(loans, scores=scores, threshold=0.3, by=loans.region).certificate
    assert audit.certificate.subgroup_bounds == expected.subgroup_bounds
    pb.verify(audit, (model, X), y)
    audit = pb.audit(model, X, y, max_error=0.1, against=other, by=["region"])
    referred = audit.refers((model, X))
    assert np.mean(model.predict(X[["risk"]])[~referred] != y[~referred]) < 0.1
    pb.verify(audit, {"model": model, "X": X, "against": other}, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "late"}, "'late' is not among the target's classes, 'bad', 'good'"),
        ({"threshold": 50}, "flags no row: the scores run from 0 to 1"),
        ({"threshold": np.nan}, "threshold is nan"),
        ({"threshold": 0.5, "min_precision": 0.9}, "just one"),
        ({"min_precision": 0.999}, "takes about 5,990 rows with no error"),
        ({"min_precision": 90}, "between 0 and 1"),
        ({"min_precision": 0.8, "max_error": 0.1}, "either the threshold or the referrals"),
        ({"threshold": 0.5, "max_error": 0.001}, "No referrals can be proved"),
        ({"loss": pb.losses.miss_rate(positive="bad", at_most=0.001)}, "at least 3,688"),
        ({"loss": pb.losses.miss_rate(positive="good", at_most=0.1)}, "two labels"),
        ({"loss": pb.losses.miss_rate(positive="bad", at_most=0.1), "against": [0] * 1200}, "more"),
        ({"max_error": 0.1}, "Scores alone give only an AUC"),
        ({"by": np.arange(1200)}, "1,200 different values, and the limit is 1,000"),
        ({"by": "region"}, "Pass the column"),
        ({"scores": [np.nan] * 1200}, "scores is missing or infinite in row 1"),
        ({"threshold": 0.5, "against": np.linspace(0, 1, 1200)}, "against_threshold"),
        ({"threshold": 0.5, "confidence": np.ones(1200)}, "Add max_error"),
        ({"threshold": 0.5, "means": MEANS}, "no predictions to translate"),
        ({"threshold": 0.5, "max_weight": 2}, "Pass sample_weight too"),
        ({"threshold": 0.5, "sample_weight": np.full(1200, 2)}, "above the cap"),
        ({"threshold": 0.5, "sample_weight": np.full(1200, 1e-12)}, "no row counts"),
        (
            {"threshold": 0.5, "positive": None, "loss": pb.losses.costs(miss=2, false_alarm=1)},
            "Name it",
        ),
    ],
)
def test_a_mistake_gets_one_message(loans, options, message):
    with pytest.raises(pb.InputError, match=message):
        scored(loans, **options)


def test_scores_that_run_the_other_way_get_a_warning(loans):
    with pytest.warns(UserWarning, match="negate the scores"):
        scored(loans, scores=-loans.risk, threshold=-0.5)


@pytest.mark.parametrize("audited", [np.float32, np.float64])
@pytest.mark.parametrize(
    "options",
    [{"min_precision": 0.8}, {"loss": pb.losses.miss_rate(positive="bad", at_most=0.3)}],
)
def test_ties_with_a_chosen_threshold_are_flagged_in_any_type(loans, audited, options):
    grades = loans.risk.round(1).to_numpy()
    audit = scored(loans, scores=grades.astype(audited), **options)
    flagged = grades >= round(audit.certificate.threshold, 1)
    for served in (grades, grades.astype(np.float32)):
        assert ((audit.predict(served) == "bad") == flagged).all()
        assert ((served >= audit.certificate.threshold) == flagged).all()


def test_referrals_are_the_same_in_any_type_and_a_fixed_threshold_warns(loans):
    grades = loans.risk.round(1).to_numpy()
    audit = scored(loans, scores=grades, threshold=0.7, max_error=0.12)
    assert (audit.refers(grades) == audit.refers(grades.astype(np.float32))).all()
    with pytest.warns(UserWarning, match="float32's rounding"):
        audit.predict(grades.astype(np.float32))


def test_a_model_is_not_asked_for_scores_that_it_did_not_give(loans):
    X, y = loans[["risk"]], loans.outcome
    model = LogisticRegression().fit(X, y)
    with pytest.raises(pb.InputError, match="also needs 'scores'"):
        scored(loans, scores=-model.decision_function(X), threshold=0).predict((model, X))
    audit = pb.audit(model, X, y, max_error=0.1, confidence=distances(loans.risk))
    with pytest.raises(pb.InputError, match="also needs 'confidence'"):
        audit.refers((model, X))
    assert audit.refers({"model": model, "X": X, "confidence": distances(loans.risk)}).any()


@pytest.mark.parametrize(
    "rescaled", [lambda s: 1e9 + s, lambda s: 1 - 1e-9 * (1 - s), lambda s: 1e50 * s]
)
def test_a_chosen_threshold_does_not_mind_the_scale(loans, rescaled):
    for options in (
        {"min_precision": 0.85},
        {"loss": pb.losses.miss_rate(positive="bad", at_most=0.1)},
    ):
        plain, other = (
            scored(loans, scores=s, **options) for s in (loans.risk, rescaled(loans.risk))
        )
        assert other.certificate.class_bounds == plain.certificate.class_bounds

"""From a statement to a certificate in the user's labels and units, in exact fractions."""

import dataclasses
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import pacbayes_jax as pb
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.bounds._theorems import THEOREMS
from pacbayes_jax.certificates._budget import Budget
from pacbayes_jax.certificates._findings import Comparison
from pacbayes_jax.certificates._issue import issue
from pacbayes_jax.certificates._own import OwnTheorem
from pacbayes_jax.certificates._statement import (
    NOTHING_KNOWN,
    Estimate,
    Interval,
    Statement,
    Subgroup,
    holdout,
    one_draw,
    pac_bayes,
)
from pacbayes_jax.certificates._terms import Terms
from pacbayes_jax.losses import UNBOUNDED, ZERO_ONE

import reference
from exact import assert_above, mp

BUDGET = Budget.of(0.05).for_theorem("seeger", 2)
BARE = Statement(Estimate(0.25, 0.125), BUDGET, "seeger", 40)


def issued(loss=ZERO_ONE, labels=(), **changes):
    return issue(dataclasses.replace(BARE, **changes), loss, labels=labels)


@pytest.mark.parametrize(
    ("loss", "power", "words"),
    [
        ("within", 0, "off by more than 0.7, from 0 to 1)"),
        ("absolute", 1, "clipped at 0.7, from 0 to 0.7, in the target's units"),
        ("squared", 2, "clipped at 0.7, from 0 to 0.49, in the square of the target's units"),
    ],
)
def test_a_bound_is_the_least_float_that_is_no_less_in_the_losss_units(loss, power, words):
    loss, largest = pb.losses.Loss(loss, 0.7), Fraction(0.7) ** power
    for value in np.linspace(0, 1, 21).tolist():
        others = dict.fromkeys(["mean_bound", "holdout_bound", "baseline_bound"], value)
        found = issued(loss, risk=Estimate(value, value), **others)
        assert math.nextafter(found.bound, -1) < Fraction(value) * largest <= found.bound
        assert type(found.bound) is float
        assert found.empirical_risk == found.mean_predictor_bound == found.bound
        assert found.holdout_bound == found.baseline_bound == found.bound
    assert words in found.loss
    assert issued(loss, risk=Estimate(1.5, None)).bound == found.bound == found.max_loss


def test_an_unbounded_loss_has_no_ceiling():
    found = issued(UNBOUNDED, risk=Estimate(7.0, 3.0))
    assert (found.bound, found.empirical_risk, found.max_loss) == (7, 3, math.inf)


def test_a_bare_statement_claims_nothing_else():
    found = issued()
    assert (found.delta, found.ledger, found.n, found.unit) == (0.05, BUDGET.ledger, 40, "rows")
    assert (found.predictor, found.kl, found.mean_predictor_separate) == ("deterministic", 0, False)
    stated = {name for name, value in found.to_dict().items() if value is not None}
    assert not [name for name in stated if name.endswith(("_bound", "_bounds", "_risks", "_auc"))]
    assert issued(risk=NOTHING_KNOWN).empirical_risk == 1


def test_every_separate_statement_reaches_its_field():
    classes = [Estimate(0.5, 0.375), NOTHING_KNOWN]
    found = issued(labels="ab", classes=classes, false_alarms=Estimate(0.75, 0.625))
    assert (found.class_bounds, found.class_risks) == ({"a": 0.5, "b": 1}, {"a": 0.375, "b": None})
    alarms = (found.miss_rate_bound, found.false_alarm_bound, found.empirical_false_alarms)
    assert alarms == (0.25, 0.75, 0.625)
    with pytest.raises(ValueError, match="zip"):
        issued(labels="a", classes=classes)


def test_an_auc_is_rounded_down():
    for value in [0.0, 1e-30, 0.1, 0.3, 0.5, 0.7, 1.0]:
        found = issued(misranking=Estimate(value, value / 2))
        assert found.auc_bound <= 1 - Fraction(value) < math.nextafter(found.auc_bound, 2)
        assert type(found.auc_bound) is float
        assert found.empirical_auc == pytest.approx(1 - value / 2)
    assert issued(misranking=NOTHING_KNOWN).empirical_auc is None


def test_every_assumption_is_listed():
    statement = dataclasses.replace(BARE, assumptions=[Phrase("one-draw")])
    found = issue(statement, ZERO_ONE, [Phrase("own-model")], sampling="independent-groups")
    codes = [assumption.code for assumption in found.assumptions]
    assert codes == ["independent-groups", "one-draw", "own-model", "one-run"]
    assert found.unit == "groups"


def test_each_statement_spends_what_its_ledger_lists():
    gibbs = pac_bayes(THEOREMS["seeger"], {}, BUDGET, n=40, risk=0.125, kl=2.0)
    assert_above(gibbs.risk.bound, reference.seeger(0.125, 2, n=40, delta=0.025), 1e-11)
    changed = {"risk": (gibbs.risk.bound, 0.125), "predictor": "gibbs", "kl": 2}
    assert vars(gibbs) == vars(BARE) | changed
    halves = pac_bayes(
        THEOREMS["catoni_grid"], {"lams": (9.0, 20.0)}, BUDGET, n=40, risk=0.1, kl=2.0
    )
    assert [share.delta for share in halves.budget.ledger] == pytest.approx([0.0125, 0.0125, 0.025])

    drawn = one_draw(0.125, 2.0, BUDGET, n=40)
    assert drawn.risk.bound == pytest.approx(pb.bounds.disintegrated(0.125, 2.0, n=40, delta=0.025))
    assert (drawn.risk.measured, drawn.parameters) == (0.125, {"log_ratio": 2})
    assert one_draw(1.0, 2.0, BUDGET, n=40).risk.bound == 1

    tested = holdout(np.zeros(40, bool), BUDGET, zero_one=True)
    assert_above(tested.risk.bound, 1 - mp.root(0.025, 40), 1e-11)
    assert tested.budget.purpose == "the theorem clopper_pearson_upper"
    assert holdout(np.zeros(0), BUDGET, zero_one=True).risk == (1, None)


def test_weights_and_a_stream_of_looks_are_named():
    found = issue(dataclasses.replace(BARE, theorem="anytime"), ZERO_ONE, max_weight=3.0)
    assert (found.quantity, issued().quantity) == ("weighted error rate", "error rate")
    assert (found.max_weight, found.assumptions[-1].code) == (3, "one-stream")


def test_every_theorem_is_capped_at_the_largest_loss():
    def bound(theorem, kl, **top):
        return pac_bayes(theorem, {}, BUDGET, n=40, risk=0.125, kl=kl, **top).risk.bound

    own = OwnTheorem.of(lambda risk, kl, n, delta: risk + kl + n * delta / 4)
    assert bound(own, 0.25) == pytest.approx(0.625)
    assert bound(own, 90.0) == bound(THEOREMS["mcallester"], 90.0) == 1
    assert bound(own, 90.0, top=math.inf) == pytest.approx(90.375)


def test_the_terms_know_the_order_of_the_divergence_to_measure():
    theorems = THEOREMS["seeger"], THEOREMS["begin_renyi"]
    assert [Terms(one, {"alpha": 3.0}, None, None, 1).order for one in theorems] == [None, 3]


def test_what_an_audit_flags_reaches_its_fields():
    asked = {"positive": 1, "threshold": 0.3, "referral": "as it is"}
    flags = {"precision": Estimate(0.5, 0.625), "recall": Estimate(0.75, 0.875)}
    found = issue(
        dataclasses.replace(BARE, **asked, **flags), ZERO_ONE, labels="ab", counts=[9, 31]
    )
    assert (found.positive, found.threshold, found.referral) == ("b", 0.3, "as it is")
    assert (found.precision_bound, found.empirical_precision) == (0.5, 0.625)
    assert (found.recall_bound, found.empirical_recall) == (0.75, 0.875)
    assert (found.class_counts, issued().class_counts) == ({"a": 9, "b": 31}, None)


def subgroups(*ends):
    return {
        name: Subgroup(Interval(Fraction(low, 8), Fraction(high, 8), None), 5)
        for name, (low, high) in zip("abcd", ends, strict=False)
    }


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_a_gap_has_the_tightest_limits_that_the_subgroups_allow(count):
    for ends in np.sort(np.random.default_rng(0).integers(7, size=(40, count, 2))).tolist():
        risks = itertools.product(*(range(low, high + 1) for low, high in ends))
        gaps = [(max(each) - min(each)) / 8 for each in risks]
        assert issued(subgroups={"g": subgroups(*ends)}).gap_bounds == {"g": (min(gaps), max(gaps))}


def test_limits_are_rounded_outwards_in_the_losss_units():
    loss, largest = pb.losses.absolute(0.7), Fraction(0.7)
    for k in range(1, 12):
        limits = Interval(Fraction(k - 6, 13), Fraction(k, 11), 0.5)
        found = issued(loss, subgroups={"g": {"a": Subgroup(limits, 7)}}, difference=(limits, 9))
        low, high = found.subgroup_bounds["a"]
        assert low <= limits.lower * largest < math.nextafter(low, 1)
        assert high >= limits.upper * largest > math.nextafter(high, -1)
        assert (found.subgroup_risks, found.subgroup_counts) == ({"a": 0.35}, {"a": 7})
        assert found.comparison == Comparison(lower=low, upper=high, empirical_difference=0.35, n=9)


def test_subgroups_of_several_columns_have_names_of_their_own():
    found = issued(subgroups={"x": subgroups((0, 1)), "y": subgroups((2, 3), (5, 7))})
    assert found.subgroup_risks == {"x=a": None, "y=a": None, "y=b": None}
    assert found.gap_bounds == {"x": (0, 0), "y": (0.25, 0.625)}
    (one,) = subgroups((0, 1)).values()
    with pytest.raises(pb.InputError, match="one name"):
        issued(subgroups={"x": {"y=a": one}, "x=y": {"a": one}})

"""What a report prints of an audit's questions: each figure in its place, rounded against us."""

import dataclasses
import json
from fractions import Fraction

import numpy as np
import pytest

import pacbayes_jax as pb
from pacbayes_jax.certificates._audit_wording import audit_sections, requirement, verdict
from pacbayes_jax.certificates._budget import Budget
from pacbayes_jax.certificates._figures import at_least, at_most, percent
from pacbayes_jax.certificates._findings import Comparison, Referral
from pacbayes_jax.certificates._issue import issue
from pacbayes_jax.certificates._statement import Estimate, Statement
from pacbayes_jax.certificates._wording import guarantee, sections
from pacbayes_jax.losses import MISRANKING, ZERO_ONE

# Its risk is no rate, so a rate that was printed in the loss's units would show.
COSTS = pb.losses.costs(miss=8, false_alarm=1)
FLAGS = {
    "positive": "ill",
    "precision_bound": 0.812399,
    "empirical_precision": 0.85,
    "recall_bound": 0.612399,
    "empirical_recall": 0.65,
}
REFERRAL = Referral(
    cutoff=0.7123456789,
    error_bound=0.1,
    share_bound=0.312301,
    empirical_error=0.07,
    empirical_share=0.28,
    curve=((0.0, 0.2),),
)


def certificate(loss=COSTS, max_weight=None, **changes):
    statement = Statement(Estimate(0.25, 0.125), Budget.of(0.05), "betting", 40)
    return dataclasses.replace(issue(statement, loss, max_weight=max_weight), **changes)


def section(key, **changes):
    (found,) = (x for x in audit_sections(certificate(**changes), "apart") if x.key == key)
    return found


def compared(lower, seen, upper):
    return Comparison(lower=lower, upper=upper, empirical_difference=seen, n=1000)


def test_a_plain_audit_answers_no_further_question():
    assert not list(audit_sections(certificate(), "apart"))
    assert requirement(certificate(**FLAGS)) == ""
    assert requirement(certificate(parameters={"min_precision": 0.8})) == ""


@pytest.mark.parametrize("loss", [ZERO_ONE, COSTS])
def test_a_printed_lower_bound_is_never_higher(loss):
    found = certificate(loss)
    for bound in [0.0, 0.1, 0.3, 1.0, *np.random.default_rng(0).uniform(-1, 1, 20).tolist()]:
        text = at_least(found, bound)
        assert text.endswith("%") == (loss is ZERO_ONE)
        shown = Fraction(text.rstrip("%")) / (100 if loss is ZERO_ONE else 1)
        assert bound - abs(bound) / 999 <= shown <= bound
    assert at_least(found, None) == at_most(found, None) == ""


def test_a_rate_that_was_asked_for_keeps_its_digits():
    assert [percent(x) for x in (0.1, 0.123456, 1e-7)] == ["10%", "12.3456%", "0.00001%"]


def test_precision_and_recall_are_rounded_down():
    found = section("flags", **FLAGS)
    assert (found.title, found.remarks) == ("Flagging 'ill': each is apart", ())
    assert found.columns == ("", "measured", "at least")
    assert found.rows == (
        ("precision: flagged rows that are truly positive", "85.00%", "81.23%"),
        ("recall: positive rows that are flagged", "65.00%", "61.23%"),
    )
    (remark,) = section("flags", **FLAGS, threshold=0.7123456789).remarks
    assert "at least 0.7123456789." in remark


@pytest.mark.parametrize(("bound", "shown"), [(0.3, "30%"), (0.299999, "29.99%")])
def test_only_the_precision_that_was_proved_is_printed_as_it_was_asked_for(bound, shown):
    fields = FLAGS | {"precision_bound": bound, "parameters": {"min_precision": 0.3}}
    found = section("flags", **fields)
    assert found.rows[0][2] == shown
    assert "chosen on these rows" in found.remarks[0]
    assert guarantee(certificate(**fields)).endswith(
        f"at most 2. At a separate 95%, at least {shown} of the rows that it flags are truly "
        "positive."
    )


@pytest.mark.parametrize(("bound", "shown"), [(0.95, "95%"), (0.949999, "94.99%"), (None, "")])
def test_only_the_recall_that_was_proved_is_printed_as_it_was_asked_for(bound, shown):
    found = section("flags", **FLAGS | {"recall_bound": bound}, miss_rate_bound=0.05)
    assert found.rows[1][2] == shown
    assert "chosen on these rows" in found.remarks[0]


def test_referrals_are_rounded_up_and_give_their_cutoff_in_full():
    found = section("referrals", referral=REFERRAL)
    assert found.title == "Referring rows to a person: apart"
    assert found.columns == ("", "measured", "at most")
    assert found.rows == (
        ("error rate on the rows that it answers", "7.00%", "10%"),
        ("share of rows referred", "28.00%", "31.24%"),
    )
    assert "below 0.7123456789," in found.remarks[0]
    clause = requirement(certificate(referral=REFERRAL))
    assert "refers at most 31.24% of rows" in clause
    assert clause.endswith("wrong on at most 10% of the rest")


@pytest.mark.parametrize(
    "fields", [{"referral": REFERRAL}, FLAGS | {"parameters": {"min_precision": 0.8}}]
)
def test_a_weighted_promise_says_so(fields):
    """Counted without their weights, the same rows may fall far short of it."""
    plain, weighted = certificate(**fields), certificate(max_weight=2.0, **fields)
    assert requirement(weighted) == f"{requirement(plain)}, by weight"
    assert ", weighted: " in next(audit_sections(weighted, "apart")).title


def test_the_headline_of_a_ranking_gives_its_auc_rounded_down():
    for cap, name in ((None, "AUC"), (2.0, "weighted AUC")):
        text = guarantee(certificate(MISRANKING, cap, auc_bound=0.749999))
        assert text.endswith(f"at most 25%, so its {name} is at least 0.7499.")
    assert "AUC" not in guarantee(certificate(auc_bound=0.75)) + guarantee(certificate(MISRANKING))


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        (
            (-0.5, -0.2, -0.123499),
            "better than the other: its error rate is lower by at least 12.34%",
        ),
        ((0.123499, 0.2, 0.5), "worse than the other: its error rate is higher by at least 12.34%"),
        ((-0.02, 0.01, 0.09), "is real, about 18,000 would do"),
        ((-0.02, 0.0, 0.09), "show no difference to estimate how many would do"),
    ],
)
def test_a_verdict_claims_only_the_nearer_limit(ends, expected):
    assert verdict(certificate(ZERO_ONE, comparison=compared(*ends))).endswith(f"{expected}.")


def test_a_comparison_is_rounded_outwards_and_is_recorded_with_its_verdict():
    comparison = compared(-0.123401, 0.25, 0.523401)
    found, whole = section("comparison", comparison=comparison), certificate(comparison=comparison)
    assert found.columns == ("", "measured", "at least", "at most")
    assert found.rows == (("this model's, less the other's", "0.25", "-0.1235", "0.5235"),)
    assert found.remarks == (verdict(whole),)
    record = json.loads(json.dumps(whole.to_dict()))["comparison"]
    assert record == vars(comparison) | {"verdict": "not enough rows", "rows_needed": 4500}


def test_subgroups_and_their_gaps_are_rounded_outwards():
    fields = {
        "loss": ZERO_ONE,
        "subgroup_bounds": {"a": (0.123499, 0.323401), "b": (0.0, 1.0)},
        "gap_bounds": {"region": (0.012399, 0.876501)},
    }
    found = section("subgroups", **fields, subgroup_risks={"a": 0.2}, subgroup_counts={"a": 1200})
    assert found.title == "Error rate in each subgroup: apart"
    assert found.columns == ("", "rows", "measured", "at least", "at most")
    assert found.rows == (
        ("a", "1,200", "20.00%", "12.34%", "32.35%"),
        ("b", "0", "", "0%", "100%"),
    )
    assert "all hold together" in found.remarks[0]
    gaps = section("gaps", **fields)
    assert gaps.columns == ("", "at least", "at most")
    assert gaps.rows == (("region", "1.239%", "87.66%"),)


def test_a_classs_error_rate_is_a_rate_under_any_loss():
    found = certificate(class_bounds={"a": 0.25}, class_risks={"a": 0.125}, referral=REFERRAL)
    rows = {part.key: part.rows for part in sections(found)}
    assert rows["classes"] == (("a", "12.50%", "25%"),)
    assert "referrals" in rows

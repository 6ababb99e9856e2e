"""`rows_needed` and `kl_budget` meet the target, and the next value along does not."""

import math

import pytest
from scipy.stats import binom

import pacbayes_jax as pb
from pacbayes_jax.bounds._theorems import THEOREMS
from pacbayes_jax.proof._theorems import rate_upper, theorem_upper

import reference

PARAMETERS = {
    "alquier": {"lam": 800},
    "catoni": {"lam": 800},
    "catoni_grid": {"lams": [100, 800]},
    "hoeffding_linear": {"lam": 800},
    "sub_gamma": {"lam": 800, "c": 0.5},
    "sub_gaussian": {"lam": 800},
    "thiemann": {"lam": 0.5},
    "variance_grid": {"j": 30},
}
RISK, TARGET, DELTA = 0.05, 0.15, 0.01


def bound(name, kl, n):
    """The reference, with the statistics of a zero-one loss worked out here."""
    r, parameters = reference.number(RISK), PARAMETERS.get(name, {})
    measured = {
        "empirical_bernstein": (r, r * (1 - r) * n / (n - 1), kl),
        "unexpected_bernstein": (r, r, kl),
        "split_kl": (r / 2, (1 - r) / 2, kl),
    }.get(name, (r, kl))
    setting = {
        "alquier": {"psi": reference.number(800**2) / (8 * n)},
        "hostile": {"moment": reference.number(0.25) / n},
        "sub_gamma": {"n": n, "s2": 0.25},
        "sub_gaussian": {"n": n, "s2": 0.25},
    }.get(name, {"n": n})
    return getattr(reference, name)(*measured, delta=DELTA, **setting, **parameters)


def question(name):
    return {"target": TARGET, "delta": DELTA, "theorem": name, **PARAMETERS.get(name, {})}


@pytest.mark.parametrize("name", THEOREMS)
def test_rows_needed_is_the_fewest(name):
    n = pb.rows_needed(RISK, 5.0, **question(name))
    assert bound(name, 5.0, n) <= TARGET < bound(name, 5.0, n - 1)


@pytest.mark.parametrize("name", THEOREMS)
def test_kl_budget_is_the_most(name):
    kl = pb.kl_budget(RISK, n=4000, **question(name))
    assert bound(name, kl, 4000) <= TARGET < bound(name, kl + 2e-9, 4000)


def test_the_default_is_the_default_certificate_from_few_rows_to_billions():
    for risk, kl, target in [(0, 0, 0.9), (0.1, 1e6, 0.11)]:
        n = pb.rows_needed(risk, kl, target=target)
        assert reference.seeger_exact_xi(risk, kl, n=n, delta=0.05) <= target
        assert reference.seeger_exact_xi(risk, kl, n=n - 1, delta=0.05) > target


def test_a_target_that_is_met_exactly_is_met():
    known = {"risk": 0.05, "kl": 0.0, "n": 300, "delta": 0.05}
    target = theorem_upper(THEOREMS["seeger_exact_xi"], known)
    assert pb.rows_needed(0.05, 0, target=target) == 300
    assert pb.kl_budget(0.05, target=target, n=300) == 0


def test_the_fewest_rows_may_be_the_fewest_that_the_theorem_takes():
    assert pb.rows_needed(0, 0, target=0.9, delta=0.5) == 1
    assert pb.rows_needed(0, 0, target=0.5, theorem="sub_gamma", lam=800, c=0.5, s2=1e-6) == 401


@pytest.mark.parametrize(
    ("risk", "target", "delta"), [(0.136, 0.15, 0.05), (0.2, 0.6, 1e-4), (0, 0.9, 0.2)]
)
def test_an_audit_of_the_planned_size_meets_its_target(risk, target, delta):
    def chance(n):
        """The binomial tail at the target, continued to a fractional count of errors."""
        return reference.mp.betainc(risk * n + 1, n - risk * n, target, 1, regularized=True)

    n = pb.rows_needed(risk, target=target, delta=delta)
    assert chance(n) <= delta
    assert n == 1 or chance(n - 1) > delta
    for rows in range(n, n + 8):
        assert rate_upper(math.floor(risk * rows), rows, delta)[0] <= target


@pytest.mark.parametrize("target", [1e-8, 7e-9, 5e-9])
def test_a_tiny_target_is_not_lost_in_rounding(target):
    least = reference.mp.log(0.05) / reference.mp.log1p(-target)
    assert least <= pb.rows_needed(0, target=target) < least + 2


def test_a_tail_of_exactly_delta_needs_another_row_since_the_audit_rounds_up():
    assert rate_upper(0, 3, 0.125)[0] > 0.5
    assert pb.rows_needed(0, target=0.5, delta=0.125) == 4


@pytest.mark.parametrize(("risk", "power"), [(0, 0.5), (0.05, 0.8), (0.2, 0.5), (0.2, 0.95)])
def test_an_audit_has_the_power_that_was_asked_for(risk, power):
    def chance_of_success(n):
        errors = [k for k in range(n // 2) if rate_upper(k, n, 0.1)[0] <= 0.4]
        return binom.pmf(errors, n, risk).sum()

    n = pb.rows_needed(risk, target=0.4, delta=0.1, power=power)
    assert chance_of_success(n - 1) < power <= chance_of_success(n)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pb.rows_needed(0.1, target=0.1), "No number of rows"),
        (lambda: pb.rows_needed(-0.1, target=0.1), "No number of rows"),
        (lambda: pb.rows_needed(0, target=2.9e-9), "More than 1,000,000,000 rows"),
        (lambda: pb.rows_needed(float("nan"), target=0.1), "risk is nan"),
        (lambda: pb.rows_needed(0, target=1), "target must be"),
        (lambda: pb.rows_needed(0, target=0.1, delta=0), "delta must be"),
        (lambda: pb.rows_needed(0, target=0.1, power=1), "power must be"),
        (lambda: pb.rows_needed(0, 1, target=0.1, power=0.8), "only an audit takes power"),
        (lambda: pb.rows_needed(0, target=0.1, theorem="mcallester"), "A theorem needs kl"),
        (lambda: pb.rows_needed(0, target=0.1, lam=3), "A theorem needs kl"),
        (lambda: pb.rows_needed(0.2, 1, target=0.1), "No number of rows"),
        (lambda: pb.rows_needed(0.05, 20, target=0.1, theorem="catoni", lam=10), "No number"),
        (lambda: pb.kl_budget(0.05, target=0.1, n=10), "No KL"),
        (lambda: pb.rows_needed(0.05, -1, target=0.1), "kl >= 0"),
        (lambda: pb.rows_needed(0.05, float("nan"), target=0.1), "kl is nan"),
        (lambda: pb.rows_needed(-0.1, 1, target=0.1), "risk=-0.1"),
        (lambda: pb.rows_needed(-0.1, 1, target=0.1, theorem="sub_gaussian", lam=9), "risk=-0.1"),
        (lambda: pb.rows_needed(float("nan"), 1, target=0.1), "risk is nan"),
        (lambda: pb.rows_needed(0.05, 1, target=0.1, delta=float("nan")), "delta must be"),
        (lambda: pb.rows_needed(0.05, 1, target=1), "target must be"),
        (lambda: pb.kl_budget(0.05, target=0.1, n=0), "n must be"),
        (lambda: pb.kl_budget(0.05, target=0.1, n=1000, theorem="lever"), "exact Gibbs"),
    ],
)
def test_a_question_with_no_answer(call, message):
    with pytest.raises(pb.InputError, match=message):
        call()

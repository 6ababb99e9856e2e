"""The proof's version of each formula: never below the truth, and hardly above it."""

import dataclasses
import itertools
import math

import numpy as np
import pytest
from flint import arb

from pacbayes_jax import InputError
from pacbayes_jax.bounds._formula import FORMULAS
from pacbayes_jax.proof import _balls
from pacbayes_jax.proof._balls import BALLS, binomial_cdf, evaluate, precise, round_up

import reference
from bounds import cases

INVERSES = ["kl_inv_upper", "kl_inv_lower", "kl_inv_upper_log1m"]
RISKS = [0, 1e-300, 1e-40, 1e-9, 0.01, 0.3, 0.5, 0.9, 1 - 1e-9, 1 - 2**-53, 1]
BUDGETS = [0, 1e-300, 1e-40, 1e-17, 1e-6, 0.05, 1, 40, 700, 1e12, 1e200, math.inf]
# Beyond 4096 rows, xi comes from an inequality that gives away 4 / (135 n).
SLACK = {"xi": 1e-7, "seeger_exact_xi": 1e-9, "clopper_pearson_upper": 2e-12}


def assert_just_above(name, row, truth=None):
    truth = getattr(reference, name)(**row) if truth is None else truth
    proved = evaluate(FORMULAS[name], row)
    # Where the truth is a float, the reference's last digits may fall on either side of it.
    assert proved == truth or proved >= truth - abs(truth) * 1e-45, row
    assert proved == pytest.approx(float(truth), rel=SLACK.get(name, 1e-14), abs=1e-320), row


def encloses(ball, truth):
    # NaN overlaps everything.
    return not ball.is_nan() and ball.overlaps(arb(str(truth)) * arb(1, 1e-45))


@pytest.mark.parametrize("name", cases.NAMES)
def test_every_formula_at_its_edges(name):
    for row, truth in zip(cases.edges(name), cases.expected(name), strict=True):
        if (row.get("var"), row.get("kl")) == (0, math.inf):
            with pytest.raises(InputError, match="undefined"):
                evaluate(FORMULAS[name], row)
        else:
            assert_just_above(name, row, truth)


@pytest.mark.parametrize("name", cases.NAMES)
def test_nan_and_values_out_of_range_are_refused(name):
    for row in cases.with_nan(name) + [row for _, row in cases.out_of_range(name)]:
        with pytest.raises(InputError, match=f"{name} needs"):
            evaluate(FORMULAS[name], row)


def test_defaults_and_lists_enter_as_balls():
    def body(xp, **arguments):
        assert isinstance(arguments["c1"], arb)
        return 0

    spy = dataclasses.replace(FORMULAS["empirical_bernstein"], body=body)
    assert evaluate(spy, {"risk": 0, "var": 0.1, "kl": 1, "n": 100, "delta": 0.05}) == 0
    for lams in ([10, 70], (10, 70)):
        row = {"risk": 0.1, "kl": 1, "n": 100, "delta": 0.05, "lams": lams}
        assert_just_above("catoni_grid", row)


@pytest.mark.parametrize("name", INVERSES)
def test_inverses_across_all_of_float64(name):
    rng = np.random.default_rng(0)
    ordinary = zip(rng.random(100), 10 ** rng.uniform(-6, 1, 100), strict=True)
    for q, c in [*itertools.product(RISKS, BUDGETS), *ordinary]:
        assert_just_above(name, {"q": q, "c": c})


@pytest.mark.parametrize("name", INVERSES)
def test_an_inverse_of_wide_balls_holds_every_corner(name):
    with precise():
        ball = getattr(BALLS, name)(arb(0.25, 0.125), arb(0.0625, 0.0625))
        for q, c in itertools.product([0.125, 0.375], [0, 0.125]):
            assert encloses(ball, getattr(reference, name)(q, c))
        assert ball.rad() < 0.5


@pytest.mark.parametrize(("bits", "halvings"), [(12, 90), (160, 3)])
@pytest.mark.parametrize("name", INVERSES)
def test_too_little_work_widens_an_inverse_and_never_moves_it(name, bits, halvings, monkeypatch):
    """At full precision, a bisection that returned the wrong end would hide in the rounding."""
    monkeypatch.setattr(_balls, "_BITS", bits)
    monkeypatch.setattr(_balls, "_HALVINGS", halvings)
    for q, c in itertools.product([1e-9, 0.01, 0.3, 0.9], [1e-6, 0.05, 1]):
        with precise():
            ball = getattr(BALLS, name)(q, c)
        assert ball.is_finite()
        assert encloses(ball, getattr(reference, name)(q, c))


def test_the_bisection_starts_from_ends_that_hold(monkeypatch):
    monkeypatch.setattr(_balls, "_BITS", 12)
    for c in np.linspace(0.1, 3, 8):
        with precise():
            q = arb(2.0**-40)
            low, high = (_balls._exponent(q, 1 - q, arb(c), err_high=x) for x in (False, True))
        p = reference.kl_inv_upper(2.0**-40, c)
        assert float(low) <= reference.ln((1 - 2.0**-40) / (1 - p)) <= float(high)


@pytest.mark.parametrize("delta", [1e-12, 0.05, 0.9])
@pytest.mark.parametrize("n", [1, 2, 7, 100, 10**4, 10**9])
def test_clopper_pearson(n, delta):
    for k in {0, 1, min(n // 2, 300), max(n - 50, 0), n - 1, n}:
        assert_just_above("clopper_pearson_upper", {"k": k, "n": n, "delta": delta})


@pytest.mark.parametrize("guess", [math.nan, 0.0, 0.01, 0.0757, 0.5, 1.0])
def test_clopper_pearson_does_not_trust_scipy(guess, monkeypatch):
    monkeypatch.setattr(_balls, "betainccinv", lambda *_: guess)
    with precise():
        ball = BALLS.clopper_pearson_upper(3, 100, 0.05)
        assert encloses(ball, reference.clopper_pearson_upper(3, n=100, delta=0.05))
    assert round_up(ball) < 0.1


@pytest.mark.parametrize("n", [1, 2, 100, 4096, 4097, 10**6, 10**12])
def test_xi_is_enclosed_on_both_sides_of_its_switch(n):
    with precise():
        assert encloses(BALLS.xi(n), reference.xi(n))
        assert BALLS.xi(n).rad() < (1e-40 if n <= 4096 else 0.084)


def test_counts_must_be_whole():
    with pytest.raises(InputError, match=r"k must be a whole number, got 2\.5"):
        evaluate(FORMULAS["clopper_pearson_upper"], {"k": 2.5, "n": 10, "delta": 0.05})


def test_an_undecided_branch_keeps_both_sides():
    either = BALLS.if_positive(arb(0, 1e-9), 3, 5)
    assert encloses(either, 3)
    assert encloses(either, 5)
    assert BALLS.if_positive(arb("nan"), 3, 5).is_nan()


def test_rounding_goes_up_and_refuses_nan():
    with precise():
        assert round_up(arb(1) + 1e-30) == math.nextafter(1, 2)
        assert round_up(arb(0.5)) == 0.5
        assert round_up(arb(-2000).exp()) > 0
        with pytest.raises(InputError, match="undefined"):
            round_up(arb("nan"))
        with pytest.raises(InputError, match="undefined"):
            round_up(arb(0, math.inf))
        assert round_up(arb(2000).exp()) == math.inf


def test_each_operation_holds_the_truth_narrowly():
    mp = reference.mp
    with precise():
        pairs = [
            *(
                (getattr(BALLS, f)(0.3), getattr(mp, f)(0.3))
                for f in ("exp", "expm1", "log", "log1p", "sqrt", "ceil")
            ),
            (BALLS.pi, +mp.pi),
            (BALLS.lgamma(0.3), mp.loggamma(0.3)),
            (BALLS.least(lambda x: x * x, [3, -2, 4]), 4),
            (BALLS.log_mean_exp([arb(1), arb(2)]), mp.log((mp.e + mp.e**2) / 2)),
            *((BALLS.binary_kl(q, 0.3), reference.binary_kl(q, 0.3)) for q in (0, 0.1, 1)),
        ]
        for ball, truth in pairs:
            assert encloses(ball, truth)
            assert ball.rad() < 1e-40
        assert round_up(BALLS.binary_kl(0.5, 0)) == math.inf


@pytest.mark.parametrize(("x", "y"), [(2, 3), (3, 2), (-2, -3), (0.5, 0.25), (2, 2)])
def test_a_decided_branch_is_exact(x, y):
    assert (BALLS.minimum(x, y), BALLS.maximum(x, y)) == (min(x, y), max(x, y))
    assert BALLS.if_positive(x - y, 7, 9) == (7 if x > y else 9)


@pytest.mark.parametrize("name", INVERSES)
def test_an_inverse_clips_its_risk_and_passes_on_nan(name):
    inverse, truth = getattr(BALLS, name), getattr(reference, name)
    with precise():
        assert encloses(inverse(arb(0, 0.125), arb(0.5, 1)), truth(0, 0))
        assert encloses(inverse(arb(0, 0.125), arb(0.5, 1)), truth(0.125, 1.5))
        assert (inverse(-0.5, 0), inverse(1.5, 0)) == (inverse(0, 0), inverse(1, 0))
        assert encloses(inverse(0, -0.5), truth(0, 0))
        assert inverse(0.5, arb("nan")).is_nan()
        with pytest.raises(InputError, match="undefined"):
            inverse(arb("nan"), 1)


def binomial_tail(k, n, p):
    p = reference.mp.mpf(p)
    return reference.mp.fsum(math.comb(n, j) * p**j * (1 - p) ** (n - j) for j in range(k + 1))


@pytest.mark.parametrize(
    ("k", "n", "p", "in_floats"),
    [
        (0, 5, 0.3, False),
        (4, 5, 0.3, False),
        (23, 2000, 0.3, False),  # the balls stop early
        (150, 200, 0.5, False),  # the terms rise at first
        (40, 200, 0.1, False),
        (101, 201, 0.5, False),
        (100, 200, 0.5, True),
        (24, 2000, 0.3, True),
        (90, 200, 0.5, True),
        (290, 1000, 0.3, True),  # the floats stop early
        (200, 400, 1 - 2.0**-30, True),  # the terms underflow
    ],
)
def test_a_binomial_tail_holds_the_terms_that_it_leaves_out(k, n, p, in_floats):
    with precise(), np.errstate(all="raise"):
        ball = binomial_cdf(k, n, arb(p))
        assert encloses(ball, binomial_tail(k, n, p))
        assert (1e-14 < ball.rad() / ball < 1e-12) if in_floats else ball.rad() / ball < 1e-23


@pytest.mark.parametrize(("p", "radius"), [(0.5, 2.0**-54), (0.5, 1e-9), (0.99, 2.0**-57)])
def test_a_binomial_tail_rounds_no_odds_that_are_wider_than_a_float(p, radius, monkeypatch):
    monkeypatch.setattr(_balls, "_falling_series", None)
    with precise():
        ball = binomial_cdf(90, 200, arb(p, radius))
        for side in (-1, 1):
            assert encloses(ball, binomial_tail(90, 200, reference.mp.mpf(p) + side * radius))


@pytest.mark.parametrize(("k", "summed"), [(30, 30), (400, 240)])
def test_a_tail_in_floats_carries_its_whole_budget(k, summed, monkeypatch):
    """No input attains the budget, so it is magnified. Terms that hardly fall show the rest."""
    n, odds = 10**6, 10**6 / 300
    terms = np.cumprod([odds * j / (n - j + 1) for j in range(k, 0, -1)])
    head, rest = 1 + terms[:summed].sum(), 2 * (k - summed) * terms[summed - 1]
    for unit in (0, 1e-6):
        monkeypatch.setattr(_balls, "U", unit)
        with precise():
            ball = _balls._falling_series(k, n, odds)
        assert float(ball.mid()) == pytest.approx(head, rel=1e-12)
        assert float(ball.rad()) == pytest.approx(8 * summed * unit * head + rest, 1e-7, 0)


def test_a_binomial_tail_that_would_take_minutes_is_refused(monkeypatch):
    monkeypatch.setattr(_balls, "_MOST_SUMMED", 3)
    for k in (3, 97):
        assert_just_above("clopper_pearson_upper", {"k": k, "n": 100, "delta": 0.05})
    for k in (4, 96):
        with pytest.raises(InputError, match="too many to sum"):
            BALLS.clopper_pearson_upper(k, 100, 0.05)


@pytest.mark.parametrize("risk", [0.0, 0.03, 0.5, 0.97, 1.0])
@pytest.mark.parametrize("halvings", [3, _balls._HALVINGS])
def test_one_end_of_the_kl_inverse_is_the_top_of_its_enclosure(risk, halvings, monkeypatch):
    monkeypatch.setattr(_balls, "_HALVINGS", halvings)
    with precise():
        for nats in (0.01, 0.2, 0.3, 0.7):
            q, c = arb(risk, 1e-3), arb(nats, 1e-3)
            limit = _balls.kl_limit(q, c)
            assert limit >= reference.kl_inv_upper(min(1, risk + 1e-3), nats + 1e-3)
            assert limit == pytest.approx(round_up(BALLS.kl_inv_upper(q, c)), rel=1e-8)
            assert _balls.kl_limit(arb(risk), arb(nats)) >= reference.kl_inv_upper(risk, nats)

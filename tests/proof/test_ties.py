"""The best of K splits, where a split's number breaks the ties of its test."""

import functools
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy.stats import beta, binom

from pacbayes_jax.certificates import Budget
from pacbayes_jax.proof import _theorems, holdout_upper, sequential_upper
from pacbayes_jax.rows import Split

N, K, DELTA = 20, 8, 0.05
RISKS = np.linspace(0.001, 0.999, 1500)


def losses(errors, n=N):
    return 1.0 * (np.arange(n) < errors)


def budget(number):
    return Budget.of(DELTA).for_split(Split(number, K))


def exact(errors, number, tie=None):
    share = budget(number)
    return holdout_upper(losses(errors), share.delta, zero_one=True, tie=tie or share.tie)[0]


def betting(errors, number):
    return sequential_upper([0.6], [losses(errors)], budget(number).markov_delta)[0]


def chances(bound):
    """For each true risk, the sum over the splits of the chance that its bound is false."""
    bounds = np.array([[bound(e, j) for e in range(N + 1)] for j in range(1, K + 1)])
    masses = binom.pmf(np.arange(N + 1), N, RISKS[:, None])
    return np.sum(masses[:, None] * (bounds < RISKS[:, None, None]), axis=(1, 2))


def test_the_splits_together_spend_delta_and_no_more():
    assert 0.99 * DELTA < chances(exact).max() <= DELTA
    assert 0.3 * DELTA < chances(betting).max() <= DELTA


def test_they_spend_more_if_every_split_passes_for_the_first():
    assert chances(functools.partial(exact, tie=Fraction(1, K))).max() > 2 * DELTA
    assert chances(lambda errors, _: betting(errors, 1)).max() > 1.5 * DELTA


@pytest.mark.parametrize("number", [1, 3, K])
def test_with_no_error_a_split_pays_only_for_its_number(number):
    assert exact(0, number) == pytest.approx(beta.ppf(1 - DELTA / number, 1, N))


@pytest.mark.parametrize(
    ("errors", "n", "delta", "tie"),
    [
        (0, 7, 0.002, Fraction(1, 3)),
        (1, 50, 0.05 / 32, Fraction(5, 32)),
        (19, 20, 1e-9, Fraction(31, 32)),
        (300, 4000, 0.001, Fraction(1, 10_000)),
    ],
)
def test_the_bound_is_just_above_the_root(errors, n, delta, tie):
    def chance(risk):
        p = mpmath.mpf(risk)
        masses = [mpmath.binomial(n, k) * p**k * (1 - p) ** (n - k) for k in range(errors + 1)]
        return mpmath.fsum(masses[:-1]) + masses[-1] * tie.numerator / tie.denominator

    bound = holdout_upper(losses(errors, n), delta, zero_one=True, tie=tie)[0]
    with mpmath.workdps(50):
        assert chance(bound) < delta < chance(bound * (1 - 1e-9))


def test_the_balls_overrule_a_wrong_guess(monkeypatch):
    plain, guess = exact(3, K), _theorems.brentq
    monkeypatch.setattr(_theorems, "brentq", lambda *a, **k: 0.999 * guess(*a, **k))
    assert exact(3, 2) == plain


def test_nothing_is_gained_where_every_row_is_wrong_or_the_tie_is_under_delta():
    assert exact(N, 1) == 1
    plain = holdout_upper(losses(0), 0.5, zero_one=True)
    assert holdout_upper(losses(0), 0.5, zero_one=True, tie=Fraction(1, 4)) == plain


def test_a_loss_between_0_and_1_gets_no_help_from_ties():
    plain = holdout_upper(losses(3) / 2, DELTA, zero_one=False)
    assert holdout_upper(losses(3) / 2, DELTA, zero_one=False, tie=Fraction(1, 4)) == plain


def test_the_ledger_pays_for_every_split():
    kept = budget(3).for_theorem("sequential")
    assert [share.delta for share in kept.ledger] == pytest.approx([DELTA / K, DELTA * 7 / K])
    assert (
        kept.ledger[1].purpose == "7 other splits; number 3 was kept, and that number breaks ties"
    )
    assert 0.9999 < kept.shared_by(2).markov_delta / (DELTA / 6) <= 1
    assert Budget.of(DELTA).for_split(Split()) == Budget.of(DELTA)
    assert Budget.of(DELTA).markov_delta == DELTA

"""Order statistics and pairs, against exact fractions and brute force."""

import itertools
from fractions import Fraction
from math import comb

import numpy as np
import pytest

from pacbayes_jax.proof import _ranks
from pacbayes_jax.proof._ranks import equal_pairs, misranking_upper, positives_needed, safe_rank

import reference
from exact import assert_above, mp


@pytest.mark.parametrize("rate", [0.01, 0.05, 0.3, 0.9])
@pytest.mark.parametrize("delta", [1e-9, 0.025, 0.45])
def test_the_rank_is_the_largest_safe_one(rate, delta):
    a, b = rate.as_integer_ratio()
    for n in (0, 1, 2, 10, 59, 150):
        tails = itertools.accumulate(comb(n, j) * a**j * (b - a) ** (n - j) for j in range(n))
        limit = int(Fraction(delta) * b**n)
        assert safe_rank(n, rate, delta) == sum(tail <= limit for tail in tails)
    needed = positives_needed(rate, delta)
    assert safe_rank(needed - 1, rate, delta) == 0 < safe_rank(needed, rate, delta)


def test_a_tail_a_hair_above_delta_is_refused():
    assert safe_rank(3, 0.5, np.nextafter(0.5, 1)) == 2
    assert safe_rank(3, 0.5, np.nextafter(0.5, 0)) == 1


@pytest.mark.parametrize("sizes", [(1, 1), (3, 200), (200, 3), (40, 50)])
def test_misranking_counts_ties_and_rests_on_the_smaller_class(sizes):
    rng = np.random.default_rng(0)
    positives, negatives = (
        (rng.normal(size=sizes[0]) + 2).round(),
        rng.normal(size=sizes[1]).round(),
    )
    exact = mp.mpf(int(np.sum(positives[:, None] <= negatives))) / (sizes[0] * sizes[1])
    bound, risk = map(mp.mpf, misranking_upper(positives, negatives, 0.05))
    assert exact <= risk <= exact + 1e-15
    kl = sum(a * mp.log(a / b) for a, b in ((exact, bound), (1 - exact, 1 - bound)) if a)
    assert 0 <= min(sizes) * kl + mp.log(0.05) < 1e-9


def test_a_known_tie_loses_one_half(slack):
    rng = np.random.default_rng(0)
    positives, negatives = 1.0 * rng.integers(1, 5, 30), 1.0 * rng.integers(4, size=70)
    ties = equal_pairs(positives, negatives)
    assert ties == np.sum(positives[:, None] == negatives) > 300
    exact = (int(np.sum(positives[:, None] < negatives)) + mp.mpf(ties) / 2) / 2100
    bound, risk = misranking_upper(positives, negatives, 0.05, ties)
    assert (bound, risk) == misranking_upper(positives, negatives, 0.05, None)
    assert_above(risk, exact, slack)
    assert_above(bound, reference.kl_inv_upper(exact, -mp.log(0.05) / 30), slack)


def test_scores_that_all_tie_promise_nothing():
    assert misranking_upper(np.ones(500), np.ones(500), 0.05) == (1, 1)


@pytest.mark.parametrize(("n", "expected"), [(5, 0), (10, 1), (59, 12)])
def test_the_rank_does_not_trust_scipy(n, expected, monkeypatch):
    assert safe_rank(n, 0.3, 0.05) == expected
    monkeypatch.setattr(_ranks, "bdtr", lambda k, n, p: 0 * k)
    assert safe_rank(n, 0.3, 0.05) == expected


def test_a_miss_rate_of_0_needs_more_rows_than_any_table_has():
    assert positives_needed(0.0, 0.05) > 1e29


def test_misranking_is_rounded_up(slack):
    for wrong in range(8):
        positives = np.array([7.5 - wrong] + [9] * 6)
        bound, risk = misranking_upper(positives, np.arange(8.0)[::-1], 0.05)
        assert_above(risk, mp.mpf(wrong) / 56, slack)
        assert_above(bound, reference.kl_inv_upper(mp.mpf(wrong) / 56, -mp.log(0.05) / 7), slack)

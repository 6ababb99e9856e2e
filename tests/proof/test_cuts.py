"""A safe cut, against a search that tests every cut, and against truths that are known."""

import functools
import itertools
from fractions import Fraction
from math import comb

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import bdtr
from scipy.stats import binom

from pacbayes_jax.proof import _cuts
from pacbayes_jax.proof._cuts import Start, safe_cut, starts_for


def by_testing_every_cut(scores, wrong, target, starts):
    cuts = np.unique(scores)[::-1]
    above = scores >= cuts[:, None]
    sizes, errors = above.sum(1), (above & wrong).sum(1)
    chances, proved = bdtr(errors, sizes, target), []
    for g, own in enumerate(starts):
        for cut, size, chance in zip(cuts, sizes, chances, strict=True):
            if size < own.first:
                continue
            if chance > own.level + sum(x.level for x in starts[g + 1 :] if size >= x.last):
                break
            if size >= own.last:
                proved.append(cut)
    return min(proved, default=None)


def test_the_cut_is_the_lowest_that_any_run_reaches():
    rng, found = np.random.default_rng(0), []
    for n, kinds in itertools.product([1, 12, 60, 250], [1, 3, 12, 10**6]):
        starts = starts_for(n, 0.4, 0.2)
        for _ in range(8):
            scores = rng.integers(kinds, size=n) / kinds - 0.5
            wrong = rng.random(n) < rng.uniform(0, 0.3, 5)[(5 * scores + 2.5).astype(int)] - scores
            found.append(safe_cut(scores, scores[wrong], 0.4, 0.2))
            assert found[-1] == by_testing_every_cut(scores, wrong, 0.4, starts)
    assert min(found.count(None), len(set(found))) > 15


def test_every_pattern_of_errors_meets_the_ends_of_the_windows(monkeypatch):
    """Random rows seldom stop a run at just the rank where a share is lent, or a cut counts."""
    starts = [Start(2, 3, 0.26), Start(4, 5, 0.13), Start(6, 7, 0.12)]
    monkeypatch.setattr(_cuts, "starts_for", lambda *_: starts)
    for scores in (np.arange(8.0), np.array([0.0, 1, 1, 2, 3, 3, 4, 4])):
        for wrong in map(np.array, itertools.product([False, True], repeat=8)):
            expected = by_testing_every_cut(scores, wrong, 0.5, starts)
            assert safe_cut(scores, scores[wrong], 0.5, 0.9) == expected


@pytest.mark.parametrize(
    ("n", "target", "delta"),
    [(10, 0.5, 0.5), (200, 0.5, 0.4), (2000, 0.1, 0.05), (10**5, 0.2, 1e-6)],
)
def test_the_tests_and_the_windows_together_spend_no_more_than_delta(n, target, delta):
    spent, quantiles = 0.0, []
    for first, last, level in starts_for(n, target, delta):
        tail = level / 7.99
        q = brentq(lambda q, k=first - 1, p=tail: bdtr(k, n, q) - p, 0, 1, xtol=1e-15)
        late, one_sooner = binom.sf([last - 1, last - 2], n, q)
        assert late <= tail < one_sooner
        spent += level + 2 * tail
        quantiles.append(q)
    assert spent == pytest.approx(0.999 * delta, rel=1e-12)
    # A start can lend its share only to one with a higher quantile.
    assert quantiles == sorted(quantiles)


def test_the_starts_triple_from_the_fewest_rows_that_could_pass_up_to_a_quarter_of_all():
    firsts, _, levels = zip(*starts_for(6000, 0.1, 0.05), strict=True)
    assert firsts == (41, 123, 369, 1107)
    assert levels == pytest.approx(0.799 * 0.05 * np.array([4, 4, 2, 1]) / 11)
    assert 0.9**41 <= levels[0] < 0.9**40
    # At half of delta a start needs 36 rows, and at a third it needs 39.
    sizes = [30, 31, 4 * 3 * 36 - 1, 4 * 3 * 36, 4 * 9 * 39 - 1, 4 * 9 * 39]
    assert [len(starts_for(n, 0.1, 0.05)) for n in sizes] == [0, 1, 1, 2, 2, 3]


def test_rows_too_few_for_a_window_prove_nothing():
    assert [x[:2] for x in starts_for(31, 0.1, 0.05)] == [(31, 32)]
    assert safe_cut(np.arange(31.0), np.empty(0), 0.1, 0.05) is None
    assert safe_cut(np.arange(60.0), np.empty(0), 0.1, 0.05) == 0


@pytest.mark.parametrize("guess", [0.05, 0.15, 0.17, 0.19, 0.3, 1 - 2.0**-30, 1.0])
def test_a_window_does_not_trust_scipy(guess, monkeypatch):
    monkeypatch.setattr(_cuts, "betainccinv", lambda *_: guess)
    q = Fraction(guess) + Fraction(1, 2**30)
    is_high_enough = sum(comb(50, j) * q**j * (1 - q) ** (50 - j) for j in range(5)) <= 0.05
    ends = (k for k in range(51) if is_high_enough and binom.sf(k - 1, 50, guess) <= 0.05)
    assert _cuts._last_rank(5, 50, 0.05) == next(ends, 51)


def test_both_ends_of_a_window_are_about_the_very_same_quantile(monkeypatch):
    seen, cdf = [], _cuts.binomial_cdf
    monkeypatch.setattr(_cuts, "binomial_cdf", lambda k, n, q: seen.append(q) or cdf(k, n, q))
    monkeypatch.setattr(_cuts, "safe_rank", lambda n, rest, tail: seen.append(rest) or 0)
    _cuts._last_rank(5, 5000, 0.05)
    assert sum(Fraction(float(share)) for share in seen) == 1


def test_scores_that_all_tie_get_one_exact_test_with_every_share():
    n, scores = 200, np.zeros(200)
    passes = [safe_cut(scores, scores[:k], 0.5, 0.4) == 0 for k in range(90, 100)]
    assert passes == list(binom.cdf(range(90, 100), n, 0.5) <= 0.799 * 0.4)
    assert 0 < sum(passes) < 10


N, TARGET, DELTA = 600, 0.25, 0.2
# From the highest score down: the share of rows that have each, and their error rate.
TRUTHS = {
    "flat": (np.full(60, 1 / 60), np.full(60, TARGET)),
    "ties": (np.array([0.04, 0.08, 0.88]), np.full(3, TARGET)),
    # Every fourth cut is good, and the others are just at the target.
    "waves": (np.full(60, 1 / 60), TARGET + np.tile([-0.1, 0.1, 0, 0], 15)),
}


def failure_rate(truth, trials=300):
    shares, rates = TRUTHS[truth]
    is_bad = np.cumsum(shares * rates) / np.cumsum(shares) > TARGET - 1e-12
    rng, failures = np.random.default_rng(0), 0
    kinds = rng.choice(len(shares), (trials, N), p=shares)
    for scores, wrong in zip(-1.0 * kinds, rng.random(kinds.shape) < rates[kinds], strict=True):
        cut = safe_cut(scores, scores[wrong], TARGET, DELTA)
        failures += cut is not None and is_bad[int(-cut)]
    return failures / trials


def with_no_split(starts):
    return "starts_for", lambda *_: [x._replace(level=DELTA) for x in starts]


def with_no_stop(_):
    def last_to_pass(sizes, errors, starts, target):
        passes = bdtr(errors, sizes, target) <= sum(x.level for x in starts)
        return 1 + np.flatnonzero(passes).max(initial=-1)

    return "_run", last_to_pass


@pytest.mark.parametrize(
    ("truth", "fault"), [("flat", with_no_stop), ("ties", with_no_split), ("waves", with_no_stop)]
)
def test_a_bad_cut_is_rare_and_would_not_be_with_a_safeguard_dropped(truth, fault, monkeypatch):
    starts = starts_for(N, TARGET, DELTA)
    # Neither depends on the rows, and they take most of the time.
    monkeypatch.setattr(_cuts, "starts_for", lambda *_: starts)
    monkeypatch.setattr(_cuts, "safe_rank", functools.cache(_cuts.safe_rank))
    rate = failure_rate(truth)
    monkeypatch.setattr(_cuts, *fault(starts))
    assert 0 < rate <= DELTA < failure_rate(truth)

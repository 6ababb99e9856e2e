"""The sequential bound: its formula, and its exact failure rate against the worst learner."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import binom

from pacbayes_jax.models.routes._sequential import deal
from pacbayes_jax.proof._sequential import Bet, bets_upper, sequential_upper
from pacbayes_jax.proof._theorems import holdout_upper


@pytest.mark.parametrize("seed", range(5))
def test_against_mpmath(seed):
    rng = np.random.default_rng(seed)
    stakes = rng.uniform(0.01, 0.99, 4).tolist()
    losses = [rng.random(size).round(seed + 1) ** 3 for size in (5, 20, 1, 70)]
    with mp.workdps(50):
        pairs = [(mp.mpf(a), mp.mpf(x)) for a, xs in zip(stakes, losses, strict=True) for x in xs]
        wealth = mp.fprod(1 - a * x for a, x in pairs)
        weight = mp.fsum(a for a, _ in pairs)
        exact = 96 * (1 - (wealth * mp.mpf(0.05)) ** (mp.mpf(1) / 96)) / weight
        measured = mp.fsum(a * x for a, x in pairs) / weight
        bound, risk = sequential_upper(stakes, losses, 0.05)
        assert exact <= bound <= exact + 1e-14
        assert measured <= risk <= measured + 1e-14


def worst_failure_rate(bound_at, n, steps=8):
    """By dynamic programming, for a learner that picks each row's true risk to cheat the most."""

    @functools.cache
    def rate(row, errors, total):
        if row == n:
            return float(total / steps / n > bound_at(errors))
        return max(
            p / steps * rate(row + 1, errors + 1, total + p)
            + (1 - p / steps) * rate(row + 1, errors, total + p)
            for p in range(steps + 1)
        )

    return rate(0, 0, 0)


def test_no_learner_beats_delta_though_one_beats_a_plain_test():
    n, delta = 24, 0.1

    def losses(errors):
        return (np.arange(n) < errors).astype(float)

    ours = functools.cache(lambda k: sequential_upper([0.6], [losses(k)], delta)[0])
    plain = functools.cache(lambda k: holdout_upper(losses(k), delta, zero_one=True)[0])
    assert delta / 2 < worst_failure_rate(ours, n) <= delta
    assert worst_failure_rate(plain, n) > 1.5 * delta


@pytest.mark.parametrize("stake", [0, 1, np.nan])
def test_a_stake_out_of_range_is_refused(stake):
    with pytest.raises(ValueError, match="stake"):
        sequential_upper([stake], [np.zeros(3)], 0.05)


@pytest.mark.parametrize("seed", range(12))
def test_bets_give_the_worst_risks_that_the_wealth_allows(seed):
    rng = np.random.default_rng(seed)
    shares, stakes = rng.dirichlet(np.ones(4)), rng.uniform(0.05, 0.95, 4)
    sizes = rng.choice([0, 1, 8, 60], 4)
    bets = [
        Bet(share, stake, rng.random(size) ** 6, rng.choice([0.25, 1], size))
        for share, stake, size in zip(shares, stakes, sizes, strict=True)
    ]
    counts = np.array([bet.weights.sum() for bet in bets])
    nats = np.log(20) - sum(bet.weights @ np.log(1 - bet.stake * bet.losses) for bet in bets)
    best = minimize(
        lambda risks: -shares @ risks,
        np.zeros(4),
        bounds=[(0, 1)] * 4,
        constraints={"type": "ineq", "fun": lambda r: nats + counts @ np.log(1 - stakes * r)},
        tol=1e-12,
    )
    assert -best.fun - 1e-9 <= bets_upper(bets, 0.05) <= -best.fun + 1e-6


def test_bets_in_proportion_to_their_stakes_give_the_sequential_bound():
    rng = np.random.default_rng(0)
    stakes, losses = [0.3, 0.6, 0.5], [rng.random(size) ** 4 for size in (30, 50, 90)]
    shares = np.multiply(stakes, [30, 50, 90]) / 84
    bets = [Bet(p, a, x, np.ones(len(x))) for p, a, x in zip(shares, stakes, losses, strict=True)]
    closed = sequential_upper(stakes, losses, 0.05)[0]
    assert closed <= bets_upper(bets, 0.05) < closed + 1e-9


def test_bets_that_share_rows_must_share_their_weight():
    def failure_rate(weight, n=30):
        """Exactly, for four bets on one predictor, at its worst risk."""
        bounds = np.array(
            [
                bets_upper([Bet(0.25, 0.4, 1.0 * (np.arange(n) < k), np.full(n, weight))] * 4, 0.1)
                for k in range(n + 1)
            ]
        )
        return binom.cdf(np.arange(n + 1), n, bounds)[bounds < 1].max()

    assert 0.01 < failure_rate(0.25) <= 0.1 < failure_rate(1.0)


def test_dealt_rows_score_no_later_stage_and_are_used_once():
    edges = [2, 3, 6, 7, 11]
    for present in itertools.product([False, True], repeat=9):
        places = np.arange(2, 11)[list(present)]
        total, hands = np.zeros(len(places)), deal(places, edges)
        for start, (taken, weights) in zip(edges[:-1], hands, strict=True):
            assert (places[taken] >= start).all()
            assert (weights > 0).all()
            total[taken] += weights
        assert (total == 1).all()
        # No stage goes without, unless every row of the class came before its block.
        assert [len(taken) > 0 for taken, _ in hands] == [(places >= e).any() for e in edges[:-1]]

"""The sequential bound: its formula, and its exact failure rate against the worst learner."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import binom

from pacbayes_jax.proof import _sequential
from pacbayes_jax.proof._sequential import Bet, bets_upper, mixture_upper, sequential_upper
from pacbayes_jax.proof._theorems import holdout_upper
from pacbayes_jax.routes._sequential import deal

from exact import assert_above


@pytest.mark.parametrize("seed", range(5))
def test_against_mpmath(seed, slack):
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
        assert_above(bound, exact, slack / 100)
        assert_above(risk, measured, slack / 100)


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


@pytest.mark.parametrize("stake", [0, 1 - 2.0**-20, 1, np.nan])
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


def test_the_boldest_stake_covers_the_rounding_of_its_product():
    stake = np.nextafter(1 - 2.0**-20, 0)
    for loss in 1 - 1e-7 * np.random.default_rng(0).random(12):
        with mp.workdps(50):
            truth = -mp.log(1 - mp.mpf(stake) * loss)
            assert_above(float(_sequential._nats_lost(stake, np.array([loss]), 1.0)), truth, 1e-10)


def test_the_nats_lost_carry_their_whole_budget(coarse):
    found = _sequential._nats_lost(0.5, np.array([1, 0.5]), np.array([2.0, 1]))
    expected = -np.log(0.5**2 * 0.75) * (1 + 2 * coarse.LOG_ERROR + 4 * coarse.U) + coarse.UNDERFLOW
    assert abs(float(found) - expected) < 1e-14


def test_losses_of_1_give_exactly_1():
    assert sequential_upper([0.3, 0.7], [np.ones(3), np.ones(2)], 0.05) == (1, 1)
    assert bets_upper([Bet(1.0, 0.3, np.ones(3), np.ones(3))], 0.05) == 1


ONE_BET = (1.0, 0.4, np.zeros(50), np.ones(50))


def test_a_bet_allows_for_the_rounding_of_its_count_and_its_share(coarse):
    nats = np.log(20) + coarse.UNDERFLOW
    expected = -np.expm1(-nats / (50 * (1 - 2 * coarse.U))) / 0.4 * (1 + 2.0**-40)
    assert abs(bets_upper([Bet(*ONE_BET)], 0.05) - expected) < 1e-14


@pytest.mark.parametrize("price", [0.03, 0.05, 0.08])
@pytest.mark.parametrize("guess", [0.0, 0.1, 0.6, 1.0])
def test_nothing_rests_on_the_guess_at_the_worst_case(price, guess, monkeypatch):
    monkeypatch.setattr(_sequential, "_worst_case", lambda *_: (price, np.array([guess])))
    risks = np.linspace(0, 1, 101)
    dual = price * np.log(20) + np.max(risks + price * 50 * np.log1p(-0.4 * risks))
    assert dual <= bets_upper([Bet(*ONE_BET)], 0.05)


def test_wide_balls_only_raise_a_bet(slack):
    for delta in np.geomspace(1e-4, 0.5, 8):
        truth = -np.expm1(np.log(delta) / 50) / 0.4
        assert_above(bets_upper([Bet(*ONE_BET)], delta), truth, 10 * slack)


def test_no_sum_drifts_however_many_rows_it_has(monkeypatch):
    tiny = np.array([1] + [2.0**-54] * 10**4)
    nats = _sequential._nats_lost(0.5, np.ones(len(tiny)), tiny)
    assert_above(float(nats), np.log(2) * (1 + 10**4 * 2.0**-54), 1e-14)
    # Each of these weights rounds a running sum up, which would count rows that are not there.
    counts, weights = [], np.array([1] + [0.75 * 2.0**-52] * 1000)
    monkeypatch.setattr(_sequential, "_worst_case", lambda _, n, nats: (counts.extend(n) or 1, [0]))
    bets_upper([Bet(1.0, 0.5, 0 * weights, weights)], 0.05)
    assert 1 < counts[0] <= 1 + 750 * 2.0**-52


def mixture_root(losses, delta):
    """The risk at which the mixture's wealth is 1 / delta."""
    with mp.workdps(30):
        odds = [mp.sqrt(8 * mp.log(1 / mp.mpf(delta)) / len(losses)) * 2**j for j in range(8)]
        stakes = [*(min(x / (1 + x), 0.99) for x in odds), mp.mpf(0.99)]
        values, counts = np.unique(losses, return_counts=True)
        pairs = [(mp.ceil(x * 2**20) / 2**20, int(k)) for x, k in zip(values, counts, strict=True)]
        kept = [mp.fprod((1 - a * x) ** k for x, k in pairs) for a in stakes]

        def log_wealth(risk):
            bets = zip((3, 4, 4, 3, 2, 1, 1, 1, 1), kept, stakes, strict=True)
            return mp.log(mp.fsum(w * x / (1 - a * risk) ** len(losses) for w, x, a in bets) / 20)

        return mp.findroot(lambda r: log_wealth(r) + mp.log(delta), (0, 1), solver="anderson")


@pytest.mark.parametrize(
    ("losses", "delta"),
    [
        (np.zeros(1), 0.05),
        (np.zeros(3), 0.5),
        (np.random.default_rng(0).random(30) ** 3, 0.05),
        (np.resize([0, 0.3, 1], 900), 1e-6),
        # Only with this many rows do the nine stakes all differ.
        (np.resize([0.1, 0.11], 10**4), 0.05),
        (np.full(10**5, 1e-9), 0.05),
    ],
)
def test_a_mixture_is_just_above_the_risk_that_its_wealth_refutes(losses, delta):
    truth = mixture_root(losses, delta)
    assert truth <= mixture_upper(losses, delta) <= truth * (1 + 1e-9)


def test_a_mixture_that_refutes_no_risk_gives_exactly_1():
    assert mixture_upper(np.ones(50), 0.05) == mixture_upper(np.zeros(1), 1e-3) == 1


@pytest.mark.parametrize("factor", [0, 0.5, 1 - 1e-9, 1 + 1e-9, 2, 5.2, 100])
def test_a_mixture_does_not_trust_scipy(factor, monkeypatch):
    losses = np.resize([0.0, 0.25], 100)
    guess = min(1, factor * mixture_upper(losses, 0.05))
    monkeypatch.setattr(_sequential, "brentq", lambda *_, **__: guess)
    found = mixture_upper(losses, 0.05)
    assert found == (pytest.approx(guess) if factor > 1 and guess < 1 else 1)


def test_wide_balls_only_raise_a_mixture(slack):
    losses = np.resize([0.0, 0.25], 10)
    assert mixture_root(losses, 0.05) <= mixture_upper(losses, 0.05)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0.3, 0.9)])
def test_a_mixture_holds_and_would_not_if_each_stake_had_all_of_delta(low, high, monkeypatch):
    def failure_rate(n=25):
        """Exactly, for losses of two values, at the worst chance of the higher."""
        ks = np.arange(n + 1)
        bounds = np.array([mixture_upper(np.where(ks[1:] <= k, high, low), 0.1) for k in ks])
        chances = (bounds - low) / (high - low)
        return binom.cdf(ks, n, chances)[chances < 1].max()

    assert 0.001 < failure_rate() <= 0.1
    # Nine stakes with a whole delta each have nine times the wealth.
    lost = _sequential._nats_lost
    monkeypatch.setattr(_sequential, "_nats_lost", lambda *bet: lost(*bet) - np.log(9))
    assert failure_rate() > 0.1

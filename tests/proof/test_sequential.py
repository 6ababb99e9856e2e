"""The sequential bound: its formula, and its exact failure rate against the worst learner."""

import functools

import mpmath as mp
import numpy as np
import pytest

from pacbayes_jax.proof._sequential import sequential_upper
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

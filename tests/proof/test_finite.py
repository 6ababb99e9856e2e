"""Distributions over a finite list, against mpmath."""

import itertools

import numpy as np
import pytest
from flint import arb

from pacbayes_jax.proof import _finite
from pacbayes_jax.rows import _blocks

from exact import assert_above, mp


def shares(weights):
    return [w / mp.fsum(weights) for w in weights.tolist()]


@pytest.mark.parametrize("power", [{}, {"power": 2}])
def test_a_column_mean_carries_its_whole_budget_across_blocks(power, coarse, monkeypatch):
    monkeypatch.setattr(_blocks, "_BLOCK_ENTRIES", 1)
    monkeypatch.setattr(_blocks, "_HOST_ENTRIES", 1)
    losses = np.random.default_rng(0).normal(size=(90, 3)).astype(np.float32)
    rows = np.arange(20, 90)
    columns = losses[rows].astype(float).T ** power.get("power", 1)
    for ball, column in zip(_finite.column_means(losses, rows, **power), columns, strict=True):
        budget = 2 * (70 + 10) * coarse.U * abs(column).mean() + coarse.UNDERFLOW / 70
        assert float(ball.mid()) == pytest.approx(column.mean(), abs=1e-14)
        assert float(ball.rad()) == pytest.approx(budget, rel=1e-6, abs=0)


def test_a_column_that_cancels_is_enclosed():
    (ball,) = _finite.column_means(np.array([[1e17], [4], [-1e17], [0]]), np.arange(4))
    assert ball.contains(1)


@pytest.mark.parametrize("seed", range(8))
def test_each_statistic_is_just_above_the_exact_one(seed, slack):
    rng = np.random.default_rng(seed)
    weights, prior, risks = rng.random((3, 5))
    weights[:2], prior[0] = 0, 0
    w, p = shares(weights), shares(prior)
    assert_above(_finite.average_upper(weights, risks.tolist()), mp.fdot(w, risks), slack)

    ratios = [a / b for a, b in zip(w[2:], p[2:], strict=True)]
    assert_above(
        _finite.finite_kl_upper(weights, prior), mp.fdot(w[2:], map(mp.log, ratios)), slack
    )
    renyi = mp.log(mp.fdot(w[2:], [ratio**2.5 for ratio in ratios])) / 2.5
    assert_above(_finite.finite_renyi_upper(weights, prior, 3.5), renyi, slack)

    gibbs = [b * mp.exp(-3 * mp.mpf(risk)) for b, risk in zip(p, risks, strict=True)]
    distance = mp.fsum(abs(a - g / sum(gibbs)) for a, g in zip(w, gibbs, strict=True)) / 2
    found = _finite.gibbs_distance_upper(weights, prior, list(map(arb, risks)), 3.0)
    assert_above(found, distance, slack)

    losses = rng.integers(9, size=(5, 8)) / 8
    means, squares = (list(map(arb, (losses**k).mean(axis=1))) for k in (1, 2))
    variance = mp.fdot(w, losses.var(axis=1)) * 8 / 7
    assert_above(_finite.variance_upper(weights, means, squares, 8), variance, slack)


@pytest.mark.parametrize("risk", [arb(0, 1), arb("nan")])
def test_a_distance_that_the_balls_cannot_size_is_1(risk):
    assert _finite.gibbs_distance_upper(np.ones(2), np.ones(2), [risk, arb(0)], 1e3) == 1


def drawn_at(uniform, prior, costs, rate):
    """The index that these random bits give, and how many words of them it took."""
    calls = []

    def bits(call):
        calls.append(call)
        assert calls == list(range(len(calls)))
        assert call < 4
        return int(mp.floor(uniform * 2 ** (64 * call + 64))) % 2**64

    return _finite.draw_exactly(np.array(prior), costs, rate, bits), len(calls)


def test_a_draw_changes_exactly_at_each_edge_however_rare_the_index():
    prior, costs, rate = [0.5, 0.2, 0.3, 0.1], [1, 60, 0, 2], 1.5
    masses = [p * mp.exp(-rate * cost) for p, cost in zip(prior, costs, strict=True)]
    assert masses[1] < 1e-39
    for index, edge in enumerate(itertools.accumulate(masses[:-1])):
        for side in (0, 1):
            uniform = edge / sum(masses) + (2 * side - 1) * mp.mpf(2) ** -170
            assert drawn_at(uniform, prior, costs, rate) == (index + side, 3)
    assert drawn_at(0.1, prior, costs, rate) == (0, 1)


def test_a_draw_takes_an_exact_edge_at_once_and_never_an_index_without_mass():
    for uniform, index in [(0, 1), (0.5 - mp.mpf(2) ** -64, 1), (0.5, 3)]:
        assert drawn_at(uniform, [0.0, 1.0, 0.0, 1.0], [0] * 4, 0.0) == (index, 1)

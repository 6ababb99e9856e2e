"""From draws to upper bounds, against mpmath."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from scipy.special import ndtr

from pacbayes_jax import InputError
from pacbayes_jax.proof import _draws

import reference
from exact import assert_above, from_leaves, mp


def test_a_sum_covers_the_terms_that_it_loses():
    values = np.array([1.0] + [2.0**-53] * 6)
    assert values.sum() == 1
    assert_above(_draws.sum_upper(values), sum(map(Fraction, values)), 1e-14)


def test_a_sum_carries_twice_its_worst_error(coarse):
    assert abs(_draws.sum_upper(np.full((2, 3), 0.5)) - 3 * (1 + 2 * (6 + 2) * coarse.U)) < 1e-14


def test_the_monte_carlo_bound_is_hoeffdings(slack):
    for draws, delta in itertools.product([7, 30, 999, 10**5 + 1], [1e-9, 0.005, 0.3]):
        upper, mean = _draws.monte_carlo_upper([0.1, 2.3, 1.7], draws, delta)
        truth = mp.fsum([0.1, 2.3, 1.7]) / draws
        assert_above(mean, truth, slack)
        assert_above(upper, reference.kl_inv_upper(mean, -mp.log(delta) / draws), slack)
    assert _draws.monte_carlo_upper([3.0000001], 3, 0.05) == (1, 1)


def tail_upper(lead, std, std_error, coarse):
    least = lead - 2 * coarse.U * abs(lead)
    worst = std + np.sign(lead) * (std_error + coarse.UNDERFLOW)
    return ndtr(-least / worst) + coarse.PHI_ERROR + 4 * coarse.U


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_the_last_layer_carries_its_whole_budget(classes, coarse):
    rng = np.random.default_rng(0)
    mean, scores = rng.normal(size=(2, 12, classes))
    std, y = rng.uniform(0.5, 2, mean.shape), np.arange(12) % classes
    for i, found in enumerate(_draws.last_layer_upper(mean, std, scores, y)):
        rivals = np.arange(classes) != y[i]
        if classes == 2:
            lead, spread = mean[i, y[i]] - mean[i, 1 - y[i]], np.linalg.norm(std[i])
            expected = tail_upper(lead, spread, 2 * coarse.EXP_ERROR * spread, coarse)
        else:
            lead, spread = scores[i, y[i]] - mean[i, rivals], std[i, rivals]
            wins = np.prod(1 - tail_upper(lead, spread, 2 * coarse.U * spread, coarse))
            expected = 1 - wins * (1 - 4 * (classes + 1) * coarse.U) + 2 * coarse.U
        assert abs(found - min(1, expected)) < 1e-14


@pytest.mark.parametrize("classes", [2, 3])
def test_without_noise_only_a_clear_win_is_right(classes):
    scores = np.array([[1.0, 1, 0], [1, 0, 0], [1, 0, 0], [0, 1, 0]])[:, :classes]
    y, wrong = np.array([0, 0, 1, 1]), [1, 0, 1, 0]
    assert _draws.is_wrong(scores, y).tolist() == wrong
    for found, truth in zip(
        _draws.last_layer_upper(scores, 0 * scores, scores, y), wrong, strict=True
    ):
        assert truth <= found <= min(1, truth + 1e-12)


def log_ratio_case(seed):
    weights, *leaves = np.random.default_rng(seed).normal(size=(5, 3))
    pair = from_leaves(*leaves[:2]), from_leaves(*leaves[2:])
    terms = [
        sign * term
        for gaussian, sign in zip(pair, (-1, 1), strict=True)
        for w, m, s in zip(weights, gaussian.mean, gaussian.log_std, strict=True)
        for term in (((mp.mpf(w) - m) / mp.exp(s)) ** 2 / 2, mp.mpf(s))
    ]
    return _draws.log_ratio_upper(weights[None], *pair), terms


def test_the_log_ratio_is_just_above_the_exact_one(slack):
    for seed in range(8):
        found, terms = log_ratio_case(seed)
        assert_above(found, sum(terms), slack)


def test_the_log_ratio_carries_its_whole_budget(coarse):
    found, terms = log_ratio_case(0)
    budget = (2 * coarse.EXP_ERROR + 8 * coarse.U) * sum(map(abs, terms)) + coarse.UNDERFLOW
    assert abs(found - sum(terms) - budget) < 1e-11


def test_the_log_ratio_loses_no_small_term():
    weights = np.array([1] + [2.0**-27] * 1000)
    found = _draws.log_ratio_upper(
        weights[None], from_leaves(weights, 0 * weights), from_leaves(0 * weights, 0)
    )
    assert_above(found, (1 + 1000 * mp.mpf(2) ** -54) / 2, 1e-14)


def test_a_share_of_the_grid_is_rounded_down(slack):
    for indices in [[], *([j] for j in range(1, 9)), [3, 7]]:
        truth = 0.05 * mp.fprod(6 / (mp.pi * j) ** 2 for j in indices)
        assert truth * (1 - slack) <= _draws.grid_share(0.05, indices) <= truth


def test_a_stage_of_the_recursion_is_just_above_the_exact_one(slack):
    setting = {"n_val": 5000, "delta": 0.05, "stages": 4}
    for f, gamma in itertools.product(
        [(0.88, 0.05, 0.01), (0.9, 0.2, 0.1), (0.1, 0, 0), (1, 1, 1)], [0, 0.3, 0.5, 0.7, 1]
    ):
        truth = reference.recursive_step(f, 5, gamma=gamma, previous_bound=0.2, **setting)
        found = _draws.stage_upper(f, 5.0, 0.2, gamma, **setting)
        assert_above(found, min(1, max(0, truth)), slack if 0 < truth < 1 else 0)


@pytest.mark.parametrize("side", [1, -1], ids=["posterior", "prior"])
def test_a_log_ratio_refuses_correlations(side):
    pair = from_leaves([0, 0], [0, 0], [[0, 0], [1, 0]]), from_leaves([0, 0], 0)
    with pytest.raises(InputError, match="only for independent weights"):
        _draws.log_ratio_upper(np.zeros((1, 2)), *pair[::side])

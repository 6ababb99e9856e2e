"""The enclosure of a linear score, and the chance that it falls on the wrong side."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from pacbayes_jax import InputError
from pacbayes_jax.proof._leaves import exact_blocks
from pacbayes_jax.proof._scores import Scorer, miss_upper

from exact import from_leaves, mp

D, K = 4, 3


def weights_and_factors(family):
    rng = np.random.default_rng(0)
    means, logs = rng.normal(size=(D, K)), rng.normal(size=(K, D))
    lowers = np.tril(rng.normal(size=(K, D, D)), -1)
    diagonals = np.exp(logs)[:, :, None] * np.eye(D)
    return {
        "one fixed": (means[:, 0], 0 * lowers[:1]),
        "fixed": (means, 0 * lowers),
        "diagonal": (from_leaves(means, logs.T), diagonals),
        "one full": (from_leaves(means[:, 0], logs[0], lowers[0]), (diagonals + lowers)[:1]),
        "shared": (from_leaves(means, logs[0], lowers[0]), (diagonals + lowers)[[0] * K]),
        "full": (from_leaves(means, logs, lowers), diagonals + lowers),
    }[family]


@pytest.mark.parametrize("family", ["one fixed", "fixed", "diagonal", "one full", "shared", "full"])
def test_a_score_carries_its_whole_budget(family, coarse):
    weights, factors = weights_and_factors(family)
    means = (weights if "fixed" in family else weights.mean).reshape(D, -1)
    x = np.random.default_rng(1).normal(size=(5, D))
    scores, epsilon = Scorer(weights)(x), 2 * ((D + 8) * coarse.U + coarse.EXP_ERROR)
    std = np.linalg.norm(x @ factors, axis=2).T
    cancelling = abs(x) @ (np.linalg.norm(factors, axis=2).T + coarse.UNDERFLOW)
    reach = std + cancelling * np.tril(factors, -1).any()
    expected = (
        x @ means,
        epsilon * abs(x) @ abs(means) + coarse.UNDERFLOW,
        std,
        epsilon * reach + coarse.UNDERFLOW,
    )
    for found, part in zip(scores, expected, strict=True):
        assert_allclose(found, part, rtol=1e-12, strict=True)


@pytest.mark.parametrize("weights", [np.ones(1), from_leaves([0], [0])], ids=["mean", "std"])
def test_one_score_whose_square_could_overflow_is_refused(weights):
    assert np.isfinite(Scorer(weights)(np.array([[np.nextafter(2.0**500, 0)]]))).all()
    for value in (2.0**500, -(2.0**500), 1e308, np.nan):
        with pytest.raises(InputError, match="overflows"):
            Scorer(weights)(np.array([[1.0], [value]]))


def test_a_miss_takes_the_worst_std_and_allows_for_the_normal_tail(coarse):
    for margin, std, error in itertools.product([-2, -0.1, 0, 0.1, 2], [0.25, 2], [0, 0.25, 0.5]):
        ends = (max(0, std - error), std + error)
        worst = max(mp.ncdf(-margin / s) if s else margin <= 0 for s in ends)
        found = miss_upper(*np.array([margin, std, error]))
        assert abs(found - min(1, worst + coarse.PHI_ERROR + 4 * coarse.U)) < 1e-14


def test_leaves_are_widened_without_rounding():
    blocks = exact_blocks("prior", from_leaves([0.1, 0.2], [-138, 138]))
    assert (blocks.mean.tolist(), blocks.log_scale.tolist()) == ([[0.1, 0.2]], [[-138, 138]])
    narrow = jax.device_put(jax.tree.map(np.float32, from_leaves([0.1], [0.2])))
    assert exact_blocks("prior", narrow).mean.dtype == np.float64


@pytest.mark.parametrize(
    ("leaves", "message"),
    [
        (([0, np.nan], [0, 0]), "mean holds NaN"),
        (([0, 0], [0, np.nan]), "log_scale holds NaN"),
        (([0, 0], [0, 0], [[0, 0], [np.inf, 0]]), "lower holds NaN"),
        (([0, 0], [0, 138.1]), "standard deviation outside"),
        (([0, 0], [0, -138.1]), "standard deviation outside"),
    ],
)
def test_one_bad_leaf_is_refused(leaves, message):
    with pytest.raises(InputError, match=message):
        exact_blocks("prior", from_leaves(*leaves))

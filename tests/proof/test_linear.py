"""A linear model's loss on each row, and means of such losses."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.special import ndtr

from pacbayes_jax.losses import ZERO_ONE, Loss
from pacbayes_jax.proof._linear import group_means_upper, losses_upper, mean_upper
from pacbayes_jax.rows import _blocks

from exact import assert_above, from_leaves


def test_rows_are_scored_in_their_order_across_blocks(monkeypatch):
    monkeypatch.setattr(_blocks, "_BLOCK_ENTRIES", 1)
    monkeypatch.setattr(_blocks, "_HOST_ENTRIES", 1)
    rng = np.random.default_rng(0)
    X, y, rows = rng.normal(size=(90, 2)), rng.integers(2, size=90), rng.permutation(90)[:70]
    mean = np.array([1.0, -2.0])
    margins = (2 * y - 1) * (X @ mean)
    found = losses_upper(ZERO_ONE, from_leaves(mean, 0), X.__getitem__, y, rows)
    assert found == pytest.approx(ndtr(-margins / np.linalg.norm(X, axis=1))[rows], abs=1e-12)
    fixed = losses_upper(ZERO_ONE, mean, X.__getitem__, y, rows)
    assert fixed.tolist() == (margins <= 0)[rows].tolist()
    assert losses_upper(ZERO_ONE, mean, X.__getitem__, y, rows[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("loss", "weights", "expected"),
    [
        ("absolute", [1.0], [0.5, 0, 1]),
        ("squared", [1.0], [0.25, 0, 1]),
        ("within", [1.0], [0, 0, 1]),
        ("zero-one", [1.0], [1, 1, 0]),
        ("zero-one", [[1.0, 0.0]], [0, 1, 1]),
    ],
)
def test_fixed_weights_get_the_plain_loss_and_a_tie_is_an_error(loss, weights, expected):
    X, y = np.array([[0.5], [0], [3]]), np.array([0.0, 0, 1])
    found = losses_upper(
        Loss(loss, None if loss == "zero-one" else 1),
        np.array(weights),
        X.__getitem__,
        y,
        np.arange(3),
    )
    for value, truth in zip(found, expected, strict=True):
        assert_above(value, truth, 1e-5 if loss in ("absolute", "squared") else 0)


def test_a_mean_is_never_rounded_down(slack):
    rng = np.random.default_rng(0)
    lost = [np.array([1, 2.0**-60, 0, 0]), np.array([1] + [2.0**-54] * 63)]
    for losses in [*lost, *rng.random((20, 7))]:
        assert_above(mean_upper(losses), sum(map(Fraction, losses)) / len(losses), slack)
    assert mean_upper(np.ones(3)) == 1


def test_a_groups_mean_carries_the_rounding_of_its_sum(coarse):
    losses, sizes = np.array([0.25, 0.5, 0.75, 0.125, 1, 1]), np.array([3, 1, 2])
    expected = [0.5 * (1 + 10 * coarse.U), 0.125 * (1 + 6 * coarse.U), 1]
    assert group_means_upper(losses, sizes) == pytest.approx(expected, abs=1e-15)
    assert group_means_upper(losses, None) is losses

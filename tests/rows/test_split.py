import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

import pacbayes_jax as pb


@pytest.mark.parametrize(("n", "fraction", "size"), [(2, 0.5, 1), (10, 0.3, 3), (569, 0.35, 199)])
def test_every_row_lands_on_exactly_one_side(n, fraction, size):
    prior_rows, bound_rows = pb.split(n, prior_fraction=fraction, seed=0)
    assert len(prior_rows) == size
    assert_array_equal(np.sort(np.concatenate([prior_rows, bound_rows])), np.arange(n))


def test_the_seed_alone_decides_the_split():
    first, again, other = (pb.split(100, seed=seed)[0] for seed in (7, 7, 8))
    assert_array_equal(first, again)
    assert set(first) != set(other)


def test_every_subset_is_equally_likely():
    subsets = [sorted(pb.split(5, prior_fraction=0.4, seed=seed)[0]) for seed in range(2000)]
    counts = np.unique(subsets, axis=0, return_counts=True)[1]
    assert len(counts) == 10
    assert chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 0}, "n must be an integer"),
        ({"n": 10.5}, "n must be an integer"),
        ({"n": 1}, "leaves one side empty"),
        ({"prior_fraction": 0.99}, "leaves one side empty"),
        ({"prior_fraction": 0}, "prior_fraction must be"),
        ({"prior_fraction": 30}, "prior_fraction must be"),
        ({"prior_fraction": np.nan}, "prior_fraction must be"),
        ({"seed": None}, "seed must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(pb.InputError, match=message):
        pb.split(**{"n": 10} | arguments)


def test_the_seeds_own_split_never_changes():
    assert [part.tolist() for part in pb.split(6, prior_fraction=0.5, seed=0)] == [
        [3, 2, 5],
        [4, 0, 1],
    ]


def test_a_sorted_table_gets_a_uniform_split():
    rng, y = np.random.default_rng(0), np.arange(5) > 2
    subsets = [sorted(pb.split_rows(rng.random(5), y, prior_fraction=0.4)[0]) for _ in range(1000)]
    counts = np.unique(subsets, axis=0, return_counts=True)[1]
    assert len(counts) == 10
    assert chisquare(counts).pvalue > 1e-3


def test_a_table_has_one_split_whatever_holds_it():
    X, y = np.arange(60).reshape(30, 2), np.array(["a", "b", "c"] * 10)
    first = pb.split_rows(X, y)[0].tolist()
    assert pb.split_rows(pd.DataFrame(X * 1.0), pd.Series(y))[0].tolist() == first
    assert first != pb.split_rows(X, y, seed=1)[0].tolist()
    assert first != pb.split_rows(X, y[::-1])[0].tolist()


@pytest.mark.parametrize(
    ("X", "y"), [(10, [0] * 10), (np.eye(4), [0] * 3), ([[1], [1, 2]], [0, 1])]
)
def test_split_rows_needs_a_table(X, y):
    with pytest.raises(pb.InputError, match="rows"):
        pb.split_rows(X, y)

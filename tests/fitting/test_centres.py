"""A kernel's centres, which are packed where few of their columns are unusual."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import pacbayes_jax as pb
from pacbayes_jax.features import Linear, Radial, Stumps, packed

RNG = np.random.default_rng(0)
FLAGS = np.eye(100)[RNG.integers(100, size=150)]
ROWS = np.column_stack([RNG.normal(size=(150, 2)), FLAGS - FLAGS.mean(axis=0)])


@pytest.mark.parametrize("inner", [Linear.of(ROWS, RNG.random(102)), Stumps.of(ROWS)])
@pytest.mark.parametrize("is_packed", [False, True])
def test_the_kernel_is_the_same_either_way(inner, is_packed):
    centres, packing = packed(ROWS[:120]) if is_packed else (ROWS[:120], None)
    assert centres.shape == (120, 3 if is_packed else 102)
    f = Radial(inner, 0.5, centres, packing=packing)
    assert np.array_equal(f.centre_rows(), ROWS[:120])
    size = len(pickle.dumps(f))
    expected = np.exp(-0.5 * cdist(inner(ROWS), inner(ROWS[:120]), "sqeuclidean"))
    np.testing.assert_allclose(f(ROWS), expected, rtol=1e-12)
    assert len(pickle.dumps(f)) == size


def test_dense_rows_are_left_whole():
    assert packed(ROWS[:, :16])[1] is None


def test_a_model_of_many_categories_is_small(tmp_path):
    codes = RNG.integers(60, size=(400, 3))
    X, y = codes.astype(str), codes[:, 0] < 30
    options = {"schema": pb.Schema(categorical=[0, 1, 2]), "features": "rbf", "splits": 2}
    pb.fit(X, y, **options).save(path := tmp_path / "model")
    assert path.stat().st_size < 8 * 400 * 180 / 8
    assert pb.verify(path, X, y, rebuild=True).certificate.bound < 0.3

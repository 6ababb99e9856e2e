import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

import pacbayes_jax as pb

import exact

RISK = pb.risks.linear_zero_one()
_rng = np.random.default_rng(0)
X, Y = _rng.normal(size=(12, 4)), _rng.integers(2, size=12)
value_and_grad = jax.jit(jax.value_and_grad(RISK))


def draw(family="diagonal"):
    return exact.draw_gaussian(family, np.random.default_rng(1))


def with_entry(array, value):
    changed = array.astype(float)
    changed.flat[3] = value
    return changed


@pytest.mark.parametrize("family", exact.FAMILIES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
def test_the_risk_agrees_with_mpmath(family, dtype, tolerance):
    with jax.enable_x64(dtype == "float64"):
        posterior = draw(family)
        for columns in (X, X * [1e-6, 1, 1e3, 1e8]):
            value = RISK(posterior, columns, Y)
            assert value.dtype == dtype
            assert_allclose(value, float(exact.binary_risk(posterior, columns, Y)), rtol=tolerance)


def test_the_risk_is_how_often_drawn_weights_are_wrong():
    posterior = draw("full")
    weights = jax.jit(jax.vmap(posterior.sample))(jax.random.split(jax.random.key(0), 20_000))
    wrong = (np.asarray(weights) @ X.T > 0) != Y
    assert_allclose(RISK(posterior, X, Y), wrong.mean(), atol=0.005)


def test_a_tiny_risk_keeps_its_relative_accuracy():
    posterior = pb.DiagonalGaussian(np.ones(4), 0.25)
    assert_allclose(RISK(posterior, np.ones((12, 4)), Y | 1), float(exact.mp.ncdf(-8)), rtol=1e-4)


@pytest.mark.parametrize("family", ["diagonal", "full"])
def test_derivatives_match_finite_differences(family, x64):
    point, unravel = ravel_pytree(draw(family))
    direction, step = np.random.default_rng(2).normal(size=point.size), 1e-6

    def risk(point):
        return RISK(unravel(point), X, Y)

    def difference(fn):
        return (fn(point + step * direction) - fn(point - step * direction)) / (2 * step)

    gradient = jax.jit(jax.grad(risk))
    slope = jax.jit(lambda point: jax.jvp(risk, (point,), (direction,))[1])(point)
    assert_allclose([slope, gradient(point) @ direction], difference(risk), rtol=1e-6)
    assert_allclose(jax.jit(jax.hessian(risk))(point) @ direction, difference(gradient), atol=1e-8)


def test_vmap_over_tables_equals_a_loop():
    posterior, tables, labels = draw(), np.stack([X, X**2]), np.stack([Y, 1 - Y])
    batch = jax.vmap(RISK, (None, 0, 0))(posterior, tables, labels)
    assert_allclose(batch, [RISK(posterior, X, Y), RISK(posterior, X**2, 1 - Y)], rtol=1e-6)


@pytest.mark.parametrize("family", ["diagonal", "full"])
def test_a_row_of_zeros_is_an_error_with_no_gradient(family):
    value, gradient = value_and_grad(draw(family), np.zeros_like(X), Y)
    assert value == 1
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(gradient))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "bool"])
def test_integer_columns_and_boolean_labels_are_read_as_numbers(dtype):
    # 255 squared does not fit in a byte.
    pixels = np.random.default_rng(3).integers(256, size=X.shape).astype(dtype)
    assert_allclose(RISK(draw(), pixels, Y == 1), RISK(draw(), pixels.astype(float), Y), rtol=1e-6)


BAD_VALUES = [
    (with_entry(X, np.nan), Y, r"X\[0, 3\] is nan"),
    (with_entry(X, np.inf), Y, r"X\[0, 3\] is inf"),
    (X, 2 * Y - 1, "is -1"),
    (X, Y + 1, "is 2"),
    (X, with_entry(Y, 0.5), r"y\[3\] is 0.5"),
    (X, with_entry(Y, np.nan), r"y\[3\] is nan"),
]


@pytest.mark.parametrize(("features", "labels", "message"), BAD_VALUES)
def test_a_bad_value_raises_or_is_nan_under_jit(features, labels, message):
    with pytest.raises(pb.InputError, match=message):
        RISK(draw(), features, labels)
    assert np.isnan(value_and_grad(draw(), features, labels.astype(float))[0])


@pytest.mark.parametrize("family", ["diagonal", "full"])
def test_nan_in_the_posterior_is_never_a_small_risk(family):
    point, unravel = ravel_pytree(draw(family))
    for index in (0, 4):  # a mean, and a log scale
        assert np.isnan(RISK(unravel(point.at[index].set(jnp.nan)), X, Y))


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (X, Y[:-1], "same number of rows"),
        (X[:0], Y[:0], "at least one"),
        (X, Y[:, None], r"\(12, 1\)"),
        (X[:, 0], Y, r"\(rows, columns\)"),
        (X[:, :3], Y, "3 columns"),
        (X, np.where(Y, "yes", "no"), "real numbers"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(features, labels, message):
    with pytest.raises(pb.InputError, match=message):
        RISK(draw(), features, labels)

"""The three functions with no closed form, on denser and wider grids than the sweep's."""

import itertools
import math

import jax
import numpy as np
import pytest
from scipy.special import betainccinv

from pacbayes_jax import bounds

import reference
from bounds import cases

pytestmark = pytest.mark.usefixtures("x64")


def scattered(dtype):
    """Half ordinary pairs (q, c), and half from the whole range of the dtype."""
    rng, half = np.random.default_rng(0), cases.BATCH // 2
    least, eps = np.log10(np.finfo(dtype).tiny) + 8, np.log10(np.finfo(dtype).eps)
    ends = [10 ** rng.uniform(least, 0, half // 2), 1 - 10 ** rng.uniform(eps, 0, half // 2)]
    c = 10 ** np.r_[rng.uniform(-7, 1.5, half), rng.uniform(least, 3, half)]
    return np.concatenate([rng.random(half), *ends]).astype(dtype), c.astype(dtype)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 3e-5)])
@pytest.mark.parametrize("name", ["kl_inv_upper", "kl_inv_lower", "kl_inv_upper_log1m"])
def test_inverses_keep_their_relative_accuracy(name, dtype, tolerance):
    q, c = scattered(dtype)
    expected = [float(getattr(reference, name)(*pair)) for pair in zip(q, c, strict=True)]
    got = getattr(bounds, name)(q, c)
    assert got.dtype == dtype
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=np.finfo(dtype).tiny)


def test_the_kl_does_not_cancel_near_its_minimum():
    rng = np.random.default_rng(0)
    q = rng.uniform(0.01, 0.5, 200)
    p = q * (1 + rng.choice([-1, 1], 200) * 10 ** rng.uniform(-15, 0, 200))
    expected = [float(reference.binary_kl(*pair)) for pair in zip(q, p, strict=True)]
    np.testing.assert_allclose(cases.call("binary_kl", q=q, p=p), expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["kl_inv_upper", "kl_inv_lower"])
def test_first_and_second_derivatives_of_the_inverses(name):
    points = np.array([*itertools.product([1e-6, 0.1, 0.5, 0.99], [1e-10, 1e-5, 0.05])])
    points = points[(name == "kl_inv_upper") | (points[:, 1] < 100 * points[:, 0])]

    def function(x):
        return getattr(bounds, name)(*x)

    first, second = cases.jit(
        jax.vmap(lambda x: (jax.grad(function)(x), jax.hessian(function)(x)))
    )(points)
    for point, slopes, curvatures in zip(points, first, np.asarray(second), strict=True):
        got = {(1, 0): slopes[0], (0, 1): slopes[1]}
        got |= {(2, 0): curvatures[0, 0], (1, 1): curvatures[0, 1], (0, 2): curvatures[1, 1]}
        for orders, value in got.items():
            expected = reference.mp.diff(getattr(reference, name), point.tolist(), orders, h=1e-20)
            assert float(value) == pytest.approx(float(expected), rel=1e-6), (point, orders)


def test_xi_for_every_small_n_and_below_its_usual_stand_in():
    n = np.r_[1:101, 1000, 10**6, 10**9]
    got = cases.call("xi", n=n)
    np.testing.assert_allclose(got, [float(reference.xi(size)) for size in n], rtol=1e-13)
    assert (got <= 2 * np.sqrt(n)).all()


@pytest.mark.parametrize("delta", [1e-12, 0.05, 0.9])
def test_clopper_pearson_from_1_row_to_1e9(delta):
    pairs = [
        (k, n)
        for n in [1, 2, 7, 100, 10**4, 10**9]
        for k in {0, 1, min(n // 2, 300), max(n - 50, 0), n - 1, n}
    ]
    expected = [float(reference.clopper_pearson_upper(k, n=n, delta=delta)) for k, n in pairs]
    k, n = np.transpose(pairs)
    got = cases.call("clopper_pearson_upper", k=k, n=n, delta=delta)
    np.testing.assert_allclose(got, expected, rtol=1e-11)


def test_clopper_pearson_with_more_errors_than_the_reference_can_sum():
    k, n = np.array([1e6, 1e8, 5e8, 9e8]), 1e9
    got = cases.call("clopper_pearson_upper", k=k, n=n, delta=0.05)
    np.testing.assert_allclose(got, betainccinv(k + 1, n - k, 0.05), rtol=1e-9)


def test_clopper_pearson_has_the_beta_quantiles_slope_in_k():
    row, step = cases.point("clopper_pearson_upper"), 1e-4
    _, gradient = cases.traced("clopper_pearson_upper", [row])
    low, high = (
        betainccinv(k + 1, row["n"] - k, row["delta"]) for k in (row["k"] - step, row["k"] + step)
    )
    assert gradient["k"][0] == pytest.approx((high - low) / (2 * step), rel=1e-6)


def test_the_slope_survives_where_the_inverse_rounds_to_1():
    row = {"q": 0.5, "c": 100.0}
    assert cases.values("kl_inv_upper", [row]) == 1
    value, gradient = cases.traced("kl_inv_upper_log1m", [row])
    assert value[0] == pytest.approx(-200 - 2 * math.log(2))
    assert gradient["c"][0] == pytest.approx(-2)

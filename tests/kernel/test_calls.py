"""The kernel's calls, on every instruction set here, against NumPy in float64."""

import functools

import jax
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pacbayes_jax import kernel
from pacbayes_jax.kernel._library import usable

# Around the widths of the vectors, the panels and the tiles. The last two take several threads.
SHAPES = [(0, 3), (1, 1), (2, 17), (15, 4), (16, 16), (33, 47), (257, 49), (1031, 515), (9001, 67)]
# The number of scores, and of factors.
FAMILIES = [(1, 0), (7, 0), (1, 1), (3, 1), (3, 3)]


def draw(rows, columns, scores=1, factors=0):
    rng = np.random.default_rng(rows)
    spread = rng.uniform(0.5, 2, (scores, columns))
    if factors:
        spread = np.tril(rng.normal(size=(factors, columns, columns)))
    arrays = rng.normal(size=(rows, columns)), rng.normal(size=(scores, columns)), spread
    return [array.astype(np.float32) for array in arrays]


def moments(X, mean, spread):
    X = X.astype(float)
    return mean @ X.T, spread @ (X * X).T if spread.ndim == 2 else ((X @ spread) ** 2).sum(-1)


def pull_back(X, spread, by_mean, by_variance):
    X = X.astype(float)
    if spread.ndim == 2:
        return by_mean @ X, by_variance @ (X * X)
    return by_mean @ X, np.tril(2 * X.T @ (by_variance[:, :, None] * (X @ spread)))


def both_maps(X, mean, spread, slopes):
    return *kernel.moments(X, mean, spread), *kernel.pull_back(X, mean, spread, slopes)


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert_allclose(ours, theirs, rtol=0, atol=5e-6 * np.abs(theirs).max(initial=0))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_two_maps(run, shape, family):
    X, mean, spread = draw(*shape, *family)
    exact = moments(X, mean, spread)
    slopes = tuple(np.cos(moment).astype(np.float32) for moment in exact)
    for path in usable():
        found = run(path, both_maps, X, mean, spread, slopes)
        assert_close(found, (*exact, *pull_back(X, spread, *slopes)))


@pytest.mark.parametrize("dtype", ["int32", "int16", "int8", "uint8", "bool"])
def test_whole_numbers_are_converted_tile_by_tile(run, dtype):
    X, mean, spread = draw(301, 21)
    X = np.round(100 * X).astype(int).astype(dtype)
    for path in usable():
        assert_close(run(path, kernel.moments, X, mean, spread), moments(X, mean, spread))


@pytest.mark.parametrize("factors", [0, 1])
def test_nan_stays_in_its_own_row_and_column(run, factors):
    """A row's last vector overlaps the next row, which must not leak into it."""
    X, mean, spread = draw(100, 5, 1, factors)
    X[41, 0] = np.nan
    ones = np.ones((1, 100), np.float32)
    for path in usable():
        means, variances, by_mean, _ = run(path, both_maps, X, mean, spread, (ones, ones))
        assert np.isnan(means).nonzero()[1].tolist() == [41]
        assert np.isnan(variances).nonzero()[1].tolist() == [41]
        assert np.isnan(by_mean).nonzero()[1].tolist() == [0]


@pytest.mark.parametrize("family", FAMILIES)
def test_no_rows_sum_to_zero(run, family):
    errors = functools.partial(kernel.sum_errors, gradient=True)
    for path in usable():
        found = run(path, errors, *draw(0, 3, *family), np.zeros(0))
        assert [np.any(leaf) for leaf in jax.tree.leaves(found)] == [False] * 3


def test_the_normal_tail_and_density_keep_their_relative_accuracy(run):
    z = np.linspace(-12.5, 12.5, 401, dtype=np.float32)
    one = np.ones((1, 1), np.float32)

    def at(z):
        totals, slopes = kernel.sum_errors(one, z * one, one, one[0], gradient=True)
        return totals[1], -slopes[0][0, 0]

    exact = np.array([[float(f(-float(x))) for x in z] for f in (mp.ncdf, mp.npdf)])
    for path in usable():
        # Rounding z^2 / 2 to float32 costs the second term.
        assert np.all(
            np.abs(np.array(run(path, jax.vmap(at), z)) / exact - 1) < 8e-7 + 4e-8 * z * z
        )


def test_a_cutoff_leaves_out_exactly_the_light_rows(run):
    X, mean, spread = draw(40, 9, 1, 1)
    light = np.arange(40) % 3 > 0
    slopes = (np.where(light, 1e-2, 1) / moments(X, mean, spread)[1]).astype(np.float32)
    pull = functools.partial(kernel.pull_back, cutoff=0.1)
    for path in usable():
        found = run(path, pull, X, mean, spread, (slopes, slopes))
        assert_close(found, pull_back(X, spread, slopes, slopes * ~light))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_skipped_posterior_gives_zeros_and_leaves_the_others_alone(run, family):
    X, mean, spread = draw(70, 19, *family)
    labels, scales = np.arange(70) % 2, np.array([1, 2, 3, 4], np.float32)

    def measure(scale, skip):
        given = X, scale * mean, scale * spread
        found = kernel.moments(*given, skip=skip)
        errors = kernel.sum_errors(*given, labels, gradient=True, skip=skip)
        return jax.tree.leaves((found, errors, kernel.pull_back(*given, found, skip=skip)))

    skip = np.array([True, False, True, False])
    some, every = (run(usable()[-1], jax.vmap(measure), scales, s) for s in (skip, skip & False))
    for ours, theirs in zip(some, every, strict=True):
        assert np.any(theirs[skip])
        assert not np.any(ours[skip])
        assert_array_equal(ours[~skip], theirs[~skip])


def test_threads_never_change_a_bit():
    X, mean, spread = draw(9001, 67)
    errors = jax.jit(functools.partial(kernel.sum_errors, gradient=True))
    results = [jax.tree.leaves(errors(X, mean, spread, X[:, 0] > 0)) for _ in range(30)]
    assert len({b"".join(leaf.tobytes() for leaf in result) for result in results}) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, mean, spread: (X[:, 1:], mean, spread), "mean"),
        (lambda X, mean, spread: (X, mean, spread[:, 1:]), "spread"),
        (lambda X, mean, spread: (X.astype("float16"), mean, spread), "type of X"),
    ],
)
def test_buffers_that_do_not_fit_are_refused_and_never_read(change, message):
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=f"take this {message}"):
        jax.block_until_ready(kernel.moments(*change(*draw(5, 3))))


@pytest.mark.parametrize(
    ("count", "d", "size"), [(1, 1, 1), (1, 7, 0.01), (3, 49, 1), (1, 96, 1), (2, 203, 0.1)]
)
def test_the_natural_step_on_factors(run, count, d, size):
    rng = np.random.default_rng(d)
    factors = np.tril(rng.normal(size=(count, d, d)), -1) / d + np.eye(d)
    factors *= np.geomspace(1e-3, 1e3, d)[:, None]  # as for unscaled columns
    curvature = size * rng.normal(size=(count, d, d))
    curvature += curvature.mT
    slopes, expected_rate = np.linalg.solve(factors.mT, curvature), 1.0
    while np.linalg.eigvalsh(expected_rate * curvature).min() < -0.5:
        expected_rate /= 2
    covariance = factors @ np.linalg.inv(np.eye(d) + expected_rate * curvature) @ factors.mT
    scale = np.linalg.norm(factors, axis=2, keepdims=True)
    step = jax.vmap(kernel.step_factors, (None, None, 0))
    for path in usable():
        moved, rates = run(path, step, factors, slopes, np.array([1.0, 0.0]))
        assert rates.tolist() == [expected_rate, 0]
        assert_allclose(moved[0] / scale, np.linalg.cholesky(covariance) / scale, atol=2e-6)
        assert_array_equal(moved[1], factors.astype(np.float32))


def test_a_natural_step_along_nan_stays_where_it_is(run):
    factors = np.eye(3, dtype=np.float32)[None]
    for path in usable():
        moved, rate = run(path, kernel.step_factors, factors, np.nan * factors, np.float32(1))
        assert (moved.tolist(), rate) == (factors.tolist(), 0)

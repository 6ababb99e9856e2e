import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pacbayes_jax as pb

import exact

FACTOR = np.array([[1.0, 0, 0], [0.8, 0.5, 0], [-0.3, 0.4, 2]])
TREE = {"b": np.array(0.5), "w": np.array([[1.0, -2.0]])}
CLASSES = np.arange(6.0).reshape(3, 2)
ZEROS = np.zeros(3)


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def per_class(*factors):
    """The covariance of a (3, 2) mean, read in row-major order."""
    return sum(np.kron(f @ f.T, np.diag(e)) for f, e in zip(factors, np.eye(2), strict=True))


MOMENTS = {
    "isotropic tree": (pb.IsotropicGaussian, TREE, 2.0, 4 * np.eye(3)),
    "diagonal tree": (pb.DiagonalGaussian, TREE, {"b": 2.0, "w": 0.5}, np.diag([4, 0.25, 0.25])),
    "full tree": (pb.FullGaussian, TREE, FACTOR, FACTOR @ FACTOR.T),
    "diagonal classes": (pb.DiagonalGaussian, CLASSES, [1.0, 2.0], np.diag([1, 4] * 3)),
    "shared factor": (pb.FullGaussian, CLASSES, FACTOR, per_class(FACTOR, FACTOR)),
    "factor per class": (
        pb.FullGaussian,
        CLASSES,
        np.stack([FACTOR, np.eye(3)]),
        per_class(FACTOR, np.eye(3)),
    ),
}


@pytest.mark.parametrize("case", MOMENTS)
def test_draws_have_the_stated_moments(case):
    family, mean, scale, covariance = MOMENTS[case]
    gaussian, count = family(mean, scale), 40_000
    draw = jax.jit(lambda g, key: (jax.vmap(g.sample)(jax.random.split(key, count)), g.std))
    draws, std = draw(gaussian, jax.random.key(0))
    assert jax.tree.map(lambda leaf: leaf.shape[1:], draws) == jax.tree.map(np.shape, mean)
    rows = np.hstack([np.reshape(leaf, (count, -1)) for leaf in jax.tree.leaves(draws)])
    assert_allclose(rows.mean(axis=0), flat(mean), atol=0.05)
    assert_allclose(np.cov(rows.T), covariance, atol=0.12)
    assert_allclose(flat(std) ** 2 / np.diag(covariance), 1, rtol=1e-6)


@pytest.mark.parametrize("factor", [FACTOR, np.stack([FACTOR, 2 * FACTOR])], ids=["one", "two"])
def test_the_factor_reads_back_in_its_own_shape(factor):
    assert_allclose(
        pb.FullGaussian(CLASSES, factor).scale_tril, factor.astype("f"), 1e-6, strict=True
    )


@pytest.mark.parametrize("family", exact.FAMILIES)
def test_any_gradient_step_leaves_a_valid_gaussian_of_the_same_family(family):
    rng = np.random.default_rng(0)
    start = exact.draw_gaussian(family, rng, 3)
    moved = jax.tree.map(lambda leaf: leaf - 3 - rng.normal(size=leaf.shape), start)
    assert type(moved) is type(start)
    assert np.shape(moved.std) == np.shape(start.std)
    assert np.all(moved.std > 0)
    if family == "full":
        assert not np.triu(moved.scale_tril, 1).any()
        assert np.all(np.diag(moved.scale_tril) > 0)
    assert_allclose(jax.jit(pb.kl)(moved, start), float(exact.kl(moved, start)), rtol=1e-5)


@pytest.mark.parametrize("family", exact.FAMILIES)
def test_unflattening_keeps_the_leaves_bit_for_bit(family):
    gaussian = exact.draw_gaussian(family, np.random.default_rng(0), 3)
    leaves, structure = jax.tree.flatten(gaussian)
    assert_array_equal(flat(jax.tree.unflatten(structure, leaves)), flat(gaussian))


@pytest.mark.parametrize("mean", [ZEROS, TREE, CLASSES], ids=["vector", "tree", "classes"])
def test_from_diagonal_is_the_same_distribution(mean):
    diagonal = pb.DiagonalGaussian(mean, jax.tree.map(lambda leaf: 1 + np.abs(leaf), mean))
    full = jax.jit(pb.FullGaussian.from_diagonal)(diagonal)
    assert isinstance(full, pb.FullGaussian)
    assert jax.jit(pb.kl)(full, diagonal) == 0


def test_a_gaussian_can_be_built_under_vmap_but_not_used_as_a_batch():
    batch = jax.vmap(lambda std: pb.IsotropicGaussian(ZEROS, std))(jnp.array([1.0, 2.0]))
    assert_allclose(batch.std, [1, 2], rtol=1e-6)
    with pytest.raises(pb.InputError, match="batch"):
        pb.kl(batch, batch)


def test_leaves_take_the_dtype_of_the_mean(x64):
    for dtype, expected in [("float32", "float32"), ("float64", "float64"), ("int64", "float64")]:
        gaussian = pb.FullGaussian(np.zeros(3, dtype), FACTOR)
        assert {leaf.dtype.name for leaf in jax.tree.leaves(gaussian)} == {expected}


@pytest.mark.parametrize(
    ("family", "mean", "scale", "message"),
    [
        (pb.DiagonalGaussian, ZEROS, 0.0, "std must be positive"),
        (pb.DiagonalGaussian, ZEROS, [1, -1, 1], "std must be positive, got -1"),
        (pb.DiagonalGaussian, ZEROS, np.inf, "std is inf"),
        (pb.DiagonalGaussian, ZEROS, 1e-50, "too small for float32"),
        (pb.DiagonalGaussian, ZEROS, 1e50, "too large for float32"),
        (pb.DiagonalGaussian, ZEROS + 1e50, 1.0, "too large for float32"),
        (pb.DiagonalGaussian, ZEROS, np.ones(2), "does not broadcast"),
        (pb.DiagonalGaussian, TREE, {"w": 1.0}, "does not broadcast"),
        (pb.DiagonalGaussian, np.array([0, np.nan]), 1.0, r"mean\[1\] is nan"),
        (pb.DiagonalGaussian, np.array([1j]), 1.0, "real numbers"),
        (pb.DiagonalGaussian, "zeros", 1.0, "real numbers"),
        (pb.DiagonalGaussian, {}, 1.0, "mean is empty"),
        (pb.IsotropicGaussian, np.zeros(0), 1.0, "mean is empty"),
        (pb.IsotropicGaussian, ZEROS, np.ones(3), "one number"),
        (pb.FullGaussian, ZEROS, FACTOR @ FACTOR.T, "above its diagonal"),
        (pb.FullGaussian, ZEROS, -FACTOR, "must be positive"),
        (pb.FullGaussian, ZEROS, np.eye(2), r"shape \(3, 3\)"),
        (pb.FullGaussian, CLASSES, np.stack([FACTOR] * 3), r"\(2, 3, 3\)"),
    ],
)
def test_bad_arguments_are_named(family, mean, scale, message):
    with pytest.raises(pb.InputError, match=message):
        family(mean, scale)


def test_from_diagonal_refuses_a_full_gaussian():
    with pytest.raises(pb.InputError, match="got FullGaussian"):
        pb.FullGaussian.from_diagonal(pb.FullGaussian(ZEROS, FACTOR))

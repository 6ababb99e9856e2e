"""A table that needs several blocks gives what the formula gives on all its rows at once."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import ndtr
from numpy.testing import assert_allclose

import pacbayes_jax as pb
from pacbayes_jax.rows._blocks import block_rows, host_blocks

pytestmark = pytest.mark.usefixtures("x64")

# The number of rows is prime, so however they are cut, the last block overlaps its neighbour.
ROWS, COLUMNS = 1009, 2000
RISK = pb.risks.linear_zero_one()


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(ROWS, COLUMNS)), rng.integers(2, size=ROWS)
    return rng.normal(size=COLUMNS), rng.uniform(0.5, 2, size=COLUMNS), X, y


def blocked(mean, std, X, y):
    return RISK(pb.DiagonalGaussian(mean, std), X, y)


def whole(mean, std, X, y):
    return ndtr(-(2 * y - 1) * (X @ mean) / jnp.sqrt(X**2 @ std**2)).mean()


def curvature(risk):
    def along_std(mean, std, X, y):
        return jax.jvp(lambda mean: jax.grad(risk)(mean, std, X, y), (mean,), (std,))[1]

    return along_std


TRANSFORMS = {
    "value": lambda risk: risk,
    "gradient": lambda risk: jax.value_and_grad(risk, argnums=(0, 1)),
    "gradient in X": lambda risk: jax.grad(risk, argnums=(0, 2)),
    "curvature": curvature,
    "vmap of grad": lambda risk: (
        lambda m, s, X, y: jax.vmap(jax.grad(risk), (0, None, None, None))(
            jnp.stack([m, s]), s, X, y
        )
    ),
}


def test_this_table_needs_several_blocks():
    assert ROWS / block_rows("cpu", 1, COLUMNS, row_bytes=1) > 2


def test_the_proof_visits_each_row_once_across_its_blocks():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5003, 400)), rng.integers(2, size=5003)
    assert len(list(host_blocks(np.arange(len(X)), X.shape[1]))) >= 3
    posterior = pb.IsotropicGaussian(rng.normal(size=400), 1.0)
    certificate = pb.certify(RISK, posterior, posterior, X, y, prior_data="none")
    assert certificate.empirical_risk == pytest.approx(float(RISK(posterior, X, y)), abs=1e-9)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_blocks_change_nothing(name, table):
    found, expected = (jax.jit(TRANSFORMS[name](risk))(*table) for risk in (blocked, whole))
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-16)


def test_the_gradient_stores_nothing_as_large_as_the_table(table):
    compiled = jax.jit(jax.grad(blocked, argnums=(0, 1))).lower(
        *table[:2],
        jax.ShapeDtypeStruct((50 * ROWS, COLUMNS), float),
        jax.ShapeDtypeStruct((50 * ROWS,), int),
    )
    assert compiled.compile().memory_analysis().temp_size_in_bytes < 5 * table[2].nbytes


def test_the_proof_scores_the_same_rows(table):
    mean, std, X, y = table
    posterior = pb.DiagonalGaussian(mean, std)
    certificate = pb.certify(RISK, posterior, posterior, X, y, prior_data="none")
    assert_allclose(certificate.empirical_risk, jax.jit(whole)(*table), rtol=1e-9)

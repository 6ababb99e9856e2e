"""Training on a theorem lowers that theorem's certificate on a real table."""

import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import pacbayes_jax as pb
from pacbayes_jax.bounds._theorems import THEOREMS

import exact

RISK = pb.risks.linear_zero_one()
# Adam follows the theorem's own gradient, and compiles in a third of the default's time.
ADAM = optax.adam(optax.cosine_decay_schedule(0.03, 150))


@pytest.fixture(scope="module")
def learned(table):
    """A scaling and a weak prior, both from the prior's rows alone."""
    X, y = table
    prior_rows, bound_rows = pb.split(len(X), prior_fraction=0.2, seed=0)
    X = (X[:, :-1] - X[prior_rows, :-1].mean(0)) / X[prior_rows, :-1].std(0)
    direction = (2 * y[prior_rows] - 1) @ X[prior_rows]
    prior = pb.DiagonalGaussian(direction / np.linalg.norm(direction), 1.0)
    return prior, X[bound_rows], y[bound_rows]


@pytest.mark.parametrize("theorem", THEOREMS)
def test_training_lowers_the_certificate(theorem, learned):
    prior, X, y = learned
    options = {"theorem": theorem, **exact.parameters(theorem, len(X))}
    objective = pb.objective(RISK, prior, n=len(X), **options)
    posterior, history = pb.train(objective, prior, X, y, optimizer=ADAM, steps=150)
    before, after = (
        pb.certify(RISK, each, prior, X, y, prior_data="disjoint", **options).bound
        for each in (prior, posterior)
    )
    assert after < before - 0.02 < 0.5
    assert_allclose(np.asarray(history.objective)[[0, -1]], [before, after], rtol=1e-4)

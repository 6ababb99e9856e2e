"""The compact form against the BFGS update of a dense matrix."""

import jax
import numpy as np
from numpy.testing import assert_allclose

from pacbayes_jax.training import _lbfgs


def test_the_direction_is_that_of_the_latest_good_pairs(x64):
    rng, d = np.random.default_rng(0), 30
    root, metric, gradient = rng.normal(size=(d, d)), rng.uniform(1, 2, d), rng.normal(size=d)
    remember, direction = jax.jit(_lbfgs.remember), jax.jit(_lbfgs.direction)
    pairs, kept = _lbfgs.no_pairs(gradient), []
    assert_allclose(direction(pairs, gradient, metric), metric * gradient)
    for i in range(70):
        move = rng.normal(size=d)
        change = root @ root.T @ move + rng.normal(size=d)
        wanted, convex = i % 7 != 3, i % 5 != 4
        change *= np.nan if not wanted else 1 if convex else -1
        pairs = remember(pairs, move, change, wanted)
        kept = kept[-20:] + [(move, change)] * (wanted and convex)

        s, y = kept[-1]
        inverse = np.diag(metric) * (s @ y) / (y @ (metric * y))
        for s, y in kept:
            turn = np.eye(d) - np.outer(s, y) / (s @ y)
            inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ y)
        assert_allclose(direction(pairs, gradient, metric), inverse @ gradient, rtol=1e-8)

"""Rows in a file give what the same rows in memory do."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import pacbayes_jax as pb
from pacbayes_jax.training import _streaming

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 4)).astype(np.float32)
Y = (X[:, 0] + 0.5 * RNG.normal(size=500) > 0).astype(int)
RISK, PRIOR = pb.risks.linear_zero_one(), pb.DiagonalGaussian(jnp.zeros(4), 1.0)
OBJECTIVE = pb.objective(RISK, PRIOR, n=500, lam=200.0)


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(_streaming, "_PIECE_ENTRIES", 4 * 150)  # the last piece is shorter
    np.save(tmp_path / "X.npy", X)
    return np.load(tmp_path / "X.npy", mmap_mode="r")


@pytest.mark.parametrize(
    ("start", "options"),
    [
        (PRIOR, {}),
        (pb.FullGaussian.from_diagonal(PRIOR), {}),
        (PRIOR, {"optimizer": optax.adam(0.1), "steps": 20}),
        (PRIOR, {"batch_size": 50, "steps": 20, "key": jax.random.key(0)}),
    ],
    ids=["l-bfgs", "natural", "adam", "minibatch"],
)
def test_training_and_the_certificate_match(mapped, monkeypatch, start, options):
    sizes, measured = set(), _streaming._measured
    monkeypatch.setattr(_streaming, "_measured", lambda *a: sizes.add(len(a[-1].X)) or measured(*a))
    (ours, history), (theirs, expected) = (
        pb.train(OBJECTIVE, start, rows, Y, **options) for rows in (mapped, X)
    )
    assert 0 < max(sizes) <= 150
    np.testing.assert_allclose(history.objective[:8], expected.objective[:8], rtol=1e-4)
    assert history.objective.shape == expected.objective.shape
    streamed, same, other = (
        pb.certify(RISK, posterior, PRIOR, rows, Y, prior_data="none")
        for posterior, rows in ((ours, mapped), (ours, X), (theirs, X))
    )
    assert streamed == same
    assert streamed.bound == pytest.approx(other.bound, rel=1e-3)


def test_a_line_search_is_refused(mapped):
    with pytest.raises(pb.InputError, match="line search"):
        pb.train(OBJECTIVE, PRIOR, mapped, Y, optimizer=optax.lbfgs())

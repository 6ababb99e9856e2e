"""A family that the package has never heard of needs only its own class and a twin."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flint import arb

import pacbayes_jax as pb
from pacbayes_jax.proof import _twins
from pacbayes_jax.proof._divergences import kl_upper
from pacbayes_jax.proof._margins import draw, widening_upper


class RankOneWeights(NamedTuple):
    mean: jax.Array
    std: jax.Array
    u: jax.Array
    numbers_per_row = 16

    def moments(self, X):
        scaled = X * self.std[None]
        variance = (scaled**2).sum(axis=1) - (scaled @ self.u) ** 2 / (1 + self.u @ self.u)
        return self.mean @ X.T, variance[None]


def shrunk(noise, u):
    """(I + u u')^(-1/2) times the noise."""
    root = (1 + u @ u) ** 0.5
    return noise - (noise @ u)[:, None] * u[None] / (root * (root + 1))


@dataclasses.dataclass(frozen=True, init=False, eq=False)
class RankOne(pb.Gaussian):
    """Its precision is D^-1 (I + u u') D^-1, with D = exp(log_scale). It has no d x d matrix."""

    log_scale: jax.Array
    u: jax.Array
    _NAME = "rank-one"

    @property
    def std(self):
        return jnp.exp(self.log_scale) * jnp.sqrt(1 - self.u**2 / (1 + self.u @ self.u))

    def _at(self, noise):
        return self.mean[None] + jnp.exp(self.log_scale)[None] * shrunk(noise, self.u)

    def _kl(self, prior):
        squares = (self.std**2 + (self.mean - prior.mean) ** 2) / prior.std**2
        log_ratios = prior.log_std - self.log_scale
        return jnp.sum((squares - 1) / 2 + log_ratios) + jnp.log1p(self.u @ self.u) / 2

    def _score_weights(self):
        return RankOneWeights(self.mean[None], jnp.exp(self.log_scale), self.u)

    def _variances(self):
        return np.asarray(self.std, float)[None] ** 2

    def _inverse_fisher(self):
        return self._of(self.std**2, jnp.full_like(self.u, 0.5), jnp.ones_like(self.u))

    @classmethod
    def _starting_at(cls, gaussian):
        ones = jnp.ones_like(gaussian.mean)
        return cls._of(gaussian.mean, gaussian.log_std * ones, ones / 100)

    @classmethod
    def _approximating(cls, mean, factor, root_precisions):
        return cls._starting_at(pb.DiagonalGaussian(mean, 1 / root_precisions))


class RankOneTwin:
    """Its allowances for rounding are generous, and not derived."""

    def __init__(self, name, gaussian):
        mean, logs, self.u = (np.asarray(leaf, float) for leaf in jax.tree.leaves(gaussian))
        self.mean, self.scale, self.size = mean[None], np.exp(logs), 1 + self.u @ self.u
        self.log_scale = logs[None] + np.log1p(-(self.u**2) / self.size) / 2

    def score_stds(self, x):
        std = np.linalg.norm(shrunk(x * self.scale, self.u), axis=1, keepdims=True)
        return std, 1e-12 * np.abs(x) @ self.scale[:, None]

    def squares(self, prior):
        squares = np.exp(2 * self.log_scale) + (self.mean - prior.mean) ** 2
        return arb(np.sum(squares * np.exp(-2 * prior.log_scale)), 1e-10)

    def log_det_ratio(self, prior):
        return arb(np.sum(prior.log_scale - np.log(self.scale)) + np.log(self.size) / 2, 1e-10)

    def widest(self):
        return arb(self.scale.max(), 1e-10)

    def times(self, noise):
        return self.scale * shrunk(noise, self.u), self.scale * np.abs(noise).sum()


RISK, PRIOR = pb.risks.linear_zero_one(), pb.DiagonalGaussian(np.zeros(4), 1.0)
RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=300)
# Noise that all the columns share, which only a posterior with correlations can narrow cheaply.
X = RNG.normal(size=(300, 4)) + 8 * RNG.normal(size=(300, 1)) + np.outer(2 * Y - 1, [2, -2, 0, 0])


def certify(posterior, prior=PRIOR):
    return pb.certify(RISK, posterior, prior, X, Y, prior_data="none")


def test_a_new_family_is_trained_and_certified(monkeypatch):
    objective = pb.objective(RISK, PRIOR, n=len(Y))
    posterior, history = pb.train(objective, RankOne._starting_at(PRIOR), X, Y)
    with pytest.raises(pb.InputError, match="posterior is a RankOne, for which no proof is known"):
        certify(posterior)

    monkeypatch.setitem(_twins.TWINS, RankOne, RankOneTwin)
    certificate = certify(posterior)
    assert certificate.bound == pytest.approx(float(history.objective[-1]), abs=1e-4)
    assert certificate.bound < 0.15
    mean, log_scale, u = (np.asarray(leaf, float) for leaf in jax.tree.leaves(posterior))
    assert u @ u > 10
    root = shrunk(np.eye(4), u) * np.exp(log_scale)
    factor = np.linalg.cholesky(root.T @ root)
    full = pb.FullGaussian._of(mean, np.log(np.diag(factor)), factor)
    assert certificate.bound == pytest.approx(certify(full).bound, abs=1e-9)

    assert widening_upper(posterior, PRIOR) >= np.linalg.norm(factor, 2)
    weights, log_ratio = draw(posterior, PRIOR, seed=0)
    noise = np.linalg.solve(factor, weights - mean)
    exact = (weights @ weights - noise @ noise) / 2 - np.log(np.diag(factor)).sum()
    assert exact <= log_ratio <= exact + 1e-8
    with pytest.raises(pb.InputError, match="RankOne has no triangular factor"):
        kl_upper(PRIOR, posterior)

"""The full-batch defaults: propose a step, keep it only if the objective falls, else shorten it.

Every step costs exactly one pass over the rows, so a batch of searches under vmap never waits
inside a line search. A guided search follows the risk's convex guide first, which steers it past
most local minima. Either way it reports the best posterior that it has measured.
"""

import abc
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from pacbayes_jax.gaussians import FullGaussian, Gaussian
from pacbayes_jax.training import _geometry
from pacbayes_jax.training._problem import History, Point, Problem, Progress

# A fall smaller than this share of the objective is no progress: on the guide, then on the risk.
_ROUGH, _FINE = 1e-3, 3e-5
_VACUOUS = 0.999
_LEAST_NATS = 0.01  # the same threshold for a vacuous bound, along its tangent
_FIRST_STEP = 3.0  # in standard deviations
_CURVATURE_PAIRS = 20


class _Memory(NamedTuple):
    current: Point  # its value is NaN at the start of a phase
    trial: Gaussian
    rate: Array
    curvature: Any
    relaxed: Array
    goal: Array  # the value that would count as progress
    idle: Array  # steps since the last progress
    best: History  # of the posterior that the user sees


@dataclass(frozen=True)
class _Descent(abc.ABC):
    patience: ClassVar[int]  # steps without progress that end the search
    guided: ClassVar[bool]  # whether it follows the risk's guide before the risk

    def init(self, problem: Problem, start: Gaussian) -> _Memory:
        # The first step measures the start, so the pass over the rows is compiled only once.
        shapes = jax.eval_shape(problem.measure, start, None)
        current, best = optax.tree.full_like(shapes, jnp.nan)
        rate = jnp.ones_like(ravel_pytree(start)[0], shape=())
        curvature = self._blank_curvature(start)
        relaxed, idle = jnp.bool_(self.guided), jnp.int32(0)
        return _Memory(current, start, rate, curvature, relaxed, current.value, idle, best)

    def probe(self, posterior: Gaussian, memory: _Memory) -> tuple[Gaussian, Array]:
        return memory.trial, memory.relaxed

    def step(self, problem: Problem, posterior: Gaussian, memory: _Memory) -> Progress:
        old = memory.current
        new, measured = problem.measure(*self.probe(posterior, memory))
        record = jnp.isnan(memory.best.objective) | (measured.objective <= memory.best.objective)
        posterior, best = optax.tree.where(
            record, (new.posterior, measured), (posterior, memory.best)
        )

        first = jnp.isnan(old.value)
        # A vacuous bound may be flat, or infinite. Only its tangent shows which way is down.
        saturated = jnp.minimum(new.value, old.value) >= _VACUOUS
        saturated &= jnp.isinf(new.value) == jnp.isinf(old.value)
        tangent = old.lam * (new.guide - old.guide) + new.divergence - old.divergence
        fell = jnp.where(saturated, tangent < 0, new.value < old.value)
        keep = first | (fell & jnp.isfinite(optax.tree.sum(new.gradient)))
        current = optax.tree.where(keep, new, old)
        curvature = self._learn(memory.curvature, old, new, keep & ~first)
        rate = jnp.where(keep, jnp.minimum(memory.rate * 2, 1), memory.rate / 4)
        trial, rate = self._propose(current, curvature, rate, first)

        progressed = first | (current.value < memory.goal)
        progressed |= keep & saturated & (tangent < -_LEAST_NATS)
        goal = current.value - jnp.where(memory.relaxed, _ROUGH, _FINE) * jnp.abs(current.value)
        goal = jnp.where(progressed, jnp.nan_to_num(goal, nan=jnp.inf), memory.goal)
        idle = jnp.where(progressed, 0, memory.idle + 1)
        # Once the guide has done its work, start again on the risk from the best posterior.
        switch = memory.relaxed & (idle >= self.patience // 2)
        memory = _Memory(
            current._replace(value=jnp.where(switch, jnp.nan, current.value)),
            optax.tree.where(switch, posterior, trial),
            jnp.where(switch, 1, rate),
            curvature,
            memory.relaxed & ~switch,
            goal,
            idle,
            best,
        )
        return Progress(posterior, memory, best, idle >= self.patience)

    def _blank_curvature(self, start: Gaussian) -> Any:
        return None

    def _learn(self, curvature: Any, old: Point, new: Point, kept: Array) -> Any:
        return curvature

    @abc.abstractmethod
    def _propose(
        self, point: Point, curvature: Any, rate: Array, first: Array
    ) -> tuple[Gaussian, Array]: ...


class NaturalGradient(_Descent):
    """For a full covariance. A rate of 1 is Newton's step on the mean and the precision."""

    patience = 16  # four refusals in a row take eight more steps to undo
    # The guide is no Gaussian average, so its gradient in the covariance is not its curvature in
    # the mean. Steps on it are far from Newton's, and ten times as many are needed.
    guided = False

    def _propose(
        self, point: Point, curvature: Any, rate: Array, first: Array
    ) -> tuple[Gaussian, Array]:
        assert isinstance(point.posterior, FullGaussian)
        assert isinstance(point.gradient, FullGaussian)
        by_mean, by_covariance = _geometry.whitened_gradient(point.posterior, point.gradient)
        rate = jnp.where(first, jnp.minimum(rate, _FIRST_STEP / jnp.linalg.norm(by_mean)), rate)
        return _geometry.natural_step(point.posterior, by_mean, by_covariance, rate)


class _Pairs(NamedTuple):
    """The latest moves and the changes of gradient that they caused, newest first."""

    moves: Array
    changes: Array


class QuasiNewton(_Descent):
    """For independent weights: L-BFGS that starts each recursion from the Fisher metric.

    optax's L-BFGS can start only from a multiple of the identity, and stalls on unscaled columns.
    """

    patience = 30
    guided = True

    def _blank_curvature(self, start: Gaussian) -> _Pairs:
        flat = ravel_pytree(start)[0]
        zeros = jnp.zeros((_CURVATURE_PAIRS, flat.size), flat.dtype)
        return _Pairs(zeros, zeros)

    def _learn(self, curvature: _Pairs, old: Point, new: Point, kept: Array) -> _Pairs:
        move = ravel_pytree(new.posterior)[0] - ravel_pytree(old.posterior)[0]
        change = ravel_pytree(new.gradient)[0] - ravel_pytree(old.gradient)[0]
        pushed = jax.tree.map(
            lambda past, latest: jnp.concatenate([latest[None], past[:-1]]),
            curvature,
            _Pairs(move, change),
        )
        return optax.tree.where(kept & (move @ change > 0), pushed, curvature)

    def _propose(
        self, point: Point, curvature: _Pairs, rate: Array, first: Array
    ) -> tuple[Gaussian, Array]:
        flat, unravel = ravel_pytree(point.posterior)
        metric = ravel_pytree(_geometry.inverse_fisher(point.posterior))[0]
        products = jnp.sum(curvature.moves * curvature.changes, axis=1)
        weights = jnp.where(products > 0, 1 / products, 0)

        def strip(vector: Array, pair: tuple[Array, ...]) -> tuple[Array, Array]:
            move, change, weight = pair
            share = weight * (move @ vector)
            return vector - share * change, share

        def restore(vector: Array, pair: tuple[Array, ...]) -> tuple[Array, None]:
            move, change, weight, share = pair
            return vector + (share - weight * (change @ vector)) * move, None

        gradient = ravel_pytree(point.gradient)[0]
        vector, shares = jax.lax.scan(strip, gradient, (*curvature, weights))
        newest = curvature.changes[0]
        scale = jnp.where(products[0] > 0, products[0] / (newest @ (metric * newest)), 1)
        direction, _ = jax.lax.scan(
            restore, scale * metric * vector, (*curvature, weights, shares), reverse=True
        )
        length = jnp.sqrt(direction @ (direction / metric))
        rate = jnp.where(first, jnp.minimum(rate, _FIRST_STEP / length), rate)
        return unravel(flat - rate * direction), rate


def default_method(start: Gaussian) -> _Descent:
    return NaturalGradient() if isinstance(start, FullGaussian) else QuasiNewton()

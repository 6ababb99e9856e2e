"""Optimisers that take every step: a user's optax transformation, and the minibatch defaults."""

import abc
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from pacbayes_jax import gaussians
from pacbayes_jax._checks import InputError
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.risks._risk import at_most_one
from pacbayes_jax.training._problem import History, Point, Problem, Progress, Summary

_CONVEX_SHARE = 0.3  # of the steps
_RATE = 0.2
_MOMENTUM = 0.9
_ADAM = optax.scale_by_adam(b1=_MOMENTUM, b2=0.99)


@dataclass(frozen=True)
class Optax:
    """Any optax transformation, line searches included, on the posterior's leaves."""

    optimizer: optax.GradientTransformation

    def init(self, problem: Problem, start: Gaussian) -> optax.OptState:
        return self.optimizer.init(start)

    def probe(self, posterior: Gaussian, memory: optax.OptState) -> tuple[Gaussian, None]:
        return posterior, None

    def step(self, problem: Problem, posterior: Gaussian, memory: optax.OptState) -> Progress:
        objective, rows = problem.objective, problem.rows

        def value_and_risk(posterior: Gaussian) -> tuple[Array, Array]:
            surrogate, risk = map(at_most_one, rows.means(objective.risk, posterior, None))
            return objective._combine(surrogate, objective._divergence(posterior)), risk

        def elsewhere(posterior: Gaussian) -> Array:
            if isinstance(rows, Summary):
                raise InputError(
                    "A line search needs the rows on the device, and these are streamed or on "
                    "several hosts. Use the default optimizer, or one such as optax.adam."
                )
            return value_and_risk(posterior)[0]

        (value, risk), gradient = jax.value_and_grad(value_and_risk, has_aux=True)(posterior)
        updates, memory = optax.with_extra_args_support(self.optimizer).update(
            gradient,
            memory,
            posterior,
            value=value,
            grad=gradient,
            value_fn=elsewhere,
        )
        measured = History(value, risk, gaussians.kl(posterior, objective.prior))
        return Progress(optax.apply_updates(posterior, updates), memory, measured, jnp.bool_(False))


@dataclass(frozen=True)
class _Minibatch(abc.ABC):
    """Follows the surrogate and then the risk, at a rate that decays to 0 over `steps`."""

    steps: int
    pace: float = 1.0

    def init(self, problem: Problem, start: Gaussian) -> tuple[Array, Any]:
        return jnp.int32(0), self._blank(start)

    def probe(self, posterior: Gaussian, memory: tuple[Array, Any]) -> tuple[Gaussian, Array]:
        return posterior, memory[0] < self.steps * _CONVEX_SHARE

    def step(self, problem: Problem, posterior: Gaussian, memory: tuple[Array, Any]) -> Progress:
        count, averages = memory
        point, measured = problem.measure(*self.probe(posterior, memory))
        decay = jnp.asarray(optax.cosine_decay_schedule(1.0, self.steps)(count), point.lam.dtype)
        moved, averages = self._move(point, averages, self.pace * decay)
        moved = optax.tree.cast_like(moved, posterior)
        return Progress(moved, (count + 1, averages), measured, jnp.bool_(False))

    @abc.abstractmethod
    def _blank(self, start: Gaussian) -> Any: ...

    @abc.abstractmethod
    def _move(self, point: Point, averages: Any, decay: Array) -> tuple[Gaussian, Any]: ...


class NaturalMomentum(_Minibatch):
    """The natural gradient, with momentum in the mean."""

    def _blank(self, start: Gaussian) -> Any:
        return optax.tree.zeros_like(start.mean)

    def _move(self, point: Point, averages: Any, decay: Array) -> tuple[Gaussian, Any]:
        averages = optax.tree.update_moment(point.gradient.mean, averages, _MOMENTUM, 1)
        smoothed = point.gradient._with_mean(averages)
        # No step moves the mean by more than one standard deviation.
        rate = decay * jnp.minimum(_RATE, 1 / point.posterior._step_length(smoothed))
        return point.posterior._natural_step(smoothed, rate)[0], averages


class NaturalAdam(_Minibatch):
    """Adam in a diagonal Fisher metric, so with each mean's step measured in its own std."""

    def _blank(self, start: Gaussian) -> Any:
        return _ADAM.init(start)

    def _move(self, point: Point, averages: Any, decay: Array) -> tuple[Gaussian, Any]:
        unit = jax.tree.map(jnp.sqrt, point.posterior._inverse_fisher())
        direction, averages = _ADAM.update(optax.tree.mul(unit, point.gradient), averages)
        step = optax.tree.mul(unit, direction)
        return optax.tree.add_scale(point.posterior, -_RATE * decay, step), averages

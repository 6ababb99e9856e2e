"""Training an ordinary network, whose weights become the mean of a prior."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from pacbayes_jax.architectures._architecture import Architecture
from pacbayes_jax.networks._jitter import Augment
from pacbayes_jax.networks._runner import Batch

_RATE = 3e-3
_WARM_UP = 0.05  # of the steps
_DECAY = 0.05
_SMOOTHING = 0.1
_ADAM = optax.scale_by_adam(b2=0.99)


class State(NamedTuple):
    params: Any
    moments: Any
    risk: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PriorSearch:
    """AdamW on the smoothed cross-entropy of X / scale, at a rate that rises and then falls."""

    architecture: Architecture = dataclasses.field(metadata={"static": True})
    augment: Augment | None = dataclasses.field(metadata={"static": True})
    params: Any
    scale: float

    @jax.jit
    def start(self) -> State:
        return State(self.params, _ADAM.init(self.params), jnp.float32(0))

    def advance(self, state: State, batches: Batch) -> State:
        def step(carry: tuple[Any, Any], batch: Batch) -> tuple[tuple[Any, Any], Array]:
            params, moments = carry
            X = batch.X
            if self.augment is not None:
                X = jax.vmap(self.augment)(jax.random.split(batch.key, len(X)), X)
            gradient, risk = jax.grad(self._loss, has_aux=True)(params, X / self.scale, batch.y)
            direction, moments = _ADAM.update(gradient, moments)
            rate = _RATE * jnp.minimum(batch.done / _WARM_UP, (1 - batch.done) / (1 - _WARM_UP))
            params = jax.tree.map(lambda p, d: p - rate * (d + _DECAY * p), params, direction)
            return (params, moments), risk

        (params, moments), risks = jax.lax.scan(step, (state.params, state.moments), batches)
        return State(params, moments, risks.mean())

    def _loss(self, params: Any, X: Array, y: Array) -> tuple[Array, Array]:
        scores = self.architecture._forward(params, X, fast=True)
        targets = optax.smooth_labels(jax.nn.one_hot(y, scores.shape[1]), _SMOOTHING)
        loss = optax.softmax_cross_entropy(scores, targets).mean()
        errors = jnp.mean(scores.argmax(axis=1) != y, dtype=jnp.float32)
        return loss, jnp.where(jnp.isfinite(loss), errors, jnp.nan)

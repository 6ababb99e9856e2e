"""Training an ordinary network, whose weights become the mean of a prior."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from pacbayes_jax.architectures import Architecture
from pacbayes_jax.networks._jitter import Augment
from pacbayes_jax.networks._runner import Batch, Loss

# As a function of the share of the steps taken: up for the first 5%, and then down.
_RATE = optax.join_schedules(
    [optax.linear_schedule(0, 3e-3, 0.05), optax.linear_schedule(3e-3, 0, 0.95)], [0.05]
)
_WEIGHT_DECAY = 0.05
_SMOOTHING = 0.1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PriorSearch:
    """AdamW on the smoothed cross-entropy of X / scale, at a rate that rises and then falls."""

    architecture: Architecture = dataclasses.field(metadata={"static": True})
    augment: Augment | None = dataclasses.field(metadata={"static": True})
    params: Any
    scale: float

    def start(self) -> Any:
        return self.params

    def optimizer(self, steps: ArrayLike) -> optax.GradientTransformation:
        return optax.adamw(lambda count: _RATE(count / steps), b2=0.99, weight_decay=_WEIGHT_DECAY)

    def loss(self, params: Any, risk: Array) -> Loss:
        return self._cross_entropy

    def _cross_entropy(self, params: Any, batch: Batch) -> tuple[Array, Array]:
        X, y = batch.X, batch.y
        if self.augment is not None:
            X = jax.vmap(self.augment)(jax.random.split(batch.key, len(X)), X)
        scores = self.architecture._forward(params, X / self.scale, fast=True)
        targets = optax.smooth_labels(jax.nn.one_hot(y, scores.shape[1]), _SMOOTHING)
        loss = optax.softmax_cross_entropy(scores, targets).mean()
        errors = jnp.mean(scores.argmax(axis=1) != y, dtype=jnp.float32)
        return loss, jnp.where(jnp.isfinite(loss), errors, jnp.nan)

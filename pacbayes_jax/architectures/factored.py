"""Standard deviations that are a factor for each input times a factor for each output.

A dense layer's variance then costs no matrix product, and there are half as many numbers to train.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pacbayes_jax.gaussians import standard_kl


class Factored(NamedTuple):
    """Stands for the log stds `inputs + outputs` of one array of weights."""

    inputs: Any  # shaped like the weights, but with a last axis of 1
    outputs: Any  # their last axis


def constant(weights: Any, log_std: float) -> Any:
    """Returns one log std for all these weights. It is factored if they have two axes or more."""
    if np.ndim(weights) < 2:
        return np.full(np.shape(weights), log_std, np.float32)
    *inputs, outputs = np.shape(weights)
    return Factored(np.zeros((*inputs, 1), np.float32), np.full(outputs, log_std, np.float32))


def is_factored(part: Any) -> bool:
    return isinstance(part, Factored)


def spelled_out(log_std: Any) -> Any:
    """Returns the tree with a log std for every weight."""

    def leaf(part: Any) -> Any:
        return part.inputs + _row(part) if is_factored(part) else part

    return jax.tree.map(leaf, log_std, is_leaf=is_factored)


def std_of(part: Any) -> Array:
    return jnp.exp(part.inputs) * jnp.exp(_row(part)) if is_factored(part) else jnp.exp(part)


def widened(part: Any, by: Array) -> Any:
    return part._replace(outputs=part.outputs + by) if is_factored(part) else part + by


def kl_of(part: Any) -> Array:
    """Returns KL(N(0, std^2) || N(0, I)), without forming a std for every weight."""
    if not is_factored(part):
        return standard_kl(log_std=part)
    inputs, outputs = part
    crossed = jnp.expm1(2 * inputs).sum() * jnp.expm1(2 * outputs).sum() / 2
    return crossed + outputs.size * kl_of(inputs) + inputs.size * kl_of(outputs)


def _row(part: Factored) -> Any:
    return part.outputs[(None,) * (part.inputs.ndim - 1)]

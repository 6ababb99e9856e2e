"""A trained network: all that its predictions and its certificate rest on."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, full_precision
from pacbayes_jax.architectures._architecture import Architecture
from pacbayes_jax.architectures._convolutions import Layer, convolve
from pacbayes_jax.architectures._layers import Layers
from pacbayes_jax.certificates._monte_carlo import Draws, checked_scores
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.risks._network import NetworkZeroOne

_BLOCK = 256  # rows
_GRID_TOP, _GRID_STEPS = 100.0, 20  # variance number j is 100 exp(-j / 20)


@dataclasses.dataclass(frozen=True, eq=False)
class Parts:
    """What training hands to the proof.

    Attributes:
        architecture: The whole network.
        starts: For each stage, where its scored rows begin in the shuffled order.
        fixed: Convolutions that are part of the prior. The rest is about the layers after them.
        gaussians: The first prior, and then each stage's posterior.
        grid: For each group of leaves, the first prior's place on the variance grid.
        lam: Catoni's parameter, if that is the theorem.
        weights: The one network that answers, if the predictor is deterministic.
    """

    architecture: Architecture
    starts: tuple[int, ...]
    fixed: list[Layer] = dataclasses.field(default_factory=list)
    gaussians: tuple[Gaussian, ...] = ()
    grid: tuple[int, ...] = ()
    lam: float | None = None
    weights: Any = None

    @property
    def head(self) -> Architecture:
        """The network after the fixed layers."""
        if self.fixed and isinstance(self.architecture, Layers):
            return Layers((), self.architecture.hidden)
        return self.architecture

    def inputs(self, X: NDArray[Any]) -> NDArray[Any]:
        """What the fixed layers make of the rows."""
        return _in_blocks(functools.partial(_convolve, self.fixed), X) if self.fixed else X

    def scores(self, weights: Any, X: NDArray[Any]) -> Floats:
        """The finite scores of the one network with these weights in its head."""
        short = jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), weights))
        scores = _in_blocks(functools.partial(_forward, self.head, short), self.inputs(X))
        return checked_scores(np.arange(len(X)), scores)

    def draws(self, stage: int, inputs: NDArray[Any], y: Any, start: int = 0) -> Draws:
        """Gaussian number `stage`, on these inputs from `start` on."""
        rows = np.arange(start, len(inputs))
        return Draws(NetworkZeroOne(self.head), self.gaussians[stage], inputs, y, rows)


def groups_of(architecture: Architecture, params: Any) -> tuple[int, ...]:
    """Numbers the leaves that share a prior std: a layer's, or all of a custom network's."""
    leaves = range(len(jax.tree.leaves(params)))
    return tuple(i // 2 if isinstance(architecture, Layers) else 0 for i in leaves)


def grid_index(log_std: float) -> int:
    return max(1, round(_GRID_STEPS * (math.log(_GRID_TOP) - 2 * float(log_std))))


def grid_log_std(j: int) -> np.float32:
    return np.float32((math.log(_GRID_TOP) - j / _GRID_STEPS) / 2)


@jax.jit
@full_precision()
def _convolve(layers: list[Layer], X: Array) -> Array:
    return convolve(layers, X)


@jax.jit(static_argnums=0)
@full_precision()
def _forward(architecture: Architecture, weights: Any, X: Array) -> Array:
    return architecture._forward(weights, X)


def _in_blocks(fn: Callable[[Any], Array], X: NDArray[Any]) -> NDArray[Any]:
    # The last block is filled up from the start, so that one shape is compiled.
    blocks = (np.arange(start, start + _BLOCK) % len(X) for start in range(0, len(X), _BLOCK))
    return np.concatenate([fn(X[rows]) for rows in blocks])[: len(X)]

"""Networks as predictors: with one set of weights, or with a fresh draw for each row."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices, full_precision
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.architectures import Architecture, Layer, Layers, convolve
from pacbayes_jax.certificates import Draws, Schedule, checked_scores, fresh_key, repeatable_means
from pacbayes_jax.features import Target
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.predictors._predictor import FixedPredictor, Measured, Predictor, Words, require
from pacbayes_jax.proof import is_wrong
from pacbayes_jax.risks.internal import NetworkZeroOne

_BLOCK_ROWS = 256
_FLOAT32_TOLERANCE = 2e-5  # another processor, or another JAX, rounds float32 differently


@dataclasses.dataclass(frozen=True, eq=False)
class Body:
    """An architecture, with any convolutions that are fixed. The layers after them are the head."""

    architecture: Architecture
    fixed: list[Layer] = dataclasses.field(default_factory=list)

    @property
    def head(self) -> Architecture:
        if self.fixed and isinstance(self.architecture, Layers):
            return Layers((), self.architecture.hidden)
        return self.architecture

    def inputs(self, X: NDArray[Any]) -> NDArray[Any]:
        """Returns what the fixed layers make of the rows."""
        return _in_blocks(functools.partial(_convolve, self.fixed), X) if self.fixed else X

    def scores(self, weights: Any, X: NDArray[Any]) -> Floats:
        """Returns the finite scores of the network that has these weights in its head."""
        short = jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), weights))
        scores = _in_blocks(functools.partial(_forward, self.head, short), self.inputs(X))
        return checked_scores(np.arange(len(X)), scores)

    def assumptions(self) -> list[Phrase]:
        is_own = not isinstance(self.architecture, Layers)
        return [Phrase("own-functions"), Phrase("own-initial-weights")] * is_own


@dataclasses.dataclass(frozen=True, eq=False)
class FixedNetwork(FixedPredictor):
    TOLERANCE = _FLOAT32_TOLERANCE

    body: Body
    weights: Any

    def predict(self, target: Target, rows: NDArray[Any], seed: Words | None) -> NDArray[Any]:
        return self.body.scores(self.weights, rows).argmax(axis=1)

    def measure(
        self, target: Target, rows: NDArray[Any], y: NDArray[Any], indices: Indices
    ) -> Iterator[Measured]:
        require(target.loss._OF_CLASSES, "a network's loss")
        if len(indices):
            scores = self.body.scores(self.weights, rows[indices])
            yield Measured(indices, is_wrong(scores, y[indices]))

    def assumptions(self) -> list[Phrase]:
        return [*self.body.assumptions(), Phrase("runs-in-jax")]


@dataclasses.dataclass(frozen=True, eq=False)
class GibbsNetwork(Predictor):
    """It predicts by the very sampler that its certificate drew with."""

    TOLERANCE = _FLOAT32_TOLERANCE

    body: Body
    posterior: Gaussian
    schedule: Schedule | None

    def draws(self, inputs: NDArray[Any], y: NDArray[Any], indices: Indices) -> Draws:
        risk = NetworkZeroOne(self.body.head)
        return Draws(risk, self.posterior, inputs, y, indices, self.schedule)

    def predict(self, target: Target, rows: NDArray[Any], seed: Words | None) -> NDArray[Any]:
        key = fresh_key(np.random.SeedSequence().generate_state(4) if seed is None else seed, None)
        draws = self.draws(
            self.body.inputs(rows), np.zeros(len(rows), np.intp), np.arange(len(rows))
        )
        scores = (checked_scores(block, drawn.scores) for block, drawn in draws.blocks(key, 1))
        return np.concatenate([block.argmax(axis=1) for block in scores])

    def losses(
        self, target: Target, rows: NDArray[Any], y: NDArray[Any], indices: Indices
    ) -> Floats:
        """Returns an estimate, from a few seconds of draws."""
        draws = self.draws(self.body.inputs(rows), y, indices)
        passes = draws.default_passes()
        return draws.totals(fresh_key(jax.random.key(0), None), passes)[0][indices] / passes

    def repeatable_losses(
        self, target: Target, rows: NDArray[Any], y: NDArray[Any], indices: Indices
    ) -> Floats:
        def totals(block: Indices, words: Words, passes: int) -> Floats:
            draws = self.draws(self.body.inputs(rows[block]), y[block], np.arange(len(block)))
            return draws.totals(fresh_key(words, None), passes)[0]

        return repeatable_means(totals, indices)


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
    starts = range(0, len(X), _BLOCK_ROWS)
    blocks = (np.arange(start, start + _BLOCK_ROWS) % len(X) for start in starts)
    return np.concatenate([fn(X[rows]) for rows in blocks])[: len(X)]

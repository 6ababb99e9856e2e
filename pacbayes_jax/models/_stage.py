"""One linear predictor on its own features."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.features._maps import Features
from pacbayes_jax.features._records import features_from, features_record
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.models._file import Record
from pacbayes_jax.proof._linear import losses_upper
from pacbayes_jax.proof._scores import Scorer, Scores
from pacbayes_jax.rows._blocks import host_blocks
from pacbayes_jax.tables._table import Table

# The last bits of a kernel depend on the rows around it in a block. That matters only to a
# threshold or a rank that sits on a score, and those allow so many times the product's own error.
_FEATURE_ROUNDING = 2.0**12


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """Weights of shape (d,) or (d, K), Gaussian or fixed, and the features that they multiply."""

    features: Features
    weights: Gaussian | Floats

    @property
    def outputs(self) -> int:
        mean = self.weights.mean if isinstance(self.weights, Gaussian) else self.weights
        return int(np.prod(mean.shape[1:]))

    def scores(self, table: Table, rows: Indices) -> Iterator[tuple[Indices, Scores]]:
        """Block by block, from the same code that the proof scored its rows with."""
        scorer = Scorer(self.weights)
        for block in host_blocks(rows, scorer.width):
            yield block, scorer(self.features(table.take(block)))

    def settled_scores(self, table: Table, rows: Indices) -> tuple[Floats, Floats]:
        pieces = [settled(scores) for _, scores in self.scores(table, rows)]
        scores, slack = np.concatenate([np.empty((2, 0, self.outputs)), *pieces], axis=1)
        return scores, slack

    def losses(self, loss: str, table: Table, y: NDArray[Any], rows: Indices) -> Floats:
        """Proved upper bounds on each row's Gibbs loss, for encoded targets."""
        return losses_upper(loss, self.weights, lambda b: self.features(table.take(b)), y, rows)

    def record(self) -> Record:
        """For fixed weights."""
        return {"features": features_record(self.features), "weights": self.weights}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(features_from(record["features"]), record["weights"].astype(np.float64))


def settled(scores: Scores) -> tuple[Floats, Floats]:
    """Fixed weights' scores, and how far they may be from those of any other call."""
    return scores.mean, _FEATURE_ROUNDING * scores.mean_error

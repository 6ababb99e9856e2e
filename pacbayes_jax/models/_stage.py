"""One linear predictor on its own features."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.features._maps import Features
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.proof._linear import losses_upper
from pacbayes_jax.proof._scores import Scorer, Scores
from pacbayes_jax.rows._blocks import host_blocks
from pacbayes_jax.tables._table import Table


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """Weights of shape (d,) or (d, K), Gaussian or fixed, and the features that they multiply."""

    features: Features
    weights: Gaussian | Floats

    def scores(self, table: Table, rows: Indices) -> Iterator[tuple[Indices, Scores]]:
        """Block by block, from the same code that the proof scored its rows with."""
        scorer = Scorer(self.weights)
        for block in host_blocks(rows, scorer.width):
            yield block, scorer(self.features(table.take(block)))

    def losses(self, loss: str, table: Table, y: NDArray[Any], rows: Indices) -> Floats:
        """Proved upper bounds on each row's Gibbs loss, for encoded targets."""
        return losses_upper(loss, self.weights, lambda b: self.features(table.take(b)), y, rows)

"""What a fixed predictor scores on each row. Several statements share a row's marks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.models._stage import Stage, settled
from pacbayes_jax.proof._linear import ZERO_OR_ONE, score_losses_upper
from pacbayes_jax.tables._table import Table


class Marks:
    """Each row is scored when it is first asked for, and in the order of the table's file."""

    def __init__(self, stage: Stage, table: Table, loss: str, y: NDArray[Any]) -> None:
        self._stage, self._table, self._loss, self._y = stage, table, loss, y
        self._losses = np.full(len(table), np.nan)
        self._scores = np.empty((2, len(table), 1)) if stage.outputs == 1 else None

    def losses(self, rows: Indices) -> Floats:
        """An entry for every row of the table. Those that were never asked for are NaN."""
        fresh = np.sort(rows[np.isnan(self._losses[rows])])
        for block, scores in self._stage.scores(self._table, fresh):
            losses = score_losses_upper(self._loss, scores, self._y[block])
            # Fixed weights are right or wrong, so a bound below 1 proves a loss of 0.
            self._losses[block] = np.floor(losses) if self._loss in ZERO_OR_ONE else losses
            if self._scores is not None:
                self._scores[:, block] = settled(scores)
        return self._losses

    def scores(self, rows: Indices) -> tuple[Floats, Floats]:
        """As `Stage.settled_scores`."""
        if self._scores is None:
            return self._stage.settled_scores(self._table, rows)
        self.losses(rows)
        return self._scores[0, rows], self._scores[1, rows]

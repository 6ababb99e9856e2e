"""The rows that a route is proved on, and a cache of what its fixed predictors score there."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.features import Classes, Target
from pacbayes_jax.predictors import FixedPredictor
from pacbayes_jax.rows import Order


@dataclasses.dataclass(frozen=True, eq=False)
class Sample:
    """Every row, with its encoded target, and their order, which came from `seed`."""

    rows: Any
    target: Target
    y: NDArray[Any]
    order: Order
    seed: int
    given: Any = None  # the targets before they were encoded, which rounds numbers
    _losses: dict[FixedPredictor, Floats] = dataclasses.field(default_factory=dict, init=False)
    _scores: dict[FixedPredictor, Floats] = dataclasses.field(default_factory=dict, init=False)

    @property
    def class_count(self) -> int:
        return len(self.target.labels) if isinstance(self.target, Classes) else 0

    def by_class(self, start: int) -> list[Indices]:
        """Returns independent rows from `start` on, class by class.

        Given all the labels, each is an independent sample of its class, and of a fixed size.
        """
        rows = self.order.one_per_group(start)
        counts = np.bincount(self.y[rows], minlength=self.class_count)
        return np.split(rows[np.argsort(self.y[rows], kind="stable")], np.cumsum(counts)[:-1])

    def losses(self, predictor: FixedPredictor, indices: Indices) -> Floats:
        """Returns upper bounds on the predictor's losses. Each row is measured only once."""
        if predictor not in self._losses:
            self._losses[predictor] = np.full(len(self.y), np.nan)
        losses = self._losses[predictor]
        # In the table's own order, since its numbers may be in a file.
        if len(fresh := np.sort(indices[np.isnan(losses[indices])])):
            for block in predictor.measure(self.target, self.rows, self.y, fresh):
                losses[block.indices] = block.losses
                if block.scores is not None:
                    if predictor not in self._scores:
                        self._scores[predictor] = np.empty((2, len(self.y)))
                    self._scores[predictor][:, block.indices] = block.scores
        return losses[indices]

    def scores(self, predictor: FixedPredictor, indices: Indices) -> Floats | None:
        """Returns the scores that rank these rows, over their slack; or None if there are none."""
        self.losses(predictor, indices)
        return self._scores[predictor][:, indices] if predictor in self._scores else None

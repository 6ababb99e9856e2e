"""A chain of predictors, each scored on the block of rows after those that it learned from."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import isotonic_regression

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.certificates._ledger import divide, ledger
from pacbayes_jax.models._file import Record
from pacbayes_jax.models._stage import Stage
from pacbayes_jax.models.routes._fixed import (
    MOST_STAKE,
    betting,
    fixed_losses,
    holdout_test,
    stage_ranking,
)
from pacbayes_jax.models.routes._route import Claim, Estimate, Route, Sample, require, unit_means
from pacbayes_jax.proof._sequential import Bet, sequential_upper
from pacbayes_jax.tables._table import Table

# A class's best stakes depend on its own risk, which may be far from the whole's. Each multiple
# of the main stakes is tried, and paid for.
_CLASS_STAKES = (1 / 6, 1 / 2, 3 / 2, 9 / 2)


class _Cell(NamedTuple):
    """The rows of one class that score one stage."""

    losses: Floats
    weights: Floats


@dataclasses.dataclass(frozen=True, eq=False)
class Sequential(Route):
    NAME = "sequential"

    stages: Sequence[Stage]
    edges: Sequence[int]  # where each block starts, and the end
    stakes: Sequence[float]
    tested: int  # the stage that is also tested alone, on every later row
    tested_stake: float

    @property
    def unscored(self) -> int:
        return self.edges[0]

    @property
    def mixture(self) -> tuple[Sequence[Stage], Floats]:
        weights = np.diff(self.edges) * self.stakes
        return self.stages, weights / weights.sum()

    @property
    def steady(self) -> Stage:
        return self.stages[self.tested]

    def prove(self, table: Table, sample: Sample) -> Claim:
        order, delta, sizes = sample.order, sample.delta, np.diff(self.edges)
        require(self.edges[0] >= 0 < sizes.min() and self.edges[-1] == len(order), "a block")
        require(0 <= self.tested < len(self.stages) == len(sizes), "a stage")
        cells = self._cells(table, sample) if sample.class_count else []
        if sample.target.balanced:
            scale = 1 / len(cells)
            risk = betting([bet for row in cells for bet in self._bets(row, scale, scale)], delta)
        else:
            blocks = [
                block_losses(stage, table, sample, *block)
                for stage, block in zip(self.stages, itertools.pairwise(self.edges), strict=True)
            ]
            risk = Estimate(*sequential_upper(self.stakes, blocks, delta))
        start = self.edges[self.tested]
        alone = fixed_losses(self.steady, table, sample, start)
        return Claim(
            predictor="gibbs",
            theorem="sequential",
            parameters={"rows": sizes.tolist(), "stakes": list(self.stakes)},
            ledger=ledger(delta, "sequential", [""], 1),
            n=len(order) - self.unscored,
            risk=risk,
            mean_bound=holdout_test(sample, alone, start, self.tested_stake).risk.bound,
            mean_separate=True,
            holdout_bound=holdout_test(sample, alone, start).risk.bound,
            classes=[self._class_test(row, divide(delta, len(cells))) for row in cells],
            misranking=stage_ranking(self.steady, table, sample, start),
        )

    def _cells(self, table: Table, sample: Sample) -> list[list[_Cell]]:
        """For each class, and each stage."""
        place = np.empty(len(table), np.intp)
        place[sample.order.ones(0)] = np.arange(len(sample.order))
        dealt = [
            [(rows[taken], weights) for taken, weights in deal(place[rows], self.edges)]
            for rows in sample.by_class(self.unscored)
        ]
        cells: list[list[_Cell]] = [[] for _ in dealt]
        for stage, hands in zip(self.stages, zip(*dealt, strict=True), strict=True):
            losses = sample.marks(stage, table).losses(np.concatenate([rows for rows, _ in hands]))
            for row, (rows, weights) in zip(cells, hands, strict=True):
                row.append(_Cell(losses[rows], weights))
        return cells

    def _bets(self, cells: Sequence[_Cell], share: float, scale: float) -> list[Bet]:
        """Each cell stakes, in all, `scale` times what the main bound stakes on its whole block."""
        totals = scale * np.diff(self.edges) * self.stakes
        return [
            Bet(share * part, min(MOST_STAKE, total / (cell.weights.sum() or 1)), *cell)
            for cell, part, total in zip(cells, self.mixture[1], totals, strict=True)
        ]

    def _class_test(self, cells: Sequence[_Cell], delta: float) -> Estimate:
        rows = max(1, sum(cell.weights.sum() for cell in cells))
        scale = math.sqrt(rows / (self.edges[-1] - self.unscored))
        delta = divide(delta, len(_CLASS_STAKES))
        return min(betting(self._bets(cells, 1, scale * times), delta) for times in _CLASS_STAKES)

    def record(self) -> Record:
        constants = {name: value for name, value in vars(self).items() if name != "stages"}
        return {"predictor": [stage.record() for stage in self.stages], "constants": constants}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls([Stage.from_record(s) for s in record["predictor"]], **record["constants"])


def block_losses(stage: Stage, table: Table, sample: Sample, start: int, stop: int) -> Floats:
    """One for each unit."""
    rows = sample.order.span(start, stop)
    losses = sample.marks(stage, table).losses(rows)[rows]
    return unit_means(losses, sample.order.sizes(start, stop))


def deal(places: Indices, edges: Sequence[int]) -> list[tuple[Indices, Floats]]:
    """Shares one class's rows among the stages, as evenly as it can, from their places alone.

    A row may score any stage up to its own block's, so a block with too few borrows from later
    ones. For each stage this gives positions in `places`, and weights; a row's add up to 1.
    """
    firsts, sizes = np.searchsorted(places, edges), np.diff(edges)
    density = isotonic_regression(np.diff(firsts) / sizes, weights=sizes, increasing=False).x
    # On a binary grid, the weights are exact.
    cuts = np.round(np.cumsum([0, *density * sizes]) * 1024) / 1024
    cuts = np.clip(cuts, firsts, len(places))
    hands = []
    for low, high in itertools.pairwise(cuts):
        taken = np.arange(math.floor(low), math.ceil(high) if high > low else 0)
        hands.append((taken, np.minimum(taken + 1, high) - np.maximum(taken, low)))
    return hands

"""A chain of predictors, each scored on the block of rows after those that it learned from."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.certificates import Budget, Estimate, Statement
from pacbayes_jax.predictors import LinearPredictor, Mixture, require
from pacbayes_jax.proof import Bet, sequential_upper
from pacbayes_jax.routes._fixed import MOST_STAKE, betting, holdout_test, ranking_test, unit_losses
from pacbayes_jax.routes._route import Route
from pacbayes_jax.routes._sample import Sample

# A class's best stakes depend on its own risk, which may be far from the whole's. Each multiple
# of the main stakes is tried, and paid for.
_CLASS_STAKES = (1 / 6, 1 / 2, 3 / 2, 9 / 2)


class _Cell(NamedTuple):
    """The rows of one class that score one stage."""

    losses: Floats
    weights: Floats


@dataclasses.dataclass(frozen=True, eq=False)
class Sequential(Route):
    stages: Sequence[LinearPredictor]
    edges: Sequence[int]  # where each block starts, and the end
    stakes: Sequence[float]
    tested: int  # the stage that is also tested alone, on every later row
    tested_stake: float

    @property
    def unscored(self) -> int:
        return self.edges[0]

    @property
    def predictor(self) -> Mixture:
        weights = np.diff(self.edges) * self.stakes
        members = [(stage.features, stage.weights) for stage in self.stages]
        return Mixture(members, weights / weights.sum())

    @property
    def point_predictor(self) -> LinearPredictor:
        return self.stages[self.tested]

    def prove_risk(self, sample: Sample, budget: Budget) -> Statement:
        order, sizes, main = sample.order, np.diff(self.edges), budget.for_theorem("sequential")
        require(self.edges[0] >= 0 < sizes.min() and self.edges[-1] == len(order), "a block")
        require(0 <= self.tested < len(self.stages) == len(sizes), "a stage")
        if sample.target.balanced:
            cells = self._cells(sample)
            scale = 1 / len(cells)
            risk = betting([bet for row in cells for bet in self._bets(row, scale, scale)], main)
        else:
            blocks = [
                unit_losses(stage, sample, *block)
                for stage, block in zip(self.stages, itertools.pairwise(self.edges), strict=True)
            ]
            risk = Estimate(*sequential_upper(self.stakes, blocks, main.markov_delta))
        parameters = {"rows": sizes.tolist(), "stakes": list(self.stakes)}
        n = len(order) - self.unscored
        return Statement(risk, main, "sequential", n, parameters, predictor="gibbs")

    def prove(self, sample: Sample, budget: Budget) -> Statement:
        main = self.prove_risk(sample, budget)
        cells = self._cells(sample) if sample.class_count else []
        alone = (self.point_predictor, sample, self.edges[self.tested], budget)
        return dataclasses.replace(
            main,
            mean_bound=holdout_test(*alone, self.tested_stake).risk.bound,
            mean_separate=True,
            holdout_bound=holdout_test(*alone).risk.bound,
            classes=[self._class_test(row, budget.shared_by(len(cells))) for row in cells],
            misranking=ranking_test(*alone),
        )

    def _cells(self, sample: Sample) -> list[list[_Cell]]:
        """Returns a cell for each class and each stage."""
        place = np.empty(len(sample.y), np.intp)
        place[sample.order.one_per_group(0)] = np.arange(len(sample.order))
        dealt = [
            [(rows[taken], weights) for taken, weights in deal(place[rows], self.edges)]
            for rows in sample.by_class(self.unscored)
        ]
        cells: list[list[_Cell]] = [[] for _ in dealt]
        for stage, hands in zip(self.stages, zip(*dealt, strict=True), strict=True):
            losses = sample.losses(stage, np.concatenate([rows for rows, _ in hands]))
            by_class = np.split(losses, np.cumsum([len(rows) for rows, _ in hands])[:-1])
            for row, own, (_, weights) in zip(cells, by_class, hands, strict=True):
                row.append(_Cell(own, weights))
        return cells

    def _bets(self, cells: Sequence[_Cell], share: float, scale: float) -> list[Bet]:
        """Returns a bet for each cell. Its total stake is `scale` times that on its block."""
        totals = scale * np.diff(self.edges) * self.stakes
        return [
            Bet(share * part, min(MOST_STAKE, total / (cell.weights.sum() or 1)), *cell)
            for cell, part, total in zip(cells, self.predictor.shares, totals, strict=True)
        ]

    def _class_test(self, cells: Sequence[_Cell], budget: Budget) -> Estimate:
        rows = max(1, sum(cell.weights.sum() for cell in cells))
        scale = math.sqrt(rows / (self.edges[-1] - self.unscored))
        each = budget.shared_by(len(_CLASS_STAKES))
        return min(betting(self._bets(cells, 1, scale * times), each) for times in _CLASS_STAKES)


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

"""What a route is built from, and what building it gives."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.certificates import Budget
from pacbayes_jax.features import Target
from pacbayes_jax.fitting._learner import (
    KINDS,
    LEARNING_ROWS,
    EnsembleSpec,
    Importance,
    Kind,
    TrainingRows,
    choose,
    learn,
)
from pacbayes_jax.fitting._sparse_learner import learn_sparse
from pacbayes_jax.fitting._task import Task
from pacbayes_jax.models import Options, Trace
from pacbayes_jax.predictors import LinearPredictor
from pacbayes_jax.routes import Route, Sample
from pacbayes_jax.rows import Order, Split, stable_generator
from pacbayes_jax.tables import SparseTable, Table

_LEAST_CHANCE = 1e-6  # a lighter row would teach nothing, and the learner divides by its weight
_PRIORITIES = 18  # a stream of its own
_USUAL_NUMBER = 3  # of the split that is kept


@dataclasses.dataclass(frozen=True, eq=False)
class FitContext:
    """The rows, in a seeded random order, and the user's choices. Counts are of its units."""

    table: Table
    task: Task
    seed: int  # the user's, hashed with the data
    order: Order
    unscored: int
    options: Options
    progress: bool | None
    split: Split = dataclasses.field(default_factory=Split)

    def on_split(self, number: int) -> "FitContext":
        """Returns the context of another split, given that of the first."""
        assert self.split.number == 1
        if number == 1:
            return self
        order, split = self.order.reshuffled(self.seed, number), Split(number, self.split.count)
        return dataclasses.replace(self, order=order, split=split)

    @functools.cached_property
    def target(self) -> Target:
        return self.task.target(self.order.span(0, self.unscored))

    @functools.cached_property
    def sample(self) -> Sample:
        y = self.task.y
        return Sample(self.table, self.target, self.target.encode(y), self.order, self.seed, y)

    @property
    def budget(self) -> Budget:
        return Budget.of(self.options.delta).for_split(self.split)

    @property
    def stake_delta(self) -> float:
        """The delta that stakes are set for. Every split must use the same, whatever its number."""
        return self.options.delta / min(self.split.count, _USUAL_NUMBER)

    @property
    def unit(self) -> str:
        return "groups" if self.order.grouped else "rows"

    @functools.cached_property
    def spare(self) -> Indices:
        """The rows that weights keep from being scored, and that the learner may therefore use."""
        rows, chances = self.order.spare(), self.order.chances
        return rows if chances is None else rows[chances[rows] >= _LEAST_CHANCE]

    def fit_first(
        self, count: int, spec: EnsembleSpec | None = None, *, whiten: bool = False
    ) -> tuple[LinearPredictor, EnsembleSpec]:
        """Fits a predictor on the first `count` units, and on any spare rows.

        No other call hands rows to the learner.
        """
        rows, sizes, groups = self.order.span(0, count), self.order.sizes(0, count), None
        if sizes is not None:
            groups = np.repeat(np.arange(count), sizes)
            turns = np.argsort(np.arange(len(rows)) - (sizes.cumsum() - sizes)[groups], stable=True)
            rows, groups = rows[turns[:LEARNING_ROWS]], groups[turns[:LEARNING_ROWS]]
        importance = None
        if len(self.spare):
            rows, importance = self._with_spare(rows)
        y = self.sample.y[rows]
        training = TrainingRows(self.table.copy_of(rows), y, self.target, groups, importance)
        if isinstance(self.table, SparseTable):
            return learn_sparse(training, spec)
        spec = spec or choose(training, self._kinds)
        return learn(training, spec, whiten=whiten, pack=self.options.format > 1), spec

    def _with_spare(self, kept: Indices) -> tuple[Indices, Importance]:
        """Returns these rows and the spare ones, with weights that make them like scored rows."""
        assert self.order.chances is not None
        rows = np.concatenate([kept, self.spare])
        chances = self.order.chances[rows]
        # A row is here unless it was kept, and then fell after these in the order.
        weights = chances / (1 - chances * (1 - len(kept) / len(self.order)))
        uniforms = 1 - stable_generator([self.seed, _PRIORITIES]).random_sample(len(rows))
        ranks = np.argsort(uniforms / weights, stable=True)
        importance = Importance(weights[ranks], (weights / uniforms)[ranks])
        return rows[ranks[:LEARNING_ROWS]], importance.first(LEARNING_ROWS)

    @property
    def _kinds(self) -> Sequence[Kind]:
        named = "linear" if self.options.prior == "data-free" else self.options.features
        return KINDS.get(named, KINDS["linear"])

    def bar(self, description: str, unit: str, total: int | None = None) -> tqdm:
        """Returns a progress bar. By default it appears only on long work at a terminal."""
        automatic = self.progress is None
        return tqdm(
            desc=description,
            unit=f" {unit}",
            total=total,
            leave=False,
            delay=1 if automatic else 0,
            disable=None if automatic else not self.progress,
        )


class Built(NamedTuple):
    route: Route
    note: str
    trace: Trace | None = None
    # For the search among splits: the scored units' losses, and perhaps the first units' losses
    # when each is left out.
    scored: Floats | None = None
    left_out: Floats | None = None


class Builder(NamedTuple):
    """A way to fit. How many units it leaves unscored follows from their number and the task."""

    # From the size, whether the target is a number, and whether the best of several splits is kept.
    unscored: Callable[[int, bool, bool], int]
    build: Callable[[FitContext], Built]
    splits: int = 1  # how many to choose from, by default; 1 if it cannot choose
    fits: tuple[int, int] = (1, 1)  # how many of those to fit on a small table, and on a large
    at_once: int = 1  # how many of them are fitted in parallel


def by_size(n: int, small: float, large: float) -> float:
    """Returns a setting that moves from `small` at 500 rows to `large` at 20,000."""
    return float(np.interp(np.log(n), np.log([500, 20_000]), [small, large]))

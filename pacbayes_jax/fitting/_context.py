"""What a route is built from, and what building it gives."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from pacbayes_jax.certificates import Budget
from pacbayes_jax.features import Target
from pacbayes_jax.fitting._learner import (
    KINDS,
    LEARNING_ROWS,
    EnsembleSpec,
    Kind,
    TrainingRows,
    choose,
    learn,
)
from pacbayes_jax.fitting._task import Task
from pacbayes_jax.models import Options, Trace
from pacbayes_jax.predictors import LinearPredictor
from pacbayes_jax.routes import Route, Sample
from pacbayes_jax.rows import Order
from pacbayes_jax.tables import Table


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

    @functools.cached_property
    def target(self) -> Target:
        return self.task.target(self.order.span(0, self.unscored))

    @functools.cached_property
    def sample(self) -> Sample:
        return Sample(
            self.table, self.target, self.target.encode(self.task.y), self.order, self.seed
        )

    @property
    def budget(self) -> Budget:
        return Budget.of(self.options.delta)

    @property
    def unit(self) -> str:
        return "groups" if self.order.grouped else "rows"

    def fit_first(
        self, count: int, spec: EnsembleSpec | None = None, *, whiten: bool = False
    ) -> tuple[LinearPredictor, EnsembleSpec]:
        """Fits a predictor on the first `count` units. No other call hands rows to the learner."""
        rows, sizes, groups = self.order.span(0, count), self.order.sizes(0, count), None
        if sizes is not None:
            groups = np.repeat(np.arange(count), sizes)
            turns = np.argsort(np.arange(len(rows)) - (sizes.cumsum() - sizes)[groups], stable=True)
            rows, groups = rows[turns[:LEARNING_ROWS]], groups[turns[:LEARNING_ROWS]]
        training = TrainingRows(self.table.copy_of(rows), self.sample.y[rows], self.target, groups)
        spec = spec or choose(training, self._kinds)
        return learn(training, spec, whiten=whiten), spec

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


class Builder(NamedTuple):
    """A way to fit. How many units it leaves unscored follows from their number and the task."""

    unscored: Callable[[int, bool], int]  # from the size, and whether the target is a number
    build: Callable[[FitContext], Built]


def by_size(n: int, small: float, large: float) -> float:
    """Returns a setting that moves from `small` at 500 rows to `large` at 20,000."""
    return float(np.interp(np.log(n), np.log([500, 20_000]), [small, large]))

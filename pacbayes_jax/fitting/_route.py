"""What every route from rows to a certified predictor takes, and gives."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.fitting._learner import Kind, Recipe, choose, learn
from pacbayes_jax.fitting._task import Task
from pacbayes_jax.models._stage import Stage
from pacbayes_jax.models._targets import Classes, Target
from pacbayes_jax.proof._linear import score_losses_upper
from pacbayes_jax.proof._scores import Scores
from pacbayes_jax.tables._table import Table


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """The rows, in a seeded random order, and the user's choices."""

    table: Table
    task: Task
    order: Indices
    delta: float
    kinds: Sequence[Kind]
    family: str
    progress: bool | None

    def fit_first(
        self, count: int, target: Target, recipe: Recipe | None = None, *, whiten: bool = False
    ) -> tuple[Stage, Recipe]:
        """The one door to the learner: it is given the first `count` rows, and no others."""
        rows = self.order[:count]
        table, y = self.table.take(rows), target.encode(self.task.y[rows])
        recipe = recipe or choose(table, y, target, self.kinds)
        return learn(table, y, target, recipe, whiten=whiten), recipe

    def bar(self, description: str, unit: str, total: int | None = None) -> tqdm:
        """A bar on standard error. By default it appears only on long work at a terminal."""
        automatic = self.progress is None
        return tqdm(
            desc=description,
            unit=f" {unit}",
            total=total,
            leave=False,
            delay=1 if automatic else 0,
            disable=None if automatic else not self.progress,
        )


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    """A predictor and its proof. Risks and bounds run from 0 to 1."""

    target: Target
    stages: tuple[Stage, ...]
    shares: Floats
    predictor: Literal["gibbs", "deterministic"] = "gibbs"
    theorem: str
    parameters: Mapping[str, Any]
    candidates: int
    n: int
    empirical_risk: float
    kl: float
    bound: float
    mean_factor: float  # the risk of `predict_mean` is at most this times the Gibbs risk
    holdout_losses: Floats
    note: str


def forecast_losses(target: Target, recipe: Recipe, y: NDArray[Any], std: float = 0.0) -> Floats:
    """The leave-one-out losses on the recipe's own rows, with noise of this std on each score."""
    zeros = np.zeros_like(recipe.scores)
    scores = Scores(recipe.scores, zeros, zeros + std, zeros + 1e-100)
    losses = score_losses_upper(target.loss, scores, y[: len(zeros)])
    # With nothing to learn, leaving a row out tips the balance against it every time.
    worst = 1 - 1 / len(target.labels) if isinstance(target, Classes) else 0.9
    return losses if losses.mean() <= worst else (np.arange(100) < 100 * worst).astype(float)


def by_size(n: int, small: float, large: float) -> float:
    """A setting that moves from `small` at 500 rows to `large` at 20,000."""
    return float(np.interp(np.log(n), np.log([500, 20_000]), [small, large]))

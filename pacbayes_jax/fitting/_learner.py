"""The predictor that a prior starts from: ridge regressions on several feature maps, stacked.

Everything here is chosen by leave-one-out error on the rows that it is given, so it is free.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from pacbayes_jax import features
from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.fitting import _ridge
from pacbayes_jax.fitting._threads import parallel_map
from pacbayes_jax.predictors import LinearPredictor
from pacbayes_jax.tables import Table, scratch

CHOOSING_ROWS = 1200
"""Choices are made on at most so many rows; the weights are then fitted on all."""

LEARNING_ROWS = 500_000
"""More would leave a kernel fewer centres, and are worth more as rows to score."""

_SHAPING_ENTRIES = 20_000_000  # scales and thresholds are read off about so many numbers
_CHOOSING_ROWS_PER_GROUP = 16
MOST_CENTRES = 4096
_NYSTROM_WORK = 3e11  # rows x centres^2
_LEAST_SHARE = 0.05
_TIE_BREAK = 1e-7


class Kind(NamedTuple):
    """A feature map to try: a base, and for a radial map over that base its gamma."""

    base: str
    gamma: float | None = None


_RADIAL = (Kind("linear", 0.125), Kind("linear", 0.5), Kind("linear", 1.5))
KINDS = {
    "linear": (Kind("linear"),),
    "stumps": (Kind("stumps"),),
    "rbf": _RADIAL,
    "auto": (Kind("linear"), Kind("stumps"), *_RADIAL, Kind("relevant", 0.5), Kind("stumps", 0.5)),
}


class Member(NamedTuple):
    kind: Kind
    penalty: float
    share: float


class Importance(NamedTuple):
    """Weights for rows that are sorted by priority: a row's weight over a uniform draw.

    So the first rows are mostly the heavy ones, and any number of them can stand for all.
    """

    weights: Floats
    priorities: Floats

    def first(self, count: int) -> "Importance":
        """Returns the first rows' weights. A light row also stands for those that were cut."""
        cut = self.priorities[count] if count < len(self.weights) else 0
        return Importance(np.maximum(self.weights[:count], cut), self.priorities[:count])

    @property
    def scaled(self) -> Floats:
        """The weights, scaled to add up to the number of equal rows that they are worth."""
        return self.weights * (self.weights.sum() / np.sum(self.weights**2))


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingRows:
    """The rows that the learner may see, in random order. Groups take turns, a row at a time."""

    table: Table
    y: NDArray[Any]
    target: features.Target
    groups: Indices | None
    importance: Importance | None = None

    def first(self, count: int) -> "TrainingRows":
        rows = np.arange(min(count, len(self.y)))
        groups = None if self.groups is None else self.groups[rows]
        importance = None if self.importance is None else self.importance.first(count)
        return TrainingRows(self.table.take(rows), self.y[rows], self.target, groups, importance)

    @property
    def weights(self) -> Floats:
        """Each group weighs 1; and under the balanced loss, each class as much as another."""
        groups = self.groups
        weights = np.ones(len(self.y)) if groups is None else 1 / np.bincount(groups)[groups]
        if self.importance is not None:
            weights *= self.importance.scaled
        if self.target.balanced:
            totals = np.bincount(self.y, weights)
            weights *= totals[totals > 0].mean() / totals[self.y]
        return weights


@dataclasses.dataclass(frozen=True, eq=False)
class EnsembleSpec:
    """The maps that were kept, and the stack's leave-one-out scores on the rows that chose them."""

    members: tuple[Member, ...]
    training: TrainingRows
    scores: Floats

    @property
    def names(self) -> str:
        kinds = (member.kind for member in self.members)
        return " and ".join(sorted({kind.base if kind.gamma is None else "rbf" for kind in kinds}))


def choose(training: TrainingRows, kinds: Sequence[Kind]) -> EnsembleSpec:
    training = training.first(CHOOSING_ROWS)
    if training.groups is not None:
        training = training.first(_CHOOSING_ROWS_PER_GROUP * (int(training.groups.max()) + 1))
    table, targets, weights = training.table, _regression_targets(training), training.weights
    rows = features.Standardiser.of(table)(table)
    build = _builder(rows, targets, len(rows))

    def tried(kind: Kind) -> tuple[float, Floats]:
        return _ridge.leave_one_out(build(kind), rows, targets, weights, training.groups)

    penalties, scores = zip(*parallel_map(tried, kinds, len(rows)), strict=True)
    root = np.sqrt(weights)[:, None]
    stacked, aim = np.stack([(root * s).ravel() for s in scores], axis=1), (root * targets).ravel()
    shares = nnls(stacked, aim)[0]
    shares[shares < _LEAST_SHARE * shares.sum()] = 0
    if not shares.any():
        shares[np.sum((stacked - aim[:, None]) ** 2, axis=0).argmin()] = 1
    shares /= shares.sum()
    kept = (Member(*parts) for parts in zip(kinds, penalties, shares, strict=True) if parts[2])
    return EnsembleSpec(tuple(kept), training, (stacked @ shares).reshape(targets.shape) / root)


def learn(
    training: TrainingRows, spec: EnsembleSpec, *, whiten: bool = False, pack: bool = True
) -> LinearPredictor:
    """Fits the ensemble on these rows.

    With `whiten`, radial maps become Nystrom features, fewer of them, over which an isotropic
    Gaussian is a sensible prior. Without `pack`, the centres are stored whole, as in format 1.
    """
    table, targets = training.table, _regression_targets(training)
    encoder = features.Standardiser.of(training.first(_shaping_rows(len(table.layout.names))).table)
    rows = scratch((len(table), np.size(encoder.offset)))
    for span, block in table.blocks():
        rows[span] = encoder(block)
    centres = min(MOST_CENTRES, math.isqrt(int(_NYSTROM_WORK / len(rows)))) // (4 if whiten else 1)
    shaping = slice(_shaping_rows(rows.shape[1]))
    build = _builder(rows[shaping], targets[shaping], centres, pack)
    # The proof counts a tie as an error, and balanced classes with nothing to learn would tie.
    maps, slopes, intercept = [], [], _TIE_BREAK * (1 + np.arange(targets.shape[1]))
    for kind, penalty, share in spec.members:
        f = build(kind)
        weights = share * _ridge.solve(f, rows, targets, training.weights, penalty)
        slope, intercept = weights[:-1], intercept + weights[-1]
        if whiten and isinstance(f, features.Radial):
            root = _ridge.kernel_root(f)
            f, slope = dataclasses.replace(f, root=root), root.T @ slope
        maps.append(f)
        slopes.append(slope)
    weights = np.vstack([*slopes, intercept])
    return LinearPredictor(
        features.Features(encoder, tuple(maps)), weights[:, 0] if targets.shape[1] == 1 else weights
    )


def _shaping_rows(width: int) -> int:
    return max(MOST_CENTRES, _SHAPING_ENTRIES // max(1, width))


def _regression_targets(training: TrainingRows) -> Floats:
    """Returns what least squares fits: 1 or -1 for each class, or numbers with outliers clipped."""
    y, target = training.y, training.target
    if isinstance(target, features.Classes):
        classes = np.arange(len(target.labels))
        return np.where(y[:, None] == (classes if len(classes) > 2 else 1), 1.0, -1.0)
    # The loss is clipped, but one wild target would still drag a least-squares fit away.
    low, high = np.quantile(y, [0.05, 0.95], method="nearest")
    reach = 3 * (high - low) + 1
    return np.clip(y, low - reach, high + reach)[:, None]


def _builder(
    rows: Floats, targets: Floats, count: int, pack: bool = True
) -> Callable[[Kind], features.Map]:
    """Returns a function that builds a feature map. The first shuffled rows are its centres."""
    centres, packing = features.packed(rows[:count]) if pack else (rows[:count].copy(), None)

    def build(kind: Kind) -> features.Map:
        base: features.Map
        if kind.base == "stumps":
            base = features.Stumps.of(rows)
        else:
            base = features.Linear.of(
                rows, _relevance(rows, targets) if kind.base == "relevant" else 1.0
            )
        if kind.gamma is None:
            return base
        return features.Radial(base, kind.gamma, centres, packing=packing)

    return build


def _relevance(rows: Floats, targets: Floats) -> Floats:
    """Returns how strongly each column correlates with the targets."""
    covariance = np.linalg.norm(rows.T @ (targets - targets.mean(axis=0)), axis=1)
    return covariance / np.maximum(np.linalg.norm(rows, axis=0), 1e-12)

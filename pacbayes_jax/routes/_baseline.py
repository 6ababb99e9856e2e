"""A bound on always giving the same answer, for a reader to compare a certificate with."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from flint import arb
from numpy.typing import NDArray

from pacbayes_jax._checks import Indices
from pacbayes_jax.certificates import Budget
from pacbayes_jax.features import Target
from pacbayes_jax.predictors import FixedPredictor, Measured, Words
from pacbayes_jax.proof import losses_upper, precise, round_up
from pacbayes_jax.routes._fixed import holdout_test
from pacbayes_jax.routes._sample import Sample
from pacbayes_jax.rows import Split

_CHOOSING_SHARE, _MOST_CHOOSING_ROWS = 0.2, 2000


@dataclasses.dataclass(frozen=True, eq=False)
class _Constant(FixedPredictor):
    answer: Any

    def predict(self, target: Target, rows: Any, seed: Words | None) -> NDArray[Any]:
        return np.full(len(rows), self.answer)

    def measure(
        self, target: Target, rows: Any, y: NDArray[Any], indices: Indices
    ) -> Iterator[Measured]:
        if target.loss._OF_CLASSES:
            losses = 1.0 * (y[indices] != self.answer)
        else:
            weights = np.array([self.answer])
            losses = losses_upper(target.loss, weights, lambda i: np.ones((len(i), 1)), y, indices)
        yield Measured(indices, losses)


def baseline_bound(sample: Sample, unscored: int, budget: Budget, split: Split) -> float | None:
    """Bounds the best constant's risk. The first `unscored` rows may have set the clip."""
    target, y, order, count = sample.target, sample.y, sample.order, sample.class_count
    if target.balanced:
        with precise():
            return round_up(1 - 1 / arb(count))
    if count:
        # The commonest class is picked on all the rows, so every class pays its share. It is the
        # same in every split.
        commonest = _Constant(np.bincount(y[order.rows]).argmax())
        return holdout_test(commonest, sample, 0, budget.shared_by(count)).risk.bound
    start = max(4, unscored, round(_CHOOSING_SHARE * len(order)))
    if start >= len(order):
        return None
    seen = order.one_per_group(0, start)[:_MOST_CHOOSING_ROWS]
    options = np.quantile(y[seen], np.linspace(0, 1, 101))
    # The losses depend on the error alone, so one pass over the errors tries every constant.
    errors = (y[seen] - options[:, None]).ravel()
    losses = _Constant(0.0).losses(target, None, errors, np.arange(len(errors)))
    best = _Constant(options[losses.reshape(len(options), -1).sum(axis=1).argmin()])
    return holdout_test(best, sample, start, budget.for_split(split)).risk.bound

"""A hold-out test of a caller's learner. It keeps the answers, so that it can be proved alone."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats
from pacbayes_jax.certificates import Budget, Statement
from pacbayes_jax.features import Answers, Classes
from pacbayes_jax.predictors import Estimator, External, require
from pacbayes_jax.routes._fixed import fixed_statement, holdout_test, unit_losses
from pacbayes_jax.routes._route import Route
from pacbayes_jax.routes._sample import Sample


@dataclasses.dataclass(frozen=True, eq=False)
class LearnerRoute(Route):
    estimator: Estimator
    unscored: int
    stake: float | None
    answers: NDArray[Any]  # on the scored rows, in their shuffled order
    scores: Floats | None

    @classmethod
    def of(cls, estimator: Estimator, sample: Sample, unscored: int, stake: float | None) -> Self:
        """Returns the route, having asked the estimator for its answers."""
        target, asked = sample.target, (sample.rows, sample.order.span(unscored))
        has_auc = isinstance(target, Classes) and target.outputs == 1
        scores = estimator.scores(target, *asked) if has_auc else None  # type: ignore[arg-type]
        return cls(estimator, unscored, stake, estimator.plain(target, *asked), scores)

    @property
    def predictor(self) -> Estimator:
        return self.estimator

    def asked_again(self, sample: Sample) -> Self:
        return self.of(self.estimator, sample, self.unscored, self.stake)

    def unit_losses(self, sample: Sample) -> Floats:
        return unit_losses(*self._test(sample))

    def prove_risk(self, sample: Sample, budget: Budget) -> Statement:
        return holdout_test(*self._test(sample), budget, self.stake)

    def prove(self, sample: Sample, budget: Budget) -> Statement:
        return fixed_statement(*self._test(sample), budget, self.stake)

    def _test(self, sample: Sample) -> tuple[External, Sample, int]:
        """Returns the arguments of an audit of the answers."""
        require(0 <= self.unscored < len(sample.order), "the split")
        scored = sample.order.span(self.unscored)

        def by_row(values: NDArray[Any]) -> NDArray[Any]:
            require(values.shape == scored.shape and np.isfinite(values).all(), "an answer")
            every = np.zeros(len(sample.y), values.dtype)
            every[scored] = values
            return every

        scores = None if self.scores is None else by_row(self.scores)
        y = sample.y if sample.class_count else sample.target.plain(sample.given)
        rows = Answers(y=y, predictions=by_row(self.answers), scores=scores)
        return External(), dataclasses.replace(sample, rows=rows), self.unscored

"""A fixed scorer with a threshold that guarantees a miss rate, and a bound on its false alarms."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.certificates._ledger import divide, ledger
from pacbayes_jax.models._file import Record
from pacbayes_jax.models._stage import Stage
from pacbayes_jax.models._targets import Target
from pacbayes_jax.models.routes._fixed import binomial_test, ranking_test
from pacbayes_jax.models.routes._route import Claim, Estimate, Route, Sample, require
from pacbayes_jax.models.routes._ties import tied_pairs
from pacbayes_jax.proof._ranks import safe_rank
from pacbayes_jax.tables._table import Table

THEOREM = "order_statistic"
_PARTS = ("the miss rate", "the false alarms")
# Many rows may tie with the threshold's own. If they later came as float32 and scored a hair lower,
# all of them would be missed. Scores are of the order of 1, so this costs next to no false alarms.
_INPUT_ROUNDING = 2.0**-14


def allowance(miss_rate: float, delta: float) -> tuple[float, float]:
    """The miss rate that is proved, which is under the decimal that the user wrote; its delta."""
    return math.nextafter(miss_rate, 0), divide(delta, len(_PARTS))


@dataclasses.dataclass(frozen=True, eq=False)
class Threshold(Route):
    """A row is positive if that class's score leads by at least `threshold`."""

    NAME = "threshold"

    stage: Stage
    unscored: int
    positive: int
    miss_rate: float
    threshold: float = 0.0

    @property
    def steady(self) -> Stage:
        return self.stage

    def decide(self, target: Target, scores: Floats) -> NDArray[Any]:
        return np.where(self.rank(scores) >= 0, self.positive, self._others(scores).argmax(axis=1))

    def rank(self, scores: Floats) -> Floats:
        return self._lead(scores) - self.threshold

    def calibrated(self, table: Table, sample: Sample) -> Self:
        """Sets the threshold inside the range that `prove` accepts."""
        return dataclasses.replace(self, threshold=float(np.mean(self._range(table, sample))))

    def prove(self, table: Table, sample: Sample) -> Claim:
        require(0 <= self.unscored < len(sample.order), "the split")
        require(0 <= self.positive < sample.class_count, "the positive class")
        lowest, highest = self._range(table, sample)
        require(lowest <= self.threshold <= highest, "the threshold")
        miss_rate, delta = allowance(self.miss_rate, sample.delta)

        # Given the labels, the threshold is independent of the other classes' rows.
        errors, tops, by_class = [], [], sample.by_class(self.unscored)
        for k, rows in enumerate(by_class):
            scores, slack = self._scores(table, sample, rows)
            lead = self._lead(scores)
            if k == self.positive:
                bottoms, missed = lead - slack, np.mean(lead < self.threshold)
                # Its own test counts the ranks below the threshold's, whether or not they tie.
                errors.append(np.arange(len(rows)) < safe_rank(len(rows), miss_rate, delta) - 1)
            else:
                others = self._others(scores)
                rivals = np.sum(others >= (others[:, k] - slack)[:, None], axis=1) > 1
                tops.append(lead + slack)
                errors.append((tops[-1] >= lowest) | rivals)
        negatives = np.concatenate(tops)
        positives = by_class.pop(self.positive)
        ties = tied_pairs(self.stage, table, sample, positives, np.concatenate(by_class))
        class_delta = divide(sample.delta, sample.class_count)
        classes = [binomial_test(wrong, class_delta) for wrong in errors]
        classes[self.positive] = classes[self.positive]._replace(measured=float(missed))
        return Claim(
            predictor="deterministic",
            theorem=THEOREM,
            parameters={"threshold": self.threshold, "positives": len(bottoms)},
            ledger=ledger(sample.delta, THEOREM, _PARTS, 1),
            n=len(sample.order) - self.unscored,
            risk=Estimate(self.miss_rate, float(missed)),
            false_alarms=binomial_test(negatives >= lowest, delta),
            mean_bound=self.miss_rate,
            holdout_bound=None,
            classes=classes,
            misranking=ranking_test(bottoms, negatives, sample.delta, ties),
        )

    def _range(self, table: Table, sample: Sample) -> tuple[float, float]:
        """Thresholds that are safe however a tied score is rounded, and hardly lower than that."""
        rows = sample.by_class(self.unscored)[self.positive]
        rank = safe_rank(len(rows), *allowance(self.miss_rate, sample.delta))
        require(rank, "the number of positive rows")
        scores, slack = self._scores(table, sample, rows)
        lowest, highest = (np.sort(self._lead(scores) - k * slack)[rank - 1] for k in (3, 1))
        return lowest, highest

    def _scores(self, table: Table, sample: Sample, rows: Indices) -> tuple[Floats, Floats]:
        """With the most that rounding can move the difference of any two."""
        scores, slack = sample.marks(self.stage, table).scores(rows)
        return scores, 2 * slack.max(axis=1) + _INPUT_ROUNDING

    def _lead(self, scores: Floats) -> Floats:
        return _by_class(scores)[:, self.positive] - self._others(scores).max(axis=1)

    def _others(self, scores: Floats) -> Floats:
        scores = _by_class(scores)
        return np.where(np.arange(scores.shape[1]) == self.positive, -np.inf, scores)

    def record(self) -> Record:
        constants = {name: getattr(self, name) for name in ("unscored", "positive", "miss_rate")}
        return {
            "predictor": self.stage.record(),
            "constants": constants,
            "posterior": {"threshold": self.threshold},
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        stage = Stage.from_record(record["predictor"])
        return cls(stage, **record["constants"], **record["posterior"])


def _by_class(scores: Floats) -> Floats:
    """Two classes share one score, which is the second's lead."""
    return scores if scores.shape[1] > 1 else np.column_stack([np.zeros(len(scores)), scores])

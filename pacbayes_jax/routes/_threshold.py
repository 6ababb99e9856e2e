"""A fixed scorer with a threshold that guarantees a miss rate, and a bound on its false alarms."""

import dataclasses
import math
from typing import Self

import numpy as np

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.certificates import Budget, Estimate, Statement, holdout
from pacbayes_jax.features import Classes
from pacbayes_jax.losses import Loss
from pacbayes_jax.predictors import Thresholded, require
from pacbayes_jax.proof import safe_rank
from pacbayes_jax.routes._fixed import misranking
from pacbayes_jax.routes._route import Route
from pacbayes_jax.routes._sample import Sample

ORDER_STATISTIC = "order_statistic"
# Many rows may tie with the threshold's own. If they later came as float32 and scored a hair lower,
# all of them would be missed. Scores are of the order of 1, so this costs next to no false alarms.
_INPUT_ROUNDING = 2.0**-14


def allowance(loss: Loss, budget: Budget) -> tuple[float, float]:
    """Returns the miss rate to prove, just under the decimal that the user wrote, and its delta."""
    assert loss.limit is not None
    return math.nextafter(loss.limit, 0), miss_shares(budget)[0].delta


def miss_shares(budget: Budget) -> list[Budget]:
    return budget.for_theorem(ORDER_STATISTIC).parts([Phrase("miss-rate"), Phrase("false-alarms")])


@dataclasses.dataclass(frozen=True, eq=False)
class Threshold(Route):
    classifier: Thresholded
    unscored: int

    @property
    def predictor(self) -> Thresholded:
        return self.classifier

    def at(self, threshold: float) -> Self:
        return type(self)(dataclasses.replace(self.classifier, threshold=threshold), self.unscored)

    def calibrated(self, sample: Sample, budget: Budget) -> Self:
        """Returns the route with its threshold inside the range that `prove` accepts."""
        return self.at(float(np.mean(self._range(sample, budget)[1:])))

    def prove(self, sample: Sample, budget: Budget) -> Statement:
        classifier, loss = self.classifier, sample.target.loss
        positive, threshold = classifier.positive, classifier.threshold
        require(0 <= self.unscored < len(sample.order), "the split")
        assert isinstance(sample.target, Classes)
        require(positive == sample.target.position(loss.positive), "the positive class")
        rank, lowest, highest = self._range(sample, budget)
        require(lowest <= threshold <= highest, "the threshold")

        # Given the labels, the threshold is independent of the other classes' rows.
        errors, tops, by_class = [], [], sample.by_class(self.unscored)
        found = [self._scores(sample, rows) for rows in by_class]
        for k, (scores, slack) in enumerate(found):
            lead, others = classifier.compare(scores)
            if k == positive:
                bottoms, missed = lead - slack, float(np.mean(lead < threshold))
                # Its own test counts the ranks below the threshold's, whether or not they tie.
                errors.append(np.arange(len(lead)) < rank - 1)
            else:
                is_beaten = np.sum(others >= (others[:, k] - slack)[:, None], axis=1) > 1
                tops.append(lead + slack)
                errors.append((tops[-1] >= lowest) | is_beaten)
        negatives, each = np.concatenate(tops), budget.shared_by(sample.class_count)
        classes = [holdout(wrong, each, zero_one=True).risk for wrong in errors]
        classes[positive] = classes[positive]._replace(measured=missed)

        order = sorted(range(sample.class_count), key=lambda k: k != positive)
        parts = ((by_class[k], found[k][0][:, 0], found[k][1]) for k in order)
        indices, scores, slack = map(np.concatenate, zip(*parts, strict=True))
        ties = classifier.linear.ties(sample.rows, indices, scores, slack, len(bottoms))
        assert loss.limit is not None
        misses, alarms = miss_shares(budget)
        return Statement(
            Estimate(loss.limit, missed),
            misses,
            ORDER_STATISTIC,
            len(sample.order) - self.unscored,
            {"threshold": threshold, "positives": len(bottoms)},
            false_alarms=holdout(negatives >= lowest, alarms, zero_one=True).risk,
            mean_bound=loss.limit,
            classes=classes,
            misranking=misranking(bottoms, negatives, ties, budget),
        )

    def _range(self, sample: Sample, budget: Budget) -> tuple[int, float, float]:
        """Returns the safe rank, and thresholds that are safe however a tied score is rounded."""
        rows = sample.by_class(self.unscored)[self.classifier.positive]
        rank = safe_rank(len(rows), *allowance(sample.target.loss, budget))
        require(rank, "the number of positive rows")
        scores, slack = self._scores(sample, rows)
        lead = self.classifier.compare(scores)[0]
        lowest, highest = (np.sort(lead - k * slack)[rank - 1] for k in (3, 1))
        return rank, lowest, highest

    def _scores(self, sample: Sample, rows: Indices) -> tuple[Floats, Floats]:
        """Returns the scores, and the most that rounding can move the difference of any two."""
        linear = self.classifier.linear
        require(linear.weights[0].size == sample.target.outputs, "the number of scores")
        cached = sample.scores(linear, rows) if sample.class_count == 2 else None
        scores, slack = linear.scores(sample.rows, rows) if cached is None else cached[:, :, None]
        return scores, 2 * slack.max(axis=1) + _INPUT_ROUNDING

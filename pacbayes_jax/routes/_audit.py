"""Every statement about a model that was fitted elsewhere, from its answers on fresh rows."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._arrays import counts_of
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.certificates import Budget, Estimate, Statement, complement
from pacbayes_jax.features import Classes
from pacbayes_jax.losses import MISRANKING, Costs, MissRate
from pacbayes_jax.predictors import External, require
from pacbayes_jax.routes import _cuts, _limits
from pacbayes_jax.routes._baseline import baseline_bound
from pacbayes_jax.routes._fixed import misranking
from pacbayes_jax.routes._limits import Losses, pieces, upper
from pacbayes_jax.routes._route import Route
from pacbayes_jax.routes._sample import Sample
from pacbayes_jax.routes._subgroups import misranking_by_subgroup, risks_by_subgroup
from pacbayes_jax.routes._threshold import ORDER_STATISTIC, miss_shares
from pacbayes_jax.routes._units import Units
from pacbayes_jax.rows import Split

_EXACT = "clopper_pearson_upper"


@dataclasses.dataclass(frozen=True, eq=False)
class AuditRoute(Route):
    """What was asked. The proof makes every choice again, and the certificate holds the outcome.

    Attributes:
        tested: The positive class, and the threshold if one was given.
        flags: Whether that class means something to the user, who then wants precision and recall.
        min_precision: The precision to choose the threshold for.
        max_error: The error rate to choose the referrals for.
        other: The same as `tested`, for a model to compare with.
    """

    tested: External
    flags: bool = False
    min_precision: float | None = None
    max_error: float | None = None
    other: External | None = None

    @property
    def predictor(self) -> External:
        return self.tested

    def prove(self, sample: Sample, budget: Budget) -> Statement:
        self._check(sample)
        units, loss, rule = Units.of(sample, self.tested.positive), sample.target.loss, self.tested
        if loss == MISRANKING:
            return self._of_ranking(units, budget)
        rank, is_chosen = 0, self.min_precision is not None or isinstance(loss, MissRate)
        if self.min_precision is not None:
            threshold = _cuts.for_precision(units, self.min_precision, budget)
            rule = External(rule.positive, threshold)
        elif isinstance(loss, MissRate):
            threshold, rank = _cuts.for_miss_rate(units, budget)
            rule = External(rule.positive, threshold)
        decisions = rule.predict(sample.target, sample.rows, None)
        losses = rule.losses_of(sample.target, decisions, sample.rows.y)

        def paid(share: Budget) -> tuple[Units, Budget]:
            """Returns the rows and the share for a statement that the choice did not prove."""
            if not is_chosen:
                return units, share
            return units.paying_for(threshold, sample.rows.scores, share)

        scored, share = paid(budget)
        if rank:
            main = _of_misses(units, losses, rank, budget)
        else:
            main = _of_risk(*paid(budget.for_theorem(_theorem(sample))), losses)
            main = dataclasses.replace(main, classes=_of_classes(scored, decisions, share))
        precision, recall = _of_flags(scored, decisions, share) if self.flags else (None, None)
        if precision is not None and self.min_precision is not None:
            flagged = units.y[units(decisions) == rule.positive]
            precision = Estimate(self.min_precision, float(np.mean(flagged == rule.positive)))
        if rank:
            recall = complement(main.risk)
        asked = {"min_precision": self.min_precision, "max_error": self.max_error}
        return dataclasses.replace(
            main,
            parameters={name: value for name, value in asked.items() if value is not None},
            assumptions=tuple(self._trusted(sample)),
            holdout_bound=None if is_chosen else main.risk.bound,
            baseline_bound=None if is_chosen else self._baseline(units, budget),
            misranking=_of_scores(units, budget),
            positive=rule.positive if self.flags else None,
            threshold=rule.threshold,
            precision=precision,
            recall=recall,
            subgroups=risks_by_subgroup(scored, losses, share) if sample.rows.by else {},
            referral=self._referral(units, decisions, budget),
            difference=self._difference(scored, losses, share),
        )

    def _check(self, sample: Sample) -> None:
        """Refuses what only an edited file could ask."""
        target, rule = sample.target, self.tested
        loss = target.loss
        require(loss._SERVES_FIT or loss == MISRANKING or isinstance(loss, Costs), "the loss")
        choices = [self.min_precision is not None, isinstance(target.loss, MissRate)]
        require(sum(choices) + (rule.threshold is not None) <= 1, "the threshold")
        require(self.max_error is None or not any(choices), "the referrals")
        require(all(x is None or 0 < x < 1 for x in (self.min_precision, self.max_error)), "a goal")
        require(0 <= rule.positive < max(2, sample.class_count), "the positive class")
        require(self.other is None or self.other.positive == rule.positive, "the positive class")
        thresholds = rule.threshold, self.other and self.other.threshold
        needs_two = sample.rows.scores is not None or isinstance(target.loss, Costs)
        require(sample.class_count == 2 or not (needs_two or thresholds != (None, None)), "a class")
        # Where the positive class bears on the risk, the certificate must name it.
        is_sided = any(choices) or rule.threshold is not None or isinstance(loss, Costs)
        require(self.flags or not is_sided, "the positive class")
        require(self.other is None or not isinstance(loss, MissRate), "the comparison")
        if isinstance(target, Classes) and isinstance(target.loss, MissRate):
            require(rule.positive == target.position(target.loss.positive), "the positive class")

    def _trusted(self, sample: Sample) -> Iterator[Phrase]:
        for code, rule in (("fixed-threshold", self.tested), ("other-threshold", self.other)):
            if rule is not None and rule.threshold is not None:
                yield Phrase(code, threshold=rule.threshold)
        loss = sample.target.loss
        if isinstance(loss, MissRate | Costs) or self.min_precision or self.max_error:
            yield Phrase("fixed-goal")
        if sample.rows.by:
            yield Phrase("fixed-subgroups")
        if self.other is not None:
            yield Phrase("other-model")

    def _of_ranking(self, units: Units, budget: Budget) -> Statement:
        """Returns the statement for scores alone, whose risk is 1 - AUC."""
        share = budget.for_theorem("kl_inv_upper")
        risk = _of_scores(units, share)
        assert risk is not None
        return Statement(
            risk,
            share,
            "kl_inv_upper",
            int(counts_of(units.y, 2).min()),
            assumptions=tuple(self._trusted(units.sample)),
            baseline_bound=0.5,
            misranking=risk,
            positive=units.positive,
            subgroups=misranking_by_subgroup(units, budget) if units.rows.by else {},
        )

    def _baseline(self, units: Units, budget: Budget) -> float | None:
        sample, y = units.sample, units.rows.y
        if not sample.class_count or sample.target.balanced:
            return baseline_bound(sample, 0, budget, Split())
        # The answer is picked on these rows, so every class pays its share.
        is_costs = isinstance(sample.target.loss, Costs)
        answers = (0, 1) if is_costs else (int(counts_of(units.y, sample.class_count).argmax()),)
        losses = (self.tested.losses_of(sample.target, answer, y) for answer in answers)
        share = budget.shared_by(sample.class_count)
        return min(_of_risk(units, share, one).risk.bound for one in losses)

    def _referral(self, units: Units, decisions: NDArray[Any], budget: Budget) -> Any:
        if self.max_error is None:
            return None
        errors = self.tested.errors(units.sample.target, decisions, units.rows.y)
        confidence = self.tested.confidence(units.rows)
        return _cuts.referral(units, confidence, errors, self.max_error, budget)

    def _difference(self, units: Units, losses: Losses, budget: Budget) -> Any:
        if self.other is None:
            return None
        rows, y = units.rows, units.y
        others = self.other.losses_of(
            units.sample.target, self.other.decisions(rows.against), rows.y
        )
        ours, theirs = (units.parts(units(x), y) for x in (losses, others))
        each, pairs = budget.shared_by(len(ours)), zip(ours, theirs, strict=True)
        found = [_limits.difference(a.losses, b.losses, each) for a, b in pairs]
        return _limits.summed(ours, found), len(y)


def _theorem(sample: Sample) -> str:
    loss = sample.target.loss
    is_exact = (loss._IS_RATE or isinstance(loss, Costs)) and not sample.order.grouped
    return _EXACT if is_exact or sample.target.balanced else "betting"


def _of_risk(units: Units, budget: Budget, losses: Losses) -> Statement:
    if (theorem := _theorem(units.sample)) != _EXACT:
        means = units.means(losses)
        return Statement(upper(means, budget), budget, theorem, len(means))
    parts, shares = units.parts(units(losses), y := units.y), [budget]
    if units.sample.target.balanced:
        shares = budget.by_class(len(parts))
    elif len(parts) > 1:
        shares = budget.parts([Phrase("any-error"), Phrase("dearer-error")])
    return Statement(_limits.upper_of_parts(parts, shares), shares[0], theorem, len(y))


def _of_misses(units: Units, errors: Losses, rank: int, budget: Budget) -> Statement:
    """Given the labels, the threshold is independent of the other class's rows."""
    parts, positive = pieces(units(errors), units.y, 2), units.positive
    misses, alarms = miss_shares(budget)
    missed, each = float(parts[positive].mean()), budget.shared_by(2)
    classes = [upper(part, each) for part in parts]
    # Its own test counts the ranks below the threshold's, whether or not they tie.
    classes[positive] = Estimate(_limits.rate(rank - 1, len(parts[positive]), each).bound, missed)
    assert units.sample.target.loss.limit is not None
    return Statement(
        Estimate(units.sample.target.loss.limit, missed),
        misses,
        ORDER_STATISTIC,
        len(units.y),
        false_alarms=upper(parts[1 - positive], alarms),
        classes=classes,
    )


def _of_classes(units: Units, decisions: NDArray[Any], budget: Budget) -> list[Estimate]:
    if not (count := units.sample.class_count):
        return []
    y, each = units.y, budget.shared_by(count)
    table = counts_of(2 * y + (units(decisions) != y), 2 * count).reshape(count, 2)
    return [_limits.rate(wrong, right + wrong, each) for right, wrong in table]


def _of_flags(units: Units, decisions: NDArray[Any], budget: Budget) -> tuple[Estimate, Estimate]:
    """Returns lower bounds on the precision and on the recall, each with the whole budget."""
    is_flagged, is_positive = units(decisions) == units.positive, units.y == units.positive
    hits = np.count_nonzero(is_flagged & is_positive)
    precision, recall = (
        complement(_limits.rate(n - hits, n, budget))
        for n in map(np.count_nonzero, (is_flagged, is_positive))
    )
    return precision, recall


def _of_scores(units: Units, budget: Budget) -> Estimate | None:
    if units.rows.scores is None:
        return None
    by_class = pieces(units(units.rows.scores), units.y, 2)
    return misranking(by_class[units.positive], by_class[1 - units.positive], None, budget)

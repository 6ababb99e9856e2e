"""The record of a guarantee."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal

from pacbayes_jax._phrases import Phrase
from pacbayes_jax.certificates._budget import Share
from pacbayes_jax.certificates._findings import Comparison, Referral
from pacbayes_jax.certificates._text import report
from pacbayes_jax.losses import ZERO_ONE, Loss


@dataclasses.dataclass(frozen=True, kw_only=True)
class Certificate:
    """With probability at least 1 - `delta`, the true risk of `predictor` is at most `bound`.

    `print` gives a report in plain words, and `to_dict` the same for a program.

    Attributes:
        bound: The guarantee, rounded up, in the loss's units.
        delta: The whole failure probability. The ledger sums to no more.
        predictor: "gibbs" draws afresh for each row; "deterministic" is repeatable.
        theorem: The inequality: a name in `pb.bounds`, "sequential", "betting" or
            "order_statistic".
        parameters: That theorem's other arguments.
        loss: The loss, with its range and units.
        quantity: What the risk of that loss is called.
        max_loss: The top of its range, which is infinite for `gibbs.certify_hostile`'s `variance`.
        n: The rows that were scored, or the groups of rows. The prior saw none of them.
        unit: "rows", "groups" or "tasks": what n counts.
        max_weight: The cap on the rows' weights, or None if they have none. With weights, every
            risk is E[weight x loss] / E[weight], and n counts the rows that thinning kept.
        empirical_risk: The risk on those rows, rounded up. If it was sampled, this is a Monte-Carlo
            bound on it, and `parameters["mc_risk"]` is the measurement.
        kl: KL(posterior || prior), rounded up.
        ledger: Each share of delta, with its purpose.
        assumptions: What was taken on trust.
        mean_predictor_bound: The same promise for `predict_mean`, or the posterior's mean.
        mean_predictor_separate: Whether that is a separate statement. If not, it holds together
            with `bound`.
        miss_rate_bound: Under `losses.miss_rate`, the same as `bound`.
        false_alarm_bound: Then the share of other rows that are called positive is at most this,
            together with `bound`; `empirical_false_alarms` is what was measured.
        class_counts: How many rows of the data have each label, whether or not they were scored.
        positive: The label that an audit's threshold, precision and recall are about.
        threshold: An audit calls a row positive if its score is at least this.
        notes: What `fit` or `audit` read and guessed, and their warnings.
        holdout_bound: A plain hold-out test of the same learner, in the same order of rows.
        baseline_bound: A bound on the best constant predictor.
        class_bounds: For each label, a bound on the error rate among the rows that have it. They
            hold all at once; `class_risks` is what was measured, or None with no row.
        auc_bound: For two classes, the AUC of `decision_function` is at *least* this;
            `empirical_auc` is what was measured, with a tie counted as one half. For a
            `pb.ranking.Ranker` it covers `predict`, and is just 1 - `bound`.
        improvement_bound: For a policy, its mean reward exceeds the logging policy's by at *least*
            this, which may be negative.
        precision_bound: At *least* this share of the rows that are called positive are so;
            `empirical_precision` is what was measured.
        recall_bound: At *least* this share of the positive rows are called so; `empirical_recall`
            is what was measured.
        subgroup_bounds: For each subgroup, the least and the most that its risk can be. They hold
            all at once, and with `gap_bounds`, which gives the same for each column's highest risk
            less its lowest. `subgroup_risks` was measured, on `subgroup_counts` rows.
        referral: The rows to refer to a person, with the error rate on the rest.
        comparison: The difference from another model's risk, with a verdict.

    From `holdout_bound` on, each is a separate statement, at a `delta` of its own.
    """

    bound: float
    delta: float
    predictor: Literal["gibbs", "deterministic"]
    theorem: str
    parameters: Mapping[str, Any]
    loss: str
    quantity: str = "error rate"
    max_loss: float = 1.0
    n: int
    unit: Literal["rows", "groups", "tasks"] = "rows"
    max_weight: float | None = None
    empirical_risk: float
    kl: float
    ledger: tuple[Share, ...]
    assumptions: tuple[Phrase, ...]
    mean_predictor_bound: float | None
    mean_predictor_separate: bool = False
    miss_rate_bound: float | None = None
    false_alarm_bound: float | None = None
    empirical_false_alarms: float | None = None
    notes: tuple[str, ...] = ()
    holdout_bound: float | None = None
    baseline_bound: float | None = None
    class_bounds: Mapping[Any, float] | None = None
    class_risks: Mapping[Any, float | None] | None = None
    auc_bound: float | None = None
    empirical_auc: float | None = None
    improvement_bound: float | None = None
    class_counts: Mapping[Any, int] | None = None
    positive: Any = None
    threshold: float | None = None
    precision_bound: float | None = None
    empirical_precision: float | None = None
    recall_bound: float | None = None
    empirical_recall: float | None = None
    subgroup_bounds: Mapping[str, tuple[float, float]] | None = None
    subgroup_risks: Mapping[str, float | None] | None = None
    subgroup_counts: Mapping[str, int] | None = None
    gap_bounds: Mapping[str, tuple[float, float]] | None = None
    referral: Referral | None = None
    comparison: Comparison | None = None
    _loss: Loss = dataclasses.field(default=ZERO_ONE, repr=False)  # what `loss` puts into words

    @property
    def vacuous(self) -> bool:
        """Whether the bound is the largest possible loss, and so says nothing."""
        return self.bound >= self.max_loss

    def to_dict(self) -> dict[str, Any]:
        """Returns the fields and `vacuous`, as values for strict JSON: infinity becomes None."""
        fields = dataclasses.asdict(self)
        del fields["_loss"]
        if (other := self.comparison) is not None:
            fields["comparison"] |= {"verdict": other.verdict, "rows_needed": other.rows_needed}
        return _plain(fields) | {"vacuous": self.vacuous}

    def __str__(self) -> str:
        return report(self)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        # JSON's keys are text, and the labels 1 and "1" must stay apart.
        spell = str if len(set(map(str, value))) == len(value) else repr
        return {spell(key): _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, Phrase):
        return str(value)
    return None if value == math.inf else value

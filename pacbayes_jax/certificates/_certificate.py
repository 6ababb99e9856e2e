"""The record of a guarantee."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from pacbayes_jax.certificates._ledger import Share
from pacbayes_jax.certificates._text import report

ZERO_ONE = "zero-one (the share of wrong predictions, from 0 to 1)"
BOUNDED = "the caller's own (from 0 to 1)"

INDEPENDENT_ROWS = (
    "The rows are independent draws from one distribution, and new rows will come from it too."
)
ONE_RUN = (
    "This is the only run that counts: trying several seeds or settings and keeping the best "
    "bound voids the guarantee."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Certificate:
    """With probability at least 1 - `delta`, the true risk of `predictor` is at most `bound`.

    `print` gives a report in plain words, and `to_dict` the same for a program.

    Attributes:
        bound: The guarantee, rounded up, in the loss's units.
        delta: The whole failure probability. The ledger sums to no more.
        predictor: "gibbs" draws fresh weights for each row; "deterministic" is repeatable.
        theorem: The inequality, by its name in `pb.bounds`.
        parameters: That theorem's other arguments.
        loss: The loss, with its range and units.
        n: The rows that were scored. The prior saw none of them.
        empirical_risk: The risk on those rows, rounded up.
        kl: KL(posterior || prior), rounded up.
        ledger: Each share of delta, with its purpose.
        assumptions: What was taken on trust.
        mean_predictor_bound: The same promise for the posterior's mean, under the same delta.
        notes: What `fit` read and what it guessed.
        holdout_bound: A plain hold-out test of the prior's predictor, on the same split.
        baseline_bound: A bound on the best constant predictor.
        class_bounds: For each label, a bound on the error among its rows; they hold together.

    The last three come from `fit`. Each is a separate statement, at a `delta` of its own.
    """

    bound: float
    delta: float
    predictor: Literal["gibbs", "deterministic"]
    theorem: str
    parameters: Mapping[str, Any]
    loss: str
    n: int
    empirical_risk: float
    kl: float
    ledger: tuple[Share, ...]
    assumptions: tuple[str, ...]
    mean_predictor_bound: float | None
    notes: tuple[str, ...] = ()
    holdout_bound: float | None = None
    baseline_bound: float | None = None
    class_bounds: Mapping[str, float] | None = None

    @property
    def vacuous(self) -> bool:
        """Whether the bound is the largest possible loss, and so says nothing."""
        return self.bound >= 1

    def to_dict(self) -> dict[str, Any]:
        """The fields and `vacuous`, as plain values for `json.dumps`."""
        return _plain(dataclasses.asdict(self)) | {"vacuous": self.vacuous}

    def __str__(self) -> str:
        return report(self)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value

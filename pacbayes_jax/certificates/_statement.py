"""What a proof shows, before it is put in the user's units. Risks here run from 0 to 1."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._phrases import Phrase
from pacbayes_jax.bounds.internal import FORMULAS, Theorem
from pacbayes_jax.certificates._budget import Budget
from pacbayes_jax.certificates._findings import Referral
from pacbayes_jax.certificates._own import OwnTheorem
from pacbayes_jax.proof import evaluate, holdout_upper, theorem_upper


class Estimate(NamedTuple):
    """An upper bound on a risk, and the measurement that it came from."""

    bound: float
    measured: float | None  # None if there were no rows


NOTHING_KNOWN = Estimate(1.0, None)


class Interval(NamedTuple):
    """Exact limits that hold together, and the measurement."""

    lower: Fraction
    upper: Fraction
    measured: float | None


class Subgroup(NamedTuple):
    risk: Interval
    n: int


def complement(estimate: Estimate) -> Estimate:
    """Returns a lower bound on 1 less the risk, and its measurement, both rounded down."""
    bound, measured = estimate
    return Estimate(
        rounded_down(1 - Fraction(bound)),
        None if measured is None else rounded_down(1 - Fraction(measured)),
    )


def rounded(exact: Fraction) -> float:
    """Returns the least float that is no less than this."""
    return float(exact) if float(exact) >= exact else math.nextafter(exact, math.inf)


def rounded_down(exact: Fraction) -> float:
    return 0.0 - rounded(-exact)


@dataclasses.dataclass(frozen=True)
class Statement:
    """A bound on a risk, with any separate statements about the same predictor.

    `budget` is the share that `risk` was proved with. The other fields are as in `Certificate`.
    """

    risk: Estimate
    budget: Budget
    theorem: str
    n: int
    parameters: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    _: dataclasses.KW_ONLY
    predictor: Literal["gibbs", "deterministic"] = "deterministic"
    kl: float = 0.0
    assumptions: Sequence[Phrase] = ()
    false_alarms: Estimate | None = None
    mean_bound: float | None = None
    mean_separate: bool = False
    holdout_bound: float | None = None
    baseline_bound: float | None = None
    classes: Sequence[Estimate] = ()
    misranking: Estimate | None = None  # 1 - AUC
    improvement: float | None = None
    positive: int | None = None  # its place among the classes
    threshold: float | None = None
    precision: Estimate | None = None  # this bound and the next are lower ones
    recall: Estimate | None = None
    subgroups: Mapping[str, Mapping[str, Subgroup]] = dataclasses.field(default_factory=dict)
    referral: Referral | None = None
    difference: tuple[Interval, int] | None = None  # from another model's risk, and its n


def pac_bayes(
    theorem: Theorem,
    parameters: Mapping[str, Any],
    budget: Budget,
    *,
    n: int,
    top: float = 1.0,
    **measured: float,
) -> Statement:
    """Bounds a Gibbs risk in [0, top], from upper bounds on `risk`, `kl` and any other term."""
    known = {**parameters, **measured, "n": n, "delta": budget.delta}
    if isinstance(theorem, OwnTheorem):
        bound = min(top, theorem.bound(known))
    else:
        bound = theorem_upper(theorem, known, top)
    if parts := theorem.parts(parameters):  # the formula divides its delta among these by itself
        budget = budget.parts(parts)[0]
    risk = Estimate(bound, measured["risk"])
    return Statement(
        risk, budget, theorem.name, n, parameters, predictor="gibbs", kl=measured["kl"]
    )


def one_draw(risk: float, log_ratio: float, budget: Budget, *, n: int) -> Statement:
    """Bounds the risk of a single draw from a posterior, by the disintegrated PAC-Bayes bound."""
    known = {"risk": risk, "log_ratio": log_ratio, "n": n, "delta": budget.delta}
    bound = min(1.0, evaluate(FORMULAS["disintegrated"], known))
    return Statement(Estimate(bound, risk), budget, "disintegrated", n, {"log_ratio": log_ratio})


def holdout(losses: NDArray[Any], budget: Budget, *, zero_one: bool) -> Statement:
    """Bounds a fixed predictor's risk: exactly if each loss is 0 or 1, and else by the kl bound."""
    theorem = "clopper_pearson_upper" if zero_one else "kl_inv_upper"
    risk = NOTHING_KNOWN
    if len(losses):
        losses = losses.astype(np.float64)
        risk = Estimate(*holdout_upper(losses, budget.delta, zero_one=zero_one, tie=budget.tie))
    return Statement(risk, budget.for_theorem(theorem), theorem, len(losses))

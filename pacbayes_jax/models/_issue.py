"""From a route's claim to a certificate in the user's own labels and units."""

from collections.abc import Iterable

import numpy as np
from flint import arb

from pacbayes_jax._checks import Floats
from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._ledger import divide
from pacbayes_jax.certificates._units import Units
from pacbayes_jax.models._targets import Classes
from pacbayes_jax.models.routes._fixed import holdout_test
from pacbayes_jax.models.routes._route import Claim, Sample
from pacbayes_jax.proof._balls import precise, round_up
from pacbayes_jax.proof._linear import losses_upper

_CONSTANT_SHARE = 0.2


def issue(claim: Claim, sample: Sample, units: Units, assumptions: Iterable[str]) -> Certificate:
    def scaled(value: float | None) -> float | None:
        return None if value is None else units.scale_up(value)

    labels = sample.target.labels.tolist() if isinstance(sample.target, Classes) else []
    classes = dict(zip(labels, claim.classes, strict=True))
    alarms, misranking = claim.false_alarms, claim.misranking
    unscored = len(sample.order) - claim.n
    return Certificate(
        bound=units.scale_up(claim.risk.bound),
        delta=sample.delta,
        predictor=claim.predictor,
        theorem=claim.theorem,
        parameters=claim.parameters,
        loss=units.loss,
        quantity=units.quantity,
        max_loss=units.largest,
        n=claim.n,
        unit="groups" if sample.order.grouped else "rows",
        empirical_risk=units.scale_up(1.0 if claim.risk.measured is None else claim.risk.measured),
        kl=claim.kl,
        ledger=claim.ledger,
        assumptions=tuple(assumptions),
        mean_predictor_bound=scaled(claim.mean_bound),
        mean_predictor_separate=claim.mean_separate,
        miss_rate_bound=None if alarms is None else claim.risk.bound,
        false_alarm_bound=None if alarms is None else alarms.bound,
        empirical_false_alarms=None if alarms is None else alarms.measured,
        holdout_bound=scaled(claim.holdout_bound),
        baseline_bound=scaled(_baseline(sample, unscored) if alarms is None else None),
        class_bounds={label: one.bound for label, one in classes.items()} or None,
        class_risks={label: one.measured for label, one in classes.items()} or None,
        auc_bound=None if misranking is None else _complement(misranking.bound),
        empirical_auc=None if misranking is None else _complement(misranking.measured),
    )


def _complement(value: float | None) -> float | None:
    """1 - value, rounded down. From 1/2 up, the subtraction is exact."""
    if value is None:
        return None
    return 1 - value if value >= 0.5 or not value else float(np.nextafter(1 - value, 0))


def _baseline(sample: Sample, unscored: int) -> float | None:
    """A bound on always giving the same answer. The first `unscored` may have set the clip."""
    target, y, order = sample.target, sample.y, sample.order
    if target.balanced:
        with precise():
            return round_up(1 - 1 / arb(sample.class_count))
    if isinstance(target, Classes):
        # The commonest class is picked on all the rows, so every class pays its share.
        shared = Sample(target, y, order, divide(sample.delta, sample.class_count))
        return holdout_test(shared, 1.0 * (y != np.bincount(y).argmax()), 0).risk.bound
    start = max(4, unscored, round(_CONSTANT_SHARE * len(order)))
    if start >= len(order):
        return None
    seen = y[order.ones(0, start)[:2000]]
    options = np.quantile(seen, np.linspace(0, 1, 101))
    constant = min(options, key=lambda option: float(_losses(target.loss, option, seen).sum()))
    return holdout_test(sample, _losses(target.loss, constant, y), start).risk.bound


def _losses(loss: str, constant: float, y: Floats) -> Floats:
    return losses_upper(
        loss, np.array([constant]), lambda b: np.ones((len(b), 1)), y, np.arange(len(y))
    )

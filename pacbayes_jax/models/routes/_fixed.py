"""Tests of one fixed predictor, from its losses on the rows from `start` on.

`losses` has an entry for every row of the table, and those before `start` are never read.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats
from pacbayes_jax.certificates._ledger import divide, ledger
from pacbayes_jax.models._stage import Stage
from pacbayes_jax.models.routes._route import (
    NOTHING_KNOWN,
    Claim,
    Estimate,
    Proved,
    Sample,
    average,
    unit_means,
)
from pacbayes_jax.models.routes._ties import tied_pairs
from pacbayes_jax.proof._linear import ZERO_OR_ONE, mean_upper
from pacbayes_jax.proof._ranks import misranking_upper
from pacbayes_jax.proof._sequential import Bet, bets_upper, sequential_upper
from pacbayes_jax.proof._theorems import holdout_upper
from pacbayes_jax.tables._table import Table

MOST_STAKE = 0.99


def fixed_losses(stage: Stage, table: Table, sample: Sample, start: int) -> Floats:
    return sample.marks(stage, table).losses(sample.order.span(start))


def holdout_test(sample: Sample, losses: Floats, start: int, stake: float | None = None) -> Proved:
    """Exact where the loss is 0 or 1. Otherwise a stake gains from a small variance."""
    order, delta = sample.order, sample.delta
    if sample.target.balanced and stake is None:
        return Proved(average(class_tests(sample, losses, start)), "clopper_pearson_upper", {})
    parameters = {"rows": [len(order) - start], "stakes": [stake]}
    if sample.target.balanced and stake is not None:
        classes = sample.by_class(start)
        share, total = 1 / len(classes), stake * (len(order) - start) / len(classes)
        bets = [
            Bet(share, min(MOST_STAKE, total / max(1, len(rows))), losses[rows], np.ones(len(rows)))
            for rows in classes
        ]
        return Proved(betting(bets, delta), "sequential", parameters)
    units = unit_means(losses[order.span(start)], order.sizes(start))
    if sample.target.loss in ZERO_OR_ONE and not order.grouped:
        return Proved(binomial_test(units, delta), "clopper_pearson_upper", {})
    if stake is None:
        return Proved(Estimate(*holdout_upper(units, delta, zero_one=False)), "kl_inv_upper", {})
    return Proved(Estimate(*sequential_upper([stake], [units], delta)), "sequential", parameters)


def holdout_claim(
    sample: Sample, losses: Floats, start: int, stake: float | None, misranking: Estimate | None
) -> Claim:
    risk, theorem, parameters = holdout_test(sample, losses, start, stake)
    by_class = sample.target.balanced and stake is None
    return Claim(
        predictor="deterministic",
        theorem=theorem,
        parameters=parameters,
        ledger=ledger(sample.delta, theorem, class_parts(sample) if by_class else [""], 1),
        n=len(sample.order) - start,
        risk=risk,
        mean_bound=risk.bound,
        holdout_bound=holdout_test(sample, losses, start).risk.bound,
        classes=class_tests(sample, losses, start),
        misranking=misranking,
    )


def class_parts(sample: Sample) -> list[str]:
    return [f"class {k + 1} of {sample.class_count}" for k in range(sample.class_count)]


def class_tests(sample: Sample, losses: Floats, start: int) -> list[Estimate]:
    if not sample.class_count:
        return []
    delta = divide(sample.delta, sample.class_count)
    return [binomial_test(losses[rows], delta) for rows in sample.by_class(start)]


def binomial_test(errors: NDArray[Any], delta: float) -> Estimate:
    if not len(errors):
        return NOTHING_KNOWN
    return Estimate(*holdout_upper(errors.astype(np.float64), delta, zero_one=True))


def betting(bets: list[Bet], delta: float) -> Estimate:
    if not any(len(bet.losses) for bet in bets):
        return NOTHING_KNOWN
    means = [np.average(b.losses, weights=b.weights) if len(b.losses) else 1.0 for b in bets]
    measured = np.array([np.dot([bet.share for bet in bets], means)])
    return Estimate(bets_upper(bets, delta), mean_upper(measured))


def ranking_test(positives: Floats, negatives: Floats, delta: float, ties: int) -> Estimate:
    """From the least that each positive's score can be, and the most for each negative."""
    if not len(positives) or not len(negatives):
        return NOTHING_KNOWN
    return Estimate(*misranking_upper(positives, negatives, delta, ties))


def stage_ranking(stage: Stage, table: Table, sample: Sample, start: int) -> Estimate | None:
    if sample.class_count != 2:
        return None
    negatives, positives = sample.by_class(start)
    (low, low_slack), (high, high_slack) = (
        sample.marks(stage, table).scores(rows) for rows in (negatives, positives)
    )
    ties = tied_pairs(stage, table, sample, positives, negatives)
    return ranking_test((high - high_slack)[:, 0], (low + low_slack)[:, 0], sample.delta, ties)

"""Tests of one fixed predictor, on the rows from `start` on."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from pacbayes_jax import proof
from pacbayes_jax._checks import Floats
from pacbayes_jax.certificates import NOTHING_KNOWN, Budget, Estimate, Statement, holdout
from pacbayes_jax.predictors import FixedPredictor
from pacbayes_jax.routes._route import average
from pacbayes_jax.routes._sample import Sample

MOST_STAKE = 0.99


def fixed_statement(
    predictor: FixedPredictor, sample: Sample, start: int, budget: Budget, stake: float | None
) -> Statement:
    """Bounds the risk, and separately the error in each class and the AUC."""
    test, count = (predictor, sample, start), sample.class_count
    main = holdout_test(*test, budget, stake)
    plain = main if stake is None else holdout_test(*test, budget)
    return dataclasses.replace(
        main,
        mean_bound=main.risk.bound,
        holdout_bound=plain.risk.bound,
        classes=class_tests(*test, [budget.shared_by(count)] * count) if count else (),
        misranking=ranking_test(*test, budget),
    )


def holdout_test(
    predictor: FixedPredictor,
    sample: Sample,
    start: int,
    budget: Budget,
    stake: float | None = None,
) -> Statement:
    """Bounds the risk: exactly where a loss is 0 or 1, and else by betting, if there is a stake."""
    n, is_balanced = len(sample.order) - start, sample.target.balanced
    zero_one = sample.target.loss._IS_RATE and not sample.order.grouped
    if is_balanced:  # the sample keeps these, which saves a pass for each class
        sample.losses(predictor, sample.order.one_per_group(start))
    if is_balanced and stake is None:
        theorem = "clopper_pearson_upper"
        budgets = budget.for_theorem(theorem).by_class(sample.class_count)
        return Statement(
            average(class_tests(predictor, sample, start, budgets)), budgets[0], theorem, n
        )
    if not is_balanced and (zero_one or stake is None):
        return holdout(unit_losses(predictor, sample, start), budget, zero_one=zero_one)
    assert stake is not None
    budget = budget.for_theorem("sequential")
    if is_balanced:
        classes = [sample.losses(predictor, rows) for rows in sample.by_class(start)]
        share, total = 1 / len(classes), stake * n / len(classes)
        bets = [
            proof.Bet(
                share, min(MOST_STAKE, total / max(1, len(losses))), losses, np.ones(len(losses))
            )
            for losses in classes
        ]
        risk = betting(bets, budget)
    else:
        losses = unit_losses(predictor, sample, start)
        risk = Estimate(*proof.sequential_upper([stake], [losses], budget.markov_delta))
    return Statement(risk, budget, "sequential", n, {"rows": [n], "stakes": [stake]})


def unit_losses(
    predictor: FixedPredictor, sample: Sample, start: int, stop: int | None = None
) -> Floats:
    """Returns the loss of each independent unit: of a row, or the mean over a group."""
    losses = sample.losses(predictor, sample.order.span(start, stop))
    return proof.group_means_upper(losses, sample.order.sizes(start, stop))


def class_tests(
    predictor: FixedPredictor, sample: Sample, start: int, budgets: Sequence[Budget]
) -> list[Estimate]:
    return [
        holdout(sample.losses(predictor, rows), budget, zero_one=True).risk
        for rows, budget in zip(sample.by_class(start), budgets, strict=True)
    ]


def betting(bets: list[proof.Bet], budget: Budget) -> Estimate:
    if not any(len(bet.losses) for bet in bets):
        return NOTHING_KNOWN
    means = [np.average(b.losses, weights=b.weights) if len(b.losses) else 1.0 for b in bets]
    measured = np.array([np.dot([bet.share for bet in bets], means)])
    return Estimate(proof.bets_upper(bets, budget.markov_delta), proof.mean_upper(measured))


def ranking_test(
    predictor: FixedPredictor, sample: Sample, start: int, budget: Budget
) -> Estimate | None:
    """Bounds 1 - AUC, if there are two classes and the predictor has a score to rank them by."""
    if sample.class_count != 2:
        return None
    negatives, positives = sample.by_class(start)
    indices, split = np.concatenate([positives, negatives]), len(positives)
    if (found := sample.scores(predictor, indices)) is None:
        return None
    scores, slack = found
    ties = predictor.ties(sample.rows, indices, scores, slack, split)
    return misranking((scores - slack)[:split], (scores + slack)[split:], ties, budget)


def misranking(positives: Floats, negatives: Floats, ties: int | None, budget: Budget) -> Estimate:
    """Bounds 1 - AUC, from the least that each positive scores, and the most for each negative."""
    if not len(positives) or not len(negatives):
        return NOTHING_KNOWN
    return Estimate(*proof.misranking_upper(positives, negatives, budget.delta, ties))

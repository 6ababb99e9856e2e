"""Builds one fixed predictor: for a hold-out test, or with a threshold for a miss rate."""

import math

from pacbayes_jax._checks import InputError
from pacbayes_jax.features import Classes
from pacbayes_jax.fitting._context import Builder, Built, FitContext, by_size
from pacbayes_jax.fitting._forecast import Forecast
from pacbayes_jax.fitting._learner import LEARNING_ROWS, EnsembleSpec
from pacbayes_jax.predictors import LinearPredictor, Thresholded
from pacbayes_jax.proof import positives_needed, safe_rank
from pacbayes_jax.routes import Holdout, Threshold, allowance, unit_losses


def learning_count(size: int, regression: bool, is_best: bool = False) -> int:
    share = by_size(size, 0.56 if is_best else 0.5, 0.8)
    return min(LEARNING_ROWS, round(size * max(share, 0.7 if regression else 0)))


def _tested(context: FitContext) -> Built:
    stage, spec, note = _fit(context)
    forecast = Forecast.of(spec)
    stake = forecast.stake(len(context.order) - context.unscored, context.stake_delta)
    scored = unit_losses(stage, context.sample, context.unscored)
    return Built(Holdout(stage, context.unscored, stake), note, None, scored, forecast.left_out)


def _thresholded(context: FitContext) -> Built:
    sample, loss = context.sample, context.target.loss
    assert isinstance(context.target, Classes)
    positive = context.target.position(loss.positive)
    positives = len(sample.by_class(context.unscored)[positive])
    if not safe_rank(positives, *allowance(loss, context.budget)):
        needed = positives_needed(*allowance(loss, context.budget))
        size, label = len(context.order), loss.positive
        raise InputError(
            f"A miss rate of {loss.limit:g} at delta={context.options.delta:g} needs at least "
            f"{needed:,} held-out {context.unit} labelled {label!r}, and there are {positives:,}. "
            f"Bring about {math.ceil(1.1 * needed * size / (size - context.unscored)):,} such "
            f"{context.unit} in all, or allow a higher miss rate."
            + " A row counts only as its weight over the cap."
            * (context.order.whole is not None)
        )
    stage, _, note = _fit(context)
    route = Threshold(Thresholded(stage, positive), context.unscored).calibrated(
        sample, context.budget
    )
    return Built(route, f"{note} Their {positives:,} positives set its threshold.")


def _fit(context: FitContext) -> tuple[LinearPredictor, EnsembleSpec, str]:
    with context.bar("Fitting", context.unit, total=context.unscored) as bar:
        stage, spec = context.fit_first(context.unscored)
        bar.update(context.unscored)
    note = (
        f"One predictor was fitted on the first {context.unscored:,}, on {spec.names} features, "
        "and scored on the rest."
    )
    return stage, spec, note


HOLDOUT = Builder(learning_count, _tested, splits=32, fits=(12, 4))
THRESHOLD = Builder(learning_count, _thresholded)

"""Builds one fixed predictor: for a hold-out test, or with a threshold for a miss rate."""

import math

from pacbayes_jax._checks import InputError
from pacbayes_jax.features._targets import Classes
from pacbayes_jax.fitting._forecast import Forecast
from pacbayes_jax.fitting._job import Builder, Built, Job, by_size
from pacbayes_jax.fitting._learner import LEARNING_ROWS, Recipe
from pacbayes_jax.predictors._linear import LinearPredictor, Thresholded
from pacbayes_jax.proof._ranks import positives_needed, safe_rank
from pacbayes_jax.routes._holdout import Holdout
from pacbayes_jax.routes._threshold import Threshold, allowance


def learning_count(size: int, regression: bool) -> int:
    return min(LEARNING_ROWS, round(size * max(by_size(size, 0.5, 0.8), 0.7 if regression else 0)))


def _tested(job: Job) -> Built:
    stage, recipe, note = _fit(job)
    stake = Forecast.of(recipe).stake(len(job.order) - job.unscored, job.options.delta)
    return Built(Holdout(stage, job.unscored, stake), note)


def _thresholded(job: Job) -> Built:
    sample, loss = job.sample, job.target.loss
    assert isinstance(job.target, Classes)
    positive = job.target.position(loss.positive)
    positives = len(sample.by_class(job.unscored)[positive])
    if not safe_rank(positives, *allowance(loss, job.budget)):
        needed = positives_needed(*allowance(loss, job.budget))
        size, label = len(job.order), loss.positive
        raise InputError(
            f"A miss rate of {loss.limit:g} at delta={job.options.delta:g} needs at least "
            f"{needed:,} held-out {job.unit} labelled {label!r}, and there are {positives:,}. "
            f"Bring about {math.ceil(1.1 * needed * size / (size - job.unscored)):,} such "
            f"{job.unit} in all, or allow a higher miss rate."
        )
    stage, _, note = _fit(job)
    route = Threshold(Thresholded(stage, positive), job.unscored).calibrated(sample, job.budget)
    return Built(route, f"{note} Their {positives:,} positives set its threshold.")


def _fit(job: Job) -> tuple[LinearPredictor, Recipe, str]:
    with job.bar("Fitting", job.unit, total=job.unscored) as bar:
        stage, recipe = job.fit_first(job.unscored)
        bar.update(job.unscored)
    note = (
        f"One predictor was fitted on the first {job.unscored:,}, on {recipe.names} features, and "
        "scored on the rest."
    )
    return stage, recipe, note


HOLDOUT = Builder(learning_count, _tested)
THRESHOLD = Builder(learning_count, _thresholded)

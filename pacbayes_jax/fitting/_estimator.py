"""Builds a hold-out test of any scikit-learn estimator. A clone sees only its split's rows."""

import copy
import dataclasses
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.utils import get_tags

from pacbayes_jax._checks import InputError
from pacbayes_jax.features import Classes, RawRows
from pacbayes_jax.fitting._context import Builder, Built, FitContext
from pacbayes_jax.fitting._forecast import Forecast
from pacbayes_jax.fitting._holdout import learning_count
from pacbayes_jax.fitting._learner_checks import estimators_in, parts_of
from pacbayes_jax.fitting._threads import on_one_thread
from pacbayes_jax.losses import Loss
from pacbayes_jax.models import Options, fingerprint
from pacbayes_jax.predictors import Estimator, LearnerError
from pacbayes_jax.routes import LearnerRoute, Route, unit_losses

_USUAL_LOSSES = {"classifier": "zero-one", "regressor": "absolute"}
_STAKE_SHARE = 0.75  # of the unscored rows, for a first fit whose losses on the rest set the stake


def with_its_loss(options: Options, learner: Any) -> Options:
    """Returns the options, with the loss that suits a classifier or a regressor."""
    try:
        usual = Loss(_USUAL_LOSSES[get_tags(learner).estimator_type])
    except (AttributeError, KeyError):  # it does not say which it is
        return options
    if (loss := options.loss or usual)._OF_CLASSES != usual._OF_CLASSES:
        kind = "classifier" if usual._OF_CLASSES else "regressor"
        raise InputError(f"The loss {loss.name!r} does not suit a {kind}. Change one of them.")
    return dataclasses.replace(options, loss=loss)


def builder_of(learner: Any) -> Builder:
    settings = sklearn.get_config()  # each thread has its own

    def configured(context: FitContext) -> Built:
        with sklearn.config_context(**settings):
            return _build(learner, context)

    limited = on_one_thread(configured)

    def build(context: FitContext) -> Built:
        return (limited if context.split.count > 1 else configured)(context)

    return Builder(learning_count, build, splits=32, fits=(16, 8), at_once=4)


def _build(learner: Any, context: FitContext) -> Built:
    sample, count = context.sample, context.unscored
    stake = None
    if context.order.grouped or not context.target.loss._IS_RATE:
        first = round(_STAKE_SHARE * count)
        losses = unit_losses(_fit_first(learner, context, first), sample, first, count)
        ones = context.order.one_per_group(first, count)
        forecast = Forecast(context.target, losses, losses, sample.y[ones])
        stake = forecast.stake(len(context.order) - count, context.stake_delta)
    route = LearnerRoute.of(_fit_first(learner, context, count), sample, count, stake)
    note = (
        f"A clone of the caller's {type(learner).__name__} was fitted on the first {count:,}, and "
        "scored on the rest."
    )
    return Built(route, note, scored=route.unit_losses(sample))


def _fit_first(learner: Any, context: FitContext, count: int) -> Estimator:
    """Fits a clone on the first `count` units. No other call hands rows to the learner."""
    rows, target, fresh = context.order.span(0, count), context.target, clone(learner)
    parts, codes = estimators_in(fresh), None
    for i, part in enumerate(parts):  # so that the same call gives the same model
        if part.get_params(deep=False).get("random_state", 0) is None:
            part.set_params(random_state=(context.seed + i) % (2**31 - 1))
    shared = {id(part): part for part in parts_of(learner)}  # a function's globals are not cloned
    for part in parts_of(fresh):
        is_own_splitter = hasattr(part, "get_n_splits") and id(part) not in shared
        if is_own_splitter and getattr(part, "random_state", 0) is None:
            part.random_state = context.seed % (2**31 - 1)  # a cross-validation has no set_params
    fresh = clone(fresh)  # as a rebuild will, since set_params may leave a trace
    if not isinstance(target, Classes):
        y = context.task.y[rows]
    elif any(type(part).__module__.startswith("xgboost") for part in parts):
        present, y = np.unique(context.sample.y[rows], return_inverse=True)  # it takes no labels
        codes = tuple(present.tolist())
    else:
        y = target.decode(context.sample.y[rows])
    table: Any = context.table
    assert isinstance(table, RawRows)
    try:
        fresh.fit(table.take(rows), y)
    except Exception as error:  # the caller's code may fail in any way
        raise LearnerError.of(f"to fit {len(rows):,} of the rows", error) from error
    return Estimator("", codes, fresh)


def sealed(route: Route) -> LearnerRoute:
    """Returns the route with its estimator's fingerprint, which only the kept split needs."""
    assert isinstance(route, LearnerRoute)
    fitted = copy.deepcopy(route.estimator.fitted)
    estimator = dataclasses.replace(route.estimator, fingerprint=fingerprint(fitted))
    return dataclasses.replace(route, estimator=estimator)

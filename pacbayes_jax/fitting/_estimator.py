"""Builds a hold-out test of any scikit-learn estimator. A clone sees only its split's rows."""

import copy
import dataclasses
import functools
from collections.abc import Iterator, Mapping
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
from pacbayes_jax.fitting._threads import on_one_thread
from pacbayes_jax.losses import Loss
from pacbayes_jax.models import Options, fingerprint
from pacbayes_jax.predictors import Estimator, LearnerError
from pacbayes_jax.routes import LearnerRoute, Route, unit_losses

_USUAL_LOSSES = {"classifier": "zero-one", "regressor": "absolute"}
_STAKE_SHARE = 0.75  # of the unscored rows, for a first fit whose losses on the rest set the stake


def checked_learner(learner: Any) -> Iterator[str]:
    """Yields warnings about the learner. It raises if a clone would already know some rows."""
    if isinstance(learner, type):
        raise InputError(f"learner is a class. Pass an instance: learner={learner.__name__}().")
    if not all(hasattr(type(learner), name) for name in ("get_params", "fit", "predict")):
        raise InputError(
            "learner must be a scikit-learn estimator or pipeline, with get_params, fit and "
            f"predict; got a {type(learner).__name__}. To certify any other model, use pb.audit."
        )
    try:
        parts = list(_estimators(clone(learner)))
    except (AttributeError, RuntimeError, TypeError) as error:
        raise InputError(f"The learner cannot be cloned: {error}") from error
    given = list(_estimators(learner))
    for part in parts:
        if _is_fitted(part) or any(part is other for other in given):
            raise InputError(
                f"The learner holds a {type(part).__name__} that stays fitted when it is cloned, "
                "and may have seen these rows. Pass that step unfitted. If it was fitted on other "
                "rows, apply it to X first; to certify a whole fitted model, use pb.audit."
            )
    if any(map(_is_fitted, given)):
        yield (
            "The learner is already fitted, and that fit is not used: fresh clones are fitted "
            "here. The bound is void if its settings were chosen on these rows. To certify it as "
            "it is, on rows that it never saw, use pb.audit."
        )


def _estimators(part: Any) -> Iterator[Any]:
    """Yields each estimator among the settings, even behind a bound method or a closure."""
    seen, left = set(), [part]
    for one in left:
        if id(one) in seen or isinstance(one, type):
            continue
        seen.add(id(one))
        if hasattr(one, "get_params"):
            yield one
            left += one.get_params(deep=False).values()
        elif isinstance(one, Mapping):
            left += one.values()
        elif isinstance(one, list | tuple):
            left += one
        elif isinstance(one, functools.partial):
            left += [one.func, one.args, one.keywords]
        elif callable(one):
            left.append(getattr(one, "__self__", None))
            left += [cell.cell_contents for cell in getattr(one, "__closure__", None) or ()]


def _is_fitted(estimator: Any) -> bool:
    """Asks for what was learned, since a step that learns nothing also calls itself fitted."""
    names = getattr(estimator, "__dict__", ())
    is_booster = getattr(estimator, "_Booster", None) is not None
    return is_booster or any(name.endswith("_") and not name.startswith("_") for name in names)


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
    parts, codes = list(_estimators(fresh)), None
    for i, part in enumerate(parts):  # so that the same call gives the same model
        if part.get_params(deep=False).get("random_state", 0) is None:
            part.set_params(random_state=(context.seed + i) % (2**31 - 1))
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

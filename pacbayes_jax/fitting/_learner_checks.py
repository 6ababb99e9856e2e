"""Catches the usual ways in which a caller's learner would void its bound. None is exhaustive."""

import contextlib
import dis
import functools
import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from pacbayes_jax._checks import InputError
from pacbayes_jax.routes import LearnerRoute, Sample

_ASKED_ALONE, _SCORED_ALONE = 24, 4
_MOST_CHANGED = 3  # of those answers. Rounding can break a tie differently in a batch.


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
        parts = estimators_in(clone(learner))
    except (AttributeError, RuntimeError, TypeError) as error:
        raise InputError(f"The learner cannot be cloned: {error}") from error
    given = estimators_in(learner)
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


def checked_alone(route: LearnerRoute, sample: Sample) -> Iterator[str]:
    """Asks about some scored rows again, one at a time. It warns, or raises, if that matters."""
    target, scored, estimator = sample.target, sample.order.span(route.unscored), route.estimator
    # Every kind of answer takes a turn, since a row that is alone often gets the commonest.
    kinds = route.answers if sample.class_count else np.zeros(len(scored))
    turns = np.zeros(len(scored))
    for kind in np.unique(kinds):
        turns[kinds == kind] = np.arange(np.sum(kinds == kind))
    places = np.argsort(turns, stable=True)[:_ASKED_ALONE]

    def changed(ask: Any, together: Any, tolerance: float) -> Iterator[bool]:
        for i in places:
            alone = ask(target, sample.rows, scored[[i]])
            yield alone is None or not np.allclose(alone, together[i], 1e-5, tolerance)

    def rounding(values: Any) -> float:
        return 0.02 * float(np.median(np.abs(values - np.median(values))))

    tolerance = 0 if sample.class_count else rounding(route.answers)
    answers = sum(changed(estimator.plain, route.answers, tolerance))
    remedy = "Make it treat each row by itself, with no scaling or fitting on the rows to predict."
    if answers > _MOST_CHANGED:
        raise InputError(
            f"The learner changed {answers} of {len(places)} answers when it was asked about each "
            f"row alone, which voids the bound. {remedy}"
        )
    scores = route.scores
    moved = () if scores is None else changed(estimator.scores, scores, rounding(scores))
    if answers or any(itertools.islice(moved, _SCORED_ALONE)):
        yield (
            "The learner changed an answer or a score when it was asked about a row alone. That "
            f"voids the bound, unless it only broke a tie in another way. {remedy}"
        )


def estimators_in(learner: Any) -> list[Any]:
    return [part for part in parts_of(learner) if hasattr(part, "get_params")]


def parts_of(learner: Any) -> Iterator[Any]:
    """Yields the learner and everything that it holds, or that its functions refer to."""
    seen, left = set(), [learner]
    for one in left:
        if id(one) in seen or inspect.isclass(one) or inspect.ismodule(one):
            continue
        seen.add(id(one))
        yield one
        if hasattr(one, "get_params"):
            left += one.get_params(deep=False).values()
        elif isinstance(one, Mapping):
            left += one.values()
        elif isinstance(one, list | tuple):
            left += one
        elif isinstance(one, functools.partial):
            left += [one.func, one.args, one.keywords]
        elif inspect.ismethod(one):
            left += [one.__self__, one.__func__]
        elif inspect.isfunction(one):
            left += _referred_to(one)
        # A clone's requests for metadata may still name the original as their owner.
        left += [v for k, v in getattr(one, "__dict__", {}).items() if k != "_metadata_request"]


def _referred_to(function: Any) -> Iterator[Any]:
    """Yields a function's defaults, closure and globals, but no function of another module."""
    yield from (function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is empty
            yield cell.cell_contents
    names = function.__globals__
    for step in dis.get_instructions(function):
        value = names.get(step.argval) if step.opname == "LOAD_GLOBAL" else None
        if not inspect.isfunction(value) or value.__globals__ is names:
            yield value


def _is_fitted(estimator: Any) -> bool:
    """Asks for what was learned, since a step that learns nothing also calls itself fitted."""
    names = getattr(estimator, "__dict__", ())
    is_booster = getattr(estimator, "_Booster", None) is not None
    return is_booster or any(name.endswith("_") and not name.startswith("_") for name in names)

"""Building a model's route again, to show that no prior saw the rows that score it."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pacbayes_jax.features import Classes, TablePreprocessor, as_groups, as_target
from pacbayes_jax.fitting._context import Builder, FitContext
from pacbayes_jax.fitting._gaussian import learned_prior, standard_prior
from pacbayes_jax.fitting._plan import builder_for
from pacbayes_jax.fitting._process import process_prior
from pacbayes_jax.fitting._rounding import settle
from pacbayes_jax.fitting._start import fit_context
from pacbayes_jax.fitting._task import read_task
from pacbayes_jax.fitting._threads import threads_for
from pacbayes_jax.models import (
    Application,
    Audit,
    Face,
    Fitted,
    Model,
    OwnModel,
    encoded,
    shares_of_cap,
)
from pacbayes_jax.routes import GaussianRoute, LearnerRoute, ProcessRoute, Route, Threshold
from pacbayes_jax.tables import Categories

_TOLERANCE = 1e-5  # relative, because another BLAS solves to other digits
# These are plain sums, and 1e-5 of a timestamp's mean would be hours.
_SUMMED, _NEVER_SOLVED = 1e-10, ("centre", "scale", "limit")


def obstacle(model: Face, augment: Any) -> str | None:
    """Returns why this model cannot be rebuilt, if it cannot."""
    if isinstance(model, Application):
        return "This kind of model cannot be rebuilt. Only a new fit can show what its prior saw."
    training = model._fitted.options.training
    if isinstance(model, Audit):
        return "An audit holds no prior to rebuild. Verify it without that."
    if isinstance(model, OwnModel):
        return "Your own loop built this prior, so only your own code can build it again."
    if training is None and not isinstance(model, Model):
        return (
            "A network of format 1 cannot be rebuilt, since its file does not say how it was "
            "trained. Only a new fit can show what its prior saw."
        )
    route = model._fitted.route
    if isinstance(route, LearnerRoute) and route.estimator.fitted is None:
        return "To rebuild this model, pass its fitted learner: rebuild=True, learner=fitted."
    if training is not None and training.augmented and not callable(augment):
        return (
            "Rebuilding this network needs the function that augmented its rows. In Python, pass "
            "it to pb.verify: rebuild=True, augment=function."
        )
    if augment is not None and not (training and training.augmented):
        return "This model was fitted without augment=. Drop it."
    return None


def rebuilt_differences(
    model: Face, X: Any, y: Any, groups: Any, augment: Any, sample_weight: Any = None
) -> Iterator[str]:
    """Yields a sentence for each part that comes out differently when it is built again."""
    stored, (X, groups) = model._fitted, model._inputs(X, y, groups)
    if isinstance(model, Model):
        chances = shares_of_cap(stored.options, X, sample_weight, stored.digests.rows)
        rebuild = _rebuilt_learner if isinstance(stored.route, LearnerRoute) else _rebuilt_table
        rebuilt, device = rebuild(stored, X, y, groups, chances), ""
    else:
        from pacbayes_jax.networks.internal import rebuilt_network  # no other model needs optax

        assert stored.options.training is not None
        rebuilt = rebuilt_network(stored, X, y, augment)
        device = f", on the back end {stored.options.training.backend!r:.20}"
    ours, theirs = (
        {"target": encoded(one.target), "rounding": getattr(one.preprocessor, "kept", None)}
        | {"split": encoded(one.split)}
        | encoded(one.route)
        for one in (stored, rebuilt)
    )
    if parts := [repr(part) for part in ours if not _same(ours[part], theirs.get(part))]:
        yield (
            f"Built again from its own rows alone, the model comes out differently in "
            f"{', '.join(parts)}. Rebuild with the release and the kind of machine that fitted it"
            f"{device}, and with the CPU kernel on or off as it was then."
        )


def _kept_context(
    fitted: Fitted, builder: Builder, X: Any, y: Any, groups: Any, chances: Any
) -> FitContext:
    """Returns the context of the split that was kept. How it was found plays no part."""
    options, table = fitted.options, fitted.preprocessor.read(X)
    y = as_target(y, len(table))
    if isinstance(fitted.target, Classes):  # the labels' type said whether to merge spellings
        y = y.view(np.ndarray if fitted.target.folded else Categories)
    task = read_task(y, options.loss, options.schema, options.format)
    # The same amounts may come as text or as numbers.
    task = dataclasses.replace(task, decimal=getattr(fitted.target, "decimal", None))
    codes = as_groups(groups, len(table), options.format)
    context = fit_context(options, builder, table, task, fitted.digests, codes, None, chances)
    return context.on_split(fitted.split.number)


def _rebuilt_learner(fitted: Fitted, *data: Any) -> Fitted:
    from pacbayes_jax.fitting import _estimator, _learner_checks  # they need scikit-learn

    assert isinstance(fitted.route, LearnerRoute)
    learner = fitted.route.estimator.fitted
    list(_learner_checks.checked_learner(learner))  # it refuses a frozen step
    builder = _estimator.builder_of(learner)
    context = _kept_context(fitted, builder, *data)
    route = _estimator.sealed(builder.build(context).route)
    return dataclasses.replace(fitted, target=context.target, route=route, split=context.split)


def _rebuilt_table(fitted: Fitted, X: Any, *data: Any) -> Fitted:
    options, stored, builder = fitted.options, fitted.route, builder_for(fitted.options)
    assert isinstance(fitted.preprocessor, TablePreprocessor)
    preprocessor, context = settle(fitted.preprocessor, X, _kept_context(fitted, builder, X, *data))
    route: Route
    # A posterior or a threshold may have seen every row, so the stored one is kept.
    with threads_for(context.table):
        if isinstance(stored, ProcessRoute):
            prior = process_prior(context, stored.exponent, stored.prior.lam)
            route = dataclasses.replace(stored, prior=prior)
        elif isinstance(stored, GaussianRoute) and not stored.is_one_draw:
            prior, _ = (
                learned_prior(context)
                if context.unscored
                else standard_prior(context, stored.exponent)
            )
            route = dataclasses.replace(stored, prior=prior)
        else:
            route = builder.build(context).route
    if isinstance(route, Threshold) and isinstance(stored, Threshold):
        route = route.at(stored.classifier.threshold)
    return Fitted(options, preprocessor, context.target, route, fitted.digests, context.split)


def _same(ours: Any, theirs: Any, tolerance: float = _TOLERANCE) -> bool:
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        return ours.keys() == theirs.keys() and all(
            _same(ours[key], theirs[key], _SUMMED if key in _NEVER_SOLVED else tolerance)
            for key in ours
        )
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(
            _same(a, b, tolerance) for a, b in zip(ours, theirs, strict=True)
        )
    if isinstance(theirs, np.ndarray | float) and np.shape(ours) == np.shape(theirs):
        tolerance = tolerance if np.asarray(theirs).dtype.kind == "f" else 0
        sizes = np.abs(theirs)[np.isfinite(theirs)]
        typical = np.median(sizes) if sizes.size else 0
        return np.allclose(ours, theirs, tolerance, tolerance * max(typical, 1e-6))
    return type(ours) is type(theirs) and ours == theirs

"""Checks the options, and picks the route from them alone, so that the choice costs nothing."""

import dataclasses
from typing import Any

import numpy as np

from pacbayes_jax._checks import InputError, check_choice, check_count, check_delta
from pacbayes_jax._choices import FEATURES, LOSSES, POSTERIORS, PREDICTORS, PRIORS
from pacbayes_jax.fitting._context import Builder
from pacbayes_jax.fitting._gaussian import DATA_FREE, LEARNED
from pacbayes_jax.fitting._holdout import HOLDOUT, THRESHOLD
from pacbayes_jax.fitting._process import PROCESS
from pacbayes_jax.fitting._sequential import SEQUENTIAL
from pacbayes_jax.losses import Loss, MissRate
from pacbayes_jax.models import FUNCTION, LEARNER, Options
from pacbayes_jax.tables import Schema


def checked_options(
    y: Any,
    groups: Any,
    delta: Any,
    seed: Any,
    prior: str,
    posterior: str,
    features: Any,
    predictor: str,
    loss: Any,
    schema: Any,
    splits: Any = "auto",
) -> Options:
    check_choice("prior", prior, PRIORS)
    check_choice("posterior", posterior, POSTERIORS)
    if not callable(features):
        check_choice("features", features, FEATURES)
    check_choice("predictor", predictor, PREDICTORS)
    return Options(
        delta=check_delta(delta),
        seed=check_count("seed", seed, at_least=0),
        prior=prior,
        posterior=posterior,
        features=FUNCTION if callable(features) else features,
        predictor=predictor,
        splits=None
        if isinstance(splits, str) and splits == "auto"
        else check_count("splits", splits),
        loss=checked_loss(loss),
        schema=checked_schema(schema),
        target_name=_name(y),
        groups_name=groups if isinstance(groups, str) else _name(groups),
    )


def builder_for(options: Options) -> Builder:
    builder = _builder(options)
    if builder.splits == 1 and options.splits not in (None, 1):
        raise InputError(
            'A Gaussian posterior or a miss rate has only one split. Leave splits at "auto".'
        )
    return builder


def learner_options(options: Options) -> Options:
    """Returns the options of a fit with the caller's learner, or refuses one that it cannot use."""
    for name in ("prior", "posterior", "features"):
        if getattr(options, name) != "auto":
            raise InputError(
                f'A learner has no use for {name}=. Leave it at "auto", and put any features into '
                "a Pipeline with the learner."
            )
    if options.predictor == "gibbs":
        raise InputError('A learner gives one fixed model. Use predictor="deterministic".')
    if isinstance(options.loss, MissRate):
        raise InputError(
            "A miss rate needs the library's own learner. With yours, use the default loss: the "
            "positive class's entry in class_bounds is a bound on the miss rate."
        )
    if options.schema.categorical:
        raise InputError(
            "A learner gets X as it is, so the schema's categorical has no effect. Drop it, and "
            "put an encoder into a Pipeline with the learner."
        )
    return dataclasses.replace(options, predictor="deterministic", features=LEARNER)


def _builder(options: Options) -> Builder:
    gaussian = not options.prior == options.posterior == "auto"
    if options.features == "power" and options.prior != "data-free":
        raise InputError(
            "Power features stand in for the scaling that a data-free prior may not do. Add "
            'prior="data-free", or choose other features.'
        )
    if isinstance(options.loss, MissRate):
        if gaussian or options.predictor == "gibbs":
            raise InputError(
                "A miss rate is guaranteed by a threshold on one fixed predictor. Leave prior, "
                'posterior and predictor at "auto".'
            )
        return THRESHOLD
    if not gaussian:
        return HOLDOUT if options.predictor == "deterministic" else SEQUENTIAL
    if options.prior != "data-free":
        return LEARNED
    if options.features == "stumps":
        raise InputError(
            "stumps features are placed by looking at rows, which a data-free prior may not do. "
            'Use prior="learned", or linear, power or rbf features.'
        )
    if options.features == "rbf":
        if options.posterior not in ("auto", "full"):
            raise InputError(
                f"A Gaussian process has a full covariance, not a {options.posterior} one. Leave "
                'posterior at "auto".'
            )
        return PROCESS
    return DATA_FREE


def checked_loss(loss: Any) -> Loss | None:
    if isinstance(loss, Loss):
        return loss
    check_choice("loss", loss, LOSSES)
    return None if loss == "auto" else Loss(loss)


def checked_schema(schema: Any) -> Schema:
    if schema is None:
        return Schema()
    if not isinstance(schema, Schema):
        raise InputError(f"schema must be a pb.Schema, got {type(schema).__name__}.")
    lists = {}
    for name in ("classes", "categorical"):
        value = getattr(schema, name)
        if value is not None and (isinstance(value, str) or not np.iterable(value)):
            raise InputError(f"The schema's {name} must be a list, got {value!r}.")
        lists[name] = value if value is None else [_plain(item) for item in value]
    for label in lists["classes"] or ():
        if not _is_label(label):
            raise InputError(
                f"The schema's classes hold {label!r:.40}, which no row can have as its label. "
                "List each class once, as text or a number."
            )
    return Schema(**lists, target_range=schema.target_range)


def _is_label(label: Any) -> bool:
    try:
        hash(label)
        return bool(label == label) and label not in (np.inf, -np.inf)
    except TypeError:  # a list, or pandas' NA
        return False


def _plain(item: Any) -> Any:
    """Returns a scalar of NumPy or JAX as one of Python."""
    if getattr(item, "ndim", None) != 0:
        return item
    return float(item) if isinstance(item, np.longdouble) else item.item()


def _name(series: Any) -> str | None:
    name = getattr(series, "name", None)
    return name if isinstance(name, str) and name else None

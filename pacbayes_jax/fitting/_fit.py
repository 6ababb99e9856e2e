"""`fit`: reads the rows, builds a route, and has it prove its certificate."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from pacbayes_jax._arrays import row_count
from pacbayes_jax._checks import InputError
from pacbayes_jax.certificates import warned
from pacbayes_jax.features import (
    RawPreprocessor,
    RawRows,
    as_groups,
    as_target,
    read_table,
    whole_digest,
)
from pacbayes_jax.fitting import _notes
from pacbayes_jax.fitting._audit_notes import excerpt_of
from pacbayes_jax.fitting._context import Built, FitContext
from pacbayes_jax.fitting._plan import builder_for, checked_options, learner_options
from pacbayes_jax.fitting._rounding import lenient, settle, with_rounding
from pacbayes_jax.fitting._splits import best_split
from pacbayes_jax.fitting._start import fit_context
from pacbayes_jax.fitting._task import read_task
from pacbayes_jax.fitting._threads import threads_for
from pacbayes_jax.losses import Loss
from pacbayes_jax.models import (
    TRANSFORMER,
    Digests,
    Fitted,
    Model,
    Options,
    shares_of_cap,
    take_weights,
)
from pacbayes_jax.rows import checked_cap
from pacbayes_jax.tables import Schema, take_column

Function = Callable[[Any], Any]


def fit(
    X: Any,
    y: Any,
    *,
    delta: float = 0.05,
    seed: int = 0,
    prior: str = "auto",
    posterior: str = "auto",
    features: str | Function = "auto",
    predictor: str = "auto",
    learner: Any = None,
    splits: int | str = "auto",
    loss: str | Loss = "auto",
    schema: Schema | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    max_weight: float = 1.0,
    progress: bool | None = None,
) -> Model:
    """Fits a model, and proves a bound on its risk on new rows.

    Pass all the rows, unscaled. Anything fitted to them beforehand, such as a scaler or a choice
    of columns, voids the guarantee; so does keeping the best of several seeds or settings.

    Args:
        X: An array, a pandas or polars frame, a `scipy.sparse` matrix, or a stack of grey images
            (rows, height, width). Cells may be numbers, booleans, dates or text, or be missing.
        y: The target: any labels, or numbers.
        delta: The probability that the certificate is false.
        seed: Seeds the order of the rows. It is hashed with the data, so the table may be sorted.
        prior: "learned" from some of the rows, or "data-free". With this and `posterior` at
            "auto", the model is a sequence of predictors, which is usually tighter than either.
        posterior: The covariance of a Gaussian posterior: "isotropic", "diagonal", "low-rank"
            (whose precision is diagonal plus rank 32) or "full".
        features: "linear", "stumps", "rbf", "image", "power" (for a data-free prior), or a
            function from rows of X to a matrix. The function must treat each row by itself, and
            must not have been fitted on these. With a data-free prior, "rbf" is a Gaussian process.
        predictor: "gibbs" draws afresh for each row, and is the default except for a miss rate.
            "deterministic" is repeatable, and for classes usually tighter.
        learner: Any unfitted scikit-learn estimator or pipeline, in place of the library's own. It
            gives a deterministic model. Its settings must not have been tuned on these rows.
        splits: How many random splits of the rows to choose the best from; the choice is paid for.
            By default it is 16 or 32 up to 10,000 rows, and then 1. With 1, a deterministic model
            gets a plain hold-out test, which is quicker.
        loss: "zero-one", "balanced", "absolute", "squared", or a record from `pb.losses`. By
            default, text, two values or up to 30 distinct integers are classes, and other numbers
            get "absolute".
        schema: What is known of the table in advance.
        groups: An id for each row, or the name of X's column of them, where rows come in dependent
            groups. The bound is then on a random row of a new group.
        sample_weight: A weight for each row, or the name of X's column of them. The bound is then
            on the weighted mean loss, E[weight x loss] / E[weight]. A row's weight must follow
            from that row alone, by a rule that was not computed from these rows.
        max_weight: The most that any row could weigh, known in advance. A row is scored with the
            probability weight / max_weight, so a cap that is too generous loosens the bound.
        progress: Whether to show a progress bar. By default, only for long work at a terminal.

    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(300, 2))
    >>> model = fit(x, np.where(x[:, 0] > 0, "right", "left"))
    >>> model.certificate.bound < 0.1, model.predict_mean([[2.0, 0.0]]).tolist()
    (True, ['right'])
    """
    options = checked_options(
        y, groups, delta, seed, prior, posterior, features, predictor, loss, schema, splits
    )
    if isinstance(groups, str):
        X, groups = take_column(X, groups)
    if sample_weight is None and checked_cap(max_weight) != 1:
        raise InputError("max_weight caps the rows' weights. Pass sample_weight too, or drop it.")
    options = weighted(options, sample_weight, max_weight)
    if isinstance(sample_weight, str):
        X, sample_weight = take_weights(X, sample_weight)
    if learner is not None:
        return fit_learner(options, learner, X, y, groups, progress, sample_weight)
    return fit_with(options, features, X, y, groups, progress, sample_weight)


def weighted(options: Options, sample_weight: Any, max_weight: Any) -> Options:
    """Returns the options with the cap on the weights, if there are any."""
    if sample_weight is None:
        return options
    # A series' own name is not kept: one computed from a column has that column's name.
    name = sample_weight if isinstance(sample_weight, str) else None
    return dataclasses.replace(options, weights_name=name, max_weight=checked_cap(max_weight))


def fit_transformed(
    options: Options,
    learn: Callable[[Any, Any], Function],
    X: Any,
    y: Any,
    groups: Any,
    sample_weight: Any = None,
) -> Model:
    """Fits on the feature function that `learn(X, y)` returns, given the unscored rows alone."""
    if options.prior == "data-free":
        raise InputError(
            'A data-free prior leaves no rows to fit a transformer on. Use prior="auto".'
        )
    if options.splits not in (None, 1):
        raise InputError(
            'A transformer is fitted on one split. Leave splits at "auto", or put the transformer '
            "into a Pipeline with a model, and pass that as learner=."
        )
    options = dataclasses.replace(options, splits=1)
    y, codes = as_target(y, row_count(X)), as_groups(groups, row_count(X), options.format)
    task = read_task(y, options.loss, options.schema)
    chances = shares_of_cap(options, X, sample_weight, len(y))
    digests = Digests.of(whole_digest(X), task.plain, codes, chances)
    context = fit_context(options, builder_for(options), y, task, digests, codes, None, chances)
    rows = np.concatenate([context.order.span(0, context.unscored), context.order.spare()])
    function = learn(RawRows(X).take(rows), np.asarray(y[rows]))
    options = dataclasses.replace(options, features=TRANSFORMER)
    model = fit_with(options, function, X, y, groups, None, sample_weight)
    # The order follows the data, so a change to X would have the transformer's own rows scored.
    if model._fitted.digests.seed(options) != context.seed:
        raise InputError("The transformer changed X in place. Make it work on a copy of its rows.")
    return model


def fit_with(
    options: Options,
    features: str | Function,
    X: Any,
    y: Any,
    groups: Any,
    progress: bool | None,
    sample_weight: Any = None,
) -> Model:
    builder = builder_for(options)
    given, raw = read_table(
        X,
        features,
        options.schema.categorical or (),
        dense=options.posterior == "full",
        data_free=options.prior == "data-free",
    )
    y, groups = as_target(y, len(raw)), as_groups(groups, len(raw), options.format)
    task = read_task(y, options.loss, options.schema)
    chances = shares_of_cap(options, X, sample_weight, len(raw))
    digests = Digests.of(given.digests(X, raw), task.plain, groups, chances)
    unrounded = fit_context(options, builder, raw, task, digests, groups, progress, chances)
    preprocessor, context = settle(given, X, unrounded)
    cautions = warned(
        _notes.data_warnings(preprocessor, context if preprocessor.image else unrounded),
        stacklevel=3,
    )

    with threads_for(context.table):
        context, built, search, _ = best_split(context, builder)
        # The rounding is a part of the predictor, so it must come from the kept split's own rows.
        if preprocessor.kept and context.split.number > 1:
            unrounded = unrounded.on_split(context.split.number)
            if with_rounding(given, X, unrounded).kept != preprocessor.kept:
                preprocessor, context = settle(given, X, unrounded)
                built = builder.build(context)
        route = built.route
        fitted = Fitted(options, preprocessor, context.target, route, digests, context.split)
        certificate = fitted.certify(context.sample)
        fitted = dataclasses.replace(
            fitted, preprocessor=lenient(preprocessor, context, route, certificate)
        )
        cautions += warned(_notes.after_fitting(context, route), stacklevel=3)
    notes = (*_notes.what_was_read(preprocessor, context), _how(context, search, built), *cautions)
    return Model(dataclasses.replace(certificate, notes=notes), fitted, built.trace)


def fit_learner(
    options: Options,
    learner: Any,
    X: Any,
    y: Any,
    groups: Any,
    progress: bool | None,
    sample_weight: Any = None,
) -> Model:
    from pacbayes_jax.fitting import _estimator, _learner_checks  # they need scikit-learn

    options = learner_options(options)
    doubts = list(_learner_checks.checked_learner(learner))
    options, builder = _estimator.with_its_loss(options, learner), _estimator.builder_of(learner)
    preprocessor = RawPreprocessor.of(X)
    raw = preprocessor.read(X)
    y, groups = as_target(y, len(raw)), as_groups(groups, len(raw), options.format)
    task = read_task(y, options.loss, options.schema)
    chances = shares_of_cap(options, X, sample_weight, len(raw))
    digests = Digests.of(preprocessor.digests(X, raw), task.plain, groups, chances)
    context = fit_context(options, builder, raw, task, digests, groups, progress, chances)
    if (excerpt := excerpt_of(raw.X, len(raw))) is not None:
        table, rows = excerpt
        ids = None if groups is None else groups[rows]
        doubts += _notes.dependence(table, context.target, context.sample.y[rows], ids)
    cautions = warned(doubts, stacklevel=3)

    with warnings.catch_warnings():  # clones that change the filters in threads may leave them so
        context, built, search, failures = best_split(context, builder)
    route = _estimator.sealed(built.route)
    fitted = Fitted(options, preprocessor, context.target, route, digests, context.split)
    late = [*failures, *_learner_checks.checked_alone(route, context.sample)]
    late += [*_notes.label_warnings(context), *_notes.after_fitting(context, route)]
    notes = (
        f"{len(raw):,} rows, which the learner got as they were given.",
        *_notes.about_rows_and_target(context),
        _how(context, search, built),
        *cautions,
        *warned(late, stacklevel=3),
    )
    return Model(dataclasses.replace(fitted.certify(context.sample), notes=notes), fitted)


def _how(context: FitContext, search: str, built: Built) -> str:
    seed = context.options.seed
    return f"The {context.unit} were shuffled with the seed {seed}. {search}{built.note}"

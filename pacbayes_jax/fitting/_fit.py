"""`fit`: reads the rows, builds a route, and has it prove its certificate."""

import dataclasses
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from pacbayes_jax._arrays import row_count
from pacbayes_jax._checks import Floats, Indices, InputError
from pacbayes_jax.certificates import warned
from pacbayes_jax.features import as_groups, as_target, read_table, whole_digest
from pacbayes_jax.fitting import _notes
from pacbayes_jax.fitting._context import FitContext
from pacbayes_jax.fitting._plan import builder_for, checked_options
from pacbayes_jax.fitting._process import with_clip
from pacbayes_jax.fitting._rounding import lenient, settle
from pacbayes_jax.fitting._task import Task, read_task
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
from pacbayes_jax.rows import Order, checked_cap, shuffle
from pacbayes_jax.tables import Schema, Table, take_column, take_rows

LEAST_ROWS = 10
_LEAST_UNSCORED = 30  # they alone set a regression's clip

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
            "deterministic" is repeatable, and for classes often a little tighter.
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
        y, groups, delta, seed, prior, posterior, features, predictor, loss, schema
    )
    if isinstance(groups, str):
        X, groups = take_column(X, groups)
    if sample_weight is None and checked_cap(max_weight) != 1:
        raise InputError("max_weight caps the rows' weights. Pass sample_weight too, or drop it.")
    options = weighted(options, sample_weight, max_weight)
    if isinstance(sample_weight, str):
        X, sample_weight = take_weights(X, sample_weight)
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
    y, codes = as_target(y, row_count(X)), as_groups(groups, row_count(X), options.format)
    task = read_task(y, options.loss, options.schema)
    chances = shares_of_cap(options, X, sample_weight, len(y))
    seed = Digests.of(whole_digest(X), task.plain, codes, chances).seed(options)
    order = _order(len(y), seed, codes, chances)
    rows = np.concatenate([order.span(0, _unscored(options, order, task)), order.spare()])
    # In a sorted frame, the index of these rows would tell of the others.
    given = nw.from_native(take_rows(X, rows), eager_only=True, pass_through=True)
    if isinstance(given, nw.DataFrame):
        given = nw.maybe_reset_index(given).to_native()
    function = learn(given, np.asarray(y[rows]))
    options = dataclasses.replace(options, features=TRANSFORMER)
    model = fit_with(options, function, X, y, groups, None, sample_weight)
    # The order follows the data, so a change to X would have the transformer's own rows scored.
    if model._fitted.digests.seed(options) != seed:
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
    preprocessor, raw = read_table(
        X,
        features,
        options.schema.categorical or (),
        dense=options.posterior == "full",
        data_free=options.prior == "data-free",
    )
    y, groups = as_target(y, len(raw)), as_groups(groups, len(raw), options.format)
    task = read_task(y, options.loss, options.schema)
    chances = shares_of_cap(options, X, sample_weight, len(raw))
    digests = Digests.of(preprocessor.digests(X, raw), task.plain, groups, chances)
    unrounded = fit_context(options, raw, task, digests, groups, progress, chances)
    preprocessor, context = settle(preprocessor, X, unrounded)
    cautions = warned(
        _notes.data_warnings(preprocessor, context if preprocessor.image else unrounded),
        stacklevel=3,
    )

    with threads_for(context.table):
        route, note, trace = builder.build(context)
        fitted = Fitted(options, preprocessor, context.target, route, digests)
        certificate = fitted.certify(context.sample)
        fitted = dataclasses.replace(
            fitted, preprocessor=lenient(preprocessor, context, route, certificate)
        )
        cautions += warned(_notes.after_fitting(context, route), stacklevel=3)
    notes = (
        *_notes.what_was_read(preprocessor, context),
        f"The {context.unit} were shuffled with the seed {options.seed}. {note}",
        *cautions,
    )
    return Model(dataclasses.replace(certificate, notes=notes), fitted, trace)


def fit_context(
    options: Options,
    table: Table,
    task: Task,
    digests: Digests,
    groups: Indices | None,
    progress: bool | None,
    chances: Floats | None = None,
) -> FitContext:
    seed = digests.seed(options)
    order = _order(len(table), seed, groups, chances)
    return FitContext(
        table,
        with_clip(options, task, order.rows),
        seed,
        order,
        _unscored(options, order, task),
        options,
        progress,
    )


def _unscored(options: Options, order: Order, task: Task) -> int:
    """Returns how many units are only learned from. Spare rows can take the place of some."""
    count = builder_for(options).unscored(len(order), task.classes is None)
    if order.chances is None:
        return count
    # Their weight for each kept row: near 0 if the heavy rows are at the cap, and 1 if none is.
    spare = min(0.5, order.chances[order.spare()].sum() / len(order))
    return max(round(count * (1 - spare) ** 2), min(count, _LEAST_UNSCORED))


def _order(n: int, seed: int, groups: Indices | None, chances: Floats | None) -> Order:
    order = shuffle(n, seed, groups, chances)
    unit, size = "group" if order.grouped else "row", len(order.whole or order)
    if size < LEAST_ROWS:
        counted = f"1 {unit} is" if size == 1 else f"{size} {unit}s are"
        raise InputError(
            f"{counted} too few to say anything about new ones. Bring at least {LEAST_ROWS}; a "
            "useful bound takes a hundred or more."
        )
    if chances is not None and len(order) < LEAST_ROWS:
        raise InputError(
            f"The mean sample_weight is {chances.mean():.2g} of the cap, so only {len(order)} of "
            f"the {size:,} {unit}s count, and at least {LEAST_ROWS} must. Bring more {unit}s, or "
            "lower max_weight to the most that the weights' rule can give."
        )
    return order

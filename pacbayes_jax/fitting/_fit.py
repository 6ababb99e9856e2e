"""`fit`: reads the rows, builds a route, and has it prove its certificate."""

import dataclasses
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from pacbayes_jax._checks import Indices, InputError
from pacbayes_jax.certificates import warned
from pacbayes_jax.features import as_groups, as_target, read_table, whole_digest
from pacbayes_jax.fitting import _notes
from pacbayes_jax.fitting._context import FitContext
from pacbayes_jax.fitting._plan import builder_for, checked_options
from pacbayes_jax.fitting._rounding import lenient, settle
from pacbayes_jax.fitting._task import Task, read_task
from pacbayes_jax.fitting._threads import threads_for
from pacbayes_jax.losses import Loss
from pacbayes_jax.models import TRANSFORMER, Digests, Fitted, Model, Options
from pacbayes_jax.rows import Order, shuffle
from pacbayes_jax.tables import Schema, Table, take_column, take_rows

LEAST_ROWS = 10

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
    progress: bool | None = None,
) -> Model:
    """Fits a model, and proves a bound on its risk on new rows.

    Pass all the rows, unscaled. Anything fitted to them beforehand, such as a scaler or a choice
    of columns, voids the guarantee; so does keeping the best of several seeds or settings.

    Args:
        X: An array, a pandas or polars frame, or a stack of grey images (rows, height, width).
            Cells may be numbers, booleans, dates or text, and may be missing.
        y: The target: any labels, or numbers.
        delta: The probability that the certificate is false.
        seed: Seeds the order of the rows. It is hashed with the data, so the table may be sorted.
        prior: "learned" from some of the rows, or "data-free". With this and `posterior` at
            "auto", the model is a sequence of predictors, which is usually tighter than either.
        posterior: The covariance of a Gaussian posterior: "isotropic", "diagonal" or "full".
        features: "linear", "stumps", "rbf", "image", "power" (for a data-free prior), or a
            function from rows of X to a matrix. The function must treat each row by itself, and
            must not have been fitted on these.
        predictor: "gibbs" draws afresh for each row, and is the default except for a miss rate.
            "deterministic" is repeatable, and for classes often a little tighter.
        loss: "zero-one", "balanced", "absolute", "squared", or a record from `pb.losses`. By
            default, text, two values or up to 30 distinct integers are classes, and other numbers
            get "absolute".
        schema: What is known of the table in advance.
        groups: An id for each row, or the name of X's column of them, where rows come in dependent
            groups. The bound is then on a random row of a new group.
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
    return fit_with(options, features, X, y, groups, progress)


def fit_transformed(
    options: Options, learn: Callable[[Any, Any], Function], X: Any, y: Any, groups: Any
) -> Model:
    """Fits on the feature function that `learn(X, y)` returns, given the unscored rows alone."""
    if options.prior == "data-free":
        raise InputError(
            'A data-free prior leaves no rows to fit a transformer on. Use prior="auto".'
        )
    y, codes = as_target(y, len(X)), as_groups(groups, len(X), options.format)
    task = read_task(y, options.loss, options.schema)
    seed = Digests.of(whole_digest(X), task.plain, codes).seed(options)
    order = _order(len(y), seed, codes)
    rows = order.span(0, builder_for(options).unscored(len(order), task.classes is None))
    # In a sorted frame, the index of these rows would tell of the others.
    given = nw.from_native(take_rows(X, rows), eager_only=True, pass_through=True)
    if isinstance(given, nw.DataFrame):
        given = nw.maybe_reset_index(given).to_native()
    function = learn(given, np.asarray(y[rows]))
    options = dataclasses.replace(options, features=TRANSFORMER)
    model = fit_with(options, function, X, y, groups, None)
    # The order follows the data, so a change to X would have the transformer's own rows scored.
    if model._fitted.digests.seed(options) != seed:
        raise InputError("The transformer changed X in place. Make it work on a copy of its rows.")
    return model


def fit_with(
    options: Options, features: str | Function, X: Any, y: Any, groups: Any, progress: bool | None
) -> Model:
    builder = builder_for(options)
    preprocessor, raw = read_table(X, features, options.schema.categorical or ())
    y, groups = as_target(y, len(raw)), as_groups(groups, len(raw), options.format)
    task = read_task(y, options.loss, options.schema)
    digests = Digests.of(preprocessor.digests(X, raw), task.plain, groups)
    unrounded = fit_context(options, raw, task, digests, groups, progress)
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
) -> FitContext:
    seed = digests.seed(options)
    order = _order(len(table), seed, groups)
    unscored = builder_for(options).unscored(len(order), task.classes is None)
    return FitContext(table, task, seed, order, unscored, options, progress)


def _order(n: int, seed: int, groups: Indices | None) -> Order:
    order = shuffle(n, seed, groups)
    if len(order) < LEAST_ROWS:
        unit = "group" if order.grouped else "row"
        counted = f"1 {unit} is" if len(order) == 1 else f"{len(order)} {unit}s are"
        raise InputError(
            f"{counted} too few to say anything about new ones. Bring at least {LEAST_ROWS}; a "
            "useful bound takes a hundred or more."
        )
    return order

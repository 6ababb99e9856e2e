"""What a fit settles about the types of later rows: before the learner runs, and after it."""

import dataclasses
from typing import Any

import numpy as np

from pacbayes_jax.certificates import Certificate
from pacbayes_jax.features import COARSE, TablePreprocessor, with_precision
from pacbayes_jax.fitting._context import FitContext
from pacbayes_jax.losses import MissRate
from pacbayes_jax.routes import Route
from pacbayes_jax.tables import rounded_to

_TRIED_ROWS = 5000
_SPARE = 0.1  # of the bound's margin over the measured risk


def settle(
    preprocessor: TablePreprocessor, X: Any, context: FitContext
) -> tuple[TablePreprocessor, FitContext]:
    """Returns the preprocessor with its rounding, and the context on the rounded table."""
    preprocessor = with_rounding(preprocessor, X, context)
    return preprocessor, dataclasses.replace(context, table=preprocessor.finish(context.table))


def with_rounding(
    preprocessor: TablePreprocessor, X: Any, context: FitContext
) -> TablePreprocessor:
    if context.options.format > 1:
        seen, gain = context.order.span(0, context.unscored), 1.0
        if context.task.classes is None and len(seen):
            # A prediction must be as much finer than the target's spread as the clip is.
            gain = max(gain, float(np.subtract(*np.quantile(context.sample.y[seen], [0.75, 0.25]))))
        has_ties = isinstance(context.task.loss, MissRate)
        preprocessor = with_precision(
            preprocessor,
            X,
            context.table,
            context.order.one_per_group(0),
            context.unscored,
            gain,
            has_ties,
        )
    return preprocessor


def lenient(
    preprocessor: TablePreprocessor, context: FitContext, route: Route, certificate: Certificate
) -> TablePreprocessor:
    """Turns the refusal of float32 into a warning if the model hardly uses the digits at stake."""
    precision = preprocessor.precision
    if not (preprocessor.kept and precision) or precision.has_ties or preprocessor.image:
        return preprocessor
    if not (columns := np.isinf(precision.shares["float32"])).any():
        return preprocessor
    rows = context.order.span(context.unscored)[-_TRIED_ROWS:]
    table, y, places = context.table.take(rows), context.sample.y[rows], np.arange(len(rows))
    numbers = np.where(columns, rounded_to("float32", table.numbers), table.numbers)
    before, after = (
        route.point_predictor.losses(context.target, one, y, places)
        for one in (table, dataclasses.replace(table, numbers=numbers))
    )
    margin = (certificate.bound - certificate.empirical_risk) / certificate.max_loss
    if context.target.balanced or np.abs(after - before).mean() > _SPARE * margin:
        return preprocessor
    shares = {**precision.shares, "float32": np.minimum(precision.shares["float32"], COARSE)}
    return dataclasses.replace(
        preprocessor, precision=dataclasses.replace(precision, shares=shares)
    )

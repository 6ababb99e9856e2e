"""What `fit` and `audit` tell the user about the rows. Nothing here changes the result."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Indices
from pacbayes_jax.features import Classes, Numbers, TablePreprocessor, Target
from pacbayes_jax.fitting._context import FitContext
from pacbayes_jax.fitting._dependence import repeated_ids, time_orders
from pacbayes_jax.fitting._sparse_notes import about_sparse, sparse_copies
from pacbayes_jax.models import LEARNER, copies_warnings
from pacbayes_jax.predictors import FixedPredictor
from pacbayes_jax.routes import Route, Sample
from pacbayes_jax.rows import Order
from pacbayes_jax.tables import MOST_CATEGORIES, SparseTable, Table, free_text, misreadings, preview

_LEAST_ID_ROWS = 20
_MOST_ROWS = 100_000  # a random sample of these shows what the columns are like
_CLIP_ROWS = 5000
_MOST_CLIPPED = 0.25


def what_was_read(preprocessor: TablePreprocessor, context: FitContext) -> Iterator[str]:
    layout, table = preprocessor.layout, context.table
    if preprocessor.image is not None:
        height, width = preprocessor.image
        by = preprocessor.description
        yield f"{len(table):,} images of {height} x {width} pixels, described by their {by}."
    elif isinstance(table, SparseTable):
        yield about_sparse(table)
    else:
        source = "" if preprocessor.function is None else ", from the caller's feature map"
        text = f"{len(table):,} rows and {len(layout.names):,} columns{source}"
        if layout.categorical:
            text += f"; numbers, except for the categories in {preview(layout.categorical)}."
        else:
            text += ", all numbers."
        missing = sum(np.isnan(block.numbers).sum() for _, block in table.blocks())
        missing += np.sum(table.categories == "")
        yield text + (f" Missing cells: {missing:,}." if missing else "")
    yield from about_rows_and_target(context)


def about_rows_and_target(context: FitContext) -> Iterator[str]:
    task, target = context.task, context.target
    yield from about_groups(context.order.whole or context.order, target)
    is_learned = len(context.spare) > 0 and context.options.features != LEARNER
    for note in about_weights(context.order, context.options.max_weight):
        yield note + " The others were only learned from." * is_learned
    how = "was taken to be" if context.options.guesses_task else "is"
    if not isinstance(target, Numbers):
        yield f"The target {how} {len(target.labels)} classes: {preview(target.labels.tolist())}."
        yield from about_balance(target)
        return
    yield f"The target {how} a number, and the loss is {target.loss._words()[0]}."
    if task.loss.limit is None:
        yield f"No clip was given, so {target.limit:g} was chosen from the unscored rows."


def about_weights(order: Order, cap: float | None) -> Iterator[str]:
    if order.whole is not None:
        yield (
            f"The rows have weights of at most {cap:g}. A random choice in proportion to them kept "
            f"{len(order):,} of the {len(order.whole):,} {'groups' if order.grouped else 'rows'}, "
            "and only those count below. Every risk and rate here is weighted."
        )


def about_groups(order: Order, target: Target) -> Iterator[str]:
    if (sizes := order.sizes(0)) is not None:
        yield (
            f"The rows form {len(sizes):,} groups of {sizes.min():,} to {sizes.max():,}. Each "
            "group counts once, whatever its size. The bound is not on more rows of a known group."
        ) + (
            ""
            if isinstance(target, Numbers)
            else " Statements about classes or ranks use one random row of each group."
        )


def about_balance(target: Target) -> Iterator[str]:
    if isinstance(target, Classes) and target.balanced:
        yield (
            f"The balanced error is the mean over the classes {preview(target.labels.tolist())}. "
            "A class that no row has is left out, unless pb.Schema(classes=) lists it."
        )


def unscored_classes(sample: Sample, start: int) -> Iterator[str]:
    """Warns of the classes that a balanced error includes, and that no row from `start` on has."""
    if isinstance(sample.target, Classes) and sample.target.balanced:
        empty = [not len(rows) for rows in sample.by_class(start)]
        if labels := sample.target.labels[empty].tolist():
            yield (
                f"No scored row has the class {preview(labels)}, so the bound assumes that such "
                f"rows are always predicted wrongly. That makes up {np.mean(empty):.2%} of the "
                "balanced error by itself. Add rows of every class."
            )


def clipped_errors(share: float, clip: float) -> Iterator[str]:
    """Warns if so many errors reach the clip that the bound tells little of their size."""
    if share >= _MOST_CLIPPED:
        yield (
            f"{share:.0%} of the errors reach the clip of {clip:g}, and count as no more than "
            "that. So the mean error with no clip may be far above the bound. Choose a larger "
            "clip, in the target's units."
        )


def after_fitting(context: FitContext, route: Route) -> Iterator[str]:
    """Warnings that need the predictor. They look at the last rows, which it is scored on."""
    target = context.target
    yield from unscored_classes(context.sample, context.unscored)
    if isinstance(target, Numbers) and not target.loss._IS_RATE:
        rows = context.order.span(max(context.unscored, 3 * len(context.order) // 4))[-_CLIP_ROWS:]
        assert isinstance(route.point_predictor, FixedPredictor)
        losses = context.sample.losses(route.point_predictor, rows)
        yield from clipped_errors(float(np.mean(losses >= 1)), target.limit)


def dependence(
    table: Table, target: Target, y: NDArray[Any], groups: Indices | None, *, by_column: bool = True
) -> Iterator[str]:
    """Warns of signs that the rows are not independent. `y` is encoded.

    Without `by_column`, the columns are not the user's own, and their patterns mean nothing.
    """
    labels = target.labels.tolist() if isinstance(target, Classes) else None
    yield from copies_warnings(table, y, labels, groups)
    if not by_column:
        return
    sentences = free_text(table)
    repeated = (
        [name for name in repeated_ids(table) if name not in sentences] if groups is None else []
    )
    if repeated:
        yield (
            f"These columns look like ids that repeat: {preview(repeated)}. If rows with one id "
            "depend on each other, the bound does not hold: pass that column as groups= or "
            "--groups."
        )
    if timed := [name for name in time_orders(table) if name not in repeated]:
        yield (
            f"These columns look like a time order: {preview(timed)}. The bound holds for "
            "independent rows drawn as these were, and says nothing of a future that drifts."
        )


def merged_labels(target: Target, *columns: NDArray[Any]) -> Iterator[str]:
    if isinstance(target, Classes) and target.folded:
        respelt = list(dict.fromkeys(word for column in columns for word in target.respelt(column)))
        yield (
            f"The labels {preview(respelt)} were taken as other spellings of the classes "
            f"{preview(target.labels.tolist())}, so the bound counts no error between such "
            "spellings. To keep them apart, list the classes in a pb.Schema."
        )


def label_warnings(context: FitContext) -> Iterator[str]:
    task = context.task
    if task.classes is not None:
        counts = np.bincount(context.sample.y, minlength=len(task.classes.labels))
        if lonely := task.classes.labels[counts == 1].tolist():
            yield (
                f"Only one row has the class {preview(lonely)}. The model will seldom predict it; "
                "check the spelling, or add rows."
            )
    yield from merged_labels(context.target, task.y)


def data_warnings(preprocessor: TablePreprocessor, context: FitContext) -> Iterator[str]:
    """Things that make the bound looser than it could be, or cast doubt on its assumptions."""
    table, task, n = context.table, context.task, len(context.table)
    yield from label_warnings(context)
    whole = context.order.whole or context.order
    if isinstance(table, SparseTable):
        yield from sparse_copies(table, context.sample.y, _groups_of(whole))
        return
    if len(table.layout.names) > n:
        yield f"There are more columns than the {n:,} rows, so expect a loose bound."
    by_column = preprocessor.image is None and preprocessor.function is None
    groups = _groups_of(whole)
    yield from dependence(table, context.target, context.sample.y, groups, by_column=by_column)
    if not by_column:
        return

    yield from misreadings(table, task.y if task.classes is None else None)
    yield from useless_columns(table, whole.rows)


def useless_columns(whole: Table, shuffled: Indices) -> Iterator[str]:
    """Warns of constants, ids and too many categories. `shuffled` is the rows in a random order."""
    sentences = free_text(whole)
    table = whole.take(np.sort(shuffled[:_MOST_ROWS])) if len(whole) > _MOST_ROWS else whole
    n = len(table)
    constant, ids, crowded = [], [], []
    for name, numbers in zip(table.layout.numeric, table.numbers.T, strict=True):
        if np.isnan(numbers).all() or (numbers == numbers[0]).all():
            constant.append(name)
        elif n >= _LEAST_ID_ROWS and _counts_rows(numbers):
            ids.append(name)
    for name, cells in zip(table.layout.categorical, table.categories.T, strict=True):
        distinct = len(set(cells))
        if distinct == 1:
            constant.append(name)
        elif name in sentences:
            continue
        elif n >= _LEAST_ID_ROWS and distinct > 0.95 * n:
            ids.append(name)
        elif distinct > MOST_CATEGORIES:
            crowded.append(name)
    timed = time_orders(whole) if ids else []  # these have their own warning
    ids = [name for name in ids if name not in timed]
    if constant:
        yield f"Constant columns tell the model nothing: {preview(constant)}."
    if ids:
        yield (
            f"These columns look like ids: {preview(ids)}. Leave them out: new rows will have new "
            "ids, and the bound holds only for rows that are drawn as these were."
        )
    if crowded:
        yield (
            f"These columns have more than {MOST_CATEGORIES} categories, so the rarer ones are not "
            f"told apart: {preview(crowded)}."
        )


def _groups_of(order: Order) -> Indices | None:
    if (sizes := order.sizes(0)) is None:
        return None
    return np.repeat(np.arange(len(sizes)), sizes)[np.argsort(order.rows)]


def _counts_rows(numbers: np.ndarray) -> bool:
    """Returns whether these look like row numbers: whole, distinct, and in order or dense."""
    if not (numbers[:_LEAST_ID_ROWS] % 1 == 0).all():
        return False
    values = numbers.astype(np.float64)
    if not (values % 1 == 0).all() or len(np.unique(values)) < len(values):
        return False
    return bool((np.diff(values) > 0).all() or np.ptp(values) < 10 * len(values))

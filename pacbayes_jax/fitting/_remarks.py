"""What `fit` tells the user about the table. Nothing here changes the result."""

from collections.abc import Iterator

import numpy as np

from pacbayes_jax.features._intake import Intake
from pacbayes_jax.fitting._dependence import copied_rows, repeated_ids, time_orders
from pacbayes_jax.fitting._job import Job
from pacbayes_jax.models._targets import Numbers, Target
from pacbayes_jax.rows._order import Order
from pacbayes_jax.tables._cells import MOST_CATEGORIES
from pacbayes_jax.tables._table import preview

_LEAST_ID_ROWS = 20
_MOST_ROWS = 100_000  # a random sample of these shows what the columns are like


def what_was_read(intake: Intake, job: Job) -> Iterator[str]:
    layout, table, task, target = intake.layout, job.table, job.task, job.target
    if intake.image is not None:
        height, width = intake.image
        yield f"{len(table):,} images of {height} x {width} pixels, described by their edges."
    else:
        source = "" if intake.function is None else ", from the caller's feature map"
        text = f"{len(table):,} rows and {len(layout.names):,} columns{source}"
        if layout.categorical:
            text += f"; numbers, except for the categories in {preview(layout.categorical)}."
        else:
            text += ", all numbers."
        missing = sum(np.isnan(block.numbers).sum() for _, block in table.blocks())
        missing += np.sum(table.categories == "")
        yield text + (f" Missing cells: {missing:,}." if missing else "")
    yield from about_groups(job.order, target)
    how = "was taken to be" if job.options.guesses_task else "is"
    if not isinstance(target, Numbers):
        yield f"The target {how} {len(target.labels)} classes: {preview(target.labels.tolist())}."
        return
    yield f"The target {how} a number, and the loss is {target.units.loss}."
    if task.loss.limit is None:
        yield f"No clip was given, so {target.limit:g} was chosen from the unscored rows."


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


def cautions(intake: Intake, job: Job) -> Iterator[str]:
    """Things that make the bound looser than it could be, or cast doubt on its assumptions."""
    table, task, n = job.table, job.task, len(job.table)
    if task.classes is not None:
        counts = np.bincount(job.sample.y, minlength=len(task.classes.labels))
        if lonely := task.classes.labels[counts == 1].tolist():
            yield (
                f"Only one row has the class {preview(lonely)}. The model will seldom predict it; "
                "check the spelling, or add rows."
            )
    if len(table.layout.names) > n:
        yield f"There are more columns than the {n:,} rows, so expect a loose bound."
    if intake.image is not None or intake.function is not None:
        return

    if not job.order.grouped and (copies := copied_rows(table, job.sample.y)):
        yield (
            f"At least {copies:,} rows repeat another exactly, far more than chance would. If they "
            "are copies, as from oversampling or a join, the bound does not hold. Keep one of each."
        )
    repeated = [] if job.order.grouped else repeated_ids(table)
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
    if n > _MOST_ROWS:
        table, n = table.take(np.sort(job.order.rows[:_MOST_ROWS])), _MOST_ROWS
    constant, ids, crowded = [], [], []
    for name, numbers in zip(table.layout.numeric, table.numbers.T, strict=True):
        if np.isnan(numbers).all() or (numbers == numbers[0]).all():
            constant.append(name)
        elif n >= _LEAST_ID_ROWS and name not in timed and _counts_rows(numbers):
            ids.append(name)
    for name, cells in zip(table.layout.categorical, table.categories.T, strict=True):
        distinct = len(set(cells))
        if distinct == 1:
            constant.append(name)
        elif n >= _LEAST_ID_ROWS and distinct > 0.95 * n:
            ids.append(name)
        elif distinct > MOST_CATEGORIES:
            crowded.append(name)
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


def _counts_rows(numbers: np.ndarray) -> bool:
    """Distinct whole numbers that are in order, or that nearly fill their range."""
    if not (numbers[:_LEAST_ID_ROWS] % 1 == 0).all():
        return False
    values = numbers.astype(np.float64)
    if not (values % 1 == 0).all() or len(np.unique(values)) < len(values):
        return False
    return bool((np.diff(values) > 0).all() or np.ptp(values) < 10 * len(values))

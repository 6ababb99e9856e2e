"""How every fit starts: it orders the rows, and settles how many are never scored."""

from typing import Any

from pacbayes_jax._checks import Floats, Indices, InputError
from pacbayes_jax.fitting._context import Builder, FitContext
from pacbayes_jax.fitting._process import with_clip
from pacbayes_jax.fitting._splits import split_count
from pacbayes_jax.fitting._task import Task
from pacbayes_jax.models import LEARNER, Digests, Options
from pacbayes_jax.rows import Order, Split, shuffle

LEAST_ROWS = 10
_LEAST_UNSCORED = 30  # they alone set a regression's clip


def fit_context(
    options: Options,
    builder: Builder,
    table: Any,
    task: Task,
    digests: Digests,
    groups: Indices | None,
    progress: bool | None,
    chances: Floats | None = None,
) -> FitContext:
    """Returns the context of the first split."""
    seed = digests.seed(options)
    order = _order(len(table), seed, groups, chances)
    split = Split(1, split_count(options, builder, len(order)))
    return FitContext(
        table,
        with_clip(options, task, order.rows),
        seed,
        order,
        _unscored(builder, order, task, split, uses_spare=options.features != LEARNER),
        options,
        progress,
        split,
    )


def _unscored(builder: Builder, order: Order, task: Task, split: Split, *, uses_spare: bool) -> int:
    """Returns how many units are only learned from. Spare rows can take the place of some."""
    count = builder.unscored(len(order), task.classes is None, split.count > 1)
    if order.chances is None or not uses_spare:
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

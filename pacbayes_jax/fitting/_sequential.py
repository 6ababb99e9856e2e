"""Builds the default route: a chain of predictors, each for the block of rows after its own.

After a warm-up, each row is scored once and then learned from; a hold-out test must pick one use.
"""

import itertools
import math

import numpy as np

from pacbayes_jax.fitting._context import Builder, Built, FitContext, by_size
from pacbayes_jax.fitting._forecast import Forecast
from pacbayes_jax.fitting._holdout import learning_count
from pacbayes_jax.fitting._learner import CHOOSING_ROWS, LEARNING_ROWS
from pacbayes_jax.models import Trace
from pacbayes_jax.predictors import LinearPredictor
from pacbayes_jax.routes import Sample, Sequential, unit_losses


def boundaries(n: int, regression: bool, is_best: bool = False) -> list[int]:
    """Returns where each block starts, and n. Later blocks are larger, as learning slows."""
    # Where the bound hugs the measurement, as it does with many rows or a loss of small variance,
    # the weak early predictors cost more than scoring their rows gains. The best of several splits
    # has its hard rows in the warm-up, and gains more from other splits than from more blocks.
    least, of_numbers, growth = (0.4, 0.55, 1.6) if is_best else (0.17, 0.45, 1.12)
    warm_up = max(by_size(n, least, 0.65), of_numbers if regression else 0)
    count = math.ceil(-math.log(warm_up) / math.log(by_size(n, growth, 1.2)))
    starts = np.geomspace(max(4, round(warm_up * n)), n, count + 1)[:-1]
    return sorted({n, *(min(round(start), LEARNING_ROWS) for start in starts)})


def _build(context: FitContext) -> Built:
    size, sample, regression = len(context.order), context.sample, context.task.classes is None
    edges = boundaries(size, regression, context.split.count > 1)
    # Where weights leave spare rows to learn from, the scoring starts sooner.
    edges[0], sooner = context.unscored, context.unscored / edges[0]
    tested = int(np.abs(np.array(edges[:-1]) - sooner * learning_count(size, regression)).argmin())
    stages, forecasts = [], []
    seen: list[Forecast] = []
    settled = None
    with context.bar("Fitting and scoring", context.unit, total=size - edges[0]) as bar:
        for start, stop in itertools.pairwise(edges):
            stage, spec = context.fit_first(start, settled)
            # Once the ensemble is settled, the last block is the better forecast.
            forecasts.append(seen[-1] if settled else Forecast.of(spec))
            stages.append(stage)
            seen.append(_block_losses(sample, stage, start, stop))
            settled = spec if start >= CHOOSING_ROWS else None
            bar.update(stop - start)

    stakes = [forecast.stake(size - edges[0], context.stake_delta) for forecast in forecasts]
    tested_stake = forecasts[tested].stake(size - edges[tested], context.stake_delta)
    note = (
        f"The first {edges[0]:,} were only learned from. Each of {len(stages)} predictors was "
        f"fitted on the {context.unit} before a block and scored on that block. The last uses "
        f"{spec.names} features."
    )
    route = Sequential(stages, edges, stakes, tested, tested_stake)
    scored = np.concatenate([block.units for block in seen])
    return Built(route, note, _trace(context, edges, seen), scored, forecasts[0].left_out)


def _block_losses(sample: Sample, stage: LinearPredictor, start: int, stop: int) -> Forecast:
    ones, units = sample.order.one_per_group(start, stop), unit_losses(stage, sample, start, stop)
    return Forecast(sample.target, units, sample.losses(stage, ones), sample.y[ones])


def _trace(context: FitContext, edges: list[int], blocks: list[Forecast]) -> Trace:
    totals = float(context.target.loss._largest) * np.array([block.units.sum() for block in blocks])
    sizes = np.diff(edges)
    curves = {"on the next block": totals / sizes, "so far": totals.cumsum() / sizes.cumsum()}
    return Trace(
        f"The loss on {context.unit} not yet learned from",
        f"{context.unit} learned from",
        edges[:-1],
        {name: values.tolist() for name, values in curves.items()},
    )


SEQUENTIAL = Builder(lambda *plan: boundaries(*plan)[0], _build, splits=16, fits=(6, 3))

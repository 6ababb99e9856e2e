"""The default route: a chain of predictors, each scored on the block of rows after its own.

After a warm-up, each row is scored once and then learned from; a hold-out test must pick one use.
"""

import itertools
import math

import numpy as np

from pacbayes_jax._checks import Floats
from pacbayes_jax.fitting._learner import CHOOSING_ROWS
from pacbayes_jax.fitting._route import Job, Outcome, by_size, forecast_losses
from pacbayes_jax.proof._sequential import sequential_upper

_STAKES = -np.expm1(-np.geomspace(0.003, 6, 60))


def boundaries(n: int, *, regression: bool) -> list[int]:
    """Where each block starts, and n. Blocks grow with the rows before them, as learning slows."""
    # Where the bound hugs the measurement, as it does with many rows or a loss of small variance,
    # the weak early predictors cost more than scoring their rows gains.
    warm_up = max(by_size(n, 0.17, 0.65), 0.45 if regression else 0)
    count = math.ceil(-math.log(warm_up) / math.log(by_size(n, 1.12, 1.2)))
    return sorted({round(edge) for edge in np.geomspace(max(4, round(warm_up * n)), n, count + 1)})


def sequential(job: Job) -> Outcome:
    edges = boundaries(len(job.order), regression=job.task.classes is None)
    n = edges[-1] - edges[0]
    target = job.task.target(job.order[: edges[0]])
    y = target.encode(job.task.y)
    stages, stakes, losses = [], [], []
    settled = None
    with job.bar("Fitting and scoring", "rows", total=n) as bar:
        for start, stop in itertools.pairwise(edges):
            stage, recipe = job.fit_first(start, target, settled)
            # Once the recipe has seen all the rows that it will, the last block forecasts better.
            expected = (
                losses[-1] if settled else forecast_losses(target, recipe, y[job.order[:start]])
            )
            stakes.append(best_stake(expected, n, job.delta))
            stages.append(stage)
            losses.append(stage.losses(target.loss, job.table, y, job.order[start:stop]))
            settled = recipe if start >= CHOOSING_ROWS else None
            bar.update(stop - start)

    bound, risk = sequential_upper(stakes, losses, job.delta)
    weights = np.diff(edges) * stakes
    half = int(np.abs(np.array(edges[:-1]) - edges[-1] / 2).argmin())
    return Outcome(
        target=target,
        stages=tuple(stages),
        shares=weights / weights.sum(),
        theorem="sequential",
        parameters={"rows": np.diff(edges).tolist(), "stakes": stakes},
        candidates=1,
        n=n,
        empirical_risk=risk,
        kl=0.0,
        bound=bound,
        # Where the vote or the median is wrong, so is half of the weight.
        mean_factor=2.0,
        holdout_losses=stages[half].losses(target.loss, job.table, y, job.order[edges[half] :]),
        note=(
            f"The first {edges[0]:,} were only learned from. Each of "
            f"{len(stages)} predictors was fitted on the rows before a block and scored on that "
            f"block. The last uses {' and '.join(recipe.names)} features."
        ),
    )


def best_stake(expected: Floats, n: int, delta: float) -> float:
    """The stake with the best bound if all n losses are like these, and one more error."""
    log_wealth = np.log1p(-_STAKES[:, None] * np.append(expected[:100_000], 1)).mean(axis=1)
    return float(_STAKES[np.argmin(-np.expm1(log_wealth + math.log(delta) / n) / _STAKES)])

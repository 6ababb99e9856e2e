"""The deterministic route: one fixed predictor, tested on the rows that it did not learn from."""

import numpy as np

from pacbayes_jax.fitting._comparisons import ZERO_OR_ONE
from pacbayes_jax.fitting._route import Job, Outcome, by_size, forecast_losses
from pacbayes_jax.fitting._sequential import best_stake
from pacbayes_jax.proof._sequential import sequential_upper
from pacbayes_jax.proof._theorems import holdout_upper


def holdout(job: Job) -> Outcome:
    size = len(job.order)
    count = round(size * max(by_size(size, 0.5, 0.8), 0.7 if job.task.classes is None else 0))
    target = job.task.target(job.order[:count])
    y, n = target.encode(job.task.y), size - count
    with job.bar("Fitting and scoring", "rows", total=size) as bar:
        stage, recipe = job.fit_first(count, target)
        bar.update(count)
        losses = stage.losses(target.loss, job.table, y, job.order[count:])
    if target.loss in ZERO_OR_ONE:
        theorem, parameters = "clopper_pearson_upper", {}
        # A fixed predictor's loss is 0 or 1, so a bound below 1 proves that it is 0.
        bound, risk = holdout_upper(np.floor(losses), job.delta, zero_one=True)
    else:
        # Unlike Hoeffding's bound, this one gains from a small variance.
        stakes = [best_stake(forecast_losses(target, recipe, y[job.order[:count]]), n, job.delta)]
        theorem, parameters = "sequential", {"rows": [n], "stakes": stakes}
        bound, risk = sequential_upper(stakes, [losses], job.delta)
    return Outcome(
        target=target,
        stages=(stage,),
        shares=np.ones(1),
        predictor="deterministic",
        theorem=theorem,
        parameters=parameters,
        candidates=1,
        n=n,
        empirical_risk=risk,
        kl=0.0,
        bound=bound,
        mean_factor=1.0,
        holdout_losses=losses,
        note=(
            f"One predictor was fitted on the first {count:,}, on {' and '.join(recipe.names)} "
            "features, and scored on the rest."
        ),
    )

"""The simpler guarantees that every report shows beside ours, each at a delta of its own."""

import numpy as np

from pacbayes_jax._checks import Floats
from pacbayes_jax.certificates._ledger import divide
from pacbayes_jax.fitting._route import Job
from pacbayes_jax.models._targets import Classes, Target
from pacbayes_jax.proof._linear import losses_upper
from pacbayes_jax.proof._theorems import holdout_upper

ZERO_OR_ONE = ("zero-one", "within")
_CONSTANT_SHARE = 0.2


def holdout_bound(target: Target, losses: Floats, delta: float) -> float:
    """A plain test of a fixed predictor, from upper bounds on its losses."""
    if target.loss in ZERO_OR_ONE:
        # A fixed predictor's loss is 0 or 1, so a bound below 1 proves that it is 0.
        return holdout_upper(np.floor(losses), delta, zero_one=True)[0]
    return holdout_upper(losses, delta, zero_one=False)[0]


def baseline_bound(job: Job, target: Target, unscored: int) -> float:
    """A bound on always giving the same answer. The first `unscored` rows may have set the clip."""
    y = target.encode(job.task.y)
    if isinstance(target, Classes):
        # The commonest class is picked on all the rows, so every class pays its share.
        errors = (y != np.bincount(y).argmax()).astype(float)
        return holdout_bound(target, errors, divide(job.delta, len(target.labels)))
    first, rest = np.split(job.order, [max(4, unscored, round(_CONSTANT_SHARE * len(y)))])
    constant = _best_constant(target.loss, y[first[:2000]])
    return holdout_bound(target, _losses(target.loss, constant, y[rest]), job.delta)


def _best_constant(loss: str, y: Floats) -> float:
    options = np.quantile(y, np.linspace(0, 1, 101))
    return min(options, key=lambda option: float(_losses(loss, option, y).sum()))


def _losses(loss: str, constant: float, y: Floats) -> Floats:
    return losses_upper(
        loss, np.array([constant]), lambda b: np.ones((len(b), 1)), y, np.arange(len(y))
    )

"""A Gaussian posterior trained on the bound, from a learned or a data-free prior."""

import math
from collections.abc import Sequence

import numpy as np

from pacbayes_jax.bounds._theorems import DEFAULT_THEOREM, THEOREMS
from pacbayes_jax.certificates._ledger import divide
from pacbayes_jax.features._encoders import Hasher
from pacbayes_jax.features._maps import Features, Linear
from pacbayes_jax.fitting._route import Job, Outcome, forecast_losses
from pacbayes_jax.fitting._search import Candidate, best_posterior
from pacbayes_jax.gaussians import IsotropicGaussian
from pacbayes_jax.models._stage import Stage
from pacbayes_jax.models._targets import Classes, Target
from pacbayes_jax.proof._divergences import kl_upper
from pacbayes_jax.proof._linear import mean_upper
from pacbayes_jax.proof._theorems import theorem_upper

_PRIOR_SHARE = 0.4
# The prior's noise on a score: as a share of the class labels' size, or of the expected error.
# Wider priors, or a choice among several, cost more than the posterior then learned.
_LEARNED_STD = 0.15
# In units of the clip. A classifier needs no such list: its scores have no scale.
_DATA_FREE_STDS = (0.01, 0.1, 1.0, 10.0)
_CATONI_RATES = np.geomspace(0.003, 8, 80)  # lam / n

# The mean's risk over the Gibbs risk, at worst: 1 / min over s of the loss of 1 + s N(0, 1).
_MEAN_FACTORS = {"zero-one": 2.0, "within": 2.0, "absolute": 1.32, "squared": 1.48}


def learned(job: Job) -> Outcome:
    count = max(4, round(_PRIOR_SHARE * len(job.order)))
    target = job.task.target(job.order[:count])
    stage, recipe = job.fit_first(count, target, whiten=True)
    seen, n = target.encode(job.task.y[job.order[:count]]), len(job.order) - count
    std = _LEARNED_STD
    if not isinstance(target, Classes):
        residuals = recipe.scores[:, 0] - seen[: len(recipe.scores)]
        std *= float(np.clip(np.median(np.abs(residuals)), 1e-3, 1e3))
    expected = np.append(forecast_losses(target, recipe, seen, std), 1).mean()
    # Each map, and the intercept, gives a typical row a norm of 1.
    prior = IsotropicGaussian(stage.weights, std / math.sqrt(len(stage.features.maps) + 1))
    candidate = Candidate(prior, "catoni", {"lam": _catoni_lam(expected, n, job.delta)})
    note = f"The first {count:,} built the prior, on {' and '.join(recipe.names)} features."
    return _certified(job, target, stage.features, [candidate], count, (stage, count), note)


def data_free(job: Job) -> Outcome:
    target = job.task.target(job.order[:0])
    features = Features(Hasher(), (Linear(),))
    shape = features(job.table.take(job.order[:1])).shape[1:]
    stds: Sequence[float] = _DATA_FREE_STDS
    if isinstance(target, Classes):
        stds = (1.0,)
        shape += (len(target.labels),) if len(target.labels) > 2 else ()
    candidates = [
        Candidate(IsotropicGaussian(np.zeros(shape), std), DEFAULT_THEOREM, {}) for std in stds
    ]
    # This prior predicts nothing, so the comparison fits a predictor of its own.
    half = len(job.order) // 2
    rival = job.fit_first(half, target)[0]
    note = "The prior used no data, so the columns are not scaled, and categories are hashed."
    return _certified(job, target, features, candidates, 0, (rival, half), note)


def _catoni_lam(risk: float, n: int, delta: float) -> float:
    """The best lam if the scored rows show this risk, at a KL of one nat."""
    cost = _CATONI_RATES * risk + (1 - math.log(delta)) / n
    return n * float(_CATONI_RATES[np.argmin(np.expm1(-cost) / np.expm1(-_CATONI_RATES))])


def _certified(
    job: Job,
    target: Target,
    features: Features,
    candidates: Sequence[Candidate],
    unscored: int,
    rival: tuple[Stage, int],
    note: str,
) -> Outcome:
    """Trains on all but the first `unscored` rows, and proves the bound on them."""
    rows, y = job.order[unscored:], target.encode(job.task.y)
    delta = divide(job.delta, len(candidates))
    chosen, posterior, family = best_posterior(job, target, features, candidates, rows, delta)
    stage = Stage(features, posterior)
    risk = mean_upper(stage.losses(target.loss, job.table, y, rows))
    kl = kl_upper(posterior, chosen.prior)
    known = {"risk": risk, "kl": kl, "n": len(rows), "delta": delta, **chosen.parameters}
    return Outcome(
        target=target,
        stages=(stage,),
        shares=np.ones(1),
        theorem=chosen.theorem,
        parameters=chosen.parameters,
        candidates=len(candidates),
        n=len(rows),
        empirical_risk=risk,
        kl=kl,
        bound=theorem_upper(THEOREMS[chosen.theorem], known),
        mean_factor=_MEAN_FACTORS[target.loss],
        holdout_losses=rival[0].losses(target.loss, job.table, y, job.order[rival[1] :]),
        note=f"{note} A Gaussian posterior with {family} covariance was trained on the bound.",
    )

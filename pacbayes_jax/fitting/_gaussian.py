"""Builds a Gaussian posterior, trained on the bound from a learned or a data-free prior."""

import math
from collections.abc import Callable

import numpy as np

from pacbayes_jax.features import Classes
from pacbayes_jax.fitting._context import Builder, Built, FitContext
from pacbayes_jax.fitting._forecast import Forecast
from pacbayes_jax.fitting._learner import LEARNING_ROWS, EnsembleSpec
from pacbayes_jax.fitting._sparse_search import on_used_columns
from pacbayes_jax.gaussians import IsotropicGaussian
from pacbayes_jax.models import BOUND
from pacbayes_jax.proof import mean_risk_upper
from pacbayes_jax.routes import EXPONENTS, GaussianRoute, Prior, data_free_prior

_PRIOR_SHARE = 0.4
# The prior's noise on a score: as a share of the class labels' size, or of the expected error.
# Wider priors, or a choice among several, cost more than the posterior then learned.
_GIBBS_STD = 0.15
_MEAN_STD = 0.03  # a margin is a few times the noise, and every row within it counts as an error
_THETAS = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0)
_WIDENING = 1.1  # allowed for in choosing theta


def learned_prior(context: FitContext) -> tuple[Prior, str]:
    stage, spec = context.fit_first(context.unscored, whiten=True)
    n, delta = len(context.order) - context.unscored, context.options.delta
    std = _MEAN_STD if context.options.predictor == "deterministic" else _GIBBS_STD
    if not isinstance(context.target, Classes):
        residuals = spec.scores[:, 0] - spec.training.y
        std *= float(np.clip(np.median(np.abs(residuals)), 1e-3, 1e3))
    theta = min(_THETAS, key=lambda theta: _expected_mean_bound(spec, std, theta, n, delta))
    # Each map, and the intercept, gives a typical row a norm of 1.
    log_std = math.log(std / math.sqrt(len(stage.features.maps) + 1))
    mean = np.asarray(stage.weights, np.float32)
    prior = Prior(
        features=stage.features,
        candidates=[IsotropicGaussian._of(mean, np.array(log_std, np.float32))],
        unscored=context.unscored,
        lam=Forecast.of(spec, std).catoni(n, delta)[1],
        theta=theta,
        margin_lam=Forecast.of(spec, std, theta * std).catoni(n, delta)[1],
        holdout_predictor=stage,
        holdout_unscored=context.unscored,
    )
    return prior, f"The first {context.unscored:,} built the prior, on {spec.names} features."


def _expected_mean_bound(
    spec: EnsembleSpec, std: float, theta: float, n: int, delta: float
) -> float:
    gibbs = Forecast.of(spec, std, theta * std).catoni(n, delta)[0]
    return mean_risk_upper(spec.training.target.loss, gibbs, theta, _WIDENING)


def standard_prior(context: FitContext, exponent: float | None) -> tuple[Prior, str]:
    features, candidates = data_free_prior(context.table, context.target, exponent)
    # This prior predicts nothing, so the comparison fits a predictor of its own.
    half = len(context.order) // 2
    prior = Prior(
        features=features,
        candidates=candidates,
        unscored=0,
        holdout_predictor=context.fit_first(half)[0],
        holdout_unscored=half,
    )
    columns = "are not scaled"
    if exponent is not None:
        columns = (
            f"are only compressed, by the best of {len(EXPONENTS)} fixed powers ({exponent:g})"
        )
    return prior, f"The prior used no data, so the columns {columns}, and categories are hashed."


def _standard_priors(context: FitContext) -> list[tuple[Prior, str]]:
    exponents = EXPONENTS if context.options.features == "power" else [None]
    return [standard_prior(context, exponent) for exponent in exponents]


def _trained(
    settle: Callable[[FitContext], list[tuple[Prior, str]]],
) -> Callable[[FitContext], Built]:
    def build(context: FitContext) -> Built:
        from pacbayes_jax.fitting import _search  # no other route needs optax

        tried = [
            (*settled, *on_used_columns(_search.best_posterior, context, settled[0]))
            for settled in settle(context)
        ]
        if len(tried) > 1:
            tried.sort(key=lambda found: found[-1].curves[BOUND][-1])
        prior, note, chosen, posterior, family, trace = tried[0]
        route = GaussianRoute(prior, chosen, posterior)
        note += f" A Gaussian posterior with {family} covariance was trained on the bound."
        if context.options.predictor == "deterministic":
            route = route.derandomised(context.sample, context.budget)
            note += f" The model is {'one draw from it' if route.is_one_draw else 'its mean'}."
        return Built(route, note, trace)

    return build


def _prior_count(size: int, *_: bool) -> int:
    return min(LEARNING_ROWS, max(4, round(_PRIOR_SHARE * size)))


LEARNED = Builder(_prior_count, _trained(lambda context: [learned_prior(context)]))
DATA_FREE = Builder(lambda *_: 0, _trained(_standard_priors))

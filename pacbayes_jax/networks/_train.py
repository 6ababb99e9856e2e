"""The three priors: learned on some of the rows, free of data, and recursive."""

import dataclasses
import itertools
import math
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Indices
from pacbayes_jax.architectures import Architecture, Layers, factored, separate
from pacbayes_jax.models import Training
from pacbayes_jax.networks._jitter import Augment
from pacbayes_jax.networks._posterior import Factorised, PosteriorSearch, tangent_lam
from pacbayes_jax.networks._prior import PriorSearch
from pacbayes_jax.networks._runner import Runner
from pacbayes_jax.predictors import Body, FixedNetwork
from pacbayes_jax.proof import is_wrong
from pacbayes_jax.routes import Holdout, NetworkRoute, Sample, grid_index, grid_log_std, groups_of

PRIOR_BATCH, BATCH = 128, 250
# By default: so many epochs, but at least so many steps.
_LENGTHS = {"prior": (30, 1000), "learned": (10, 500), "data-free": (40, 1500)}
_LEARNED_WIDTH, _FIRST_WIDTH = 0.05, 0.5  # of the size of a layer's weights
_LAM_PER_SEEN, _LAM_PER_ROW = 32.0, 2.0  # an early stage's lam is the smaller of the two
_HELD_SHARE, _MOST_HELD = 0.1, 1500


@dataclasses.dataclass(frozen=True, eq=False)
class FitContext:
    """The rows, their shuffled order, and the settings of one `fit`."""

    architecture: Architecture
    params: Any
    sample: Sample
    delta: float
    training: Training
    augment: Augment | None
    runner: Runner
    kept: NetworkRoute | None  # in rebuilding, the route whose last posterior is not trained again

    def rows(self, start: int, stop: int | None = None) -> tuple[NDArray[Any], Indices]:
        chosen = self.sample.order.span(start, stop)
        return self.sample.rows[chosen], self.sample.y[chosen]


def holdout(context: FitContext, cut: int) -> Holdout:
    """Trains one network on the first rows, to be tested on the others."""
    weights = _train_network(context, *context.rows(0, cut))
    return Holdout(FixedNetwork(Body(context.architecture), weights), cut)


def learned(context: FitContext, cut: int) -> NetworkRoute:
    """Trains the prior and sets Catoni's lam on the first rows, then trains the posterior."""
    held = min(int(_HELD_SHARE * cut), _MOST_HELD)
    mean, n = _train_network(context, *context.rows(held, cut)), len(context.sample.y) - cut
    body = Body(context.architecture)
    if isinstance(context.architecture, Layers):
        # Fixed convolutions pay no KL, and need to be run only once on each row.
        fixed, mean = separate(mean)
        body = Body(context.architecture, fixed)
    lam = _catoni_lam(body, mean, *context.rows(0, held), n, context.delta)
    prior = _around(body, mean, _log_stds(body, mean, context.training.prior_std, _LEARNED_WIDTH))
    if context.kept is not None:
        return NetworkRoute(body, (cut,), (prior.gaussian(), context.kept.gaussians[-1]), lam=lam)
    search = PosteriorSearch(body.head, None, prior, float(n), lam)
    X, y = context.rows(cut)
    steps = _steps(context.training.epochs, "learned", n, BATCH)
    white = context.runner.run("posterior", search, body.inputs(X), y, steps, BATCH)
    posterior = jax.device_get(search.posterior(white))
    return NetworkRoute(body, (cut,), (prior.gaussian(), posterior.gaussian()), lam=lam)


def recursive(context: FitContext, starts: tuple[int, ...]) -> NetworkRoute:
    """Trains each stage with the last posterior as its prior. A single stage is data-free."""
    body, n = Body(context.architecture), len(context.sample.y)
    grid: tuple[int, ...] = ()
    log_stds = _log_stds(body, context.params, context.training.prior_std, _FIRST_WIDTH)
    chain = [_around(body, context.params, log_stds)]
    for stage, (start, stop) in enumerate(itertools.pairwise((*starts, n)), 1):
        on_grid = stage == 1 and context.training.prior_std is None
        if stop == n and context.kept is not None:
            if on_grid:  # every place on the grid is paid for
                grid = context.kept.grid
                chain[0] = _on_grid(body, context.params, grid)
            priors = (link.gaussian() for link in chain)
            return NetworkRoute(body, starts, (*priors, context.kept.gaussians[-1]), grid)
        groups = groups_of(body.head, context.params) if on_grid else None
        # On its own bound, an early stage would stall where it began: the first nats cost the most.
        # Later stages inherit what it learns, and pay only a fraction of its KL.
        lam = None if stop == n else min(_LAM_PER_SEEN * stop, _LAM_PER_ROW * n)
        search = PosteriorSearch(body.head, groups, chain[-1], float(n - start), lam)
        X, y = context.rows(start if stop == n else 0, stop)
        name = f"stage {stage} of {len(starts)}" if len(starts) > 1 else "posterior"
        steps = _steps(context.training.epochs, "data-free", stop - start, BATCH)
        white = context.runner.run(name, search, X, y, steps, BATCH)
        if on_grid:
            grid = tuple(map(grid_index, log_stds + white.widening))
            chain[0] = _on_grid(body, context.params, grid)
            search = dataclasses.replace(search, groups=None, prior=chain[0])
        chain.append(jax.device_get(search.posterior(white)))
    return NetworkRoute(body, starts, tuple(link.gaussian() for link in chain), grid)


def _train_network(context: FitContext, X: NDArray[Any], y: Indices) -> Any:
    built_in = isinstance(context.architecture, Layers)
    scale = (_size([X]) or 1.0) if built_in else 1.0
    search = PriorSearch(context.architecture, context.augment, context.params, scale)
    steps = _steps(context.training.prior_epochs, "prior", len(y), PRIOR_BATCH)
    params = context.runner.run("prior", search, X, y, steps, PRIOR_BATCH)
    if built_in:
        params[0]["w"] = params[0]["w"] / np.float32(scale)
    return params


def _catoni_lam(body: Body, mean: Any, X: NDArray[Any], y: Indices, n: int, delta: float) -> float:
    """Returns the best lam for the error on rows that the mean never saw, and a KL of 1."""
    errors = is_wrong(body.scores(mean, X), y).sum() if len(y) else 0
    risk = min((errors + 1) / (len(y) + 2), 0.5)
    return float(f"{float(tangent_lam(risk, 1 - math.log(delta), n)):.3g}")


def _log_stds(body: Body, mean: Any, given: float | None, width: float) -> NDArray[Any]:
    """Returns each group of leaves' log std: the given one, or a share of its weights' size."""
    groups, leaves = groups_of(body.head, mean), jax.tree.leaves(mean)
    sizes = [
        _size([leaf for leaf, its in zip(leaves, groups, strict=True) if its == group]) or 1.0
        for group in range(max(groups) + 1)
    ]
    return np.log([width * size if given is None else given for size in sizes])


def _around(body: Body, mean: Any, log_stds: NDArray[Any]) -> Factorised:
    leaves, tree = jax.tree.flatten(mean)
    each = log_stds[list(groups_of(body.head, mean))]
    return Factorised(mean, jax.tree.unflatten(tree, map(factored.constant, leaves, each)))


def _on_grid(body: Body, mean: Any, grid: tuple[int, ...]) -> Factorised:
    return _around(body, mean, np.array([grid_log_std(j) for j in grid]))


def _size(arrays: list[Any]) -> float:
    """Returns the root mean square."""
    flat = [np.ravel(array) for array in arrays]
    squares = sum(np.einsum("i,i->", part, part, dtype=np.float64) for part in flat)
    return math.sqrt(squares / max(1, sum(map(len, flat))))


def _steps(epochs: int | None, search: str, rows: int, batch: int) -> int:
    epochs, least = _LENGTHS[search] if epochs is None else (epochs, 1)
    return max(least, math.ceil(epochs * rows / batch))

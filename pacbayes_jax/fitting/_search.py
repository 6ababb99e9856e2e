"""Trains a Gaussian posterior from each candidate prior, on the host and with a progress bar.

Nothing here is trusted, so it may use the scored rows in any way.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import solve_triangular
from tqdm import tqdm

from pacbayes_jax import risks, training
from pacbayes_jax._checks import Floats, Indices, InputError, explaining_memory
from pacbayes_jax.features import Features
from pacbayes_jax.fitting._context import FitContext
from pacbayes_jax.fitting._sparse_search import entries_per_row, ridge_start, sparse_matrix
from pacbayes_jax.gaussians import (
    DiagonalGaussian,
    FullGaussian,
    Gaussian,
    IsotropicGaussian,
    LowRankGaussian,
    family_named,
)
from pacbayes_jax.losses import ZERO_ONE, Loss
from pacbayes_jax.models import BOUND, LOSS, Trace
from pacbayes_jax.risks.internal import LinearMargin
from pacbayes_jax.routes import Prior, Sample
from pacbayes_jax.rows import SparseRows, host_blocks, padded_size
from pacbayes_jax.tables import SparseTable

MOST_FULL_FEATURES = 4096
MOST_ENTRIES = 10**8
_AUTO_FULL_FEATURES = 1024
_AUTO_FULL_WORK = 5e10  # rows x features^2
_MOST_STEPS = 500
_BY_CLASS_WORK, _BY_CLASS_ENTRIES = 5e11, 10**7  # classes x features^2, with and without the rows
_SHARED_STEPS, _BY_CLASS_STEPS = 80, 12
_LARGEST = 10**15  # its square fits in float32


@explaining_memory()
def best_posterior(context: FitContext, prior: Prior) -> tuple[int, Gaussian, str, Trace]:
    """Returns the index of the best candidate prior, its posterior, the family and the trace."""
    sample, d = context.sample, len(prior.candidates[0].mean)
    is_classes, loss = bool(sample.class_count), sample.target.loss
    each = entries_per_row(context.table, d)
    indices, weights, n = training_rows(sample, prior.unscored, max(1, MOST_ENTRIES // each))
    family = family_named(_family_name(context.options.posterior, len(indices), d))
    # A column of zeros leaves its weight at the prior, unless one std serves all the weights.
    height, width = padded_size(len(indices)), d if family._HAS_ONE_STD else padded_size(d)
    X = _matrix(context, prior.features, indices, (height, width), unit_rows=is_classes)
    y = _pad(np.clip(sample.y[indices], -_LARGEST, _LARGEST), height)
    weights = np.pad(weights, (0, height - len(weights)))
    # The target is in units of the limit, so a new limit compiles nothing.
    risk = risks.linear(ZERO_ONE if is_classes else Loss(loss.name, 1))
    lam = prior.lam
    if is_classes and prior.theta and context.options.predictor == "deterministic":
        risk, lam = LinearMargin(_margin(prior)), prior.margin_lam
    # A balanced bound is a mean of kl bounds, with no lam.
    theorem: dict[str, Any] = {
        "n": n,
        "delta": context.budget.shared_by(len(prior.candidates)).delta,
    }
    if lam is not None and not sample.target.balanced:
        theorem |= {"theorem": "catoni", "lam": lam}

    results = []
    with context.bar("Training the posterior", "steps") as bar:
        for given in dict.fromkeys(prior.candidates):  # a repeat stands for other features
            candidate = given._of(_pad(given.mean, width), jnp.asarray(given.log_std))
            objective = training.objective(risk, candidate, **theorem)
            descend = functools.partial(_descend, objective, X, y, weights, bar)
            start, before = family._starting_at(candidate), np.empty((0, 2))
            if not prior.unscored and not is_classes and family is not LowRankGaussian:
                start = _bayes_start(candidate, X, y, family)
            elif not prior.unscored and family._TAKES_NATURAL_STEPS and candidate.mean.ndim == 1:
                # On unscaled columns, the diagonal search is the better at finding the right basin.
                before, diagonal = descend(DiagonalGaussian._starting_at(candidate))
                start = family._starting_at(diagonal)
            if family is FullGaussian and _by_class(context, prior, len(indices)):
                # A shared factor costs a fraction as much, and takes the search most of the way.
                before, shared = descend(start, _SHARED_STEPS)
                path, posterior = descend(_unshared(shared), _BY_CLASS_STEPS)
            else:
                path, posterior = descend(start)
            results.append((np.concatenate([before, path]), posterior))
    chosen = int(np.nan_to_num([path[-1, 0] for path, _ in results], nan=np.inf).argmin())
    path, posterior = results[chosen]
    bounds, losses = (np.nan_to_num(path, nan=1).clip(0, 1) * float(loss._largest)).T.tolist()
    curves = {LOSS: losses, BOUND: bounds}
    trace = Trace("Training the posterior", "steps", list(range(1, len(path) + 1)), curves)
    return chosen, posterior._trimmed(d), family._NAME, trace


def training_rows(sample: Sample, start: int, most: int) -> tuple[Indices, Floats, int]:
    """Returns the rows to train on, their weights in the certified risk, and the bound's n.

    If there are more than `most`, it takes the first, which are a random sample because the order
    is shuffled. The proof still scores them all.
    """
    order, n = sample.order, len(sample.order) - start
    rows, sizes = order.span(start), order.sizes(start)
    weights = np.ones(len(rows)) if sizes is None else np.repeat(1 / sizes, sizes)
    if sample.target.balanced:
        rows = order.one_per_group(start)
        counts = np.bincount(sample.y[rows])
        weights, n = 1 / counts[sample.y[rows]], round(np.mean(counts[counts > 0] ** -0.5) ** -2)
    return rows[:most], weights[:most], n


def _margin(prior: Prior) -> float:
    return prior.theta * math.exp(float(prior.candidates[0].log_std))


def _pad(values: Any, length: int) -> Array:
    values = np.asarray(values)
    return jax.device_put(
        np.pad(values, [(0, length - len(values))] + [(0, 0)] * (values.ndim - 1))
    )


def _family_name(family: str, n: int, d: int) -> str:
    if family == "full" and d > MOST_FULL_FEATURES:
        raise InputError(
            f"A full covariance over {d:,} features is past the limit of {MOST_FULL_FEATURES:,}. "
            'Use posterior="diagonal".'
        )
    if family != "auto":
        return family
    return "full" if d <= _AUTO_FULL_FEATURES and n * d * d <= _AUTO_FULL_WORK else "diagonal"


def _by_class(context: FitContext, prior: Prior, n: int) -> bool:
    """Returns whether each class gets a full covariance of its own.

    A class then pays to narrow only the directions that tell it from its own rivals. A learned
    prior leaves almost no KL to save. A deterministic model keeps the shared covariance, because
    rebuilding a saved draw must arrive at the same posterior.
    """
    mean = prior.candidates[0].mean
    entries = mean.size * len(mean)
    if mean.ndim == 1 or prior.unscored or context.options.predictor == "deterministic":
        return False
    return entries <= _BY_CLASS_ENTRIES and n * entries <= _BY_CLASS_WORK


def _unshared(shared: Any) -> FullGaussian:
    """Returns the same distribution, with a copy of the factor for each class."""
    copies = (shared.mean.shape[1], 1, 1)
    return FullGaussian(shared.mean, np.tile(shared.scale_tril, copies))


def _matrix(
    context: FitContext,
    features: Features,
    rows: Indices,
    shape: tuple[int, int],
    *,
    unit_rows: bool,
) -> Any:
    """Returns the features in float32, padded with zeros to this shape.

    A classifier ignores a row's length, so `unit_rows` scales each row to keep it from overflowing.
    """
    if isinstance(context.table, SparseTable):
        return sparse_matrix(features(context.table.take(rows)), shape, unit_rows=unit_rows)
    matrix = np.zeros(shape, np.float32)
    for places in host_blocks(np.arange(len(rows)), shape[1]):
        piece = features(context.table.take(rows[places]))
        if unit_rows:
            piece /= np.abs(piece).max(axis=1, keepdims=True)
        matrix[places, : piece.shape[1]] = np.clip(piece, -_LARGEST, _LARGEST)
    return jax.device_put(matrix)


def _bayes_start(prior: IsotropicGaussian, X: Array, y: Array, family: type[Gaussian]) -> Gaussian:
    """Returns the posterior of Bayesian linear regression, as a start near the targets.

    Far from the targets, a clipped loss has no slope to follow.
    """
    if isinstance(X, SparseRows):
        return ridge_start(prior, X, y, family)
    design, noise = np.asarray(X, np.float64), 0.5
    gram = design.T @ design / noise**2
    precision = gram + np.diag(1e-10 * gram.diagonal() + 1 / float(prior.std) ** 2)
    size = np.sqrt(precision.diagonal())
    # Factoring the reversed matrix gives precision = U U' with U upper, so U'^-1 is lower.
    upper = np.flip(np.linalg.cholesky(np.flip(precision / np.outer(size, size))))
    factor = solve_triangular(upper, np.diag(1 / size)).T
    mean = factor @ (factor.T @ (design.T @ np.asarray(y))) / noise**2
    return family._approximating(mean, factor, size)


def _descend(
    objective: training.Objective,
    X: Any,
    y: Array,
    weights: Floats,
    bar: tqdm,
    start: Gaussian,
    most_steps: int = _MOST_STEPS,
) -> tuple[Floats, Gaussian]:
    """Returns each step's objective and risk, and the last posterior."""
    state, path = training.init(objective, start, X, y, sample_weight=weights), []
    for _ in range(most_steps):
        state, measured = training.step(objective, state, X, y, sample_weight=weights)
        path.append((float(measured.objective), float(measured.risk)))
        bar.update()
        if state.converged:
            break
    return np.array(path), state.posterior

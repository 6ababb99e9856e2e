"""Trains a Gaussian posterior from each candidate prior, on the host and with a progress bar.

Nothing here is trusted, so it may use the scored rows in any way.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import solve_triangular
from tqdm import tqdm

from pacbayes_jax import training
from pacbayes_jax._checks import Indices, InputError
from pacbayes_jax.features._maps import Features
from pacbayes_jax.fitting._route import Job
from pacbayes_jax.gaussians import DiagonalGaussian, FullGaussian, Gaussian, IsotropicGaussian
from pacbayes_jax.models._targets import Classes, Target
from pacbayes_jax.risks._linear import LinearZeroOne
from pacbayes_jax.risks._regression import LinearRegression
from pacbayes_jax.rows._blocks import host_blocks

FAMILIES = ("auto", "isotropic", "diagonal", "full")
MOST_FULL_FEATURES = 4096
MOST_ENTRIES = 10**9
_AUTO_FULL_FEATURES = 1024
_AUTO_FULL_WORK = 5e10  # rows x features^2
_MOST_STEPS = 500
_LARGEST = 10**15  # its square fits in float32


class Candidate(NamedTuple):
    prior: IsotropicGaussian
    theorem: str
    parameters: Mapping[str, float]


def best_posterior(
    job: Job,
    target: Target,
    features: Features,
    candidates: Sequence[Candidate],
    rows: Indices,
    delta: float,
) -> tuple[Candidate, Gaussian, str]:
    """The candidate whose bound trained lowest, with its posterior and that one's family."""
    d = len(candidates[0].prior.mean)
    family = _family(job.family, len(rows), d)
    is_classes = isinstance(target, Classes)
    X = _matrix(job, features, rows, d, unit_rows=is_classes)
    y = jnp.asarray(np.clip(target.encode(job.task.y[rows]), -_LARGEST, _LARGEST))
    risk = LinearZeroOne() if is_classes else LinearRegression(target.loss)

    results = []
    with job.bar("Training the posterior", "steps") as bar:
        for candidate in candidates:
            prior, theorem, parameters = candidate
            objective = training.objective(
                risk, prior, n=len(rows), theorem=theorem, delta=delta, **parameters
            )
            start: Gaussian = _as_family(prior, family)
            if not np.any(prior.mean) and not is_classes:
                start = _bayes_start(prior, X, y, family)
            elif not np.any(prior.mean) and family == "full" and prior.mean.ndim == 1:
                # On unscaled columns, the diagonal search is the better at finding the right basin.
                rough = _descend(objective, _as_family(prior, "diagonal"), X, y, bar)[1]
                assert isinstance(rough, DiagonalGaussian)
                start = FullGaussian.from_diagonal(rough)
            results.append((*_descend(objective, start, X, y, bar), candidate))
    _, posterior, chosen = min(results, key=lambda result: np.nan_to_num(result[0], nan=np.inf))
    return chosen, posterior, family


def _family(family: str, n: int, d: int) -> str:
    if n * d > MOST_ENTRIES:
        raise InputError(
            f"{n:,} rows of {d:,} features exceed the {MOST_ENTRIES:,} numbers that training holds "
            'in memory. Leave prior and posterior at "auto", or use fewer rows.'
        )
    if family == "full" and d > MOST_FULL_FEATURES:
        raise InputError(
            f"A full covariance over {d:,} features is past the limit of {MOST_FULL_FEATURES:,}. "
            'Use posterior="diagonal".'
        )
    if family != "auto":
        return family
    return "full" if d <= _AUTO_FULL_FEATURES and n * d * d <= _AUTO_FULL_WORK else "diagonal"


def _matrix(job: Job, features: Features, rows: Indices, d: int, *, unit_rows: bool) -> Array:
    """The features in float32. A classifier ignores a row's length, which could overflow."""
    pieces = []
    for block in host_blocks(rows, d):
        piece = features(job.table.take(block))
        if unit_rows:
            piece /= np.abs(piece).max(axis=1, keepdims=True)
        pieces.append(np.clip(piece, -_LARGEST, _LARGEST).astype(np.float32))
    return jnp.asarray(np.concatenate(pieces))


def _as_family(prior: IsotropicGaussian, family: str) -> Gaussian:
    if family == "full":
        # Classes share one factor: a tenth of the work for ten, and nearly as tight.
        return FullGaussian(prior.mean, prior.std * jnp.eye(len(prior.mean)))
    return DiagonalGaussian(prior.mean, prior.std) if family == "diagonal" else prior


def _bayes_start(prior: IsotropicGaussian, X: Array, y: Array, family: str) -> Gaussian:
    """Bayesian linear regression. Far from the targets, a clipped loss has no slope to follow."""
    design, noise = np.asarray(X, np.float64), 0.5
    gram = design.T @ design / noise**2
    precision = gram + np.diag(1e-10 * gram.diagonal() + 1 / float(prior.std) ** 2)
    size = np.sqrt(precision.diagonal())
    # Factoring the reversed matrix gives precision = U U' with U upper, so U'^-1 is lower.
    upper = np.flip(np.linalg.cholesky(np.flip(precision / np.outer(size, size))))
    factor = solve_triangular(upper, np.diag(1 / size)).T
    mean = factor @ (factor.T @ (design.T @ np.asarray(y))) / noise**2
    if family == "full":
        return FullGaussian(mean, factor)
    if family == "diagonal":
        return DiagonalGaussian(mean, 1 / size)
    return IsotropicGaussian(mean, np.mean(size**2) ** -0.5)


def _descend(
    objective: training.Objective, start: Gaussian, X: Array, y: Array, bar: tqdm
) -> tuple[float, Gaussian]:
    state = training.init(objective, start, X, y)
    for _ in range(_MOST_STEPS):
        state, measured = training.step(objective, state, X, y)
        bar.update()
        if state.converged:
            break
    return float(measured.objective), state.posterior

"""Trains a Gaussian posterior from each candidate prior, on the host and with a progress bar.

Nothing here is trusted, so it may use the scored rows in any way.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import solve_triangular
from tqdm import tqdm

from pacbayes_jax import training
from pacbayes_jax._checks import Floats, Indices, InputError
from pacbayes_jax.certificates._ledger import divide
from pacbayes_jax.features._maps import Features
from pacbayes_jax.fitting._job import Job
from pacbayes_jax.gaussians import DiagonalGaussian, FullGaussian, Gaussian, IsotropicGaussian
from pacbayes_jax.models._trace import Trace
from pacbayes_jax.models.routes._gaussian import Prior
from pacbayes_jax.models.routes._route import Sample
from pacbayes_jax.risks._linear import LinearMargin, LinearZeroOne
from pacbayes_jax.risks._regression import LinearRegression
from pacbayes_jax.risks._risk import Risk
from pacbayes_jax.rows._blocks import host_blocks

MOST_FULL_FEATURES = 4096
MOST_ENTRIES = 10**9
_AUTO_FULL_FEATURES = 1024
_AUTO_FULL_WORK = 5e10  # rows x features^2
_MOST_STEPS = 500
_LARGEST = 10**15  # its square fits in float32


def best_posterior(job: Job, prior: Prior) -> tuple[int, Gaussian, str, Trace]:
    """The candidate whose bound trained lowest, its posterior, that one's family, and its path."""
    sample, d = job.sample, len(prior.candidates[0].mean)
    rows, n = _training_rows(sample, prior.unscored)
    family = _family(job.options.posterior, len(rows), d)
    is_classes = bool(sample.class_count)
    X = _matrix(job, prior.features, rows, d, unit_rows=is_classes)
    y = jnp.asarray(np.clip(sample.y[rows], -_LARGEST, _LARGEST))
    risk: Risk = LinearZeroOne() if is_classes else LinearRegression(sample.target.loss)
    lam = prior.lam
    if is_classes and prior.theta and job.options.predictor == "deterministic":
        risk, lam = LinearMargin(prior.theta * float(prior.candidates[0].std)), prior.margin_lam
    # A balanced bound is a mean of kl bounds, with no lam.
    theorem = {} if lam is None or sample.target.balanced else {"theorem": "catoni", "lam": lam}
    delta = divide(sample.delta, len(prior.candidates))

    results = []
    with job.bar("Training the posterior", "steps") as bar:
        for candidate in jax.tree.map(jnp.asarray, list(prior.candidates)):
            objective = training.objective(risk, candidate, n=n, delta=delta, **theorem)  # type: ignore[arg-type]
            start: Gaussian = _as_family(candidate, family)
            if not prior.unscored and not is_classes:
                start = _bayes_start(candidate, X, y, family)
            elif not prior.unscored and family == "full" and candidate.mean.ndim == 1:
                # On unscaled columns, the diagonal search is the better at finding the right basin.
                rough = _descend(objective, _as_family(candidate, "diagonal"), X, y, bar)[1]
                assert isinstance(rough, DiagonalGaussian)
                start = FullGaussian.from_diagonal(rough)
            results.append(_descend(objective, start, X, y, bar))
    chosen = int(np.nan_to_num([path[-1, 0] for path, _ in results], nan=np.inf).argmin())
    path, posterior = results[chosen]
    bounds, risks = (np.nan_to_num(path, nan=1).clip(0, 1) * sample.target.units.largest).T.tolist()
    curves = {"the measured loss": risks, "the bound, estimated": bounds}
    trace = Trace("Training the posterior", "steps", list(range(1, len(path) + 1)), curves)
    return chosen, posterior, family, trace


def _training_rows(sample: Sample, start: int) -> tuple[Indices, int]:
    """Rows whose plain mean loss is about the certified one, and the n that they are worth."""
    order = sample.order
    rows, sizes, n = order.span(start), order.sizes(start), len(order) - start
    if sample.target.balanced:
        classes = [rows for rows in sample.by_class(start) if len(rows)]
        each = math.ceil(2 * n / len(classes))
        worth = np.mean([len(rows) ** -0.5 for rows in classes]) ** -2
        return np.concatenate([np.resize(rows, each) for rows in classes]), round(worth)
    if sizes is not None:
        turns = np.arange(math.ceil(sizes.mean()))
        rows = rows[((sizes.cumsum() - sizes)[:, None] + turns % sizes[:, None]).ravel()]
    return rows, n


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
) -> tuple[Floats, Gaussian]:
    """Each step's objective and risk, and the last posterior."""
    state, path = training.init(objective, start, X, y), []
    for _ in range(_MOST_STEPS):
        state, measured = training.step(objective, state, X, y)
        path.append((float(measured.objective), float(measured.risk)))
        bar.update()
        if state.converged:
            break
    return np.array(path), state.posterior

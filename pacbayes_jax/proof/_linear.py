"""An upper bound on the Gibbs risk of a binary linear classifier."""

import math
from typing import Any

import numpy as np
from flint import arb
from numpy.typing import NDArray
from scipy.special import ndtr

from pacbayes_jax._checks import Floats, Indices, InputError
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.proof._balls import precise, round_up
from pacbayes_jax.proof._leaves import EXP_ERROR, UNDERFLOW, U, exact_blocks
from pacbayes_jax.rows._blocks import host_blocks

PHI_ERROR = 2.0**-45
"""Assumed of SciPy's normal distribution function, absolutely; the tests measure it."""


def linear_risk_upper(
    posterior: Gaussian, X: NDArray[Any], y: NDArray[Any], rows: Indices
) -> float:
    """At least the exact mean Gibbs risk over `rows`. The labels must be 0 or 1."""
    blocks = exact_blocks("posterior", posterior)
    mean = blocks.mean[0]
    scale = np.exp(blocks.log_scale[0]) if blocks.lower is None else blocks.factor(np)[0]
    with np.errstate(all="ignore"), precise():
        reach = scale if scale.ndim == 1 else np.linalg.norm(scale, axis=1) + UNDERFLOW
        total = arb(0)
        for block in host_blocks(rows, len(mean)):
            x = X[block].astype(np.float64, copy=False)
            errors = _errors_upper(mean, scale, reach, x, np.where(y[block] == 1, 1.0, -1.0))
            total += math.nextafter(math.fsum(errors), math.inf)
        return min(1.0, round_up(total / len(rows)))


def _errors_upper(mean: Floats, scale: Floats, reach: Floats, x: Floats, sign: Floats) -> Floats:
    """`scale` is a Cholesky factor or its diagonal, and `reach` the norms of the factor's rows."""
    slack = 2 * ((len(mean) + 8) * U + EXP_ERROR)
    size = np.abs(x)
    margin = sign * (x @ mean) - (slack * (size @ np.abs(mean)) + UNDERFLOW)

    spread = x * scale if scale.ndim == 1 else x @ scale
    std = np.sqrt(np.einsum("ij,ij->i", spread, spread))
    std_error = slack * std + UNDERFLOW
    if scale.ndim == 2:
        # The entries of L'x can cancel, so their error is absolute, as the margin's is.
        std_error += slack * (size @ reach)
    if not (np.isfinite(margin).all() and np.isfinite(std + std_error).all()):
        raise InputError("A score overflows float64. Rescale X or the posterior.")

    # The worst std is the largest for a right margin, and the smallest for a wrong one.
    worst = np.where(margin > 0, std + std_error, std - std_error)
    z = np.where(worst > 0, margin / worst, -np.inf)
    return np.minimum(1.0, ndtr(-z) + (PHI_ERROR + 4 * U))

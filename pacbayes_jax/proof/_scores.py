"""Enclosures of the score w.x of a linear model, whose weights are Gaussian or fixed."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.proof._leaves import EXP_ERROR, UNDERFLOW, U, exact_blocks

PHI_ERROR = 2.0**-45
"""Assumed of SciPy's normal distribution function, absolutely; the tests measure it."""


class Scores(NamedTuple):
    """Each score's true mean and std lie within these errors. All have the shape (rows, K).

    The errors are twice what the analysis needs, which covers a few more roundings in their use.
    """

    mean: Floats
    mean_error: Floats
    std: Floats
    std_error: Floats


class Scorer:
    """Weights of shape (d,) or (d, K), prepared once for many blocks of rows."""

    def __init__(self, weights: Gaussian | Floats) -> None:
        self._std = self._factor = None
        if isinstance(weights, Gaussian):
            blocks = exact_blocks("posterior", weights)
            self._mean = blocks.mean.T
            if blocks.lower is None:
                self._std = np.exp(blocks.log_scale)
            else:
                # One factor that all the classes share is applied once.
                shared = blocks._replace(log_scale=blocks.log_scale[: len(blocks.lower)])
                self._factor = shared.factor(np)
                self._reach = np.linalg.norm(self._factor, axis=2).T + UNDERFLOW
        else:
            self._mean = weights.reshape(len(weights), -1)
        self.width = len(self._mean)

    def __call__(self, x: Floats) -> Scores:
        slack = 2 * ((self.width + 8) * U + EXP_ERROR)
        size = np.abs(x)
        with np.errstate(all="ignore"):
            mean, mean_error = x @ self._mean, slack * (size @ np.abs(self._mean)) + UNDERFLOW
            if self._factor is not None:
                std = _norms(x @ factor for factor in self._factor)
                # The entries of L'x can cancel, so their error is absolute, as the mean's is.
                std_error = slack * (std + size @ self._reach)
            elif self._std is not None:
                std = _norms(x * scale for scale in self._std)
                std_error = slack * std
            else:
                std = std_error = np.zeros_like(mean)
        scores = Scores(*np.broadcast_arrays(mean, mean_error, std, std_error + UNDERFLOW))
        if not all((np.abs(part) < 2.0**500).all() for part in scores):
            raise InputError("A score overflows float64. Rescale X or the posterior.")
        return scores


def miss_upper(margin: Floats, std: Floats, std_error: Floats) -> Floats:
    """At least P(N(a, s^2) <= 0), for any a >= `margin` and any s within the error of `std`."""
    # The worst std is the largest for a right margin, and the smallest for a wrong one.
    worst = np.where(margin > 0, std + std_error, std - std_error)
    with np.errstate(all="ignore"):
        z = np.where(worst > 0, margin / worst, -np.inf)
    return np.minimum(1.0, ndtr(-z) + (PHI_ERROR + 4 * U))


def _norms(matrices: Iterable[Floats]) -> Floats:
    return np.sqrt(np.stack([np.einsum("ij,ij->i", m, m) for m in matrices], axis=1))

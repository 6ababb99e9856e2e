"""From draws to upper bounds: a Monte-Carlo mean, a network's last layer, and a single draw."""

import math
from collections.abc import Sequence

import numpy as np
from flint import arb

from pacbayes_jax._checks import Floats, Indices, InputError
from pacbayes_jax.bounds.internal import FORMULAS
from pacbayes_jax.gaussians import DiagonalGaussian, Gaussian, IsotropicGaussian
from pacbayes_jax.proof._balls import BALLS, as_balls, precise, round_up
from pacbayes_jax.proof._leaves import EXP_ERROR, UNDERFLOW, U, exact_blocks
from pacbayes_jax.proof._scores import miss_upper


def sum_upper(values: Floats) -> float:
    """Returns at least the sum of non-negative numbers, in whatever order NumPy adds them."""
    return float(values.sum()) * (1 + 2 * (values.size + 2) * U)


def monte_carlo_upper(sums: Sequence[float], draws: int, delta: float) -> tuple[float, float]:
    """Returns upper bounds on the expected mean of independent draws in [0, 1], and on the mean.

    The first fails with probability delta. The draws' own expectations may differ (Hoeffding 1963).
    """
    with precise():
        mean = min(1.0, round_up(sum(map(arb, sums), arb(0)) / draws))
        return min(1.0, round_up(BALLS.kl_inv_upper(mean, -arb(delta).log() / draws))), mean


def last_layer_upper(mean: Floats, std: Floats, scores: Floats, y: Indices) -> Floats:
    """Returns, for each row, a number whose expectation is at least the chance that y loses.

    The scores are one draw of independent N(mean, std^2). With two classes that chance is a normal
    tail. With more, it is a product of tails once the right class's own score is given.
    """
    right = y[:, None] == np.arange(mean.shape[1])
    if mean.shape[1] == 2:
        lead, spread = mean[right] - mean[~right], np.hypot(std[:, 0], std[:, 1])
        return miss_upper(lead - 2 * U * np.abs(lead), spread, 2 * EXP_ERROR * spread + UNDERFLOW)
    lead = scores[right][:, None] - mean
    misses = miss_upper(lead - 2 * U * np.abs(lead), std, 2 * U * std + UNDERFLOW)
    wins = np.prod(np.where(right, 1, 1 - misses), axis=1) * (1 - 4 * (mean.shape[1] + 1) * U)
    return np.minimum(1.0, 1 - wins + 2 * U)


def is_wrong(scores: Floats, y: Indices) -> Floats:
    """Returns 1 for each row, unless class y alone has the largest score."""
    own = np.take_along_axis(scores, y[:, None], axis=1)
    return ((scores >= own).sum(axis=1) > 1).astype(np.float64)


def log_ratio_upper(weights: Floats, posterior: Gaussian, prior: Gaussian) -> float:
    """Returns at least ln(posterior / prior) at these flat weights, which must be independent."""
    if not {type(posterior), type(prior)} <= {IsotropicGaussian, DiagonalGaussian}:
        raise InputError(
            "A network's single draw is proved only for independent weights. Make the posterior "
            "and the prior DiagonalGaussians."
        )
    ours, theirs = exact_blocks("posterior", posterior), exact_blocks("prior", prior)
    near, far = (((weights - b.mean) / np.exp(b.log_scale)) ** 2 / 2 for b in (ours, theirs))
    terms = np.concatenate([far, -near, theirs.log_scale, -ours.log_scale]).ravel()
    # A square carries an exp and two roundings twice over, and `fsum` rounds once.
    slack = (2 * EXP_ERROR + 8 * U) * sum_upper(np.abs(terms)) + UNDERFLOW
    with precise():
        return round_up(arb(math.fsum(terms)) + slack)


def grid_share(delta: float, indices: Sequence[int]) -> float:
    """Returns delta times 6 / (pi j)^2 for each j, rounded down. All the shares sum to delta."""
    with precise():
        return -round_up(-math.prod((6 / (arb.pi() * j) ** 2 for j in indices), start=arb(delta)))


def stage_upper(
    f: Sequence[float], kl: float, previous: float, gamma: float, **setting: float
) -> float:
    """Returns an upper bound on `recursive_step`.

    The theorem's event does not involve gamma, so the bound also holds for a gamma of 0 or 1.
    """
    known = {"f": tuple(f), "kl": kl, "previous_bound": previous, "gamma": gamma, **setting}
    with precise():
        bound = round_up(FORMULAS["recursive_step"].body(BALLS, **as_balls(known)))
    return min(1.0, max(0.0, bound))

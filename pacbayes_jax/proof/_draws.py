"""From draws to upper bounds: a Monte-Carlo mean, a network's last layer, and a single draw."""

import math
from collections.abc import Sequence

import numpy as np
from flint import arb

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.bounds._formula import FORMULAS
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.proof._balls import BALLS, as_balls, precise, round_up
from pacbayes_jax.proof._leaves import EXP_ERROR, UNDERFLOW, U, exact_blocks
from pacbayes_jax.proof._scores import miss_upper


def sum_upper(values: Floats) -> float:
    """At least the sum of numbers that are not negative, in whatever order NumPy adds them."""
    return float(values.sum()) * (1 + 2 * (values.size + 2) * U)


def monte_carlo_upper(sums: Sequence[float], draws: int, delta: float) -> tuple[float, float]:
    """Bounds on the expectation of the mean of independent draws in [0, 1], and on that mean.

    The first fails with probability delta. The draws' own expectations may differ (Hoeffding 1963).
    """
    with precise():
        mean = min(1.0, round_up(sum(map(arb, sums), arb(0)) / draws))
        return min(1.0, round_up(BALLS.kl_inv_upper(mean, -arb(delta).log() / draws))), mean


def last_layer_upper(mean: Floats, std: Floats, scores: Floats, y: Indices) -> Floats:
    """For each row, a number whose expectation is at least the chance that class y does not win.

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
    """1 unless class y alone has the largest score."""
    own = np.take_along_axis(scores, y[:, None], axis=1)
    return ((scores >= own).sum(axis=1) > 1).astype(np.float64)


def log_ratio_upper(weights: Floats, posterior: Gaussian, prior: Gaussian) -> float:
    """At least ln(posterior / prior) at these flat weights, for Gaussians without correlations."""
    ours, theirs = exact_blocks("posterior", posterior), exact_blocks("prior", prior)
    near, far = (((weights - b.mean) / np.exp(b.log_scale)) ** 2 / 2 for b in (ours, theirs))
    terms = np.concatenate([far, -near, theirs.log_scale, -ours.log_scale]).ravel()
    # A square carries an exp and two roundings twice over, and `fsum` rounds once.
    slack = (2 * EXP_ERROR + 8 * U) * sum_upper(np.abs(terms)) + UNDERFLOW
    with precise():
        return round_up(arb(math.fsum(terms)) + slack)


def grid_share(delta: float, indices: Sequence[int]) -> float:
    """delta times 6 / (pi j)^2 for each j, rounded down. Over all indices, these sum to delta."""
    with precise():
        return -round_up(-math.prod((6 / (arb.pi() * j) ** 2 for j in indices), start=arb(delta)))


def stage_upper(
    f: Sequence[float], kl: float, previous: float, gamma: float, **setting: float
) -> float:
    """`recursive_step`. Its event does not involve gamma, so it holds at 0 and 1 as well."""
    known = {"f": tuple(f), "kl": kl, "previous_bound": previous, "gamma": gamma, **setting}
    with precise():
        bound = round_up(FORMULAS["recursive_step"].body(BALLS, **as_balls(known)))
    return min(1.0, max(0.0, bound))

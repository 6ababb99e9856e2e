"""From a Gaussian posterior to one fixed predictor: its mean, or a single draw.

The margin loss counts a score as wrong if it is within theta prior standard deviations of being
so. Its Gibbs risk is at least Phi(theta / kappa) times the mean's risk, where kappa is the most
that the posterior widens the prior in any direction.
"""

import math

import numpy as np
from flint import arb
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats
from pacbayes_jax.gaussians import Gaussian, IsotropicGaussian
from pacbayes_jax.proof._balls import precise, round_up
from pacbayes_jax.proof._factors import exact_sum
from pacbayes_jax.proof._leaves import EXP_ERROR, UNDERFLOW, U, exact_blocks, product_error
from pacbayes_jax.proof._linear import ZERO_OR_ONE, score_losses_upper
from pacbayes_jax.proof._scores import Scores
from pacbayes_jax.proof._twins import prior_blocks, twin_of
from pacbayes_jax.rows._order import lasting_generator

MEAN_FACTORS = {"zero-one": 2.0, "within": 2.0, "absolute": 1.32, "squared": 1.48}
"""With no margin, the mean's risk over the Gibbs risk: 1 / the least loss of 1 + s N(0, 1)."""


def margins_upper(prior: IsotropicGaussian, theta: float, x: Floats) -> Floats:
    """At least theta times the prior's std of each row's score."""
    std = np.exp(exact_blocks("prior", prior).log_scale.max())
    slack = 1 + product_error(x.shape[1])
    return theta * std * (np.linalg.norm(x, axis=1) + UNDERFLOW) * slack


def margin_losses_upper(
    loss: str, scores: Scores, y: NDArray[np.generic], margins: Floats
) -> Floats:
    def widened(times: float) -> Scores:
        return scores._replace(mean_error=scores.mean_error + times * margins[:, None])

    if scores.mean.shape[1] > 1:
        # A lead is the difference of two scores, and has sqrt(2) times the std of each.
        return score_losses_upper(loss, widened(math.sqrt(0.5) * (1 + 4 * U)), y)
    if loss in ZERO_OR_ONE:
        return score_losses_upper(loss, widened(1), y)
    # A clipped loss is convex except at the clip, so it is raised to 1 only within two margins
    # of that. Its slope limits the rise.
    rise = np.minimum(1, (2 if loss == "absolute" else 4) * margins)
    near = score_losses_upper("within", widened(2), y)
    return np.minimum(1, (score_losses_upper(loss, scores, y) + rise * near) * (1 + 4 * U))


def mean_factor_upper(loss: str, theta: float, kappa: float) -> float:
    """The mean's risk is at most this times the Gibbs risk of the margin loss."""
    if theta == 0:
        return MEAN_FACTORS[loss]
    with precise():
        return round_up(2 / (1 + (arb(theta) / kappa / arb(2).sqrt()).erf()))


def widening_upper(posterior: Gaussian, prior: IsotropicGaussian) -> float:
    """Returns at least kappa: the posterior's largest std in any direction, over the prior's."""
    ours, theirs = twin_of("posterior", posterior), prior_blocks(prior)
    with precise():
        return round_up(ours.widest() / arb(theirs.log_scale.min()).exp())


def draw(posterior: Gaussian, prior: IsotropicGaussian, seed: int) -> tuple[Floats, float]:
    """Returns the seed's draw from the posterior, and at least ln(posterior / prior) there."""
    ours, theirs = twin_of("posterior", posterior), prior_blocks(prior)
    # A stream of its own, apart from the shuffle's.
    noise = lasting_generator([seed, 1]).standard_normal(ours.mean.shape)
    step, size = ours.times(noise)
    shift = ours.mean - theirs.mean
    error = product_error(noise.shape[1]) * (size + np.abs(shift)) + UNDERFLOW
    far = (np.abs(shift + step) + error) / np.exp(theirs.log_scale)
    with precise():
        squares = exact_sum(far**2) * (1 + arb(2 * EXP_ERROR + 8 * U))
        squares -= exact_sum(noise**2) * (1 - arb(2 * U))
        log_ratio = round_up(squares / 2 + ours.log_det_ratio(theirs))
    return (ours.mean + step).T.reshape(np.shape(posterior.mean)), log_ratio

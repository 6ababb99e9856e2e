"""From a Gaussian posterior to one fixed predictor: its mean, or a single draw.

The margin loss counts a score as wrong if it is within theta prior standard deviations of being
so. Its Gibbs risk is at least Phi(theta / kappa) times the mean's risk, where kappa is the most
that the posterior widens the prior in any direction.
"""

import numpy as np
from flint import arb

from pacbayes_jax._checks import Floats
from pacbayes_jax.gaussians import Gaussian, IsotropicGaussian
from pacbayes_jax.losses import Loss
from pacbayes_jax.proof._balls import precise, round_up
from pacbayes_jax.proof._divergences import exact_sum, log_det_ratio, norm_upper
from pacbayes_jax.proof._leaves import EXP_ERROR, UNDERFLOW, U, exact_blocks
from pacbayes_jax.proof._losses import loss_twin
from pacbayes_jax.rows._order import lasting_generator


def margins_upper(prior: IsotropicGaussian, theta: float, x: Floats) -> Floats:
    """At least theta times the prior's std of each row's score."""
    std = np.exp(exact_blocks("prior", prior).log_scale.max())
    slack = 1 + 2 * ((x.shape[1] + 8) * U + EXP_ERROR)
    return theta * std * (np.linalg.norm(x, axis=1) + UNDERFLOW) * slack


def mean_risk_upper(loss: Loss, gibbs: float, theta: float = 0.0, kappa: float = 1.0) -> float:
    """Bounds the mean's risk, from a bound on the Gibbs risk of the margin loss.

    At theta = 0 the margin loss is the loss itself.
    """
    with precise():
        factor = 2 / (1 + (arb(theta) / kappa / arb(2).sqrt()).erf())
        return round_up(arb(gibbs) * (factor if theta else loss_twin(loss).mean_factor))


def widening_upper(posterior: Gaussian, prior: IsotropicGaussian) -> float:
    """At least kappa: the spectral norm of the posterior's factor, over the prior's std."""
    ours = exact_blocks("posterior", posterior)
    with precise():
        if ours.lower is None:
            widest = arb(ours.log_scale.max()).exp()
        else:
            factors = ours._replace(log_scale=ours.log_scale[: len(ours.lower)]).factor(np)
            widest = arb(max(round_up(_spectral_norm(factor)) for factor in factors))
        return round_up(widest / arb(exact_blocks("prior", prior).log_scale.min()).exp())


def _spectral_norm(factor: Floats) -> arb:
    """If L L' + R R' = c I + E for some R, then L L' is at most c + |E|."""
    eye, covariance = np.eye(len(factor)), factor @ factor.T
    ceiling = np.linalg.eigvalsh(covariance)[-1] * (1 + 1e-6)
    both = np.column_stack([factor, np.linalg.cholesky(ceiling * eye - covariance)])
    return (ceiling + norm_upper(both, both.T, ceiling * eye)).sqrt()


def draw(posterior: Gaussian, prior: IsotropicGaussian, seed: int) -> tuple[Floats, float]:
    """The seed's draw from the posterior, and at least ln(posterior / prior) there."""
    ours, theirs = exact_blocks("posterior", posterior), exact_blocks("prior", prior)
    # A stream of its own, apart from the shuffle's.
    noise = lasting_generator([seed, 1]).standard_normal(ours.mean.shape)
    step = np.exp(ours.log_scale) * noise
    size = np.abs(step)
    if ours.lower is not None:
        step = step + (ours.lower @ noise[:, :, None])[:, :, 0]
        size += (np.abs(ours.lower) @ np.abs(noise)[:, :, None])[:, :, 0]
    shift = ours.mean - theirs.mean
    error = 2 * ((noise.shape[1] + 8) * U + EXP_ERROR) * (size + np.abs(shift)) + UNDERFLOW
    far = (np.abs(shift + step) + error) / np.exp(theirs.log_scale)
    with precise():
        squares = exact_sum(far**2) * (1 + arb(2 * EXP_ERROR + 8 * U))
        squares -= exact_sum(noise**2) * (1 - arb(2 * U))
        log_ratio = round_up(squares / 2 + log_det_ratio(ours, theirs))
    return (ours.mean + step).T.reshape(np.shape(posterior.mean)), log_ratio

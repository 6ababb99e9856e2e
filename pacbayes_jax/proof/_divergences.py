"""Upper bounds on the KL and Renyi divergences between Gaussians."""

import math
from typing import Any

import numpy as np
from flint import arb, arb_mat
from scipy.linalg import solve_triangular

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.gaussians._layout import Blocks
from pacbayes_jax.proof._balls import precise, round_up
from pacbayes_jax.proof._leaves import EXP_ERROR, UNDERFLOW, U, exact_blocks

# A float64 inverse that is off by more would loosen the bound. Solving on balls is far slower.
_SMALL_DEFECT = 1e-8


def kl_upper(posterior: Gaussian, prior: Gaussian) -> float:
    """At least KL(posterior || prior).

    KL = (|L0^-1 L|^2 + |L0^-1 (m - m0)|^2 - d) / 2 + ln det L0 - ln det L.
    """
    ours, theirs = exact_blocks("posterior", posterior), exact_blocks("prior", prior)
    with np.errstate(all="ignore"), precise():
        correlated = theirs.lower is not None and theirs.lower.any()
        squares = (_squares_full if correlated else _squares_diagonal)(ours, theirs)
        return round_up((squares - ours.mean.size) / 2 + log_det_ratio(ours, theirs))


def renyi_upper(posterior: Gaussian, prior: Gaussian, alpha: float) -> float:
    """At least D_alpha(posterior || prior), for alpha > 1; infinity unless it is proved finite.

    With M = alpha S0 + (1 - alpha) S and e = m - m0,
    D = alpha e' M^-1 e / 2 + (ln det S0 - ln det M) / (2 (alpha - 1)) + ln det L0 - ln det L.
    """
    ours, theirs = exact_blocks("posterior", posterior), exact_blocks("prior", prior)
    mixture = _mixture_diagonal if ours.lower is None and theirs.lower is None else _mixture_full
    with np.errstate(all="ignore"), precise():
        parts = mixture(ours, theirs, arb(alpha))
        if parts is None:
            return math.inf
        distance, log_det = parts
        shrinkage = (2 * exact_sum(theirs.log_scale) - log_det) / (2 * (arb(alpha) - 1))
        return round_up(alpha * distance / 2 + shrinkage + log_det_ratio(ours, theirs))


def exact_sum(values: Floats) -> arb:
    """Encloses the exact sum: `fsum` rounds once."""
    try:
        total = math.fsum(values.ravel())
    except OverflowError:
        total = math.inf
    if not math.isfinite(total):
        raise InputError("The KL overflows float64. Move the posterior nearer to the prior.")
    return arb(total, 2 * math.ulp(total))


def log_det_ratio(ours: Blocks, theirs: Blocks) -> arb:
    return exact_sum(np.concatenate([theirs.log_scale, -ours.log_scale]))


def _squares_diagonal(ours: Blocks, theirs: Blocks) -> arb:
    scale = np.exp(theirs.log_scale)
    ratios = [np.exp(ours.log_scale) / scale, (ours.mean - theirs.mean) / scale]
    if ours.lower is not None:
        ratios.append(ours.lower / scale[:, :, None])
    # A square carries at most two exps and one more rounding twice over, and its own rounding.
    total = sum((exact_sum(ratio**2) for ratio in ratios), arb(0))
    return total * (1 + arb(4 * EXP_ERROR + 8 * U)) + UNDERFLOW


def _squares_full(ours: Blocks, theirs: Blocks) -> arb:
    """For any Y with |I - Y L0| < 1, |L0^-1 B| is at most |Y B| / (1 - |I - Y L0|)."""
    total = arb(0)
    blocks = zip(theirs.factor(np), ours.factor(np), ours.mean - theirs.mean, strict=True)
    for k, (prior_factor, factor, shift) in enumerate(blocks):
        eye = np.eye(len(shift))
        inverse = solve_triangular(prior_factor, eye, lower=True)
        defect = norm_upper(inverse, prior_factor, eye)
        if defect < _SMALL_DEFECT:
            norm = norm_upper(inverse, np.column_stack([factor, shift]), 0)
            total += (norm / (1 - defect)) ** 2
        else:
            total += _squares_on_balls(ours, theirs, k)
    return total


def _squares_on_balls(ours: Blocks, theirs: Blocks, k: int) -> arb:
    prior_factor = _exact_factor(theirs, k)
    parts = (_exact_factor(ours, k), _exact_shift(ours, theirs, k))
    total = sum((_squares(prior_factor.solve(part, nonstop=True)) for part in parts), arb(0))
    if not total.is_finite():
        raise InputError(
            "The prior's scale_tril is too close to singular to certify. Widen its narrowest "
            "directions, or move its correlations into the features."
        )
    return total


def norm_upper(left: Floats, right: Floats, offset: Any) -> arb:
    """Bounds |left @ right - offset|, where `right` is only within EXP_ERROR of its true value."""
    slack = 2 * ((len(right) + 8) * U + EXP_ERROR)
    entries = np.abs(left @ right - offset) * (1 + 4 * U) + slack * (np.abs(left) @ np.abs(right))
    return (exact_sum(entries**2).upper() * (1 + arb(8 * U))).sqrt() + UNDERFLOW


# Each bounds e' M^-1 e from above and ln det M from below, or fails to prove M positive definite.


def _mixture_diagonal(ours: Blocks, theirs: Blocks, alpha: arb) -> tuple[arb, arb] | None:
    distance = log_det = arb(0)
    columns = (ours.mean, ours.log_scale, theirs.mean, theirs.log_scale)
    for mean, log_std, mean0, log_std0 in zip(*(map(arb, x.flat) for x in columns), strict=True):
        variance = alpha * (2 * log_std0).exp() + (1 - alpha) * (2 * log_std).exp()
        if not variance > 0:
            return None
        distance += (mean - mean0) * (mean - mean0) / variance
        log_det += variance.log()
    return distance, log_det


def _mixture_full(ours: Blocks, theirs: Blocks, alpha: arb) -> tuple[arb, arb] | None:
    """A triangular Y with Y M Y' = I + E and |E| < 1 proves M positive definite, and sizes it."""
    distance = log_det = arb(0)
    d = ours.mean.shape[1]
    for k, (factor, prior_factor) in enumerate(
        zip(ours.factor(np), theirs.factor(np), strict=True)
    ):
        guess = _whitener(factor, prior_factor, float(alpha))
        if guess is None:
            return None
        whitener = arb_mat(guess.tolist())
        white, prior_white = (whitener * _exact_factor(blocks, k) for blocks in (ours, theirs))
        mixture = prior_white * prior_white.transpose() * alpha
        mixture += white * white.transpose() * (1 - alpha)
        defect = _squares(mixture - arb_mat(np.eye(d).tolist())).sqrt()
        if not defect < 0.5:
            return None
        shift = whitener * _exact_shift(ours, theirs, k)
        if defect < _SMALL_DEFECT:
            distance += _squares(shift) / (1 - defect)
            log_det += d * (-defect).log1p()
        else:
            distance += (shift.transpose() * mixture.solve(shift, nonstop=True))[0, 0]
            log_det += mixture.det().log()
        log_det -= 2 * sum(arb(x).log() for x in np.diag(guess))
    return distance, log_det


def _whitener(factor: Floats, prior_factor: Floats, alpha: float) -> Floats | None:
    """A guess at Y. Nothing rests on it but that it is triangular."""
    eye = np.eye(len(factor))
    try:
        inverse = solve_triangular(prior_factor, eye, lower=True)
        white = inverse @ factor
        root = np.linalg.cholesky(alpha * eye + (1 - alpha) * white @ white.T)
        return np.tril(solve_triangular(root, inverse, lower=True))
    except ValueError:  # LinAlgError is one
        return None


def _exact_factor(blocks: Blocks, k: int) -> arb_mat:
    d = blocks.mean.shape[1]
    lower = np.zeros((1, d, d)) if blocks.lower is None else blocks.lower
    factor = arb_mat(lower[k % len(lower)].tolist())
    for i, log_scale in enumerate(blocks.log_scale[k]):
        factor[i, i] = arb(log_scale).exp()
    return factor


def _exact_shift(ours: Blocks, theirs: Blocks, k: int) -> arb_mat:
    mean, prior_mean = (arb_mat(blocks.mean[k][:, None].tolist()) for blocks in (ours, theirs))
    return mean - prior_mean


def _squares(matrix: arb_mat) -> arb:
    """At least the sum of the squared entries."""
    return sum((entry.abs_upper() ** 2 for entry in matrix.entries()), arb(0)).upper()

"""The float64 twin of each family of Gaussians: all that the proof asks of a posterior.

A twin is found by the type. A subclass that overrides anything may be another distribution, so it
inherits none.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np
from flint import arb

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.gaussians import Blocks, Gaussian
from pacbayes_jax.gaussians.diagonal import DiagonalGaussian, IsotropicGaussian
from pacbayes_jax.gaussians.full import FullGaussian
from pacbayes_jax.proof import _factors
from pacbayes_jax.proof._balls import round_up
from pacbayes_jax.proof._leaves import UNDERFLOW, exact_blocks, product_error


class Twin(Protocol):
    """K independent blocks N(m, S) of d weights, with S = L L'. L need never be formed.

    The prior is N(m0, S0), with S0 = L0 L0'. A method that returns balls runs under `precise`.
    """

    mean: Floats  # (K, d)
    log_scale: Floats  # (K, d): each weight's std is at least the exponential of this

    def score_stds(self, x: Floats) -> tuple[Floats, Floats]:
        """Returns each score's std, and twice the most it can be off by, shaped as in `Scores`."""

    def squares(self, prior: Blocks) -> arb:
        """Returns a ball that reaches at least |L0^-1 L|^2 + |L0^-1 (m - m0)|^2."""

    def log_det_ratio(self, prior: Blocks) -> arb:
        """Returns a ball around ln det L0 - ln det L."""

    def mixture(self, prior: Blocks, alpha: arb) -> tuple[arb, arb] | None:
        """Returns balls that bound (m - m0)' M^-1 (m - m0) from above and ln det M from below.

        M is alpha S0 + (1 - alpha) S. Unless it is proved positive definite, the result is None.
        """

    def widest(self) -> arb:
        """Returns a ball that reaches at least the largest std in any direction."""

    def times(self, noise: Floats) -> tuple[Floats, Floats]:
        """Returns L noise and sizes. Each entry errs by at most its size * product_error(d) / 2."""


class Triangular:
    """The twin of the families whose L is diag(exp(log_scale)), plus any entries below that."""

    def __init__(self, name: str, gaussian: Gaussian) -> None:
        self._blocks = exact_blocks(name, gaussian)
        self.mean, self.log_scale, self._lower = self._blocks

    @functools.cached_property
    def _distinct_factors(self) -> Floats:
        # A factor that all the classes share is used once.
        return self._blocks._replace(log_scale=self.log_scale[: len(self._lower)]).factor(np)

    @functools.cached_property
    def _weight_stds(self) -> Floats:
        if self._lower is None:
            return np.exp(self.log_scale)
        return np.linalg.norm(self._distinct_factors, axis=2) + UNDERFLOW

    def score_stds(self, x: Floats) -> tuple[Floats, Floats]:
        slack = product_error(x.shape[1])
        if self._lower is None:
            std = _norms(x * scale for scale in self._weight_stds)
            return std, slack * std
        std = _norms(x @ factor for factor in self._distinct_factors)
        # The entries of L'x can cancel, so their error is absolute, as the mean's is.
        return std, slack * (std + np.abs(x) @ self._weight_stds.T)

    def squares(self, prior: Blocks) -> arb:
        if prior.lower is not None and prior.lower.any():
            return _factors.squares_full(self._blocks, prior)
        return _factors.squares_diagonal(self._blocks, prior)

    def log_det_ratio(self, prior: Blocks) -> arb:
        return _factors.exact_sum(np.concatenate([prior.log_scale, -self.log_scale]))

    def mixture(self, prior: Blocks, alpha: arb) -> tuple[arb, arb] | None:
        if self._lower is None and prior.lower is None:
            return _factors.mixture_diagonal(self._blocks, prior, alpha)
        return _factors.mixture_full(self._blocks, prior, alpha)

    def widest(self) -> arb:
        if self._lower is None:
            return arb(self.log_scale.max()).exp()
        return arb(max(round_up(_factors.spectral_norm(one)) for one in self._distinct_factors))

    def times(self, noise: Floats) -> tuple[Floats, Floats]:
        step = np.exp(self.log_scale) * noise
        if self._lower is None:
            return step, np.abs(step)
        size = np.abs(step) + (np.abs(self._lower) @ np.abs(noise)[:, :, None])[:, :, 0]
        return step + (self._lower @ noise[:, :, None])[:, :, 0], size


TWINS: dict[type[Gaussian], Callable[[str, Gaussian], Twin]] = {
    IsotropicGaussian: Triangular,
    DiagonalGaussian: Triangular,
    FullGaussian: Triangular,
}


def twin_of(name: str, gaussian: Gaussian) -> Twin:
    """Returns the Gaussian's twin. `name` is what an error message calls the Gaussian."""
    return TWINS[_family(name, gaussian)](name, gaussian)


def prior_blocks(prior: Gaussian) -> Blocks:
    """Returns the prior's exact triangular form, which is how every twin takes a prior."""
    _family("prior", prior)
    return exact_blocks("prior", prior)


def _family(name: str, gaussian: Gaussian) -> type[Gaussian]:
    for cls in type(gaussian).__mro__:
        if cls in TWINS:
            return cls
        if any(callable(getattr(Gaussian, x, None)) and not x.startswith("__") for x in vars(cls)):
            break
    raise InputError(
        f"The {name} is a {type(gaussian).__name__}, for which no proof is known. Build it as one "
        f"of these, with no method overridden: {', '.join(known.__name__ for known in TWINS)}."
    )


def _norms(matrices: Iterable[Floats]) -> Floats:
    return np.sqrt(np.stack([np.einsum("ij,ij->i", m, m) for m in matrices], axis=1))

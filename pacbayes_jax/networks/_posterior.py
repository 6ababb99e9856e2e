"""Training a posterior on its bound, in the coordinates where the prior is N(0, I).

There one learning rate suits every layer, and the KL does not depend on the prior's width, so that
width can be learned from the risk alone.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from pacbayes_jax.architectures import _factored
from pacbayes_jax.architectures._architecture import Architecture
from pacbayes_jax.bounds._inverse import kl_inv_upper
from pacbayes_jax.gaussians import DiagonalGaussian
from pacbayes_jax.networks._runner import Batch

_MOMENTUM = 0.9
_FIRST_POWER = 0.2
_CONVEX_SHARE = 0.5  # of the steps
_OTHER_NATS = 10.0  # roughly what a theorem adds to the KL


class Factorised(NamedTuple):
    """A diagonal Gaussian as the search holds it: the log stds of a matrix are factored."""

    mean: Any
    log_std: Any

    def gaussian(self) -> DiagonalGaussian:
        return DiagonalGaussian._of(self.mean, _factored.spelled_out(self.log_std))


class White(NamedTuple):
    """A posterior, measured in its prior's standard deviations."""

    shift: Any
    log_ratio: Any
    widening: Any  # for each group of leaves, the log of a factor on the prior's std


_RATES = White(shift=0.04, log_ratio=0.005, widening=0.005)


class State(NamedTuple):
    white: White
    moments: tuple[White, White]  # running means of the gradient and of its square
    risk: Any
    kl: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PosteriorSearch:
    """Minimises risk + KL / lam. With no `lam`, it follows that of the kl bound on `n` rows.

    `groups` numbers each leaf's group, if the prior's width is to be learned for each group.
    """

    architecture: Architecture = dataclasses.field(metadata={"static": True})
    groups: tuple[int, ...] | None = dataclasses.field(metadata={"static": True})
    prior: Factorised
    n: float
    lam: float | None

    def start(self) -> State:
        widening = np.zeros(1 + max(self.groups or [0]), np.float32)
        shift, log_ratio = jax.tree.map(np.zeros_like, self.prior)
        zeros = White(shift, log_ratio, widening)
        return State(zeros, (zeros, zeros), np.float32(0.5), np.float32(0))

    @jax.jit
    def posterior(self, white: White) -> Factorised:
        tree = jax.tree.structure(self.prior.mean)
        parts = jax.tree.leaves(self.prior.log_std, is_leaf=_factored.is_factored)
        if self.groups is not None:
            widening = (white.widening[group] for group in self.groups)
            parts = list(map(_factored.widened, parts, widening))
        log_std = jax.tree.unflatten(tree, parts)
        mean = jax.tree.map(
            lambda m, s, u: m + _factored.std_of(s) * u, self.prior.mean, log_std, white.shift
        )
        return Factorised(mean, jax.tree.map(jnp.add, log_std, white.log_ratio))

    def advance(self, state: State, batches: Batch) -> State:
        step = functools.partial(self._step, self._lam(state) if self.lam is None else self.lam)
        (white, moments), risks = jax.lax.scan(step, (state.white, state.moments), batches)
        return State(white, moments, risks.mean(dtype=jnp.float32), _kl(white))

    def _step(self, lam: Any, carry: Any, batch: Batch) -> tuple[Any, Array]:
        """Adam. The objective is in nats, so a gradient under 1 takes a plain natural step."""
        white, (means, squares) = carry
        gradient, risk = jax.grad(self._nats, has_aux=True)(white, lam, batch)
        means = optax.tree.update_moment(gradient, means, _MOMENTUM, 1)
        kept = jnp.minimum(0.999, batch.step / (batch.step + 1))
        squares = jax.tree.map(lambda v, g: kept * v + (1 - kept) * g * g, squares, gradient)
        decay = (1 + jnp.cos(jnp.pi * batch.done)) / 2
        rates = jax.tree.broadcast(_RATES, white)
        white = jax.tree.map(
            lambda p, g, v, rate: p - decay * rate * g * jax.lax.rsqrt(1 + v),
            *(white, means, squares, rates),
        )
        return (white, (means, squares)), risk

    def _nats(self, white: White, lam: Array, batch: Batch) -> tuple[Array, Array]:
        mean, log_std = self.posterior(white)
        log_right = self.architecture._log_right(mean, log_std, batch.X, batch.y, batch.key)
        # (1 - p^q) / q is bounded. It starts near the cross-entropy, which gives up on no row, and
        # ends as the error itself.
        power = jnp.minimum(1, _FIRST_POWER + batch.done / _CONVEX_SHARE)
        surrogate = -jnp.expm1(power * log_right).mean() / power
        return lam * surrogate + _kl(white), -jnp.expm1(log_right).mean()

    def _lam(self, state: State) -> Array:
        """The lam whose stationary points are the bound's, at the last chunk's risk and KL."""
        risk = jnp.clip(state.risk, jnp.minimum(1 / self.n, 0.1), 0.5)
        bound = jnp.minimum(kl_inv_upper(risk, (state.kl + _OTHER_NATS) / self.n), 0.9)
        return self.n * (jax.scipy.special.logit(bound) - jax.scipy.special.logit(risk))


def _kl(white: White) -> Array:
    spreads = jax.tree.leaves(white.log_ratio, is_leaf=_factored.is_factored)
    return optax.tree.norm(white.shift, squared=True) / 2 + sum(map(_factored.kl_of, spreads))

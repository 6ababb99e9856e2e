"""Training a posterior on its bound, in the coordinates where the prior is N(0, I).

There one learning rate suits every layer, and the KL does not depend on the prior's width, so that
width can be learned from the risk alone.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from pacbayes_jax.architectures import Architecture, factored
from pacbayes_jax.bounds import kl_inv_upper
from pacbayes_jax.gaussians import DiagonalGaussian, standard_kl
from pacbayes_jax.networks._runner import Batch, Loss
from pacbayes_jax.training.internal import value_and_lam

_FIRST_POWER = 0.2
_CONVEX_SHARE = 0.5  # of the steps
_LEAST_LOG_RIGHT = -7.0  # for the best row of each class
_OTHER_NATS = 10.0  # roughly what a theorem adds to the KL
_DECAY = optax.cosine_decay_schedule(1, 1)  # over the share of the steps taken


class Factorised(NamedTuple):
    """A diagonal Gaussian as the search holds it: the log stds of a matrix are factored."""

    mean: Any
    log_std: Any

    def gaussian(self) -> DiagonalGaussian:
        return DiagonalGaussian._of(self.mean, factored.spelled_out(self.log_std))


class Whitened(NamedTuple):
    """A posterior, measured in its prior's standard deviations."""

    shift: Any
    log_ratio: Any
    widening: Any  # for each group of leaves, the log of a factor on the prior's std


_RATES = Whitened(shift=0.04, log_ratio=0.005, widening=0.005)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PosteriorSearch:
    """Minimises risk + KL / lam. With no `lam`, it minimises the kl bound on `n` rows.

    `groups` numbers each leaf's group, if the prior's width is to be learned for each group.
    """

    architecture: Architecture = dataclasses.field(metadata={"static": True})
    groups: tuple[int, ...] | None = dataclasses.field(metadata={"static": True})
    prior: Factorised
    n: float
    lam: float | None

    def start(self) -> Whitened:
        shift, log_ratio = optax.tree.zeros_like(self.prior)
        return Whitened(shift, log_ratio, jnp.zeros(1 + max(self.groups or [0]), jnp.float32))

    @jax.jit
    def posterior(self, white: Whitened) -> Factorised:
        """Returns the posterior in the weights' own coordinates."""
        tree = jax.tree.structure(self.prior.mean)
        parts = jax.tree.leaves(self.prior.log_std, is_leaf=factored.is_factored)
        if self.groups is not None:
            widening = (white.widening[group] for group in self.groups)
            parts = list(map(factored.widened, parts, widening))
        log_std = jax.tree.unflatten(tree, parts)
        mean = jax.tree.map(
            lambda m, s, u: m + factored.std_of(s) * u, self.prior.mean, log_std, white.shift
        )
        return Factorised(mean, jax.tree.map(jnp.add, log_std, white.log_ratio))

    def optimizer(self, steps: ArrayLike) -> optax.GradientTransformation:
        # The loss is in nats, so with eps_root=1 a gradient under 1 takes a plain natural step.
        adams = {rate: optax.adam(rate, eps=0, eps_root=1) for rate in _RATES}
        # Adam's first steps follow a few noisy gradients, and each stray step costs KL. So the rate
        # rises as fast as the momentum fills.
        schedule = optax.scale_by_schedule(lambda i: (1 - 0.9 ** (i + 1)) * _DECAY(i / steps))
        return optax.chain(optax.partition(adams, _RATES), schedule)

    def loss(self, white: Whitened, risk: Array) -> Loss:
        lam: ArrayLike | None = self.lam
        if lam is None:
            # The bound's slopes would give a huge lam at a risk of 0, or after the KL overshoots.
            risk = jnp.clip(risk, jnp.minimum(1 / self.n, 0.1), 0.5)
            lam = tangent_lam(risk, jnp.minimum(_kl(white), self.n) + _OTHER_NATS, self.n)
        return functools.partial(self._nats, lam)

    def _nats(self, lam: Any, white: Whitened, batch: Batch) -> tuple[Array, Array]:
        """Returns lam times the surrogate plus the KL, and the error rate."""
        mean, log_std = self.posterior(white)
        log_right = self.architecture._log_right(mean, log_std, batch.X, batch.y, batch.key)
        # (1 - p^q) / q is bounded. It starts near the cross-entropy, and ends as the error itself.
        power = jnp.minimum(1, _FIRST_POWER + batch.done / _CONVEX_SHARE)
        surrogate = -jnp.expm1(power * _lifted(log_right, batch.y)).mean() / power
        return lam * surrogate + _kl(white), -jnp.expm1(log_right).mean()


def _lifted(log_right: Array, y: Array) -> Array:
    """Adds a constant to the rows of any class that is nearly always wrong.

    A bounded surrogate has no slope on such rows, so the class would never be learned.
    """
    best = jnp.where(y[:, None] == y[None], log_right[None], -jnp.inf).max(axis=1)
    return log_right + jax.lax.stop_gradient(jax.nn.relu(_LEAST_LOG_RIGHT - best))


@jax.jit
def tangent_lam(risk: Array, nats: Array, n: Array) -> Array:
    """Returns the lam of the kl bound on n rows, at this risk and this total cost in nats.

    It is also the lam at which Catoni's bound is least.
    """
    return value_and_lam(lambda risk, nats: kl_inv_upper(risk, nats / n), risk, nats, n)[1]


def _kl(white: Whitened) -> Array:
    spreads = jax.tree.leaves(white.log_ratio, is_leaf=factored.is_factored)
    parts = [*map(standard_kl, jax.tree.leaves(white.shift)), *map(factored.kl_of, spreads)]
    return jnp.asarray(sum(parts))

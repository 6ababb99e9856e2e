"""Posteriors over a finite list of models."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from pacbayes_jax._checks import InputError, as_numbers, check_delta, is_traced
from pacbayes_jax.gibbs import _inputs
from pacbayes_jax.risks.internal import check_key

_MOST_NATS = 1e30  # caps a cost: its weight is already 0, and infinity makes a gradient NaN
_HALVINGS = 64

Prior = tuple[Array, Array]  # the weights, and their logarithms


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Finite:
    """A posterior over a list of models, as a pytree.

    Attributes:
        weights: Each model's probability.
        prior: Its prior probability. One too small for the type shows as 0, but is still used.
        risk: The weighted mean of the models' empirical risks.
        kl: KL(weights || prior).
    """

    weights: Array
    prior: Array
    risk: Array
    kl: Array
    _log_prior: Array | None = dataclasses.field(default=None, repr=False)

    def predict(self, predictions: Any, *, key: Array) -> Any:
        """Returns, for each row, the prediction of a model that is drawn for that row.

        This is the Gibbs predictor, which a certificate's `bound` covers. `predictions` has the
        shape (rows, models, ...). In a NumPy array they may be any labels.
        """
        check_key(key)
        predictions = self._checked(predictions)
        rows = len(predictions)
        # Not `choice`: its float32 cumulative sum gives a model of no weight a small chance.
        drawn = jax.random.categorical(key, jnp.log(self.weights), shape=(rows,), mode="high")
        return (jnp.asarray(predictions) if is_traced(drawn) else predictions)[
            jnp.arange(rows), drawn
        ]

    def predict_mean(self, predictions: ArrayLike) -> Any:
        """Returns the weighted mean of `predictions`, of shape (rows, models, ...).

        Outside a transformation it is a NumPy array of float64, since float32 would move a large
        prediction, such as a timestamp, by more than a certificate allows for.
        """
        numbers = predictions if is_traced(predictions) else as_numbers("predictions", predictions)
        numbers = self._checked(numbers)
        # A caller may have edited the weights, so they are normalised, as in a certificate.
        if is_traced(numbers, self.weights):
            shares = self.weights / self.weights.sum()
            return jnp.einsum("rm...,m->r...", numbers, shares, precision="highest")
        weights = np.asarray(self.weights, np.float64)
        return np.einsum("rm...,m->r...", numbers, weights / weights.sum())

    def _checked(self, predictions: Any) -> Any:
        array = predictions if isinstance(predictions, Array) else np.asarray(predictions)
        if array.shape[1:2] != self.weights.shape:
            raise InputError(
                f"predictions must have the shape (rows, {len(self.weights)}, ...), got "
                f"{array.shape}. Stack the models' predictions along axis 1."
            )
        return array


def finite(risks: ArrayLike, *, lam: ArrayLike, prior: ArrayLike | None = None) -> Finite:
    """Returns the Gibbs posterior, with weights proportional to prior exp(-lam risks).

    Among all weights it minimises risk + KL / lam, and lam risk + KL is then -ln Z, where Z is the
    prior mean of exp(-lam risks) (Donsker and Varadhan).

    Args:
        risks: Each model's mean loss.
        lam: From 0, which gives the prior, to infinity, which gives the best models.
        prior: Each model's weight before the data, in any scale. By default, uniform.

    >>> posterior = finite([0.10, 0.12, 0.30], lam=50.0)
    >>> print(np.asarray(posterior.weights).round(3), f"{posterior.kl:.3f}")
    [0.731 0.269 0.   ] 0.516
    """
    risks, both = _risks_and_prior(risks, prior)
    if np.ndim(lam):
        raise InputError(f"lam must be one number, got the shape {np.shape(lam)}. Use jax.vmap.")
    if not is_traced(lam):
        value = float(as_numbers("lam", lam))
        if not value >= 0:
            raise InputError(f"lam must be at least 0, got {lam}. Try the number of rows.")
        lam = min(value, float(jnp.finfo(risks.dtype).max))
    return _gibbs(risks, both, jnp.asarray(lam, risks.dtype))


def hostile(
    risks: ArrayLike,
    *,
    moment: ArrayLike,
    delta: ArrayLike = 0.05,
    p: ArrayLike = 2,
    prior: ArrayLike | None = None,
) -> Finite:
    """Returns the posterior that minimises `pb.bounds.hostile` (Alquier and Guedj 2018).

    Its weights are proportional to prior max(0, t - risks)^(1/(p - 1)), where the level t is the
    bound itself: models whose risk exceeds the bound get no weight at all.

    Args:
        risks: Each model's mean loss.
        moment: As in that bound; the `pb.bounds.moment_*` functions give it.
        delta: The bound's failure probability.
        p: The order of its Renyi divergence.
        prior: As in `finite`.

    >>> print(np.asarray(hostile([1.0, 1.1, 3.0], moment=0.001).weights).round(2))
    [0.65 0.35 0.  ]
    """
    risks, both = _risks_and_prior(risks, prior)
    moment, p = _inputs.positive("moment", moment), _inputs.positive("p", p, above=1)
    delta = delta if is_traced(delta) else check_delta(delta)
    # The moment or delta may be too small for the type, so they are passed as logarithms.
    log_moment, log_delta = ((jnp if is_traced(x) else np).log(x) for x in (moment, delta))
    settings = (jnp.asarray(x, risks.dtype) for x in (log_moment - log_delta, p))
    return _hostile(risks, both, *settings)


def _risks_and_prior(risks: Any, prior: Any) -> tuple[Array, Prior]:
    risks = _inputs.checked("risks", risks, "models")
    dtype = _inputs.float_type(risks)
    return _inputs.on_device("risks", risks, dtype), _inputs.prior_weights(prior, len(risks), dtype)


def _excess(risks: Array, prior: Prior) -> Array:
    """Returns each risk minus the least. Subtracting after a large lam would lose the gaps."""
    possible = prior[1] > -jnp.inf
    least = jax.lax.stop_gradient(jnp.min(risks, where=possible, initial=jnp.inf))
    return jnp.where(possible, risks - least, 0)


def _tilted(risks: Array, prior: Prior, cost: Array) -> Finite:
    """Returns the posterior proportional to prior exp(-cost)."""
    log_prior = prior[1]
    log_ratio = -cost - jax.nn.logsumexp(log_prior - cost)
    weights = jax.nn.softmax(log_prior - cost)
    kl = jnp.sum(weights * log_ratio)
    # Rounding can leave the KL below 0 and the risk beyond every model's; theorems refuse both.
    risk = jnp.sum(weights * risks)
    risk += jax.lax.stop_gradient(jnp.clip(risk, risks.min(), risks.max()) - risk)
    kl -= jax.lax.stop_gradient(jnp.minimum(kl, 0))
    return Finite(weights, prior[0], risk, kl, log_prior)


@jax.jit
def _gibbs(risks: Array, prior: Prior, lam: Array) -> Finite:
    lam = jnp.where(lam >= 0, jnp.minimum(lam, jnp.finfo(lam.dtype).max), jnp.nan)
    return _tilted(risks, prior, jnp.minimum(lam * _excess(risks, prior), _MOST_NATS))


@jax.jit
def _hostile(risks: Array, prior: Prior, log_budget: Array, p: Array) -> Finite:
    q = p / (p - 1)
    # In these units the level solves E max(0, level - excess)^q = 1.
    scale = jnp.exp(jnp.minimum(-log_budget / q, math.log(_MOST_NATS)))
    excess = jnp.minimum(_excess(risks, prior) * scale, _MOST_NATS)

    def log_gap(level: Array) -> Array:
        below = excess < level
        return jnp.where(below, jnp.log(jnp.where(below, level - excess, 1)), -_MOST_NATS)

    def log_moment(level: Array) -> Array:
        return jax.nn.logsumexp(q * log_gap(level) + prior[1])

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = ends
        middle = jnp.sqrt(low) * jnp.sqrt(high)
        above = jax.lax.stop_gradient(log_moment(middle)) > 0
        return jnp.where(above, low, middle), jnp.where(above, middle, high)

    ends = jax.lax.stop_gradient((jnp.ones_like(p), 1 + jnp.sum(prior[0] * excess)))
    level = jax.lax.fori_loop(0, _HALVINGS, halve, ends)[1]
    # Bisection has no useful derivative. A Newton step from the root gives the implicit one.
    value, slope = jax.value_and_grad(log_moment)(level)
    level -= value / jax.lax.stop_gradient(slope)
    return _tilted(risks, prior, jnp.minimum(-log_gap(level) / (p - 1), _MOST_NATS))

"""The Gibbs risk of any function, by drawing its weights."""

import abc
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pacbayes_jax._checks import InputError, check_finite
from pacbayes_jax.gaussians import Gaussian
from pacbayes_jax.risks._risk import Convex, Risk

_SEARCH_NORMALS = 2**16  # in one measurement. Rows share draws rather than exceed it.
_TRIAL_NUMBERS = 2**20  # in the draws that look for the cause of a NaN

RowLoss = Callable[[Any, Array], Array]


class Drawn(Risk):
    """A risk that is measured by drawing at random."""

    @property
    def _runs_callers_code(self) -> bool:
        return True

    @abc.abstractmethod
    def _sampler(self, posterior: Gaussian, X: Array, y: Array) -> Callable[[Array], Any]:
        """Returns a function of a key that gives every row an independent draw, for certifying."""

    @abc.abstractmethod
    def _numbers_per_row(self, posterior: Gaussian, shape: tuple[int, ...]) -> int:
        """Returns about how many numbers a row's draw holds, to size the blocks and the passes."""

    def _check_key(self, key: Any) -> None:
        if key is None:
            raise InputError(
                "key is None, but this risk draws weights at random. Pass key=jax.random.key(0)."
            )
        check_key(key)


@dataclass(frozen=True, eq=False)
class Sampled(Drawn):
    """The caller's model and loss."""

    apply_fn: Callable[[Any, Array], Any]
    loss_fn: RowLoss
    surrogate: RowLoss | None

    def _check_shapes(self, posterior: Gaussian, X: tuple[int, ...], y: tuple[int, ...]) -> None:
        """Checks nothing, since only the caller's functions know which shapes they take."""

    def _check_targets(self, posterior: Gaussian, y: Any) -> None:
        check_finite("y", y)

    def _sampler(self, posterior: Gaussian, X: Array, y: Array) -> Callable[[Array], Any]:
        def row(key: Array, x: Array, y: Array) -> tuple[Array, Array]:
            output = self.apply_fn(posterior.sample(key), x)
            # In the loss, a comparison or an argmax would hide a NaN.
            return _one_number("loss_fn", self.loss_fn(output, y)), all_finite(output)

        return lambda key: jax.vmap(row)(jax.random.split(key, len(X)), X, y)

    def _numbers_per_row(self, posterior: Gaussian, shape: tuple[int, ...]) -> int:
        return sum(np.size(leaf) for leaf in jax.tree.leaves(posterior.mean)) + math.prod(shape)

    def _means(
        self, posterior: Gaussian, X: Array, y: Array, key: Array | None, convex: Convex
    ) -> tuple[Array, Array]:
        assert key is not None
        dtype = jnp.result_type(jnp.float32, *jax.tree.leaves(posterior.mean))

        def row(params: Any, x: Array, y: Array) -> Array:
            output = self.apply_fn(params, x)
            loss = _one_number("loss_fn", self.loss_fn(output, y)).astype(dtype)
            surrogate = loss
            if self.surrogate is not None:
                surrogate = _one_number("surrogate", self.surrogate(output, y)).astype(dtype)
            valid = all_finite(output) & (loss >= 0) & (loss <= 1)
            return jnp.stack([surrogate, loss]) * jnp.where(valid, 1, jnp.nan)

        def group(key: Array, rows: Array) -> Array:
            return jax.vmap(row, (None, 0, 0))(posterior.sample(key), X[rows], y[rows])

        n, affordable = len(X), max(1, _SEARCH_NORMALS // self._numbers_per_row(posterior, ()))
        size = math.ceil(n / affordable)
        groups = math.ceil(n / size)
        rows = jnp.arange(groups * size).reshape(groups, size) % n
        both = jax.vmap(group)(jax.random.split(key, groups), rows).reshape(-1, 2)[:n]
        surrogate, risk = both.mean(axis=0)
        # At a risk of 1 a theorem has no slope, so a larger surrogate lends only its gradient.
        excess = jnp.where(surrogate < 1, 0, surrogate - risk)
        return surrogate - jax.lax.stop_gradient(excess), risk

    def _check_has_slope(self, posterior: Gaussian, X: Any, y: Any) -> None:
        x, y = (jax.ShapeDtypeStruct(a.shape[1:], jnp.result_type(a)) for a in (X, y))
        _trace_slope.eval_shape(self, posterior.mean, x, y)

    def _explain_nan(self, posterior: Gaussian, X: Any, y: Any, key: Any) -> None:
        affordable = max(1, _TRIAL_NUMBERS // self._numbers_per_row(posterior, ()))
        rows = np.arange(min(len(X), affordable))
        losses, finite = jax.device_get(self._sampler(posterior, X[rows], y[rows])(key))
        if not finite.all():
            raise InputError(
                f"apply_fn gave NaN or infinity on row {finite.argmin()}. Rescale X, or guard the "
                "step that fails."
            )
        if not (inside := (losses >= 0) & (losses <= 1)).all():
            raise InputError(
                f"loss_fn left [0, 1]: it gave {float(losses[inside.argmin()]):g} on row "
                f"{inside.argmin()}. Clip it at a level fixed in advance, and divide by that level."
            )
        raise InputError(
            "On some row, apply_fn gave NaN or infinity, the surrogate gave NaN, or loss_fn left "
            "[0, 1]. Clip the loss at a fixed level and divide by it, and check the weights."
        )


@jax.jit(static_argnums=0)
def _trace_slope(risk: Sampled, params: Any, x: Array, y: Array) -> None:
    """Raises unless a gradient reaches the weights. It is only traced, and jit remembers that."""
    name, follow = ("surrogate", risk.surrogate) if risk.surrogate else ("loss_fn", risk.loss_fn)
    slopes = []

    def note(_: None, slope: Any) -> tuple[Any]:
        slopes.append(slope)
        return (slope,)

    watched = jax.custom_vjp(lambda params: params)
    watched.defvjp(lambda params: (params, None), note)

    def surrogate(params: Any) -> Array:
        return _one_number(name, follow(risk.apply_fn(watched(params), x), y)).astype(float)

    jax.grad(surrogate)(params)
    if not slopes:
        raise InputError(
            f"{name} has no gradient in the weights, as happens after a comparison or an argmax, "
            "so training cannot lower it. Pass a smooth surrogate= to pb.risks.sampled, such as "
            "jax.nn.sigmoid(-margin) for margin <= 0."
        )


def sampled(
    apply_fn: Callable[[Any, Array], Any], loss_fn: RowLoss, surrogate: RowLoss | None = None
) -> Risk:
    """The risk of any JAX function, over any pytree of weights. Every use of it needs `key=`.

    `certify` draws a whole new set of weights for each row, so the function may use a weight any
    number of times. Training, and a call of the risk, share draws among rows if the model is large.
    Such a call estimates the mean of `loss_fn`, and has the gradient of `surrogate`.

    What is certified is `apply_fn` at full precision. On a GPU or a TPU, serve it under
    `jax.default_matmul_precision("highest")`.

    Args:
        apply_fn: `apply_fn(params, x)`, on one example. Every leaf of `params` is drawn and pays
            KL. Whatever it closes over counts as part of the prior, and is read once, as under
            jit: if that changes, build a new risk.
        loss_fn: `loss_fn(output, y)`, one number from 0 to 1. This is what is certified.
        surrogate: A smooth stand-in for training, called like `loss_fn`, and best from 0 to 1 too.

    >>> from pacbayes_jax import DiagonalGaussian
    >>> risk = sampled(lambda w, x: w + w + x, lambda score, y: score * y <= 0)
    >>> ones = jnp.ones(20_000)
    >>> print(f"{risk(DiagonalGaussian(0.0, 1.0), ones, ones, key=jax.random.key(0)):.1f}")
    0.3
    """
    given = {"apply_fn": apply_fn, "loss_fn": loss_fn}
    for name, fn in (given | ({} if surrogate is None else {"surrogate": surrogate})).items():
        if not callable(fn):
            raise InputError(f"{name} must be a function of two arguments, got {fn!r}.")
    return Sampled(apply_fn, loss_fn, surrogate)


def check_key(key: Any) -> None:
    typed = isinstance(key, Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    raw = isinstance(key, Array) and key.dtype == jnp.uint32 and key.ndim == 1
    if not (raw or (typed and key.ndim == 0)):
        raise InputError(
            f"key must be one key from jax.random.key, got {key!r}. Try jax.random.key(0)."
        )


def key_of(words: Any) -> Array:
    """Returns a threefry key from two 32-bit words. Only it promises independence under vmap."""
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _one_number(name: str, value: Any) -> Array:
    array = jnp.asarray(value)
    if array.size != 1 or jnp.iscomplexobj(array):
        raise InputError(
            f"{name} must give one real number for one example, got {array.dtype} of shape "
            f"{array.shape}. Take the mean over the outputs."
        )
    return array.reshape(())


def all_finite(*trees: Any) -> Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(trees)]).all()

"""What fitting, certifying and predicting need from a network."""

import abc
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from pacbayes_jax._checks import InputError
from pacbayes_jax.architectures.factored import spelled_out
from pacbayes_jax.gaussians import DiagonalGaussian, Gaussian


class Draw(NamedTuple):
    """Class scores, from a fresh network for each row. All have the shape (rows, classes).

    Given all but the last layer, the scores are independent N(mean, std^2). A row's scores may all
    be shifted by one number. A row's std is NaN if a variance on the way left the floats' range.
    """

    mean: Array
    std: Array
    scores: Array


class Architecture(abc.ABC):
    """A classifier without its weights. Build one with `mlp`, `cnn` or `custom`."""

    @abc.abstractmethod
    def init(self, key: Array, shape: tuple[int, ...], classes: int) -> Any:
        """Returns untrained weights, for examples of this shape."""

    @abc.abstractmethod
    def apply(self, params: Any, x: Array) -> Array:
        """Returns the class scores of one example."""

    def _forward(self, params: Any, X: Array, *, fast: bool = False) -> Array:
        """Returns the scores of many rows. `fast` allows the search's cheaper arithmetic."""
        return jax.vmap(self.apply, (None, 0))(params, X)

    @functools.cached_property
    def _flat(self) -> "Architecture":
        """The same network, on weights in plain lists and dicts, which a model file can hold."""
        return self

    def _check(self, params: Any, shape: tuple[int, ...]) -> None:  # noqa: B027
        """Raises if it is plain that these weights do not fit rows of this shape."""

    def _classes(self, params: Any, shape: tuple[int, ...]) -> int:
        scores = jax.eval_shape(self.apply, params, jax.ShapeDtypeStruct(shape, jnp.float32))
        if len(getattr(scores, "shape", ())) != 1 or scores.shape[0] < 2:
            raise InputError(
                f"apply_fn gave {scores} for one example. Return one score for each class; for "
                "any other output, use pb.risks.sampled."
            )
        return scores.shape[0]

    @abc.abstractmethod
    def _sampler(self, posterior: Gaussian, X: Array) -> Callable[[Array], Draw]:
        """Returns a function that draws scores exactly as fresh weights for each row would."""

    @abc.abstractmethod
    def _numbers_per_row(self, params: Any, shape: tuple[int, ...]) -> int:
        """Returns about how many numbers the sampler holds for each row."""

    @abc.abstractmethod
    def _log_right(self, mean: Any, log_std: Any, X: Array, y: Array, key: Array) -> Array:
        """Returns a smooth guess at the log of each row's chance of being right, for the search."""


@dataclass(frozen=True, eq=False)
class Custom(Architecture):
    """The caller's function. Nothing is known of how it uses its weights, so all are drawn."""

    apply_fn: Callable[[Any, Array], Array]
    params: Any
    paths: tuple[str, ...] = ()  # if `params` was flattened to a list, where each leaf came from

    def init(self, key: Array, shape: tuple[int, ...], classes: int) -> Any:
        return self.params

    def apply(self, params: Any, x: Array) -> Array:
        return self.apply_fn(params, x)

    @functools.cached_property
    def _flat(self) -> "Custom":
        pairs, tree = jax.tree.flatten_with_path(jax.device_get(self.params))
        return Custom(
            functools.partial(_on_leaves, self.apply_fn, tree),
            [leaf for _, leaf in pairs],
            tuple(jax.tree_util.keystr(path) for path, _ in pairs),
        )

    def _sampler(self, posterior: Gaussian, X: Array) -> Callable[[Array], Draw]:
        def draw(key: Array) -> Draw:
            weights = jax.vmap(posterior.sample)(jax.random.split(key, len(X)))
            scores = jax.vmap(self.apply)(weights, X)
            return Draw(scores, jnp.zeros_like(scores), scores)

        return draw

    def _numbers_per_row(self, params: Any, shape: tuple[int, ...]) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(params))

    def _log_right(self, mean: Any, log_std: Any, X: Array, y: Array, key: Array) -> Array:
        scores = self._forward(DiagonalGaussian._of(mean, spelled_out(log_std)).sample(key), X)
        return jnp.take_along_axis(jax.nn.log_softmax(scores), y[:, None], axis=1)[:, 0]


def _on_leaves(apply_fn: Callable[[Any, Array], Array], tree: Any, leaves: Any, x: Array) -> Array:
    return apply_fn(jax.tree.unflatten(tree, leaves), x)


def custom(apply_fn: Callable[[Any, Array], Array], params: Any) -> Architecture:
    """Any JAX classifier. It is slower to certify than `mlp` and `cnn`.

    A file holds no code, so to open a saved one, pass this again: `pb.load(path, architecture=)`.

    Args:
        apply_fn: `apply_fn(params, x)` gives one score for each class, for one example.
        params: Its initial weights, as any pytree of floats. They must not depend on the rows.

    >>> linear = custom(lambda w, x: x @ w, jnp.ones((3, 2)))
    >>> print(linear.apply(jnp.ones((3, 2)), jnp.ones(3)))
    [3. 3.]
    """
    if not callable(apply_fn):
        raise InputError(f"apply_fn must be a function of (params, x), got {apply_fn!r}.")
    return Custom(apply_fn, DiagonalGaussian(params, 1.0).mean)


def check_architecture(architecture: Any) -> None:
    if not isinstance(architecture, Architecture):
        raise InputError(
            f"architecture must come from pb.networks.mlp, cnn or custom, got "
            f"{type(architecture).__name__}. Wrap your own model: custom(apply_fn, params)."
        )

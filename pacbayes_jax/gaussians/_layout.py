"""One flat view of every family, shared by the search (JAX) and the proof (NumPy).

The weights form K independent blocks of d. A mean that is one (d, K) array has a block for each
class; any other pytree is a single block, its leaves in order.
"""

import math
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Blocks(NamedTuple):
    """Block k is N(mean[k], L L'), where L = diag(exp(log_scale[k])) + lower[k]."""

    mean: Any  # (K, d)
    log_scale: Any  # (K, d)
    lower: Any  # (K, d, d) or, if shared, (1, d, d); strictly lower. None if diagonal.

    def factor(self, xp: ModuleType = jnp) -> Any:
        """L, of shape (K, d, d)."""
        eye = xp.eye(self.mean.shape[1], dtype=self.log_scale.dtype)[None]
        diagonal = xp.exp(self.log_scale)[:, :, None] * eye
        return diagonal if self.lower is None else diagonal + self.lower

    def at(self, noise: Array) -> Array:
        """mean + L noise, of shape (K, d)."""
        step = jnp.exp(self.log_scale) * noise
        if self.lower is not None:
            # Accelerators would multiply in fewer bits, and so draw from another distribution.
            step += jnp.matmul(self.lower, noise[:, :, None], precision="highest")[:, :, 0]
        return self.mean + step


def is_per_class(tree: Any) -> bool:
    return isinstance(tree, jax.Array | np.ndarray) and tree.ndim == 2


def block_shape(tree: Any) -> tuple[int, int]:
    """(K, d)."""
    shapes = [np.shape(leaf) for leaf in jax.tree.leaves(tree)]
    if is_per_class(tree):
        return shapes[0][1], shapes[0][0]
    return 1, sum(map(math.prod, shapes))


def flatten(tree: Any, xp: ModuleType = jnp) -> Any:
    """A tree shaped like the mean, as a (K, d) array."""
    if is_per_class(tree):
        return xp.asarray(tree).T
    return xp.concatenate([xp.ravel(leaf) for leaf in jax.tree.leaves(tree)])[None]


def unflatten(flat: Array, like: Any) -> Any:
    """The inverse of `flatten`."""
    leaves, structure = jax.tree.flatten(like)
    if is_per_class(like):
        return flat.T.astype(leaves[0].dtype)
    pieces = jnp.split(flat[0], np.cumsum([leaf.size for leaf in leaves])[:-1])
    return jax.tree.unflatten(
        structure,
        [x.reshape(leaf.shape).astype(leaf.dtype) for x, leaf in zip(pieces, leaves, strict=True)],
    )


def shapes(tree: Any) -> tuple[Any, list[tuple[int, ...]]]:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [np.shape(leaf) for leaf in leaves]


def describe(tree: Any) -> str:
    """The shapes of a tree, for an error message."""
    return str(jax.tree.map(np.shape, tree))

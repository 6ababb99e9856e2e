"""The flat layout of a tree of weights, shared by the search (JAX) and the proof (NumPy).

The weights form K independent blocks of d. A mean that is one (d, K) array has a block for each
class; any other pytree is a single block, its leaves in order.
"""

import math
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def is_per_class(tree: Any) -> bool:
    return isinstance(tree, jax.Array | np.ndarray) and tree.ndim == 2


def block_shape(tree: Any) -> tuple[int, int]:
    """Returns (K, d): the number of blocks, and the number of weights in each."""
    shapes = [np.shape(leaf) for leaf in jax.tree.leaves(tree)]
    if is_per_class(tree):
        return shapes[0][1], shapes[0][0]
    return 1, sum(map(math.prod, shapes))


def flatten(tree: Any, xp: ModuleType = jnp) -> Any:
    """Returns a tree shaped like the mean, as a (K, d) array."""
    if is_per_class(tree):
        return xp.asarray(tree).T
    return xp.concatenate([xp.ravel(leaf) for leaf in jax.tree.leaves(tree)])[None]


def unflatten(flat: Array, like: Any) -> Any:
    """Undoes `flatten`."""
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
    """Returns the shapes of a tree, for an error message."""
    return str(jax.tree.map(np.shape, tree))

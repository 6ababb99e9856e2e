"""L-BFGS that starts from a diagonal metric, in the compact form of Byrd, Nocedal and Schnabel.

optax's L-BFGS can start only from a multiple of the identity, and stalls on unscaled columns. The
compact form is a few matrix products, where the usual recursion is two loops.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

_SLOTS = 21


class Pairs(NamedTuple):
    """The latest moves and the changes of gradient that they caused, in a ring of slots."""

    moves: Array
    changes: Array
    products: Array  # of each move with its change
    # The inverse of R, where R[i, j] is moves[i] . changes[j] if pair i is no newer than pair j.
    # A slot that is not in use has a row and a column of zeros.
    inverse: Array
    newest: Array


def no_pairs(like: Array) -> Pairs:
    pairs, square = (jnp.zeros((_SLOTS, size), like.dtype) for size in (like.size, _SLOTS))
    return Pairs(pairs, pairs, square[0], square, jnp.uint32(0))


def forget(pairs: Pairs, wanted: Array) -> Pairs:
    """Frees every slot, if that is wanted."""
    products, inverse = (jnp.where(wanted, 0, part) for part in (pairs.products, pairs.inverse))
    return pairs._replace(products=products, inverse=inverse)


def remember(pairs: Pairs, move: Array, change: Array, wanted: Array) -> Pairs:
    """Frees the next slot, and adds the pair there if it is wanted and has positive curvature."""
    slot = (pairs.newest + 1) % _SLOTS
    moves, changes = (
        past.at[slot].set(jnp.where(wanted, latest, 0), mode="promise_in_bounds")
        for past, latest in ((pairs.moves, move), (pairs.changes, change))
    )
    overlaps, here = _dots(moves, change), jnp.arange(_SLOTS, dtype=slot.dtype) == slot
    product = overlaps[slot]
    taken = wanted & (product > 0)
    # R is triangular in the order of age. So its inverse just loses the oldest pair's row and
    # column, and gains a column.
    inverse = jnp.where(here[:, None] | here[None], 0, pairs.inverse)
    column = (here - _dots(inverse, overlaps)) / jnp.where(taken, product, 1)
    inverse = jnp.where(taken & here[None], column[:, None], inverse)
    products = jnp.where(taken & here, product, pairs.products)
    return Pairs(moves, changes, products, inverse, jnp.where(taken, slot, pairs.newest))


def direction(pairs: Pairs, gradient: Array, metric: Array) -> Array:
    """Returns the gradient times the estimated inverse Hessian, whose first guess is `metric`."""
    product, change = pairs.products[pairs.newest], pairs.changes[pairs.newest]
    scale = jnp.where(product > 0, product / _dots(pairs.changes, metric * change)[pairs.newest], 1)
    shares = _dots(pairs.inverse, _dots(pairs.moves, gradient))
    scaled = scale * metric * (gradient - _combination(pairs.changes, shares))
    corrections = _combination(
        pairs.inverse, pairs.products * shares - _dots(pairs.changes, scaled)
    )
    return scaled + _combination(pairs.moves, corrections)


# As sums, these compile several times faster than matrix products, and no accelerator rounds them.


def _dots(rows: Array, vector: Array) -> Array:
    return jnp.sum(rows * vector[None], axis=1)


def _combination(rows: Array, shares: Array) -> Array:
    return jnp.sum(rows * shares[:, None], axis=0)

"""Cutting rows into blocks that fit the cache, or a budget of memory."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp

from pacbayes_jax._checks import Indices

_BLOCK_ENTRIES = 800_000  # about 3 MB in float32, for a CPU's cache
# What a block's intermediate results may take. On an accelerator the blocks are that large, since
# a small one costs more to launch than to compute.
_BUDGET_BYTES = 2**30
_LEAST_ROWS = 32
_HOST_ROWS, _HOST_ENTRIES = 2048, 20_000_000


def block_rows(platform: str, batch: int, columns: int, row_bytes: int) -> int:
    """Returns the most rows in a block, if each needs `row_bytes` for each member of a vmap."""
    affordable = max(1, _BUDGET_BYTES // (row_bytes * max(batch, 1)))
    if platform != "cpu":
        return affordable
    return min(affordable, max(_LEAST_ROWS, _BLOCK_ENTRIES // columns))


def host_blocks(rows: Indices, width: int) -> Iterator[Indices]:
    """Yields the indices in blocks small enough to copy, for rows of `width` entries."""
    # BLAS blocks for the cache by itself, and wants tall matrices.
    size = max(_LEAST_ROWS, _BLOCK_ENTRIES // width, min(_HOST_ROWS, _HOST_ENTRIES // width))
    return (rows[start : start + size] for start in range(0, len(rows), size))


def sum_blocks(fn: Callable[[Any, Any], Any], rows: Any, most: int) -> Any:
    """Returns the sum of fn(block, unseen), where `unseen` marks the rows in no earlier block."""
    n = len(jax.tree.leaves(rows)[0])
    count = math.ceil(n / most)
    if count <= 1:
        return fn(rows, True)
    size = math.ceil(n / count)

    def block(i: Any) -> Any:
        # The last block overlaps the one before it. Padding instead would copy all the rows.
        start = jnp.minimum(i * size, n - size)
        parts = jax.tree.map(lambda part: jax.lax.dynamic_slice_in_dim(part, start, size), rows)
        return fn(parts, start + jnp.arange(size) >= i * size)

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(block, 0))
    return jax.lax.fori_loop(
        0, count, lambda i, total: jax.tree.map(jnp.add, total, block(i)), zeros
    )

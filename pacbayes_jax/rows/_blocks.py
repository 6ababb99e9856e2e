"""Means over rows, in blocks that stay in cache, and their gradients in the same pass."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.sharding import NamedSharding, PartitionSpec

from pacbayes_jax._checks import Indices

_BLOCK_ENTRIES = 800_000  # about 3 MB in float32, for a CPU's cache
_ACCELERATOR_ENTRIES = 2**26  # there, a small block costs more to launch than to compute
_LEAST_ROWS = 32
_HOST_ROWS, _HOST_ENTRIES = 2048, 20_000_000

Pair = tuple[Array, Array]
RowFn = Callable[..., Pair]


def _block_rows(width: int) -> int:
    entries = _BLOCK_ENTRIES if jax.default_backend() == "cpu" else _ACCELERATOR_ENTRIES
    return max(_LEAST_ROWS, entries // max(width, 1))


def host_blocks(rows: Indices, width: int) -> Iterator[Indices]:
    """Cuts indices into pieces small enough to copy, for rows of `width` entries."""
    # BLAS blocks for the cache by itself, and wants tall matrices.
    size = max(_LEAST_ROWS, _BLOCK_ENTRIES // width, min(_HOST_ROWS, _HOST_ENTRIES // width))
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _sum_rows(fn: Callable[..., Any], params: Any, rows: tuple[Array, ...]) -> Any:
    """As `_sum_blocks`. If the rows are on several devices, each sums its own."""
    mesh = jax.typeof(rows[0]).sharding.mesh
    if mesh.size <= 1 or mesh.manual_axes or len(rows[0]) % mesh.size:
        return _sum_blocks(functools.partial(fn, params), rows)

    def own(params: Any, rows: tuple[Array, ...]) -> Any:
        return jax.lax.psum(_sum_blocks(functools.partial(fn, params), rows), mesh.axis_names)

    split, whole = PartitionSpec(mesh.axis_names), PartitionSpec()
    if mesh.explicit_axes:
        rows = jax.sharding.reshard(rows, NamedSharding(mesh, split))
    each = jax.shard_map(own, mesh=mesh, in_specs=(whole, split), out_specs=whole, check_vma=False)
    return each(params, rows)


def _sum_blocks(fn: Callable[..., Any], rows: tuple[Array, ...]) -> Any:
    """Sums fn(fresh, *block) over blocks, `fresh` marking the rows that no earlier block held."""
    n = len(rows[0])
    count = math.ceil(n / _block_rows(sum(math.prod(part.shape[1:]) for part in rows)))
    size = math.ceil(n / count)

    def block(i: Any) -> Any:
        # The last block overlaps the one before it. Padding instead would copy all the rows.
        start = jnp.minimum(i * size, n - size)
        parts = (jax.lax.dynamic_slice_in_dim(part, start, size) for part in rows)
        return fn(start + jnp.arange(size) >= i * size, *parts)

    if count == 1:
        return fn(True, *rows)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(block, 0))
    return jax.lax.fori_loop(
        0, count, lambda i, total: jax.tree.map(jnp.add, total, block(i)), zeros
    )


def _block_totals(fn: RowFn, params: Any, fresh: Array, *block: Array) -> Pair:
    value, aside = fn(params, *block)
    return jnp.sum(value, where=fresh), jax.lax.stop_gradient(jnp.sum(aside, where=fresh))


def _plain_means(fn: RowFn, params: Any, rows: tuple[Array, ...]) -> Pair:
    value, aside = _sum_rows(functools.partial(_block_totals, fn), params, rows)
    return value / len(rows[0]), aside / len(rows[0])


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def row_means(fn: RowFn, params: Any, rows: tuple[Array, ...]) -> Pair:
    """The means of the two numbers that fn(params, *block) gives for each row of a block.

    Only the first has a derivative. Each block's gradient in `params` is taken while the block is
    in cache, so the rows are read once and nothing of their size is stored.
    """
    return _plain_means(fn, params, rows)


def _row_means_jvp(fn: RowFn, primals: Any, tangents: Any) -> tuple[Pair, Pair]:
    params, rows = primals
    rows_move = not all(isinstance(tangent, SymbolicZero) for tangent in tangents[1])
    tangents = jax.tree.map(_as_array, primals, tangents)
    if rows_move:
        return jax.jvp(functools.partial(_plain_means, fn), primals, tangents)
    with_gradient = jax.value_and_grad(functools.partial(_block_totals, fn), has_aux=True)
    totals = _sum_rows(with_gradient, params, rows)
    (value, aside), gradient = jax.tree.map(lambda total: total / len(rows[0]), totals)
    slope = sum(jax.tree.leaves(jax.tree.map(lambda g, t: jnp.sum(g * t), gradient, tangents[0])))
    return (value, aside), (jnp.asarray(slope, value.dtype), jnp.zeros_like(aside))


def _as_array(primal: Array, tangent: Any) -> Any:
    return zero_from_primal(primal) if isinstance(tangent, SymbolicZero) else tangent


row_means.defjvp(_row_means_jvp, symbolic_zeros=True)

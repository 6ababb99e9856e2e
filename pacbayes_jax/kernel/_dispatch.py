"""Chooses between a call to the kernel and its twin in plain JAX.

The choice depends on the platform, on whether the program is being exported, and on the size of
every enclosing vmap. JAX knows those only when it lowers the program, so the pair is a primitive.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from pacbayes_jax.kernel._library import instructions

T = TypeVar("T")


class Setting(NamedTuple):
    """Where the plain twin runs, and for how many posteriors or tables at once."""

    platform: str
    batch: int


@dataclasses.dataclass(frozen=True, eq=False)
class _Twins:
    """Two functions that give the same list of arrays. The first takes a `Setting` too."""

    plain: Callable[..., list[Array]]
    native: Callable[..., list[Array]] | None
    batch: int = 1

    def plain_on(self, platform: str) -> Callable[..., list[Array]]:
        return functools.partial(self.plain, Setting(platform, self.batch))


def dispatch(plain: Callable[..., Any], native: Callable[..., Any] | None, *arguments: Any) -> Any:
    """Gives native(*arguments) where the kernel can run, and else plain(setting, *arguments).

    Neither may close over a traced value. Derivatives are always those of `plain`.
    """
    leaves, structure = jax.tree.flatten(vary_alike(arguments))
    returned = []

    def flat(fn: Callable[..., Any], leaves: Sequence[Array]) -> list[Array]:
        results, tree = jax.tree.flatten(fn(*jax.tree.unflatten(structure, leaves)))
        returned.append(tree)
        return results

    both = _Twins(
        lambda setting, *leaves: flat(functools.partial(plain, setting), leaves),
        None if native is None else lambda *leaves: flat(native, leaves),
    )
    results = _bind(both, leaves)
    return jax.tree.unflatten(returned[0], results)


def vary_alike(tree: T) -> T:
    """Inside shard_map, marks each array as differing among the devices wherever any of them does.

    JAX's own operations do this to their operands. It is what sums a shared operand's gradient
    over the devices exactly once.
    """

    def varying(leaf: Array) -> frozenset[Any]:
        return jax.typeof(leaf).manual_axis_type.varying

    def marked(leaf: Array) -> Array:
        missing = tuple(axes - varying(leaf))
        return jax.lax.pcast(leaf, missing, to="varying") if missing else leaf

    axes = frozenset().union(*map(varying, jax.tree.leaves(tree)))
    return jax.tree.map(marked, tree)


def _bind(both: _Twins, arrays: Sequence[Array]) -> list[Array]:
    # XLA cannot split the kernel's work among devices, so it would gather everything onto each.
    meshes = [jax.typeof(array).sharding.mesh for array in arrays]
    if any(mesh.size > 1 and not mesh.are_all_axes_manual for mesh in meshes):
        both = dataclasses.replace(both, native=None)
    return _DISPATCH.bind(*arrays, both=both)


def _run(*arrays: Array, both: _Twins) -> list[Array]:
    return both.plain_on(jax.default_backend())(*arrays)


def _result_types(*types: Any, both: _Twins) -> list[Any]:
    # The kernel's call is far quicker to trace.
    return jax.make_jaxpr(both.native or both.plain_on("cpu"))(*types).out_avals


def _lower(ctx: Any, *arrays: Any, both: _Twins) -> Any:
    module = ctx.module_context
    platform = min(ctx.platforms or module.platforms, key=lambda name: name == "cpu")
    fn = both.plain_on(platform)
    # An exported program must run where this package is absent.
    if platform == "cpu" and both.native and not module.lowering_parameters.for_export:
        on_one_device = getattr(module.axis_context, "num_devices", 1) == 1
        fn = both.native if on_one_device and instructions() else fn
    return mlir.lower_fun(fn, multiple_results=True)(ctx, *arrays)


def _batch(arrays: Sequence[Array], axes: Sequence[int | None], *, both: _Twins) -> tuple[Any, Any]:
    size = next(a.shape[axis] for a, axis in zip(arrays, axes, strict=True) if axis is not None)
    batched = _Twins(
        lambda setting, *arrays: jax.vmap(functools.partial(both.plain, setting), axes)(*arrays),
        None if both.native is None else jax.vmap(both.native, axes),
        both.batch * size,
    )
    results = _bind(batched, arrays)
    return results, [0] * len(results)


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], *, both: _Twins) -> tuple[Any, Any]:
    # Leaving out what does not move spares a table of zeros as large as X.
    moving = {i: t for i, t in enumerate(tangents) if not isinstance(t, ad.Zero)}

    def of_moving(moved: dict[int, Array]) -> list[Array]:
        return _run(*(moved.get(i, array) for i, array in enumerate(arrays)), both=both)

    return jax.jvp(of_moving, ({i: arrays[i] for i in moving},), (moving,))


_DISPATCH = Primitive("pacbayes_dispatch")
_DISPATCH.multiple_results = True
_DISPATCH.def_impl(_run)
_DISPATCH.def_abstract_eval(_result_types)
mlir.register_lowering(_DISPATCH, _lower)
batching.primitive_batchers[_DISPATCH] = _batch
ad.primitive_jvps[_DISPATCH] = _jvp

"""A proved upper bound on an empirical risk, from a fresh draw for every row of every pass.

The draws run in JAX. The host checks each of them, and sums.
"""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices, InputError, check_count, full_precision
from pacbayes_jax.architectures import Draw
from pacbayes_jax.certificates._budget import Budget
from pacbayes_jax.gaussians import Distribution, Gaussian, check_not_narrowed
from pacbayes_jax.losses import BOUNDED
from pacbayes_jax.proof import U, last_layer_upper, monte_carlo_upper, sum_upper, twin_of
from pacbayes_jax.risks.internal import Drawn, key_of
from pacbayes_jax.rows import host_blocks

_BLOCK_NUMBERS, _BLOCK_ROWS = 2**22, 1024
_PASSES_AT_ONCE = 32
_MOST_ROUNDING = 1e-3  # what rounding y may change a mean loss by
_REPEATED_ROWS, _REPEATED_PASSES = 256, 32
_DEFAULT_NUMBERS, _DEFAULT_DRAWS, _DEFAULT_PASSES = 2e8, 2e6, 256


@dataclasses.dataclass(frozen=True)
class Schedule:
    """The most rows, and the most passes, that are drawn at once.

    It decides which random numbers each row gets, so a saved model keeps its own.
    """

    rows: int
    passes: int

    def __post_init__(self) -> None:
        check_count("A schedule's rows", self.rows)


def schedule_for(risk: Drawn, posterior: Distribution, shape: tuple[int, ...]) -> Schedule:
    affordable = _BLOCK_NUMBERS // risk._numbers_per_row(posterior, shape)
    return Schedule(int(np.clip(affordable, 1, _BLOCK_ROWS)), _PASSES_AT_ONCE)


def monte_carlo(totals: Floats, passes: int, budget: Budget) -> tuple[float, float]:
    """Returns a bound on some rows' empirical risk, and its estimate, from `Draws.totals`."""
    total = sum_upper(totals) * (1 + 2 * (passes + 2) * U)  # each of them is a rounded sum too
    return monte_carlo_upper([total], passes * len(totals), budget.delta)


@dataclasses.dataclass(frozen=True, eq=False)
class Draws:
    """A posterior, and the rows of X and y that it is to be scored on."""

    risk: Drawn
    posterior: Any
    X: Any
    y: NDArray[Any]
    rows: Indices
    schedule: Schedule | None = None
    is_scored: bool = True

    def totals(self, key: Array, passes: int) -> tuple[Floats, bool, Floats]:
        """Returns each row's sum of drawn losses, whether they are zero-one, and their squares'."""
        totals, squares, zero_one = np.zeros(len(self.X)), np.zeros(len(self.X)), True
        for rows, drawn in self.blocks(key, passes):
            losses = self.losses(rows, drawn)
            np.add.at(totals, rows, losses)
            np.add.at(squares, rows, losses * losses)
            zero_one &= isinstance(drawn, Draw) or drawn[0].dtype == bool
        self._check_rounded_targets(key, passes)
        return totals, zero_one, squares

    def default_passes(self, effort: float = 1.0) -> int:
        """Returns a power of two that depends on sizes alone."""
        numbers = self.risk._numbers_per_row(self.posterior, self.X.shape[1:])
        affordable = min(effort * _DEFAULT_NUMBERS / numbers, effort * _DEFAULT_DRAWS)
        return 2 ** int(math.log2(np.clip(affordable / len(self.rows), 1, _DEFAULT_PASSES)))

    def blocks(self, key: Array, passes: int) -> Iterator[tuple[Indices, Any]]:
        """Yields rows and their draws, on the host. Each row comes `passes` times in all."""
        self._check_precision()
        posterior, n = jax.device_put(self.posterior), len(self.rows)
        most = self.schedule or schedule_for(self.risk, posterior, self.X.shape[1:])
        size = math.ceil(n / math.ceil(n / most.rows))
        at_once = max(d for d in range(1, min(passes, most.passes) + 1) if passes % d == 0)
        for block, start in enumerate(range(0, n, size)):
            rows = self.rows[start : start + size]
            # Padding keeps to one compiled shape. Its draws are dropped.
            padded = np.resize(rows, size)
            X, y = jax.tree.map(jnp.asarray, (self.X[padded], self.y[padded]))
            for turn in range(passes // at_once):
                drawn = _draw(self.risk, at_once, posterior, X, y, key, block, turn)
                drawn = _on_host(drawn, len(rows))
                if isinstance(drawn, Draw):
                    _check_spread(np.tile(rows, at_once), drawn)
                yield np.tile(rows, at_once), drawn

    def losses(self, rows: Indices, drawn: Any) -> Floats:
        """Returns independent numbers in [0, 1] that are, in mean, at least the Gibbs losses."""
        if isinstance(drawn, Draw):
            return last_layer_upper(*checked_draw(rows, drawn), self.y[rows].astype(np.intp))
        losses, finite = drawn[0].astype(np.float64), drawn[1]
        _check_outputs(rows, finite)
        outside = np.flatnonzero(~((losses >= 0) & (losses <= 1)))
        if outside.size and self.risk._loss is not BOUNDED:
            raise InputError(
                f"The loss is negative or NaN on row {rows[outside[0]]}. Add a constant to its "
                "function, or guard the step that fails."
            )
        if outside.size:
            raise InputError(
                f"loss_fn gave {losses[outside[0]]:g} on row {rows[outside[0]]}, outside [0, 1]. "
                "Clip the loss at a level fixed in advance, and divide by that level."
            )
        return losses

    def _check_precision(self) -> None:
        check_not_narrowed(self.posterior)
        for leaf in jax.tree.leaves(self.posterior):
            if leaf.dtype.itemsize < 4:
                raise InputError(
                    f"The posterior has {leaf.dtype} leaves, whose normals take too few values. "
                    "Cast it: jax.tree.map(lambda leaf: leaf.astype('float32'), posterior)."
                )
        if isinstance(self.posterior, Gaussian):
            _check_not_flushed(self.posterior)
        for values in jax.tree.leaves(self.X):
            # Rows that are only answered may be too few to have a spread.
            if self.is_scored or values.dtype.kind != "f":
                _check_narrowing("X", values, self.rows)
        _check_narrowing("y", self.y, self.rows)

    def _check_rounded_targets(self, key: Array, passes: int) -> None:
        """Raises if the loss differs between the floats on either side of y.

        Whole numbers are tried too, since JAX rounds one to float32 where it meets a float32.
        """
        y, is_whole = self.y, self.y.dtype.kind in "iu"
        near = y.astype(np.float32 if is_whole else jax.dtypes.canonicalize_dtype(y.dtype))
        if np.array_equal(near, y):
            return
        # Only one block is tried, and the table may be sorted.
        rows = np.random.default_rng(np.asarray(jax.random.key_data(key))).permutation(self.rows)

        def losses_at(side: NDArray[Any]) -> Floats:
            if is_whole:
                side = side.astype(np.float64).clip(y.min(), y.max()).astype(y.dtype)
            return self.losses(
                *next(dataclasses.replace(self, y=side, rows=rows).blocks(key, passes))
            )

        one = losses_at(near)
        if is_whole and not np.array_equal(one, losses_at(y)):
            return  # the loss reads them as whole numbers, as it would labels
        towards = np.where(y == near, near, np.copysign(np.inf, y - near))
        other = losses_at(np.nextafter(near, towards.astype(near.dtype)))
        if (change := np.abs(one - other).mean()) > _MOST_ROUNDING:
            raise InputError(
                f"As {near.dtype}, y is too coarse for this loss: its last bit moves the loss by "
                f"{change:.2g} a row. Subtract a baseline from y, or work under jax.enable_x64."
            )


def _check_not_flushed(posterior: Gaussian) -> None:
    """Raises if a weight's draws are so small that JAX would flush them all to 0."""
    blocks = twin_of("posterior", posterior)
    kind = max((jnp.finfo(leaf.dtype) for leaf in jax.tree.leaves(posterior)), key=lambda k: k.tiny)
    least = float(kind.tiny / kind.eps)
    if np.any((blocks.log_scale < math.log(least)) & (np.abs(blocks.mean) < least)):
        raise InputError(
            f"A weight's mean and std are both below {least:.0e}, where {kind.dtype} loses its "
            "draws. Rescale the weights, or work in float64 under jax.enable_x64."
        )


def _check_spread(rows: Indices, drawn: Draw) -> None:
    """Raises if a variance left the floats' range on some row, which NaN stds mark."""
    checked_scores(rows, drawn.scores)
    if (lost := np.isnan(drawn.std[:, 0])).any():
        raise InputError(
            f"On row {rows[lost.argmax()]}, the variance of one of the network's units is too "
            f"small or too large for {drawn.std.dtype}. Bring X, the weights and their stds nearer "
            "to 1, or work in float64 under jax.enable_x64."
        )


def _check_narrowing(name: str, values: NDArray[Any], rows: Indices) -> None:
    """Raises if these values would lose too much when JAX narrows them to 32 bits."""
    narrow = jax.dtypes.canonicalize_dtype(values.dtype)
    if narrow == values.dtype:
        return
    moved, low, high = np.zeros(()), np.full((), np.inf), np.full((), -np.inf)
    for block in host_blocks(rows, max(1, values[0].size)):
        part = values[block]
        with np.errstate(over="ignore"):
            moved = np.maximum(moved, np.abs(part.astype(narrow) - part).max(axis=0))
        low, high = np.minimum(low, part.min(axis=0)), np.maximum(high, part.max(axis=0))
    allowed = np.maximum(1e-4 * (high - low), 1e-6) if values.dtype.kind == "f" else 0
    if np.any(moved > allowed):
        raise InputError(
            f"As {narrow}, {name} would move by up to {moved.max():.3g}, which is too much beside "
            "its spread. Subtract a constant from it, or work under jax.enable_x64."
        )


@jax.jit(static_argnums=(0, 1))
@full_precision()
def _draw(
    risk: Drawn, passes: int, posterior: Gaussian, X: Array, y: Array, key: Array, *place: int
) -> Any:
    for index in place:
        key = jax.random.fold_in(key, index)
    return jax.lax.map(risk._sampler(posterior, X, y), jax.random.split(key, passes))


def _on_host(drawn: Any, rows: int) -> Any:
    return jax.tree.map(lambda part: np.asarray(part)[:, :rows].reshape(-1, *part.shape[2:]), drawn)


def checked_draw(rows: Indices, drawn: Draw) -> tuple[Floats, Floats, Floats]:
    mean, std, scores = (checked_scores(rows, part) for part in drawn)
    return mean, std, scores


def checked_scores(rows: Indices, scores: Any) -> Floats:
    wide = np.asarray(scores).astype(np.float64)
    if not np.isfinite(wide).all():
        _check_outputs(rows, np.isfinite(wide).all(axis=1))
    return wide


def _check_outputs(rows: Indices, finite: Any) -> None:
    if not finite.all():
        raise InputError(
            f"The model's output on row {rows[np.argmin(finite)]} is NaN or infinite. It must be "
            "finite for every draw of the weights: rescale X, or guard the step that fails."
        )


def repeatable_means(totals: Callable[[Indices, Any, int], Floats], rows: Indices) -> Floats:
    """Returns each row's mean loss over draws that depend on its place alone, and on no later row.

    `totals` takes rows, the words of a key and a number of passes, and sums each row's losses.
    """
    means = [np.empty(0)]
    for start in range(0, len(rows), _REPEATED_ROWS):
        block, words = rows[start : start + _REPEATED_ROWS], np.array([start], np.uint32)
        found = totals(np.resize(block, _REPEATED_ROWS), words, _REPEATED_PASSES)
        means.append(found[: len(block)] / _REPEATED_PASSES)
    return np.concatenate(means)


def fresh_key(key: Any, posterior: Distribution | None) -> Array:
    """Returns a key that depends on every bit of the posterior, so no search has seen its draws.

    `key` is a JAX key, or its words.
    """
    words = key if isinstance(key, np.ndarray) else jax.random.key_data(key)
    hasher = hashlib.sha256(b"certificate")
    for leaf in jax.tree.leaves((words, posterior)):
        array = np.asarray(leaf)
        hasher.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
    return key_of(np.frombuffer(hasher.digest()[:8], "<u4").astype(np.uint32))

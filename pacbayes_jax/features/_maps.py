"""Feature maps over encoded rows. Those that are fitted give a typical row a norm near 1."""

import dataclasses
import functools
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array, vstack
from scipy.special import boxcox1p

from pacbayes_jax._arrays import is_sparse
from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.features._encoders import Encoder
from pacbayes_jax.features._sparse import with_intercept, with_values
from pacbayes_jax.rows import host_blocks
from pacbayes_jax.tables import Table

_MOST_STUMPS = 2048
_STUMPS_PER_COLUMN = 32
_LEAST_SAVING = 8  # with less, a dense product is the faster


@dataclasses.dataclass(frozen=True, eq=False)
class Linear:
    """The columns, each times a weight."""

    weights: Floats | float = 1.0

    @classmethod
    def of(cls, rows: Floats, relevance: Floats | float = 1.0) -> "Linear":
        norm = np.sqrt(np.sum(np.einsum("ij,ij->j", rows, rows) * relevance**2) / len(rows))
        return cls(relevance / norm if norm > 0 else 0.0)

    def __call__(self, rows: Floats) -> Floats:
        return rows * self.weights


@dataclasses.dataclass(frozen=True, eq=False)
class Power:
    """sign(x) ((1 + |x|)^p - 1) / p, which is x at p = 1 and a logarithm at p = 0.

    It draws columns of very different sizes together, and needs no number from the rows to do so.
    """

    exponent: float

    def __call__(self, rows: Floats) -> Floats:
        return np.sign(rows) * boxcox1p(np.abs(rows), self.exponent)


@dataclasses.dataclass(frozen=True, eq=False)
class Stumps:
    """Decision stumps at each column's quantiles, each plus or minus its weight."""

    columns: Indices
    thresholds: Floats
    weights: Floats

    @classmethod
    def of(cls, rows: Floats) -> "Stumps":
        count = min(_STUMPS_PER_COLUMN, max(1, _MOST_STUMPS // max(1, rows.shape[1])))
        ranks = ((np.arange(count) + 0.5) / count * len(rows)).astype(np.intp)
        ordered = np.sort(rows.T, axis=1)
        is_new = np.ones(ordered.shape, bool)
        is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        # Every column's distinct values, end to end, and each cell's place among them.
        values = ordered[is_new]
        places = is_new.cumsum(dtype=np.int32).reshape(ordered.shape)
        lowest, highest, at_ranks = (places[:, cells] - 1 for cells in (0, -1, ranks))
        wanted = np.minimum(at_ranks, highest[:, None] - 1)[lowest < highest]
        # Quantiles that coincide make one stump, as heavy as all of them.
        below, repeats = np.unique(wanted, return_counts=True)
        thresholds = ((values[below] + values[below + 1]) / 2).astype(np.float64)
        return cls(highest.searchsorted(below), thresholds, np.sqrt(repeats / repeats.sum()))

    def __call__(self, rows: Floats) -> Floats:
        return np.where(rows[:, self.columns] > self.thresholds, self.weights, -self.weights)


@dataclasses.dataclass(frozen=True, eq=False)
class Packing:
    """Where rows differ from one usual row. A row of flags for categories does in few columns."""

    usual: Floats
    columns: Indices  # as many for each row

    def unpacked(self, values: Floats, rows: Indices) -> Floats:
        dense = np.tile(self.usual, (len(rows), 1))
        np.put_along_axis(dense, self.columns[rows], values[rows], axis=1)
        return dense


def packed(rows: Floats) -> tuple[Floats, Packing | None]:
    """Returns the values that differ from the usual row; or a copy of all, if too many do."""
    first = np.sort(rows[:101], axis=0)
    usual = first[(len(first) - 1) // 2].copy()
    is_usual = rows == usual
    width = max(1, rows.shape[1] - is_usual.sum(axis=1).min())
    if _LEAST_SAVING * width > rows.shape[1]:
        return rows.copy(), None
    columns = np.argsort(is_usual, axis=1, stable=True)[:, :width].copy()
    return np.take_along_axis(rows, columns, axis=1), Packing(usual, columns)


@dataclasses.dataclass(frozen=True, eq=False)
class Radial:
    """exp(-gamma |inner(x) - c|^2) for each centre c.

    With `root`, the Cholesky factor of the centres' kernel matrix, these become Nystrom features,
    whose inner products are the kernel's.
    """

    inner: "Map"
    gamma: float
    centres: Floats  # encoded rows, before `inner`; with `packing`, only their unusual values
    root: Floats | None = None
    packing: Packing | None = None

    def centre_rows(self, rows: Indices | None = None) -> Floats:
        """Returns these centres, or all of them, as encoded rows."""
        rows = np.arange(len(self.centres)) if rows is None else rows
        return self.packing.unpacked(self.centres, rows) if self.packing else self.centres[rows]

    @functools.cached_property
    def _mapped(self) -> tuple[Any, Any, Any, Floats]:
        """An origin, scales and a matrix, with inner(centres) = origin + scales x matrix; and each
        centre's squared distance from the origin. So no call has to map or copy the centres.
        """
        if self.packing is not None:
            origin = self.inner(self.packing.usual[None])
            blocks = host_blocks(np.arange(len(self.centres)), len(self.packing.usual))
            matrix = vstack([csr_array(self.inner(self.centre_rows(i)) - origin) for i in blocks])
            return origin, 1.0, matrix, (matrix * matrix).sum(axis=1)
        mapped = self.inner(self.centres)
        norms = np.einsum("ij,ij->i", mapped, mapped)
        if isinstance(self.inner, Linear):
            return 0.0, self.inner.weights, self.centres, norms
        return 0.0, 1.0, mapped, norms

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_mapped"}

    def __call__(self, rows: Floats) -> Floats:
        origin, scales, matrix, norms = self._mapped
        points = self.inner(rows) - origin
        kernel = (2 * self.gamma * scales * points) @ matrix.T
        kernel -= self.gamma * np.einsum("ij,ij->i", points, points)[:, None]
        kernel -= self.gamma * norms
        np.exp(kernel, out=kernel)
        if self.root is None:
            return kernel
        return solve_triangular(self.root, kernel.T, lower=True, check_finite=False).T


Map = Linear | Power | Stumps | Radial


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """An encoder, then some maps side by side, then a 1 for the intercept.

    Sparse rows stay sparse. They have one map, which acts on each value alone and keeps 0 at 0.
    """

    encoder: Encoder
    maps: tuple[Map, ...]

    def __call__(self, table: Table) -> Any:
        rows: Any = self.encoder(table)
        if is_sparse(rows):
            (f,) = self.maps
            return with_intercept(with_values(rows, f(rows.data)))
        return np.concatenate([*(f(rows) for f in self.maps), np.ones((len(rows), 1))], axis=1)

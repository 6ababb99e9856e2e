"""The first step for any rows: what the user passes becomes a table."""

import contextlib
import copy
import dataclasses
import functools
import hashlib
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax import tables
from pacbayes_jax._arrays import as_sparse, is_sparse, row_count
from pacbayes_jax._checks import InputError, as_numbers, check_finite, full_precision
from pacbayes_jax.features._drift import DriftCheck
from pacbayes_jax.features._images import Description, image_features
from pacbayes_jax.features._precision import Precision
from pacbayes_jax.features._preprocessor import Preprocessor
from pacbayes_jax.features._sparse import with_values
from pacbayes_jax.rows import canonical, digest

_DENSE_FEATURES = ("stumps", "rbf", "image")


@dataclasses.dataclass(frozen=True, eq=False)
class TablePreprocessor(Preprocessor):
    """Turns rows into a table: by the user's function, typing, rounding, then image features."""

    ASSUMPTION = "untouched-rows"

    function: Callable[[Any], Any] | None
    inputs: tuple[str, ...] | None  # the columns of the frame that `function` was given
    layout: tables.Layout
    image: tuple[int, int] | None
    drift: DriftCheck | None  # None for images, whose units do not matter
    kept: tuple[str, ...] | None = None  # the type that each numeric column is rounded to, if any
    precision: Precision | None = None
    description: Description = "edges"  # which features an image gets

    def __call__(self, X: Any) -> tables.Table:
        """Returns new rows as the model sees them, and warns if they are unlike the fitted ones."""
        doubts: list[str] = []
        if self.function is not None and self.precision is not None:
            X = X if self.inputs is None else tables.select(X, self.inputs)
            doubts += self.precision.doubts(tables.column_types(X))
        table = self.read(X)
        types = np.full(len(self.layout.names), "") if self.function else self.types(X)
        if self.function is None and self.precision is not None:
            doubts += self.precision.doubts(types[self.is_numeric], table.numbers)
        if self.drift is not None:
            doubts += self.drift.warnings(table, types[~self.is_numeric].tolist())
        for doubt in doubts:
            warnings.warn(doubt, stacklevel=4)
        return self.finish(table)

    @functools.cached_property
    def is_numeric(self) -> NDArray[np.bool_]:
        return ~np.isin(self.layout.names, self.layout.categorical)

    def types(self, X: Any) -> tables.Types:
        """Returns the type in which each column of the layout arrives."""
        names = self.layout.names
        types = tables.column_types(tables.as_frame(X), names if self.layout.named else None)
        if isinstance(X, list | tuple | Mapping):  # there 2 is only a short way to write 2.0
            types = np.where(np.isin(types, tables.INTEGERS), "float64", types)
        return np.resize(types, len(names))

    def fits_its_types(self, X: Any, raw: tables.Table) -> bool:
        if self.function is not None and self.precision is not None:
            X = X if self.inputs is None else tables.select(X, self.inputs)
            return whole_digest(self.precision.as_fitted(X)) == whole_digest(X)
        if not (self.kept and self.precision):
            return True
        types = np.array(self.precision.types)
        return all(
            np.array_equal(tables.rounded_to(kind, part), part, equal_nan=True)
            for kind in {*tables.FLOATS, tables.DATE} & set(types.tolist())
            for part in (block.numbers[:, types == kind] for _, block in raw.blocks())
        )

    def rounded(self, table: tables.Table) -> tables.Table:
        kinds, dtype = set(self.kept or ()) - {"float64"}, table.numbers.dtype
        if not kinds or (kinds == {"float32"} and np.can_cast(dtype, np.float32)):
            return table
        kept = np.array(self.kept)
        is_narrow = np.isin(kept, list(tables.FLOATS)).all()
        numbers = tables.scratch(table.numbers.shape, np.float32 if is_narrow else np.float64)
        for span, block in table.blocks():
            part = block.numbers.astype(np.float64)
            for kind in kinds:
                columns = slice(None) if (kept == kind).all() else kept == kind
                part[:, columns] = tables.rounded_to(kind, part[:, columns])
            numbers[span] = part
        return tables.Table(table.layout, numbers, table.categories)

    def read(self, X: Any) -> tables.Table:
        if (
            self.image is not None
            and not _has_sparse_rows(X)
            and len(shape := tables.as_array(X).shape) == 3
            and shape[1:] != self.image
        ):
            raise InputError(
                f"The model was fitted on images of {self.image} pixels, but these have "
                f"{shape[1:]}. Resize them."
            )
        if self.inputs is not None:
            X = tables.select(X, self.inputs)
        if self.function is not None and self.precision is not None:
            X = self.precision.as_fitted(X)
        # Format 1 ran the function at the device's default precision.
        return self._table(apply(self.function, X, exact=self.precision is not None))

    def _table(self, mapped: Any) -> tables.Table:
        if _has_sparse_rows(mapped):
            table, width = tables.SparseTable.of(mapped), len(self.layout.names)
            # A file's width is only its largest index.
            if table.width != width and not isinstance(mapped, tables.Table):
                raise _other_width(width, table.width)
            mapped = table.dense(width)
        return tables.as_table_like(mapped, self.layout)

    def digests(self, X: Any, raw: tables.Table) -> dict[str, str]:
        """Returns a digest of each column, or one of all that a feature function was given."""
        if self.function is not None:
            return whole_digest(X if self.inputs is None else tables.select(X, self.inputs))
        hashers = {name: hashlib.sha256() for name in raw.layout.numeric}
        for _, block in raw.blocks():
            for hasher, column in zip(hashers.values(), canonical(block.numbers.T), strict=True):
                hasher.update(column.data)
        categories = zip(raw.layout.categorical, map(digest, raw.categories.T), strict=True)
        return {name: hasher.hexdigest() for name, hasher in hashers.items()} | dict(categories)

    def finish(self, table: tables.Table) -> tables.Table:
        table = self.rounded(table)
        if self.image is None:
            return table
        check_finite("X", table.numbers)
        images = table.numbers.reshape(-1, *self.image)
        return tables.as_table(image_features(images, self.description))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SparsePreprocessor(TablePreprocessor):
    """Turns rows into a sparse table, rounded to float32 and with 0 where a cell is missing."""

    width: int

    def _table(self, mapped: Any) -> tables.Table:
        table = tables.SparseTable.of(mapped)
        if table.width != self.width and not _has_sparse_rows(mapped):
            raise _other_width(self.width, table.width)
        if table.width != self.width and is_sparse(mapped):
            warnings.warn(
                f"The model was fitted on {self.width:,} columns, but X has {table.width:,}. The "
                "bound holds only if each column has the position that it had then.",
                stacklevel=6,
            )
        return table

    def digests(self, X: Any, raw: tables.Table) -> dict[str, str]:
        return super().digests(X, raw) if self.function else {"X": digest(raw.numbers)}

    def finish(self, table: tables.Table) -> tables.Table:
        matrix: Any = table.numbers
        values = np.nan_to_num(tables.rounded_to("float32", matrix.data), copy=False)
        return tables.SparseTable.of(with_values(matrix, values.astype(np.float32)))


def _has_sparse_rows(X: Any) -> bool:
    return is_sparse(X) or isinstance(X, tables.SparseTable)


def _other_width(fitted: int, found: int) -> InputError:
    return InputError(
        f"The model was fitted on {fitted} columns, but X has {found}. Pass the same columns, in "
        "the same order."
    )


def whole_digest(X: Any) -> dict[str, str]:
    """Hashes a function's input, since its output may differ in the last bits between machines."""
    return {"X": digest(X if is_sparse(X) else tables.as_array(X))}


def read_table(
    X: Any,
    features: str | Callable[[Any], Any],
    categorical: Sequence[str | int],
    *,
    dense: bool = False,
    data_free: bool = False,
) -> tuple[TablePreprocessor, tables.Table]:
    """Returns how to read later rows like these, and these as a table, not yet rounded.

    Sparse rows are made dense if they are narrow, or if an option needs that. `dense` asks for it
    wherever it is possible. With `data_free`, images get the features that suit such a prior.
    """
    function = None if isinstance(features, str) else features
    inputs, mapped = None if function is None else tables.column_names(X), apply(function, X)
    if function is not None:
        _check_rows_alone(function, X, mapped)
    if _has_sparse_rows(mapped):
        sparse = tables.SparseTable.of(mapped)
        shape = len(sparse), sparse.width
        need = f'features="{features}"' if features in _DENSE_FEATURES else ""
        need = "The schema's categorical" if categorical else need
        if need and not tables.can_be_dense(*shape):
            raise tables.too_wide(need, *shape)
        if not (tables.can_be_dense if need or dense else tables.is_narrow)(*shape):
            layout = tables.sparse_layout(sparse.width)
            return SparsePreprocessor(
                function, inputs, layout, None, None, width=sparse.width
            ), sparse
        mapped = sparse.dense(sparse.width)
        X = mapped if function is None else X
    table = tables.as_table(mapped, categorical)
    is_stack = len(getattr(X, "shape", ())) == 3
    is_image = features == "image" or (features == "auto" and is_stack)
    preprocessor = TablePreprocessor(
        function,
        inputs,
        table.layout,
        _image_shape(X, table) if is_image else None,
        None if is_image else DriftCheck.of(table),
        description="shape and texture" if is_image and data_free else "edges",
    )
    return preprocessor, table


def apply(function: Callable[[Any], Any] | None, X: Any, *, exact: bool = True) -> Any:
    """Returns the function's output. With `exact`, any JAX in it multiplies at full precision."""
    if function is None:
        return X
    if is_sparse(X):  # in the one form that its digest covers
        X = type(X.tocsr())(as_sparse("X", X))
    # A function that wrote into its input would see other rows at each call.
    with full_precision() if exact else contextlib.nullcontext():
        result = function(copy.deepcopy(X))
    result = (as_sparse if is_sparse(result) else as_numbers)("What features= returned", result)
    if result.ndim != 2 or result.shape[0] != row_count(X):
        raise InputError(
            f"features= must return one row of numbers for each of the {row_count(X):,} rows, "
            f"but gave the shape {result.shape}."
        )
    return result


def _check_rows_alone(function: Callable[[Any], Any], X: Any, mapped: Any) -> None:
    """Catches the usual leak: a function that scales or fits on whatever rows it is given."""
    # Generous enough for a network in low precision, whose rounding depends on the batch.
    spread = 0 if is_sparse(mapped) else np.nan_to_num(mapped[:1000].astype(np.float64)).std(axis=0)
    X = X.tocsr() if is_sparse(X) else X
    for rows in (slice(2), slice(-3, None)):
        alone, together = comparable(apply(function, X[rows]), mapped[rows])
        if alone.shape != together.shape or not np.allclose(
            alone, together, 1e-5, 0.02 * spread, True
        ):
            raise InputError(
                "features= gives a row other values when it is among other rows, which voids the "
                "bound. Make it treat each row by itself, with no scaling or fitting on its input."
            )


def comparable(ours: Any, theirs: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns two results as arrays. Sparse ones give a column, of the cells that either uses."""
    if not (is_sparse(ours) or is_sparse(theirs)):
        return ours, theirs
    ours, theirs = (as_sparse("X", one) for one in (ours, theirs))
    if ours.shape != theirs.shape:
        return np.empty((0, 1)), np.empty((0, 2))
    # As the two parts of a complex number, the values line up.
    both = (ours.astype(complex) + 1j * theirs.astype(complex)).data[:, None]
    return both.real, both.imag


def _image_shape(X: Any, table: tables.Table) -> tuple[int, int]:
    shape, side = tables.as_array(tables.as_frame(X)).shape[1:], math.isqrt(len(table.layout.names))
    if len(shape) == 1 and side**2 == shape[0]:
        shape = (side, side)
    if len(shape) != 2 or min(shape) < 3 or table.layout.categorical:
        raise InputError(
            'features="image" needs grey images of at least 3 x 3 pixels: an array of shape '
            f"(rows, height, width), or a square number of numeric columns. Got "
            f"{(len(table), *shape)}."
        )
    return shape[0], shape[1]

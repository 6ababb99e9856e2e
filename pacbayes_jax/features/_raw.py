"""The rows of a caller's learner, which gets them as they were given."""

import copy
import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from pacbayes_jax import tables
from pacbayes_jax._arrays import as_sparse, is_sparse, row_count
from pacbayes_jax._checks import Indices, InputError
from pacbayes_jax.features._precision import ALL_OF_X, Precision
from pacbayes_jax.features._preprocessor import Preprocessor
from pacbayes_jax.features._rounding import COARSE
from pacbayes_jax.features._table import whole_digest


@dataclasses.dataclass(frozen=True, eq=False)
class RawRows:
    """A frame, a sparse matrix or an array, which may be one of texts or of dicts."""

    X: Any

    @classmethod
    def of(cls, X: Any) -> Self:
        if is_sparse(X):  # in the one form that its digest covers
            return cls(type(X.tocsr())(as_sparse("X", X)))
        if isinstance(X, Mapping):
            raise InputError("A learner takes no dict of columns. Pass pandas.DataFrame(X).")
        X = X if tables.column_names(X) is not None else tables.as_array(X)
        if not np.shape(X) or not row_count(X):
            raise InputError(f"X must hold at least one row, got {X!r:.40}.")
        return cls(X)

    def __len__(self) -> int:
        return row_count(self.X)

    def take(self, rows: Indices) -> Any:
        """Returns a copy of these rows. A sorted frame's index would tell of the others."""
        taken = tables.take_rows(self.X, rows)
        if isinstance(taken, np.ndarray):
            return copy.deepcopy(taken) if taken.dtype == object else taken
        frame = nw.from_native(taken, eager_only=True, pass_through=True)
        return nw.maybe_reset_index(frame).to_native() if isinstance(frame, nw.DataFrame) else taken


@dataclasses.dataclass(frozen=True, eq=False)
class RawPreprocessor(Preprocessor):
    """It only matches a later frame's columns by name, and gives them the fitted types."""

    ASSUMPTION = "untouched-rows"

    names: tuple[str, ...] | None
    precision: Precision

    @classmethod
    def of(cls, X: Any) -> Self:
        X = RawRows.of(X).X
        names, types = tables.column_names(X), tables.column_types(X)
        # Nothing is known of what a rounding does to the learner, so any gets a warning.
        shares = {"float32": np.where(tables.beyond_float32(X), COARSE, 0.0)}
        shares |= dict.fromkeys(("float16", "bfloat16", *tables.STEPS), np.full(len(types), COARSE))
        return cls(names, Precision(names or [ALL_OF_X], types.tolist(), shares))

    def __call__(self, X: Any) -> RawRows:
        for doubt in self.precision.doubts(tables.column_types(self._selected(X))):
            warnings.warn(doubt, stacklevel=4)
        return self.read(X)

    def read(self, X: Any) -> RawRows:
        return RawRows(self.precision.as_fitted(self._selected(X)))

    def digests(self, X: Any, raw: RawRows) -> dict[str, str]:
        return whole_digest(raw.X)

    def _selected(self, X: Any) -> Any:
        X = RawRows.of(X).X
        if self.names is not None:
            return tables.select(X, self.names)
        return X if tables.column_names(X) is None else tables.as_array(X)

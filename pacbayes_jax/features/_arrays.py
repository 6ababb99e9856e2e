"""The rows that a network is given: finite arrays of one shape, in float32."""

import dataclasses
import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import InputError, as_numbers, check_finite
from pacbayes_jax.features._precision import Precision
from pacbayes_jax.features._preprocessor import Preprocessor
from pacbayes_jax.rows import digest
from pacbayes_jax.tables import Layout, column_types, rounded_to


@dataclasses.dataclass(frozen=True, eq=False)
class ArrayPreprocessor(Preprocessor):
    ASSUMPTION = "fixed-architecture"

    shape: tuple[int, ...]
    precision: Precision | None = None  # None in format 1

    @property
    def layout(self) -> Layout:
        """The columns of a file that holds such rows, flattened."""
        return Layout(tuple(map(str, range(math.prod(self.shape)))), (), named=False)

    def __call__(self, X: Any) -> NDArray[np.float32]:
        """Returns the rows in float32, as the proof saw them, and warns of half precision."""
        rows = self.read(X)
        if self.precision is not None:
            for doubt in self.precision.doubts(column_types(np.asarray(X))):
                warnings.warn(doubt, stacklevel=4)
        return self.finish(rows)

    def finish(self, raw: NDArray[np.float32]) -> NDArray[np.float32]:
        (kind,) = (self.precision and self.precision.types) or ("float32",)
        return rounded_to(kind, raw).astype(np.float32) if kind in ("float16", "bfloat16") else raw

    def fits_its_types(self, X: Any, raw: NDArray[np.float32]) -> bool:
        return np.array_equal(self.finish(raw), raw)

    def read(self, X: Any) -> NDArray[np.float32]:
        return as_inputs(X, self.shape)

    def digests(self, X: Any, raw: NDArray[np.float32]) -> dict[str, str]:
        return {"X": digest(raw)}


def as_inputs(X: Any, shape: tuple[int, ...] | None = None) -> NDArray[np.float32]:
    """Returns finite rows in float32. Flat ones are folded into a known `shape`."""
    given = as_numbers("X", X)
    if given.ndim < 2 or not given.size:
        raise InputError(
            f"X must hold an array for each row, got the shape {given.shape}. For one row, pass "
            "X[None]; for one column, X[:, None]."
        )
    if shape is not None and given.shape[1:] != shape:
        if given.shape[1:] != (np.prod(shape),):
            raise InputError(
                f"Each row of X has the shape {given.shape[1:]}, but the network was fitted on "
                f"{shape}. Reshape X to match."
            )
        given = given.reshape(-1, *shape)
    check_finite("X", given)
    if (largest := max(float(given.max()), -float(given.min()))) > 1e15:
        raise InputError(
            f"X reaches {largest:g}, too large for a network. Divide it by a constant."
        )
    return given.astype(np.float32, copy=False)

"""The first step for any rows: what the user passes becomes a table, with no fitted number."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pacbayes_jax._checks import InputError, as_numbers, check_finite
from pacbayes_jax.features._images import image_features
from pacbayes_jax.tables._table import Layout, Table, as_table, as_table_like


@dataclasses.dataclass(frozen=True, eq=False)
class Intake:
    """The user's function if any, then the columns, then the image features if any."""

    function: Callable[[Any], Any] | None
    layout: Layout
    image: tuple[int, int] | None

    def __call__(self, X: Any) -> Table:
        if self.image is not None and np.ndim(X) == 3 and np.shape(X)[1:] != self.image:
            raise InputError(
                f"The model was fitted on images of {self.image} pixels, but these have "
                f"{np.shape(X)[1:]}. Resize them."
            )
        return self._finish(as_table_like(_apply(self.function, X), self.layout))

    def _finish(self, table: Table) -> Table:
        if self.image is None:
            return table
        check_finite("X", table.numbers)
        return as_table(image_features(table.numbers.reshape(-1, *self.image)))


def take_in(
    X: Any, features: str | Callable[[Any], Any], categorical: Sequence[str | int]
) -> tuple[Intake, Table]:
    """Reads the rows for fitting, and returns the way to read later ones alike."""
    function = None if isinstance(features, str) else features
    table = as_table(_apply(function, X), categorical)
    if function is not None:
        _check_rows_alone(function, X, table)
    is_stack = len(getattr(X, "shape", ())) == 3
    is_image = features == "image" or (features == "auto" and is_stack)
    intake = Intake(function, table.layout, _image_shape(X, table) if is_image else None)
    return intake, intake._finish(table)


def _apply(function: Callable[[Any], Any] | None, X: Any) -> Any:
    if function is None:
        return X
    result = as_numbers("What features= returned", function(X))
    if result.ndim != 2 or len(result) != len(X):
        raise InputError(
            f"features= must return one row of numbers for each of the {len(X):,} rows, but gave "
            f"the shape {result.shape}."
        )
    return result


def _check_rows_alone(function: Callable[[Any], Any], X: Any, table: Table) -> None:
    """Catches the usual leak: a function that scales or fits on whatever rows it is given."""
    alone = _apply(function, X[:2]).astype(np.float64)
    together = table.numbers[:2].astype(np.float64)
    tolerance = 1e-2 * np.abs(np.nan_to_num(together)).mean()
    if alone.shape != together.shape or not np.allclose(alone, together, 1e-2, tolerance, True):
        raise InputError(
            "features= gives a row other values when it is among other rows, which voids the "
            "bound. Make it treat each row by itself, with no scaling or fitting on its input."
        )


def _image_shape(X: Any, table: Table) -> tuple[int, int]:
    shape, side = np.shape(X)[1:], math.isqrt(len(table.layout.names))
    if len(shape) == 1 and side**2 == shape[0]:
        shape = (side, side)
    if len(shape) != 2 or min(shape) < 3 or table.layout.categorical:
        raise InputError(
            'features="image" needs grey images of at least 3 x 3 pixels: an array of shape '
            f"(rows, height, width), or a square number of numeric columns. Got {np.shape(X)}."
        )
    return shape[0], shape[1]

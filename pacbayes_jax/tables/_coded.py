"""A column as a list of values and each row's place in it, so that each is examined once."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_WIDEST_RANGE = 2**15


@dataclasses.dataclass(frozen=True, eq=False)
class Coded:
    """Each value occurs in some row. With no `places`, the values are the rows themselves."""

    values: NDArray[Any]
    places: NDArray[Any] | None = None

    @classmethod
    def of(cls, column: NDArray[Any]) -> Self:
        """Returns a column that is coded if that is quick, as it is for a few whole numbers."""
        if type(column) is not np.ndarray or column.dtype.kind not in "bi":
            return cls(column)
        least = int(column.min())
        if int(column.max()) - least >= _WIDEST_RANGE:
            return cls(column)
        steps = np.subtract(column, least, dtype=np.intp)
        present = np.bincount(steps) > 0
        places = (np.cumsum(present) - 1).astype(np.int16)[steps]
        return cls((np.flatnonzero(present) + least).astype(column.dtype), places)

    def __len__(self) -> int:
        return len(self.values if self.places is None else self.places)

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Returns an entry for each row, given one for each value."""
        return values if self.places is None else values[self.places]

    def astype(self, dtype: Any) -> Self:
        return type(self)(self.values.astype(dtype, copy=False), self.places)

    def rows(self) -> NDArray[Any]:
        return self.spread(self.values)

"""A seeded shuffle of independent units: rows, or groups of rows."""

import dataclasses

import numpy as np

from pacbayes_jax._checks import Indices


@dataclasses.dataclass(frozen=True, eq=False)
class Order:
    """The rows, unit by unit. Every `start` and `stop` counts units."""

    rows: Indices
    starts: Indices | None  # where each group begins in `rows`, and then their number

    def __len__(self) -> int:
        return len(self.rows) if self.starts is None else len(self.starts) - 1

    @property
    def grouped(self) -> bool:
        return self.starts is not None

    def span(self, start: int, stop: int | None = None) -> Indices:
        """Every row of these units."""
        if self.starts is None:
            return self.rows[start:stop]
        return self.rows[self.starts[start] : self.starts[len(self) if stop is None else stop]]

    def ones(self, start: int, stop: int | None = None) -> Indices:
        """One random row of each of these units. Such rows are independent."""
        if self.starts is None:
            return self.rows[start:stop]
        return self.rows[self.starts[:-1][start:stop]]

    def sizes(self, start: int, stop: int | None = None) -> Indices | None:
        """None unless the units are groups."""
        return None if self.starts is None else np.diff(self.starts)[start:stop]


def lasting_generator(seed: int | list[int]) -> np.random.RandomState:
    """A saved model must verify for ever, and NumPy freezes this stream but not `default_rng`'s."""
    return np.random.RandomState(np.random.PCG64(seed))


def shuffle(n: int, seed: int, groups: Indices | None) -> Order:
    """Sees no data but `groups`, which numbers each row's group from 0."""
    generator = lasting_generator(seed)
    rows = generator.permutation(n)
    if groups is None:
        return Order(rows, None)
    places = generator.permutation(groups.max() + 1)[groups[rows]]
    return Order(rows[np.argsort(places, kind="stable")], np.cumsum([0, *np.bincount(places)]))

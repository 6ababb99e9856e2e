"""A seeded shuffle of independent units: rows, or groups of rows."""

import dataclasses

import numpy as np

from pacbayes_jax._checks import Indices


@dataclasses.dataclass(frozen=True, eq=False)
class Order:
    """A shuffled order of units, each a row or a group. Every `start` and `stop` counts units."""

    rows: Indices
    starts: Indices | None  # where each group begins in `rows`, then len(rows); None if no groups

    def __len__(self) -> int:
        return len(self.rows) if self.starts is None else len(self.starts) - 1

    @property
    def grouped(self) -> bool:
        return self.starts is not None

    def span(self, start: int, stop: int | None = None) -> Indices:
        """Returns every row of these units."""
        if self.starts is None:
            return self.rows[start:stop]
        return self.rows[self.starts[start] : self.starts[len(self) if stop is None else stop]]

    def one_per_group(self, start: int, stop: int | None = None) -> Indices:
        """Returns one random row from each of these units. Such rows are independent."""
        if self.starts is None:
            return self.rows[start:stop]
        return self.rows[self.starts[:-1][start:stop]]

    def sizes(self, start: int, stop: int | None = None) -> Indices | None:
        """Returns the number of rows in each of these groups, or None if there are no groups."""
        return None if self.starts is None else np.diff(self.starts)[start:stop]


def stable_generator(seed: int | list[int]) -> np.random.RandomState:
    """Returns a generator whose draws NumPy will never change, unlike those of `default_rng`.

    A saved model needs the same draws in order to verify.
    """
    return np.random.RandomState(np.random.PCG64(seed))


def shuffle(n: int, seed: int, groups: Indices | None) -> Order:
    """Returns a uniform random order. It sees no data but `groups`, numbered from 0."""
    generator = stable_generator(seed)
    rows = generator.permutation(n)
    if groups is None:
        return Order(rows, None)
    places = generator.permutation(groups.max() + 1)[groups[rows]]
    return Order(rows[np.argsort(places, kind="stable")], np.cumsum([0, *np.bincount(places)]))

"""A seeded shuffle of independent units: rows, or groups of rows. Weights thin it."""

import dataclasses

import numpy as np

from pacbayes_jax._checks import Floats, Indices

_THINNING, _SPLITS = 17, 19  # streams of their own, apart from the shuffle's


@dataclasses.dataclass(frozen=True)
class Split:
    """One of so many random orders of the same units, numbered from 1."""

    number: int = 1
    count: int = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Order:
    """A shuffled order of units, each a row or a group. Every `start` and `stop` counts units."""

    rows: Indices
    starts: Indices | None  # where each group begins in `rows`, then len(rows); None if no groups
    # If the rows have weights: the order before it was thinned, and each row's chance to be kept.
    whole: "Order | None" = None
    chances: Floats | None = None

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

    def spare(self) -> Indices:
        """Returns the rows that thinning dropped and that tell nothing of a kept one, shuffled.

        With groups there are none, since a dropped row may share a group with a kept one.
        """
        if self.whole is None or self.grouped:
            return self.rows[:0]
        return self.whole.rows[~np.isin(self.whole.rows, self.rows)]

    def reshuffled(self, seed: int, number: int) -> "Order":
        """Returns the order of the split with this number, given that of the first."""
        if number == 1:
            return self
        units = split_units(len(self), seed, number)
        if self.starts is None:
            return dataclasses.replace(self, rows=self.rows[units])
        sizes = np.diff(self.starts)
        places = np.repeat(np.argsort(units), sizes)
        rows = self.rows[np.argsort(places, kind="stable")]
        return dataclasses.replace(self, rows=rows, starts=np.cumsum([0, *sizes[units]]))

    def thinned(self, chances: Floats, seed: int) -> "Order":
        """Returns the units that are kept, which are draws from the weighted distribution.

        Each unit draws one uniform number, and keeps its rows whose chance is above that. A group
        is kept only if its first row is. That row is then a random one of the group's kept rows,
        so their mean loss has the same expectation as its own.
        """
        uniforms = stable_generator([seed, _THINNING]).random_sample(len(self))
        if self.starts is None:
            return Order(self.rows[uniforms < chances[self.rows]], None, self, chances)
        units = np.repeat(np.arange(len(self)), np.diff(self.starts))
        kept = uniforms[units] < chances[self.rows]
        kept &= kept[self.starts[units]]
        sizes = np.bincount(units[kept])
        return Order(self.rows[kept], np.cumsum([0, *sizes[sizes > 0]]), self, chances)


def stable_generator(seed: int | list[int]) -> np.random.RandomState:
    """Returns a generator whose draws NumPy will never change, unlike those of `default_rng`.

    A saved model needs the same draws in order to verify.
    """
    return np.random.RandomState(np.random.PCG64(seed))


def split_units(n: int, seed: int, number: int) -> Indices:
    """Returns a split's units in its own order, each as its place in the first split's."""
    return np.arange(n) if number == 1 else stable_generator([seed, _SPLITS, number]).permutation(n)


def shuffle(n: int, seed: int, groups: Indices | None, chances: Floats | None = None) -> Order:
    """Returns a uniform random order. It sees no data but `groups`, numbered from 0.

    With `chances`, which are the rows' weights over their cap, the order is then thinned.
    """
    if chances is not None:
        return shuffle(n, seed, groups).thinned(chances, seed)
    generator = stable_generator(seed)
    rows = generator.permutation(n)
    if groups is None:
        return Order(rows, None)
    places = generator.permutation(groups.max() + 1)[groups[rows]]
    return Order(rows[np.argsort(places, kind="stable")], np.cumsum([0, *np.bincount(places)]))

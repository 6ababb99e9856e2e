"""Where the data sets come from. A finite population's true risk is a mean over its table."""

import dataclasses
import functools

import jax
import numpy as np
from scipy.special import logit
from tally import DELTA

import pacbayes_jax as pb


class Study(np.random.Generator):
    """The randomness of one data set, and whether it is handed over as drawn or as a sorted file.

    Sorted files all have one size, one seed and one key, so that the library's own random choices
    would fall on the same ranks in each of them, if nothing else went into those choices.
    """

    def __init__(self, seed, is_sorted):
        super().__init__(np.random.PCG64(seed))
        self.is_sorted = is_sorted

    def arranged(self, X, y):
        """A sorted file is in the order of its targets, and then of its columns."""
        if not self.is_sorted:
            return X, y
        rows = np.lexsort([*X.reshape(len(X), -1).T[::-1], y])
        return X[rows], y[rows]

    def arranged_rows(self, table):
        return self.arranged(table, np.zeros(len(table)))[0]


@dataclasses.dataclass(frozen=True, eq=False)
class Population:
    """Equally likely units: rows, or groups of rows.

    A small group's rows are repeated until it fills as much of X as the largest. So a plain mean
    over X is the mean for a random row of a random group.
    """

    X: np.ndarray
    y: np.ndarray
    sizes: np.ndarray | None = None

    @property
    def classes(self):
        return range(self.y.max() + 1) if self.y.dtype.kind == "i" else None

    def sample(self, rng, n):
        """X, y and the groups of n independent units."""
        if self.sizes is None:
            rows = rng.integers(len(self.y), size=n)
            return *rng.arranged(self.X[rows], self.y[rows]), None
        units = rng.integers(len(self.sizes), size=n)
        units = rng.arranged(units, self.y[units * self.sizes.max()])[0]
        groups, places = np.nonzero(np.arange(self.sizes.max()) < self.sizes[units, None])
        rows = units[groups] * self.sizes.max() + places
        if rng.is_sorted:
            rows = rows[np.lexsort([self.X[rows, 0], self.y[rows], groups])]
        return self.X[rows], self.y[rows], groups


@functools.cache
def blobs(*shares, columns=2, signal=1.5):
    """Overlapping classes with these shares. Each is shifted along a column of its own."""
    rng = np.random.default_rng(1)
    y = np.repeat(np.arange(len(shares)), np.round(600 * np.array(shares)).astype(int))
    return Population(rng.normal(size=(len(y), columns)) + signal * np.eye(columns)[y], y)


@functools.cache
def numbers():
    """A line, with noise that has heavy tails."""
    rng = np.random.default_rng(2)
    X = rng.normal(size=(600, 2))
    return Population(X, X[:, 0] + 0.5 * rng.standard_t(2, len(X)))


@functools.cache
def patients():
    """Groups of 1, 2 or 6 near copies, a few with mixed labels. The large ones are the easier."""
    rng = np.random.default_rng(3)
    sizes = rng.choice([1, 2, 6], 150)
    centres = rng.normal(size=(len(sizes), 1, 2))
    noise = rng.normal(size=(len(sizes), 1)) * np.where(sizes == 6, 0.2, 1.5)[:, None]
    X = centres + 0.1 * rng.normal(size=(len(sizes), 6, 2))
    X = np.take_along_axis(X, (np.arange(6) % sizes[:, None])[..., None], axis=1)
    return Population(X.reshape(-1, 2), (X[..., 0] + noise > 0).astype(int).ravel(), sizes)


def coins(rng, n, cells, classes=2):
    """One-hot rows with labels that nothing can predict: every risk is 1 - 1 / classes."""
    X = np.eye(cells, dtype=np.float32)[rng.integers(cells, size=n)]
    return rng.arranged(X, rng.integers(classes, size=n))


def about(rng, n):
    """A size near n. At any one size, a count of errors is too coarse to come close to delta."""
    return n if rng.is_sorted else int(rng.integers(0.7 * n, 1.3 * n))


def draw_seed(rng):
    return 0 if rng.is_sorted else int(rng.integers(2**31))


def draw_key(rng):
    return jax.random.key(draw_seed(rng))


def serving_key(rng):
    """For `predict`, which must get a new key in each call."""
    return jax.random.key(rng.integers(2**31))


@functools.cache
def matched_lam(risk, n, candidates=1):
    """The lam at which Catoni's bound is the kl bound, just where it would turn false."""
    edge = float(pb.bounds.kl_inv_lower(risk, np.log(candidates / DELTA) / n))
    return n * (logit(risk) - logit(edge))

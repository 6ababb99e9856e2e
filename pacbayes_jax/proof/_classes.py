"""An upper bound on the chance that independent Gaussian scores pick the wrong class.

The right class wins with probability E G(t), where t is its own standardised score and G(t) the
chance that every other score is lower. G is a product of normal distribution functions, so it
increases and its logarithm is concave.
"""

import functools
import itertools
import math

import numpy as np
from flint import arb

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.proof._balls import precise, round_up
from pacbayes_jax.proof._leaves import U
from pacbayes_jax.proof._scores import Scores, miss_upper

_KNOTS = np.arange(-48, 49) / 8
_SETTLED = 1e-7  # this near to 0 or 1, the product bound is good enough
_ROUNDING = 2.0**-40  # far more than two powers, two products and a sum over the cells can gain


def class_errors_upper(scores: Scores, y: Indices) -> Floats:
    errors = _by_product(scores, y)
    open_ = np.flatnonzero((errors > _SETTLED) & (errors < 1 - _SETTLED))
    if open_.size:
        finer = _by_chords(Scores(*(part[open_] for part in scores)), y[open_])
        errors[open_] = np.minimum(errors[open_], finer)
    return errors


def _own(scores: Scores, y: Indices) -> tuple[Floats, Floats, Floats]:
    """Returns how far, at least, the right class's mean leads each class, and its std and error."""
    own = Scores(*(np.take_along_axis(part, y[:, None], axis=1) for part in scores))
    return (own.mean - own.mean_error) - (scores.mean + scores.mean_error), own.std, own.std_error


def _wins_lower(misses: Floats, y: Indices) -> Floats:
    """Returns a lower bound on the product of 1 - miss over the wrong classes."""
    np.put_along_axis(misses, y[:, None], 0.0, axis=1)
    return np.prod(1 - misses, axis=1) * (1 - 4 * (misses.shape[1] + 1) * U)


def _by_product(scores: Scores, y: Indices) -> Floats:
    """Bounds each row's error by a product over the wrong classes. It is exact for two classes.

    That is a bound because beating one class makes beating the others likelier.
    """
    lead, std, std_error = _own(scores, y)
    misses = miss_upper(lead, np.hypot(std, scores.std), std_error + scores.std_error)
    return np.minimum(1.0, 1 - _wins_lower(misses, y) + 2 * U)


def _by_chords(scores: Scores, y: Indices) -> Floats:
    """Bounds each row's error by integrating over the right class's score, cell by cell.

    On a cell, the log of the chance of winning lies above its chord. Jensen's inequality moves the
    chord to the cell's centroid.
    """
    lead, std, std_error = _own(scores, y)
    wins = (
        _wins_lower(
            miss_upper(lead + t * std - abs(t) * std_error, scores.std, scores.std_error), y
        )
        for t in _KNOTS
    )
    total = np.zeros(len(y))
    for (left, right), (mass, place) in zip(itertools.pairwise(wins), _cells(), strict=True):
        total += mass * left ** (1 - place) * right**place
    return 1 - total + _ROUNDING


@functools.cache
def _cells() -> list[tuple[float, float]]:
    """Returns each cell's normal mass and its centroid's place from 0 to 1, both rounded down."""
    cells = []
    with precise():
        for left, right in itertools.pairwise(map(arb, _KNOTS)):
            mass = ((right / arb(2).sqrt()).erf() - (left / arb(2).sqrt()).erf()) / 2
            moment = ((-left * left / 2).exp() - (-right * right / 2).exp()) / (2 * arb.pi()).sqrt()
            place = -round_up((left - moment / mass) / (right - left))
            # On a coarse binary grid, 1 - place is exact.
            cells.append((-round_up(-mass), math.floor(place * 2**20) / 2**20))
    return cells

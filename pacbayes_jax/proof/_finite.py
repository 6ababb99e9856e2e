"""Distributions over a finite list of models, on balls.

Stored weights define a distribution once they are divided by their exact sum.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from flint import arb, ctx
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.proof._balls import precise, round_up
from pacbayes_jax.proof._leaves import UNDERFLOW, U
from pacbayes_jax.rows import host_blocks

RANDOM_BITS = 64
"""How many bits each call of `draw_exactly`'s source gives."""


def column_means(losses: NDArray[Any], rows: Indices, *, power: int = 1) -> list[arb]:
    """Encloses each column's mean over `rows` of the loss, or of its square."""
    total, size = np.zeros((2, losses.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        for block in host_blocks(rows, losses.shape[1]):
            values = losses[block].astype(np.float64, copy=False) ** power
            total += values.sum(axis=0)
            size += np.abs(values).sum(axis=0)
    # Twice what a sum of n terms can lose in any order, with room for the cast and the square.
    errors = 2 * (len(rows) + 10) * U * size + UNDERFLOW
    with precise():
        return [arb(t, e) / len(rows) for t, e in zip(total.tolist(), errors.tolist(), strict=True)]


def average_upper(weights: Floats, values: Sequence[arb | float]) -> float:
    with precise():
        return round_up(_sum(w * x for w, x in zip(_shares(weights), values, strict=True)))


def variance_upper(weights: Floats, means: list[arb], squares: list[arb], n: int) -> float:
    """Returns an upper bound on the weighted mean of each model's own sample variance."""
    with precise():
        each = [
            (square - mean * mean) * n / (n - 1)
            for mean, square in zip(means, squares, strict=True)
        ]
    return average_upper(weights, each)


def finite_kl_upper(weights: Floats, prior: Floats) -> float:
    """Bounds KL(weights || prior). The prior must be positive wherever the weights are."""
    with precise():
        return round_up(_sum(w * (w / p).log() for w, p in _support(weights, prior)))


def finite_renyi_upper(weights: Floats, prior: Floats, alpha: float) -> float:
    """Returns an upper bound on D_alpha(weights || prior), for alpha > 1."""
    with precise():
        excess = arb(alpha) - 1
        terms = (w * (excess * (w / p).log()).exp() for w, p in _support(weights, prior))
        return round_up(_sum(terms).log() / excess)


def gibbs_distance_upper(weights: Floats, prior: Floats, risks: list[arb], lam: float) -> float:
    """Bounds the total variation between the weights and the exact Gibbs posterior."""
    with precise():
        masses = [p * (-lam * risk).exp() for p, risk in zip(_shares(prior), risks, strict=True)]
        total = _sum(masses)
        gaps = (abs(w - mass / total) for w, mass in zip(_shares(weights), masses, strict=True))
        distance = _sum(gaps) / 2
        return round_up(distance) if distance < 1 else 1.0


def draw_exactly(
    prior: Floats, costs: Sequence[int], rate: float, random_bits: Callable[[int], int]
) -> int:
    """Draws i with probability exactly proportional to prior[i] exp(-rate costs[i]).

    Floating point would give a rare index the probability 0 on one table and not on its
    neighbour, which no privacy level allows. Here a uniform number gains bits, and the balls gain
    precision, until its cell is certain.
    """
    numerator = 0
    for call in itertools.count():
        numerator = (numerator << RANDOM_BITS) + random_bits(call)
        bits = RANDOM_BITS * (call + 1)
        with ctx.workprec(2 * bits + math.ceil(math.log2(2 + rate * max(costs)))):
            masses = (
                p * (-arb(rate) * c).exp() for p, c in zip(prior.tolist(), costs, strict=True)
            )
            edges = list(itertools.accumulate(masses, initial=arb(0)))
            low, high = (arb(numerator + end) * edges[-1] / 2**bits for end in (0, 1))
            for index, (left, right) in enumerate(itertools.pairwise(edges)):
                if left <= low and high <= right:
                    return index
    raise AssertionError("unreachable")


def _sum(terms: Iterable[arb]) -> arb:
    return sum(terms, arb(0))


def _shares(weights: Floats) -> list[arb]:
    balls = [arb(w) for w in weights.tolist()]
    total = _sum(balls)
    return [ball / total for ball in balls]


def _support(weights: Floats, prior: Floats) -> Iterable[tuple[arb, arb]]:
    return itertools.compress(zip(_shares(weights), _shares(prior), strict=True), weights > 0)

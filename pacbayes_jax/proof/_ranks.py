"""Guarantees that rest on the order of a fixed predictor's scores."""

import bisect
import math

import numpy as np
from flint import arb
from scipy.special import bdtr

from pacbayes_jax._checks import Floats
from pacbayes_jax.proof._balls import binomial_cdf, kl_limit, precise, round_up


def safe_rank(n: int, miss_rate: float, delta: float) -> int:
    """Returns the largest k, or else 0, with P(Binomial(n, miss_rate) < k) <= delta.

    Of n positive rows' scores, the k-th smallest is then a threshold that new positives fall
    below at no more than that rate, but for a chance of delta.
    """
    rank = bisect.bisect(range(n), delta, key=lambda k: bdtr(k, n, miss_rate))
    with precise():
        while rank and not binomial_cdf(rank - 1, n, arb(miss_rate)) <= delta:
            rank -= 1
    return rank


def positives_needed(miss_rate: float, delta: float) -> int:
    """Returns the least n with a safe rank."""
    return math.ceil(math.log(delta) / math.log1p(-max(miss_rate, 1e-30)))


def equal_pairs(positives: Floats, negatives: Floats) -> int:
    """Returns how many pairs of a positive and a negative have the same score."""
    return _pairs(positives, negatives)[1]


def _pairs(positives: Floats, negatives: Floats) -> tuple[int, int]:
    """Returns in how many pairs the positive is the higher, and how many tie."""
    # A search for sorted keys stays in the cache.
    ordered, keys = np.sort(negatives), np.sort(positives)
    below = ordered.searchsorted(keys)
    tied = np.append(ordered, np.nan)[below] == keys
    return int(below.sum()), int(np.sum(ordered.searchsorted(keys[tied], "right") - below[tied]))


def misranking_upper(
    positives: Floats, negatives: Floats, delta: float, ties: int | None = 0
) -> tuple[float, float]:
    """Bounds on the true and the measured 1 - AUC.

    A pair loses 1 unless its positive scores higher. Of those that lose, `ties` are known to tie,
    and lose only one half. The mean loss is an average over matchings, and a matching holds only
    as many independent pairs as the smaller class has rows. Hoeffding's kl bound needs no more
    than a loss in [0, 1]. If `ties` is None, the scores are exact, and equal ones tie.
    """
    pairs, independent = len(positives) * len(negatives), min(len(positives), len(negatives))
    beaten, equal = _pairs(positives, negatives)
    ties = equal if ties is None else ties
    with precise():
        risk = arb(2 * (pairs - beaten) - ties) / (2 * pairs)
        bound = kl_limit(risk, -arb(delta).log() / independent)
        return min(1.0, bound), min(1.0, round_up(risk))

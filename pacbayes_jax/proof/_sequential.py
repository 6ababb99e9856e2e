"""The sequential bound: each block of rows scores a predictor built from the rows before it.

If predictor t has the true risk R_t, and a_t in (0, 1) is also fixed before its block, then the
product over all rows of (1 - a_t loss) / (1 - a_t R_t) is a martingale of mean 1. Markov's and
Jensen's inequalities then bound the mixture that picks predictor t with weight n_t a_t.
"""

from collections.abc import Sequence

import numpy as np
from flint import arb

from pacbayes_jax._checks import Floats
from pacbayes_jax.proof._balls import precise, round_up
from pacbayes_jax.proof._linear import mean_upper


def sequential_upper(
    stakes: Sequence[float], losses: Sequence[Floats], delta: float
) -> tuple[float, float]:
    """Bounds on the mixture's true and empirical risk, from each block's a_t and its losses."""
    if not all(0 < stake < 1 for stake in stakes):
        raise ValueError(f"Every stake must lie strictly between 0 and 1, got {stakes}.")
    n = sum(map(len, losses))
    with precise():
        log_wealth = weight = measured = arb(0)
        for stake, block in zip(map(arb, stakes), losses, strict=True):
            values, counts = np.unique(block, return_counts=True)
            for value, count in zip(values.tolist(), counts.tolist(), strict=True):
                log_wealth += count * (-stake * value).log1p()
            weight += len(block) * stake
            measured += len(block) * stake * mean_upper(block)
        bound = -((log_wealth + arb(delta).log()) / n).expm1() * n / weight
        return min(1.0, round_up(bound)), min(1.0, round_up(measured / weight))

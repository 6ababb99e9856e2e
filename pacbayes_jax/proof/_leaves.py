"""A Gaussian's leaves as exact float64 numbers, and the constants of the error budgets."""

import jax
import numpy as np

from pacbayes_jax._checks import InputError, as_numbers
from pacbayes_jax.gaussians import Blocks, Gaussian

U = 2.0**-53
"""The relative error of one float64 operation."""

EXP_ERROR = 8 * U
"""Assumed of NumPy's exp, relatively; the tests measure it."""

UNDERFLOW = 2.0**-480
"""More than underflow can take from any sum or norm of up to 1e12 terms."""

_LOG_SCALE_LIMIT = 138.0  # keeps every scale between 2^-200 and 2^200


def product_error(terms: int) -> float:
    """Returns twice the most that a dot product can err by, relative to its terms' total size.

    It allows for one `exp` in each term, and for a few more roundings afterwards.
    """
    return 2 * ((terms + 8) * U + EXP_ERROR)


def exact_blocks(name: str, gaussian: Gaussian) -> Blocks:
    """Returns the triangular form in NumPy's float64, which holds any narrower float exactly."""
    widened = jax.tree.map(lambda leaf: as_numbers(name, leaf).astype(np.float64), gaussian)
    blocks = widened._blocks(np)
    for part, values in blocks._asdict().items():
        if values is not None and not np.isfinite(values).all():
            raise InputError(
                f"The {name}'s {part} holds NaN or infinity. If training diverged, "
                "train again with the default optimizer or a smaller rate."
            )
    if np.abs(blocks.log_scale).max() > _LOG_SCALE_LIMIT:
        raise InputError(
            f"The {name} has a standard deviation outside 1e-60 to 1e60. Rescale the weights."
        )
    return blocks

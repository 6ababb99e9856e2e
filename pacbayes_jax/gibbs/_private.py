"""A differentially private draw, through which a prior may depend on the scored rows."""

import dataclasses

import jax
import numpy as np
from jax.typing import ArrayLike

from pacbayes_jax._checks import InputError, is_traced
from pacbayes_jax.gibbs import _inputs
from pacbayes_jax.proof import RANDOM_BITS, draw_exactly
from pacbayes_jax.risks.internal import check_key
from pacbayes_jax.rows import key_from

_LEVELS = 2**30  # losses become whole numbers, whose sums are exact


@dataclasses.dataclass(frozen=True)
class PrivateDraw:
    """One draw of `private_draw`. Pass it as `prior_data` to certify a prior built from `index`.

    Attributes:
        index: The candidate that was drawn.
        epsilon: Changing one row changes the chance of any index by a factor of at most e^epsilon.
        n: How many rows the draw saw.
    """

    index: int
    epsilon: float
    n: int


def private_draw(
    losses: ArrayLike, *, epsilon: float, key: jax.Array, prior: ArrayLike | None = None
) -> PrivateDraw:
    """Returns one candidate, drawn exactly from the Gibbs posterior at lam = epsilon n / 2.

    It is epsilon-differentially private. A prior that depends on the rows only through the draw
    may therefore be certified on those same rows, at a price of about n epsilon^2 / 2 nats
    (Dziugaite and Roy 2018). A Markov chain's draw is only approximate, and has no such guarantee.

    Args:
        losses: Each candidate's loss in [0, 1] on each row, of shape (rows, candidates). The
            candidates must not depend on these rows.
        epsilon: The privacy level, fixed in advance. A few times 1 / sqrt(n) is affordable.
        key: It is hashed with the losses, so one key serves any number of studies. On one table,
            use one key: drawing again, and keeping the better, voids the guarantee.
        prior: Each candidate's weight before the data. By default, uniform.

    >>> private_draw(np.tile([0.9, 0.1, 0.8], (400, 1)), epsilon=0.1, key=jax.random.key(0))
    PrivateDraw(index=1, epsilon=0.1, n=400)
    """
    check_key(key)
    if is_traced(losses, epsilon, key, prior):
        raise InputError("private_draw runs on the host. Call it outside jit, vmap and grad.")
    table = _inputs.unit_losses(losses)
    level, (n, count) = _inputs.positive("epsilon", epsilon), table.shape
    if not 1e-100 <= level <= 1e6:
        raise InputError(f"epsilon must be from 1e-100 to 1e6, got {level}. Try {n**-0.5:.2g}.")
    weights = np.ones(count) if prior is None else _inputs.exact_weights("prior", prior, count)
    costs = (table * np.float64(_LEVELS)).astype(np.int64).sum(axis=0)
    # If every table got the same random bits, the index would be a fixed function of the rows.
    key = key_from(key, table)

    def random_bits(call: int) -> int:
        octets = jax.random.bits(jax.random.fold_in(key, call), (RANDOM_BITS // 8,), np.uint8)
        return int.from_bytes(np.asarray(octets).tobytes())

    index = draw_exactly(weights, costs.tolist(), level / (2 * _LEVELS), random_bits)
    return PrivateDraw(index, level, n)

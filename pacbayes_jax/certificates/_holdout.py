"""A guarantee for any model at all, from rows that it never saw."""

import numpy as np
from jax.typing import ArrayLike

from pacbayes_jax._checks import InputError, as_numbers, check_delta, check_finite
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.certificates._budget import Budget
from pacbayes_jax.certificates._certificate import Certificate
from pacbayes_jax.certificates._issue import issue
from pacbayes_jax.certificates._statement import holdout
from pacbayes_jax.losses import BOUNDED, ZERO_ONE


def certify_holdout(
    losses: ArrayLike, *, delta: float = 0.05, zero_one: bool | None = None
) -> Certificate:
    """Bounds a fixed model's true risk from its losses on held-out rows.

    A zero-one loss gets the exact Clopper-Pearson limit, and any other Hoeffding's kl bound.

    Args:
        losses: One loss in [0, 1] for each row, such as `model.predict(X) != y`.
        delta: The probability that the certificate is false.
        zero_one: Whether the loss can only ever be 0 or 1. By default that is read off `losses`,
            and listed as an assumption.

    >>> print(f"{certify_holdout([1] * 3 + [0] * 97).bound:.4f}")
    0.0757
    """
    delta = check_delta(delta)
    if zero_one is not None and not isinstance(zero_one, bool | np.bool_):
        raise InputError(f"zero_one must be True, False or None, got {zero_one!r}.")
    given = as_numbers("losses", losses)
    if given.ndim != 1 or not given.size:
        raise InputError(f"losses must hold one number for each row, got the shape {given.shape}.")
    check_finite("losses", given)
    outside = np.flatnonzero((given < 0) | (given > 1))
    if outside.size:
        raise InputError(
            f"losses[{outside[0]}] is {given[outside[0]]}, outside [0, 1]. Clip the loss at a "
            "level fixed in advance, and divide by that level."
        )
    fractions = given[(given != 0) & (given != 1)]
    if zero_one and fractions.size:
        raise InputError(f"zero_one=True, but a loss is {fractions[0]}. Pass zero_one=False.")
    guessed = zero_one is None and not fractions.size and given.dtype != bool
    zero_one = not fractions.size if zero_one is None else zero_one
    statement = holdout(given, Budget.of(delta), zero_one=zero_one)
    trusted = [Phrase("model-saw-nothing"), *[Phrase("only-zero-or-one")] * guessed]
    return issue(statement, ZERO_ONE if zero_one else BOUNDED, trusted)

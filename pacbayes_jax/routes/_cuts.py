"""What an audit chooses on its own rows: a threshold, or the rows to refer to a person."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.certificates import Budget, Referral
from pacbayes_jax.predictors import coarse, cut_below
from pacbayes_jax.proof import positives_needed, safe_cut, safe_rank
from pacbayes_jax.routes._limits import upper
from pacbayes_jax.routes._threshold import allowance
from pacbayes_jax.routes._units import Units

Flags = NDArray[np.bool_]

_ERROR_AND_SHARE = (9, 1)  # of a referral's delta; the share's bound hardly depends on its own
_CURVE_POINTS = 40


def for_precision(units: Units, least: float, budget: Budget) -> float:
    """Returns the lowest threshold at which the precision is proved."""
    scores, wrong = units(units.rows.scores), units.y != units.positive
    allowed = float(1 - Fraction(math.nextafter(least, 1)))
    if (cut := _safe_cut(scores, wrong, allowed, budget)) is None:
        count, share = _at_the_top(scores, wrong, allowed, budget)
        raise InputError(
            f"No threshold can be proved to give a precision of {least:g}: of the {count:,} rows "
            f"that score highest, {1 - share:.1%} are positive. Bring more rows or a better "
            "model, or require less."
        )
    return cut


def for_miss_rate(units: Units, budget: Budget) -> tuple[float, int]:
    """Returns the highest threshold at which the miss rate is proved, and its rank."""
    loss = units.sample.target.loss
    scores, allowed = units(units.rows.scores)[units.y == units.positive], allowance(loss, budget)
    if not (rank := safe_rank(len(scores), *allowed)):
        raise InputError(
            f"A miss rate of {loss.limit:g} at delta={budget.total:g} needs at least "
            f"{positives_needed(*allowed):,} independent rows labelled {loss.positive!r:.40}, and "
            f"there are {len(scores):,}. Bring more, or allow a higher miss rate."
        )
    return cut_below(np.partition(scores, rank - 1)[rank - 1]), rank


def referral(
    units: Units, confidence: Floats, errors: Flags, most: float, budget: Budget
) -> Referral:
    """Returns the fewest referrals with which the error rate on the other rows is proved."""
    of_error, of_share = budget.split([Phrase("whole")] * 2, _ERROR_AND_SHARE)
    scores, wrong = units(confidence), units(errors)
    if (cutoff := _safe_cut(scores, wrong, most, of_error)) is None:
        count, share = _at_the_top(scores, wrong, most, of_error)
        raise InputError(
            f"No referrals can be proved to bring the error rate down to {most:g}: on the "
            f"{count:,} rows that the model is surest of, it is {share:.1%}. Bring more rows or "
            "a better model, or allow more errors."
        )
    others, paid = units.paying_for(cutoff, confidence, of_share)
    return Referral(
        cutoff=cutoff,
        error_bound=most,
        share_bound=upper(others(confidence) < cutoff, paid).bound,
        empirical_error=float(wrong[scores >= cutoff].mean()),
        empirical_share=float(np.mean(scores < cutoff)),
        curve=_curve(scores, wrong),
    )


def _safe_cut(scores: Floats, wrong: Flags, allowed: float, budget: Budget) -> float | None:
    # What is proved lies just under the decimal that the user wrote.
    target = math.nextafter(allowed, 0)
    rounded = coarse(scores)
    cut = safe_cut(rounded, rounded[wrong], target, budget.delta) if target else None
    return None if cut is None else cut_below(cut)


def _at_the_top(scores: Floats, wrong: Flags, allowed: float, budget: Budget) -> tuple[int, float]:
    """Returns about the fewest rows that could prove a target, and the share that is wrong."""
    count = min(len(scores), 4 * positives_needed(allowed, budget.delta))
    top = scores >= np.sort(scores)[-count]
    return int(top.sum()), float(wrong[top].mean())


def _curve(scores: Floats, wrong: Flags) -> tuple[Any, ...]:
    ordered, n = np.sort(scores), len(scores)
    cutoffs = np.unique(ordered[np.arange(_CURVE_POINTS) * n // _CURVE_POINTS])
    referred, mistakes = ordered.searchsorted(cutoffs), np.sort(scores[wrong])
    errors = (len(mistakes) - mistakes.searchsorted(cutoffs)) / (n - referred)
    return tuple(zip((referred / n).tolist(), errors.tolist(), strict=True))

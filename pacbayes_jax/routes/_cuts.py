"""What an audit chooses on its own rows: a threshold, or the rows to refer to a person."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.certificates import Budget, Referral
from pacbayes_jax.predictors import cut_at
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
        why = _why_not(scores, wrong, allowed, budget, "score highest")
        raise InputError(
            f"No threshold can be proved to give a precision of {least:g}: {why}. Bring more rows "
            "or a better model, or require less."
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
    return cut_at(np.partition(scores, rank - 1)[rank - 1], scores), rank


def referral(
    units: Units, confidence: Floats, errors: Flags, most: float, budget: Budget
) -> Referral:
    """Returns the fewest referrals with which the error rate on the other rows is proved."""
    of_error, of_share = budget.split([Phrase("whole")] * 2, _ERROR_AND_SHARE)
    scores, wrong = units(confidence), units(errors)
    if (cutoff := _safe_cut(scores, wrong, most, of_error)) is None:
        why = _why_not(scores, wrong, most, of_error, "the model is surest of")
        raise InputError(
            f"No referrals can be proved to bring the error rate down to {most:g}: {why}. Bring "
            "more rows or a better model, or allow more errors."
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
    cut = safe_cut(scores, scores[wrong], target, budget.delta) if target else None
    return None if cut is None else cut_at(cut, scores)


def _why_not(scores: Floats, wrong: Flags, allowed: float, budget: Budget, best: str) -> str:
    """Returns why no cut was proved. `best` says which rows score highest."""
    least, n = 2 * positives_needed(allowed, budget.delta), len(scores)
    if n < least:
        return f"it takes about {least:,} rows with no error among them, and only {n:,} count here"
    top = scores >= np.sort(scores)[-least]
    share = wrong[top].mean()
    near = ", which is too near the limit for so few" * bool(share < allowed)
    return f"of the {top.sum():,} rows that {best}, {share:.1%} would be wrong{near}"


def _curve(scores: Floats, wrong: Flags) -> tuple[Any, ...]:
    ordered, n = np.sort(scores), len(scores)
    cutoffs = np.unique(ordered[np.arange(_CURVE_POINTS) * n // _CURVE_POINTS])
    referred, mistakes = ordered.searchsorted(cutoffs), np.sort(scores[wrong])
    errors = (len(mistakes) - mistakes.searchsorted(cutoffs)) / (n - referred)
    return tuple(zip((referred / n).tolist(), errors.tolist(), strict=True))

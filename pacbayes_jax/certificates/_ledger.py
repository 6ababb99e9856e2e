"""Where delta goes."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

_LISTED = 100  # candidates that get a line each


@dataclass(frozen=True)
class Share:
    """One way in which the certificate could be false, and its probability."""

    purpose: str
    delta: float


def divide(delta: float, parts: int) -> float:
    """An equal share, so far rounded down that the shares never add up to more, even in floats."""
    return delta if parts == 1 else float(Fraction(delta) / parts) * (1 - 2.0**-40)


def ledger(delta: float, theorem: str, parts: Sequence[str], candidates: int) -> tuple[Share, ...]:
    """Lists a theorem's parts, which share one candidate's delta, and then the other candidates."""
    share = divide(delta, candidates)
    subject = f"the theorem {theorem}" + (", for the prior that was kept" if candidates > 1 else "")
    kept = [
        Share(f"{subject}: {part}" if part else subject, divide(share, len(parts)))
        for part in parts
    ]
    if candidates > _LISTED:
        return (*kept, Share(f"{candidates - 1} other candidate priors", share * (candidates - 1)))
    others = (f"other candidate prior {i} of {candidates - 1}" for i in range(1, candidates))
    return (*kept, *(Share(purpose, share) for purpose in others))

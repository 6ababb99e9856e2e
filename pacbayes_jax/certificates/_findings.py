"""The parts of a certificate that answer one of an audit's further questions."""

import dataclasses
import math
from typing import Literal

# With twice the rows that would just decide, a comparison succeeds about four times in five.
_SAFETY = 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class Referral:
    """Which rows go to a person. Its two bounds hold together.

    Attributes:
        cutoff: A row is referred if the model's confidence in it is below this.
        error_bound: The error rate on the other rows is at most this, as was asked.
        share_bound: At most this share of new rows is referred.
        empirical_error: That error rate on the audited rows.
        empirical_share: That share of the audited rows.
        curve: For other cutoffs, the share referred and the error rate on the rest, as measured.
    """

    cutoff: float
    error_bound: float
    share_bound: float
    empirical_error: float
    empirical_share: float
    curve: tuple[tuple[float, float], ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison:
    """This model's risk less another's, on the same rows. Below 0, this model is the better.

    Attributes:
        lower: The difference is at least this, together with `upper`.
        upper: And at most this.
        empirical_difference: The difference on the audited rows; None if some class has no row.
        n: The rows that were scored, or the groups.
    """

    lower: float
    upper: float
    empirical_difference: float | None
    n: int

    @property
    def verdict(self) -> Literal["better", "worse", "not enough rows"]:
        """What the bounds show of this model."""
        return "better" if self.upper < 0 else "worse" if self.lower > 0 else "not enough rows"

    @property
    def rows_needed(self) -> int | None:
        """An estimate of the n that would decide, if the measured difference is the true one.

        It is None if there is a verdict already, or if no difference was measured.
        """
        if self.verdict != "not enough rows" or not (seen := self.empirical_difference):
            return None
        margin = seen - self.lower if seen > 0 else self.upper - seen
        return math.ceil(float(f"{_SAFETY * self.n * min(margin / abs(seen), 1e9) ** 2:.2g}"))

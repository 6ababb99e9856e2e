"""An audit's independent rows, and the quantity that its loss makes of them."""

import dataclasses
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Indices
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.certificates import Budget
from pacbayes_jax.features import Answers
from pacbayes_jax.losses import Costs, MissRate
from pacbayes_jax.proof import group_means_upper
from pacbayes_jax.routes._limits import Losses, Part, pieces
from pacbayes_jax.routes._sample import Sample


@dataclasses.dataclass(frozen=True, eq=False)
class Units:
    """The rows that thinning kept, and of each group one row, drawn at random.

    Attributes:
        picked: Those rows, or None if they are all the rows.
        left_out: The place among them of one whose score became the threshold.
    """

    sample: Sample
    positive: int
    picked: Indices | None
    left_out: int | None = None

    @classmethod
    def of(cls, sample: Sample, positive: int) -> Self:
        order = sample.order
        is_all = not order.grouped and order.whole is None
        return cls(sample, positive, None if is_all else order.one_per_group(0))

    def __call__(self, column: NDArray[Any] | None) -> NDArray[Any]:
        """Returns the units' entries in a column that has one for every row."""
        assert column is not None
        return self._kept(column if self.picked is None else column[self.picked])

    @property
    def rows(self) -> Answers:
        return self.sample.rows

    @property
    def y(self) -> NDArray[Any]:
        return self(self.rows.y)

    def means(self, losses: Losses) -> Losses:
        """Returns each unit's loss, which for a group is the mean over all its rows."""
        order = self.sample.order
        if not order.grouped:
            return self(losses)
        return self._kept(group_means_upper(1.0 * losses[order.span(0)], order.sizes(0)))

    def parts(self, losses: Losses, y: NDArray[Any]) -> list[Part]:
        """Returns the parts of the risk on some units. Each has losses of 0 or 1, if it can."""
        loss, count = self.sample.target.loss, self.sample.class_count
        if self.sample.target.balanced:
            return [Part(Fraction(1, count), piece) for piece in pieces(losses, y, count)]
        if isinstance(loss, Costs):
            # Every error has the lesser cost, and those of one class have the rest too.
            least = Fraction(min(loss.miss, loss.false_alarm)) / loss._largest
            is_dear = (y == self.positive) == (loss.miss > loss.false_alarm)
            both = Part(least, losses > 0), Part(1 - least, (losses > 0) & is_dear)
            return [part for part in both if part.weight]
        return [
            Part(Fraction(1), losses[y == self.positive] if isinstance(loss, MissRate) else losses)
        ]

    def paying_for(self, cut: float, scores: NDArray[Any], budget: Budget) -> tuple[Self, Budget]:
        """Returns the rows and the share with which to test a cut that one unit's score gives.

        The other units are independent of that one. Every unit pays for both the cuts that its
        score could give, as if it were chosen.
        """
        own = self(scores)
        giver, count = int(np.argmin(np.where(own >= cut, own, np.inf))), 2 * len(own) - 1
        share = budget.split([budget.purpose, Phrase("other-cuts", count=count)], [1, count])[0]
        return dataclasses.replace(self, left_out=giver), share

    def _kept(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.left_out is None else np.delete(values, self.left_out)

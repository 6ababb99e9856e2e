"""The only source of delta. Dividing a budget writes the ledger, so the two cannot disagree."""

import dataclasses
from collections.abc import Sequence
from fractions import Fraction
from typing import Self

from pacbayes_jax._checks import InputError, check_fraction
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.proof import grid_share
from pacbayes_jax.rows import Split

_MOST_LISTED = 100  # with more candidates, one line covers all those that were not kept


@dataclasses.dataclass(frozen=True)
class Share:
    """One way in which the certificate could be false, and its probability."""

    purpose: Phrase
    delta: float


@dataclasses.dataclass(frozen=True)
class Budget:
    """The probability of failure that one step of a proof may spend.

    A budget never changes, so a separate statement simply starts from the whole one again.

    Attributes:
        delta: What this step may spend.
        total: The certificate's delta.
        ledger: How the total has been divided on the way here.
        line: The ledger's line that covers this step.
        tie: The kept split's number over the count of splits, or 1. The splits are all made alike,
            so over the K of them this acts as a uniform draw that is independent of the rows.
    """

    delta: float
    total: float
    ledger: tuple[Share, ...]
    line: int
    tie: Fraction

    @classmethod
    def of(cls, delta: float) -> Self:
        return cls(delta, delta, (Share(Phrase("whole"), delta),), 0, Fraction(1))

    @property
    def purpose(self) -> Phrase:
        return self.ledger[self.line].purpose

    @property
    def markov_delta(self) -> float:
        """What Markov's inequality may spend, since P(E >= uniform / delta) <= delta x mean(E)."""
        return _part(self.delta, 1 / self.tie)

    def split(self, purposes: Sequence[Phrase], weights: Sequence[int] = ()) -> list[Self]:
        """Returns a budget for each purpose, in proportion to the weights, or else evenly."""
        weights = weights or [1] * len(purposes)
        whole = sum(weights)
        deltas = [_part(self.delta, Fraction(weight, whole)) for weight in weights]
        return self._divided(purposes, deltas)

    def parts(self, parts: Sequence[Phrase]) -> list[Self]:
        """Returns an even share for each part of this step."""
        return self.split([Phrase("part", of=self.purpose, part=part) for part in parts])

    def by_class(self, count: int) -> list[Self]:
        return self.parts([Phrase("class", number=k + 1, count=count) for k in range(count)])

    def for_theorem(self, name: str, candidates: int = 1) -> Self:
        """Returns the share of the prior that was kept. Every other candidate pays as much."""
        purpose, others = Phrase("theorem", name=name), candidates - 1
        if not others:
            return self.split([purpose])[0]
        kept = Phrase("kept-prior", of=purpose)
        if candidates > _MOST_LISTED:
            return self.split([kept, Phrase("other-priors", count=others)], [1, others])[0]
        tried = (Phrase("other-prior", number=i + 1, count=others) for i in range(others))
        return self.split([kept, *tried])[0]

    def for_split(self, split: Split) -> Self:
        """Returns the share of the split that was kept. Every other pays as much, fitted or not."""
        number, others = split.number, split.count - 1
        if not others:
            return self
        purposes = [self.purpose, Phrase("other-splits", count=others, kept=number)]
        kept = self.split(purposes, [1, others])[0]
        return dataclasses.replace(kept, tie=Fraction(number, split.count))

    def for_draws(
        self, n: int, passes: int, delta_mc: float | None = None, candidates: int = 1
    ) -> list[Self]:
        """Returns what is left for the theorem, and the share of all the Monte-Carlo draws."""
        spent = self.delta / 10 if delta_mc is None else check_fraction("delta_mc", delta_mc, 0.005)
        if spent >= self.delta:
            raise InputError(
                f"delta_mc={spent} is a part of delta={self.delta}, and must be smaller. Leave it "
                "out."
            )
        left = _part(self.delta, 1 - Fraction(spent) / Fraction(self.delta))
        purpose = Phrase("monte-carlo", draws=n * passes, passes=passes)
        if candidates > 1:
            purpose = Phrase("shared-by-candidates", of=purpose, count=candidates)
        return self._divided([self.purpose, purpose], [left, spent])

    def shared_by(self, count: int) -> Self:
        """Returns the share of one of so many steps, where a single line covers them all."""
        return dataclasses.replace(self, delta=_part(self.delta, Fraction(1, count)))

    def on_grid(self, indices: Sequence[int]) -> Self:
        """Returns the share of the prior at these places, where one line covers an endless grid."""
        return dataclasses.replace(self, delta=grid_share(self.delta, indices))

    def _divided(self, purposes: Sequence[Phrase], deltas: Sequence[float]) -> list[Self]:
        shares = [Share(*share) for share in zip(purposes, deltas, strict=True)]
        ledger = (*self.ledger[: self.line], *shares, *self.ledger[self.line + 1 :])
        return [
            dataclasses.replace(self, delta=delta, ledger=ledger, line=line)
            for line, delta in enumerate(deltas, self.line)
        ]


def _part(delta: float, share: Fraction) -> float:
    """Rounds so far down that the parts never add up to more than delta, even in floats."""
    return delta if share == 1 else float(Fraction(delta) * share) * (1 - 2.0**-40)

"""From statements, each beside its truth, to the rows of the table and the verdict."""

import collections
import dataclasses
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

DELTA = 0.05
LEVEL = 0.01  # the most chance that a sound library fails each of the two tests in `faults`
ROUNDING = 1e-6  # `risk` rounds up, so it never quite equals the loss of a fixed `predict`

HEADER = (
    "| kind | statement | data sets | δ | false | 95% interval | sorted | gap | halved | needed |\n"
    "|---|---|--:|--:|--:|--:|--:|--:|--:|--:|"
)


class Statement(NamedTuple):
    """A promise that truth <= bound. Lists are promises that hold together."""

    bound: ArrayLike
    truth: ArrayLike
    measured: ArrayLike = math.nan  # where the certificate does not give it
    delta: float = DELTA
    theorem: str | None = None
    drawn: float | None = None  # the loss of a real call of `predict`, whose mean must be `truth`


def main_statement(certificate, truth, drawn=None):
    """`certificate.bound`, as a share of the largest loss."""
    unit = certificate.max_loss if math.isfinite(certificate.max_loss) else 1
    return Statement(
        certificate.bound / unit,
        truth / unit,
        certificate.empirical_risk / unit,
        certificate.delta,
        certificate.theorem,
        None if drawn is None else drawn / unit,
    )


@dataclasses.dataclass(frozen=True)
class Row:
    kind: str
    statement: str
    runs: int
    delta: float
    false: int
    interval: tuple[float, float]
    gap: float
    false_if_halved: int
    needed: float  # the least share of the margin that keeps the rate within delta
    theorems: dict[str, int]
    predict_excess: tuple[float, float] | None  # the mean of drawn - truth, and its standard error
    if_sorted: "Row | None" = None  # the same, on sorted files

    @classmethod
    def of(cls, kind, name, statements):
        runs, delta = len(statements), statements[0].delta
        bound, truth, measured = (
            np.array([getattr(one, field) for one in statements], float).reshape(runs, -1)
            for field in ("bound", "truth", "measured")
        )
        if not np.isfinite([bound, truth]).all():
            raise ValueError(f"{kind}, {name}: a bound or a truth is not finite.")
        gap = bound - truth
        # A held-out measurement averages to the truth, so the mean gap is then the mean margin.
        margin = np.where(np.isnan(measured), gap.mean(axis=0), bound - measured)
        used = 1 - gap / np.maximum(margin, 1e-12)
        false = int(np.any(gap < 0, axis=1).sum())
        excess = [one.drawn - one.truth for one in statements if one.drawn is not None]
        return cls(
            kind=kind,
            statement=name,
            runs=runs,
            delta=delta,
            false=false,
            interval=tuple(stats.binomtest(false, runs).proportion_ci(method="exact")),
            gap=gap.mean(),
            false_if_halved=int(np.any(gap < margin / 2, axis=1).sum()),
            needed=max(0.0, np.quantile(used.max(axis=1), 1 - delta, method="inverted_cdf")),
            theorems=dict(collections.Counter(one.theorem for one in statements if one.theorem)),
            predict_excess=(np.mean(excess), stats.sem(excess)) if excess else None,
        )

    def __str__(self):
        low, high = self.interval
        twin = self.if_sorted
        return (
            f"| `{self.kind}` | {self.statement} | {self.runs} | {self.delta:.0%} "
            f"| {self.false / self.runs:.1%} | {100 * low:.1f} to {high:.1%} "
            f"| {f'{twin.false / twin.runs:.1%}' if twin else ''} | {self.gap:.3f} "
            f"| {self.false_if_halved / self.runs:.1%} | {self.needed:.0%} |"
        )


def faults(rows):
    """One-sided tests, with Bonferroni's correction for the number of rates."""
    named = {f"{row.kind}, {row.statement}": row for row in rows}
    named |= {f"{name}, sorted": row.if_sorted for name, row in named.items() if row.if_sorted}
    level = LEVEL / len(named)
    for name, row in named.items():
        if stats.binom.sf(row.false - 1, row.runs, row.delta) < level:
            yield f"{name}: {row.false} of {row.runs} are false, too many for delta={row.delta}."
        if row.predict_excess:
            excess, error = row.predict_excess
            if excess - ROUNDING > stats.t.isf(level, row.runs - 1) * error:
                yield f"{name}: predict's loss is {excess:.4f} ± {error:.4f} above the true risk."

"""Keeps the best of several random splits of the rows.

Their count is fixed from the table's size, and every one of them is paid for. So the search may
look at any row, and fit only the splits that promise most. It hands a builder nothing but a split.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from pacbayes_jax._checks import InputError
from pacbayes_jax.certificates import Statement
from pacbayes_jax.fitting._context import Builder, Built, FitContext, by_size
from pacbayes_jax.fitting._threads import parallel_map
from pacbayes_jax.models import Options
from pacbayes_jax.predictors import LearnerError
from pacbayes_jax.rows import split_units

_MOST_PLACES = 10**8  # splits x units
MOST_UNITS = 10_000  # beyond, the gain is a percent or two, and each fit is slow
_MOST_SPLITS = 10_000
_PRIOR_WEIGHT = 0.3  # of the mean loss, in the forecast of one unit's loss


class Trial(NamedTuple):
    context: FitContext
    built: Built
    statement: Statement

    @property
    def bound(self) -> tuple[float, int]:
        """In the target's units, since each split chooses its own clip; then the split's number."""
        largest = float(self.context.target.loss._largest)
        return self.statement.risk.bound * largest, self.context.split.number


class Search(NamedTuple):
    context: FitContext
    built: Built
    note: str
    cautions: list[str]


def split_count(options: Options, builder: Builder, size: int) -> int:
    """Returns how many splits there are to choose from."""
    if options.splits is None:
        return builder.splits if size <= MOST_UNITS else 1
    if options.splits > (most := max(1, min(_MOST_SPLITS, _MOST_PLACES // size))):
        raise InputError(
            f"splits={options.splits} is past the limit of {most:,} for {size:,} rows. Leave it at "
            '"auto": more splits cost more of delta.'
        )
    return options.splits


def best_split(first: FitContext, builder: Builder) -> Search:
    """Returns the split with the least bound among those that were fitted."""
    count = first.split.count
    if count == 1:
        return Search(first, builder.build(first), "", [])
    most = min(count, round(by_size(len(first.order), *builder.fits)))
    screen, failures = _Screen(first), list[LearnerError]()
    best: Trial | None = None
    quiet = dataclasses.replace(first, progress=False)

    def tried(number: int) -> Trial | LearnerError:
        context = quiet.on_split(number)
        try:
            built = builder.build(context)
        except LearnerError as failure:
            return failure
        return Trial(context, built, built.route.prove_risk(context.sample, context.budget))

    numbers = list(range(1, min(most, builder.at_once) + 1))
    with first.bar("Trying splits", "splits", total=most) as bar:
        while numbers:
            for trial in parallel_map(tried, numbers):
                if isinstance(trial, LearnerError):
                    failures.append(trial)
                else:
                    screen.observe(trial)
                    best = trial if best is None or trial.bound < best.bound else best
            if best is None:
                raise failures[0]
            screen.fitted += numbers
            bar.update(len(numbers))
            numbers = screen.promising(best)[: min(builder.at_once, most - len(screen.fitted))]
    assert best is not None
    note = (
        f"Of {count} random splits, number {best.context.split.number} had the least bound of the "
        f"{len(screen.fitted)} fitted. So what was measured on it flatters it, and every bound "
        "pays for the choice. "
    )
    cautions = [f"{len(failures)} of the splits were passed over. {one}" for one in failures[:1]]
    return Search(best.context, best.built, note, cautions)


class _Screen:
    """Forecasts each split's bound, from what each unit lost wherever it was held out so far."""

    def __init__(self, first: FitContext) -> None:
        size, seed = len(first.order), first.seed
        self.fitted: list[int] = []
        self._seed, self._count, self._start = seed, first.split.count, first.unscored
        self._totals, self._times = np.zeros((2, size))
        self._weights = np.ones(size)
        if first.target.balanced:
            y = first.sample.y[first.order.one_per_group(0)]
            self._weights = size / (first.sample.class_count * np.bincount(y)[y])
        self._scored = np.zeros((self._count, size), bool)
        for number, is_scored in enumerate(self._scored, 1):
            is_scored[split_units(size, seed, number)[self._start :]] = True

    def observe(self, trial: Trial) -> None:
        units = split_units(len(self._times), self._seed, trial.context.split.number)
        for start, losses in ((0, trial.built.left_out), (self._start, trial.built.scored)):
            if losses is not None:
                self._totals[units[start : start + len(losses)]] += losses
                self._times[units[start : start + len(losses)]] += 1

    def promising(self, best: Trial) -> list[int]:
        """Returns the numbers that are left, best first, by the logarithm of their p-values."""
        usual = self._totals.sum() / self._times.sum()
        losses = (self._totals + _PRIOR_WEIGHT * usual) / (self._times + _PRIOR_WEIGHT)
        statement, numbers = best.statement, np.arange(1, self._count + 1)
        bound, measured = statement.risk.bound, statement.risk.measured or 0.0
        if "stakes" in statement.parameters:
            costs, floor = -np.log1p(-np.mean(statement.parameters["stakes"]) * losses), 0.0
        else:
            # One error fewer divides the binomial chance by about this ratio. All the lower counts
            # together weigh as much as `floor` more in the split's number.
            rate = max(measured, 0.5 / statement.n)
            ratio = max(1.01, bound * (1 - rate) / (rate * max(1 - bound, 1e-3)))
            costs, floor = math.log(ratio) * losses, bool(measured) * self._count / (ratio - 1)
        nats = np.einsum("ji,i->j", self._scored, self._weights * costs)
        ranked = numbers[np.argsort(nats + np.log(numbers + floor), stable=True)].tolist()
        # With no error at all, only a lower number can do better.
        last = self._count if measured > 1e-9 else best.context.split.number
        return [number for number in ranked if number <= last and number not in self.fitted]

"""What every route is given, and what it proves. Risks and bounds run from 0 to 1."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices
from pacbayes_jax.certificates._ledger import Share
from pacbayes_jax.models._file import VERSION, Record
from pacbayes_jax.models._stage import Stage
from pacbayes_jax.models._targets import Classes, Target
from pacbayes_jax.models.routes._marks import Marks
from pacbayes_jax.proof._leaves import U
from pacbayes_jax.proof._linear import mean_upper
from pacbayes_jax.rows._order import Order
from pacbayes_jax.tables._table import Table


@dataclasses.dataclass(frozen=True, eq=False)
class Sample:
    """The rows' encoded targets, their order, and the delta of each statement."""

    target: Target
    y: NDArray[Any]
    order: Order
    delta: float
    format: int = VERSION  # of the model, whose rules the proof follows
    _marks: dict[Stage, Marks] = dataclasses.field(default_factory=dict, init=False)

    def marks(self, stage: Stage, table: Table) -> Marks:
        if stage not in self._marks:
            self._marks[stage] = Marks(stage, table, self.target.loss, self.y)
        return self._marks[stage]

    @property
    def class_count(self) -> int:
        return len(self.target.labels) if isinstance(self.target, Classes) else 0

    @property
    def halves_ties(self) -> bool:
        """Whether a tie counts one half in the AUC. In format 1 it counted as an error."""
        return self.format > 1

    def by_class(self, start: int) -> list[Indices]:
        """Independent rows from `start` on, class by class.

        Given all the labels, each is an independent sample of its class, and of a fixed size.
        """
        rows = self.order.ones(start)
        counts = np.bincount(self.y[rows], minlength=self.class_count)
        return np.split(rows[np.argsort(self.y[rows], kind="stable")], np.cumsum(counts)[:-1])


class Estimate(NamedTuple):
    bound: float
    measured: float | None  # None with no rows


NOTHING_KNOWN = Estimate(1.0, None)


class Proved(NamedTuple):
    risk: Estimate
    theorem: str
    parameters: dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Claim:
    """The main statement, and then the separate ones."""

    predictor: Literal["gibbs", "deterministic"]
    theorem: str
    parameters: Mapping[str, Any]
    ledger: tuple[Share, ...]
    n: int
    kl: float = 0.0
    risk: Estimate
    false_alarms: Estimate | None = None
    mean_bound: float | None
    mean_separate: bool = False
    holdout_bound: float | None
    classes: Sequence[Estimate] = ()
    misranking: Estimate | None = None  # 1 - AUC


class Route(abc.ABC):
    NAME: ClassVar[str]

    @property
    def mixture(self) -> tuple[Sequence[Stage], Floats]:
        """The stages behind `predict`, and the chance that each answers."""
        return (self.steady,), np.ones(1)

    @property
    @abc.abstractmethod
    def steady(self) -> Stage:
        """The fixed predictor behind `predict_mean` and `decision_function`."""

    def decide(self, target: Target, scores: Floats) -> NDArray[Any]:
        return target.decide(scores)

    def rank(self, scores: Floats) -> Floats:
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @abc.abstractmethod
    def prove(self, table: Table, sample: Sample) -> Claim: ...

    @abc.abstractmethod
    def record(self) -> Record:
        """The parts of a model file. All but "posterior" were settled before their rows."""

    @classmethod
    @abc.abstractmethod
    def from_record(cls, record: Record) -> Self: ...


def unit_means(losses: Floats, sizes: Indices | None) -> Floats:
    """At least each group's mean loss."""
    if sizes is None:
        return losses
    totals = np.add.reduceat(losses, np.cumsum(sizes) - sizes)
    return np.minimum(1, totals / sizes * (1 + 2 * (sizes + 2) * U))


def average(estimates: Sequence[Estimate]) -> Estimate:
    """The balanced risk, from statements that hold together. An empty class counts as wrong."""
    measured = [1.0 if one.measured is None else one.measured for one in estimates]
    return Estimate(*(mean_upper(np.array(x)) for x in ([e.bound for e in estimates], measured)))


def require(condition: Any, what: str) -> None:
    """Guards a proof against constants that only an edited file could hold."""
    if not condition:
        raise ValueError(f"{what} is out of range")

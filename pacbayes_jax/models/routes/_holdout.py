"""One fixed predictor, tested on the rows that it did not learn from."""

import dataclasses
from typing import Self

from pacbayes_jax.models._file import Record
from pacbayes_jax.models._stage import Stage
from pacbayes_jax.models.routes._fixed import fixed_losses, holdout_claim, stage_ranking
from pacbayes_jax.models.routes._route import Claim, Route, Sample, require
from pacbayes_jax.tables._table import Table


@dataclasses.dataclass(frozen=True, eq=False)
class Holdout(Route):
    NAME = "hold-out"

    stage: Stage
    unscored: int
    stake: float

    @property
    def steady(self) -> Stage:
        return self.stage

    def prove(self, table: Table, sample: Sample) -> Claim:
        require(0 <= self.unscored < len(sample.order), "the split")
        losses = fixed_losses(self.stage, table, sample, self.unscored)
        misranking = stage_ranking(self.stage, table, sample, self.unscored)
        return holdout_claim(sample, losses, self.unscored, self.stake, misranking)

    def record(self) -> Record:
        constants = {"unscored": self.unscored, "stake": self.stake}
        return {"predictor": self.stage.record(), "constants": constants}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(Stage.from_record(record["predictor"]), **record["constants"])

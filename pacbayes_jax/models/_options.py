"""What the user asked of `fit`. With the rows, it determines the model."""

import dataclasses
from collections.abc import Iterator
from typing import Self

from pacbayes_jax.certificates._certificate import (
    HASHED_SEED,
    INDEPENDENT_GROUPS,
    INDEPENDENT_ROWS,
    ONE_RUN,
)
from pacbayes_jax.losses import Loss
from pacbayes_jax.models._file import Record
from pacbayes_jax.models._records import labels_record
from pacbayes_jax.models._targets import Classes, Target
from pacbayes_jax.tables._schema import Schema
from pacbayes_jax.tables._table import Layout

FUNCTION, TRANSFORMER = "function", "transformer"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    delta: float
    seed: int
    prior: str
    posterior: str
    features: str  # a name, FUNCTION or TRANSFORMER
    predictor: str
    loss: Loss | None  # None for "auto"
    schema: Schema
    target_name: str | None  # of the columns, where they had names
    groups_name: str | None
    format: int = 1  # of files when the model was fitted. Its proof follows that format's rules

    @property
    def guesses_task(self) -> bool:
        return self.loss is None and self.schema.classes is self.schema.target_range is None

    def assumptions(self, layout: Layout, target: Target, *, grouped: bool) -> Iterator[str]:
        yield INDEPENDENT_GROUPS if grouped else INDEPENDENT_ROWS
        yield (
            "Nothing was scaled, selected or filtered by looking at these rows before they came "
            "here."
        )
        declared = self.schema.categorical
        typed = declared is not None and set(map(str, declared)) >= set(layout.categorical)
        read_off = [
            *["which columns are numbers"] * (not typed),
            *["the kind of task"] * self.guesses_task,
            *["the list of classes"] * (isinstance(target, Classes) and not self.schema.classes),
        ]
        if read_off:
            yield f"Read off the data, but taken as known in advance: {', '.join(read_off)}."
        if self.features == FUNCTION:
            yield "The caller's feature map treats each row by itself, and never saw these rows."
        if self.features == TRANSFORMER:
            yield (
                "The caller's transformer treats each row by itself, and knows only the unscored "
                "rows that it was fitted on here."
            )
        if self.format > 1:
            yield HASHED_SEED
        yield ONE_RUN

    def record(self) -> Record:
        labels_record(self.schema.classes or ())
        return dataclasses.asdict(self)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        loss = record["loss"] and Loss(**record["loss"])
        fields: Record = record | {"loss": loss, "schema": Schema(**record["schema"])}
        return cls(**fields)

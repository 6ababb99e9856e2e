"""What the user asked for. With the rows, it determines the model."""

import dataclasses

from pacbayes_jax.losses import Loss
from pacbayes_jax.models.container import VERSION
from pacbayes_jax.tables import Schema

FUNCTION, TRANSFORMER, LEARNER = "function", "transformer", "learner"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Training:
    """The arguments of `networks.fit` that shape training, and the device that it ran on."""

    prior_fraction: float | None
    prior_epochs: int | None
    augmented: bool
    stages: int | None
    prior_std: float | None
    epochs: int | None
    backend: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    delta: float
    seed: int
    loss: Loss | None  # None for "auto"
    schema: Schema
    prior: str = "auto"
    posterior: str = "auto"
    features: str = "auto"  # a name, FUNCTION, TRANSFORMER or LEARNER
    predictor: str = "auto"
    splits: int | None = 1  # None for "auto"
    target_name: str | None = None  # of the columns, where they had names
    groups_name: str | None = None
    weights_name: str | None = None
    max_weight: float | None = None  # None if the rows have no weights
    training: Training | None = None  # None unless it is a network of format 2 or later
    format: int = VERSION  # of files when the model was fitted, which says how its rows are read

    @property
    def guesses_task(self) -> bool:
        return self.loss is None and self.schema.classes is self.schema.target_range is None

    @property
    def hashes_seeds(self) -> bool:
        """Whether seeds and keys are hashed with the data. Format 1 used them as they came."""
        return self.format > 1

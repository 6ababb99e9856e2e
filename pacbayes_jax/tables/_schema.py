"""What a user may declare about a table, in place of letting `fit` read it off the rows."""

import dataclasses
from collections.abc import Sequence
from typing import Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schema:
    """Facts about a table that are known before its rows are seen.

    Attributes:
        classes: Every label that the target can take. It makes the task classification.
        categorical: The columns to treat as categories, besides those of text: names in a frame,
            positions from 0 in an array.
        target_range: The least and the greatest value of the target. It makes the task
            regression, and its width is the default clip.
    """

    classes: Sequence[Any] | None = None
    categorical: Sequence[str | int] | None = None
    target_range: tuple[float, float] | None = None

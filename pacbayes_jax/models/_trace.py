"""How fitting went, for a report's plot. It is no part of any proof."""

import dataclasses
from collections.abc import Mapping, Sequence

BOUND, LOSS = "the bound, estimated", "the measured loss"  # the curves of a posterior's training


@dataclasses.dataclass(frozen=True)
class Trace:
    """Curves over a common x, in the certificate's units."""

    title: str
    x_label: str
    x: Sequence[float]
    curves: Mapping[str, Sequence[float]]

"""The arguments that every certificate for a caller's own posterior takes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from pacbayes_jax._checks import Indices, InputError
from pacbayes_jax._phrases import Phrase
from pacbayes_jax.bounds.internal import Theorem
from pacbayes_jax.certificates._budget import Budget
from pacbayes_jax.certificates._statement import Statement, pac_bayes
from pacbayes_jax.rows import other_rows

_PRIOR_DATA = {"none": "prior-saw-nothing", "disjoint": "prior-saw-other-rows"}


@dataclasses.dataclass(frozen=True)
class Terms:
    """What is settled before anything is measured.

    Attributes:
        theorem: The theorem.
        parameters: Its parameters, checked.
        rows: The rows that are scored.
        separation: The assumption that the prior did not see them.
        candidates: How many priors this one was picked from.
    """

    theorem: Theorem
    parameters: Mapping[str, Any]
    rows: Indices
    separation: Phrase
    candidates: int

    @property
    def order(self) -> float | None:
        """The order of the Renyi divergence that must be measured, if the theorem needs one."""
        return None if self.theorem.order is None else self.parameters[self.theorem.order]

    def prove(self, budget: Budget, n: int, **measured: float) -> Statement:
        """Applies the theorem, paying for every candidate, and lists what that takes on trust."""
        kept = budget.for_theorem(self.theorem.name, self.candidates)
        statement = pac_bayes(self.theorem, self.parameters, kept, n=n, **measured)
        trusted = (self.separation, *self.theorem.assumptions(self.parameters))
        return dataclasses.replace(statement, assumptions=trusted)


def scored_rows(prior_data: Any, n: int) -> tuple[Indices, Phrase]:
    """Returns the rows that count in n, and the assumption that lets them."""
    if isinstance(prior_data, str) or prior_data is None:
        if prior_data not in _PRIOR_DATA:
            raise InputError(
                f'prior_data must be "none", "disjoint" or the indices in X of the rows that '
                f"built the prior; got {prior_data!r}."
            )
        return np.arange(n), Phrase(_PRIOR_DATA[prior_data])
    if hasattr(prior_data, "get_indexer"):
        raise InputError(
            "prior_data is a pandas Index, whose labels differ from the rows' positions once a "
            "frame is shuffled or filtered. Pass frame.index.get_indexer(labels)."
        )
    rows = other_rows("prior_data", prior_data, n)
    if not len(rows):
        raise InputError(
            f"prior_data holds all {n} rows, which leaves none to score. Keep some back from the "
            "prior with pb.split_rows."
        )
    return rows, Phrase("prior-saw-own-rows", rows=n - len(rows))

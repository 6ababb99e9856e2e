"""Labels that are written in two types: joined tables may hold one class as both 1 and "1"."""

import numbers
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from pacbayes_jax._checks import Indices
from pacbayes_jax.tables._cells import without_point_zero


def distinct_labels(labels: Collection[Any]) -> list[Any]:
    """The labels in their order, without any text that spells one of the numbers among them.

    If 7 and "7" are the only labels, they can only be meant as two.
    """
    taken = {word for label in labels if not isinstance(label, str) for word in _spellings(label)}
    kept = [x for x in labels if not isinstance(x, str) or taken.isdisjoint(_spellings(x))]
    return kept if len(kept) > 1 else list(labels)


def label_codes(given: Iterable[Any], labels: Sequence[Any], *, merged: bool) -> Indices:
    """The position of each among the labels, or -1. If `merged`, "1" and 1 match each other."""
    given, codes = list(given), {label: code for code, label in enumerate(labels)}
    strangers = set(given) - codes.keys()
    if merged and strangers:
        spelt = {(isinstance(x, str), word): codes[x] for x in labels for word in _spellings(x)}
        for label in strangers:
            twins = ((not isinstance(label, str), word) for word in _spellings(label))
            codes[label] = next((spelt[twin] for twin in twins if twin in spelt), -1)
    elif any(type(label) is float for label in labels):
        # Format 1 rounded a list's integers to floats, if some were above 2**63.
        huge = (label for label in strangers if type(label) is int and 2**53 < label < 2**64)
        codes |= {label: codes.get(float(label), -1) for label in huge}
    return np.array([codes.get(label, -1) for label in given], np.intp)


def _spellings(label: Any) -> list[str]:
    if isinstance(label, bool | np.bool_):
        return [str(label), str(int(label))]
    if isinstance(label, str | numbers.Real):
        return [without_point_zero(str(label).strip())]
    return []

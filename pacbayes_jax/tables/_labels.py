"""The cells of a target or of groups: which stand for one class, one amount or one id."""

import collections
import numbers
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, Indices, InputError
from pacbayes_jax.tables._cells import Categories, distinct_cells, without_point_zero
from pacbayes_jax.tables._parser import Parser
from pacbayes_jax.tables._reading import Reading
from pacbayes_jax.tables._words import BOOLEANS, as_numerals, fold, respell, tally, tidy, word_of


def class_labels(y: NDArray[Any], declared: Sequence[Any] | None, *, merged: bool) -> list[Any]:
    """Returns the classes of a target, sorted so that the order of its rows plays no part.

    Spellings of one word are one class, under the commonest, unless the classes were declared or
    no other class would be left. Text that spells numbers is sorted as they are, so that its type
    does not change the split. Format 1 did neither, and is not `merged`.
    """
    given = declared
    if given is None:
        given = (y if y.dtype.kind in "OUT" else np.unique(y)).tolist()
        if merged and not isinstance(y, Categories):
            given = _one_spelling_each(collections.Counter(given))
    labels = distinct_labels(set(given)) if merged else list(set(given))
    if not (merged and all(isinstance(label, str) for label in labels)):
        try:
            return sorted(labels)
        except TypeError:
            return sorted(labels, key=repr)
    labels.sort(key=lambda label: (tidy(label), label))
    values = as_numerals(BOOLEANS.get(label.strip().lower(), label) for label in labels)
    if len(values) == len(labels):
        return [labels[i] for i in np.argsort(values, kind="stable")]
    spelt = spelt_amounts(np.array(labels, object))
    return labels if spelt is None else [labels[i] for i in np.argsort(spelt[0], kind="stable")]


def _one_spelling_each(counts: collections.Counter[Any]) -> list[Any]:
    """Returns each label's commonest spelling. Padding plays no part, as a file's is gone."""
    text = sorted((x for x in counts if isinstance(x, str)), key=lambda x: (counts[x], x))
    as_given = {tidy(label): label for label in text}
    spellings = respell(tally([*map(tidy, text)], [counts[x] for x in text]), (), word_of)
    kept = {*(as_given[word] for word in spellings.values()), *counts.keys() - text}
    return list(kept if len(kept) > 1 else counts)


def distinct_labels(labels: Collection[Any]) -> list[Any]:
    """Returns the labels in their order, without any text that spells one of their numbers.

    Joined tables may hold one class as both 1 and "1". But if 7 and "7" are the only labels,
    they can only be meant as two.
    """
    taken = {word for label in labels if not isinstance(label, str) for word in _spellings(label)}
    kept = [x for x in labels if not isinstance(x, str) or taken.isdisjoint(_spellings(x))]
    return kept if len(kept) > 1 else list(labels)


def label_codes(
    given: Iterable[Any], labels: Sequence[Any], *, merged: bool, folded: bool
) -> Indices:
    """Returns the position of each among the labels, or -1.

    If `merged`, "1" and 1 match each other. If also `folded`, so do "Yes" and "yes".
    """
    given, codes = list(given), {label: code for code, label in enumerate(labels)}
    strangers = set(given) - codes.keys()
    if merged and strangers:
        spelt = {(isinstance(x, str), word): codes[x] for x in labels for word in _spellings(x)}
        words = {word_of(x): codes[x] for x in labels if folded and isinstance(x, str)}
        for label in strangers:
            twins = ((not isinstance(label, str), word) for word in _spellings(label))
            alike = words.get(word_of(label), -1) if isinstance(label, str) else -1
            codes[label] = next((spelt[twin] for twin in twins if twin in spelt), alike)
    elif any(type(label) is float for label in labels):
        # Format 1 rounded a list's integers to floats, if some were above 2**63.
        huge = (label for label in strangers if type(label) is int and 2**53 < label < 2**64)
        codes |= {label: codes.get(float(label), -1) for label in huge}
    return np.array([codes.get(label, -1) for label in given], np.intp)


def group_codes(ids: NDArray[Any], *, merged: bool) -> Indices:
    """Returns each row's group, numbered from 0 as they first appear.

    A group that is split counts twice, so 7, 7.0 and "7" are one id. If `merged`, so are all the
    spellings of a word, even p1 and P1, which as categories stay apart.
    """
    cells, places = distinct_cells(ids)
    words = (without_point_zero(cell.strip()) for cell in cells)
    codes: dict[str, int] = {}
    return np.array([codes.setdefault(fold(w) if merged else w, len(codes)) for w in words])[places]


def spelt_amounts(y: NDArray[Any]) -> tuple[Floats, str] | None:
    """Returns a target's text as numbers, with their decimal mark; or None if it is not numbers."""
    parser = Parser(column=lambda _: y)
    try:
        values = parser.detect("y", is_target=True)
    except InputError:
        return None
    if values is None or not np.isfinite(values).all():
        return None
    return values, parser.decimals.get("y", ".")


def parsed_amounts(y: NDArray[Any], decimal: str) -> Floats:
    """Returns a later target as numbers, by the decimal mark that the fitted one had."""
    return Parser(column=lambda _: y, fitted=Reading({"y": decimal})).numbers("y")


def _spellings(label: Any) -> list[str]:
    if isinstance(label, bool | np.bool_):
        return [str(label), str(int(label))]
    if isinstance(label, str | numbers.Real):
        return [without_point_zero(str(label).strip())]
    return []

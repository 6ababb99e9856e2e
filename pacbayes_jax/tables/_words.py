"""Text cells: which are missing, and which are one word spelt in two ways."""

import collections
import contextlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

from pacbayes_jax.tables._cells import without_point_zero

NEVER_A_WORD = frozenset(
    {"", "?", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
NEVER_A_NUMBER = NEVER_A_WORD | {"na", "none", "nil", "missing", "-nan", ".", "-", "--", "\u2013"}


def tidy(cell: str) -> str:
    """The same to the eye: composed accents, and single plain spaces."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def fold(cell: str) -> str:
    """What two spellings of one word share."""
    word = without_point_zero(" ".join(unicodedata.normalize("NFKC", cell).casefold().split()))
    return word.removesuffix(".") or word


def missing_words(cells: Collection[str]) -> set[str]:
    """Those of a text column's cells that mean no value. Among codes, NA is Namibia."""
    missing = {cell for cell in cells if cell.lower() in NEVER_A_WORD}
    if "NA" in cells:
        others = set(cells) - missing - {"NA"}
        codes = [cell for cell in others if re.fullmatch("[A-Z]{2,5}", cell)]
        are_codes = len(codes) > len(others) / 2 and any(len(code) == 2 for code in codes)
        if not are_codes or others <= {"YES", "NO"}:
            missing.add("NA")
    return missing


def as_numerals(words: Iterable[str]) -> list[float]:
    """The numbers among these words."""
    numerals = []
    for word in words:
        with contextlib.suppress(ValueError):
            numerals.append(float(word))
    return numerals


def respell(counts: Mapping[str, int], known: Iterable[str] = ()) -> dict[str, str]:
    """For each cell, the known spelling of its word, or else the commonest one here."""
    known = list(known)
    chosen = {fold(word): word for word in known}
    spellings = {word: word for word in known if word in counts}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        spellings.setdefault(cell, chosen.setdefault(fold(cell), cell))
    return spellings


def tally(cells: Iterable[str], counts: Iterable[int]) -> collections.Counter[str]:
    total = collections.Counter[str]()
    for cell, count in zip(cells, counts, strict=True):
        total[cell] += count
    return total

"""Text cells: which are missing, and which are one word spelt in two ways."""

import collections
import contextlib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from pacbayes_jax.tables._cells import without_point_zero

NEVER_A_WORD = frozenset(
    {"", "?", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
NEVER_A_NUMBER = NEVER_A_WORD | {"na", "none", "nil", "missing", "-nan", ".", "-", "--", "\u2013"}
BOOLEANS = {"false": "0", "true": "1"}
# Two letters that answer a question are a word, and not a code.
_CODE = re.compile(r"(?!(?:no|si|ja|ok)$)(?:.|[ -~]{2}|(?:([^\W\d])[/|]?\1\W?)+)")
_MIXED_CASE = re.compile("[a-z][A-Z]|[A-Z]{2}[a-z]")


def tidy(cell: str) -> str:
    """Returns the cell with composed accents and single plain spaces, which looks the same."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def fold(cell: str) -> str:
    """Returns the cell without its letter case, its spacing, its Unicode form or a final dot."""
    return _without_form(cell).casefold()


def word_of(cell: str) -> str:
    """Returns what the spellings of one category share: `fold`, except where case has a meaning.

    Case is kept in one or two letters (mW, MW), in pairs of letters (the genotypes AABB, aabb),
    and where it changes within a word (DcE). The rule looks at the cell alone, because counts
    would let the scored rows decide which categories a model tells apart.
    """
    cased = _without_form(cell)
    word = cased.casefold()
    is_code = word != cased and (_CODE.fullmatch(word) or _MIXED_CASE.search(cased))
    return cased if is_code else word


def _without_form(cell: str) -> str:
    word = without_point_zero(" ".join(unicodedata.normalize("NFKC", cell).split()))
    return word.removesuffix(".") or word


def missing_words(cells: Collection[str]) -> set[str]:
    """Returns those of a text column's cells that mean no value."""
    missing = {cell for cell in cells if cell.lower() in NEVER_A_WORD}
    return missing | {"NA"} if "NA" in cells and not are_codes(set(cells) - missing) else missing


def are_codes(words: Collection[str]) -> bool:
    """Returns whether most of these are codes such as FR and DE, among which NA is Namibia."""
    others = set(words) - {"NA"}
    codes = [word for word in others if word.isupper() and re.fullmatch("[A-Z]{2,5}", word)]
    are_most = len(codes) > len(others) / 2 and any(len(code) == 2 for code in codes)
    return are_most and not others <= {"YES", "NO"}


def as_numerals(words: Iterable[str]) -> list[float]:
    """Returns the numbers among these words."""
    numerals = []
    for word in words:
        with contextlib.suppress(ValueError):
            numerals.append(float(word))
    return numerals


def respell(
    counts: Mapping[str, int], known: Collection[str], key: Callable[[str], str]
) -> dict[str, str]:
    """Returns, for each cell, the known spelling with the same `key`, or else the commonest."""
    spellings, standing = {cell: cell for cell in counts}, set(known)
    keys = {cell: key(cell) for cell in counts if cell not in standing}
    chosen = {key(word): word for word in known} if keys else {}
    if len({*keys.values(), *chosen}) < len(keys) + len(chosen):  # most columns need no sorting
        for cell in sorted(keys, key=lambda cell: (-counts[cell], cell)):
            spellings[cell] = chosen.setdefault(keys[cell], cell)
    return spellings


def tally(cells: Sequence[str], counts: Sequence[int]) -> collections.Counter[str]:
    """Returns the sum of the counts of each cell."""
    total = collections.Counter(dict(zip(cells, counts, strict=True)))
    if len(total) < len(cells):
        total.clear()
        for cell, count in zip(cells, counts, strict=True):
            total[cell] += count
    return total

"""The typing engine: it decides whether a column is numbers, dates or categories, and reads it so.

Files, frames and arrays all go through it, both when a model is fitted and afterwards.
"""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pacbayes_jax._checks import Floats, InputError
from pacbayes_jax.tables._cells import (
    MOST_CATEGORIES,
    MOST_CHARACTERS,
    NUMBER,
    Column,
    as_floats,
    commonest,
    distinct_cells,
    is_empty,
    is_numeric,
    preview,
    without_point_zero,
)
from pacbayes_jax.tables._coded import Coded
from pacbayes_jax.tables._reading import Reading
from pacbayes_jax.tables._words import (
    BOOLEANS,
    are_codes,
    as_numerals,
    fold,
    missing_words,
    respell,
    tally,
    tidy,
    word_of,
)

if TYPE_CHECKING:
    from pacbayes_jax.tables._distinct import Cells, Flags

_NEARLY_ALL = 0.9
_FEW = 10  # distinct cells: so few lose little by being categories
_HEAD = 1000  # rows, which show what kind of numbers a long column holds
_KEPT = 3  # columns whose cells are remembered


class Doubt(InputError):
    """A column that allows no sure reading. `finding` says why, without the remedy."""

    def __init__(self, finding: str, remedy: str) -> None:
        super().__init__(f"{finding} {remedy}")
        self.finding = finding


@dataclasses.dataclass(eq=False, kw_only=True)
class Parser:
    """Reads a table's columns, and keeps a list of what it guessed.

    Attributes:
        column: Gives the column of a name.
        used: The columns that may settle a doubt in another, which a code such as 1.10 must not.
        fitted: How the fitted rows were read, if these are later ones.
        aliases: The fitted name of each column that has another one here.
        is_file: Whether the user has the command's flags. Then a doubt is an error that names its
            flag, and later rows may show another decimal mark or order than the fitted ones.
        separator: What divided the cells; None if the format has its own way to store a number.
            A tab says nothing about the decimal mark, and nor does a frame.
        decimal, date_order: What the user says that every cell fits.
        usual_order: The order of day and month that the file declares.
        missing: The values that mean no value, besides those that were fitted.
        exact: Whether categories are taken exactly as written.
        format_1: Whether to read as that format did. It parsed no text in a frame, and ignored
            letter case in all of a file's categories.
    """

    column: Callable[[str], Column]
    used: Sequence[str] = ()
    fitted: Reading = dataclasses.field(default_factory=Reading)
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)
    is_file: bool = False
    separator: str | None = "\t"
    decimal: str | None = None
    date_order: str | None = None
    usual_order: str | None = None
    missing: Sequence[str] = ()
    exact: bool = False
    format_1: bool = False

    def __post_init__(self) -> None:
        self.missing = tuple(dict.fromkeys(map(str.strip, (*self.fitted.missing, *self.missing))))
        self.decimals: dict[str, str] = {}
        self.date_orders: dict[str, str] = {}
        self.spellings: dict[str, tuple[str, ...]] = {}
        self.merged: list[str] = []
        self.word_of = fold if self.format_1 else word_of
        self._binding = Reading() if self.is_file else self.fitted  # what each cell must fit
        self._guesses: dict[str, list[str]] = collections.defaultdict(list)
        self._kept = collections.deque["Cells"](maxlen=_KEPT)

    def cells(self, name: str, column: Column | None = None) -> "Cells":
        from pacbayes_jax.tables._distinct import Cells  # pyarrow is slow to import

        for cells in list(self._kept) if column is None else ():
            if cells.name == name:
                return cells
        cells = Cells(name, self.column(name) if column is None else column, self.missing)
        if self.is_file and cells.longest > MOST_CHARACTERS:
            raise InputError(
                f"A cell of the column {name!r} is longer than the limit of {MOST_CHARACTERS:,} "
                "characters. Shorten it."
            )
        # Labels and groups are asked for again and again. Other columns would hold much memory.
        if column is None and self.is_file and len(cells.written) <= MOST_CATEGORIES:
            self._kept.append(cells)
        return cells

    def stored(self, name: str) -> NDArray[Any] | None:
        """Returns a column that is numbers or times by its type, or None for any other."""
        column = self.column(name)
        if isinstance(column, np.ndarray):
            return column if (self.format_1 or is_numeric(column)) else None
        from pacbayes_jax.tables._distinct import stored_values

        return stored_values(column)

    def note(self, sentence: str, subject: str) -> None:
        """Records a guess. `sentence` has a {} for all its subjects, to keep the notes few."""
        self._guesses[sentence].append(subject)

    def notes(self) -> list[str]:
        return [text.format(preview(names, 5)) for text, names in self._guesses.items()]

    def detect(self, name: str, *, is_target: bool = False) -> NDArray[Any] | None:
        """Returns the column as numbers or times, or None if it is categories."""
        found = self.detect_coded(name, is_target=is_target)
        return None if found is None else found.rows()

    def detect_coded(self, name: str, *, is_target: bool = False) -> Coded | None:
        if (stored := self.stored(name)) is not None:
            return Coded(stored if stored.dtype.kind == "M" else self._floats(name, stored))
        cells = self.cells(name)
        if not cells.present.any():
            return None
        if cells.numerals.marks and cells.numerals.padded:
            self.note("Read as codes for their leading zeros (--numeric): {}.", name)
            return None
        if cells.numerals.marks or (not is_target and cells.booleans() is not None):
            return self._numbers(cells)
        if not is_target and cells.orders:
            return Coded(self._dates(cells))
        self._check_is_text(cells, is_target)
        return None

    def numbers(self, name: str, *, may_be_empty: bool = True) -> Floats:
        return self.numbers_coded(name, may_be_empty=may_be_empty).rows()

    def numbers_coded(self, name: str, *, may_be_empty: bool = True) -> Coded:
        if (stored := self.stored(name)) is not None:
            _check_kind(name, stored, is_dates=False)
            return Coded(self._floats(name, stored))
        column = self.column(name)
        if (given := _numbers_among(column)) is not None:
            return self._numbers(self.cells(name, np.where(given, "", column)), may_be_empty)
        if (values := self._fractions(name, column)) is not None:
            return Coded(values)
        return self._numbers(self.cells(name), may_be_empty)

    def dates(self, name: str) -> NDArray[Any]:
        if (stored := self.stored(name)) is not None:
            _check_kind(name, stored, is_dates=True)
            return stored
        cells = self.cells(name)
        if not cells.present.any():
            return np.full(len(cells.codes), np.nan)
        if not cells.orders:
            raise self._doubt(
                f"The column {name!r} should hold dates, but {cells.first(cells.not_dates())}.",
                "Write it as 2024-01-31, or empty it.",
            )
        return self._dates(cells)

    def first_categories(self, name: str, listed: Iterable[str], *, merge: bool) -> NDArray[Any]:
        """Returns the categories of a column to fit, and records how the common ones are spelt.

        Those that the file has `listed` stand as they are written.
        """
        words, codes = self._words(name, exact=self.exact)
        if not self.exact:
            counts = tally(words, np.bincount(codes).tolist())
            known = set(map(without_point_zero, listed))
            for word in missing_words(counts) - known:
                del counts[word]
            spellings = self._respell(name, counts, known, merge)
            known.update(commonest(tally([*spellings.values()], [*counts.values()])))
            known.update(["NA"] * are_codes(counts))
            self.spellings[name] = tuple(sorted(known))
            words = _named(words, spellings, known if merge else set())
        return np.array(words, object)[codes]

    def categories(self, name: str) -> NDArray[Any]:
        """Returns the categories of a later column, spelt as the fitted ones were."""
        fitted = self.aliases.get(name, name)
        known = None if self.exact else self.fitted.spellings.get(fitted)
        words, codes = self._words(name, exact=known is None)
        if known is not None:
            counts = tally(words, np.bincount(codes).tolist())
            absent = missing_words(counts) | {"NA"}
            if self.format_1:  # it decided anew for each file whether NA is a code
                absent = missing_words({*counts, *known})
            for word in absent.difference(known):
                del counts[word]
            merge = bool(known) and fitted not in self.fitted.unmerged
            spellings = self._respell(name, counts, known, merge)
            words = _named(words, spellings, set(known if merge and not self.format_1 else ()))
        return np.array(words, object)[codes]

    def _doubt(self, finding: str, remedy: str) -> Doubt:
        """Returns the error to raise. `remedy` may name a flag, and so is only for a file."""
        in_python = "Correct that cell, or convert the column to the type that it was fitted as."
        return Doubt(finding, remedy if self.is_file else in_python)

    def _words(self, name: str, *, exact: bool) -> tuple[list[str], NDArray[Any]]:
        """Returns each distinct cell as a category, and the position of each row's."""
        if isinstance(column := self.column(name), np.ndarray):
            written, codes = distinct_cells(column)
        else:
            cells = self.cells(name)
            written, codes = cells.written.to_pylist(), cells.codes
        clean = str.strip if exact else tidy
        words = [without_point_zero(clean(cell)) for cell in written]
        if absent := {without_point_zero(clean(value)) for value in self.missing}:
            words = ["" if word in absent else word for word in words]
        if not (exact or self.format_1):
            # A frame's True is the category 1, as its 3.0 is the category 3.
            words = [BOOLEANS.get(word.lower(), word) for word in words]
        return words, codes

    def _respell(
        self, name: str, counts: Mapping[str, int], known: Collection[str], merge: bool
    ) -> dict[str, str]:
        spellings = respell(counts, known, self.word_of if merge else str)
        if list(spellings) != list(spellings.values()):
            self.merged.append(name)
            self.note("Spellings such as 'red' and 'Red' were merged (--exact-text) in {}.", name)
        return spellings

    def _floats(self, name: str, column: NDArray[Any]) -> Floats:
        """Returns floats, with NaN for each number that was declared missing, however spelt."""
        values = as_floats(f"The column {name!r}", column)
        numerals = as_numerals(self.missing)
        return np.where(np.isin(values, numerals), np.nan, values) if numerals else values

    def _fractions(self, name: str, column: Column) -> Floats | None:
        """Returns a long column such as 0.25, 0.5 without finding its distinct cells, or None.

        If all are plain, one cell that can have no thousands mark settles the column. It is also
        the first that a decimal comma fails on, so the head gives the whole column's verdict.
        """
        is_text = not isinstance(column, np.ndarray) and str(column.type) == "string"
        if not is_text or len(column) < 10 * _HEAD or self.missing:
            return None
        from pacbayes_jax.tables._distinct import Cells
        from pacbayes_jax.tables._numbers import plain_values

        head = Cells(name, column[:_HEAD])
        if head.numerals.marks != ["."] or not head.numerals.plain:
            return None
        if (values := plain_values(column, MOST_CHARACTERS)) is not None:
            self._decimal(head)
        return values

    def _numbers(self, cells: "Cells", may_be_empty: bool = True) -> Coded:
        name, numerals = cells.name, cells.numerals
        if numerals.marks:
            distinct = numerals.values(self._decimal(cells) if numerals.marked else ".")
            if not numerals.plain and cells.matching("%").any():
                self.note("Percentages were divided by 100 in {}.", name)
        elif (flags := cells.booleans()) is not None:
            distinct = flags
        else:
            raise self._doubt(
                f"The column {name!r} should hold numbers, but {cells.first(self._slips(cells))}.",
                "Correct that cell, or empty it." if may_be_empty else "Write a number there.",
            )
        if (given := _numbers_among(column := self.column(name))) is None:
            return Coded(self._floats(name, distinct), cells.codes)
        # A cell that is a number already must not be read by the decimal mark of the others.
        values = distinct[cells.codes]
        values[given] = as_floats(f"The column {name!r}", column[given])
        return Coded(self._floats(name, values))

    def _decimal(self, cells: "Cells") -> str:
        name, numerals = cells.name, cells.numerals
        if self.separator is None and numerals.plain:
            return "."
        mark = self.decimal or self._binding.decimals.get(name)
        if mark is not None and mark not in numerals.marks:
            raise self._doubt(
                f"In the column {name!r}, {cells.first(cells.not_numbers(mark))}, which is no "
                f"number with the decimal mark {mark!r}.",
                "Correct it, or drop --decimal.",
            )
        if mark is None:
            mark = numerals.marks[0] if len(numerals.marks) == 1 else self._likely_decimal(cells)
        self.decimals[name] = mark
        if mark == ",":
            self.note("Read with a decimal comma (--decimal): {}.", name)
        elif not numerals.plain and cells.matching(",").any():
            self.note("Commas were read as thousands marks (--decimal) in {}.", name)
        return mark

    def _likely_decimal(self, cells: "Cells") -> str:
        """Returns the mark of a column in which every mark has three digits after it: 1.234."""
        if mark := self._own_choice(cells, self.fitted.decimals):
            return mark
        signs = self._decimal_signs or _if_one(self.fitted.decimals.values())
        has_points = cells.matching(r"\.").any()
        if has_points and not signs and self.separator != ";":
            return "."
        # Between commas, 1.234 is far more often a fraction, whatever another column suggests.
        doubtful = has_points and signs == {","} and self.separator == ","
        if len(signs) == 1 and not doubtful:
            return min(signs)
        raise self._doubt(
            f"In the column {cells.name!r}, {cells.first(cells.matching('[.,]'))}, and its mark "
            "could be for decimals or for thousands.",
            "Pass --decimal . or --decimal ,",
        )

    def _own_choice(self, cells: "Cells", fitted: Mapping[str, str]) -> str | None:
        """Returns the column's fitted mark or order, if the fitted columns had no common one."""
        name = self.aliases.get(cells.name, cells.name)
        return None if _if_one(fitted.values()) else fitted.get(name)

    @functools.cached_property
    def _decimal_signs(self) -> set[str]:
        return {
            cells.numerals.marks[0]
            for cells in self._used_text()
            if len(cells.numerals.marks) == 1 and (self.separator or not cells.numerals.plain)
        }

    def _dates(self, cells: "Cells") -> NDArray[np.datetime64]:
        name, order = cells.name, "dmy"
        if cells.has_order:
            given = self.date_order or self._binding.date_orders.get(name)
            differ = (cells.dates["dmy"] != cells.dates["mdy"]) & cells.present
            order = given or self._likely_order(cells, differ)
            first = "day" if order == "dmy" else "month"
            if order not in cells.orders:
                raise self._doubt(
                    f"In the column {name!r}, {cells.first(cells.not_dates(order))}, which is no "
                    f"date with the {first} first.",
                    "Correct it, or drop --date-order.",
                )
            # Dates such as 01/01/2024 read alike in both orders, and settle nothing for later rows.
            if given or differ.any():
                self.date_orders[name] = order
            self.note(f"Dates were read with the {first} first (--date-order) in {{}}.", name)
        return cells.dates[order][cells.codes]

    def _likely_order(self, cells: "Cells", differ: "Flags") -> str:
        if len(cells.orders) == 1:
            return cells.orders[0]
        order = self._own_choice(cells, self.fitted.date_orders) or self._order_sign
        if order is None and differ.any():
            raise self._doubt(
                f"In the column {cells.name!r}, {cells.first(differ)}, and either the day or the "
                "month could be first.",
                "Pass --date-order dmy or --date-order mdy.",
            )
        return order or "dmy"

    @functools.cached_property
    def _order_sign(self) -> str | None:
        signs = [cells.orders[0] for cells in self._used_text() if len(cells.orders) == 1]
        usual = [self.usual_order] if self.usual_order else self.fitted.date_orders.values()
        return min(_if_one(signs or usual), default=None)

    def _used_text(self) -> Iterator["Cells"]:
        return (self.cells(name) for name in self.used if self.stored(name) is None)

    def _slips(self, cells: "Cells") -> "Flags":
        """Returns which cells are no numbers, under the decimal mark that fits most."""
        marks = self.decimal or self._binding.decimals.get(cells.name, ".,")
        return min(map(cells.not_numbers, marks), key=cells.share)

    def _check_is_text(self, cells: "Cells", is_target: bool) -> None:
        """Raises if the column looks like numbers or dates that a typing slip has spoilt."""
        if not cells.matching("[0-9\uff10-\uff19]").any():
            return
        name, is_varied = cells.name, len(cells.written) > _FEW
        remedy = f"or pass --categorical {name!r}."
        # Decimal points beside decimal commas are numbers too, though no one mark fits them.
        share = cells.share(cells.present & ~(cells.not_numbers(".") & cells.not_numbers(",")))
        if share == 1 or (share >= _NEARLY_ALL and (is_varied or is_target)):
            raise self._doubt(
                f"The column {name!r} looks like numbers, but {cells.first(self._slips(cells))}.",
                f"Correct that cell, {remedy}",
            )
        if share >= 0.5:
            self.note("Read as categories, though mostly numbers: {}.", name)
        if is_varied and cells.dates and cells.share(cells.not_dates()) <= 1 - _NEARLY_ALL:
            raise self._doubt(
                f"The column {name!r} looks like dates, but {cells.first(cells.not_dates())}.",
                f"Correct that cell, {remedy}",
            )
        if is_varied and cells.matching(r"^[-+]?[\d.,]*\d\D+$")[cells.present].all():
            written = cells.written.filter(cells.present).to_pylist()
            if len({re.sub(r"^[-+]?[\d.,]* ?", "", cell.lower()) for cell in written}) == 1:
                raise self._doubt(
                    f"The column {name!r} has a unit in each cell: {cells.first(cells.present)}.",
                    f"Keep the numbers alone, {remedy}",
                )


def _named(words: list[str], spellings: dict[str, str], known: set[str]) -> list[str]:
    """Returns each word's category. One that has no spelling is missing, and so empty.

    If the `known` categories are as many as are kept, a model may use others. Their names must not
    depend on which spelling is the commonest among the other rows.
    """
    names = [spellings.get(word, "") for word in words]
    if len(known) < MOST_CATEGORIES:
        return names
    return [name if name in known else word_of(name) for name in names]


def _if_one(choices: Iterable[str]) -> set[str]:
    distinct = set(choices)
    return distinct if len(distinct) == 1 else set()


def _numbers_among(column: Column) -> "Flags | None":
    """Returns which cells of a frame's column of text are numbers already, if any may be."""
    if not isinstance(column, np.ndarray) or column.dtype != object:
        return None
    return np.array([type(cell) is not str and isinstance(cell, NUMBER) for cell in column])


def _check_kind(name: str, column: NDArray[Any], *, is_dates: bool) -> None:
    """Refuses numbers for dates, and the reverse: spreadsheets count days, and we seconds."""
    if is_dates != (column.dtype.kind == "M") and not is_empty(column):
        raise InputError(
            f"The column {name!r} was fitted as {'dates' if is_dates else 'numbers'}, but now has "
            f"the type {column.dtype}. Convert it to "
            f"{'a datetime type' if is_dates else 'those same numbers'}."
        )

"""Decides whether a column is numbers, dates or categories, and reads it so.

Files and frames share these rules. They differ in what follows from a `Doubt`.
"""

import collections
import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from pacbayes_jax._errors import InputError
from pacbayes_jax.tables._cells import preview, without_point_zero
from pacbayes_jax.tables._distinct import Cells
from pacbayes_jax.tables._numbers import every, matches, some
from pacbayes_jax.tables._words import as_numerals, missing_words, respell, tally, tidy

_NEARLY_ALL = 0.9
_FEW = 10  # distinct cells: so few lose little by being categories
_BOOLEANS = pa.array(["false", "true"])


class Doubt(InputError):
    """Its arguments are what is odd about a column, and the remedy for a user of the command."""

    def __str__(self) -> str:
        return " ".join(self.args)


@dataclasses.dataclass(eq=False, kw_only=True)
class Parser:
    """Reads columns, and keeps a list of what was guessed.

    Attributes:
        columns: Text, or the types that a format stores.
        used: Only these columns may settle a doubt in another: a code such as 1.10 must not.
        separator: What divided the cells. None if the format has its own way to store a number.
        decimal, date_order: What every cell must fit, if it is known.
        usual_decimal, usual_order: What settles a doubt that no column does.
        settled: The mark or the order that settles a doubt in one column, before any other does.
        missing: Values that were declared to mean no value.
        exact: Whether categories are taken as written.
        decimals, date_orders: What each column that needed one was read with.
    """

    columns: Mapping[str, pa.Array]
    used: Sequence[str]
    separator: str | None
    decimal: str | None = None
    date_order: str | None = None
    usual_decimal: str | None = None
    usual_order: str | None = None
    settled: Mapping[str, str] = dataclasses.field(default_factory=dict)
    missing: Sequence[str] = ()
    exact: bool = False

    def __post_init__(self) -> None:
        self.decimals: dict[str, str] = {}
        self.date_orders: dict[str, str] = {}
        self._guesses: dict[str, list[str]] = collections.defaultdict(list)

    def cells(self, name: str) -> Cells:
        return Cells(name, self.columns[name], self.missing)

    def note(self, sentence: str, subject: str) -> None:
        """`sentence` has a {} for all its subjects, so that a wide table gives few notes."""
        self._guesses[sentence].append(subject)

    def notes(self) -> list[str]:
        return [text.format(preview(names, 5)) for text, names in self._guesses.items()]

    def detect(self, name: str, *, is_target: bool = False) -> pa.Array | None:
        """The column as numbers or dates; None if it is categories."""
        if (stored := self._stored(name)) is not None:
            return stored if stored.null_count < len(stored) else None
        cells = self.cells(name)
        if cells.is_empty:
            return None
        if cells.numerals.marks:
            if not cells.numerals.padded:
                return self._numbers(cells)
            self.note("Read as codes for their leading zeros (--numeric): {}.", name)
            return None
        if not is_target and (flags := _booleans(cells)) is not None:
            return flags
        if not is_target and cells.orders:
            return self._dates(cells)
        self._check_is_text(cells, is_target)
        return None

    def numbers(self, name: str) -> pa.Array:
        stored = self._stored(name)
        if stored is not None and stored.type == pa.float64():
            return stored
        cells = self.cells(name)
        if cells.numerals.marks:
            return self._numbers(cells)
        if (flags := _booleans(cells)) is not None:
            return flags
        raise Doubt(
            f"The column {name!r} should hold numbers, but "
            f"{cells.first(pc.invert(self._best_fit(cells)))}.",
            "Correct that cell, or empty it.",
        )

    def dates(self, name: str) -> pa.Array:
        if pa.types.is_timestamp(self.columns[name].type):
            return self.columns[name]
        cells = self.cells(name)
        if cells.is_empty:
            return pa.nulls(len(cells.codes), pa.timestamp("us"))
        if not cells.orders:
            raise Doubt(
                f"The column {name!r} should hold dates, but {cells.first(_not_dates(cells))}.",
                "Write it as 2024-01-31, or empty it.",
            )
        return self._dates(cells)

    def categories(self, name: str, known: Collection[str] = ()) -> pa.Array:
        cells = self.cells(name)
        words = [without_point_zero(cell) for cell in cells.written.to_pylist()]
        if self.missing:
            absent = set(map(without_point_zero, self.missing))
            words = ["" if word in absent else word for word in words]
        if self.exact:
            return cells.spread(pa.array([word or None for word in words], pa.string()))
        words = [tidy(word) for word in words]
        counts = tally(words, cells.counts.tolist())
        for word in missing_words({*counts, *known}).difference(known):
            del counts[word]
        spellings = respell(counts, known)
        if any(word != spelling for word, spelling in spellings.items()):
            self.note("Spellings such as 'red' and 'Red' were merged (--exact-text) in {}.", name)
        return cells.spread(pa.array([spellings.get(word) for word in words], pa.string()))

    def _stored(self, name: str) -> pa.Array | None:
        """A column that the format itself stores as numbers or times."""
        column = self.columns[name]
        if pa.types.is_timestamp(column.type):
            return column
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
        if not any(is_kind(column.type) for is_kind in kinds):
            return None
        values = column.cast(pa.float64(), safe=False)
        return self._checked(name, pc.if_else(pc.is_nan(values), None, values))

    def _numbers(self, cells: Cells) -> pa.Array:
        mark = self._decimal(cells) if cells.numerals.marked else "."
        if not cells.numerals.plain and some(matches(cells.present, "%")):
            self.note("Percentages were divided by 100 in {}.", cells.name)
        return self._checked(cells.name, cells.spread(cells.numerals.values(mark)))

    def _checked(self, name: str, values: pa.Array) -> pa.Array:
        """A number that was declared missing is so in any spelling, such as -200,00."""
        if numerals := as_numerals(self.missing):
            values = pc.if_else(pc.is_in(values, pa.array(numerals)), None, values)
        return _finite(name, values)

    def _decimal(self, cells: Cells) -> str:
        numerals, separator = cells.numerals, self.separator
        if separator is None and numerals.plain:
            return "."
        mark = self.decimal
        if mark is not None and mark not in numerals.marks:
            raise Doubt(
                f"In the column {cells.name!r}, {cells.first(pc.invert(numerals.fits(mark)))}, "
                f"which is no number with the decimal mark {mark!r}.",
                "Correct it, or drop --decimal.",
            )
        if mark is None:
            mark = numerals.marks[0] if len(numerals.marks) == 1 else self._likely_decimal(cells)
        self.decimals[cells.name] = mark
        if mark == ",":
            self.note("Read with a decimal comma (--decimal): {}.", cells.name)
        elif not numerals.plain and some(matches(cells.present, ",")):
            self.note("Commas were read as thousands marks (--decimal) in {}.", cells.name)
        return mark

    def _likely_decimal(self, cells: Cells) -> str:
        """For a column in which every mark has three digits after it, as in 1.234."""
        if self.settled.get(cells.name) in cells.numerals.marks:
            return self.settled[cells.name]
        signs = self._decimal_signs or {self.usual_decimal} - {None}
        has_points = some(matches(cells.present, r"\."))
        if has_points and not signs and self.separator != ";":
            return "."
        # Between commas, 1.234 is far more often a fraction, whatever another column suggests.
        doubtful = has_points and signs == {","} and self.separator == ","
        if len(signs) == 1 and not doubtful:
            return str(next(iter(signs)))
        raise Doubt(
            f"In the column {cells.name!r}, {cells.first(matches(cells.present, '[.,]'))}, and "
            "its mark could be for decimals or for thousands.",
            "Pass --decimal . or --decimal ,",
        )

    @functools.cached_property
    def _decimal_signs(self) -> set[str]:
        return {
            cells.numerals.marks[0]
            for cells in self._all_text()
            if len(cells.numerals.marks) == 1 and (self.separator or not cells.numerals.plain)
        }

    def _dates(self, cells: Cells) -> pa.Array:
        order = "dmy"
        if cells.has_order:
            order = self.date_order or self._likely_order(cells)
            first = "day" if order == "dmy" else "month"
            if order not in cells.orders:
                wrong = pc.and_(cells.dates[order].is_null(), cells.present.is_valid())
                raise Doubt(
                    f"In the column {cells.name!r}, {cells.first(wrong)}, which is no date with "
                    f"the {first} first.",
                    "Correct it, or drop --date-order.",
                )
            # Dates such as 01/01/2024 read alike in both orders, and settle nothing for later rows.
            if self.date_order or not cells.dates["dmy"].equals(cells.dates["mdy"]):
                self.date_orders[cells.name] = order
            self.note(f"Dates were read with the {first} first (--date-order) in {{}}.", cells.name)
        return cells.spread(cells.dates[order])

    def _likely_order(self, cells: Cells) -> str:
        if self.settled.get(cells.name) in cells.orders:
            return self.settled[cells.name]
        if len(cells.orders) == 1 or cells.dates["dmy"].equals(cells.dates["mdy"]):
            return cells.orders[0] if len(cells.orders) == 1 else self._order_sign or "dmy"
        if self._order_sign is None:
            differ = pc.not_equal(cells.dates["dmy"], cells.dates["mdy"])
            raise Doubt(
                f"In the column {cells.name!r}, {cells.first(differ)}, and either the day or the "
                "month could be first.",
                "Pass --date-order dmy or --date-order mdy.",
            )
        return self._order_sign

    @functools.cached_property
    def _order_sign(self) -> str | None:
        signs = {cells.orders[0] for cells in self._all_text() if len(cells.orders) == 1}
        if not signs:
            return self.usual_order
        return signs.pop() if len(signs) == 1 else None

    def _all_text(self) -> Iterator[Cells]:
        for name in self.used:
            if self.columns[name].type == pa.string():
                yield self.cells(name)

    def _best_fit(self, cells: Cells) -> pa.Array:
        return max(map(cells.numerals.fits, self.decimal or ".,"), key=cells.share)

    def _check_is_text(self, cells: Cells, is_target: bool) -> None:
        """One typing slip must not turn a column of numbers or dates into categories."""
        if not some(matches(cells.present, "[0-9\uff10-\uff19]")):
            return
        is_varied = len(cells.present) > _FEW
        remedy = f"or pass --categorical {cells.name!r}."
        fits = self._best_fit(cells)
        # Decimal points beside decimal commas are numbers too, though no one mark fits them.
        share = cells.share(pc.or_(*map(cells.numerals.fits, ".,")))
        if share == 1 or (share >= _NEARLY_ALL and (is_varied or is_target)):
            raise Doubt(
                f"The column {cells.name!r} looks like numbers, but "
                f"{cells.first(pc.invert(fits))}.",
                f"Correct that cell, {remedy}",
            )
        if share >= 0.5:
            self.note("Read as categories, though mostly numbers: {}.", cells.name)
        if is_varied and cells.dates and cells.share(_not_dates(cells)) <= 1 - _NEARLY_ALL:
            raise Doubt(
                f"The column {cells.name!r} looks like dates, but "
                f"{cells.first(_not_dates(cells))}.",
                f"Correct that cell, {remedy}",
            )
        if is_varied and every(matches(cells.present, r"^[-+]?[\d.,]*\d\D+$")):
            units = pc.replace_substring_regex(cells.present, r"^[-+]?[\d.,]* ?", "")
            if len(units.drop_null().unique()) == 1:
                raise Doubt(
                    f"The column {cells.name!r} has a unit in each cell: "
                    f"{cells.first(cells.present.is_valid())}.",
                    f"Keep the numbers alone, {remedy}",
                )


def _booleans(cells: Cells) -> pa.Array | None:
    flags = pc.index_in(cells.present, _BOOLEANS)
    if flags.null_count > cells.present.null_count:
        return None
    return cells.spread(flags.cast(pa.float64()))


def _not_dates(cells: Cells) -> pa.Array:
    present = cells.present.is_valid()
    failures = [pc.and_(times.is_null(), present) for times in cells.dates.values()]
    return min(failures, key=cells.share, default=present)


def _finite(name: str, values: pa.Array) -> pa.Array:
    if (row := pc.index(pc.is_inf(values), True).as_py()) >= 0:
        raise InputError(
            f"The column {name!r} is infinite in row {row + 1:,}. Put a number there, or empty it."
        )
    return values

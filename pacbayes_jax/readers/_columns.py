"""A sheet's columns, read by the rules that frames share, as the flags and the model direct."""

from collections.abc import Collection, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from pacbayes_jax._errors import InputError
from pacbayes_jax.readers._hints import Hints
from pacbayes_jax.readers._limits import MOST_CHARACTERS
from pacbayes_jax.readers._sheet import Sheet
from pacbayes_jax.readers._source import Source
from pacbayes_jax.tables._cells import without_point_zero
from pacbayes_jax.tables._distinct import Cells
from pacbayes_jax.tables._parser import Parser
from pacbayes_jax.tables._words import fold, tally


class Columns(Parser):
    def __init__(self, sheet: Sheet, hints: Hints, earlier: Source, used: Iterable[str]) -> None:
        self.sheet, self.format_1 = sheet, hints.format_1
        super().__init__(
            columns=sheet.columns,
            used=list(used),
            separator=sheet.separator,
            decimal=hints.decimal,
            date_order=hints.date_order,
            usual_decimal=earlier.decimal,
            usual_order=sheet.date_order or earlier.date_order,
            missing=[value.strip() for value in (*earlier.missing, *hints.missing)],
            exact=hints.exact_text or earlier.exact_text,
        )

    def cells(self, name: str) -> Cells:
        cells = super().cells(name)
        if (pc.max(pc.utf8_length(cells.written)).as_py() or 0) > MOST_CHARACTERS:
            raise InputError(
                f"A cell of the column {name!r} is longer than the limit of {MOST_CHARACTERS:,} "
                "characters. Shorten it."
            )
        return cells

    def categories(self, name: str, known: Collection[str] = ()) -> pa.Array:
        standing = self.spellings(name, known)
        return super().categories(name, [*map(without_point_zero, standing)])

    def spellings(self, name: str, known: Collection[str] = ()) -> list[str]:
        """The words that stand as written: the model's, and those that the file declares.

        A declared `Red` gives way to a model's `red`, unless the file declares both.
        """
        declared = self.sheet.declared.get(name, ())
        if not declared:
            return list(known)
        forms, taken = tally(map(fold, declared), [1] * len(declared)), set(map(fold, known))
        return [*(w for w in declared if fold(w) not in taken or forms[fold(w)] > 1), *known]

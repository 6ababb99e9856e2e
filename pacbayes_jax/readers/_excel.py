"""xlsx workbooks, through calamine."""

import datetime
import io
import re
import zipfile
from collections.abc import Mapping
from typing import Any

import python_calamine as calamine

from pacbayes_jax._errors import InputError
from pacbayes_jax.readers._bytes import damaged
from pacbayes_jax.readers._grid import find_table
from pacbayes_jax.readers._hints import Hints
from pacbayes_jax.readers._limits import check_shape, check_unpacked
from pacbayes_jax.readers._sheet import Sheet, gather
from pacbayes_jax.readers._source import Source
from pacbayes_jax.tables import preview

# A cell that holds something: one with a style alone closes its own tag.
_CELL = re.compile(rb"""[\s:]r=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]{0,300}+(?<!/)>""")
_UNPLACED = re.compile(rb"<(?:\w+:)?c(?:>|\s(?![^<>]*?\br=))")
_ROW = re.compile(rb"<(?:\w+:)?row\b")
_ROW_NUMBER = re.compile(rb"""\sr=["'](\d{1,10})""")
_SHARED = re.compile(rb"""t=["']s["'][^<>]{0,300}+>\s*+<(?:\w+:)?v>(\d{1,10})<""")
_UNCOMPUTED = re.compile(
    rb"""<c r="(\w+)"(?![^<>]*t="str")[^<>]*+><f>[^<]*+</f>(?:<v ?/>|<v></v>)?</c>"""
)


def read_workbook(
    parts: Mapping[str, bytes], size: int, hints: Hints, earlier: Source | None
) -> Sheet:
    _check_parts(parts, size)
    # Packed again, so that calamine sees exactly the bytes that were measured.
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for part, content in parts.items():
            archive.writestr(part, content)
    packed.seek(0)
    try:
        with damaged("an xlsx workbook", Exception):
            name, sheet, others = _choose(calamine.CalamineWorkbook.from_filelike(packed), hints)
            top = sheet.start[0] if sheet.start else 0
            rows = sheet.to_python()[max(0, (hints.skip_rows or 0) - top) :]
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's, which no module exports
            raise
        raise InputError("It is a damaged workbook. Save or fetch it again.") from None
    notes = [f"the sheet {name!r} of a workbook"]
    if others:
        notes.append(f"Its other sheets were not read (--sheet): {preview(others)}.")
    grid = gather(([_as_text(cell) for cell in row] for row in rows), sheet.width)
    return find_table(grid, hints, earlier, notes)


def _check_parts(parts: Mapping[str, bytes], size: int) -> None:
    """Refuses a workbook that would fill memory, as calamine pads sheets and copies strings."""
    lengths = [
        len(item)
        for part, content in parts.items()
        if part.lower().endswith("sharedstrings.xml")
        for item in re.split(rb"<(?:\w+:)?si\b", content)[1:]
    ]
    for content in parts.values():
        if b"sheetData" not in content:
            continue
        # calamine's cells are several times the size of ours, hence the smaller allowance.
        check_shape(*_extent(content), size // 50)
        used = (int(match[1]) for match in _SHARED.finditer(content))
        check_unpacked(sum(lengths[i] for i in used if i < len(lengths)), size)
        if formula := _UNCOMPUTED.search(content):
            raise InputError(
                f"The formula in cell {formula[1].decode():.12} was saved without its value. Open "
                "the workbook in a spreadsheet, and save it again."
            )


def _extent(content: bytes) -> tuple[int, int]:
    """Returns upper bounds on the numbers of a sheet's rows and columns."""
    letters, height = set(), 0
    for cell in _CELL.finditer(content):
        letters.add(cell[1])
        height = max(height, int(cell[2]))
    width = max(map(_column_number, letters), default=0)
    if _UNPLACED.search(content):  # such a cell follows the one before it
        rows = _ROW.split(content)[1:]
        height = max([height, len(rows), *map(int, _ROW_NUMBER.findall(content))])
        width += max((len(_UNPLACED.findall(row)) for row in rows), default=0)
    return height, width


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters.upper())))


def _choose(book: Any, hints: Hints) -> tuple[str, Any, list[str]]:
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        and (sheet.visible == calamine.SheetVisibleEnum.Visible or sheet.name == hints.sheet)
    ]
    if hints.sheet is not None:
        numbered = {str(position): name for position, name in enumerate(names, 1)}
        name = hints.sheet if hints.sheet in names else numbered.get(hints.sheet)
        if name is None:
            raise InputError(f"It has no sheet {hints.sheet!r}. Give one of {preview(names)}.")
        return name, book.get_sheet_by_name(name), []
    shapes = {name: _shape(book.get_sheet_by_name(name)) for name in names}
    filled = [name for name in names if shapes[name][0]]
    if not filled:
        raise InputError("It is empty. Save the table again.")
    # A cover or a page of notes is no rival to the table.
    tables = [name for name in filled if shapes[name][0] > 5 and shapes[name][1] > 1] or filled
    if len(tables) > 1:
        raise InputError(f"It has the sheets {preview(tables)}. Choose one with --sheet.")
    return tables[0], book.get_sheet_by_name(tables[0]), [n for n in filled if n != tables[0]]


def _shape(sheet: Any) -> tuple[int, int]:
    return sheet.height, sheet.width


def _as_text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return str(cell).lower() if isinstance(cell, bool) else str(cell)

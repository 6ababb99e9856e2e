"""CSV and its relatives: finds the separator, and splits the text into a grid."""

import collections
import csv
import dataclasses
import itertools
import re
import time
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.csv

from pacbayes_jax._errors import InputError
from pacbayes_jax.readers._bytes import count, lines, pieces
from pacbayes_jax.readers._grid import MOST_TITLE_ROWS, find_table, skipped_note
from pacbayes_jax.readers._header import Evidence, is_word
from pacbayes_jax.readers._hints import Hints
from pacbayes_jax.readers._limits import check_shape, check_width
from pacbayes_jax.readers._sheet import Sheet, gather, positions
from pacbayes_jax.readers._source import Source
from pacbayes_jax.readers._strays import is_stray_line, without_padding
from pacbayes_jax.tables import MOST_CHARACTERS, preview
from pacbayes_jax.tables.arrow import chunks, each_chunk, every, looks_like_number, matches

# In order of preference, where two fit equally well.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces", ",": "commas"}
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 20
_BLOCK = 1 << 24  # bytes

Record = tuple[int, list[str]]  # the number of its last line, and its cells


@dataclasses.dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str

    def records(self, text: Iterable[str], *, strict: bool, after: int = 0) -> Iterator[Record]:
        """Yields the rows, with blank ones only if `strict`. `after` counts the earlier lines."""
        if self.separator == " ":
            text = (line.replace("\t", " ").strip() + "\n" for line in text)
        elif strict:
            text = map(self._close_up, text)
        reader = csv.reader(
            text,
            delimiter=self.separator,
            quotechar=self.quote,
            skipinitialspace=True,
            strict=strict,
        )
        line = after
        try:
            for cells in reader:
                line = after + reader.line_num
                if strict or any(map(str.strip, cells)):
                    yield line, cells
        except csv.Error as error:
            if not strict:
                return
            cause = f"a cell longer than the limit of {MOST_CHARACTERS:,} characters, or "
            raise InputError(
                f"Line {line + 1:,} has {cause * ('limit' in str(error))}a quote that is not "
                f"closed where its cell ends. Correct it; inside quotes, write {self.quote} twice."
            ) from None

    def _close_up(self, line: str) -> str:
        """Drops the spaces after a closing quote, which a strict reader would refuse."""
        quote = self.quote
        if f"{quote} " not in line:
            return line
        separator = re.escape(self.separator)
        cell = rf"((?:^|(?<={separator})) *+{quote}(?:[^{quote}]|{quote}{quote})*+{quote}) *+"
        return re.sub(rf"{cell}(?={separator}|\r|$)", r"\1", line)


def read_delimited(text: bytes, hints: Hints, earlier: Source | None, notes: list[str]) -> Sheet:
    skipped, separator = hints.skip_rows or 0, hints.separator
    sample = _sample(text, skipped)
    if sample and (declared := re.fullmatch(r'"?sep=([,;|\t ])"?\s*', sample[0], re.IGNORECASE)):
        skipped, separator, sample = skipped + 1, separator or declared[1], sample[1:]
    if separator is None and not hints.format_1:
        text = without_padding(text, sample)
        sample = _sample(text, skipped)
    dialect = _dialect(sample, separator)
    head = list(dialect.records(sample, strict=False, after=skipped))
    if not head:
        list(dialect.records(sample, strict=True, after=skipped))  # it may have a better reason
        raise InputError("It is empty. Save the table again.")
    width = _usual_width(head)[0]
    check_shape(max(count(text, b"\n"), count(text, b"\r")) if width > 1 else 1, width, 1 << 40)
    named = _SEPARATORS.get(dialect.separator, repr(dialect.separator))
    notes.insert(0, f"text separated by {named}" if width > 1 else "text")

    titles, header = _above(head, width, hints)
    if titles:
        notes.append(skipped_note([dialect.separator.join(cells) for _, cells in titles]))
    if taken := len(titles) + (header is not None):
        skipped = head[taken - 1][0]
    grid = _split(text, dialect, width, skipped, notes)
    if header is not None:
        grid = [
            pa.chunked_array([pa.array([name]), *chunks(column)])
            for name, column in zip(header, grid, strict=True)
        ]
    sheet = find_table(grid, hints, earlier, notes)
    if not sheet.named and hints.skip_rows is None:
        # With no header between them and the table, these could be rows that lost some cells.
        for line, cells in titles:
            if not _is_remark(cells) and (len(cells) > 1 or not is_word(cells[0])):
                raise _ragged(line, cells, width)
    sheet.separator = dialect.separator
    return sheet


def _sample(text: bytes, skipped: int) -> list[str]:
    sample, size = list[str](), 0
    for line in itertools.islice(lines(text), min(skipped, len(text)), None):
        sample.append(line)
        size += len(line)
        if len(sample) >= _SAMPLE_LINES or size >= _SAMPLE_CHARACTERS:
            break
    return sample


def _dialect(sample: Sequence[str], separator: str | None) -> Dialect:
    """Returns the separator that gives the most rows one width, and the cleanest cells."""
    if separator is not None:
        return Dialect(separator, _quote(sample, separator))
    best, best_score = Dialect(",", _quote(sample, ",")), (-1.0, 0)
    for candidate in _SEPARATORS:
        if not any(candidate in line for line in sample):
            continue
        dialect = Dialect(candidate, _quote(sample, candidate))
        records = list(dialect.records(sample, strict=False))
        width, share = _usual_width(records)
        if width < 2:
            continue
        cells = (cell for _, row in records if len(row) == width for cell in row[:200])
        unsplit = sum(
            bool(re.search("[,;|\t]", cell)) and not looks_like_number(cell) for cell in cells
        )
        # Spaces are in all sorts of text, so they separate only where nothing else could.
        score = (0.0 if candidate == " " and unsplit else share, -unsplit)
        if score > best_score:
            best, best_score = dialect, score
    return best


def _quote(sample: Sequence[str], separator: str) -> str:
    """Returns the quote: a single one if it wraps whole cells and is never an apostrophe."""
    edge = re.escape(separator)
    text = "".join(sample)
    if "'" not in text or re.search(rf'(^|{edge}) ?"', text, re.MULTILINE):
        return '"'
    wrapped = rf"(?:^|(?<=[{edge}\r])) ?'(?:[^'\r\n]|'')*+'(?= ?(?:{edge}|\r|$))"
    rest, count = re.subn(wrapped, "", text, flags=re.MULTILINE)
    return "'" if count and "'" not in rest else '"'


def _usual_width(records: Sequence[Record]) -> tuple[int, float]:
    rows = [cells for _, cells in records if not (_is_remark(cells) or is_stray_line(cells))]
    rows = rows or [cells for _, cells in records]
    counts = collections.Counter(map(len, rows))
    width = max(counts, key=lambda width: (counts[width], width), default=0)
    return width, counts[width] / max(len(rows), 1)


def _is_remark(cells: Sequence[str]) -> bool:
    return cells[0].startswith(("# ", "##", "```")) or cells == ["#"]


def _above(
    head: Sequence[Record], width: int, hints: Hints
) -> tuple[Sequence[Record], list[str] | None]:
    """Returns the titles above the rows of full width, and any header of another width."""
    check_width(width)
    above = list(itertools.takewhile(lambda record: len(record[1]) != width, head))
    rows = [[cell.strip() for cell in cells] for _, cells in head if len(cells) == width]
    header = None
    if above and not _is_remark(last := above[-1][1]) and hints.header is not False:
        filled = list(itertools.dropwhile(lambda cell: not cell.strip(), last[::-1]))[::-1]
        if not any(any(row[len(filled) :]) for row in rows) and len(filled) <= width:
            header = filled + [""] * (width - len(filled))  # only one ends in a separator
        elif len(last) == width - 1 > 1 and _are_row_names([row[0] for row in rows]):
            header = ["", *last]  # R gives its row names no heading
        is_second = header is not None and Evidence(rows[0], rows[1:]).is_header()
        if header is not None and (is_second or Evidence(header, rows).is_header() is False):
            header = None
    titles = above[:-1] if header else above
    if len(titles) > (MOST_TITLE_ROWS if hints.skip_rows is None else 0):
        for line, cells in titles:
            if not _is_remark(cells):
                raise _ragged(line, cells, width)
    return titles, header


def _are_row_names(cells: Sequence[str]) -> bool:
    return len(set(cells)) == len(cells) and all(c.isdecimal() or is_word(c) for c in cells)


def _split(
    text: bytes, dialect: Dialect, width: int, after: int, notes: list[str]
) -> list[pa.Array]:
    """Returns the columns. pyarrow gets only regular text, as a stray quote would swallow rows."""
    separator, quote = dialect.separator, dialect.quote
    start = sum(len(line.encode()) for line in itertools.islice(lines(text), after))
    if separator != " ":
        # pyarrow is faster if it may take every line end for the end of a row.
        by_line = text.find(quote.encode(), start) < 0 or _is_regular(text, start, dialect, True)
        if (by_line or _is_regular(text, start, dialect, False)) and (
            grid := _split_quickly(memoryview(text)[start:], separator, quote, width, by_line)
        ):
            return grid
    body = text[start:]
    try:
        return _split_by_line(body, dialect, width, after, notes)
    except InputError:
        # Many writers of tabs quote nothing, so that a cell may start with a quotation.
        is_bare = separator == "\t" and quote not in next(lines(body), quote)
        if not is_bare or not (grid := _split_quickly(body, separator, False, width, True)):
            raise
    notes.append("Its quotes were read as part of the text.")
    return grid


def _is_regular(text: bytes, start: int, dialect: Dialect, by_line: bool) -> bool:
    """Returns whether quotes wrap only whole cells, and if `by_line`, never a line end."""
    quote, edge = dialect.quote, rf"\x{ord(dialect.separator):02x}\r\n"
    barred, cuts = quote, [start, len(text)]
    if by_line:  # then the text is regular if each run of its lines is
        ends = (text.find(b"\n", at) for at in range(start + _BLOCK, len(text), _BLOCK))
        barred, cuts = rf"{quote}\r\n", sorted({*cuts, *ends} - {-1})
    cell = f"(?:{quote}(?:[^{barred}]|{quote}{quote})*{quote}|[^{quote}{edge}]*)"
    runs = pa.chunked_array([pieces(text, pair) for pair in itertools.pairwise(cuts)])
    return all(each_chunk(lambda run: every(matches(run, rf"^{cell}(?:[{edge}]{cell})*$")), runs))


def _split_quickly(
    body: bytes | memoryview, separator: str, quote: str | bool, width: int, by_line: bool
) -> list[pa.Array] | None:
    names, lent = positions(width), memoryview(body)
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(lent),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=_BLOCK, use_threads=len(body) > _BLOCK
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=quote, newlines_in_values=not by_line
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,  # as_utf8 has done so
            ),
        )
    except pa.ArrowInvalid:
        return None
    except pa.ArrowException as error:
        if "launch worker thread" in str(error):  # there is no room for its stack
            raise MemoryError from None
        raise
    finally:
        _take_back(lent)
    return table.columns


def _take_back(lent: memoryview) -> None:
    """Waits for pyarrow's threads to let go, since one that does so as Python exits aborts it."""
    for _ in range(1000):
        try:
            return lent.release()
        except BufferError:
            time.sleep(0.001)


def _split_by_line(
    body: bytes, dialect: Dialect, width: int, after: int, notes: list[str]
) -> list[pa.Array]:
    remarks = []

    def rows() -> Iterator[list[str]]:
        for line, cells in dialect.records(lines(body), strict=True, after=after):
            if len(cells) >= width and not any(map(str.strip, cells[width:])):
                yield cells[:width]
            elif not any(map(str.strip, cells)):
                continue
            elif _is_remark(cells):
                remarks.append(line)
            elif not is_stray_line(cells):
                raise _ragged(line, cells, width)

    grid = gather(rows(), width)
    if remarks:
        notes.append(f"These lines were skipped as comments: {preview(remarks, 5)}.")
    return grid


def _ragged(line: int, cells: Sequence[str], width: int) -> InputError:
    return InputError(
        f"Line {line:,} has {len(cells):,} cell{'s' * (len(cells) != 1)}, where most have "
        f"{width:,}; it starts with {cells[0]!r:.40}. Correct it, or pass --separator, or "
        "--skip-rows if it is above the table."
    )

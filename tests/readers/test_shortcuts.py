"""Each shortcut for a large file gives what the long way gives."""

import gzip
import hashlib
import io
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from pacbayes_jax import InputError
from pacbayes_jax.readers import Hints, _bytes, _delimited, _grid
from pacbayes_jax.readers._formats import open_sheet, parse
from pacbayes_jax.tables import MOST_CHARACTERS, Parser, _distinct, _numbers, _parser
from pacbayes_jax.tables.arrow import Cells

TABLE = b"x,y\n1,a\n2,b\n"


def outcome(fn):
    try:
        return fn()
    except InputError as error:
        return str(error)


def parquet():
    pyarrow.parquet.write_table(pa.table({"x": range(2000)}), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [TABLE, TABLE * 2000, TABLE.decode().encode("utf-16"), gzip.compress(TABLE), parquet()],
    ids=["plain", "threaded", "utf-16", "gzip", "mapped"],
)
def test_the_digest_is_of_the_file_as_it_is_stored(save, monkeypatch, content):
    monkeypatch.setattr(_bytes, "_MAPPED_FROM", 0)
    monkeypatch.setattr(_bytes, "_BLOCK", _bytes.mmap.PAGESIZE)
    assert open_sheet(save(content), Hints(), None).digest == hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b"\xef\xbb\xbf" * 2, b"GIF89a"])
def test_the_end_of_a_long_file_has_its_say_on_the_encoding(monkeypatch, start):
    ends = ["é".encode(), b"\xe9", b"\xc3", b"\xed\xa0\x80", b"\0", b"\x1a", b"\x02" * 99, b""]
    for end in ends:
        data, found = start + TABLE * 400 + end, []
        for evidence in (4096, len(data)):
            monkeypatch.setattr(_bytes, "_EVIDENCE", evidence)
            notes = []
            found.append((outcome(lambda: _bytes.as_utf8(data, None, notes)), notes))  # noqa: B023
        assert found[0] == found[1]


@pytest.mark.parametrize(
    "last",
    ['"a""b",1', '"a\nb",1', '"a"b,1', '"a,1', "a,1,2", " ,", "--,-", " name ,x", "ename,x", ",1"],
)
def test_a_file_in_many_blocks_is_read_as_in_one(monkeypatch, last):
    data = ("name,x\r\n" + '"a, b",1\r\nc,2\r\n' * 30 + f"{last}\r\nc,3").encode()

    def read():
        sheet = parse(data, Hints(), None)
        cells = [Cells("", column) for column in sheet.columns.values()]
        return [(x.written.to_pylist(), x.codes.tolist()) for x in cells], sheet.notes, sheet.gaps

    with monkeypatch.context() as patch:
        patch.setattr(_grid, "candidates", lambda column, cell="": np.arange(len(column)))
        expected = outcome(read)
    monkeypatch.setattr(_delimited, "_BLOCK", 64)
    monkeypatch.setattr(_numbers, "_THREADS_FROM", 0)
    assert outcome(read) == expected


def test_distinct_cells_keep_their_order_across_chunks(monkeypatch):
    monkeypatch.setattr(_distinct, "_HEAD", 3)
    parts = [["b"] * 300, [], ["c", None, "b", "a"], ["a", "", "d"]]
    cells = Cells("", pa.chunked_array(parts, pa.string()))
    assert cells.written.to_pylist() == ["b", "c", "", "a", "d"]
    assert cells.codes[-7:].tolist() == [1, 2, 0, 3, 3, 2, 4]
    assert cells.counts.tolist() == [301, 1, 2, 2, 1]


@pytest.mark.parametrize(
    "settings", [{}, {"decimal": ","}, {"separator": ";"}, {"missing": ["-9"]}], ids=str
)
def test_a_long_column_of_fractions_is_read_as_a_short_one(monkeypatch, settings):
    ends = ["2", "1E3", "-Inf", "-9", "", " 2", "nan", "+nan", "1,5", "5%", "1x"]
    ends += ["0" * (MOST_CHARACTERS + 1)]

    def read(cells, head):
        monkeypatch.setattr(_parser, "_HEAD", head)
        column = pa.chunked_array([cells[:5], cells[5:]])
        parser = Parser(column=lambda _: column, is_file=True, **settings)
        return outcome(lambda: parser.numbers("x").tobytes()), parser.decimals, parser.notes()

    for usual, end in itertools.product(["0.25", "1.234", "007"], ends):
        cells = [usual] * 10 + [end]
        assert read(cells, 1) == read(cells, 1000)


def test_pyarrow_casts_only_plain_numbers():
    parts = ["", "+", "-", ".", "1", "E", "inf", "inity", "nan", "0x", "_", " ", "d", "(1)"]
    cells = sorted({"".join(three) for three in itertools.product(parts, repeat=3)})
    cast = [cell for cell in cells if _numbers.plain_values(pa.array([cell]), 99) is not None]
    assert "+1." in cast
    assert _numbers.Numerals(pa.array([cell.lower() for cell in cast])).plain

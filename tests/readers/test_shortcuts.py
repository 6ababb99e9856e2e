"""Each shortcut for a large file gives what the long way gives."""

import gzip
import hashlib
import io

import pyarrow as pa
import pyarrow.parquet
import pytest

from pacbayes_jax.readers import Hints, _bytes
from pacbayes_jax.readers._formats import open_sheet

TABLE = b"x,y\n1,a\n2,b\n"


def parquet():
    pyarrow.parquet.write_table(pa.table({"x": range(2000)}), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [TABLE, TABLE.decode().encode("utf-16"), gzip.compress(TABLE), parquet()],
    ids=["plain", "utf-16", "gzip", "mapped"],
)
def test_the_digest_is_of_the_file_as_it_is_stored(save, monkeypatch, content):
    monkeypatch.setattr(_bytes, "_MAPPED_FROM", 0)
    monkeypatch.setattr(_bytes, "_BLOCK", _bytes.mmap.PAGESIZE)
    assert open_sheet(save(content), Hints(), None).digest == hashlib.sha256(content).hexdigest()

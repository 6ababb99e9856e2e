"""Fuzzes the file readers with atheris, which the project does not depend on.

    pip install --target /tmp/atheris atheris
    PYTHONPATH=/tmp/atheris python benchmarks/fuzz_readers.py -max_total_time=120

Any bytes must either be refused with an InputError, or be read in such a way that reading them
again through the stored `Source` gives the same rows. libFuzzer saves an input that does neither;
pass that file to run it again.
"""

import contextlib
import datetime
import gzip
import io
import json
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import atheris
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import sklearn.datasets  # noqa: F401  # loaded before the hook below, like the other libraries

import pacbayes_jax.tables._table  # noqa: F401
from pacbayes_jax import InputError

with atheris.instrument_imports(include=["pacbayes_jax"]):
    from pacbayes_jax.readers import Hints, Source, read_first, read_like
    from pacbayes_jax.tables._reading import Layout, Reading

# An input's last byte picks one, so that most inputs are read with no hints.
HINTS = [
    *[Hints()] * 5,
    Hints(header=True, decimal=","),
    Hints(header=False, date_order="dmy"),
    Hints(skip_rows=1, exact_text=True, separator=";"),
]
TEXT = Reading(spellings={"b": ("z",)})
MODELS = [
    Source(
        target="y",
        columns=tuple("abcy"),
        named=True,
        layout=Layout(tuple("abc"), ("b",), True, ("c",), TEXT),
    ),
    Source(labels=(False, True), exact_text=True, layout=Layout(tuple("012"), (), False)),
    Source(
        target="3",
        columns=tuple("1234"),
        groups="2",
        labels=("a", "b"),
        layout=Layout(tuple("14"), (), True, reading=Reading({"1": ","})),
    ),
    Source(image=(3, 3), labels=(1, 2), layout=Layout(tuple("012345678"), (), False)),
]
# Random bytes seldom make a table, so an input that starts with a tilde picks whole cells.
CELLS = (
    "|?|NA|EU|a|A|a.|b|y|true|0|1|2|1.0|007|1.1|1.10|1.234|1,234|2,5|(3)|5%|$1|inf|1e999|-|# c|"
    "1/2/2024|13/2/2024|2024-01-31|0001-01-01T00:00+05:00|Total|Unnamed: 0|column 1|'q'|\uff11"
)
TEXTS = [
    "~0000111122223333abcdabcd",
    'a,b,c,y\n1.5,"x, y",2024-01-31,yes\n?,z,2024-02-01T10:00+01:00,no\n3,Z,,Yes\n',
    "Title;;\n;a;b;y\n0;1.234,5;31/01/2024;1\n1;(2,5);1/2/24;2\n2;5%;3 Jan 2024;1\n",
    "1 007 true a\n2 010 false b\n3 007 true a\n",
    "sep=|\n'a'|'b'\n'NA'|$1,200.50\n'EU'|3\n'NA'|4\n",
    "a\tb\nr1\t1\t1.1\nr2\t2\t1.10\n",
    "@relation r\n@attribute 'a b' real\n@attribute d date\n@attribute y {+,'n o'}\n@data\n"
    "1,2024-01-01,+\n?,?,'n o' % note\n{0 2, 2 'n o'}\n",
    "+1 1:0.5 3:2\n-1 2:1 # note\n",
]


def saved(write) -> bytes:
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def workbook_parts() -> dict[str, bytes]:
    book = openpyxl.Workbook()
    for row in (["a", "b", "y"], [1.5, datetime.date(2024, 1, 2), "p"], [True, None, "q"]):
        book.active.append(row)
    with zipfile.ZipFile(io.BytesIO(saved(book.save))) as archive:
        return {name: archive.read(name) for name in archive.namelist() if "theme" not in name}


PARTS = workbook_parts()
SHEET = "xl/worksheets/sheet1.xml"


def as_workbook(sheet: bytes) -> bytes:
    """A zip's checksums would stop every mutation before it reached the sheet."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in (PARTS | {SHEET: sheet}).items():
            archive.writestr(name, content)
    return file.getvalue()


def as_table(picks: bytes, width: int, separator: str) -> bytes:
    choices = CELLS.split("|")
    cells = [choices[pick % len(choices)] for pick in picks]
    rows = (separator.join(cells[i : i + width]) for i in range(0, len(cells) - width + 1, width))
    return "\n".join(rows).encode()


def seeds() -> list[bytes]:
    table = pa.table({"a": [1.5, None], "b": ["x", "y"], "y": [True, False]})
    return [
        *(text.encode() for text in TEXTS),
        TEXTS[0].encode("utf-16"),
        gzip.compress(TEXTS[0].encode()),
        PARTS[SHEET],
        saved(lambda file: pq.write_table(table, file, compression="none", store_schema=False)),
        saved(lambda file: np.save(file, np.eye(3))),
        saved(lambda file: np.savez(file, X=np.ones((2, 3, 3), "u1"), y=["a", "b"])),
        b"\0\0\x08\x02\0\0\0\x02\0\0\0\x02\x01\x02\x03\x04",
    ]


def check(path: Path, data: bytes) -> None:
    content, hints = data[:-1], HINTS[sum(data[-1:]) % len(HINTS)]
    if content.startswith(b"<worksheet"):
        content = as_workbook(content)
    elif content.startswith(b"~") and len(content) > 2:
        content = as_table(content[2:], width=content[1] % 3 + 2, separator=";\t"[content[1] % 2])
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        read_like(path, hints, MODELS[len(data) % len(MODELS)], labelled=len(data) % 3 == 0)
    try:
        first = read_first(path, hints, target=None)
    except InputError:
        return
    source = Source.from_dict(json.loads(json.dumps(first.source.to_dict())), first.source.layout)
    again = read_like(path, hints, source, labelled=True)
    assert source == first.source
    assert len(first.X) == len(first.y) > 0
    assert again.y.tolist() == first.y.tolist()
    assert np.array_equal(again.X, first.X, equal_nan=True)
    if not isinstance(first.X, np.ndarray):
        assert np.array_equal(again.X.categories, first.X.categories)


def main() -> None:
    warnings.simplefilter("error", RuntimeWarning)
    folder = Path(tempfile.mkdtemp(prefix="fuzz-readers-"))
    arguments = [*sys.argv, "-max_len=2000", "-timeout=20"]
    if all(argument.startswith("-") for argument in sys.argv[1:]):
        (corpus := folder / "corpus").mkdir()
        for number, seed in enumerate(seeds()):
            (corpus / str(number)).write_bytes(seed + b"\0")
        arguments.append(str(corpus))
    atheris.Setup(arguments, lambda data: check(folder / "input", data))
    atheris.Fuzz()


if __name__ == "__main__":
    main()

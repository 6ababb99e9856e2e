"""Tells a file's format from its content, and hands it to that format's reader."""

import itertools
import re
from pathlib import Path

import pyarrow as pa

from pacbayes_jax._errors import InputError
from pacbayes_jax.readers import _arrays
from pacbayes_jax.readers._arff import read_arff
from pacbayes_jax.readers._bytes import as_utf8, lines, load, start_digest, unpack, unzip
from pacbayes_jax.readers._delimited import read_delimited
from pacbayes_jax.readers._excel import read_workbook
from pacbayes_jax.readers._hints import Hints
from pacbayes_jax.readers._libsvm import make_dense, read_libsvm
from pacbayes_jax.readers._parquet import read_parquet
from pacbayes_jax.readers._sheet import Sheet
from pacbayes_jax.readers._source import Source
from pacbayes_jax.tables import preview

_MAGIC = {
    "parquet": rb"PAR1[\x00-\x1f]",
    "numpy": rb"\x93NUMPY",
    "idx": rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]",
    "zip": rb"PK(\x03\x04|\x05\x06)",
}
_FOREIGN = {
    "an old or encrypted Excel file": rb"\xd0\xcf\x11\xe0",
    "a PDF": rb"%PDF-",
    "a pickle, which could run code when opened": rb"\x80[\x02-\x05]",
    "a web page or XML": rb"(?i)\s*<(!doctype|html|\?xml)",
    "JSON": rb'\s*(\[\s*)?\{\s*"[^"]*"\s*:',
}
_LIBSVM_LINE = re.compile(r"[-+.\deE,]++(\s++(qid|\d++):[-+.\w]++)*+\s*+(#.*)?")


def open_sheet(path: Path, hints: Hints, earlier: Source | None) -> Sheet:
    """Returns the file's cells. The first of the notes says what kind of file it was."""
    data = load(path)
    digest = start_digest(data)
    data = unpack(data)
    sheet = parse(data, hints, earlier)
    del data  # the labels may need its memory
    sheet.digest = digest()
    labels = hints.labels
    if labels is None and sheet.images is not None and sheet.target is None:
        # MNIST and its imitators name the two files alike.
        beside = path.parent / re.sub(r"images([-.]idx)3", r"labels\g<1>1", path.name)
        labels = beside if beside != path and beside.is_file() else None
    if labels is not None:
        make_dense(sheet, "--labels")
        _arrays.add_labels(sheet, _read_labels(labels, len(sheet), hints.format_1), "labels")
        sheet.notes.append(f"The labels are from {labels.name!r}.")
    if not len(sheet):
        raise InputError("It has no rows of data. Save the table again.")
    return sheet


def parse(data: bytes, hints: Hints, earlier: Source | None) -> Sheet:
    kind = _binary_format(data)
    if kind == "zip":
        parts = unzip(data)
        if "xl/workbook.xml" in parts:
            return read_workbook(parts, len(data), hints, earlier)
        if parts and all(name.endswith(".npy") for name in parts):
            return _arrays.read_npz(parts, hints.sheet)
        if len(parts) != 1:
            raise InputError(
                f"It is an archive of {preview(list(parts), 3) or 'nothing'}, and no xlsx "
                "workbook. Unpack it, or save the table as xlsx or CSV."
            )
        (data,) = parts.values()
        kind = _binary_format(data)
    match hints.format or kind:
        case "parquet":
            return read_parquet(data, hints)
        case "numpy":
            return _arrays.read_array(_arrays.parse_npy(data), "a NumPy array")
        case "idx":
            return _arrays.read_array(_arrays.parse_idx(data), "IDX")
        case "zip":
            raise InputError("It is an archive inside an archive. Unpack it.")
        case "xlsx":
            raise InputError("It is not an xlsx workbook. Drop --format.")
    return _parse_text(data, hints, earlier)


def _binary_format(data: bytes) -> str | None:
    return next((kind for kind, magic in _MAGIC.items() if re.match(magic, data)), None)


def _parse_text(data: bytes, hints: Hints, earlier: Source | None) -> Sheet:
    for kind, magic in _FOREIGN.items():
        if hints.format is None and re.match(magic, data[:4096]):
            raise InputError(f"It is {kind}. Save the table as CSV, xlsx or Parquet.")
    notes: list[str] = []
    text = as_utf8(data, hints.encoding, notes)
    match hints.format or _text_format(text):
        case "arff":
            return read_arff(text, hints, notes)
        case "libsvm":
            return read_libsvm(text, hints, earlier, notes)
    return read_delimited(text, hints, earlier, notes)


def _text_format(text: bytes) -> str:
    stripped = (line.strip() for line in itertools.islice(lines(text), 10_000))
    head = list(itertools.islice((line for line in stripped if line[:1] not in "%#"), 20))
    if head and re.match(r"@(relation|attribute)\s", head[0], re.IGNORECASE):
        return "arff"
    # Most lines, not all: a damaged one should get LIBSVM's message, and not become text.
    fitting = [line for line in head if _LIBSVM_LINE.fullmatch(line)]
    is_libsvm = 2 * len(fitting) > len(head) and any(":" in line for line in fitting)
    return "libsvm" if is_libsvm else "csv"


def _read_labels(path: Path, rows: int, format_1: bool) -> pa.Array:
    """Returns the labels in an array, or in text that has one on each line."""
    try:
        data = unpack(load(path))
        match _binary_format(data):
            case "numpy":
                return _arrays.as_labels(_arrays.parse_npy(data))
            case "idx":
                return _arrays.as_labels(_arrays.parse_idx(data))
        sheet = parse(data, Hints(header=False, separator="\x1f", format_1=format_1), None)
    except InputError as error:
        raise InputError(f"Its labels are in {str(path)!r}. {error}") from None
    if len(sheet.names) != 1:
        raise InputError(f"--labels needs one column, but {str(path)!r} has {len(sheet.names)}.")
    labels = sheet.columns[sheet.names[0]]
    has_header = len(labels) == rows + 1 and labels[0].as_py() not in labels[1:].to_pylist()
    return labels[1:] if has_header else labels

"""From a path to bytes, and from bytes to UTF-8."""

import bz2
import codecs
import contextlib
import gzip
import hashlib
import io
import lzma
import mmap
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, cast

import chardet
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pacbayes_jax._errors import InputError
from pacbayes_jax.readers._limits import MOST_BYTES, check_unpacked, most_unpacked

_PACKED: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
# Left to choose among all encodings, every detector misreads some tables of short labels.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Exports divide cells or end files with these control characters, which chardet calls binary.
_AS_TABS = bytes.maketrans(b"\x01\x1a\x1b\x1c\x1d\x1e\x1f", b"\t" * 7)
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1e]")
_MAPPED_FROM = 100_000_000  # bytes
_LONGEST_LINE = 1 << 23
_BLOCK = 1 << 22  # bytes
_CACHED = 1 << 18  # bytes that stay in the processor's cache
_EVIDENCE = 1 << 20  # bytes; chardet weighs fewer, and checks only that the rest decodes
_ZIP_ERRORS = (zipfile.BadZipFile, RuntimeError, ValueError, OverflowError)
_STREAM_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)


@contextlib.contextmanager
def damaged(kind: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turns a library's complaint about a file into ours."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except errors as error:
        cause = ascii(str(error))[1:-1][:120]
        raise InputError(
            f"It is cut short, damaged or not {kind} ({cause}). Save or fetch it again."
        ) from None


def load(path: Path) -> bytes:
    """Returns the file's content as it is stored. "-" is standard input."""
    try:
        if str(path) == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("Nothing is piped in. Pipe a table in, or name a file.")
            data = _read(sys.stdin.buffer, MOST_BYTES)
        else:
            with open(path, "rb") as file:
                size = Path(path).stat().st_size
                if size > _MAPPED_FROM and file.peek(4).startswith(b"PAR1"):
                    # Parquet is read a column at a time, so its size needs no limit.
                    return cast(bytes, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
                _check_size(size)
                data = _read(file, MOST_BYTES, size)
    except FileNotFoundError:
        raise InputError("There is no file of that name. Check the path.") from None
    except OSError as error:
        raise InputError(f"{error.strerror}. Name a file that you can read.") from None
    _check_size(len(data))
    return data


def start_digest(data: bytes) -> Callable[[], str]:
    """Starts the SHA-256 of what `load` gave, on any spare core. The result waits for it."""
    found = hashlib.sha256()
    if isinstance(data, mmap.mmap):
        for start in range(0, len(data), _BLOCK):
            found.update(data[start : start + _BLOCK])
            if hasattr(mmap, "MADV_DONTNEED"):  # a mapped file may be larger than the memory
                data.madvise(mmap.MADV_DONTNEED, start, _BLOCK)
    elif len(data) > _BLOCK and pa.cpu_count() > 1:
        pool = ThreadPoolExecutor(1)
        hashing = pool.submit(found.update, data)
        pool.shutdown(wait=False)
        return lambda: hashing.result() or found.hexdigest()
    else:
        found.update(data)
    return found.hexdigest


def unpack(data: bytes) -> bytes:
    """Returns the content of gzip, bzip2 or xz, and anything else as it is."""
    for magic, opened in _PACKED.items():
        if re.match(magic, data):
            with damaged("a compressed file", *_STREAM_ERRORS), opened(io.BytesIO(data)) as file:
                unpacked = _read(file, most_unpacked(len(data)))
            check_unpacked(len(unpacked), len(data))
            return unpacked
    return data


def unzip(data: bytes) -> dict[str, bytes]:
    """Returns every file of a zip archive, held to the sizes that it declares."""
    with (
        damaged("a zip archive", *_ZIP_ERRORS, *_STREAM_ERRORS),
        zipfile.ZipFile(io.BytesIO(data)) as archive,
    ):
        members = [
            member
            for member in archive.infolist()
            if member.filename and not member.is_dir() and "__MACOSX" not in member.filename
        ]
        check_unpacked(sum(member.file_size for member in members), len(data))
        # zipfile puts no bound on one step of the other methods.
        if {member.compress_type for member in members} - {0, zipfile.ZIP_DEFLATED}:
            raise InputError("It is zipped by an unusual method. Unpack it first.")
        return {m.filename: _read(archive.open(m), m.file_size) for m in members}


def as_utf8(data: bytes, encoding: str | None, notes: list[str]) -> bytes:
    # Only a control character or a byte that is not UTF-8 could overturn the verdict on the head.
    # Where that is cp1252, chardet would say UTF-8 of the whole, or else it is ASCII.
    if (
        not encoding
        and len(data) > _EVIDENCE
        and _detect(data[:_EVIDENCE]) in ("utf-8", "utf-8-sig", "cp1252")
        and _is_clean_utf8(data)
    ):
        # The codec drops one mark, and the last line here another.
        return data.removeprefix(codecs.BOM_UTF8).removeprefix(codecs.BOM_UTF8)
    guess = encoding or _detect(data)
    if guess is None:
        raise _binary()
    try:
        data = data.decode(guess).encode()
    except LookupError:
        raise InputError(f"--encoding {guess!r} is unknown. Try utf-8 or cp1252.") from None
    except UnicodeError:
        raise InputError(
            f"It is not text in {guess}. If it is text, name its encoding with --encoding."
        ) from None
    head = data[:4096]
    # Nearly any bytes are valid UTF-16, but a table has a separator or a line end, in ASCII.
    is_noise = guess.startswith("utf-16-") and min(head, default=0) > 127
    if is_noise or len(_CONTROLS.findall(head)) > len(head) / 20:
        raise _binary()
    if encoding is None and guess == "cp1252" and not data.isascii():
        notes.append("It is not UTF-8, so it was read as Windows-1252 (--encoding).")
    # Fixed-width exports pad with NULs, and DOS ends a file with Ctrl-Z.
    return data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a").replace(b"\0", b"")


def lines(text: bytes) -> Iterator[str]:
    """Yields each line with its end, which is LF, CRLF or CR."""
    with io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="") as file:
        while line := file.readline(_LONGEST_LINE + 1):
            if len(line) > _LONGEST_LINE:
                raise InputError(
                    f"A line is longer than the limit of {_LONGEST_LINE:,} characters. Save a "
                    "table with one row on each line."
                )
            yield line


def count(text: bytes, byte: bytes) -> int:
    """Returns `text.count(byte)`, several times faster."""
    if byte not in text:
        return 0
    return sum(int(np.count_nonzero(block == ord(byte))) for block in _blocks(text))


def pieces(text: bytes, cuts: Sequence[int]) -> pa.Array:
    """Returns the bytes between each cut and the next, without copying them."""
    buffers = [None, pa.py_buffer(np.array(cuts, np.int64)), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_binary(), len(cuts) - 1, buffers)


def _blocks(data: bytes) -> Iterator[NDArray[np.uint8]]:
    view = np.frombuffer(data, np.uint8)
    return (view[start : start + _CACHED] for start in range(0, len(view), _CACHED))


def _detect(data: bytes) -> str | None:
    return chardet.detect(
        data.translate(_AS_TABS),
        max_bytes=len(data) + 1,  # a file's one accent may be in its last row
        include_encodings=_ENCODINGS,
        compat_names=False,
    )["encoding"]


def _is_clean_utf8(data: bytes) -> bool:
    """Returns whether it is valid, and has no control characters but white space: 9 to 13."""
    try:
        pieces(data, [0, len(data)]).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return all(block.min() >= 9 and (block - 14).min() >= 32 - 14 for block in _blocks(data))


def _binary() -> InputError:
    return InputError(
        "It is binary, and not Parquet, xlsx, NumPy or IDX. Save the table as CSV, or name its "
        "encoding with --encoding."
    )


def _read(file: Any, most: int, expected: int = 0) -> bytes:
    """Returns the file's content, but stops soon after `most` bytes."""
    content = io.BytesIO(file.read(expected))  # it is not copied unless more follows
    content.seek(0, io.SEEK_END)
    while content.tell() <= most and (block := file.read(_BLOCK)):
        content.write(block)
    return content.getvalue()


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"It is larger than the limit of {MOST_BYTES:,} bytes. Bring a random sample of its "
            "rows."
        )

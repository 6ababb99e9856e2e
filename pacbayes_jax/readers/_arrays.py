"""NumPy and IDX files: a matrix or a stack of images, perhaps with its labels beside it."""

import io
import math
import re
import struct
import tokenize
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from pacbayes_jax._errors import InputError
from pacbayes_jax.readers._bytes import damaged
from pacbayes_jax.readers._limits import check_shape
from pacbayes_jax.readers._sheet import Sheet, by_name, positions
from pacbayes_jax.tables import preview

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_NPY_ERRORS = (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, IndexError)
_ROWS = re.compile(r"(?<![a-z])(x|data|images|features|inputs)(?![a-z])", re.IGNORECASE)
_LABELS = ("y", "Y", "target", "targets", "labels", "label")


def parse_npy(data: bytes) -> NDArray[Any]:
    """Returns the array, without np.load, which would allocate whatever the header claims."""
    file = io.BytesIO(data)
    with damaged("a NumPy file", *_NPY_ERRORS, tokenize.TokenError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about files from Python 2
        is_first = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, is_fortran, dtype = header(file)
        if dtype.hasobject:
            raise InputError(
                "It holds pickled objects, which could run code when opened. Save numbers or "
                "text, or use CSV."
            )
        return _view(data, file.tell(), dtype, shape, is_fortran)


def parse_idx(data: bytes) -> NDArray[Any]:
    with damaged("an IDX file", ValueError, KeyError, struct.error):
        code, rank = struct.unpack_from(">2xBB", data)
        shape = struct.unpack_from(f">{rank}I", data, 4)
        return _view(data, 4 + 4 * rank, np.dtype(IDX_TYPES[code]), shape, False)


def _view(
    data: bytes, start: int, dtype: np.dtype[Any], shape: tuple[int, ...], is_fortran: bool
) -> NDArray[Any]:
    size = math.prod(shape) * dtype.itemsize
    if size != len(data) - start or min(shape, default=0) < 0:
        raise ValueError(f"{len(data) - start:,} bytes for the shape {shape}")
    array = np.frombuffer(data, dtype, offset=start).reshape(
        shape, order="F" if is_fortran else "C"
    )
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def read_npz(parts: Mapping[str, bytes], chosen: str | None) -> Sheet:
    arrays = {name.removesuffix(".npy"): content for name, content in parts.items()}
    names = list(arrays)
    if chosen is None:
        rows = [name for name in names if _ROWS.search(name)]
        rows = [name for name in rows if "train" in name.lower()] or rows
        if names in (["arr_0", "arr_1"], names[:1]):
            rows = names[:1]
        chosen = rows[0] if len(rows) == 1 else None
    if chosen not in arrays:
        raise InputError(f"It holds {preview(names)}. Choose the array of rows with --sheet.")
    partners = ["arr_1", *(_ROWS.sub(word, chosen) for word in _LABELS), *_LABELS]
    partner = next((name for name in partners if name in arrays and name != chosen), None)
    sheet = read_array(parse_npy(arrays[chosen]), f"the NumPy array {chosen!r}")
    if partner is not None:
        add_labels(sheet, as_labels(parse_npy(arrays[partner])), partner)
    if others := [name for name in names if name not in (chosen, partner)]:
        sheet.notes.append(f"Its other arrays were not read (--sheet): {preview(others)}.")
    return sheet


def read_array(array: NDArray[Any], kind: str) -> Sheet:
    if not array.ndim or not array.size:
        raise InputError(f"It holds an array of shape {array.shape}, and needs one with rows.")
    if array.dtype.names and array.ndim == 1:
        check_shape(len(array), len(names := array.dtype.names), array.nbytes)
        return _sheet(names, [array[name] for name in names], True, kind)
    width = array.size // len(array)
    check_shape(len(array), width, array.nbytes)
    if array.ndim == 4 and 1 in (array.shape[1], array.shape[3]):
        array = array[:, 0] if array.shape[1] == 1 else array[..., 0]
    if array.ndim == 3 and array.dtype.kind in "biuf":
        return Sheet({}, False, [kind], images=array)
    matrix = array.reshape(len(array), width)
    return _sheet(positions(width), list(matrix.T), False, kind)


def _sheet(names: Sequence[str], columns: Sequence[NDArray[Any]], named: bool, kind: str) -> Sheet:
    sheet = Sheet(by_name(names, map(_column, columns)), named, [kind])
    types = zip(sheet.columns, (column.dtype.name for column in columns), strict=True)
    sheet.narrow = {name: dtype for name, dtype in types if dtype in ("float16", "float32")}
    return sheet


def as_labels(array: NDArray[Any]) -> pa.Array:
    if not array.ndim or array.size != len(array):
        raise InputError(f"The labels have the shape {array.shape}. Give one for each row.")
    return _column(array.reshape(-1))


def add_labels(sheet: Sheet, labels: pa.Array, name: str) -> None:
    if len(labels) != len(sheet):
        raise InputError(
            f"It has {len(sheet):,} rows but {len(labels):,} labels. Give one for each row."
        )
    if sheet.target is not None:
        del sheet.columns[sheet.target]
    sheet.columns = by_name([*sheet.columns, name], [*sheet.columns.values(), labels])
    sheet.target = name


def _column(values: NDArray[Any]) -> pa.Array:
    kind = values.dtype.kind
    if values.ndim != 1 or kind not in "biufMUS":
        raise InputError(f"It holds {values.dtype!s:.40}. Save numbers, dates or text.")
    with damaged("a NumPy file", ValueError, OverflowError, pa.ArrowException):
        if kind in "fM":
            with np.errstate(all="ignore"):
                values = values.astype("f8" if kind == "f" else "M8[us]")
        column = pa.array(np.ascontiguousarray(values))
        return column.cast(pa.string()) if kind == "S" else column

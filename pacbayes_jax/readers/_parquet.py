"""Parquet files, through pyarrow."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pacbayes_jax.readers._bytes import damaged
from pacbayes_jax.readers._hints import Hints
from pacbayes_jax.readers._limits import check_shape, check_unpacked
from pacbayes_jax.readers._sheet import Sheet, by_name
from pacbayes_jax.tables import scratch, tidy

_NARROW = {pa.float16(): "float16", pa.float32(): "float32"}
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_ERRORS = (pa.ArrowException, OSError, ValueError, KeyError, TypeError, AttributeError)


def read_parquet(data: bytes, hints: Hints) -> Sheet:
    with damaged("a Parquet file", *_ERRORS):
        file = pq.ParquetFile(pa.BufferReader(data))
        schema, about = file.schema_arrow, file.metadata
        blocks = [about.row_group(i) for i in range(about.num_row_groups)]
        rows, is_number = sum(b.num_rows for b in blocks), [_is_number(f.type) for f in schema]
        check_shape(rows, about.num_columns, len(data), on_disk=sum(is_number))
        # Numbers are limited as cells, and do not stay in memory.
        unpacked = sum(block.total_byte_size for block in blocks) - 8 * rows * sum(is_number)
        check_unpacked(unpacked, len(data))
        # As dictionaries, so that a long text in many rows is measured before it is copied.
        text = [field.name for field in schema if _is_text(field.type)]
        # In nanoseconds, Spark's INT96 times wrap around outside the years 1677 to 2262.
        unit = "ns" if hints.format_1 else "us"
        file = pq.ParquetFile(
            pa.BufferReader(data), read_dictionary=text, coerce_int96_timestamp_unit=unit
        )
        by_name([tidy(name) for name in schema.names], schema.names)
        kept = iter(scratch((sum(is_number), rows)))
        table = [
            _moved(_read_column(file, name), next(kept)) if numeric else _read_column(file, name)
            for name, numeric in zip(schema.names, is_number, strict=True)
        ]
        check_unpacked(sum(_text_bytes(chunk) for one in table for chunk in one.chunks), len(data))
        # pandas stores its index last, where it would be taken for the target.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        order = sorted(range(len(schema)), key=lambda j: schema[j].name not in index)
        names = [tidy(schema[j].name) for j in order]
        columns = by_name(names, (_simplify(table[j]) for j in order))
    sheet = Sheet(columns, True, ["Parquet"])
    sheet.unmerged = {tidy(field.name) for field in schema if pa.types.is_dictionary(field.type)}
    sheet.narrow = {tidy(f.name): _NARROW[f.type] for f in schema if f.type in _NARROW}
    sheet.spare = {name for name in names if re.fullmatch(r"__index_level_\d+__|Unnamed: 0", name)}
    if sheet.spare:
        sheet.notes.append("Its index was left out.")
    return sheet


def _read_column(file: pq.ParquetFile, name: str) -> pa.ChunkedArray:
    column = file.read([name], use_threads=False).column(name)
    column.validate(full=True)
    return column


def _moved(column: pa.ChunkedArray, room: NDArray[Any]) -> pa.ChunkedArray:
    """Returns the same numbers, held in `room`, which for a large table is a temporary file."""
    values = pc.fill_null(column, 0).to_numpy()
    kept = room.view(values.dtype)[: len(values)]
    kept[:] = values
    return pa.chunked_array([pa.array(kept, mask=column.is_null().to_numpy())])


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64())


def _is_text(kind: pa.DataType) -> bool:
    return kind in (
        pa.string(),
        pa.large_string(),
        pa.string_view(),
        pa.binary(),
        pa.large_binary(),
    )


def _text_bytes(chunk: pa.Array) -> int:
    if not pa.types.is_dictionary(chunk.type) or not _is_text(chunk.type.value_type):
        return 0
    lengths = pc.binary_length(chunk.dictionary.cast(pa.large_binary()))
    return pc.sum(lengths.take(chunk.indices)).as_py() or 0


def _simplify(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        column = column.cast(pa.timestamp("us"), safe=False)
    elif pa.types.is_duration(kind):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        column = pc.divide(ticks, _PER_SECOND[kind.unit])
    elif pa.types.is_float16(kind):
        column = column.cast(pa.float32())
    elif kind in (pa.large_string(), pa.string_view()):
        column = column.cast(pa.string())
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

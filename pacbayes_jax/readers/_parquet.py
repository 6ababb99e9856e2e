"""Parquet files, through pyarrow."""

import re

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pacbayes_jax.readers._bytes import damaged
from pacbayes_jax.readers._limits import check_shape, check_unpacked
from pacbayes_jax.readers._sheet import Sheet, by_name
from pacbayes_jax.readers._words import tidy

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_ERRORS = (pa.ArrowException, OSError, ValueError, KeyError, TypeError, AttributeError)


def read_parquet(data: bytes) -> Sheet:
    with damaged("a Parquet file", *_ERRORS):
        file = pq.ParquetFile(pa.BufferReader(data))
        schema, about = file.schema_arrow, file.metadata
        blocks = [about.row_group(i) for i in range(about.num_row_groups)]
        check_shape(sum(block.num_rows for block in blocks), about.num_columns, len(data))
        check_unpacked(sum(block.total_byte_size for block in blocks), len(data))
        # As dictionaries, so that a long text in many rows is measured before it is copied.
        text = [field.name for field in schema if _is_text(field.type)]
        table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=text).read(use_threads=False)
        table.validate(full=True)
        chunks = (chunk for column in table.columns for chunk in column.chunks)
        check_unpacked(sum(map(_text_bytes, chunks)), len(data))
        # pandas stores its index last, where it would be taken for the target.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        order = sorted(range(len(schema)), key=lambda j: schema[j].name not in index)
        names = [tidy(schema[j].name) for j in order]
        columns = by_name(names, (_simplify(table.column(j)) for j in order))
    sheet = Sheet(columns, True, ["Parquet"])
    sheet.text = {tidy(field.name) for field in schema if pa.types.is_dictionary(field.type)}
    sheet.spare = {name for name in names if re.fullmatch(r"__index_level_\d+__|Unnamed: 0", name)}
    if sheet.spare:
        sheet.notes.append("Its index was left out.")
    return sheet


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
    return column.combine_chunks()

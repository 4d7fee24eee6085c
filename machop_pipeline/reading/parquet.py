"""Reads a Parquet file, whose few bytes may stand for very many."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.runtime import limits
from machop_pipeline.runtime.errors import InputError

_BYTES_A_VALUE = 4  # even an empty one


def read_parquet(name: str, data: bytes) -> pa.Table:
    try:
        table = _read_within_limits(name, data)
    except (pa.ArrowException, OSError):
        raise InputError(f"{name}: is not a readable Parquet file. Export it again.") from None
    kept = [n for n, key in enumerate(table.column_names) if not key.startswith("__index_level_")]
    return table.select(kept)


def _read_within_limits(name: str, data: bytes) -> pa.Table:
    import pyarrow.parquet as pq

    about, limit = pq.read_metadata(pa.BufferReader(data)), limits.unpacked_size(len(data))
    limits.RECORDS.check(about.num_rows, name)
    limits.COLUMNS.check(about.num_columns, name)
    groups, columns = range(about.num_row_groups), range(about.num_columns)
    chunks = [about.row_group(group).column(column) for group in groups for column in columns]
    stored = (max(c.total_uncompressed_size, _BYTES_A_VALUE * c.num_values) for c in chunks)
    limit.check(sum(stored), name)
    # A repeated text is stored once, and is measured before it is copied into each row.
    file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=list(columns))
    table = pa.concat_tables(map(file.read_row_group, groups)) if groups else file.read()
    limit.check(sum(_text_size(chunk) for column in table.columns for chunk in column.chunks), name)
    return table


def _text_size(values: pa.Array) -> int:
    if pa.types.is_dictionary(values.type):
        return pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
    if pa.types.is_struct(values.type):
        return sum(map(_text_size, values.flatten()))
    return _text_size(values.values) if pa.types.is_nested(values.type) else 0

"""Gives typed values the text that they would have in a CSV file."""

from __future__ import annotations

import datetime
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from machop_pipeline.runtime import limits
from machop_pipeline.runtime.records import Record

LIST_SEPARATOR = ", "


@dataclass(frozen=True)
class Sheet:
    """A file's rows as text. `numbers` holds what the user's own tools call each row."""

    name: str
    columns: pa.Table
    numbers: NDArray[np.int64]
    unit: str = "row"
    documents: list[Record] | None = None  # only where the records are nested

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.numbers[row]}"

    def trimmed(self, column: str) -> pa.Array:
        """A column without the spaces around its values, and null where blank."""
        return blank_to_null(pc.utf8_trim_whitespace(self.columns[column].combine_chunks()))

    def check_size(self) -> None:
        limits.RECORDS.check(len(self), self.name)
        limits.COLUMNS.check(self.columns.num_columns, self.name)
        if self.columns.get_total_buffer_size() <= limits.RECORD_SIZE.most:
            return
        sizes = np.zeros(len(self), np.int64)
        for name, column in zip(self.columns.column_names, self.columns.columns, strict=True):
            lengths = pc.binary_length(column).fill_null(0).to_numpy()
            limits.COLUMN_SIZE.check(lengths.sum(dtype=np.int64), f"{self.name}, column {name!r}")
            sizes += lengths
        for row in np.flatnonzero(sizes > limits.RECORD_SIZE.most)[:1]:
            raise limits.RECORD_SIZE.passed(self.place(row))

    def without_blank_rows(self) -> Sheet:
        blank = np.arange(len(self))
        for column in self.columns.columns:
            if not len(blank):
                break
            values = pc.utf8_trim_whitespace(column.take(blank))
            blank = blank[pc.equal(values, "").fill_null(True).to_numpy()]
        if not len(blank):
            return self
        kept = np.delete(np.arange(len(self)), blank)
        documents = self.documents and [self.documents[row] for row in kept]
        return Sheet(self.name, self.columns.take(kept), self.numbers[kept], self.unit, documents)


def blank_to_null(texts: pa.Array) -> pa.Array:
    blank = pc.equal(texts, "")
    return pc.if_else(blank, None, texts) if pc.any(blank).as_py() else texts


def cell_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value or None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    # NaN and NaT differ from themselves, and pandas' NA answers with itself.
    if value is None or (differs := value != value) is value or differs:
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def column_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):
        # Arrow would write a long whole number, such as a barcode, with an exponent.
        column = pc.if_else(pc.is_nan(column), None, column)
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        whole = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False)
        return pc.coalesce(whole.cast(pa.string()), column.cast(pa.string()))
    texts = column.cast(pa.string())
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(texts, r"( 00:00:00)?(\.0+)?$", "")
    return blank_to_null(texts)


def flatten(
    records: Sequence[Record], place: Callable[[int], str] = lambda row: f"record {row + 1}"
) -> tuple[pa.Table, list[Record] | None]:
    """One column for each dotted path, and the records too if any is nested."""
    columns: dict[str, list[str | None]] = {}
    items: dict[str, list[str]] = {}  # of the current record's lists, after the first
    nested = False

    def put(row: int, path: str, value: Any, depth: int) -> None:
        nonlocal nested
        if isinstance(value, dict | list | tuple | np.ndarray):
            nested = True
            if depth >= limits.DEPTH.most:
                raise limits.DEPTH.passed(place(row))
            if isinstance(value, dict):
                for key, inner in value.items():
                    put(row, f"{path}.{key}", inner, depth + 1)
            else:
                for inner in value:
                    put(row, path, inner, depth + 1)
            return
        if path not in columns:
            columns[path] = []
            limits.COLUMNS.check(len(columns), place(row))
            limits.CELLS.check(len(columns) * len(records), place(row))
        if not (text := cell_text(value)):
            return
        # Columns grow as they are filled, so that a refusal comes before the memory is spent.
        column = columns[path]
        if len(column) > row:
            items.setdefault(path, []).append(text)
        else:
            if len(column) < row:
                column.extend(repeat(None, row - len(column)))
            column.append(text)

    for row, record in enumerate(records):
        for key, value in record.items():
            put(row, str(key).strip(), value, 1)
        while items:
            path, later = items.popitem()
            columns[path][row] = LIST_SEPARATOR.join([str(columns[path][row]), *later])
    for column in columns.values():
        column.extend(repeat(None, len(records) - len(column)))
    table = pa.table({path: pa.array(column, pa.string()) for path, column in columns.items()})
    return table, list(records) if nested else None


def to_json(records: Sequence[Record]) -> pa.Array:
    return pa.array([json.dumps(_as_text(r), ensure_ascii=False) for r in records], pa.string())


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_text(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_as_text(inner) for inner in value]
    return cell_text(value)

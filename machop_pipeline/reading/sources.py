"""The one entrance for input: any file or DataFrame becomes a sheet of text."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from machop_pipeline.reading import documents, grids
from machop_pipeline.reading.cells import Sheet, column_text
from machop_pipeline.reading.delimited import read_delimited
from machop_pipeline.reading.parquet import read_parquet
from machop_pipeline.reading.workbooks import read_workbook
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.files import plain_suffix, read_bytes, read_text

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame | pa.Table"


def read_sheet(source: Source, name: str | None = None) -> Sheet:
    sheet = _read_any(source, name)
    sheet.check_size()
    return sheet


def _read_any(source: Source, name: str | None) -> Sheet:
    if not isinstance(source, str | os.PathLike):
        return _read_frame(name or "the DataFrame", source)
    path = Path(source)
    name = name or str(path)
    match plain_suffix(path):
        case ".csv":
            return read_delimited(name, read_text(path).encode(), ",")
        case ".tsv" | ".tab":
            return read_delimited(name, read_text(path).encode(), "\t")
        case ".xlsx" | ".xlsm":
            return read_workbook(name, read_bytes(path))
        case ".parquet" | ".pq":
            return _read_arrow(name, read_parquet(name, read_bytes(path)))
        case ".json":
            return documents.read_json(name, read_text(path))
        case ".jsonl" | ".ndjson":
            text = read_text(path)
            is_list = re.match(r"\s*\[\s*\{", text)
            return (documents.read_json if is_list else documents.read_json_lines)(name, text)
        case ".txt":
            return _read_txt(name, read_text(path))
    raise InputError(
        f"{name}: the format is unknown. Give a .csv, .tsv, .xlsx, .parquet, .json, .jsonl or "
        ".txt file, which may be gzipped, or a folder of documents."
    )


def _read_txt(name: str, text: str) -> Sheet:
    # Spreadsheets save a tab-separated table as .txt.
    header = text.partition("\n")[0].split("\t")
    if len(header) > 1 and any(map(grids.ID_HEADER.fullmatch, header)):
        return read_delimited(name, text.encode(), "\t")
    return documents.read_lines(name, text)


def _read_frame(name: str, frame: Any) -> Sheet:
    if not hasattr(frame, "iloc"):
        if not hasattr(frame, "__arrow_c_stream__"):
            raise InputError(f"{name}: a {type(frame).__name__} is not a path or a DataFrame.")
        return _read_arrow(name, pa.table(frame))
    if frame.ndim == 1:
        frame = frame.to_frame()
    if levels := [key for key in frame.index.names if key is not None and key not in frame]:
        frame = frame.reset_index(levels)
    names = grids.unique_names([str(key) for key in frame.columns])
    try:
        columns = [pa.array(column, from_pandas=True) for _, column in frame.items()]
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):  # a column of mixed types
        cells = frame.astype(object).where(frame.notna(), None).to_numpy()
        return _read_records(name, [dict(zip(names, row, strict=True)) for row in cells])
    return _read_arrow(name, pa.table(columns, names))


def _read_arrow(name: str, table: pa.Table) -> Sheet:
    table = table.rename_columns(grids.unique_names(table.column_names))
    try:
        columns = pa.table([column_text(column) for column in table.columns], table.column_names)
    except pa.ArrowException:  # lists, structs and other types with no cast to text
        return _read_records(name, table.to_pylist(maps_as_pydicts="lossy"))
    return Sheet(name, columns, np.arange(len(table)), "position")


def _read_records(name: str, records: list[dict[str, Any]]) -> Sheet:
    return documents.sheet_from_values(name, records, range(len(records)), "position")

"""Reads a collection and settles its ids."""

from __future__ import annotations

import os
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.reading.cells import Sheet, to_json
from machop_pipeline.reading.folders import holds_documents, read_documents
from machop_pipeline.reading.sources import Source, read_sheet
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Collection


def read_collection(
    source: Source, *, id_column: str | None = None, name: str | None = None
) -> Collection:
    """The id is the column that `id_column` names, else `id`, else the row number from 0.

    In a folder of documents, it is the file's path inside the folder.
    """
    if isinstance(source, str | os.PathLike) and holds_documents(Path(source)):
        return read_documents(Path(source), name or str(source))
    sheet = read_sheet(source, name)
    key = find_column(sheet.columns, id_column or "id")
    if key is not None:
        sheet = sheet.without_blank_rows()
    if not len(sheet):
        raise InputError(f"{sheet.name} holds no records. Give a file with at least one.")
    if key is None and id_column is not None:
        raise InputError(
            f"{sheet.name} has no id column {id_column!r}. "
            f"Choose from: {', '.join(sheet.columns.column_names)}."
        )
    attributes = sheet.columns if key is None else sheet.columns.drop_columns(key)
    if not attributes.num_columns:
        raise InputError(f"{sheet.name} holds nothing to compare. Give it a column besides the id.")
    documents = sheet.documents
    if documents and key is not None:
        documents = [_without(document, key) for document in documents]
    return Collection(
        name=sheet.name,
        ids=pa.array(np.arange(len(sheet))).cast(pa.string()) if key is None else _ids(sheet, key),
        attributes=attributes.combine_chunks(),
        nested=to_json(documents) if documents else None,
        ids_are_row_numbers=key is None,
    )


def find_column(table: pa.Table, wanted: str) -> str | None:
    """The column of that name, or else the first that differs only in case or composed accents."""
    if wanted in table.column_names:
        return wanted
    folded = _folded(wanted)
    return next((name for name in table.column_names if _folded(name) == folded), None)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def attribute_values(collection: Collection, wanted: str, setting: str) -> pa.Array:
    """The attribute that a setting names."""
    name = find_column(collection.attributes, wanted)
    if name is None:
        raise InputError(
            f"{setting}: {collection.name} has no attribute {wanted!r}. "
            f"Choose from: {', '.join(collection.attributes.column_names)}."
        )
    return collection.attributes[name].combine_chunks()


def _ids(sheet: Sheet, key: str) -> pa.Array:
    ids = sheet.trimmed(key)
    remedy = "Give each record an id of its own, or name another column with --id."
    if ids.null_count:
        row = pc.index(ids.is_null(), True).as_py()
        raise InputError(f"{sheet.place(row)}: the id in column {key!r} is blank. {remedy}")
    codes = ids.dictionary_encode().indices.to_numpy()
    if codes.max() + 1 < len(ids):
        # Codes count up from 0 until the first repeat, whose code is the earlier row.
        row = int(np.argmax(codes != np.arange(len(ids))))
        raise InputError(
            f"{sheet.place(row)}: the id {ids[row].as_py()!r} is also that of "
            f"{sheet.unit} {sheet.numbers[codes[row]]}. {remedy}"
        )
    return ids


def _without(value: Any, path: str) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: _without(inner, path[len(f"{key}.") :]) if path.startswith(f"{key}.") else inner
        for key, inner in value.items()
        if str(key).strip() != path
    }

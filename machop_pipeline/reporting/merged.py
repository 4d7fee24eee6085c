"""merged.csv, which holds users' text and may be opened in a spreadsheet."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from machop_pipeline.runtime.drafts import whole_file

_FORMULA, _NUMBER = r"^(?:\s*[=+\-@]|[\t\r])", r"^[+\-]\d+(?:[.,]\d+)?$"
_MAY_START_FORMULA = np.isin(np.arange(256), list(b"=+-@ \t\r\n\f"))


def write_merged(merged: pa.Table, path: Path) -> None:
    names = _defused(pa.array(merged.column_names)).to_pylist()
    columns = [
        column
        if pa.types.is_integer(column.type)
        else pa.chunked_array(map(_defused, column.chunks))
        for column in merged.columns
    ]
    with whole_file(path) as draft, draft.open("wb") as file:
        csv.write_csv(pa.table(columns, names), file, csv.WriteOptions(batch_size=8192))


def _defused(texts: pa.Array) -> pa.Array:
    """With an apostrophe before whatever a spreadsheet would run."""
    texts = texts.cast(pa.large_string())
    _, offsets, letters = texts.buffers()
    starts = np.frombuffer(offsets, np.int64, len(texts), 8 * texts.offset)
    # First letters rule out most columns, in far less time than a regular expression takes.
    if (
        not letters
        or not _MAY_START_FORMULA[np.frombuffer(letters, np.uint8).take(starts, mode="clip")].any()
    ):
        return texts
    runs, is_number = (pc.match_substring_regex(texts, kind) for kind in (_FORMULA, _NUMBER))
    return pc.if_else(pc.and_not(runs, is_number), pc.binary_replace_slice(texts, 0, 0, "'"), texts)

"""Finds the header among rows of cells, as CSV files and workbooks hold them."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pyarrow as pa

from machop_pipeline.reading.cells import Sheet, blank_to_null
from machop_pipeline.reading.headerless import cell_like_data, names_columns
from machop_pipeline.reading.totals import without_total
from machop_pipeline.runtime import limits
from machop_pipeline.runtime.errors import InputError

log = logging.getLogger(__name__)

SAMPLE_ROWS = 200
_SPREADSHEET_WIDTH = 16_384  # an export may pad each row to this
ID_HEADER = re.compile(r"\s*(\w+[_ ])?id\s*", re.IGNORECASE)
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,/:-]*\s*")

Row = Sequence[str]


def extent(row: Row) -> int:
    """The number of cells up to the last filled one."""
    return next((end for end in range(len(row), 0, -1) if row[end - 1].strip()), 0)


def find_header(rows: Sequence[Row]) -> int:
    """The first row as wide as the table, if only a title and notes stand above it."""
    filled = [number for number, row in enumerate(rows[:SAMPLE_ROWS]) if extent(row)]
    if not filled:
        return 0
    width = sorted(extent(rows[number]) for number in filled)[len(filled) * 3 // 4]
    for number in filled[:10]:
        cells = [cell.strip() for cell in rows[number] if cell.strip()]
        if len(cells) > 1 and any(map(ID_HEADER.fullmatch, cells)):
            return number
        below = rows[number + 1] if number + 1 < len(rows) else []
        ids_below = sum(bool(ID_HEADER.fullmatch(cell)) for cell in below)
        if (ids_below and len(cells) <= width // 2) or (ids_below > 1 and len(cells) < width):
            continue  # captions that span groups of columns
        if extent(rows[number]) >= width:
            return filled[0] if any(map(_NUMBER.fullmatch, cells)) else number
        stands_apart = number + 1 not in filled
        if len(cells) > max(width // 2, 2 * stands_apart):
            break
    return filled[0]


def unique_names(header: Row) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or f"column {number}"
        while name in names:
            name = f"{name} ({number})"
        names[name] = None
    return list(names)


def check_width(name: str, cells: int) -> None:
    if cells > _SPREADSHEET_WIDTH:
        raise limits.COLUMNS.passed(name)


def sheet_from_rows(name: str, rows: Sequence[Row], header_at: int) -> Sheet:
    check_width(name, max(map(len, rows)))
    columns = [pa.array(c[1:], pa.string()) for c in zip_longest(*rows[header_at:], fillvalue="")]
    return sheet_from_columns(name, rows[: header_at + 1], columns)


def sheet_from_columns(name: str, top: Sequence[Row], columns: Sequence[pa.Array]) -> Sheet:
    """`top` is the rows down to the header, and `columns` the cells below it."""
    if not columns or not extent(top[-1]):
        raise InputError(f"{name} is empty and holds no records. Give it a header and rows.")
    header = [*top[-1], *[""] * (len(columns) - len(top[-1]))]
    if not any(map(ID_HEADER.fullmatch, header)):
        below = [column[:SAMPLE_ROWS].fill_null("").to_pylist() for column in columns]
        if cell := header[0] if _NUMBER.fullmatch(header[0]) else cell_like_data(header, below):
            raise InputError(
                f"{name}, row {len(top)}: holds {cell!r}, which looks like data. Add a header row "
                "that names the columns, with id for any ids. If this is one, rename that column."
            )
        if not names_columns(header, below):
            log.warning(
                "%s: took row %d, which starts with %r, as the header. If it is a record, add one.",
                *(name, len(top), header[0]),
            )
    if any(map(extent, top[:-1])):
        log.warning("%s: took row %d as the header, and the rows above as a title.", name, len(top))
    named = zip(unique_names(header), header, map(blank_to_null, columns), strict=True)
    table = pa.table(
        {
            key: column
            for key, cell, column in named
            if cell.strip() or column.null_count < len(column)
        }
    )
    sheet = Sheet(name, table, np.arange(len(table)) + len(top) + 1)
    return without_total(sheet.without_blank_rows())

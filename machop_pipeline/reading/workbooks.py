"""Reads the first table in an xlsx workbook."""

from __future__ import annotations

import io
import logging
import re
from contextlib import closing
from itertools import islice
from typing import Any

from machop_pipeline.reading import grids
from machop_pipeline.reading.cells import Sheet, cell_text
from machop_pipeline.runtime import limits
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.files import zipped_sizes

log = logging.getLogger(__name__)

_COVER_ROWS = 30


def read_workbook(name: str, data: bytes) -> Sheet:
    import openpyxl

    try:
        zipped_sizes(data, name)
        with closing(openpyxl.load_workbook(io.BytesIO(data), True, data_only=True)) as book:
            for page in book.worksheets:
                page.reset_dimensions()  # some programs store a wrong size
            pages = [
                page
                for page in book.worksheets
                if page.sheet_state == "visible" and any(map(any, page.values))
            ]
            tables = [page for page in pages if not _is_cover(page)]
            chosen = tables or pages
            rows = _rows(name, chosen[0]) if chosen else [[]]
    except InputError:
        raise
    except Exception as error:  # openpyxl has no one error for a damaged file
        raise InputError(
            f"{name}: is not a readable workbook ({error!r}). Save it again as .xlsx."
        ) from error
    if tables and (len(tables) > 1 or tables[0] is not pages[0]):
        log.warning("%s: read only one of its sheets, %r.", name, tables[0].title)
    return grids.sheet_from_rows(name, rows, grids.find_header(rows))


def _is_cover(page: Any) -> bool:
    """Whether it holds just a few notes, one on a line."""
    filled = (cells for row in page.values if (cells := len(row) - row.count(None)))
    counts = list(islice(filled, _COVER_ROWS + 1))
    return len(counts) <= _COVER_ROWS and max(counts) == 1


def _rows(name: str, page: Any) -> list[list[str]]:
    rows: list[list[str]] = []
    width = 0
    for cells in page.rows:
        row = ["" if cell.value is None else _shown(cell) for cell in cells]
        rows.append(row[: grids.extent(row)])
        if rows[-1]:
            width = max(width, len(rows[-1]))
            limits.CELLS.check(width * len(rows), f"{name}, row {len(rows)}")
    while len(rows) > 1 and not rows[-1]:
        rows.pop()
    return rows


def _shown(cell: Any) -> str:
    text = cell_text(cell.value) or ""
    # A number formatted as 00000 is a code whose zeros the user sees.
    if text.isdecimal() and cell.data_type == "n" and re.fullmatch("0+", cell.number_format):
        return text.zfill(len(cell.number_format))
    # A workbook stores control characters as _x000D_, which openpyxl leaves as it is.
    return re.sub("_x(00[01][0-9A-F])_", lambda code: chr(int(code[1], 16)), text)

"""Reads the first filled sheet of an xlsx workbook."""

from __future__ import annotations

import io
import logging
import re
from contextlib import closing
from typing import Any

from machop_pipeline.reading import grids
from machop_pipeline.reading.cells import Sheet, cell_text
from machop_pipeline.runtime.errors import InputError

log = logging.getLogger(__name__)


def read_workbook(name: str, data: bytes) -> Sheet:
    import openpyxl

    try:
        with closing(openpyxl.load_workbook(io.BytesIO(data), True, data_only=True)) as book:
            for page in book.worksheets:
                page.reset_dimensions()  # some programs store a wrong size
            pages = [
                page
                for page in book.worksheets
                if page.sheet_state == "visible" and any(map(any, page.values))
            ]
            rows = [[_shown(cell) for cell in row] for row in pages[0].rows] if pages else [[]]
            has_more_tables = any(any(row[1:]) for page in pages[1:] for row in page.values)
    except Exception as error:  # openpyxl has no one error for a damaged file
        raise InputError(
            f"{name}: is not a readable workbook ({error!r}). Save it again as .xlsx."
        ) from error
    if has_more_tables:
        log.warning("%s: read only the first of its sheets, %r.", name, pages[0].title)
    return grids.sheet_from_rows(name, rows, grids.find_header(rows))


def _shown(cell: Any) -> str:
    text = cell_text(cell.value) or ""
    # A number formatted as 00000 is a code whose zeros the user sees.
    if text.isdecimal() and cell.data_type == "n" and re.fullmatch("0+", cell.number_format):
        return text.zfill(len(cell.number_format))
    # A workbook stores control characters as _x000D_, which openpyxl leaves as it is.
    return re.sub("_x(00[01][0-9A-F])_", lambda code: chr(int(code[1], 16)), text)

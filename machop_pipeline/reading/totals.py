"""Tells a row of totals below a table from a record."""

from __future__ import annotations

import logging
import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.reading.cells import Sheet

log = logging.getLogger(__name__)

_CAPTION = re.compile(r"(?i)(grand |sub-?)?(totals?|totale|totaal|sum|summe|somme|gesamt\w*) ?:?")
_ROUNDING = 1e-4


def without_total(sheet: Sheet) -> Sheet:
    """A firm may be named Total, so the row must also hold the sum of a column."""
    if len(sheet) < 3:
        return sheet
    cells = [(column, (column[-1].as_py() or "").strip()) for column in sheet.columns.columns]
    (_, caption), *others = [(column, cell) for column, cell in cells if cell]
    if not _CAPTION.fullmatch(caption) or not any(_ends_in_sum(column) for column, _ in others):
        return sheet
    log.warning("%s: left out this row, which adds up those above.", sheet.place(len(sheet) - 1))
    return replace(sheet, columns=sheet.columns[:-1], numbers=sheet.numbers[:-1])


def _ends_in_sum(column: pa.ChunkedArray) -> bool:
    for mark in ".,":
        digits = pc.replace_substring_regex(column, rf"[^-\d\pL{mark}]", "")
        digits = pc.replace_substring(digits, mark, ".")
        is_number = pc.match_substring_regex(digits, r"^-?\d+(\.\d+)?$")
        numbers = pc.if_else(is_number, digits, "0").fill_null("0").cast(pa.float64()).to_numpy()
        parts, total = numbers[:-1], numbers[-1]
        if (parts != 0).sum() > 1 and abs(parts.sum() - total) < _ROUNDING * abs(total):
            return True
    return False

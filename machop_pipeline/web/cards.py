"""Lays out records for the page. A value is a list of [text, differs]."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from machop_pipeline.reporting.side_by_side import filled_fields, shorten, view_pairs
from machop_pipeline.runtime.records import Collection, Sides, pair_rows, pair_table

LONGEST_VALUE = 30_000
LONGEST_SUMMARY = 160


def pair_fields(sides: Sides, pairs: pa.Table) -> list[list[dict[str, Any]]]:
    """Each pair's fields. A side is None where its collection has no such field."""
    if not len(pairs):
        return []
    left, right = pair_rows(pairs)
    shown = Sides(_readable(sides.left.take(left)), _readable(sides.partner.take(right)))
    held = {"left": _fields(sides.left, shown.left), "right": _fields(sides.partner, shown.partner)}
    rows = np.arange(len(pairs))
    return [
        [
            {"name": field.name}
            | {side: getattr(field, side) if field.name in held[side] else None for side in held}
            for field in view.fields
            if field.left or field.right
        ]
        for view in view_pairs(shown, pair_table(rows, rows), longest=LONGEST_VALUE)
    ]


def summaries(records: Collection) -> list[dict[str, str]]:
    texts = (" · ".join(filter(None, row.values())) for row in records.attributes.to_pylist())
    return [
        {"id": id, "text": shorten(text, LONGEST_SUMMARY)}
        for id, text in zip(records.ids.to_pylist(), texts, strict=True)
    ]


def outline(value: Any) -> str:
    """Nested data as indented lines."""
    if isinstance(value, dict):
        parts = ((key, outline(part)) for key, part in value.items())
        return "\n".join(
            _indented(f"{key}:\n{text}" if "\n" in text else f"{key}: {text}")
            for key, text in parts
            if text
        )
    if isinstance(value, list):
        items = list(filter(None, map(outline, value)))
        if all(len(item) <= 40 and "\n" not in item for item in items):
            return " · ".join(items)
        return "\n".join(_indented(f"• {item}") for item in items)
    return "" if value is None else str(value)


def _indented(text: str) -> str:
    return text.replace("\n", "\n   ")


def _readable(records: Collection) -> Collection:
    """The flat view joins lists, which parts a job's title from its dates."""
    if records.nested is None:
        return records
    rows = records.records()
    columns = {
        name: pa.array([outline(row.get(name)) or None for row in rows], pa.string())
        for name in dict.fromkeys(name for row in rows for name in row)
    }
    return replace(records, attributes=pa.table(columns)) if columns else records


def _fields(whole: Collection, shown: Collection) -> list[str]:
    return filled_fields(whole if whole.nested is None else shown)

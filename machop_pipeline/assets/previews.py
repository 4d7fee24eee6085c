"""The first rows of an asset's tables, with records in place of row numbers."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from machop_pipeline.runtime.artifact_store import Tables

ROWS = 10
CHARACTERS = 300


def previews(tables: Tables, records: Tables | None) -> dict[str, list[dict[str, Any]]]:
    found, sides = {}, None
    for name in tables.names():
        first = tables.read(name)[:ROWS]
        if "attributes" in first.column_names:
            first = first.select(["id", "attributes"])
        elif records and "left" in first.column_names:
            sides = sides or [records.read(s) for s in ("left", "right") if records.holds(s)]
            first = _with_records(first, sides[0], sides[-1])
        found[name] = [
            {column: _cell(value) for column, value in row.items()} for row in first.to_pylist()
        ]
    return found


def _with_records(pairs: pa.Table, left: pa.Table, right: pa.Table) -> pa.Table:
    columns = {
        f"{side}_{shown}": [records[stored][row].as_py() for row in pairs[side].to_pylist()]
        for shown, stored in (("id", "id"), ("record", "attributes"))
        for side, records in (("left", left), ("right", right))
    }
    others = (name for name in pairs.column_names if name not in ("left", "right"))
    return pa.table(columns | {name: pairs[name] for name in others})


def _cell(value: Any) -> str | int | float | None:
    if isinstance(value, dict):
        value = " | ".join(f"{name}: {text}" for name, text in value.items() if text)
    if isinstance(value, float):
        return None if value != value else round(value, 4)
    return value if value is None or isinstance(value, int) else str(value)[:CHARACTERS]

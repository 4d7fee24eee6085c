"""The first rows of an asset's tables, with records in place of row numbers."""

from __future__ import annotations

from typing import Any

from machop_pipeline.runtime.artifact_store import Tables, query

ROWS = 10
CHARACTERS = 300

FIRST_ROWS = f"SELECT * EXCLUDE (file_row_number) FROM shown LIMIT {ROWS}"
FIRST_RECORDS = f"SELECT id, attributes FROM shown LIMIT {ROWS}"
FIRST_PAIRS = f"""
    SELECT l.id AS left_id, r.id AS right_id, l.attributes AS left_record,
           r.attributes AS right_record, pair.* EXCLUDE ("left", "right", file_row_number)
    FROM (FROM shown LIMIT {ROWS}) pair
    JOIN left_records l ON l.file_row_number = pair."left"
    JOIN right_records r ON r.file_row_number = pair."right"
    ORDER BY pair.file_row_number
"""


def previews(tables: Tables, records: Tables | None) -> dict[str, list[dict[str, Any]]]:
    found = {}
    for name in tables.names():
        first = tables.read(name)[:ROWS]
        sql = FIRST_RECORDS if "attributes" in first.column_names else FIRST_ROWS
        views = {"shown": tables.for_query(name, range(ROWS))}
        if records and "left" in first.column_names:
            sql = FIRST_PAIRS
            for end in ("left", "right"):
                side = end if records.holds(end) else "left"
                views[f"{end}_records"] = records.for_query(side, first[end].to_pylist())
        found[name] = [
            {column: _cell(value) for column, value in row.items()}
            for row in query(sql, views).to_pylist()
        ]
    return found


def _cell(value: Any) -> str | int | float | None:
    if isinstance(value, dict):
        value = " | ".join(f"{name}: {text}" for name, text in value.items() if text)
    if isinstance(value, float):
        return None if value != value else round(value, 4)
    return value if value is None or isinstance(value, int) else str(value)[:CHARACTERS]

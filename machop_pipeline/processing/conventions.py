"""Cleans two tables together: one may show how the other's dates and numbers are to be read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.processing.cleaning import Doubts, clean_column, clean_table
from machop_pipeline.processing.spellings import (
    Convention,
    Conventions,
    Doubt,
    are_bare_dates,
    are_dates,
)
from machop_pipeline.runtime.records import Collection

_OUTWEIGHS = 3
_LEAST_SHARED = 0.1
_DATE_NAME = re.compile(r"(?i:(^|[\W_]|birth)(date|datum)|^(dob|born|birthday)$)|Date")


def clean_together(
    collections: Sequence[Collection],
) -> tuple[list[Collection], list[Conventions]]:
    """The cleaned collections, and for each the conventions that the other settled."""
    first = [clean_table(records.attributes) for records in collections]
    cleaned, settled = [], []
    for records, (table, doubts), (other, _) in zip(collections, first, first[::-1], strict=True):
        conventions = _settle(table, doubts, other) if len(collections) > 1 else {}
        for name, convention in conventions.items():
            column, doubts[name] = clean_column(records.attributes[name], convention)
            table = table.set_column(table.column_names.index(name), name, column)
        for name, doubt in doubts.items():
            if doubt:
                doubt.warn(f"{records.name}, column {name!r}")
        cleaned.append(replace(records, attributes=table))
        settled.append(conventions)
    return cleaned, settled


def _settle(table: pa.Table, doubts: Doubts, other: pa.Table) -> Conventions:
    conventions: Conventions = {}
    by_name = {_plain(name): other[name] for name in other.column_names}
    for name in table.column_names:
        namesake = by_name.get(_plain(name))
        counterparts = other.columns if namesake is None else [namesake]
        # By its values alone, a column of postcodes could be one of dates.
        is_named = namesake is not None or _DATE_NAME.search(name)
        if (doubt := doubts[name]) and (convention := _shared_reading(doubt, counterparts)):
            conventions[name] = convention
        elif is_named and are_bare_dates(table[name]) and any(map(are_dates, counterparts)):
            conventions[name] = "bare dates"
    return conventions


def _shared_reading(doubt: Doubt, counterparts: list[pa.ChunkedArray]) -> Convention | None:
    """The reading whose values the other table holds, if that is far more than the other's."""

    def shared(values: pa.Array) -> int:
        found = (column.filter(pc.is_in(column, values)) for column in counterparts)
        return max(pc.count_distinct(column).as_py() for column in found)

    (fewer, _), (more, best) = sorted((shared(v), key) for key, v in doubt.readings.items())
    possible = min(len(doubt.typed), len(counterparts[0]))
    return best if more > _OUTWEIGHS * fewer and more >= _LEAST_SHARED * possible else None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()

"""The most that Machop takes in. Each limit is far above real use, and docs/files.md lists them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from machop_pipeline.runtime.errors import InputError

_MB, _GB = 10**6, 10**9


@dataclass(frozen=True)
class Limit:
    name: str
    most: int
    unit: str
    remedy: str

    def check(self, amount: int, place: object) -> None:
        if amount > self.most:
            raise self.passed(place)

    def passed(self, place: object) -> InputError:
        return InputError(f"{place}: is past the limit on {self.name}, {self}. {self.remedy}.")

    def __str__(self) -> str:
        if self.unit != "bytes":
            return f"{self.most:,} {self.unit}"
        scale, unit = (_GB, "GB") if self.most >= _GB else (_MB, "MB")
        return f"{self.most / scale:.3g} {unit}"


FILE_SIZE = Limit("file size", 16 * _GB, "bytes", "Split the file")
UNPACKED_SIZE = Limit(
    "unpacked size", 200 * _MB, "bytes", "If the file is sound, save it as plain CSV"
)
PACKING_RATIO = 300
DOCUMENT_SIZE = Limit("a document's unpacked size", 25 * _MB, "bytes", "Save it as text")
RECORD_SIZE = Limit("record size", 10 * _MB, "bytes", "Shorten the record, or split it")
COLUMN_SIZE = Limit("a column's text", 2 * _GB, "bytes", "Split the file")
DEPTH = Limit("nesting depth", 64, "levels", "Flatten it")
COLUMNS = Limit("columns", 5000, "columns", "Keep those that describe a record")
# JSON and xlsx leave out empty cells, so a small file can stand for a huge table.
CELLS = Limit("rows times columns", 200_000_000, "cells", "Remove stray columns, or save it as CSV")
RECORDS = Limit("record count", 2**27, "records", "Split the task, such as by region")
SETTINGS_SIZE = Limit("settings size", _MB // 2, "bytes", "Split the project")
SETTINGS_VALUES = Limit("settings with aliases expanded", 100_000, "values", "Use fewer aliases")
CANDIDATES = Limit("candidate count", 50_000_000, "pairs", "Lower that setting")
CANDIDATES_A_RECORD = 100


def unpacked_size(packed: int) -> Limit:
    """A large file may unpack in proportion."""
    most = min(max(UNPACKED_SIZE.most, PACKING_RATIO * packed), FILE_SIZE.most)
    return replace(UNPACKED_SIZE, most=most)


def check_candidates(records: int, each: int, setting: str) -> None:
    """A large collection may have candidates in proportion."""
    if each > CANDIDATES_A_RECORD:
        CANDIDATES.check(records * each, f"{setting}, which gives {records * each:,} pairs")

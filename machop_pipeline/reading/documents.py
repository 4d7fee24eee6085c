"""Reads JSON, JSON Lines and lines of text."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from machop_pipeline.reading.cells import Sheet, flatten
from machop_pipeline.runtime import limits
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.records import Record

# Numbers stay as typed, so that 1.10 and long ids survive.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)


def split_lines(text: str) -> list[str]:
    """Unlike `splitlines`, leaves a form feed or a Unicode line separator in its line."""
    return text.replace("\r\n", "\n").split("\n" if "\n" in text else "\r")


def read_lines(name: str, text: str) -> Sheet:
    lines = split_lines(text.rstrip()) if text.strip() else []
    column = pa.array([line or None for line in lines], pa.string())
    return Sheet(name, pa.table({"text": column}), np.arange(len(lines)) + 1, "line")


def read_json_lines(name: str, text: str) -> Sheet:
    lines = {number: line for number, line in enumerate(split_lines(text), 1) if line.strip()}
    values = [_parse(name, line, number) for number, line in lines.items()]
    return sheet_from_values(name, values, list(lines), "line")


def read_json(name: str, text: str) -> Sheet:
    first, _, rest = text.strip().partition("\n")
    if not first or (first[0] + first.rstrip()[-1] == "{}" and rest.lstrip().startswith("{")):
        return read_json_lines(name, text)
    values = _records_in(name, _parse(name, text, 1))
    return sheet_from_values(name, values, range(1, len(values) + 1), "record")


def read_json_record(name: str, text: str) -> Record:
    """A file that holds one record, such as a JSON Resume."""
    record = _parse(name, text, 1)
    if not isinstance(record, dict):
        raise InputError(f'{name}: holds no single record. Write it as {{"name": "value"}}.')
    record = {key: value for key, value in record.items() if key.strip().casefold() != "id"}
    sheet = sheet_from_values(name, [record], [1], "record")
    sheet.check_size()
    if all(column.null_count for column in sheet.columns.columns):
        raise InputError(f"{name}: holds no text. Fill it in or remove it.")
    return record


def sheet_from_values(name: str, values: Sequence[Any], numbers: Sequence[int], unit: str) -> Sheet:
    for number, value in zip(numbers, values, strict=True):
        if not isinstance(value, dict | str):
            raise InputError(
                f'{name}, {unit} {number}: is not a record. Write each as {{"name": "value"}}.'
            )
    records = [value if isinstance(value, dict) else {"text": value} for value in values]
    try:
        columns, documents = flatten(records, lambda row: f"{name}, {unit} {numbers[row]}")
    except UnicodeEncodeError as error:
        raise InputError(
            f"{name}: {error.object[:60]!r} holds half of a Unicode character. Remove it."
        ) from None
    return Sheet(name, columns, np.array(numbers, np.int64), unit, documents)


def _parse(name: str, text: str, first_line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {first_line + error.lineno - 1}: is not valid JSON ({error.msg}, "
            f"column {error.colno}). Correct it there."
        ) from None
    except RecursionError:
        raise limits.DEPTH.passed(f"{name}, line {first_line}") from None


def _records_in(name: str, value: Any) -> list[Any]:
    """The list itself, or the one list of records in a wrapper such as {"data": [...]}."""
    if isinstance(value, list):
        return value
    if isinstance(value, dict) and "basics" in value:  # one JSON Resume
        return [value]
    members = value.values() if isinstance(value, dict) else []
    lists = [m for m in members if isinstance(m, list) and any(isinstance(x, dict) for x in m)]
    if len(lists) != 1:
        raise InputError(
            f"{name}: holds no single list of records. Write it as [{{...}}, {{...}}]."
        )
    return lists[0]

"""Respells a column of numbers as 1234.5 and a column of dates as 2024-02-01.

A value such as 1,234 or 01/02/2024 is read as the rest of its column shows it must be.
Where the column does not tell, the value stays as typed, and a `Doubt` says so.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.reading.cells import column_text

log = logging.getLogger(__name__)

Convention = Literal["decimal point", "decimal comma", "day first", "month first", "bare dates"]
Conventions = dict[str, Convention]  # by column

SAMPLE_SIZE = 2000
MOST = 0.8
OUTWEIGHS = 10  # a few mistyped values do not make a column's convention unclear

_UNIT = r"[\p{Sc}% ]{0,2}|[A-Z]{3} | [A-Z]{3}"
_AMOUNT = rf"^(?P<before>-?(?:{_UNIT})-?)(?P<digits>\d(?:[\d.,'’ ]*\d)?)(?P<after>{_UNIT})$"
_EXPONENT = r"^-?\d(?:[.,]\d+)?[eE][-+]\d\d?$"  # with its sign, unlike a code such as 2E3
_UNUSUAL_AMOUNT = rf"{_EXPONENT}|^[−－]?[\d０-９.,．，]*[０-９]|^−\d|^\(\d[\d.,]*\)$|^\d[\d.,]*-$"
_ROUGHLY_AN_AMOUNT = r"^[^a-z]*[\d０-９][^a-df-z]*$"
_WITH_POINT = r"^(?:\d+|[1-9]\d{0,2}(?:[,'’ ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?$"
_WITH_COMMA = r"^(?:\d+|[1-9]\d{0,2}(?:[.'’ ]\d{3})+)(?:,\d+)?$"

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DAY = r"[0-3]?\d"
_NAME = rf"(?P<month>(?:{'|'.join(_MONTHS)}))(?:[ro]?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?"
_TIME = r"(?:[ T](?:00?:00(?::00(?:\.0+)?)?Z?|12:00(?::00)? AM|(?P<time>\d\d?:\d\d.*)))?$"
_WEEKDAY = r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATE_FORMS = [
    _WEEKDAY + form + _TIME
    for form in (
        rf"(?P<year>\d{{4}})[-/.](?P<month>[01]?\d)[-/.](?P<day>{_DAY})",
        rf"(?P<day>{_DAY})(?:st|nd|rd|th|\.)?[-/ ]?{_NAME},?[-/ ]?(?P<year>\d{{4}}|\d\d)",
        rf"{_NAME} (?P<day>{_DAY})(?:st|nd|rd|th)?(?: ?, ?| )(?P<year>\d{{4}})",
        rf"(?P<day>{_DAY})\. ?(?P<month>[01]?\d)\. ?(?P<year>\d{{4}})",
    )
]
_EITHER_ORDER = rf"{_WEEKDAY}(?P<day>{_DAY})[-/](?P<month>{_DAY})(?P<year>[-/]\d{{4}}|/\d\d){_TIME}"
_ANY_DATE = "|".join(f"(?:{form})" for form in [*_DATE_FORMS, _EITHER_ORDER])
_ROUGHLY_A_DATE = r"\d.*\d.*\d"
_CENTURY_PIVOT = 30  # as in Excel: 29 is 2029, and 30 is 1930
# A spreadsheet's count of days, from 1908 to 2091. A smaller number may be a year.
_SERIAL = r"^(?:[3-9]\d{3}|[1-6]\d{4})(?:\.\d+)?$"
_DAY_ZERO = np.datetime64("1899-12-30T00:00:00")
_RUN_TOGETHER = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_LONGEST_DATE = 40


@dataclass(frozen=True)
class Doubt:
    """A column's values that can be read in two ways, and both readings of them."""

    typed: pa.Array
    readings: dict[Convention, pa.Array]

    def warn(self, place: str) -> None:
        is_date = "day first" in self.readings
        kind, form = ("date", "year-month-day") if is_date else ("number", "1234 or 1.2340")
        log.warning(
            "%s: the %s %r can be read in two ways, so such values are compared as typed. "
            "Write them as %s.",
            *(place, kind, pc.min(self.typed).as_py(), form),
        )


Respelled = tuple[pa.Array, Doubt | None]


def mostly(values: pa.Array | pa.ChunkedArray, pattern: str) -> bool:
    """Whether most values fit. A sample only rules out, so row order cannot sway a close call."""
    values = values.drop_null()
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    sample = values.take(np.arange(0, len(values), len(values) // SAMPLE_SIZE + 1))
    if _fits(sample, pattern).true_count <= MOST / 2 * len(sample):
        return False
    return _fits(values, pattern).true_count >= MOST * len(values)


def change_where(
    values: pa.Array, pattern: str, change: Callable[[pa.Array], pa.Array]
) -> pa.Array:
    """Spares the values that do not fit the pattern a costly change."""
    chosen = _fits(values, pattern)
    if not chosen.true_count:
        return values
    return pc.replace_with_mask(values, chosen, change(values.filter(chosen)))


def respell_numbers(values: pa.Array, convention: Convention | None) -> Respelled:
    # The first test is only the quicker to compile.
    if not (mostly(values, _ROUGHLY_AN_AMOUNT) and mostly(values, f"{_AMOUNT}|{_UNUSUAL_AMOUNT}")):
        return values, None
    values = change_where(values, _UNUSUAL_AMOUNT, _usual_amounts)
    chosen = pc.and_not(_fits(values, _AMOUNT), _fits(values, r"^\d+(?:\.\d?[1-9])?$"))
    plain_points = _fits(values, r"^\d+\.\d\d?$").true_count
    typed = values.filter(chosen)
    before, digits, after = pc.extract_regex(typed, _AMOUNT).flatten()
    point, comma = (np.array(_fits(digits, form), bool) for form in (_WITH_POINT, _WITH_COMMA))
    points, commas = plain_points + (point & ~comma).sum(), (comma & ~point).sum()
    swapped = pc.replace_substring(pc.replace_substring(digits, ".", ""), ",", ".")

    def written(number: pa.Array) -> pa.Array:
        number = pc.replace_substring_regex(number, r"[,'’ ]", "")
        number = pc.replace_substring_regex(number, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
        return pc.binary_join_element_wise(before, number, after, "")

    doubt = None
    if convention == "decimal comma" or commas > OUTWEIGHS * points:
        point &= ~comma
    elif convention != "decimal point" and points <= OUTWEIGHS * commas:
        unclear = point & comma & np.array(_fits(digits, "[.,]"), bool)
        both = written(digits), written(swapped)
        doubt = _doubt(typed, pa.array(unclear), ("decimal point", "decimal comma"), both)
        point, comma = point & ~unclear, comma & ~unclear
    respelled = pc.if_else(point | comma, written(pc.if_else(point, digits, swapped)), typed)
    return pc.replace_with_mask(values, chosen, respelled), doubt


def respell_dates(values: pa.Array, convention: Convention | None) -> Respelled:
    if convention == "bare dates":
        values = _from_bare_dates(values)
    chosen = pc.invert(_fits(values, rf"{_ISO_DATE}$"))
    if not (chosen.true_count and mostly(values, _ROUGHLY_A_DATE) and mostly(values, _ANY_DATE)):
        return values, None
    typed = values.filter(chosen)
    readings = []
    for form in _DATE_FORMS:
        parts = pc.extract_regex(typed, form)
        readings.append(_iso(parts, pc.struct_field(parts, "day"), pc.struct_field(parts, "month")))

    parts = pc.extract_regex(typed, _EITHER_ORDER)
    first, second = pc.struct_field(parts, "day"), pc.struct_field(parts, "month")
    day_first, month_first = _iso(parts, first, second), _iso(parts, second, first)
    needs_day_first = pc.and_not(day_first.is_valid(), month_first.is_valid()).true_count
    needs_month_first = pc.and_not(month_first.is_valid(), day_first.is_valid()).true_count
    doubt = None
    if convention == "month first" or needs_month_first > OUTWEIGHS * needs_day_first:
        day_first, month_first = month_first, day_first
    elif convention != "day first" and needs_day_first <= OUTWEIGHS * needs_month_first:
        unclear = pc.not_equal(day_first, month_first).fill_null(False)
        doubt = _doubt(typed, unclear, ("day first", "month first"), (day_first, month_first))
        readings.append(pc.if_else(unclear, typed, None))
    respelled = pc.coalesce(*readings, day_first, month_first, _from_bare_dates(typed))
    return pc.replace_with_mask(values, chosen, respelled), doubt


def are_dates(column: pa.ChunkedArray) -> bool:
    """Of a cleaned column."""
    return column.nbytes <= _LONGEST_DATE * len(column) and mostly(column, _ISO_DATE)


def are_bare_dates(column: pa.ChunkedArray) -> bool:
    """Whether it may be dates, with many of them bare numbers such as 45321 or 20240130."""
    if column.nbytes > _LONGEST_DATE * len(column):
        return False
    bare = f"{_SERIAL}|{_RUN_TOGETHER}"
    return mostly(column, f"{bare}|{_ISO_DATE}") and not mostly(column, _ISO_DATE)


def _from_bare_dates(values: pa.Array) -> pa.Array:
    def counted(days: pa.Array) -> pa.Array:
        seconds = (days.cast(pa.float64()).to_numpy() * 86_400).round().astype(np.int64)
        return column_text(pa.array(_DAY_ZERO + seconds))

    values = pc.replace_substring_regex(values, _RUN_TOGETHER, r"\1-\2-\3")
    return change_where(values, _SERIAL, counted)


def _fits(values: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(values, pattern).fill_null(False)


def _usual_amounts(values: pa.Array) -> pa.Array:
    def written_out(powers: pa.Array) -> pa.Array:
        return column_text(pc.replace_substring(powers, ",", ".").cast(pa.float64()))

    values = pc.utf8_normalize(values, "NFKC")
    values = pc.replace_substring_regex(values, r"^−(.*)|^\((.*)\)$|^(.*)-$", r"-\1\2\3")
    return change_where(values, _EXPONENT, written_out)


def _iso(parts: pa.Array, day: pa.Array, month: pa.Array) -> pa.Array:
    """Null where the parts are no date."""
    named = pc.add(pc.index_in(pc.ascii_lower(month), pa.array(_MONTHS)), 1).cast(pa.string())
    month, day = (pc.ascii_lpad(part, 2, "0") for part in (pc.coalesce(named, month), day))
    year = pc.ascii_ltrim(pc.struct_field(parts, "year"), "-/")
    century = pc.if_else(pc.less(year, str(_CENTURY_PIVOT)), "20", "19")
    century = pc.if_else(pc.equal(pc.binary_length(year), 2), century, "")
    date = pc.binary_join_element_wise(century, year, "-", month, "-", day, "")
    timed = pc.ascii_rtrim(
        pc.binary_join_element_wise(date, pc.struct_field(parts, "time"), " "), " "
    )
    return pc.if_else(pc.less_equal(month, "12"), timed, None)


def _doubt(
    typed: pa.Array, unclear: pa.Array, ways: tuple[Convention, ...], read: tuple[pa.Array, ...]
) -> Doubt | None:
    readings = {way: values.filter(unclear) for way, values in zip(ways, read, strict=True)}
    return Doubt(typed.filter(unclear), readings) if unclear.true_count else None

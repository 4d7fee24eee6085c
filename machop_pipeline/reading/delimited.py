"""Reads CSV and TSV. The parsers are told the dialect and guess no types."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from machop_pipeline.reading import grids
from machop_pipeline.reading.cells import Sheet
from machop_pipeline.reading.headerless import names_columns
from machop_pipeline.runtime import limits
from machop_pipeline.runtime.errors import InputError

_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_LONGEST_FIELD = 2**31 - 1


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    quoted: bool = True

    def rows(self, text: bytes, *, strict: bool = False) -> Iterator[list[str]]:
        csv.field_size_limit(_LONGEST_FIELD)
        return csv.reader(
            (line[0].decode() for line in _LINE.finditer(text)),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )

    def sample(self, text: bytes) -> list[list[str]]:
        return list(islice(self.rows(text), grids.SAMPLE_ROWS))


def read_delimited(name: str, text: bytes, usual: str) -> Sheet:
    """`text` is UTF-8, and `usual` is the delimiter that the file's name suggests."""
    _check_line_lengths(name, text)
    if stated := re.match(rb'"?sep=([,;|\t])"?(?=[\r\n])', text):
        text, dialect = text[stated.end() :], _Dialect(stated[1].decode())
    else:
        dialect = _choose_dialect(text, usual)
    if dialect.delimiter == "\t" and b'"' in text and _row_with_bad_quote(text, dialect):
        # Many programs write TSV with no quoting at all.
        dialect = _Dialect("\t", quoted=False)
    sample = dialect.sample(text) or [[]]
    top = sample[: grids.find_header(sample) + 1]
    grids.check_width(name, len(top[-1]))
    columns = _parse_regular(text, dialect, top)
    if columns is not None:
        _check_quotes(name, text, dialect, len(top) + len(columns[0]))
        return grids.sheet_from_columns(name, top, columns)
    rows = list(dialect.rows(text)) or [[]]
    _check_quotes(name, text, dialect, len(rows))
    _check_widths(name, rows, len(top) - 1, dialect)
    return grids.sheet_from_rows(name, rows, len(top) - 1)


def _check_line_lengths(name: str, text: bytes) -> None:
    """Spares the parsers a line that is far too long. Records are measured once they are read."""
    most = limits.RECORD_SIZE.most
    for start in range(0, len(text) - 2 * most, most):
        if all(text.find(end, start, start + 2 * most) < 0 for end in (b"\n", b"\r")):
            line = text.count(b"\n", 0, start) + 1
            raise limits.RECORD_SIZE.passed(f"{name}, line {line}")


def _choose_dialect(text: bytes, usual: str) -> _Dialect:
    """The delimiter that shows an id column, or else gives the most rows the header's width."""

    def fit(delimiter: str) -> tuple[bool, int, int]:
        rows = _Dialect(delimiter).sample(text) or [[]]
        header_at = grids.find_header(rows)
        header, *body = rows[header_at:]
        even = sum(len(row) == len(header) for row in body)
        # One column whose values hold this character is not a table below a title.
        doubtful = any(map(grids.extent, rows[:header_at])) and even < 0.9 * sum(map(any, body))
        if len(header) < 2:
            return False, 0, 0
        if header_at == 1 and _is_prose(text, delimiter, rows):
            return False, -1, 0
        has_id = any(map(grids.ID_HEADER.fullmatch, header))
        return has_id, 0 if doubtful else even + 1, 0 if doubtful else len(header)

    return _Dialect(max(dict.fromkeys(f"{usual},;\t|"), key=fit))


def _is_prose(text: bytes, delimiter: str, rows: list[list[str]]) -> bool:
    """Whether these are one column's values, such as `Lee, Ann`, and not a table below a title."""
    title, header, *body = rows
    _, second_line = islice(_LINE.finditer(text), 2)
    columns = [[row[n] for row in body if n < len(row)] for n in range(len(header))]
    is_spaced = f"{delimiter} ".encode() in second_line[0]
    return len(title) == 1 and is_spaced and not names_columns(header, columns)


def _parse_regular(text: bytes, dialect: _Dialect, top: list[list[str]]) -> list[pa.Array] | None:
    """Arrow's fast parse, or None if some row needs a closer look."""
    names = [str(number) for number in range(len(top[-1]))]
    if not names:
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows_after_names=len(top), block_size=1 << 24
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char='"' if dialect.quoted else False,
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow takes a quote that follows a space as part of the value.
    spaced = (pc.match_substring_regex(column, '^ +"') for column in table.columns)
    return None if any(pc.any(found).as_py() for found in spaced) else table.columns


def _row_with_bad_quote(text: bytes, dialect: _Dialect) -> int | None:
    ends = re.escape(dialect.delimiter) + r"\r\n"
    value = rf' *(?:"(?:[^"]|"")*"|[^" {ends}][^{ends}]*)?'
    # One compiled pass clears a sound file. Counting rows, to name the bad one, is slow.
    if pc.match_substring_regex(_as_one_value(text), rf"^{value}(?:[{ends}]{value})*$").true_count:
        return None
    done = 0
    try:
        for _ in dialect.rows(text, strict=True):
            done += 1
    except csv.Error:
        return done + 1
    return None


def _as_one_value(data: bytes) -> pa.Array:
    """For Arrow's functions, with no copy."""
    buffers = [None, pa.array([0, len(data)], pa.int64()).buffers()[1], pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), 1, buffers)


def _check_quotes(name: str, text: bytes, dialect: _Dialect, row_count: int) -> None:
    """A quote left open swallows the rows after it, so there are fewer rows than lines."""
    lines = (text.count(b"\n") or text.count(b"\r")) + (not text.endswith((b"\n", b"\r")))
    if row_count < lines and (row := _row_with_bad_quote(text, dialect)):
        raise InputError(
            f'{name}, row {row}: a quoted value is not closed where it ends. End it with ", '
            'and write a quote inside it as "".'
        )


def _check_widths(name: str, rows: list[list[str]], header_at: int, dialect: _Dialect) -> None:
    header = rows[header_at]
    least = grids.extent(header)
    for number, row in enumerate(rows[header_at:], header_at + 1):
        if len(row) == len(header) or not (extent := grids.extent(row)):
            continue
        if row[0].startswith("```") and extent == 1:
            raise InputError(f"{name}, row {number}: is a Markdown code fence. Remove it.")
        if len(row) < least or extent > len(header):
            raise InputError(
                f"{name}, row {number}: has {len(row)} values where the header has {len(header)}. "
                f"Give each column one value, and put quotes around any that holds "
                f"{dialect.delimiter!r}."
            )

"""Reads and writes files of labels and of pairs."""

from __future__ import annotations

import csv
import io
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.labels.anchors import BY_ID, Anchors
from machop_pipeline.reading.cells import Sheet
from machop_pipeline.reading.sources import Source, read_sheet
from machop_pipeline.runtime.drafts import whole_file
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.label_store import LABELS, ORIGINS, STORED, conformed

log = logging.getLogger(__name__)

# review.xlsx has this column, which tells a row that was edited from one that was not.
WRITTEN = "as_written"
TYPED = pa.unify_schemas([STORED, pa.schema({"place": pa.string(), WRITTEN: pa.string()})])

# Headers are compared in lower case, without spaces or punctuation.
_ID_HEADERS = [
    ("leftid", "rightid"),
    ("idleft", "idright"),
    ("ltableid", "rtableid"),
    ("id1", "id2"),
    ("left", "right"),
]
_LABEL_WORDS: dict[str, int | None] = {
    **dict.fromkeys(["1", "yes", "y", "true", "t", "match"], 1),
    **dict.fromkeys(["0", "no", "n", "false", "f", "no match", "non-match"], 0),
    # A spreadsheet saves TRUE and FALSE in its own language.
    **dict.fromkeys("wahr vrai verdadero vero verdadeiro waar ja oui sí si sim".split(), 1),
    **dict.fromkeys("falsch faux falso onwaar nein nee non não".split(), 0),
    **dict.fromkeys(["", "unsure", "?"]),
}
_DECORATED = r"^([01])(?:[.,]0+)?(?:[eE]\+?0+)?$|(\pL)\.$"  # 1.0, 1E+00, Yes.
# An id that a spreadsheet would run as a formula is written after an apostrophe.
_FORMULA = r"'*(?:[=+@]|-(?!\d+$))"


def read_labels(source: Source) -> pa.Table:
    """left_id, right_id, label, origin, chance. Rows with no label are left out."""
    return read_typed(source).select(LABELS.names)


def read_typed(source: Source, *, lists_matches: bool = False) -> pa.Table:
    """The labels, with the place of each in the file and what Machop noted there."""
    sheet = read_sheet(source).without_blank_rows()
    headers = _headers(sheet)
    if not headers:
        return TYPED.empty_table()
    if "label" in headers:
        typed = pc.utf8_normalize(sheet.trimmed(headers["label"]), "NFKC")
        spelled = pc.replace_substring_regex(typed, _DECORATED, r"\1\2")
        remedy = "Write 1 for a match, 0 for a non-match, or leave it blank."
        labels = _look_up(sheet, spelled, _LABEL_WORDS, "label", remedy).cast(pa.int8())
    elif len(headers) == 2:
        labels = pa.repeat(pa.scalar(1, pa.int8()), len(sheet))
    else:
        raise InputError(
            f"{sheet.name} has no column 'label', only {', '.join(headers.values())}. "
            "Add one, with 1 for a match and 0 for a non-match."
        )
    origins = pa.repeat(ORIGINS[0], len(sheet))
    if "origin" in headers:
        known = {"": ORIGINS[0]} | {origin: origin for origin in ORIGINS}
        remedy = f"Choose from {', '.join(ORIGINS)}, or leave it blank."
        origins = _look_up(sheet, sheet.trimmed(headers["origin"]), known, "origin", remedy)
    given = labels.is_valid()
    ids = _ids(sheet, source, given)
    columns = ids | {
        "label": labels,
        "origin": origins,
        "chance": _chances(sheet, origins),
        "place": _places(sheet),
        WRITTEN: _optional(sheet, WRITTEN),
        **{f"{side}_hash": _hashes(sheet, side, ids[f"{side}_id"]) for side in ("left", "right")},
    }
    table = conformed(pa.table(columns), TYPED).filter(given)
    if "label" not in headers and not lists_matches:
        log.warning("%s has no label column, so each of its pairs counts as a match.", sheet.name)
    return table


def as_written(edition: int, label: int | None, left_id: str, right_id: str) -> str:
    return f"{edition}|{label}|{left_id}|{right_id}"


def split_untouched(typed: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The rows that a person filled in, and those that are as Machop wrote them."""
    said = typed["label"].cast(pa.string()), typed["left_id"], typed["right_id"]
    written = pc.replace_substring_regex(typed[WRITTEN], r"^\d+\|", "")
    untouched = pc.equal(written, pc.binary_join_element_wise(*said, "|")).fill_null(False)
    return typed.filter(pc.invert(untouched)), typed.filter(untouched)


def read_pairs(source: Source) -> pa.Table:
    """left_id, right_id, in the file's order, and the place of each in the file."""
    sheet = read_sheet(source).without_blank_rows()
    return pa.table(_ids(sheet, source, pa.repeat(True, len(sheet))) | {"place": _places(sheet)})


def write_labels(table: pa.Table, path: Path | str, anchors: Anchors | None = None) -> None:
    """Write the labels as CSV, TSV or xlsx, whole or not at all."""
    path, table = Path(path), conformed(table, LABELS)
    if table["chance"].null_count == len(table):
        table = table.drop_columns("chance")
    for name, column in (anchors.file_columns(table) if anchors else {}).items():
        table = table.append_column(name, column)
    rows = [table.column_names, *map(dict.values, table.to_pylist())]
    match path.suffix.lower():
        case ".csv":
            content = _delimited(rows, ",")
        case ".tsv":
            content = _delimited(rows, "\t")
        case ".xlsx":
            content = _workbook(rows)
        case _:
            raise InputError(f"{path}: the format is unknown. End it in .csv, .tsv or .xlsx.")
    with whole_file(path) as draft:
        draft.write_bytes(content)


def _places(sheet: Sheet) -> pa.Array:
    numbers = pa.array(sheet.numbers).cast(pa.string())
    return pc.binary_join_element_wise(f"{sheet.name}, {sheet.unit}", numbers, " ")


def _optional(sheet: Sheet, name: str) -> pa.Array:
    header = _headers(sheet).get(name.replace("_", ""))
    return sheet.trimmed(header) if header else pa.nulls(len(sheet), pa.string())


def _hashes(sheet: Sheet, side: str, ids: pa.Array) -> pa.Array:
    parts = pc.extract_regex(_optional(sheet, f"{side}_anchor"), r"^(?P<id>\d+)@(?P<hash>.+)$")
    hashes = pc.if_else(
        pc.equal(pc.struct_field(parts, "id"), ids), pc.struct_field(parts, "hash"), None
    )
    # Machop gives every sheet of row numbers its anchors.
    if f"{side}anchor" in _headers(sheet):
        return hashes
    return pc.if_else(_optional(sheet, WRITTEN).is_valid(), BY_ID, hashes)


def _chances(sheet: Sheet, origins: pa.Array) -> pa.Array:
    typed = pc.if_else(pc.equal(origins, "audit"), _optional(sheet, "chance"), None)
    spelled = pc.replace_substring(typed, ",", ".")
    numeric = pc.match_substring_regex(spelled, r"^\d*\.?\d+([eE][-+]?\d+)?$")
    chances = pc.if_else(numeric, spelled, "0").cast(pa.float64())
    values = chances.fill_null(1).to_numpy()
    for row in np.flatnonzero((values <= 0) | (values > 1))[:1]:
        raise InputError(
            f"{sheet.place(row)}: chance {typed[row].as_py()!r} is not above 0 and at most 1. "
            "Leave it as Machop wrote it."
        )
    return chances


def _headers(sheet: Sheet) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name in sheet.columns.column_names:
        headers.setdefault(re.sub(r"[\W_]", "", name.lower()), name)
    return headers


def _id_columns(sheet: Sheet) -> list[str]:
    headers = _headers(sheet)
    for keys in _ID_HEADERS:
        if all(key in headers for key in keys):
            return [headers[key] for key in keys]
    # A mapping file names its columns after its tables, such as idAbt and idBuy.
    rest = [key for key in headers if key not in ("label", "origin", "score", "chance")]
    if len(rest) == 2 and all(key.startswith("id") or key.endswith("id") for key in rest):
        return [headers[key] for key in rest]
    raise InputError(
        f"{sheet.name} has no columns left_id and right_id, only {', '.join(headers.values())}. "
        "Name the two id columns so in a header row."
    )


def _ids(sheet: Sheet, source: Source, needed: pa.Array) -> dict[str, pa.Array]:
    columns = {}
    for column, name in zip(("left_id", "right_id"), _id_columns(sheet), strict=True):
        ids = sheet.trimmed(name)
        if (row := pc.index(pc.and_(ids.is_null(), needed), True).as_py()) >= 0:
            raise InputError(f"{sheet.place(row)}: {name} is blank. Fill it, or remove the row.")
        if isinstance(source, str | os.PathLike) and re.search(r"(?i)\.[ct]sv", Path(source).name):
            ids = pa.array([_unescaped(text) for text in ids.to_pylist()], pa.string())
        columns[column] = ids
    return columns


def _look_up(
    sheet: Sheet, typed: pa.Array, meanings: Mapping[str, Any], kind: str, remedy: str
) -> pa.Array:
    found = pc.index_in(pc.utf8_lower(typed.fill_null("")), pa.array(list(meanings)))
    if (row := pc.index(found.is_null(), True).as_py()) >= 0:
        raise InputError(f"{sheet.place(row)}: {kind} {typed[row].as_py()!r} is unknown. {remedy}")
    return pa.array(list(meanings.values())).take(found)


def _unescaped(text: str | None) -> str | None:
    return text[1:] if text and re.match(f"'{_FORMULA}", text) else text


def _delimited(rows: list[Any], delimiter: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        [f"'{cell}" if re.match(_FORMULA, str(cell)) else cell for cell in row] for row in rows
    )
    # Excel needs the byte-order mark to read anything beyond ASCII.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def _workbook(rows: list[Any]) -> bytes:
    import openpyxl

    book, content = openpyxl.Workbook(), io.BytesIO()
    page = book.worksheets[0]
    for row in rows:
        page.append(list(row))
    for cell in (*page["A"], *page["B"]):
        cell.data_type, cell.number_format = "s", "@"
    book.save(content)
    return content.getvalue()

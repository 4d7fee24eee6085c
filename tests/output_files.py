"""Reads and edits the outputs the way that a user would."""

import csv
from pathlib import Path

import openpyxl

EXAMPLES = Path(__file__).resolve().parents[1] / "examples" / "data"
SHOP_MATCHES = {(f"00{n}", f"0{n}") for n in range(1, 7)}


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def pairs(path):
    return {(row["left_id"], row["right_id"]) for row in rows(path)}


def frame_pairs(frame):
    return set(zip(frame.left_id, frame.right_id, strict=True))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def review_labels(path):
    sheet = openpyxl.load_workbook(path).worksheets[0]
    cells = sheet.iter_rows(min_row=2, max_col=4, values_only=True)
    return {row for row in cells if row[2] is not None}


def type_labels(path, count, label_of):
    """Fill in the first blank rows, and give them as left_id, right_id, label, origin."""
    book = openpyxl.load_workbook(path)
    blank = [row for row in book.worksheets[0].iter_rows(min_row=2) if row[2].value is None]
    for row in blank[:count]:
        row[2].value = label_of(row[0].value, row[1].value)
    book.save(path)
    return {tuple(cell.value for cell in row[:4]) for row in blank[:count]}

"""One table, one list of labels and one machop.yaml, as people and their programs save them."""

import csv
import datetime
import gzip
import io
import json
import unicodedata

import openpyxl

HEADER = ["id", "name", "town", "opened", "turnover", "staff"]
SHOPS = [
    ["001", "Café Müller", "Varnholt", "2019-03-05", "12500.5", "1200"],
    ["002", "Northfield Tyres, Brakes", "Östwick", "2020-11-02", "980.25", "12"],
    ["003", "Pelliwick Animal Clinic", "Ebbuck", "2018-01-07", "1234567.75", "35"],
    ["004", "Zoë’s Piano Works", "Varnholt", "2021-06-10", "4300.1", "2500"],
    ["005", "Gorsewheel Cycle Hire", "Östwick", "2017-04-05", "-75.5", "3"],
    ["006", "Crème Brûlée & Sons", "Ebbuck", "2022-12-01", "56000.99", ""],
]
OTHERS = [[f"R{row[0]}", f"{row[1]} Ltd", *row[2:]] for row in SHOPS[:5]]
LABELS = [["left_id", "right_id", "label"], ["001", "R001", "1"], ["006", "R002", "0"]]
SETTINGS = """version: 1
tasks:
  shops:
    left: cafés.csv
    matcher: light
    processors: {clean: false}
    blocking:
      min_recall: 0.95
"""


def delimited(rows, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **{"lineterminator": "\n", **options}).writerows(rows)
    return text.getvalue()


def workbook(*sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        page = book.create_sheet() if number else book.active
        for row in rows:
            page.append([cell if cell != "" else None for cell in row])
    book.save(content)
    return content.getvalue()


def _objects(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


FORMATS = {
    "csv": delimited,
    "tsv": lambda rows: delimited(rows, "\t"),
    "xlsx": workbook,
    "json": lambda rows: json.dumps(_objects(rows), indent=1, ensure_ascii=False),
    "jsonl": lambda rows: "".join(f"{json.dumps(o, ensure_ascii=False)}\n" for o in _objects(rows)),
}
GRIDS = ["csv", "tsv", "xlsx"]

SAVINGS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": lambda text: text.removesuffix("\n"),
    "blank lines at the end": lambda text: f"{text}\n  \n\n",
    "gzip": lambda text: gzip.compress(text.encode()),
}
DIALECTS = {
    "semicolons": lambda rows: delimited(rows, ";"),
    "tabs": lambda rows: delimited(rows, "\t"),
    "bars": lambda rows: delimited(rows, "|"),
    "stated separator": lambda rows: f"sep=;\n{delimited(rows, ';')}",
    "all in quotes": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
}
LAYOUTS = {
    "title": lambda rows: [["Shops, March"], [], *rows],
    "export details": lambda rows: [["# Exported: 2024-01-30"], ["# By: Ann"], *rows],
    "captions": lambda rows: [["Details", *[""] * (len(rows[0]) - 2), "Values"], *rows],
    "empty rows": lambda rows: [[], *rows[:2], [""] * len(rows[0]), *rows[2:], []],
    "empty columns": lambda rows: [["", *row, ""] for row in rows],
}
HEADINGS = {
    "as is": lambda rows: rows,
    "header in capitals": lambda rows: [[name.upper() for name in rows[0]], *rows[1:]],
    "stray spaces": lambda rows: [[f" {cell} " for cell in row] for row in rows],
    "columns reversed": lambda rows: [row[::-1] for row in rows],
}


def respelled(names, spell, rows=(HEADER, *SHOPS)):
    chosen = [name in names.split() for name in rows[0]]
    return [
        rows[0],
        *(
            [spell(cell) if cell and yes else cell for cell, yes in zip(row, chosen, strict=True)]
            for row in rows[1:]
        ),
    ]


def dates(form):
    return respelled("opened", lambda cell: datetime.date.fromisoformat(cell).strftime(form))


def serial(cell):
    return str((datetime.date.fromisoformat(cell) - datetime.date(1899, 12, 30)).days)


def numbers(thousands, point):
    marks = str.maketrans({",": thousands, ".": point})
    return respelled(
        "turnover staff", lambda cell: f"{float(cell):,}".removesuffix(".0").translate(marks)
    )


# No day is past the 12th, and no count of staff has decimals: only the other table can tell.
NEED_THE_OTHER_TABLE = {
    "day first": dates("%d/%m/%Y"),
    "month first": dates("%m/%d/%Y"),
    "two-digit years": dates("%m/%d/%y"),
    "serial dates": respelled("opened", serial),
    "dates run together": dates("%Y%m%d"),
    "thousands commas": numbers(",", "."),
    "thousands points": numbers(".", ","),
}
SPELLINGS = {
    "accents apart": respelled("name town", lambda cell: unicodedata.normalize("NFD", cell)),
    "decoded twice": respelled("name town", lambda cell: cell.encode().decode("cp1252")),
    "no-break spaces": respelled("name", lambda cell: cell.replace(" ", "\xa0")),
    "capitals": respelled("name town", str.upper),
    "HTML": respelled("name", lambda cell: f"<b>{cell.replace('&', '&amp;')}</b>"),
    "dates with points": dates("%d.%m.%Y"),
    "month names": dates("%b %d, %Y"),
    "dates at midnight": dates("%Y/%m/%d 00:00:00"),
    "decimal commas": numbers("", ","),
    "thousands spaces": numbers("\u202f", ","),
    "exponents": respelled("turnover staff", lambda cell: f"{float(cell):.9E}"),
    "whole numbers with a point": respelled("staff", "{}.0".format),
}
TOTAL = ["Total", "", "", "", "1,308,274.09", "3750"]


def _in_any_format(rows):
    for ending, write in FORMATS.items():
        for name, change in (HEADINGS | (LAYOUTS if ending in GRIDS else {})).items():
            yield f"{name}.{ending}", write(change(rows))
        for name, save in SAVINGS.items() if ending != "xlsx" else ():
            yield f"{name}.{ending}", save(write(rows))
    for name, write in DIALECTS.items():
        yield f"{name}.csv", write(rows)
    yield "one list.jsonl", FORMATS["json"](rows)
    yield "cover sheet.xlsx", workbook([["Read me"], ["Exported in March"]], rows)
    yield "notes behind.xlsx", workbook(rows, [["Read me"]])


def _in_each(forms, endings):
    return {f"{name}.{e}": FORMATS[e](rows) for name, rows in forms.items() for e in endings}


def _typed_cells():
    dated = respelled("opened", datetime.date.fromisoformat)
    return respelled("turnover staff", float, dated)


TABLES = {
    **dict(_in_any_format([HEADER, *SHOPS])),
    **_in_each(SPELLINGS, ["csv", "xlsx", "jsonl"]),
    **_in_each({"total": [HEADER, *SHOPS, TOTAL]}, GRIDS),
    **_in_each({"numbers as numbers": respelled("turnover staff", float)}, ["json", "jsonl"]),
    "typed cells.xlsx": workbook(_typed_cells()),
    "a line in Windows-1252.csv": delimited([HEADER, *SHOPS[:5]]).encode()
    + delimited(SHOPS[5:]).encode("cp1252"),
}
SECOND_TABLES = _in_each(NEED_THE_OTHER_TABLE, ["csv", "xlsx", "jsonl"])

_WORDS = "yes/no Y/N TRUE/FALSE True/false WAHR/FALSCH 1.0/0.0 1,00/0,00 1E+00/0E+00 １/０ Yes./No."
_SAID = {
    words.replace("/", " or "): respelled(
        "label", dict(zip("10", words.split("/"), strict=True)).get, LABELS
    )
    for words in _WORDS.split()
}
_BOOLEANS = respelled("label", "1".__eq__, LABELS)
LABEL_FILES = {
    **dict(_in_any_format(LABELS)),
    **_in_each(_SAID, ["csv"]),
    **_in_each({"booleans": _BOOLEANS}, ["xlsx", "json", "jsonl"]),
    **_in_each({"other names": [["Left ID", "Right ID", "Label"], *LABELS[1:]]}, ["csv"]),
}

SETTINGS_FILES = {
    **{name: save(SETTINGS) for name, save in SAVINGS.items()},
    "other letter case": SETTINGS.replace("matcher: light", "Matcher: LIGHT"),
    "FALSE": SETTINGS.replace("false", "FALSE"),
    "no": SETTINGS.replace("false", "no"),
    "number in quotes": SETTINGS.replace("0.95", '"0.95"'),
    "comments and stray spaces": "---\n" + SETTINGS.replace("\n", "  # as\xa0agreed \n"),
}


def save(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path

import csv
import datetime
import gzip
import io
import json
import re

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.errors import InputError

ROWS = [["id", "name", "sku"], ["007", "Café “Zoë”, €5", "12E3"], ["7", "#1 two\nlines", "NA"]]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


def delimited(rows, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **options).writerows(rows)
    return text.getvalue()


def saved(save):
    content = io.BytesIO()
    save(content)
    return content.getvalue()


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_collection(tmp_path / name, **options)

    return read


FORMS = {
    "plain.csv": delimited(ROWS, lineterminator="\n"),
    "bom.csv": delimited(ROWS).encode("utf-8-sig"),
    "windows.csv": delimited(ROWS, ";").encode("cp1252"),
    "big-endian.csv": ("\ufeff" + delimited(ROWS)).encode("utf-16-be"),
    "unicode.txt": delimited(ROWS, "\t").encode("utf-16"),
    "stated.csv": "sep=|\r\n" + delimited(ROWS, "|"),
    "titled.csv": "Shops, March\r\n\r\n" + delimited(ROWS, ";"),
    "padded-title.csv": delimited([["Shops", "", ""], ["", "", ""], *ROWS]),
    "blank-rows.csv": delimited([[], ROWS[0], [" "], ROWS[1], ["", "", ""], ROWS[2], []]),
    "trailing.csv": delimited([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "spaced.csv": delimited(
        [[" ID ", "name ", "sku"], [" 007 ", *ROWS[1][1:]], ROWS[2]], quoting=csv.QUOTE_ALL
    ).replace('","', '", "'),
    "packed.TSV.gz": gzip.compress(delimited(ROWS, "\t").encode()),
    "book.xlsx": saved(workbook([["Shops"], [], *ROWS]).save),
    "table.parquet": saved(lambda file: pq.write_table(pa.Table.from_pylist(RECORDS), file)),
    "list.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"count": 2, "data": RECORDS}),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_records(read, name):
    found = read(name, FORMS[name])
    assert found.ids.to_pylist() == ["007", "7"]
    assert found.records() == [{"name": row[1], "sku": row[2]} for row in ROWS[1:]]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.csv", "", "holds no records"),
        ("a.csv", "id,name\n", "holds no records"),
        ("a.csv", "id,name", "holds no records"),
        ("a.json", "[]", "holds no records"),
        ("a.txt", "\n", "holds no records"),
        ("a.csv", "id,name\n1,a\n2,b,c\n", "row 3: has 3 values where the header has 2"),
        ("a.csv", "name,town\na,b,c\nd,e,f\n", "row 2: has 3 values"),
        ("a.csv", "id,name,town\n1,a\n2,b,c\n", "row 2: has 2 values"),
        ("a.csv", 'id,name\n1,"a\n2,b\n3,c\n', "row 2: a quoted value is not closed"),
        ("a.csv", "id,name\n1,a\n\n2,b\n1,c\n", "row 5: the id '1' is also that of row 2"),
        ("a.csv", "id,name\n1,a\n ,b\n", "row 3: the id in column 'id' is blank"),
        ("a.csv", "1,a\n2,b\n", "Add a header row"),
        ("a.tsv", "Tax_Clerk\tTax Clerk\nCook\tCook\nVet\tVet\n", "row 1: holds 'Tax_Clerk'"),
        ("a.csv", "L01,Ann\nL02,Bo\nL03,Cy\n", "row 1: holds 'L01', which looks like data"),
        ("a.csv", "Ann,a@x.example\nBo,b@y.example\nCy,c@x.example\n", "holds 'a@x.example'"),
        ("a.csv", "Ann,Ely\nBo,Rye\nCy,Ely\nDi,Ayr\nEd,Ely\n", "row 1: holds 'Ely'"),
        ("a.csv", "id\n1\n", "nothing to compare"),
        ("a.csv", b"PK\x03\x04\x00\x00", "is not text"),
        ("a.csv.gz", gzip.compress(b"id,name\n1,a\n", mtime=0)[:-5], "damaged"),
        ("a.jsonl", '{"id": 1}\n{"id": 2,\n', "line 2: is not valid JSON"),
        ("a.jsonl", '{"id": 1}\n[2]\n', "line 2: is not a record"),
        ("a.xlsx", "id,name", "not a readable workbook"),
        ("a.parquet", "id,name", "not a readable Parquet"),
        ("a.xls", "id,name", "the format is unknown"),
    ],
)
def test_bad_file_is_refused_with_its_place(read, name, content, said):
    with pytest.raises(InputError, match=re.escape(said)) as caught:
        read(name, content)
    assert name in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "content",
    [
        "Firma,Ort\nAnn,Ely\nBo,Rye\n",
        "Land,2019,2020\nPeru,1500,1700\nMali,1200,1300\n",
        "V1,V2\nA7,B1\nA8,B2\n",
        "Wer,Vegan\nAnn,Vegan\nBo,\nCy,Vegan\n",
        "name,Agency\nAnn,Agency\nBo,Direct\nCy,Agency\nDi,Fair\n",
        "Wer,Ort\nAnn,Ely\nWer,Ort\nBo,Rye\nWer,Ort\nCy,Ayr\n",
    ],
)
def test_a_header_that_resembles_its_rows_is_still_a_header(read, content):
    names = read("a.csv", content).attributes.column_names

    assert names == content.splitlines()[0].split(",")


def test_missing_id_column_lists_the_others(read):
    with pytest.raises(InputError, match="no id column 'key'. Choose from: id, name"):
        read("a.csv", "id,name\n1,a\n", id_column="key")


def test_row_numbers_start_at_zero_and_skip_empty_rows(read):
    found = read("a.csv", "name,name,\na,b,\n,,\nc,d,\n")
    assert found.ids_are_row_numbers and found.ids.to_pylist() == ["0", "1"]
    assert found.attributes.column_names == ["name", "name (2)"]


def test_one_column_keeps_values_that_hold_a_delimiter(read):
    found = read("a.csv", "authors\nAda; Bo\nCy; Di; Ed\nFay\n")
    assert found.attributes["authors"].to_pylist() == ["Ada; Bo", "Cy; Di; Ed", "Fay"]


def test_tsv_may_hold_bare_quotes(read):
    found = read("a.tsv", 'id\tname\n1\t"Big nail\n2\t5" screw\n')
    assert found.attributes["name"].to_pylist() == ['"Big nail', '5" screw']


def test_text_ids_are_line_numbers(read):
    found = read("a.txt", "one\u2028still one\r\n\nthree\x0c.\n")
    assert found.attributes["text"].to_pylist() == ["one\u2028still one", None, "three\x0c."]
    assert found.ids.to_pylist() == ["0", "1", "2"]


def test_nested_json_is_flattened_and_kept_without_its_id(read):
    line = '{"meta": {"key": 1.10, "ok": true}, "jobs": [{"at": "A"}, {"at": "B"}]}'
    found = read("a.jsonl", line, id_column="meta.key")
    assert found.ids.to_pylist() == ["1.10"]
    assert found.attributes.to_pylist() == [{"meta.ok": "true", "jobs.at": "A, B"}]
    assert found.records() == [{"meta": {"ok": "true"}, "jobs": [{"at": "A"}, {"at": "B"}]}]


def test_workbook_cells_read_as_the_user_sees_them(read):
    book = workbook([["id", "born", "size"], [7, datetime.datetime(1987, 2, 1), 2.5]])
    book.active["A2"].number_format = "000"
    found = read("a.xlsx", saved(book.save))
    assert found.ids.to_pylist() == ["007"]
    assert found.records() == [{"born": "1987-02-01", "size": "2.5"}]


@pytest.mark.parametrize("other", [["a", "b"], ["a", 2], [["a"], {"k": "b"}]])
def test_dataframe_values_read_as_in_a_csv(other):
    frame = pd.DataFrame(
        {
            "ID": [1.0, 2.0],
            "barcode": [4006381333931.0, None],
            "born": pd.to_datetime(["1987-02-01", None]),
            "kind": pd.Categorical(["x", None]),
            0: other,
        }
    ).set_index("ID")
    found = read_collection(frame)
    assert found.ids.to_pylist() == ["1", "2"]
    assert found.attributes.select(["barcode", "born", "kind"]).to_pydict() == {
        "barcode": ["4006381333931", None],
        "born": ["1987-02-01", None],
        "kind": ["x", None],
    }
    assert found.attributes["0"][0].as_py() == "a"


CELL = st.text('ab07 ,;\t|"\n#=é東', min_size=1, max_size=6).filter(lambda t: t == t.strip())


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.dictionaries(CELL, CELL, min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_ids_and_values_come_back_as_typed(tmp_path_factory, records, delimiter):
    path = tmp_path_factory.getbasetemp() / "typed.csv"
    path.write_bytes(delimited([("id", "name"), *records.items()], delimiter).encode())
    found = read_collection(path)
    assert found.ids.to_pylist() == list(records)
    assert found.attributes["name"].to_pylist() == list(records.values())


def test_captions_over_groups_of_columns_are_not_the_header(tmp_path):
    path = tmp_path / "shops.csv"
    path.write_text("Details,,,Values\nid,name,town,sales\n007,Harbour Bakery,Varnholt,12\n")

    shops = read_collection(path)

    assert shops.ids.to_pylist() == ["007"]
    assert shops.attributes.column_names == ["name", "town", "sales"]


def test_one_column_of_values_with_unquoted_commas_keeps_its_header_and_every_row(read):
    records = read("names.csv", "Kunde\nLee, Ann\nRay, Bob\nDay, Zoe\n").records()

    assert records == [{"Kunde": name} for name in ("Lee, Ann", "Ray, Bob", "Day, Zoe")]
    titled = read("titled.csv", "Clients\nname, town\nAnn, Ely\nBob, Rye\n")
    assert (titled.attributes.column_names, len(titled)) == (["name", "town"], 2)

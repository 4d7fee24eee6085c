"""Past a limit, the refusal names it and needs little memory and time."""

import gzip
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import docx
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pypdf
import pytest
from file_forms import save, workbook
from pypdf.generic import DecodedStreamObject

from machop_pipeline.api.inputs import blocked_corpus, workplace
from machop_pipeline.blocking.blockers import build_leaves, combine
from machop_pipeline.blocking.search_index import MAX_RECORDS
from machop_pipeline.blocking.top_k import top_k_pairs
from machop_pipeline.processing.corpus import index_text
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime import limits
from machop_pipeline.runtime.executor import LOCAL
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import TaskSettings, load_project

MB = 10**6


def read(name, content):
    return read_collection(save(Path(name), content))


def settings(text):
    return load_project(save(Path("machop.yaml"), text))


def sparse_file():
    with Path("a.csv").open("wb") as file:
        file.truncate(limits.FILE_SIZE.most + 1)
    read_collection("a.csv")


def padded(content, part, size):
    """An xlsx or docx file with one more part, of spaces."""
    content = io.BytesIO(content)
    with (
        zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open(part, "w") as file,
    ):
        for _ in range(size // MB):
            file.write(b" " * MB)
    return content.getvalue()


def saved(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def pdf(size, pages):
    writer, stream = pypdf.PdfWriter(), DecodedStreamObject()
    stream.set_data(b"0 0 m\n" * (size // 6))
    for _ in range(pages):
        writer.add_blank_page(99, 99).replace_contents(stream.flate_encode())
    return saved(writer.write)


def parquet(column, times=1):
    content, table = io.BytesIO(), pa.table({"name": column})
    with pq.ParquetWriter(content, table.schema, store_schema=False) as writer:
        for _ in range(times):
            writer.write_table(table)
    return content.getvalue()


def repeated(text, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])


def stray_cell():
    book = openpyxl.Workbook()
    book.active.append(["id", "name"])
    book.active["FAA50000"] = "x"
    return saved(book.save)


def nested(depth):
    return '{"a":' * depth + '"x"' + "}" * depth


def aliases():
    return "a0: &a0 [x]\n" + "".join(
        f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
    )


def one_block(count):
    names = pa.array(np.arange(count)).cast(pa.string())
    same = pa.repeat("ash", count)
    return read_collection(pa.table({"name": names, "town": same, "county": same}))


def by_rule(rules, sides=1, **more):
    blocking = TaskSettings(blocking={"rules": rules, **more}).blocking
    records, no_pairs = [one_block(70_000)] * sides, np.zeros(0, np.int64)
    leaves = build_leaves(blocking.rules, Sides(*records), no_pairs, Path(), blocking.max_pairs)
    combine(blocking.rules, leaves).pairs(blocking.max_pairs, LOCAL)


def by_function():
    save(Path("own.py"), "def every(a, b):\n    return ((x, y) for x in a for y in b)\n")
    by_rule({"function": "own.py:every"}, max_pairs=100_000)


def by_top_k(count, k):
    top_k_pairs(index_text(Sides(one_block(count))), k)


def related(k, all_pairs):
    task = TaskSettings(relation="related", blocking={"k": k}, related={"all_pairs": all_pairs})
    blocked_corpus(Sides(one_block(20_000)), task, workplace(task))


EXACT, QGRAM, KEYWORD = {"exact": "town"}, {"qgram": "county"}, {"keyword": "town"}
UNPACKED, RECORD = "limit on unpacked size, ", "limit on record size, 10 MB"
DEPTH, COLUMNS = "limit on nesting depth, 64 levels", "limit on columns, 5,000 columns"
DOCUMENT = "limit on a document's unpacked size, 25 MB"
CELLS, PAIRS = "limit on rows times columns", "2,449,965,000 pairs, and max_pairs is 20,000,000"
CANDIDATES = "pairs: is past the limit on candidate count, 50,000,000 pairs"
CASES = {
    "file": (sparse_file, "limit on file size, 16 GB"),
    "gzip": (lambda: read("a.csv.gz", gzip.compress(b"a" * MB) * 1000), UNPACKED),
    "xlsx": (lambda: read("a.xlsx", padded(workbook([]), "big.xml", 201 * MB)), UNPACKED),
    "docx": (
        lambda: read("a.docx", padded(saved(docx.Document().save), "b.xml", 26 * MB)),
        DOCUMENT,
    ),
    "pdf stream": (lambda: read("a.pdf", pdf(26 * MB, 1)), DOCUMENT),
    "pdf pages": (lambda: read("a.pdf", pdf(7 * MB, 4)), DOCUMENT),
    "html": (lambda: read("a.html.gz", gzip.compress(b"<p>a" * MB) * 7), DOCUMENT),
    "parquet": (lambda: read("a.parquet", parquet(repeated("a" * 10_000, 500_000))), UNPACKED),
    "parquet lists": (
        lambda: read(
            "a.parquet",
            parquet(pa.ListArray.from_arrays([0, 500_000], repeated("a" * 10_000, 500_000))),
        ),
        UNPACKED,
    ),
    "records": (lambda: read("a.parquet", parquet(pa.nulls(2**20), 129)), "limit on record count"),
    "csv record": (
        lambda: read("a.csv", f"id,name\n1,a\n2,{'a' * 11 * MB}\n"),
        f"row 3: is past the {RECORD}",
    ),
    "csv line": (
        lambda: read("a.csv", "id,name\n" + "a," * 20 * MB),
        f"line 2: is past the {RECORD}",
    ),
    "json record": (lambda: read("a.json", json.dumps([{"a": ["b" * 1000] * 11_000}])), RECORD),
    "text record": (lambda: read("a.md", "a" * 11 * MB), RECORD),
    "json depth": (
        lambda: read("a.jsonl", f"{nested(64)}\n{nested(65)}"),
        f"line 2: is past the {DEPTH}",
    ),
    "json recursion": (lambda: read("a.json", "[" * MB), DEPTH),
    "csv columns": (lambda: read("a.csv", "id" + ",a" * 5000 + "\n1" + ",b" * 5000), COLUMNS),
    "csv commas": (lambda: read("a.csv", "id" + ",a" * 200_000), COLUMNS),
    "json keys": (lambda: read("a.json", json.dumps([{n: 1} for n in range(30_000)])), COLUMNS),
    "json cells": (lambda: read("a.json", json.dumps([{n: 1} for n in range(90_000)])), CELLS),
    "xlsx cells": (lambda: read("a.xlsx", stray_cell()), CELLS),
    "yaml size": (lambda: settings("# note\n" * 100_000), "limit on settings size, 0.5 MB"),
    "yaml aliases": (lambda: settings(aliases()), "limit on settings with aliases expanded"),
    "yaml cycle": (lambda: settings("tasks: &a {b: *a}"), DEPTH),
    "yaml depth": (lambda: settings("tasks: " + "[" * 1000), DEPTH),
    "exact": (lambda: by_rule(EXACT), PAIRS),
    "exact, two tables": (lambda: by_rule(EXACT, 2), "4,900,000,000 pairs"),
    "exact, two columns": (
        lambda: by_rule({"exact": {"left": "town", "right": "county"}}),
        "4,900,000,000 pairs",
    ),
    "qgram": (lambda: by_rule(QGRAM), "qgram(county) would give up to"),
    "keyword": (lambda: by_rule(KEYWORD), PAIRS),
    "function": (by_function, "own.py:every would give more than 100,000 pairs"),
    "union": (lambda: by_rule(["top_k", {"exact": "name"}, EXACT]), PAIRS),
    "intersection": (lambda: by_rule({"intersection": [EXACT, QGRAM, KEYWORD]}), PAIRS),
    "nested rules": (
        lambda: by_rule(["top_k", {"intersection": [[EXACT, KEYWORD], [EXACT, QGRAM]]}]),
        "would give",
    ),
    "top_k": (lambda: by_top_k(8000, 10**9), f"blocking.k, which gives 64,000,000 {CANDIDATES}"),
    "related k": (lambda: related(10**9, 0), f"blocking.k, which gives 400,000,000 {CANDIDATES}"),
    "all_pairs": (lambda: related(10, 10**9), f"all_pairs, which gives 200,000,000 {CANDIDATES}"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    pytest.importorskip("resource")
    folder = tmp_path_factory.mktemp("limits")
    # Arrow's own allocator, and each thread, reserve memory that would count as used.
    lean = {
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    script = Path(__file__).with_name("capped.py")
    subprocess.run([sys.executable, script, folder], env=os.environ | lean, check=True)
    return folder


@pytest.mark.parametrize("name", CASES)
def test_input_past_a_limit_is_refused_within_a_cap_on_memory_and_time(outcomes, name):
    outcome = (outcomes / name / "outcome").read_text()
    assert outcome.startswith("refused: ") and CASES[name][1] in outcome, outcome


def test_a_huge_k_over_few_records_lists_them_all():
    names = [f"ash {number}" for number in range(9)]
    sides = Sides(read_collection(pa.table({"name": names})))
    assert len(top_k_pairs(index_text(sides), 10**12)) == 36


def test_the_index_can_number_every_record():
    assert limits.RECORDS.most <= MAX_RECORDS


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[1] / "docs/files.md").read_text().lower()
    for limit in vars(limits).values():
        if isinstance(limit, limits.Limit):
            assert f"| {limit.name} | {limit}".lower() in manual

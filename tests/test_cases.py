"""Each awkward input in ../shared/cases gives the result that its README states."""

import re
from itertools import combinations

import pytest
from output_files import pairs, rows

PLAIN = [
    "all-null-column",
    "awkward-column-names",
    "different-schemas",
    "leading-zero-ids",
    "marker-tokens",
    "no-matches",
    "non-latin-text",
    "skewed-block",
]
WARNED = {
    "one-class-labels": r"no label is a match|none .*match|\b0 (of them )?(are )?match",
    "too-few-positives": r"\b1 (of them )?(is a )?match",
}
REFUSED = {"empty-table": ["right.csv", "no records"], "duplicate-ids": ["left.csv", "L03"]}
ONE_TABLE = [
    ("chained-cluster", "records.csv"),
    ("row-order", "records.csv"),
    ("row-order", "reordered.csv"),
]


@pytest.fixture
def link(shared, machop, tmp_path):
    def run(case):
        folder = shared / "cases" / case
        labels = ["--labels", folder / "labels.csv"] if (folder / "labels.csv").exists() else []
        right = next(folder.glob("right.*"))
        return machop("match", folder / "left.csv", right, *labels, "--out", tmp_path / "out")

    return run


def test_every_case_is_covered(shared):
    folders = {path.name for path in (shared / "cases").iterdir() if path.is_dir()}
    assert folders == {*PLAIN, *WARNED, *REFUSED, *dict(ONE_TABLE)}


@pytest.mark.parametrize("case", [*PLAIN, *WARNED])
def test_two_tables_give_the_expected_pairs(case, link, shared, tmp_path):
    status, stderr = link(case)

    matches = tmp_path / "out" / "matches.csv"
    assert status == 0
    assert matches.read_text().startswith("left_id,right_id,score\n")
    assert pairs(matches) == pairs(shared / "cases" / case / "expected.csv")
    assert re.search(WARNED[case], stderr, re.IGNORECASE) if case in WARNED else not stderr


@pytest.mark.parametrize("case", REFUSED)
def test_bad_tables_are_refused_by_name(case, link, tmp_path):
    status, stderr = link(case)

    assert status == 2
    assert [words for words in REFUSED[case] if words not in stderr] == []
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("case", "name"), ONE_TABLE)
def test_one_table_gives_the_expected_clusters(case, name, shared, machop, tmp_path):
    folder = shared / "cases" / case
    assert machop("match", folder / name, "--out", tmp_path)[0] == 0

    expected = set(map(frozenset, pairs(folder / "expected.csv")))
    assert set(map(frozenset, pairs(tmp_path / "matches.csv"))) == expected
    cluster = {row["id"]: row["cluster"] for row in rows(tmp_path / "clusters.csv")}
    assert len(cluster) == len(rows(folder / name))
    assert {
        frozenset((a, b)) for a, b in combinations(cluster, 2) if cluster[a] == cluster[b]
    } == expected


def test_row_order_changes_no_output(shared, machop, tmp_path):
    for name in ("records", "reordered"):
        machop("match", shared / "cases" / "row-order" / f"{name}.csv", "--out", tmp_path / name)

    for output in ("matches.csv", "clusters.csv"):
        assert rows(tmp_path / "records" / output) == rows(tmp_path / "reordered" / output)


def test_non_latin_text_is_unchanged_in_the_review(link, shared, tmp_path):
    import openpyxl

    link("non-latin-text")

    records = {row.pop("id"): row for row in rows(shared / "cases/non-latin-text/left.csv")}
    header, *body = openpyxl.load_workbook(tmp_path / "out" / "review.xlsx").worksheets[0].values
    assert body
    for row in (dict(zip(header, cells, strict=True)) for cells in body):
        record = records[row["left_id"]]
        assert {name: row[f"{name} (left)"] for name in record} == record


@pytest.mark.parametrize(
    ("name", "left", "right", "floor"),
    [
        ("leipzig-abt-buy", "Abt.csv.gz", "Buy.csv", 0.8),
        ("leipzig-amazon-google", "Amazon.csv.gz", "GoogleProducts.csv.gz", 0.55),
        ("leipzig-dblp-acm", "DBLP2.csv.gz", "ACM.csv.gz", 0.9),
    ],
)
def test_unconverted_leipzig_files_work(name, left, right, floor, shared, machop, tmp_path):
    folder = shared / "data" / "tables" / name
    assert machop("match", folder / left, folder / right, "--out", tmp_path)[0] == 0

    found = pairs(tmp_path / "matches.csv")
    answers = {tuple(row.values()) for row in rows(next(folder.glob("*perfectMapping.csv")))}
    assert 2 * len(found & answers) / (len(found) + len(answers)) > floor

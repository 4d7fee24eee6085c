"""Where ids are row numbers, no change of a file may move or withdraw a label unseen."""

import shutil

import openpyxl
import pytest
from projects import rows_of

import machop_pipeline

NAMES = ["Harbour Bakery", "Northfield Tyres", "Pelliwick Clinic", "Zofferini Pianos", "Ombrosa"]


def write_names(project, names):
    (project.root / "left.csv").write_text("\n".join(["name", *names]) + "\n")


@pytest.fixture
def numbered(project):
    write_names(project, NAMES)
    rows = (f"{name[0]},{name} Ltd" for name in NAMES)
    (project.root / "right.csv").write_text("\n".join(["id,name", *rows]) + "\n")
    project.configure(products={"left": "left.csv", "right": "right.csv", "labels": "mine.csv"})
    project.write_labels("mine.csv", (0, "H", 1), (1, "H", 0), (2, "P", 1))
    assert len(project.labels()) == 3
    return project


def by_name(project):
    names = dict(enumerate(row["name"] for row in rows_of("left.csv")))
    return {
        ("gone" if left.startswith("gone:") else names[int(left)].split()[0], right): label
        for (left, right), label in project.labels().items()
    }


FIRST = {("Harbour", "H"): 1, ("Northfield", "H"): 0, ("Pelliwick", "P"): 1}


@pytest.mark.parametrize(
    "rows, changes",
    [
        ([(0, "H", 1), (1, "H", 0), (2, "P", 1)], {}),
        ([(0, "H", 1), (1, "H", 0), (2, "P", 0)], {("Pelliwick", "P"): 0}),
        ([(1, "H", 1), (2, "H", 0), (3, "P", 1)], {}),
        ([(1, "H", 1), (2, "H", 0), (3, "P", 0)], {("Pelliwick", "P"): 0}),
        ([(1, "H", 1), (2, "H", 0), (3, "P", 1), (4, "Z", 1)], {("Zofferini", "Z"): 1}),
    ],
    ids=["unchanged", "corrected", "renumbered", "renumbered, corrected", "renumbered, extended"],
)
def test_labels_follow_their_records_when_a_row_is_inserted(numbered, rows, changes):
    write_names(numbered, ["Aardvark Hire", *NAMES])
    numbered.write_labels("mine.csv", *rows)

    assert by_name(numbered) == FIRST | changes


def test_swapping_two_rows_and_their_numbers_changes_no_label(numbered):
    write_names(numbered, [NAMES[1], NAMES[0], *NAMES[2:]])
    numbered.write_labels("mine.csv", (1, "H", 1), (0, "H", 0), (2, "P", 1))

    assert by_name(numbered) == FIRST


def test_the_label_of_a_deleted_record_is_kept_when_the_file_is_renumbered(numbered):
    write_names(numbered, NAMES[1:])
    numbered.write_labels("mine.csv", (0, "H", 0), (1, "P", 1))
    assert by_name(numbered) == {("gone", "H"): 1, ("Northfield", "H"): 0, ("Pelliwick", "P"): 1}

    write_names(numbered, NAMES)
    assert by_name(numbered) == FIRST


def test_a_file_of_old_and_new_numbers_is_refused_and_both_remedies_work(numbered):
    write_names(numbered, ["Aardvark Hire", *NAMES])
    old = (0, "H", 1), (1, "H", 0), (2, "P", 1)
    numbered.write_labels("mine.csv", *old, (4, "Z", 1))
    assert numbered.machop("labels", "export", "products", "all.csv") == 2
    assert "mine.csv: its ids are row numbers" in numbered.err

    numbered.write_labels("mine.csv", *old)
    assert numbered.machop("labels", "export", "products", "mine.csv") == 0
    assert [row["left_id"] for row in rows_of("mine.csv")] == ["1", "2", "3"]
    assert by_name(numbered) == FIRST

    write_names(numbered, NAMES)
    numbered.write_labels("mine.csv", (0, "H", 1), (1, "H", 0), (3, "Z", 1))
    assert numbered.machop("labels", "import", "products", "mine.csv") == 0
    assert by_name(numbered) == {("Harbour", "H"): 1, ("Northfield", "H"): 0, ("Zofferini", "Z"): 1}


def test_an_export_can_be_imported_after_the_rows_have_shifted(numbered):
    assert numbered.machop("labels", "export", "products", "saved.csv") == 0
    shutil.rmtree("machop-labels")
    write_names(numbered, NAMES[::-1])
    numbered.configure(products={"left": "left.csv", "right": "right.csv"})

    assert numbered.machop("labels", "import", "products", "saved.csv") == 0
    assert by_name(numbered) == FIRST


def test_an_old_sheet_saved_over_the_new_one_moves_and_undoes_nothing(numbered):
    sheet = numbered.root / "out/products/review.xlsx"
    numbered.run()
    still_open = sheet.read_bytes()
    numbered.import_labels((2, "P", 0))
    write_names(numbered, ["Aardvark Hire", *NAMES])
    numbered.run()

    sheet.write_bytes(still_open)
    numbered.type_in_review(1, ("3", "Z"))
    expected = FIRST | {("Pelliwick", "P"): 0, ("Zofferini", "Z"): 1}
    assert by_name(numbered) == expected
    shutil.copy(sheet, "copy.xlsx")
    assert numbered.machop("labels", "import", "products", "copy.xlsx") == 0
    assert by_name(numbered) == expected


def test_one_shot_match_follows_the_records_of_an_old_sheet(numbered, caplog):
    def match(labels):
        found = machop_pipeline.match("left.csv", "right.csv", labels, out="out/products").matches
        return set(zip(found.left_id, found.right_id, strict=True))

    numbered.write_labels("once.csv", (0, "H", 1), (2, "Z", 1))
    match("once.csv")
    write_names(numbered, NAMES[1:])
    found = match("out/products/review.xlsx")
    assert ("1", "Z") in found and ("0", "H") not in found
    assert "gone" in caplog.text

    write_names(numbered, NAMES)
    assert {("0", "H"), ("2", "Z")} <= match("out/products/review.xlsx")
    sheet = openpyxl.load_workbook("out/products/review.xlsx").active
    assert sum(row[2] == 1 for row in sheet.iter_rows(values_only=True)) == 2

"""Labels and cluster ids stay with their records when a file changes what names them."""

import shutil

import pandas as pd
import pytest
from projects import DATA, rows_of, run_once

import machop_pipeline

CATALOGUE = pd.read_csv(DATA / "catalogue.csv", dtype=str)[:40]
LISTINGS = pd.read_csv(DATA / "listings.csv", dtype=str)[:40]
BARE = CATALOGUE.drop(columns="id")
FROM_ONE = BARE.assign(id=range(1, len(BARE) + 1))
RIGHT = LISTINGS.id.tolist()
# By the catalogue's row
LABELS = {(3, RIGHT[0]): 1, (4, RIGHT[0]): 0, (7, RIGHT[1]): 0}
TASK = {"left": "left.csv", "right": "right.csv", "labels": "mine.csv"}


def write_labels(path, labels, ids):
    rows = [(ids[row], right, label) for (row, right), label in labels.items()]
    pd.DataFrame(rows, columns=["left_id", "right_id", "label"]).to_csv(path, index=False)


def prepare(folder):
    BARE.to_csv(folder / "left.csv", index=False)
    LISTINGS.to_csv(folder / "right.csv", index=False)
    write_labels(folder / "mine.csv", LABELS, range(40))


finished_once, finished = run_once({"products": TASK}, prepare=prepare)


def by_row(project, ids):
    rows = {str(id): row for row, id in enumerate(ids)}
    labels = {(rows.get(a, a), b): label for (a, b), label in project.labels().items()}
    records = [r for r in rows_of("out/products/clusters.csv") if r["side"] == "left"]
    return labels, {rows[r["id"]]: r["cluster"] for r in records}


@pytest.mark.parametrize(
    "saved, ids",
    [
        (BARE.assign(price=BARE.price.str.replace(".", ",")), range(40)),
        (BARE.assign(shelf=[f"s{n % 7}" for n in range(40)])[::-1], range(39, -1, -1)),
        (BARE.rename(columns={"name": "product"}), range(40)),
        (CATALOGUE, CATALOGUE.id.tolist()),
    ],
    ids=["decimal commas", "a new column", "a renamed column", "an id column"],
)
def test_labels_and_cluster_ids_outlast_a_new_form_of_the_file(finished, saved, ids):
    _, clusters = by_row(finished, range(40))
    typed = finished.type_in_review(0)
    expected = LABELS | {(int(typed[0]), typed[1]): 0}
    saved.to_csv("left.csv", sep=";", index=False)
    finished.run()

    labels, now = by_row(finished, ids)
    assert labels == expected
    assert sum(now[row] == clusters[row] for row in range(40)) >= 38

    write_labels("mine.csv", LABELS | {(3, RIGHT[0]): 0}, ids)
    assert by_row(finished, ids)[0] == expected | {(3, RIGHT[0]): 0}


def test_ids_are_never_read_as_row_numbers_once_their_column_is_renamed(finished):
    FROM_ONE.to_csv("left.csv", index=False)
    finished.run()
    renamed = FROM_ONE.rename(columns={"id": "Product no."})
    shutil.copy("out/products/review.xlsx", "old.xlsx")

    for saved, ids in ((renamed, range(40)), (FROM_ONE, range(1, 41))):
        saved.to_csv("left.csv", index=False)
        finished.run()
        assert by_row(finished, ids)[0] == LABELS

    renamed.to_csv("left.csv", index=False)
    shutil.rmtree(".machop")  # so nothing says which records the ids named
    finished.run()
    assert finished.labels() == {(f"gone:id:{a + 1}", b): label for (a, b), label in LABELS.items()}
    found = machop_pipeline.match("left.csv", "right.csv", "old.xlsx").matches
    assert not len(found.query("left_id == '4' and right_id == @RIGHT[0]"))

    FROM_ONE.to_csv("left.csv", index=False)
    finished.run()
    assert by_row(finished, range(1, 41))[0] == LABELS


def test_a_record_with_another_value_does_not_inherit_labels(finished):
    BARE.assign(name=BARE.name.mask(BARE.index == 3, "Other")).to_csv("left.csv", index=False)
    finished.run()

    lefts = {left.partition(":")[0] for left, _ in finished.labels()}
    assert lefts == {"gone", "4", "7"}

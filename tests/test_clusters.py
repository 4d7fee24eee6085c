"""Cluster ids that last, merged records, and clusters too large to list."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from output_files import rows

from machop_pipeline import InputError, match
from machop_pipeline.processing.identity import content_keys, text_hashes, told_apart
from machop_pipeline.resolution import history, resolve
from machop_pipeline.resolution.history import History
from machop_pipeline.runtime.records import Collection


def after(before, *clusters):
    """Records are letters."""
    records = "".join(clusters)
    groups = np.repeat(range(len(clusters)), list(map(len, clusters)))
    now = before.followed_by(text_hashes(pa.array(list(records))), groups)
    ids = dict(zip(records, now.clusters.tolist(), strict=False))
    return now, [ids[cluster[0]] for cluster in clusters]


def test_an_id_follows_most_of_its_records_and_is_never_given_to_others():
    first, ids = after(History(), "abc", "d", "ef", "g")
    assert ids == [0, 1, 2, 3]
    second, ids = after(first, "x", "def", "a", "bc")
    assert ids == [4, 2, 5, 0]
    third, ids = after(second, "g", "y", "d", "ef")
    assert ids == [3, 6, 7, 2]

    assert [tuple(row.values()) for row in third.changes_table().to_pylist()] == [
        (1, "merge", 1, 2, 1),
        (1, "split", 0, 5, 1),
        (2, "split", 2, 7, 1),
    ]


def test_a_history_comes_back_as_saved_or_is_refused(tmp_path, monkeypatch):
    path, (saved, _) = tmp_path / "ids", after(History(), "ab", "c")
    saved.save(path)
    assert after(History.load(path), "z", "c", "ba")[1] == [2, 1, 0]

    monkeypatch.setattr(history, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="newer Machop"):
        History.load(path)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match="damaged"):
        History.load(path)


def test_the_hashes_that_projects_store_stay_the_same():
    texts = pa.array(["skipped", "a", None, ""])[1:]
    assert text_hashes(texts).tolist() == [0xAF63DC4C8601EC8C, 0, 0]
    twins = Collection("twins", pa.array(["0", "1"]), pa.table({"name": ["Ann", "Ann"]}))
    assert told_apart(content_keys(twins)).tolist() == [14098013807488516793, 495310664525754697]


FIRMS = pd.DataFrame(
    [
        ["1", "Harbour Street Bakery", "n/a", "Varnholt", "-5"],
        ["2", "HARBOUR STREET BAKERY", "n/a", "Varnholt Docks", None],
        ["3", "Harbour Street Bakery", "+44 20 7946", None, None],
        ["4", "Harbour Street Bakery Ltd", None, None, None],
        ["5", "=1+1", None, ' @x,"y"', "007"],
    ],
    columns=["id", "name", "=phone", "town", "cluster"],
)
JOINED = pd.DataFrame({"left_id": "1", "right_id": ["2", "3", "4"], "label": 1})


def test_the_most_agreed_value_wins_as_typed_whatever_the_row_order(tmp_path):
    result = match(FIRMS, labels=JOINED, out=tmp_path)

    assert result.merged.equals(match(FIRMS[::-1], labels=JOINED).merged)
    assert result.merged.iloc[0].to_dict() == {
        "cluster": 0,
        "records": 4,
        "name": "Harbour Street Bakery",
        "name_source": "1",
        "=phone": "+44 20 7946",
        "=phone_source": "3",
        "town": "Varnholt Docks",
        "town_source": "2",
        "cluster_": "-5",
        "cluster__source": "1",
    }
    bakery, formula = rows(tmp_path / "merged.csv")
    assert (bakery["'=phone"], bakery["cluster_"]) == ("'+44 20 7946", "-5")
    assert (formula["name"], formula["town"]) == ("'=1+1", '\' @x,"y"')
    assert (formula["'=phone"], formula["'=phone_source"], formula["cluster_"]) == ("", "", "007")


def test_two_tables_columns_are_joined_and_a_dropped_record_is_kept(shops, tmp_path):
    left, right = (pd.read_csv(file, dtype=str) for file in shops)
    right = right.rename(columns={"name": "shop"}).assign(rating="good")
    right.loc[len(right)] = ["09", *right.iloc[4, 1:]]
    merged = match(left, right, processors={"near_duplicates": True}).merged

    assert list(merged.columns[2::2]) == ["name", "street", "town", "rating"]
    assert merged.records.sum() == len(left) + len(right)
    first = merged.iloc[0]
    assert (first["name"], first.name_source) == ("Harbour Street Bakery Ltd", "right:01")
    assert first.street_source == "left:001" and merged.name_source.iloc[-1] == "right:09"


def test_a_huge_cluster_stays_whole_but_lists_only_its_scored_pairs(monkeypatch, caplog):
    monkeypatch.setattr(resolve, "MAX_LISTED", 1000)
    names = ["Harbour Street Bakery"] * 300 + ["Northfield Tyres"] * 10
    ids = [f"long prefix {number}" for number in range(310)]
    result = match(pd.DataFrame({"id": ids, "name": names}))

    assert result.clusters.cluster.value_counts().tolist() == [300, 10]
    assert result.clusters.id[:300].tolist() == sorted(ids[:300])
    small = result.matches.left_id.isin(ids[300:])
    assert small.sum() == 45 and 299 <= (~small).sum() < 1500
    assert "300 records or more" in caplog.text

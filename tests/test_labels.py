import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pyarrow as pa
import pytest

from machop_pipeline.labels.anchors import Anchors
from machop_pipeline.labels.files import read_labels, read_pairs, write_labels
from machop_pipeline.labels.locate import locate_labels, locate_pairs, with_ids
from machop_pipeline.labels.negatives import sample_negatives
from machop_pipeline.labels.training_set import build_training_set
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.label_store import LABELS, UNSURE, LabelStore
from machop_pipeline.runtime.records import Sides, pair_table
from machop_pipeline.runtime.settings import TaskSettings


def labels(*rows):
    filled = [dict(zip(LABELS.names[:4], (*row, "outside"), strict=False)) for row in rows]
    return pa.Table.from_pylist(filled, LABELS)


def rows(table, count=3):
    return [tuple(row.values())[:count] for row in table.to_pylist()]


def named(*names, ids=None):
    return read_collection(pa.table({"name": names} | ({"id": list(ids)} if ids else {})))


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "labels.csv").write_text(text)
        return tmp_path / "labels.csv"

    return write


@pytest.fixture
def store(tmp_path):
    return LabelStore(tmp_path / "state" / "labels.sqlite")


def test_labels_may_be_typed_in_many_ways(file):
    text = "Right ID;Left ID;LABEL\nx;007; Yes\nx;b;FALSE\nx;c;1,0\nx;d;\n;;\nx;e;unsure\nx;f;0.0"
    expected = labels(("007", "x", 1), ("b", "x", 0), ("c", "x", 1), ("f", "x", 0))
    assert read_labels(file(text)) == expected


def test_mapping_file_lists_matches(file, caplog):
    assert read_labels(file("idShop,idMap\r\n1,2\r\n")) == labels(("1", "2", 1))
    assert "counts as a match" in caplog.text


def test_header_alone_holds_no_labels(file):
    assert read_labels(file("left_id,right_id,label\n")) == labels()
    assert len(read_pairs(file("left_id,right_id\n"))) == 0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("left_id,right_id,label\na,b,1\na,c,2\n", "row 3: label '2' is unknown"),
        ("left_id,right_id,label\na,,1\n", "row 2: right_id is blank"),
        ("left_id,right_id,label,origin\na,b,1,me\n", "row 2: origin 'me'"),
        ("left_id,right_id,score\na,b,0.9\n", "no column 'label'"),
        ("a,b\nc,d\n", "no columns left_id and right_id"),
    ],
)
def test_bad_label_file_is_refused(file, text, said):
    with pytest.raises(InputError, match=re.escape(said)):
        read_labels(file(text))


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.xlsx"])
def test_export_keeps_ids_and_origin_and_holds_no_formula(tmp_path, name):
    given = labels(("007", "=1+1", 1, "queue"), ("'=x", "-5", 0, "search"), ('é,"', "@a", 1))
    write_labels(given, tmp_path / name)
    assert read_labels(tmp_path / name) == given
    if name.endswith("xlsx"):
        assert openpyxl.load_workbook(tmp_path / name).active["B2"].data_type == "s"
    else:
        assert not re.search("[,\t][=@]", (tmp_path / name).read_text("utf-8"))


def test_latest_label_stands_and_history_says_who(store):
    assert len(store.current("t")) == 0 and store.last_change("t") is None
    store.add("t", labels(("a", "x", 1), ("b", "x", 1)), author="first")
    store.add("t", labels(("a", "x", 0, "queue")), author="second")
    store.add("other", labels(("a", "x", 1)))
    assert rows(store.current("t"), 4) == [("a", "x", 0, "queue"), ("b", "x", 1, "outside")]
    assert store.history("t")["author"].to_pylist() == ["first", "first", "second"]


@pytest.mark.parametrize("withdrawal", [None, UNSURE])
def test_undo_restores_the_digest_but_counts_as_a_change(store, withdrawal):
    store.add("t", labels(("a", "x", 1)))
    digest, change = store.digest("t"), store.last_change("t")
    assert store.add("t", labels(("a", "x", 1))) == 0 and store.last_change("t") == change
    store.add("t", labels(("b", "x", 1)))
    assert store.digest("t") != digest
    store.add("t", labels(("b", "x", withdrawal)))
    assert store.digest("t") == digest and store.last_change("t").sequence > change.sequence


def test_contradiction_within_one_import_is_not_hidden(store):
    store.add("t", labels(("a", "x", 1), ("a", "x", 0)))
    assert len(store.current("t")) == 2
    store.add("t", labels(("a", "x", 0)))
    assert rows(store.current("t")) == [("a", "x", 0)]


def test_writers_at_once_lose_nothing(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store.add("t", labels((str(n), "x", 1))), range(24)))
    assert len(store.current("t")) == 24


def test_newer_or_damaged_store_is_refused(store):
    store.add("t", labels(("a", "x", 1)))
    connection = sqlite3.connect(store.path)
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(InputError, match="Upgrade"):
        store.current("t")
    store.path.write_text("not a database" * 100)
    with pytest.raises(InputError, match="cannot be used"):
        store.current("t")


def test_labels_follow_their_records_when_row_numbers_shift(store):
    right = named("Ash", "Elm", ids="xy")
    before, after = Sides(named("ash", "elm"), right), Sides(named("oak", "fir", "ash"), right)
    store.add("t", Anchors(before).anchor(labels(("0", "x", 1), ("1", "y", 1))))
    store.add("t", Anchors(after).anchor(labels(("0", "x", 0))))

    today = Anchors(after).follow(store.current("t"))
    located = locate_labels(today, after)
    assert rows(located.pairs) == [(0, 0, 0), (2, 0, 1)]
    assert located.unknown["right_id"].to_pylist() == ["y"]
    assert store.add("t", Anchors(after).anchor(today)) == 0
    assert ("1", "y", 1) in rows(Anchors(before).follow(store.current("t")))


def test_in_one_collection_a_pair_is_the_same_either_way_round(store):
    sides = Sides(named("ash", "ash", "ash"))
    store.add("t", Anchors(sides).anchor(labels(("0", "1", 1), ("0", "2", 1))))
    store.add("t", Anchors(sides).anchor(labels(("1", "0", 0))))
    assert rows(Anchors(sides).follow(store.current("t"))) == [("0", "1", 0), ("0", "2", 1)]


def test_locating_sets_aside_unknown_ids_and_conflicts():
    sides = Sides(named("p", "q", "r", ids="abé"))
    given = labels(
        ("b", "a", 1, "queue"),
        ("a", "b", 1),
        ("a", "e\u0301", 1),
        ("é", "a", 0),
        ("a", "a", 1),
        ("a", "z", 1),
    )
    located = locate_labels(given, sides)
    assert rows(located.pairs, 4) == [(0, 1, 1, "outside")]
    assert rows(located.conflicts, 4) == [(0, 2, "a", "é")]
    assert rows(located.unknown) == [("a", "z", 1)]
    assert len(locate_labels(labels(), sides).pairs) == 0
    assert rows(locate_pairs(given[:2], sides)) == [(0, 1), (0, 1)]
    with pytest.raises(InputError, match="pair 6: right_id 'z'"):
        locate_pairs(given, sides)


def test_negatives_share_no_keyword():
    sides = Sides(named("Head Chef", "chef", "Nurse", None))
    negatives = sample_negatives(sides, TaskSettings(negatives={"attribute": "name"}))
    assert rows(negatives) == [(0, 2), (1, 2)]
    assert (
        len(sample_negatives(sides, TaskSettings(negatives={"attribute": "name", "count": 0}))) == 0
    )


def test_random_negatives_repeat_with_their_seed():
    sides = Sides(named(*"abcdefgh"), named(*"stuvwxyz"))
    tasks = [TaskSettings(seed=seed, negatives={"count": 10}) for seed in (0, 0, 1)]
    one, again, other = (rows(sample_negatives(sides, task)) for task in tasks)
    assert len(set(one)) == 10 and one == again != other


def test_split_depends_only_on_the_ids_and_the_seed():
    ids = [str(n) for n in range(1000)]
    given = labels(*((ids[n], ids[n + 1], 1) for n in range(0, 1000, 2)))

    def splits(order, given, seed=0):
        sides = Sides(named(*order, ids=order))
        built = build_training_set(
            sides, locate_labels(given, sides).pairs, pair_table([], []), seed
        )
        return {
            frozenset([row["left_id"], row["right_id"]]): row["split"]
            for row in with_ids(built, sides).to_pylist()
        }

    every = splits(ids, given)
    assert splits(ids[::-1], given[:100]).items() <= every.items()
    assert splits(ids, given, seed=1) != every
    assert 260 < list(every.values()).count("train") < 340 and len(set(every.values())) == 3


def test_sampled_negatives_only_train_and_yield_to_labels():
    sides = Sides(named(*"abc"))
    located = locate_labels(labels(("0", "1", 1)), sides)
    built = build_training_set(sides, located.pairs, pair_table([0, 0], [1, 2]), 0)
    assert rows(built) == [(0, 1, 1), (0, 2, 0)]
    assert rows(built, 5)[1][3:] == ("sampled", "train")

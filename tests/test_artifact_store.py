import pyarrow as pa
import pytest

from machop_pipeline.runtime import artifact_store
from machop_pipeline.runtime.artifact_store import ArtifactStore, query
from machop_pipeline.runtime.records import Collection, Sides


@pytest.fixture
def store(tmp_path):
    return ArtifactStore(tmp_path / "it's [a] folder=1*")


def save(store, value):
    with store.draft("task", "numbers") as draft:
        draft.write(rows=pa.table({"value": [value]}))
        return store.commit(draft, "fingerprint", {"rows": 1})


def test_a_new_version_has_a_new_name_and_leaves_the_last_readable(store):
    first, second = save(store, 1), save(store, 2)

    assert first.folder != second.folder
    assert first.read("rows")["value"].to_pylist() == [1]
    assert store.current("task", "numbers") == second


def test_old_versions_are_removed(store):
    versions = [save(store, value) for value in range(5)]

    assert [version.folder.exists() for version in versions] == [False] * 3 + [True] * 2


def test_the_data_version_follows_the_content(store):
    first, same, other = save(store, 1), save(store, 1), save(store, 2)

    assert first.data_version == same.data_version != other.data_version


def test_a_failed_write_leaves_the_current_version(store):
    saved = save(store, 1)
    with pytest.raises(RuntimeError), store.draft("task", "numbers") as draft:
        draft.write(rows=pa.table({"value": [2]}))
        raise RuntimeError

    assert store.current("task", "numbers") == saved
    assert not draft.folder.exists()


def test_a_truncated_version_counts_as_missing(store):
    save(store, 1)
    save(store, 2).path("rows").write_bytes(b"PAR1")

    assert store.current("task", "numbers") is None


@pytest.mark.parametrize("large", [0, 10**6])
def test_collections_come_back_as_stored_and_can_be_queried(store, monkeypatch, large):
    monkeypatch.setattr(artifact_store, "LARGE", large)
    attributes = pa.table({"Name": ["a", None], "name": ["b", "c"], 'x."y"': ["=1", "'; --"]})
    left = Collection("l.json", pa.array(["07", "7"]), attributes, pa.array(["{}", "[]"]))
    right = Collection("r.csv", pa.array(["1", "2"]), attributes, ids_are_row_numbers=True)
    with store.draft("task", "records") as draft:
        draft.write_sides(Sides(left, right))
        saved = store.commit(draft, "fingerprint", {})

    assert saved.read_sides() == Sides(left, right)
    found = query("SELECT id FROM l WHERE file_row_number = 1", {"l": saved.for_query("left", [1])})
    assert found["id"].to_pylist() == ["7"]

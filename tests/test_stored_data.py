"""What an earlier release stored means the same today. stored/make.py wrote the archives."""

import json
import sqlite3
import tarfile
from contextlib import closing
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from projects import Folder, rows_of

from machop_pipeline import InputError, Lookup, match, score
from machop_pipeline.matchers.prior import Prior
from machop_pipeline.matchers.trees import Trees
from machop_pipeline.resolution.history import History
from machop_pipeline.runtime.label_store import LabelStore
from machop_pipeline.runtime.settings import load_project

IDS = ["left_id", "right_id"]
STORE = Path("machop-labels/labels.sqlite")
ARCHIVES = Path(__file__).with_name("stored")
MODELS = ["two-tables", "one-table", "related", "sequenced"]


@pytest.fixture
def expected(request, tmp_path, monkeypatch):
    """What the release made of the files that are now in the working directory."""
    name = getattr(request, "param", "first-release")
    with tarfile.open(ARCHIVES / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def edit(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


def scored(name, expected):
    then = pd.read_csv(f"models/{name}.csv", dtype=dict.fromkeys(IDS, str))
    exactly = {"kind": "cpu", "precision": "fp32"}
    return then, score(*expected["models"][name], then[IDS], f"models/{name}", device=exactly)


@pytest.mark.parametrize(
    ("expected", "name"),
    [*product(["first-release", "model-format-2"], MODELS), ("model-format-2", "dame")],
    indirect=["expected"],
)
def test_an_earlier_model_gives_the_scores_that_it_gave(name, expected):
    then, now = scored(name, expected)

    assert then.score.nunique() > 20
    assert now.score.tolist() == pytest.approx(then.score.tolist(), abs=2e-4)
    assert now.match.tolist() == then.match.tolist()


def test_only_an_earlier_model_compares_a_column_of_one_value(expected):
    match("suppliers.csv", out="out")

    compared = [
        "country" in Lookup("suppliers.csv", model=model)._searcher._layout["columns"][0]
        for model in ("models/one-table", "out/model")
    ]

    assert compared == [True, False]
    assert len({file.stat().st_mode for file in Path("out/model").rglob("*.*")}) == 1


def test_every_earlier_setting_keeps_its_value(expected):
    def shared(now, then):
        if isinstance(then, list):
            return [shared(*both) for both in zip(now, then, strict=True)]
        return {k: shared(now[k], then[k]) for k in then} if isinstance(then, dict) else now

    now, then = load_project("every-key.yaml").model_dump(mode="json"), expected["settings"]
    for task in ("shops", "postings"):  # left out, it is now sized to the task
        assert now["tasks"][task]["related"]["max_encoded"] is None
        del then["tasks"][task]["related"]["max_encoded"]

    assert shared(now, then) == then


def test_an_earlier_project_carries_on_with_its_labels(expected, tmp_path, capsys):
    project = Folder(tmp_path, capsys)
    matches = {task: project.matches(task) for task in expected["history"]}
    typed = project.type_in_review(0)
    with Path("few_listings.csv").open("a") as grown:
        grown.write("L1,Jokkavik garden hose,9.50\n")

    assert "matches" in project.status()["stale"]
    assert project.machop("status") == 0
    project.run()

    for task, history in expected["history"].items():
        assert project.status(task)["stale"] == []
        assert project.matches(task) == matches[task] - {typed}
        now = LabelStore(STORE).history(task).to_pylist()
        assert now[: len(history)] == history
        assert len(now) - len(history) == (task == "products")
    assert project.labels()[typed] == 0
    assert not list(Path("out").rglob("*.kept-*"))


def test_earlier_labels_still_follow_their_rows(expected, machop):
    header, *rows = Path("no_ids.csv").read_text().splitlines()
    Path("no_ids.csv").write_text("\n".join([header, *rows[::-1]]))

    assert machop("labels", "export", "suppliers", "now.csv") == (0, "")

    labels = {(*sorted(int(row[id]) for id in IDS), row["label"]) for row in rows_of("now.csv")}
    assert labels == {(11 - 9, 11 - 1, "1"), (11 - 4, 11 - 3, "0")}


@pytest.mark.parametrize("expected", ["model-format-2"], indirect=True)
def test_an_earlier_history_of_cluster_ids_opens(expected):
    [file] = Path("machop-labels").rglob("*suppliers*")

    history = History.load(file)

    clusters = rows_of("out/suppliers/clusters.csv")
    assert sorted(history.clusters) == sorted(int(row["cluster"]) for row in clusters)


def test_a_label_store_of_the_first_format_is_upgraded(expected):
    with closing(sqlite3.connect(STORE)) as store:
        store.executescript("ALTER TABLE labels DROP COLUMN chance; PRAGMA user_version = 1;")

    history = LabelStore(STORE).history("products").to_pylist()

    assert history == [row | {"chance": None} for row in expected["history"]["products"]]


@pytest.mark.parametrize(
    "file", ["task.json", "matcher.json", "light.json", "transformer/transformer.json"]
)
def test_a_model_with_a_newer_part_is_refused(file, expected):
    edit(f"models/sequenced/{file}", format=99)

    with pytest.raises(InputError, match="newer Machop.*Upgrade"):
        scored("sequenced", expected)


def test_newer_settings_are_refused_whatever_they_hold(tmp_path):
    (tmp_path / "machop.yaml").write_text("version: 99\nnew_key: 1\n")

    with pytest.raises(InputError, match="version 99 is newer.*Upgrade"):
        load_project(tmp_path / "machop.yaml")


def test_a_model_finds_its_prior_however_lightgbm_writes_trees(expected, monkeypatch):
    monkeypatch.setattr("lightgbm.Booster.model_to_string", lambda *_: "another layout")
    weighed = json.loads(Path("models/one-table/light.json").read_text())["adapted"]["names"]

    assert Prior.load(Path("models/one-table/prior")).column in weighed


@pytest.mark.parametrize("key", ["split_feature", "left_child", "right_child", "leaf_value"])
def test_trees_that_point_outside_themselves_are_refused(key):
    stored = Prior.load().pair.to_json()
    lines = stored["lightgbm"]
    place = next(n for n, line in enumerate(lines) if line.startswith(f"{key}="))
    lines[place] = lines[place].rpartition(" ")[0] + " 99999" * (key != "leaf_value")

    with pytest.raises(ValueError, match="damaged"):
        Trees.from_json(stored)

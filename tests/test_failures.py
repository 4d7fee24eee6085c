"""Kills, full disks, runs side by side, damaged files and a hub that does not answer."""

import os
import resource
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import pytest
from output_files import contents, review_labels, type_labels
from projects import CHECKOUT, PRODUCTS, run_once
from serving import eventually, free_port, serving

from machop_pipeline.assets import materialize
from machop_pipeline.orchestration import housekeeping, keeper
from machop_pipeline.orchestration.commands import run_tasks
from machop_pipeline.orchestration.instance import INSTANCE_SETTINGS, opened_instance, prepare_home
from machop_pipeline.orchestration.planner import assets_to_run, is_running, open_workbench
from machop_pipeline.orchestration.runner import run_assets
from machop_pipeline.orchestration.serving import _only_server
from machop_pipeline.reporting.publish import publishing
from machop_pipeline.resources.project import Project
from machop_pipeline.runtime import caches
from machop_pipeline.runtime.caches import VectorCache, remove_old_checkpoints
from machop_pipeline.runtime.encoders import ENGLISH, choose_encoder
from machop_pipeline.runtime.errors import InputError

ARTIFACTS = Path(".machop/artifacts/products")
STORE = Path("machop-labels/labels.sqlite")
LABEL = ("00001", "L40403", 0)

finished_once, finished = run_once({"products": PRODUCTS})


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def overwrite(path):
    path.write_bytes(b"\xab" * path.stat().st_size)


def flip(path, place=-20):
    data = bytearray(path.read_bytes())
    data[place] ^= 1
    path.write_bytes(data)


@contextmanager
def no_file_over(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def one_line(said):
    assert said.startswith("machop: error: ") and said.count("\n") == 1, said
    return said


def opened():
    project = Project.open()
    return project, open_workbench(project, project.task("products"))


def test_a_few_seeded_kills_are_survived():
    command = [sys.executable, "-m", "benchmarks.kills", "match", "--kills=3"]
    done = subprocess.run([*command, "--no-save"], cwd=CHECKOUT, capture_output=True, text=True)

    assert "Survived 3 of 3" in done.stdout, done.stdout + done.stderr


def publish(folder, text):
    with publishing(folder) as draft:
        (draft / "model").mkdir()
        for name in ("matches.csv", "review.xlsx", "model/a", "model/b"):
            (draft / name).write_text(text)


def published(folder):
    files = (file for file in folder.glob("[!.]*") if file.is_file())
    return {str(f.relative_to(folder)): f.read_text() for f in (*files, *folder.glob("model/*"))}


def test_a_kill_between_any_two_renames_leaves_whole_files_of_one_run(tmp_path, monkeypatch):
    out, rename, moments = tmp_path / "out", Path.replace, []
    publish(out, "old")

    def copy_and_rename(source, target):
        moments.append(shutil.copytree(out, tmp_path / str(len(moments))))
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_and_rename)
        publish(out, "new")

    assert len(moments) > 3
    for left in moments:
        files = published(left)
        assert len(set(files.values())) == 1 and "review.xlsx" in files
        assert ("model/a" in files) == ("model/b" in files)
        publish(left, "new")
        assert published(left) == published(out) and not list(left.glob(".machop-draft-*"))


def test_two_writers_into_one_folder_leave_the_outputs_of_one(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: publish(tmp_path, str(number)), range(20)))

    files = published(tmp_path)
    assert len(files) == 4 and len(set(files.values())) == 1


def test_an_interrupted_steps_output_does_not_outlive_an_undo(finished, monkeypatch):
    before = finished.matches()
    finished.configure(products=PRODUCTS | {"cardinality": "many-to-many"})

    def interrupt(*_):
        Path("out/products/matches.csv").write_text("left_id,right_id,score\n")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(materialize, "previews", interrupt)
        assert (finished.machop("run"), finished.err) == (130, "")
    finished.configure(products=PRODUCTS)

    assert "matches" in finished.run() and finished.matches() == before


def test_match_on_a_full_disk_leaves_the_earlier_outputs(machop, shops, tmp_path):
    out = tmp_path / "out"
    machop("match", *shops, "--out", out)
    typed, before = type_labels(out / "review.xlsx", 1, lambda *_: 1), contents(out)

    for size in (50, 4000):
        with no_file_over(size):
            status, said = machop("match", *shops, "--out", out, "--labels", out / "review.xlsx")
        assert status == 2 and "review.xlsx: cannot write there (File too large)" in said
        assert ".machop-draft" not in said
        assert contents(out) == before
    assert review_labels(out / "review.xlsx") == typed


def test_run_on_a_full_disk_says_so_and_goes_on_afterwards(finished):
    finished.import_labels(LABEL)
    for size in (1000, 100_000):
        with no_file_over(size):
            assert finished.machop("run") == 2
        assert "space" in one_line(finished.err)

    finished.run()
    assert LABEL[:2] not in finished.matches()


def test_a_label_that_finds_no_room_is_refused_and_then_taken(finished):
    with serving(finished.root) as client:
        first, second = client.deal(count=2)
        client.label(first, 1)
        with no_file_over(1000):
            assert "free space" in client.label(second, 0, status=422)["error"]
        assert client.label(second, 0) == {"changed": 1}

    assert finished.labels() == {tuple(first["ids"]): 1, tuple(second["ids"]): 0}


def test_a_second_run_waits_for_the_first_and_so_does_the_sensor(finished, capsys):
    _, bench = opened()
    with ThreadPoolExecutor(1) as pool, bench.artifacts.run_lock("products"):
        second = pool.submit(run_tasks)
        assert is_running(bench)
        eventually(lambda: "waiting for another run" in capsys.readouterr().out)
        assert not second.done()

    assert second.result() == 0


def test_a_run_planned_beside_another_repeats_none_of_its_steps(finished):
    project, bench = opened()
    Path("out/products/report.html").unlink()
    planned = assets_to_run(bench)
    assert finished.run() == planned == ["report"]
    made = bench.current("report")

    run_assets(project, bench.task, planned, lambda *_: None)

    assert bench.current("report") == made


def test_a_second_ui_on_one_project_is_refused(finished):
    with _only_server(Project.open()):
        assert finished.machop("ui", "--port", free_port(), "--page-port", free_port()) == 2

    assert "already serves" in one_line(finished.err)


def test_dagster_is_heard_until_it_is_told_to_stop():
    slow_start = "import time; print('starting', flush=True); time.sleep(300)"
    command = [sys.executable, "-P", keeper.__file__, sys.executable, "-c", slow_start]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **pipes) as kept:
        assert kept.stderr.readline() == b"starting\n"
        kept.stdin.close()
        assert kept.stderr.read() == b""


@pytest.mark.parametrize("name", ["pairs.parquet", "manifest.json"])
@pytest.mark.parametrize("damage", [truncate, Path.unlink, overwrite, flip])
def test_a_damaged_artifact_is_stale(finished, damage, name):
    damage(next(ARTIFACTS.glob(f"scored_pairs/*/{name}")))

    assert finished.status()["stale"][0] == "scored_pairs"


def test_damaged_artifacts_and_run_history_are_made_again(finished):
    before = finished.matches()
    flip(next(ARTIFACTS.glob("scored_pairs/*/pairs.parquet")), 200)
    overwrite(Path(".machop/dagster/history/runs.db"))

    assert finished.run()[0] == "scored_pairs" and finished.matches() == before
    assert "starts afresh" in finished.err and finished.status()["stale"] == []


@pytest.mark.parametrize("damage", [overwrite, lambda path: path.write_text("")])
def test_damaged_dagster_settings_do_not_turn_telemetry_on(finished, damage):
    damage(settings := Path(".machop/dagster/dagster.yaml"))
    prepare_home(Project.open())

    assert settings.read_text() == INSTANCE_SETTINGS


@pytest.mark.parametrize("damage", [truncate, Path.unlink, overwrite, lambda p: p.write_text("")])
def test_a_damaged_label_store_stops_the_run_until_it_is_restored(finished, damage):
    finished.import_labels(LABEL)
    copy, before = STORE.read_bytes(), contents(Path("out"))
    damage(STORE)

    assert finished.machop("run") == 2 and "from a copy" in one_line(finished.err)
    assert contents(Path("out")) == before
    STORE.write_bytes(copy)
    assert finished.labels() == {LABEL[:2]: 0}


def test_a_damaged_note_of_typed_labels_is_named(finished):
    finished.type_in_review(1)
    finished.labels()
    truncate(Path("machop-labels/seen/products/sheet.json"))

    assert finished.machop("labels", "export", "products", "labels.csv") == 2
    assert "sheet.json: is damaged" in one_line(finished.err)


@pytest.mark.parametrize("damage", [truncate, overwrite, lambda path: flip(path, 1000)])
def test_a_damaged_history_of_cluster_ids_is_refused(finished, damage):
    from machop_pipeline.resolution.history import History

    damage(path := Path("machop-labels/clusters/products.safetensors"))

    with pytest.raises(InputError, match="Restore it, or delete it"):
        History.load(path)


def change_a_vector(path):
    flip(path, path.read_bytes().index(b"vector a"))


@pytest.mark.parametrize("damage", [truncate, Path.unlink, overwrite, change_a_vector])
def test_a_damaged_vector_cache_gives_nothing_wrong_and_fills_again(tmp_path, damage):
    cache = VectorCache(tmp_path / "vectors.sqlite")
    cache.put({b"a": b"vector a"})
    damage(cache.file)

    assert cache.get({"passage": b"a"}) == {}
    cache.put({b"a": b"vector a"})
    assert cache.get({"passage": b"a"}) == {"passage": b"vector a"}


def test_the_vector_cache_is_bounded_and_a_full_disk_only_warns(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(caches, "KEPT_VECTORS", 2)
    cache = VectorCache(tmp_path / "vectors.sqlite")
    for key in (b"a", b"b", b"c"):
        cache.put({key: key})
    with no_file_over(1000):
        cache.put({b"d": b"d"})
        cache.put({b"e": b"e"})

    assert list(cache.get({name: name.encode() for name in "abcde"})) == ["b", "c"]
    assert len(caplog.records) == 1


def test_a_hub_that_does_not_answer_is_not_retried_and_a_cached_model_loads(tmp_path, monkeypatch):
    from huggingface_hub import constants

    from machop_pipeline.matchers.neural.backbone import load_backbone

    load_backbone(ENGLISH, 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{closed.getsockname()[1]}"
        url = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr(constants, "ENDPOINT", hub)
        monkeypatch.setattr("time.sleep", lambda _: pytest.fail("it waits to try again"))
        assert load_backbone(ENGLISH, 1)[0].config.num_hidden_layers == 1

        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        for needs_hub in (lambda: load_backbone(ENGLISH), lambda: choose_encoder([["text"]])):
            with pytest.raises(InputError, match="cannot be downloaded"):
                needs_hub()


def test_what_no_task_uses_is_removed_and_labels_and_outputs_stay(finished):
    finished.import_labels(LABEL)
    finished.configure(products=PRODUCTS, old=PRODUCTS)
    finished.import_labels(LABEL, task="old")
    finished.configure(products=PRODUCTS)
    unused = [ARTIFACTS / "record_embeddings", ARTIFACTS / "labels/draft", ARTIFACTS / "../old"]
    for folder in unused:
        (folder / "000001").mkdir(parents=True)
    stale, kept = (
        finished.status()["stale"],
        contents(Path("machop-labels")) | contents(Path("out")),
    )

    housekeeping.remove_unused(Project.open())

    assert not any(folder.exists() for folder in unused) and finished.status()["stale"] == stale
    assert contents(Path("machop-labels")) | contents(Path("out")) == kept


def test_old_runs_are_removed_unless_they_are_an_assets_latest(finished, monkeypatch):
    monkeypatch.setattr(housekeeping, "KEPT_RUNS", 0)
    for _ in range(3):
        Path("out/products/report.html").unlink()
        finished.run()

    with opened_instance(Project.open()) as instance:
        runs = instance.get_run_ids()
        assert instance.get_latest_materialization_event(dg.AssetKey(["products", "labels"]))
    files = {file.stem for file in Path(".machop/dagster/history/runs").glob("*.db")}
    assert len(runs) == 3 and files == {"index", *runs}


def test_checkpoints_that_are_never_resumed_are_removed(tmp_path):
    (folder := tmp_path / "checkpoints").mkdir()
    names = [f"{number:024x}.safetensors" for number in range(5)]
    for age, name in enumerate([*names, "mine.safetensors"]):
        (folder / name).touch()
        os.utime(folder / name, (0, (folder / name).stat().st_mtime - age))
    os.utime(folder / names[0], (0, 0))

    remove_old_checkpoints(tmp_path)

    assert sorted(file.name for file in folder.iterdir()) == [*names[1:4], "mine.safetensors"]

import re
from pathlib import Path

import pytest

from machop_pipeline.runtime.errors import InputError
from machop_pipeline.runtime.settings import TaskSettings, load_project, task_settings

TASK = "tasks:\n  shops:\n    left: café.csv\n"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "machop.yaml").write_bytes(text.encode(encoding))
    return load_project(tmp_path / "machop.yaml")


def test_defaults_drop_no_record_and_block_by_top_k():
    task = TaskSettings()
    assert not task.processors.spam.enabled and not task.processors.near_duplicates.enabled
    assert task.blocking.rules.top_k and task.blocking.k == 10


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_file_saved_on_windows_loads(tmp_path, encoding):
    project = load(tmp_path, TASK.replace("\n", "\r\n"), encoding)
    assert project.tasks["shops"].left == Path("café.csv")


def test_names_stay_text_and_letter_case_is_free(tmp_path):
    text = "Tasks:\n  2024:\n    Left: a.csv\n    id: no\n    matcher: LIGHT\n    right:\n"
    task = load(tmp_path, text + "    processors: {spam: Yes}\n").tasks["2024"]
    assert (task.id, task.matcher, task.right) == ("no", "light", None)
    assert task.processors.spam.enabled


def test_nested_rules_survive_a_round_trip(tmp_path):
    rules = "[top_k, {intersection: [{exact: town}, {qgram: {left: name, right: title}}]}]"
    task = load(tmp_path, TASK + f"    blocking:\n      rules: {rules}\n").tasks["shops"]
    assert list(task.blocking.rules.leaves())[2].qgram.attribute.right == "title"
    assert TaskSettings.model_validate_json(task.model_dump_json()) == task


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        ("    blocking: {min_recal: 1}", "tasks.shops.blocking: unknown key 'min_recal'. Did you"),
        ("    cardinality: one", "'one-to-one', 'one-to-many'"),
        ("    blocking: {rules: [topk]}", "Did you mean 'top_k'?"),
        ("    blocking: {rules: {exact: a, qgram: b}}", "exactly one of"),
        ("    blocking: {k: 0}", "tasks.shops.blocking.k"),
        ("    blocking:\n      min_recall: 0,9", "such as 0.9"),
        ("    processors: {functions: [tidy]}", "file.py:name"),
        ("    left: b.csv", "line 4: 'left' is given twice"),
        ("\tright: b.csv", "line 4"),
        ("  other: {right: b.csv}", "'other' has no input"),
        ("  ../up: {left: b.csv}", "cannot name a task"),
        ("version: 2\nnovel: 1", "Upgrade"),
    ],
)
def test_mistake_is_named_in_one_line(tmp_path, extra, said):
    with pytest.raises(InputError, match=re.escape(said)) as caught:
        load(tmp_path, TASK + extra + "\n")
    assert "machop.yaml" in str(caught.value) and "\n" not in str(caught.value)


def test_bad_keyword_is_an_input_error():
    with pytest.raises(InputError, match="matcher: 'huge' is not valid"):
        task_settings(matcher="huge")

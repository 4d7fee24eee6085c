import shutil
import socket
import subprocess
import sys

import pytest
import yaml
from projects import CHECKOUT, PRODUCTS, pairs_of
from serving import free_port

from machop_pipeline.runtime.settings import load_project


def test_init_adds_tasks_and_keeps_comments(project):
    arguments = [*PRODUCTS.values(), "--labels", "product_labels.csv"]
    assert project.machop("init", *arguments, "--task", "products") == 0
    settings = project.root / "machop.yaml"
    settings.write_text("# mine\n" + settings.read_text())
    arguments = ["suppliers.csv", "--cardinality", "many-to-many"]
    assert project.machop("init", *arguments, "--task", "007") == 0

    tasks = load_project(settings).tasks
    assert list(tasks) == ["products", "007"]
    assert tasks["007"].cardinality == "many-to-many"
    assert settings.read_text().startswith("# mine\n")
    assert project.status("007")["stale"][0] == "raw_collections"
    assert len(project.labels()) == 80


@pytest.mark.parametrize(
    "arguments, named",
    [
        (["init", "absent.csv", "--task", "other"], "absent.csv"),
        (["init", "suppliers.csv", "--task", "products"], "already has"),
        (["init", "suppliers.csv", "--task", "../up"], "cannot name a task"),
        (["init", "suppliers.csv", "--task", "other", "--id", "key"], "key"),
        (["run", "product"], "Choose from: products"),
        (["labels", "import", "products", "suppliers.csv"], "suppliers.csv"),
        (["labels", "import", "products", "unknown.csv"], "'L0'"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_changes_nothing(project, arguments, named):
    project.configure(products=PRODUCTS)
    project.write_labels("unknown.csv", ("00001", "L0", 1))
    before = (project.root / "machop.yaml").read_text()

    assert project.machop(*arguments) == 2
    assert named in project.err and project.err.count("\n") == 1
    assert (project.root / "machop.yaml").read_text() == before
    assert project.labels() == {}


def test_a_folder_with_no_project_says_how_to_make_one(project):
    assert project.machop("status") == 2
    assert "machop init" in project.err


def test_bad_input_inside_an_asset_exits_2_and_other_tasks_still_run(project):
    (project.root / "twice.csv").write_text("id,name\nA7,one\nA7,two\n")
    project.configure(broken={"left": "twice.csv"}, products=PRODUCTS)

    project.run(status=2)
    errors = [line for line in project.err.splitlines() if "warning" not in line]
    assert len(errors) == 1 and "twice.csv" in errors[0] and "A7" in errors[0]
    assert project.status("products")["stale"] == []


def test_a_low_validation_f1_exits_1_and_still_writes_the_results(project):
    answers = sorted(pairs_of("product_answers.csv"))
    project.write_labels("noise.csv", *((*pair, row % 2) for row, pair in enumerate(answers)))
    project.configure(products=PRODUCTS | {"labels": "noise.csv", "training": {"min_f1": 0.99}})

    project.run(status=1)
    assert "validation_f1" in project.err
    assert project.status()["failed_checks"] == ["validation_f1"]
    assert project.matches()


def test_the_example_project_finds_its_answers_quietly(tmp_path):
    ignored = shutil.ignore_patterns(".machop", "out", "machop-labels")
    folder = shutil.copytree(CHECKOUT / "examples", tmp_path / "examples", ignore=ignored)
    settings = yaml.safe_load((folder / "machop.yaml").read_text())
    del settings["tasks"]["hiring"]  # too slow: test_transformer_tasks.py runs a tiny one
    (folder / "machop.yaml").write_text(yaml.safe_dump(settings))
    done = subprocess.run(machop("run"), cwd=folder, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert all(line.startswith("machop: warning") for line in done.stderr.splitlines())
    for task in ("product", "supplier"):
        found = set(map(frozenset, pairs_of(folder / f"out/{task}s/matches.csv")))
        right = set(map(frozenset, pairs_of(folder / f"data/{task}_answers.csv")))
        assert 2 * len(found & right) / (len(found) + len(right)) > 0.9
    for instance in (folder / ".machop/dagster", CHECKOUT):
        assert not yaml.safe_load((instance / "dagster.yaml").read_text())["telemetry"]["enabled"]


@pytest.mark.parametrize("option, other", [("--port", "--page-port"), ("--page-port", "--port")])
def test_ui_names_a_port_in_use(project, option, other):
    project.configure(products=PRODUCTS)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert project.machop("ui", option, taken.getsockname()[1], other, free_port()) == 2
    assert option in project.err and project.err.count("\n") == 1


def machop(*arguments):
    program = "import sys; from machop_pipeline.cli import main; sys.exit(main())"
    return [sys.executable, "-c", program, *map(str, arguments)]

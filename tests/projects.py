"""A small Machop project on the example data, driven as a user would."""

import csv
import json
import re
import shutil
from pathlib import Path

import openpyxl
import pytest
import yaml

from machop_pipeline.cli import main
from machop_pipeline.orchestration.commands import run_tasks

CHECKOUT = Path(__file__).parents[1]
DATA = CHECKOUT / "examples" / "data"
PRODUCTS = {"left": "catalogue.csv", "right": "listings.csv"}


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def pairs_of(path):
    return {(row["left_id"], row["right_id"]) for row in rows_of(path)}


def run_once(tasks, data=DATA, prepare=lambda folder: None, only=None):
    """Two fixtures, `finished_once` and `finished`: the tasks are run once, and copied per test."""

    @pytest.fixture(scope="module")
    def original(tmp_path_factory):
        folder = shutil.copytree(data, tmp_path_factory.mktemp("finished"), dirs_exist_ok=True)
        prepare(folder)
        (folder / "machop.yaml").write_text(json.dumps({"tasks": tasks}))
        assert run_tasks(only, folder) == 0
        return folder

    @pytest.fixture
    def copy(project, finished_once):
        shutil.copytree(finished_once, project.root, dirs_exist_ok=True)
        return project

    return original, copy


class Folder:
    def __init__(self, root, capsys):
        self.root, self.capsys = root, capsys
        shutil.copytree(DATA, root, dirs_exist_ok=True)

    def configure(self, **tasks):
        (self.root / "machop.yaml").write_text(yaml.safe_dump({"version": 1, "tasks": tasks}))

    def machop(self, *arguments):
        self.capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        self.out, self.err = self.capsys.readouterr()
        return status

    def run(self, status=0):
        """The names of the assets that ran."""
        assert self.machop("run") == status, self.err
        return re.findall(r"^  ([a-z_]+)  +\S", self.out, re.MULTILINE)

    def status(self, task="products"):
        self.machop("status", "--json")
        return json.loads(self.out)["tasks"][task]

    def write_labels(self, name, *labels):
        lines = ["left_id,right_id,label", *(",".join(map(str, label)) for label in labels)]
        (self.root / name).write_text("\n".join(lines) + "\n")

    def import_labels(self, *labels, task="products"):
        self.write_labels("imported.csv", *labels)
        assert self.machop("labels", "import", task, "imported.csv") == 0, self.err

    def labels(self):
        assert self.machop("labels", "export", "products", "exported.csv") == 0, self.err
        rows = rows_of(self.root / "exported.csv")
        return {(row["left_id"], row["right_id"]): int(row["label"]) for row in rows}

    def type_in_review(self, label, pair=None):
        """Label the given pair, or else the first, and return it."""
        path = self.root / "out/products/review.xlsx"
        book = openpyxl.load_workbook(path)
        rows = {(row[0].value, row[1].value): row for row in book.active.iter_rows(min_row=2)}
        pair = pair or next(iter(rows))
        rows[pair][2].value = label
        book.save(path)
        return pair

    def matches(self, task="products"):
        return pairs_of(self.root / "out" / task / "matches.csv")

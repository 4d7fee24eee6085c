"""The manual's examples run, and what it names exists."""

import ast
import importlib
import pkgutil
import re
import runpy
import shlex
import shutil
import textwrap
import tomllib
from pathlib import Path
from types import ModuleType
from typing import get_args

import dagster as dg
import pytest
import yaml
from dagster._core.workspace.autodiscovery import loadable_targets_from_loaded_module
from manual import (
    FENCE,
    PAGES,
    anchors_of,
    block_with,
    blocks_of,
    code_spans,
    links_of,
    prose_of,
    text_of,
)
from projects import CHECKOUT, DATA, PRODUCTS, pairs_of, rows_of, run_once

from machop_pipeline import match
from machop_pipeline.assets import graph
from machop_pipeline.cli import build_parser
from machop_pipeline.labels.files import read_typed
from machop_pipeline.matchers.neural.serializer import serialize
from machop_pipeline.runtime.settings import ProjectSettings, TaskSettings, load_project
from machop_pipeline.runtime.settings.section import Attribute, Section
from machop_pipeline.runtime.user_code import load_function

PACKAGE, EXAMPLES = CHECKOUT / "machop_pipeline", CHECKOUT / "examples"
DAGSTER_PAGE = "docs/your-dagster-project.md"
# The reader's own files, as the manual calls them.
STAND_INS = {
    "left.csv": "data/catalogue.csv",
    "right.csv": "data/listings.csv",
    "records.csv": "data/suppliers.csv",
    "jobs.csv": "hiring/jobs.csv",
    "articles.csv": "hiring/jobs.csv",
    "postings.csv": "hiring/jobs.csv",
    "resumes": "hiring/resumes",
    "labelled/venues": "data/venues",
}

finished_once, finished = run_once({"products": {**PRODUCTS, "labels": "product_labels.csv"}})


def machop_parses(text):
    build_parser().parse_args(shlex.split(text)[1:])


def server_parses(text):
    """By the server's own parser, which starts nothing."""
    program, command, *arguments = shlex.split(text)
    name = {
        "dask": f"distributed.cli.dask_{command}:main",
        "dagster": f"dagster._cli.{command}:{command}_command",
    }[program]
    pkgutil.resolve_name(name).make_context(command, arguments)


def target_exists(text):
    assert f"\n{text.removeprefix('make ')}:" in text_of("Makefile")


def install_is_ours(text):
    project = tomllib.loads(text_of("pyproject.toml"))["project"]
    extras = {
        f"{name}[{extra}]"
        for name in (".", project["name"])
        for extra in project["optional-dependencies"]
    }
    pinned = re.findall(r"\S+==\S+", text_of("Makefile"))
    assert set(shlex.split(text)[2:]) <= {".", *extras, *pinned}


def benchmark_exists(text):
    source = text_of(text.split()[2].replace(".", "/") + ".py")
    assert '__name__ == "__main__"' in source
    assert all(f'"{option}"' in source for option in re.findall(r"--[\w-]+", text))


def imports_exist(text):
    imports = [node for node in ast.parse(text).body if isinstance(node, ast.ImportFrom)]
    assert imports
    for node in imports:
        assert all(hasattr(importlib.import_module(node.module), n.name) for n in node.names)


def columns_are_written(text):
    assert text.splitlines()[0] == Path("out/products/cluster_changes.csv").read_text().strip()


# What cannot run in a test, by how it starts, and what is checked instead.
NOT_RUN = {
    "machop ui": machop_parses,
    "dagster dev": server_parses,
    "dask scheduler": server_parses,
    "dask worker": server_parses,
    "make ": target_exists,
    "pip install": install_is_ours,
    "python -m benchmarks.": benchmark_exists,
    "from machop_pipeline.matchers.neural": imports_exist,  # fine-tunes BERT
    "revision,change": columns_are_written,
    "title: Data Analyst": yaml.safe_load,  # a parsed resume
}


def follow(page, folder):
    """Does what the page shows, from top to bottom, and gives the names that its Python defines."""
    names = {"__name__": "manual", "__file__": str(folder.root / "definitions.py")}
    for block in blocks_of(page):
        try:
            run_block(block, folder, names)
        except Exception as error:
            error.add_note(f"in {block.place}:\n{block.text}")
            raise
    return names


def run_block(block, folder, names):
    language, text = block.language, block.text
    if checks := [check for start, check in NOT_RUN.items() if text.startswith(start)]:
        checks[0](text)
    elif language == "sh" and text.startswith("machop "):
        assert folder.machop(*shlex.split(text)[1:]) == 0, folder.err
    elif language == "python":
        exec(compile(text, block.place, "exec"), names)
    elif language == "yaml":
        task = "tasks:\n  task:\n" + textwrap.indent(f"left: left.csv\n{text}", "    ")
        Path("shown.yaml").write_text(text if "tasks:" in text else task)
        assert load_project("shown.yaml").tasks
    elif language == "csv":
        Path("shown.csv").write_text(text)
        assert len(read_typed("shown.csv")) == len(text.splitlines()) - 1
    else:
        assert language == "text", "This block cannot be run. Mend it, or add it to NOT_RUN."


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, target)


@pytest.fixture
def reader(project):
    """A folder with the example data, as a checkout has it and under the manual's names."""
    copy(DATA, project.root / "examples/data")
    for name, source in STAND_INS.items():
        copy(EXAMPLES / source, project.root / name)
    # A source's pairs set the time that DAME trains for.
    matches = project.root / "labelled/venues/matches.csv"
    matches.write_text("".join(matches.read_text().splitlines(keepends=True)[:13]))
    return project


@pytest.mark.parametrize("page", [page for page in PAGES if page != DAGSTER_PAGE])
def test_the_examples_run(page, reader, request):
    if not any(block.text.startswith("machop init") for block in blocks_of(page)):
        request.getfixturevalue("finished")

    follow(page, reader)


def test_an_asset_of_your_own_reads_the_matches(reader):
    with_own_resource = follow(DAGSTER_PAGE, reader)["defs"]()
    Path("definitions.py").write_text(block_with(DAGSTER_PAGE, "def price_comparison").text)
    module = ModuleType("definitions")
    vars(module).update(runpy.run_path(str(reader.root / "definitions.py")))
    (found,) = loadable_targets_from_loaded_module(module)  # as `dagster dev -f` looks for them

    run = found.target_definition.resolve_implicit_global_asset_job_def().execute_in_process()

    assert run.success and reader.status()["stale"] == []
    assert len(rows_of("prices.csv")) == len(reader.matches()) > 200
    dg.Definitions.validate_loadable(with_own_resource)


def test_the_example_asset_joins_the_pipeline(finished, monkeypatch):
    names = follow("docs/architecture.md", finished)
    monkeypatch.setattr(graph, "ASSETS", [*graph.ASSETS, names["filled_attributes"]])

    assert finished.run() == ["filled_attributes"]
    assert finished.status()["counts"]["filled_attributes"] == {"attributes": 5}


def test_the_example_blocker_works_as_shown(project):
    Path("own.py").write_text(block_with("docs/settings.md", "def alphabetical_neighbours").text)
    shown = yaml.safe_load(block_with("docs/settings.md", "own.py:alphabetical_neighbours").text)

    found = match("suppliers.csv", **shown).matches

    pairs = set(map(frozenset, found[["left_id", "right_id"]].to_numpy()))
    assert pairs == set(map(frozenset, pairs_of("supplier_answers.csv")))


def test_the_example_serializer_rewrites_a_record(project):
    Path("my_code.py").write_text(block_with("docs/transformers.md", "def brief").text)

    written = serialize(rows_of("catalogue.csv")[0], load_function("my_code.py:brief", Path()))

    assert {name: pieces[-1] for name, pieces in written.items()} == {
        "name": "Zephixa MP-8116",
        "price": "15.99",
    }


def test_all_that_is_not_run_is_still_in_the_manual():
    texts = [block.text for page in PAGES for block in blocks_of(page)]
    assert [start for start in NOT_RUN if not any(t.startswith(start) for t in texts)] == []


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md", "examples/README.md"])
def test_links_and_named_modules_exist(page):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        target = (CHECKOUT / page).parent / file if file else CHECKOUT / page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    assert [link for link in links_of(page) if not leads_somewhere(link)] == []
    assert [span for span in code_spans(prose_of(page)) if is_missing(span)] == []


def is_missing(span):
    """Whether it names code that is not there, as a.b.c, folder/ or folder/file.py:name."""
    if dotted := re.match(r"machop_pipeline(\.\w+)+", span):
        try:
            return not pkgutil.resolve_name(dotted[0])
        except (AttributeError, ImportError):
            return True
    named = re.fullmatch(r"((\w+)/[\w/.-]*)(?::(\w+))?", span)
    if not named:
        return False
    path, folder, name = named.groups()
    root = (
        CHECKOUT if folder in (PACKAGE.name, "benchmarks", "docs", "examples", "tests") else PACKAGE
    )
    if not (root / path).exists():
        return (root / folder).is_dir() or path.endswith(".py")
    defined = rf"(?m)\b(def|class) {name}\b|^{name}[ :]"
    return bool(name) and not re.search(defined, text_of(root / path))


def test_the_readme_lists_every_page_and_every_image_is_shown():
    table = text_of("README.md").partition("## Manual")[2]
    assert [page for page in PAGES[1:] if f"({page})" not in table] == []
    shown = {Path(link).name for page in PAGES for link in links_of(page)}
    assert {image.name for image in CHECKOUT.glob("docs/images/*")} <= shown


def keys_of(annotation, above=(), seen=(Attribute,)):
    """Each key under a group of settings, with those above it."""
    if not (isinstance(annotation, type) and issubclass(annotation, Section)):
        for inner in get_args(annotation):
            yield from keys_of(inner, above, seen)
    elif annotation not in seen:
        above = () if annotation is TaskSettings else above
        for key, field in annotation.model_fields.items():
            yield (*above, key)
            yield from keys_of(field.annotation, (*above, key), (*seen, annotation))


def test_the_settings_page_has_every_key():
    def words_in_code(part):
        code = [fence[2] for fence in FENCE.findall(part)] + code_spans(FENCE.sub("", part))
        return set(re.findall(r"\w+", " ".join(code)))

    parts = [words_in_code(part) for part in text_of("docs/settings.md").split("\n## ")]
    keys = list(keys_of(ProjectSettings))

    assert ("blocking", "rules", "qgram", "q") in keys
    assert [".".join(key) for key in keys if not any(part >= {*key} for part in parts)] == []


def test_the_pipeline_page_has_every_asset_with_its_parents_and_checks():
    rows = re.findall(r"^\| (`.*) \|$", prose_of("docs/pipeline.md"), re.MULTILINE)
    cells = {name: row.split("|") for row in rows for name in code_spans(row.split("|")[0])}

    for asset in graph.ASSETS:
        _, parents, _, checks = cells[asset.name]
        assert re.findall(r"\w+", parents.partition(";")[0]) == list(asset.after), asset.name
        assert code_spans(checks) == [check.name for check in asset.checks], asset.name
        assert set(code_spans(checks)) <= set(cells)

"""Tasks that start from their sources, through the commands, the API and the assets."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import dagster as dg
import pandas as pd
import pytest
from projects import DATA, PRODUCTS, pairs_of, run_once
from sensing import ticking
from serving import serving

from machop_pipeline import match, score
from machop_pipeline.definitions import build_definitions
from machop_pipeline.orchestration.planner import open_workbench
from machop_pipeline.resources.project import Project
from machop_pipeline.runtime.settings import TaskSettings

TINY = {"layers": 1, "epochs": 1, "pairs_per_source": 64, "tuning_epochs": 1, "max_length": 32}
SMALL = {"dame": TINY, "blocking": {"k": 3}}
# Each is the other's source, and only products has labels.
TASKS = {
    "suppliers": SMALL | {"left": "suppliers.csv", "sources": ["products", "venues"]},
    "products": SMALL | PRODUCTS | {"labels": "product_labels.csv", "sources": ["suppliers"]},
}
DUPLICATES = sorted(pairs_of(DATA / "supplier_answers.csv"))
A_PRODUCT = min(pairs_of(DATA / "product_answers.csv") - pairs_of(DATA / "product_labels.csv"))

finished_once, adapted = run_once(TASKS, only="suppliers")


@pytest.fixture
def sensor(monkeypatch):
    with dg.DagsterInstance.ephemeral() as instance:
        yield lambda project: ticking(project, instance, monkeypatch)


def launch(project, task, *names):
    """As the UI does."""
    job = build_definitions(project.root).resolve_implicit_global_asset_job_def()
    return job.execute_in_process(asset_selection=[dg.AssetKey([task, name]) for name in names])


def stored(task, asset):
    project = Project.open()
    return open_workbench(project, project.task(task)).current(asset)


def test_tasks_that_are_each_others_source_show_as_parents_and_make_no_cycle(adapted):
    definitions = build_definitions(adapted.root)
    dg.Definitions.validate_loadable(definitions)

    graph = definitions.resolve_asset_graph()
    for task, source in (("suppliers", "products"), ("products", "suppliers")):
        parents = graph.get(dg.AssetKey([task, "adapted_model"])).parent_keys
        assert {key.to_user_string() for key in parents} == {
            f"{task}/blocked_candidates",
            f"{task}/injected_structures",
            f"{source}/training_set",
            f"{source}/injected_structures",
        }
    assert len(graph.toposorted_asset_keys) == len(graph.get_all_asset_keys())


def test_running_a_task_runs_only_what_it_needs_of_its_source(adapted):
    own, source = adapted.status("suppliers"), adapted.status("products")

    assert own["stale"] == [] and own["counts"]["trained_matcher"]["matcher"] == "dame"
    assert own["counts"]["adapted_model"]["sources"] == 2
    assert "training_set" in source["counts"]
    assert {"pair_features", "adapted_model", "matches"}.isdisjoint(source["counts"])
    found = {tuple(sorted(pair)) for pair in adapted.matches("suppliers")}
    assert len(found ^ set(DUPLICATES)) < 0.1 * len(DUPLICATES)


def test_the_tasks_own_labels_only_fine_tune_and_never_reach_adaptation(adapted, sensor):
    before = stored("suppliers", "adapted_model")
    apart = [
        (one[0], other[1]) for one, other in zip(DUPLICATES[::9], DUPLICATES[40::9], strict=False)
    ]
    labels = [(*pair, 1) for pair in DUPLICATES[:12]] + [(*pair, 0) for pair in apart]
    adapted.import_labels(*labels, task="suppliers")

    asked = sensor(adapted)(task="suppliers")
    assert "trained_matcher" in asked and "adapted_model" not in asked
    assert adapted.machop("run", "suppliers") == 0, adapted.err
    assert stored("suppliers", "adapted_model").folder == before.folder
    saved = json.loads(Path("out/suppliers/model/matcher.json").read_text())
    assert saved["summary"]["tuned_on"] > 0

    run = launch(adapted, "suppliers", "adapted_model")
    again = stored("suppliers", "adapted_model")
    assert again.folder != before.folder and again.data_version == before.data_version
    shown = run.get_asset_materialization_events()[0].materialization.metadata
    experts = {row.data["source"] for row in shown["preview of experts"].records}
    assert experts == {"products", "venues"} and "learning curve" in shown


def test_a_sources_label_marks_the_model_stale_but_only_a_run_retrains_it(adapted, sensor):
    tick, before = sensor(adapted), stored("suppliers", "adapted_model")
    adapted.import_labels((*A_PRODUCT, 1))
    assert adapted.status("suppliers")["stale"] == ["adapted_model"]
    assert tick(task="suppliers") == []

    launch(adapted, "products", "labels", "training_set")
    assert adapted.status("suppliers")["stale"] == ["adapted_model"]
    assert tick(task="suppliers") == []
    adapted.import_labels((*DUPLICATES[0], 1), task="suppliers")
    asked = tick(task="suppliers")
    assert "matches" in asked and "adapted_model" not in asked
    launch(adapted, "suppliers", *asked[: asked.index("trained_matcher") + 1])
    lineage = stored("suppliers", "trained_matcher").facts["lineage"]
    assert lineage["adapted_model"] == before.data_version

    assert adapted.machop("run", "suppliers") == 0, adapted.err
    assert stored("suppliers", "adapted_model").data_version != before.data_version
    assert adapted.status("suppliers")["stale"] == []


def test_an_edited_source_folder_is_treated_like_a_sources_label(adapted, sensor):
    Path("venues/notes.txt").write_text("This file is no part of the source.")
    assert adapted.status("suppliers")["stale"] == []

    pd.read_csv("venues/matches.csv")[1:].to_csv("venues/matches.csv", index=False)
    assert adapted.status("suppliers")["stale"] == ["adapted_model"]
    assert sensor(adapted)(task="suppliers") == []


def test_the_sensor_adapts_to_a_new_source_and_runs_what_that_needs(adapted, sensor):
    new = {"suppliers": TASKS["suppliers"] | {"sources": ["shop"]}, "shop": PRODUCTS}
    adapted.configure(**new)

    asked = sensor(adapted)(task="suppliers")
    assert {"shop/training_set", "adapted_model", "matches"} <= set(asked)
    assert "shop/matches" not in asked


def test_a_source_without_labels_is_left_out_unless_dame_was_asked_for(adapted):
    launch(
        adapted, "products", "adapted_model", "pair_features", "blocking_audit", "trained_matcher"
    )
    status = adapted.status("products")
    assert status["counts"]["trained_matcher"]["matcher"] == "light"
    check = status["checks"]["sources_labelled"]
    assert check["status"] == "warn" and "suppliers" in check["message"]

    adapted.configure(**TASKS | {"products": TASKS["products"] | {"matcher": "dame"}})
    assert adapted.machop("run", "products") == 2
    assert "suppliers" in adapted.err and len(adapted.err.splitlines()) == 1


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"sources": ["suppliers"]}, "among its own sources"),
        ({"sources": [], "matcher": "dame"}, "has no source"),
        ({"sources": ["prodcts"]}, "'prodcts' is neither a task nor a folder. Name one of the"),
    ],
)
def test_bad_sources_are_refused_in_one_line(adapted, changed, cause):
    adapted.configure(**TASKS | {"suppliers": TASKS["suppliers"] | changed})

    assert adapted.machop("run", "suppliers") == 2
    assert cause in adapted.err and len(adapted.err.splitlines()) == 1


def test_the_report_shows_the_experts_the_embeddings_and_the_dropped_experts(adapted):
    page = Path("out/suppliers/report.html").read_text(encoding="utf-8")
    section = page.partition('<section id="sources">')[2].partition("</section>")[0]

    shares = dict(re.findall(r"<span>(\w+)</span><b>([\d.]+)%", section))
    assert shares.keys() == {"products", "venues"}
    assert sum(map(float, shares.values())) == pytest.approx(100, abs=0.11)
    assert all(f"<title>{name}: " in section for name in ("products", "venues", "This task"))
    assert "1 kept: F1" in section and "global model" in section


def test_the_page_deals_and_explains_with_dame(adapted):
    with serving(adapted.root, "suppliers") as client:
        [card] = client.deal(count=1)
        page = client.call("explain", pair=card["pair"])["html"]
        client.label(card, 1)

    assert 'class="attended"' in page and 'class="reasons"' in page
    assert "trained_matcher" in adapted.status("suppliers")["stale"]


def test_one_folder_is_enough_for_the_api_and_the_saved_model_needs_it_no_more(project, shops):
    result = match(*shops, matcher="dame", sources=Path("venues"), out="api", **SMALL)
    Path("venues").rename("gone")

    asked = result.suggest(10)
    again = score(*shops, asked, "api/model")
    assert again["score"].tolist() == pytest.approx(asked["score"].tolist(), abs=1e-4)
    saved = "--model", "api/model", "--left", shops[0], "--right", shops[1]
    assert project.machop("explain", "001", "01", *saved) == 0, project.err
    assert "Attended to" in project.out
    assert "venues" in Path("api/report.html").read_text(encoding="utf-8")
    assert pairs_of("api/matches.csv") == {(f"00{n}", f"0{n}") for n in range(1, 7)}

    chosen = set()
    for strategy in get_args(TaskSettings.model_fields["strategy"].annotation):
        settings = result._outcome.settings.model_copy(update={"strategy": strategy})
        asked = replace(result, _outcome=replace(result._outcome, settings=settings)).suggest(5)
        chosen.add(tuple(zip(asked["left_id"], asked["right_id"], strict=True)))
    assert {len(set(pairs)) for pairs in chosen} == {5} and len(chosen) >= 4

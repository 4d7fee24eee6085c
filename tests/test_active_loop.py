"""The queue, the audit and the health of a task, through the API, review.xlsx and the assets."""

import dagster as dg
import openpyxl
import pandas as pd
import pytest
from output_files import frame_pairs, type_labels
from projects import DATA, PRODUCTS, pairs_of

from machop_pipeline import match
from machop_pipeline.assets.advice import load_advice
from machop_pipeline.definitions import build_definitions
from machop_pipeline.labels.locate import with_ids
from machop_pipeline.orchestration.planner import open_workbench
from machop_pipeline.resources.project import Project

FILES = [DATA / name for name in PRODUCTS.values()]
TRUE = pairs_of(DATA / "product_answers.csv")


def truth(*pair):
    return int(pair in TRUE)


def answered(pairs, label_of=truth):
    return pairs.assign(label=list(map(label_of, pairs.left_id, pairs.right_id)))


@pytest.fixture(scope="module")
def unlabelled():
    return match(*FILES)


def test_audit_labels_are_honoured_but_neither_train_nor_flatter(unlabelled):
    found = frame_pairs(unlabelled.matches)
    # This labeller refuses half of the matches, so the matcher's precision is about a half.
    wanted = set(sorted(found)[::2])
    audit = answered(unlabelled.audit(160), lambda *pair: int(pair in wanted))

    result = match(*FILES, audit)

    assert unlabelled.estimate is None and result.estimate.labels == 160
    assert result.estimate.precision.low < 0.5 < result.estimate.precision.high < 0.65
    assert not frame_pairs(audit[audit.label == 0]) & frame_pairs(result.matches)
    both = result.matches.merge(unlabelled.matches, on=["left_id", "right_id"]).query("score_x < 1")
    assert len(both) > 50 and both.score_x.equals(both.score_y)
    assert not frame_pairs(audit) & frame_pairs(result.suggest(200))


def test_audit_rows_of_the_review_sheet_reach_the_report_and_survive_a_round(unlabelled, tmp_path):
    unlabelled.save(tmp_path)
    review, report = tmp_path / "review.xlsx", tmp_path / "report.html"
    rows = pd.read_excel(review, dtype={"left_id": str, "right_id": str})
    audit = rows[rows.origin == "audit"]
    assert len(frame_pairs(rows)) == len(rows) == 150 and len(audit) == 50
    assert audit.score.isna().all() and audit.chance.between(0, 1).all()
    assert "To measure precision" in report.read_text()

    type_labels(review, 150, truth)
    first = match(*FILES, review, out=tmp_path).estimate
    second = match(*FILES, review, out=tmp_path).estimate

    assert first == second and first.labels == 50
    assert f"{first.precision.low:.1%} to {first.precision.high:.1%}" in report.read_text()


def test_duplicates_in_one_collection_are_audited():
    true = {frozenset(pair) for pair in pairs_of(DATA / "supplier_answers.csv")}
    first = match(DATA / "suppliers.csv")
    audit = answered(first.audit(), lambda *pair: int(frozenset(pair) in true))

    precision = match(DATA / "suppliers.csv", labels=audit).estimate.precision

    right = [frozenset(pair) in true for pair in frame_pairs(first.matches)]
    assert precision.low <= sum(right) / len(right) <= precision.high


def test_a_task_with_no_transformer_says_why_its_strategy_is_not_used(unlabelled, caplog):
    assert match(*FILES, strategy="bald").suggest().equals(unlabelled.suggest())
    assert "bald needs a trained transformer" in caplog.text


@pytest.mark.parametrize(("matcher", "strategy"), [("sequenced", "bald"), ("siamese", "core-set")])
def test_a_real_transformer_chooses_pairs_and_is_left_as_it_was(matcher, strategy):
    labels = pd.read_csv(DATA / "product_labels.csv", dtype=str)
    result = match(
        *FILES,
        labels,
        matcher=matcher,
        strategy=strategy,
        blocking={"k": 1},
        transformer={"layers": 1, "epochs": 1, "max_length": 24},
    )
    pair = result.suggest(1).iloc[0]

    chosen = result.suggest(10)

    assert len(frame_pairs(chosen) - frame_pairs(labels)) == 10
    assert chosen.equals(result.suggest(10))
    assert not (chosen.score - result.threshold).abs().is_monotonic_increasing
    assert result.explain(pair.left_id, pair.right_id).score == pytest.approx(pair.score, abs=1e-3)


def test_a_project_shows_its_health_as_labels_come_in(project):
    project.configure(products=PRODUCTS)
    project.run()
    assert project.status()["quality"]["audit"] is project.status()["progress"] is None
    review = project.root / "out/products/review.xlsx"
    slip = [cell.value for cell in openpyxl.load_workbook(review).active[101][:2]]
    type_labels(review, 150, lambda *pair: truth(*pair) ^ (list(pair) == slip))

    job = build_definitions(project.root).resolve_implicit_global_asset_job_def()
    run = job.execute_in_process()

    status = project.status()
    assert status["labels"] == {"outside": 0, "queue": 100, "search": 0, "audit": 50}
    assert status["progress"]["labels"] == 100
    precision = status["quality"]["audit"]["precision"]
    found = project.matches()
    assert precision["low"] <= len(found & TRUE) / len(found) <= precision["high"]
    plotted = {
        (event.asset_key.path[-1], name): value.value
        for event in run.get_asset_materialization_events()
        for name, value in event.materialization.metadata.items()
        if isinstance(value, dg.FloatMetadataValue | dg.IntMetadataValue)
    }
    assert plotted["matches", "audited precision"] == precision["value"]
    assert plotted["labels", "audit"] == 50
    assert {("matches", "audited F1"), ("trained_matcher", "seconds")} <= set(plotted)
    assert project.machop("status") == 0
    assert "from 50 audit labels" in project.out and "the last 100 changed" in project.out

    opened = Project.open(project.root)
    bench = open_workbench(opened, opened.task("products"))
    sides = bench.current("processed_entries").read_sides()
    doubted = with_ids(load_advice(bench).disagreements, sides).to_pandas()
    assert tuple(slip) in frame_pairs(doubted[:3])

    project.configure(products=PRODUCTS | {"strategy": "random"})
    assert project.run() == ["label_queue"]
    assert project.status()["progress"] == status["progress"]


def test_status_fails_while_a_step_cannot_be_made(project):
    project.configure(products=PRODUCTS)
    (project.root / "listings.csv").write_text("id,title\n")
    assert project.machop("run") != 0

    assert project.machop("status") == 1
    assert "FAILED" in project.out and "listings.csv" in project.out

import shutil

import dagster as dg
import pytest
from projects import CHECKOUT, DATA, PRODUCTS, pairs_of, rows_of, run_once

import machop_pipeline
from machop_pipeline.definitions import build_definitions

AFTER_AUDIT = ["trained_matcher", "scored_pairs", "matches", "clusters", "label_queue", "report"]
AFTER_LABELS = ["labels", "blocking_audit", "training_set", *AFTER_AUDIT]
BEFORE_LABELS = [
    "raw_collections",
    "processed_entries",
    "blocked_candidates",
    "injected_structures",
    "pair_features",
    "sampled_negatives",
]
EVERYTHING = BEFORE_LABELS + AFTER_LABELS
LABELLED = {**PRODUCTS, "labels": "product_labels.csv"}
A_MATCH = min(pairs_of(DATA / "product_answers.csv") - pairs_of(DATA / "product_labels.csv"))


finished_once, finished = run_once({"products": LABELLED})


def launch(project, *names, task="products"):
    """Materialize a selection as the Dagster UI does, with no planner."""
    job = build_definitions(project.root).resolve_implicit_global_asset_job_def()
    selection = [dg.AssetKey([task, name]) for name in names]
    return job.execute_in_process(asset_selection=selection, raise_on_error=False)


def failure_of(result):
    return result.get_step_failure_events()[0].step_failure_data.user_failure_data.description


def test_the_api_and_the_assets_give_the_same_results(project):
    tasks = {"products": LABELLED, "supplier-list": {"left": "suppliers.csv"}}
    project.configure(**tasks)
    project.run()

    for name, task in tasks.items():
        machop_pipeline.match(**task, out=f"api/{name}")
        assert len(project.matches(name)) > 100
        for file in ("matches.csv", "clusters.csv"):
            assert rows_of(f"out/{name}/{file}") == rows_of(f"api/{name}/{file}")


def test_a_second_run_does_nothing_and_the_saved_model_scores(finished):
    assert finished.run() == []
    arguments = [*PRODUCTS.values(), "product_answers.csv", "--model", "out/products/model"]
    assert finished.machop("score", *arguments, "--out", "scored.csv") == 0
    assert pairs_of("scored.csv") == pairs_of("product_answers.csv")


def test_a_label_reruns_only_what_follows_labels_and_so_does_undoing_it(finished):
    finished.import_labels((*A_MATCH, 0))
    assert sorted(finished.run()) == sorted(AFTER_LABELS)
    assert A_MATCH not in finished.matches()

    finished.import_labels((*A_MATCH, 1))
    assert sorted(finished.run()) == sorted(AFTER_LABELS)
    assert A_MATCH in finished.matches()


@pytest.mark.parametrize(
    "setting, stale",
    [
        ({"cardinality": "many-to-many"}, ["matches", "clusters", "label_queue", "report"]),
        ({"training": {"threshold": 0.9}}, AFTER_AUDIT),
        ({"blocking": {"min_recall": 0.5}}, ["blocking_audit", *AFTER_AUDIT]),
        ({"negatives": {"count": 5}}, ["sampled_negatives", "training_set", *AFTER_AUDIT]),
        (
            {"blocking": {"k": 3}},
            [*BEFORE_LABELS[2:5], "blocking_audit", *AFTER_AUDIT],
        ),
        ({"processors": {"spam": True}}, EVERYTHING[1:]),
        ({"blocking": {"k": 10}}, []),
    ],
)
def test_an_edited_setting_makes_stale_just_what_depends_on_it(finished, setting, stale):
    finished.configure(products=LABELLED | setting)

    assert finished.status()["stale"] == stale


def test_an_input_is_stale_when_its_content_changes_and_not_when_it_is_touched(finished):
    listings = finished.root / "listings.csv"
    listings.touch()
    assert finished.status()["stale"] == []

    listings.write_text(listings.read_text() + "L1,Fenixa Aero Kettle,9.99\n")
    assert finished.status()["stale"] == EVERYTHING


def test_an_edited_user_function_is_stale(project):
    code = project.root / "mine.py"
    code.write_text("def tidy(record):\n    return record\n")
    project.configure(products=PRODUCTS | {"processors": {"functions": ["mine.py:tidy"]}})
    assert launch(project, "raw_collections", "processed_entries").success
    assert "processed_entries" not in project.status()["stale"]

    code.write_text("def tidy(record):\n    return dict(record, price=None)\n")
    assert project.status()["stale"] == EVERYTHING[1:]


def test_a_deleted_output_comes_back(finished):
    (finished.root / "out/products/clusters.csv").unlink()

    assert finished.run() == ["clusters"]
    assert len(rows_of("out/products/clusters.csv")) > 500


def test_failed_blocking_recall_stops_training_until_it_passes(finished):
    earlier = finished.matches()
    narrow = {"blocking": {"rules": {"exact": "price"}}}
    finished.configure(products=LABELLED | narrow)

    for _ in range(2):
        assert not set(finished.run(status=1)) & set(AFTER_AUDIT)
        assert "FAILED blocking_recall" in finished.err
    known = {
        (r["left_id"], r["right_id"]) for r in rows_of("product_labels.csv") if r["label"] == "1"
    }
    missed = pairs_of("out/products/missed_matches.csv")
    assert len(missed) > 30 and missed <= known
    assert any(right_id in finished.err for _, right_id in missed)
    assert finished.machop("status") == 1 and "blocking_recall" in finished.out
    for name in AFTER_AUDIT:
        assert "blocking_recall" in failure_of(launch(finished, name))
    assert finished.matches() == earlier

    finished.configure(products=LABELLED)
    assert set(finished.run()) >= set(AFTER_AUDIT)
    assert pairs_of("out/products/missed_matches.csv") == set()


def test_a_manual_run_refuses_versions_that_do_not_belong_together(finished):
    assert launch(finished, "processed_entries").success
    assert launch(finished, "matches").success

    lines = (finished.root / "listings.csv").read_text().splitlines(keepends=True)
    (finished.root / "listings.csv").write_text("".join(lines[:1] + lines[20:]))
    assert launch(finished, "raw_collections", "processed_entries").success
    assert "behind its parents" in failure_of(launch(finished, "matches"))


def test_every_asset_runs_alone_and_shows_counts_a_preview_and_its_checks(finished):
    checked = set()
    for name in EVERYTHING:
        result = launch(finished, name)
        shown = result.get_asset_materialization_events()[0].materialization.metadata.values()
        assert any(isinstance(value, dg.IntMetadataValue) for value in shown), name
        assert any(isinstance(value, dg.TableMetadataValue) for value in shown), name
        assert not any(isinstance(value, dg.MarkdownMetadataValue) for value in shown), name
        checked |= {check.check_name for check in result.get_asset_check_evaluations()}

    assert {"ids_unique", "blocking_recall", "validation_f1", "largest_cluster"} <= checked
    assert finished.status()["stale"] == []


def test_labels_typed_in_the_review_sheet_are_used_and_kept(finished):
    pair = finished.type_in_review(1)
    assert sorted(finished.run()) == sorted(AFTER_LABELS)
    assert pair in finished.matches()
    assert finished.run() == []

    finished.type_in_review(0, pair)
    assert launch(finished, "label_queue").success
    assert finished.labels()[pair] == 0


def test_an_unchanged_row_of_a_label_file_does_not_undo_a_later_label(finished):
    first = rows_of("product_labels.csv")[0]
    pair, label = (first["left_id"], first["right_id"]), int(first["label"])
    finished.import_labels((*pair, 1 - label))
    finished.type_in_review(0)
    with (finished.root / "product_labels.csv").open("a") as file:
        file.write(f"{A_MATCH[0]},{A_MATCH[1]},1\n")
    shutil.rmtree(finished.root / ".machop")
    finished.run()

    assert finished.labels()[pair] == 1 - label
    assert finished.labels()[A_MATCH] == 1


def test_a_row_removed_from_the_label_file_is_withdrawn(project):
    project.configure(products=PRODUCTS | {"labels": "mine.csv"})
    project.write_labels("mine.csv", (*A_MATCH, 1), ("00002", A_MATCH[1], 0))
    assert len(project.labels()) == 2

    project.write_labels("mine.csv", (*A_MATCH, 1))
    assert project.labels() == {A_MATCH: 1}


def test_a_typed_label_follows_its_record_when_row_numbers_shift(project):
    listings = project.root / "listings.csv"
    header, *lines = (line.partition(",")[2] for line in listings.read_text().splitlines(True))
    listings.write_text("".join([header, *lines]))
    project.configure(products=PRODUCTS)
    project.run()
    left_id, row = project.type_in_review(1)
    listings.write_text("".join([header, "Fenixa Aero Kettle,9.99\n", *lines]))
    project.run()

    assert project.labels() == {(left_id, str(int(row) + 1)): 1}
    assert not list(project.root.glob("out/products/*kept*"))


def test_an_unreadable_review_sheet_stops_the_run_and_is_left_alone(finished):
    finished.type_in_review("perhaps")
    sheet = finished.root / "out/products/review.xlsx"
    typed = sheet.read_bytes()

    finished.run(status=2)
    assert "review.xlsx" in finished.err and "perhaps" in finished.err
    assert sheet.read_bytes() == typed


def test_the_assets_merge_into_another_dagster_project():
    @dg.asset(deps=[dg.AssetKey(["products", "matches"])])
    def prices():
        pass

    merged = dg.Definitions.merge(
        dg.Definitions(assets=[prices], executor=dg.multiprocess_executor),
        build_definitions(CHECKOUT / "examples", executor=None),
    )

    dg.Definitions.validate_loadable(merged)
    groups = [spec.group_name for spec in merged.resolve_all_asset_specs()]
    assert groups.count("products") == len(EVERYTHING)

"""Projects whose rows are added, changed and removed between runs."""

import json
import shutil

import dagster as dg
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from projects import DATA, PRODUCTS, pairs_of, rows_of, run_once

from benchmarks import people
from benchmarks.measures import cluster_quality
from machop_pipeline import match
from machop_pipeline.blocking import search_keys
from machop_pipeline.definitions import build_definitions
from machop_pipeline.matchers import screening
from machop_pipeline.matchers.features import pair_features
from machop_pipeline.processing.corpus import index_text
from machop_pipeline.processing.extension import extended
from machop_pipeline.reading.collections import read_collection
from machop_pipeline.runtime import artifact_store
from machop_pipeline.runtime.records import Collection, Sides, pair_table
from machop_pipeline.stages.growing import Renumbering, record_keys

LISTINGS = pd.read_csv(DATA / "listings.csv", dtype=str)
LABELS = pd.read_csv(DATA / "product_labels.csv", dtype=str)
FREE = LISTINGS[~LISTINGS.id.isin(LABELS.right_id)]
LATE = FREE[:10]
TASK = PRODUCTS | {"labels": "product_labels.csv"}


def write(frame, path="listings.csv"):
    frame.to_csv(path, index=False)


finished_once, finished = run_once(
    {"products": TASK}, prepare=lambda f: write(LISTINGS.drop(LATE.index), f / "listings.csv")
)


def launch(project, *names):
    job = build_definitions(project.root).resolve_implicit_global_asset_job_def()
    return job.execute_in_process(asset_selection=[dg.AssetKey(["products", n]) for n in names])


def cluster_ids(task="products"):
    return {(r["side"], r["id"]): r["cluster"] for r in rows_of(f"out/{task}/clusters.csv")}


def test_new_rows_alone_are_worked_on_and_full_gives_a_fresh_runs_matches(finished):
    ids, model = cluster_ids(), (finished.root / "out/products/model/light.json").read_bytes()
    write(LISTINGS.drop(FREE.index[-1]))
    finished.run()

    counts, fresh = finished.status()["counts"], match(**TASK, out="fresh")
    assert counts["processed_entries"]["new since the full run"] == 10
    assert counts["pair_features"]["computed"] < counts["pair_features"]["pairs"] / 10
    assert counts["scored_pairs"]["computed"] < counts["scored_pairs"]["pairs"]
    assert (finished.root / "out/products/model/light.json").read_bytes() == model
    assert len(finished.matches() ^ pairs_of("fresh/matches.csv")) <= 2
    assert len({pair for pair in finished.matches() if pair[1] in set(LATE.id)}) > 5
    assert finished.run() == []

    assert finished.machop("run", "--full") == 0
    assert rows_of("out/products/matches.csv") == rows_of("fresh/matches.csv")
    assert len(rows_of("out/products/merged.csv")) == len(fresh.merged)
    now = cluster_ids()
    assert sum(now[record] != ids[record] for record in now.keys() & ids.keys()) <= 2
    assert finished.status()["stale"] == []


def test_assets_that_missed_a_generation_catch_up_and_a_label_retrains(finished):
    write(LISTINGS[::-1].drop(FREE.index[10:30]))
    launch(finished, "raw_collections", "processed_entries", "blocked_candidates")
    write(LISTINGS.drop(FREE.index[5:15]))
    shutil.rmtree(finished.root / ".machop/artifacts/products/scored_pairs")
    finished.run()

    assert "kept" in finished.status()["counts"]["trained_matcher"]
    fresh = match(**TASK).matches
    assert len(finished.matches() ^ set(zip(fresh.left_id, fresh.right_id, strict=True))) <= 2

    pair = next(pair for pair in sorted(finished.matches()) if pair[1] in set(LATE.id))
    finished.import_labels((*pair, 0))
    assert "pair_features" not in finished.run()
    counts = finished.status()["counts"]
    assert pair not in finished.matches() and "kept" not in counts["trained_matcher"]
    assert counts["clusters"]["splits"] >= 1
    ids, changes = cluster_ids(), rows_of("out/products/cluster_changes.csv")
    parted = {ids["left", pair[0]], ids["right", pair[1]]}
    assert any({c["cluster"], c["earlier_cluster"]} == parted for c in changes)

    finished.configure(products=TASK | {"blocking": {"k": 5}})
    assert "processed_entries" in finished.status()["stale"]


@pytest.mark.parametrize(
    "listings, settings, why",
    [
        (LISTINGS[:150], {}, "20%"),
        (LISTINGS.assign(note="boxed"), {}, "columns"),
        (LISTINGS, {"seed": 1}, "settings"),
    ],
)
def test_a_run_is_full_where_it_must_be(finished, listings, settings, why):
    write(listings)
    finished.configure(products=TASK | settings)
    launch(finished, "raw_collections", "processed_entries")

    assert why in finished.status()["counts"]["processed_entries"]["full run"]


def test_a_run_is_full_when_a_column_of_one_value_gets_a_second(finished):
    for country in ("UK", np.where(LISTINGS.index < 5, "France", "UK")):
        write(LISTINGS.assign(country=country))
        launch(finished, "raw_collections", "processed_entries")

    assert "columns" in finished.status()["counts"]["processed_entries"]["full run"]


def test_a_labels_record_that_arrives_retrains_even_if_another_leaves(finished):
    once = LABELS.right_id.drop_duplicates(keep=False).tolist()
    for absent, is_kept in ((once[0], True), (once[1], False)):
        write(LISTINGS.drop(LATE.index).query("id != @absent"))
        finished.run()

        assert ("kept" in finished.status()["counts"]["trained_matcher"]) == is_kept, absent


def test_ids_outlast_the_artifacts_and_a_project_without_history_keeps_them(finished):
    ids = cluster_ids()
    for gone in ("machop-labels/clusters", "out"):
        shutil.rmtree(gone)
        shutil.rmtree(".machop/artifacts/products/clusters")
        if gone != "out":
            renamed = pd.read_csv("out/products/clusters.csv", dtype=str)
            write(renamed.assign(cluster="7" + renamed.cluster), "out/products/clusters.csv")
        launch(finished, "clusters")

        assert cluster_ids() == {record: f"7{cluster}" for record, cluster in ids.items()}


def test_a_large_table_without_ids_grows_over_several_runs(project, monkeypatch):
    for module, name in (
        (search_keys, "LARGE"),
        (screening, "KEPT_WHOLE"),
        (artifact_store, "LARGE"),
    ):
        monkeypatch.setattr(module, name, 1000)
    records, truth = (table.to_pandas() for table in people.people(1500, seed=3))
    rules = {"union": ["top_k", {"exact": "postcode_fake"}]}
    task = {"left": "people.csv", "blocking": {"rules": rules}}
    (project.root / "machop.yaml").write_text(json.dumps({"tasks": {"people": task}}))
    ids = []
    for rows in (slice(0, 1350), slice(25, 1425), slice(None, 50, -1)):
        write(records[rows].drop(columns="id"), "people.csv")
        if len(ids) == 1:  # the ids then come from the last run's artifacts
            shutil.rmtree("machop-labels/clusters")
        project.run()
        found = pd.read_csv("out/people/clusters.csv")
        ids.append(found.set_index(records[rows].id.to_numpy()[found.id]).cluster)

    counts = project.status("people")["counts"]
    assert 75 <= counts["blocked_candidates"]["searched"] < 500
    assert counts["scored_pairs"]["computed"] < counts["scored_pairs"]["pairs"] / 2
    fresh = match(records[rows], blocking={"rules": rules}).clusters
    grown = ids[-1].rename_axis("id").reset_index()
    assert cluster_quality(grown, truth)["f1"] > cluster_quality(fresh, truth)["f1"] - 1
    both = ids[0].index.intersection(ids[-1].index)
    assert (ids[0][both] == ids[-1][both]).mean() > 0.98


@pytest.mark.parametrize("files", [["suppliers.csv"], ["catalogue.csv", "listings.csv"]])
def test_an_extended_corpus_gives_a_fresh_ones_features(files):
    whole = [read_collection(DATA / file) for file in files]
    before = Sides(*(side.take(np.flatnonzero(np.arange(len(side)) % 7)) for side in whole))
    after = Sides(*(side.take([*range(20, len(side)), 22, 28]) for side in whole))
    base, held = index_text(before), Renumbering.between(record_keys(before), record_keys(after))
    grown, fresh = (
        extended(base, after, held.earlier_records),
        index_text(after, layout=base.layout),
    )

    pairs = pair_table(*np.random.default_rng(0).integers(200, size=(2, 3000)))
    ours, theirs = (pair_features(corpus, pairs).to_pandas() for corpus in (grown, fresh))
    assert np.isclose(ours, theirs, atol=1e-4, equal_nan=True).mean() > 0.9999
    assert (grown.originals == fresh.originals).all()


@pytest.mark.parametrize("names", [["Ann Lee"], ["Ann Lee", None], ["Ann Lee", "C++", "C#", "c++"]])
def test_a_corpus_takes_in_nothing_an_empty_record_and_near_copies(names):
    def sides(names):
        ids = pa.array(map(str, range(len(names))))
        return Sides(Collection("names", ids, pa.table({"name": pa.array(names, pa.string())})))

    before, after = sides(["C", "Ann Lee", "Bo Wu"]), sides(names)
    held = Renumbering.between(record_keys(before), record_keys(after)).earlier_records

    grown = extended(index_text(before), after, held)
    assert grown.originals.tolist() == [0, 1, 2, 1][: len(names)]

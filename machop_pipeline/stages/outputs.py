"""From a trained matcher to results, and to the files that hold them."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from machop_pipeline.labels.anchors import Anchors
from machop_pipeline.reporting.merged import write_merged
from machop_pipeline.reporting.outcome import Outcome
from machop_pipeline.reporting.outputs import (
    CLUSTERED,
    CLUSTERS,
    MERGED,
    every_record_clustered,
    write_csv,
    write_matches,
)
from machop_pipeline.reporting.publish import REVIEW, publishing
from machop_pipeline.reporting.report import write_report
from machop_pipeline.reporting.review import write_review
from machop_pipeline.resolution.merging import merge_records
from machop_pipeline.resolution.ranking import rank_partners
from machop_pipeline.resolution.resolve import Resolution, resolve
from machop_pipeline.runtime.records import Sides
from machop_pipeline.runtime.settings import TaskSettings
from machop_pipeline.stages.models import Model

MATCHES, REPORT = "matches.csv", "report.html"
OUTPUT_FILES = (MATCHES, CLUSTERS, MERGED, REPORT, REVIEW)


def settle(
    sides: Sides, scored: pa.Table, labels: pa.Table, threshold: float, task: TaskSettings
) -> Resolution:
    if task.relation == "related":
        return rank_partners(sides, scored, labels, task.cardinality)
    return resolve(sides, scored, labels, threshold, task.cardinality)


def clustered_records(outcome: Outcome) -> pa.Table:
    return every_record_clustered(outcome.resolution.clusters, outcome.processed.dropped)


def merged_records(outcome: Outcome, raw: Sides, aligned: list[list[str]]) -> pa.Table:
    return merge_records(raw, outcome.processed.sides, clustered_records(outcome), aligned)


def write_outputs(
    outcome: Outcome,
    model: Model,
    asked: pa.Table,
    labels: pa.Table,
    anchors: Anchors,
    aligned: list[list[str]],
    folder: Path,
) -> None:
    """Write all the outputs or none. `labels` is left_id, right_id, label, origin."""
    sides, resolution = outcome.processed.sides, outcome.resolution

    def write_clusters(draft: Path) -> None:
        write_merged(merged_records(outcome, anchors.raw, aligned), draft / MERGED)
        write_csv(clustered_records(outcome).select(CLUSTERED), draft / CLUSTERS)

    with publishing(folder, labels, [CLUSTERS, MERGED]) as draft, ThreadPoolExecutor() as pool:
        aside = [pool.submit(write_matches, sides, resolution.matches, draft / MATCHES)]
        if not outcome.ranks:
            aside.append(pool.submit(write_clusters, draft))
        write_review(sides, asked, labels, draft / REVIEW, anchors)
        write_report(outcome, draft / REPORT)
        model.save(draft / "model")
        for written in aside:
            written.result()

"""Each record's cluster, under an id that lasts, and each cluster's merged record."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from machop_pipeline.assets.checks import Check, between
from machop_pipeline.assets.declaration import Result, Step, asset
from machop_pipeline.assets.previews import ROWS
from machop_pipeline.labels.locate import with_ids
from machop_pipeline.reporting.outputs import (
    CLUSTERED,
    CLUSTERS,
    MERGED,
    every_record_clustered,
    write_csv,
)
from machop_pipeline.reporting.publish import publishing
from machop_pipeline.runtime.artifact_store import Artifact
from machop_pipeline.runtime.records import Sides

if TYPE_CHECKING:
    from machop_pipeline.resolution.history import History

MAX_CLUSTER = 100
CHANGES = "cluster_changes.csv"


@asset(
    "matches",
    checks=[
        Check("largest_cluster", f"No cluster holds more than {MAX_CLUSTER} records."),
        Check("labels_honoured", "No pair labelled 0 is joined by pairs labelled 1."),
    ],
    outputs=[CLUSTERS, MERGED, CHANGES],
    used_if=lambda task: task.relation == "same",
)
def clusters(step: Step) -> Result:
    """One row per record, with its cluster, whose id lasts from run to run."""
    from machop_pipeline.reporting.merged import write_merged
    from machop_pipeline.resolution.history import MERGE, SPLIT, History, identities
    from machop_pipeline.resolution.merging import merge_records

    dropped = step.read("processed_entries", "dropped")
    records = every_record_clustered(step.read("matches", "clusters"), dropped)
    # Beside the labels, since it cannot be computed again either.
    path = step.labels.path.parent / "clusters" / f"{step.task.name}.safetensors"
    before = History.load(path) if path.exists() else _of_last_run(step)
    history = before.followed_by(identities(records, step.raw), np.asarray(records["cluster"]))
    history.save(path)
    ids = history.clusters[: len(records)]
    records = records.set_column(2, "cluster", pa.array(ids)).take(np.argsort(ids, kind="stable"))
    with publishing(step.task.out) as out, ThreadPoolExecutor(1) as aside:
        written = aside.submit(write_csv, records.select(CLUSTERED), out / CLUSTERS)
        merged = merge_records(step.raw, step.sides, records, step.corpus.column_names)
        write_merged(merged, out / MERGED)
        write_csv(changes := history.changes_table(), out / CHANGES)
        written.result()
    step.draft.write(
        records=records.select(CLUSTERED),
        merged=pa.table(
            {"cluster": merged["cluster"][:ROWS], "record": merged[:ROWS].to_struct_array()}
        ),
        changes=changes[len(before.changes) :],
    )

    sizes, new = merged.select(["cluster", "records"]), history.changes[len(before.changes) :]
    too_large = sizes.filter(np.asarray(sizes["records"]) > MAX_CLUSTER)
    largest, contradictions = int(np.max(sizes["records"])), step.read("matches", "contradictions")
    counts = {"records": len(records), "clusters": len(sizes), "largest": largest}
    if before.issued:
        counts |= {
            "new ids": history.issued - before.issued,
            "merges": len(np.unique(new[new[:, 1] == MERGE, 3])),
            "splits": len(np.unique(new[new[:, 1] == SPLIT, 2])),
        }
    return Result(
        counts,
        {
            "largest_cluster": between(
                [largest],
                f"The largest cluster holds {largest:,} records.",
                high=MAX_CLUSTER,
                offenders=too_large.sort_by([("records", "descending")]),
            ),
            "labels_honoured": between(
                [len(contradictions)],
                f"Labels that a chain of other labels contradicts: {len(contradictions):,}.",
                high=0,
                offenders=with_ids(contradictions, step.sides).select(["left_id", "right_id"]),
            ),
        },
    )


def _of_last_run(step: Step) -> History:
    """For a project that has clusters but no history of their ids."""
    from machop_pipeline.resolution.history import History, identities

    last, raw = step.current("clusters"), step.raw
    if not last:
        return History()
    numbered = raw.left.ids_are_row_numbers or raw.partner.ids_are_row_numbers
    then = _raw_of(last, step) if numbered else raw
    records = last.read("records")
    ids = np.array(records["cluster"], np.int64)
    issued = int(ids.max()) + 1
    return (
        History(identities(records, then), ids, issued=issued) if then else History(issued=issued)
    )


def _raw_of(clustered: Artifact, step: Step) -> Sides | None:
    """The rows that its row numbers counted, if they are still kept."""
    store, task = step.artifacts, step.task.name
    processed = store.version(task, "processed_entries", clustered.facts["records"])
    if processed is None:
        return None
    raw = store.version(task, "raw_collections", processed.facts["lineage"]["raw_collections"])
    return raw and raw.read_sides()

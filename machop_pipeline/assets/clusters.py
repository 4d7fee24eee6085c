"""Each record's cluster, under an id that lasts, and each cluster's merged record."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyarrow import csv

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
from machop_pipeline.runtime.artifact_store import query

if TYPE_CHECKING:
    from machop_pipeline.resolution.history import History

MAX_CLUSTER = 100
CHANGES = "cluster_changes.csv"

TOO_LARGE = f"SELECT cluster, records FROM sizes WHERE records > {MAX_CLUSTER} ORDER BY 2 DESC, 1"
MERGES_AND_SPLITS = """
    SELECT count(DISTINCT cluster) FILTER (change = 'merge') AS merges,
           count(DISTINCT earlier_cluster) FILTER (change = 'split') AS splits
    FROM changes
"""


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
    from machop_pipeline.resolution.history import History, identities
    from machop_pipeline.resolution.merging import merge_records

    dropped = step.read("processed_entries", "dropped")
    records = every_record_clustered(step.read("matches", "clusters"), dropped)
    # Beside the labels, since it cannot be computed again either.
    path = step.labels.path.parent / "clusters" / f"{step.task.name}.safetensors"
    before = History.load(path) if path.exists() else _of_last_run(step)
    before = before.renamed(step.editions_since(step.current("clusters")))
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

    sizes = merged.select(["cluster", "records"])
    largest, contradictions = int(np.max(sizes["records"])), step.read("matches", "contradictions")
    counts = {"records": len(records), "clusters": len(sizes), "largest": largest}
    if before.issued:
        counts["new ids"] = history.issued - before.issued
        counts |= query(MERGES_AND_SPLITS, {"changes": step.draft.read("changes")}).to_pylist()[0]
    return Result(
        counts,
        {
            "largest_cluster": between(
                [largest],
                f"The largest cluster holds {largest:,} records.",
                high=MAX_CLUSTER,
                offenders=query(TOO_LARGE, {"sizes": sizes}),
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
    records = last.read("records") if last else _published(step.task.out / CLUSTERS)
    if not records:
        return History()
    ids = np.array(records["cluster"], np.int64)
    issued, then = int(ids.max()) + 1, None
    if not (raw.left.ids_are_row_numbers or raw.partner.ids_are_row_numbers):
        then = raw
    elif last and (seen := step.records_seen_by(last)):
        then = seen[0].read_sides()  # the rows that its row numbers counted
    if then is None:
        return History(issued=issued)
    return History(identities(records, then), ids, issued=issued)


def _published(path: Path) -> pa.Table | None:
    kinds = dict(zip(CLUSTERED, [pa.string(), pa.string(), pa.uint32()], strict=True))
    wanted = csv.ConvertOptions(column_types=kinds, include_columns=CLUSTERED, null_values=[])
    with suppress(OSError, pa.ArrowException):
        return csv.read_csv(path, convert_options=wanted)
    return None

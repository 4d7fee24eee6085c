"""The CSV outputs: matches, clusters and the scores of given pairs."""

from __future__ import annotations

import csv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.labels.locate import with_ids
from machop_pipeline.runtime.drafts import whole_file
from machop_pipeline.runtime.records import Sides


def scores_by_id(sides: Sides, scored: pa.Table) -> pa.Table:
    """left_id, right_id, score, in the order given."""
    named = with_ids(scored.select(["left", "right"]), sides).select(["left_id", "right_id"])
    return named.append_column("score", shown_scores(scored["score"].to_numpy()))


def shown_scores(scores: np.ndarray) -> pa.Array:
    return pa.array(scores.astype(np.float64).round(6))


def every_record_clustered(clusters: pa.Table, dropped: pa.Table) -> pa.Table:
    """side, id, cluster, with each record that a processor dropped in a cluster of its own."""
    last = pc.max(clusters["cluster"]).as_py() or 0
    alone = dropped.select(["side", "id"]).append_column(
        "cluster", pa.array(last + 1 + np.arange(len(dropped)))
    )
    kept = clusters.select(alone.column_names)
    return pa.concat_tables([kept, alone.cast(kept.schema)])


def write_matches(sides: Sides, matches: pa.Table, path: Path) -> None:
    write_csv(scores_by_id(sides, matches), path)


def write_clusters(clusters: pa.Table, dropped: pa.Table, path: Path) -> None:
    write_csv(every_record_clustered(clusters, dropped), path)


def write_csv(table: pa.Table, path: Path) -> None:
    # Arrow's writer would quote every id, which line-based tools then take as part of it.
    with whole_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(table.column_names)
        for batch in table.to_batches(max_chunksize=100_000):
            writer.writerows(zip(*(column.to_pylist() for column in batch.columns), strict=True))

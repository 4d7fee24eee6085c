"""The CSV outputs: matches, clusters and the scores of given pairs."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.labels.locate import with_ids
from machop_pipeline.processing.spellings import change_where
from machop_pipeline.runtime.drafts import whole_file
from machop_pipeline.runtime.records import Sides

CLUSTERS, MERGED = "clusters.csv", "merged.csv"
CLUSTERED = ["side", "id", "cluster"]


def scores_by_id(sides: Sides, scored: pa.Table) -> pa.Table:
    """left_id, right_id, score, in the order given."""
    named = with_ids(scored.select(["left", "right"]), sides).select(["left_id", "right_id"])
    return named.append_column("score", shown_scores(scored["score"].to_numpy()))


def shown_scores(scores: np.ndarray) -> pa.Array:
    return pa.array(scores.astype(np.float64).round(6))


def every_record_clustered(clusters: pa.Table, dropped: pa.Table) -> pa.Table:
    """With each record that a processor dropped in a cluster of its own, and in row -1."""
    last = pc.max(clusters["cluster"]).as_py() or 0
    numbers = [last + 1 + np.arange(len(dropped)), np.full(len(dropped), -1)]
    alone = pa.table([dropped["side"], dropped["id"], *numbers], clusters.column_names)
    return pa.concat_tables([clusters, alone.cast(clusters.schema)])


def write_matches(sides: Sides, matches: pa.Table, path: Path) -> None:
    write_csv(scores_by_id(sides, matches), path)


def write_csv(table: pa.Table, path: Path) -> None:
    with whole_file(path) as draft, draft.open("wb") as file:
        file.write(_lines([pa.array([name]) for name in table.column_names]))
        for batch in table.to_batches(max_chunksize=100_000):
            file.write(_lines(batch.columns))


def _lines(columns: list[pa.Array]) -> pa.Buffer:
    # Arrow's writer would quote every id, which line-based tools then take as part of it.
    cells = pc.binary_join_element_wise(*map(_cells, columns), ",", null_handling="replace")
    lines = pc.binary_join_element_wise(cells, "", "\n")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def _cells(values: pa.Array) -> pa.Array:
    texts = values.cast(pa.string())
    if pa.types.is_floating(values.type):  # 1.0, so that a reader takes the column for decimals
        whole = pc.equal(pc.floor(values), values)
        return pc.if_else(whole, pc.binary_join_element_wise(texts, ".0", ""), texts)
    if pa.types.is_integer(values.type):
        return texts
    return change_where(texts, '[",\r\n]', _quoted)


def _quoted(texts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")

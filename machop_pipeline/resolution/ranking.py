"""The result of the relation `related`: each record's partners, best first, and no clusters."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from machop_pipeline.matchers.clustering import MUST
from machop_pipeline.resolution.cardinality import within_cardinality
from machop_pipeline.resolution.resolve import Resolution
from machop_pipeline.runtime.records import Sides, find_pairs, pair_rows, pair_table

CLUSTERS = pa.schema({"side": pa.string(), "id": pa.string(), "cluster": pa.int32()})
_BELOW_LABELLED = 0.999999


def rank_partners(
    sides: Sides, scored: pa.Table, labels: pa.Table, cardinality: str = "auto"
) -> Resolution:
    """Pairs labelled 1 come first with the score 1, and those labelled 0 are left out."""
    unlabelled = scored.filter(find_pairs(scored, labels) < 0)
    known = labels.filter(np.asarray(labels["label"]) == 1)
    left, right = map(np.concatenate, zip(pair_rows(known), pair_rows(unlabelled), strict=True))
    guessed = np.minimum(np.asarray(unlabelled["score"]), _BELOW_LABELLED)
    scores = np.append(np.ones(len(known)), guessed)
    if sides.single:
        left, right, scores = np.append(left, right), np.append(right, left), np.tile(scores, 2)
    if sides.single or cardinality == "auto":
        cardinality = "many-to-many"
    kept = within_cardinality(left, right, np.where(scores == 1, MUST, scores), cardinality)
    order = [("score", "descending"), ("left", "ascending"), ("right", "ascending")]
    ranked = pair_table(left, right, score=scores).filter(kept).sort_by(order)
    return Resolution(ranked, CLUSTERS.empty_table(), cardinality, pair_table([], []))

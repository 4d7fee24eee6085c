"""Turns scored pairs and labels into matches and clusters. A label always outranks a score."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.matchers.clustering import CANNOT, MUST, cluster
from machop_pipeline.resolution.cardinality import infer_cardinality, within_cardinality
from machop_pipeline.runtime.records import Sides, find_pairs, pair_rows, pair_table


@dataclass(frozen=True)
class Resolution:
    matches: pa.Table  # left, right, score; best first
    clusters: pa.Table  # side, id, cluster; every record
    cardinality: str
    contradictions: pa.Table  # pairs labelled 0 that a chain of labelled matches joins


def resolve(
    sides: Sides, scored: pa.Table, labels: pa.Table, threshold: float, cardinality: str = "auto"
) -> Resolution:
    unlabelled = scored.filter(find_pairs(scored, labels) < 0)
    is_match = np.asarray(labels["label"]) == 1
    scores = np.concatenate([np.where(is_match, MUST, CANNOT), unlabelled["score"]])
    left, right = map(np.concatenate, zip(pair_rows(labels), pair_rows(unlabelled), strict=True))
    start = 0 if sides.single else len(sides.left)
    count = start + len(sides.partner)

    if sides.single:
        cardinality = "many-to-many"
    else:
        accepted = scores >= threshold
        if cardinality == "auto":
            cardinality = infer_cardinality(left[accepted], right[accepted], scores[accepted])
        kept = np.ones(len(scores), bool)
        kept[accepted] = within_cardinality(
            left[accepted], right[accepted], scores[accepted], cardinality
        )
        left, right, scores = left[kept], right[kept], scores[kept]
    groups = cluster(count, left, right + start, scores, threshold, linking=not sides.single)

    together = groups[left] == groups[right + start]
    contradictions = pair_table(left, right).filter(together & (scores == CANNOT))
    known = pair_table(left, right, score=np.minimum(scores, 1)).filter(together)
    if sides.single:
        known = _pairs_within(groups, known)
    matches = known.filter(np.asarray(known["score"]) >= (0 if sides.single else threshold))
    order = [("score", "descending"), ("left", "ascending"), ("right", "ascending")]
    return Resolution(matches.sort_by(order), _clusters(sides, groups), cardinality, contradictions)


def _pairs_within(groups: NDArray, known: pa.Table) -> pa.Table:
    """Every pair inside a cluster. One that was never scored takes its cluster's mean score."""
    members = np.argsort(groups, kind="stable")
    later = np.cumsum(np.bincount(groups))[groups[members]] - np.arange(len(members)) - 1
    first = np.repeat(np.arange(len(members)), later)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(later) - later, later)
    pairs = pair_table(members[first], members[second])
    scores, owners = np.asarray(known["score"]), groups[np.asarray(known["left"])]
    totals = np.bincount(owners, scores.clip(0), len(groups))
    means = totals / np.bincount(owners, minlength=len(groups)).clip(1)
    rows = find_pairs(pairs, known)
    filled = np.where(rows >= 0, scores[rows], means[groups[members[first]]])
    return pairs.append_column("score", pa.array(filled))


def _clusters(sides: Sides, groups: NDArray) -> pa.Table:
    """Clusters are numbered in the order of their first record, by side and id."""
    ids = [side.ids.cast(pa.string()) for side in (sides.left, sides.right) if side is not None]
    side = pa.array(["left", "right"]).take(np.repeat(range(len(ids)), list(map(len, ids))))
    table = pa.table({"side": side, "id": pa.chunked_array(ids), "cluster": groups})
    table = table.sort_by([("side", "ascending"), ("id", "ascending")])
    numbers = table["cluster"].combine_chunks().dictionary_encode().indices
    return table.set_column(2, "cluster", numbers).sort_by("cluster")

"""Turns scored pairs and labels into matches and clusters. A label always outranks a score."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from machop_pipeline.matchers.clustering import CANNOT, MUST, cluster
from machop_pipeline.resolution.cardinality import infer_cardinality, within_cardinality
from machop_pipeline.runtime.records import Sides, find_pairs, pair_keys, pair_rows, pair_table

log = logging.getLogger(__name__)

# Within clusters, the larger of these is listed at most. A cluster's pairs grow with its square.
MAX_LISTED, MAX_LISTED_A_RECORD = 5_000_000, 5


@dataclass(frozen=True)
class Resolution:
    matches: pa.Table  # left, right, score; best first
    clusters: pa.Table  # side, id, cluster, row; every record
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
    order = np.argsort(pair_keys(matches), kind="stable")
    order = order[np.argsort(-np.asarray(matches["score"])[order], kind="stable")]
    return Resolution(matches.take(order), _clusters(sides, groups), cardinality, contradictions)


def _pairs_within(groups: NDArray, known: pa.Table) -> pa.Table:
    """Every pair inside a cluster. One that was never scored takes its cluster's mean score."""
    is_listed = _listed_whole(sizes := np.bincount(groups, minlength=len(groups)))
    rows = np.flatnonzero((is_listed & (sizes > 1))[groups])
    members = np.sort(groups[rows].astype(np.int64) << 32 | rows) & 0xFFFFFFFF
    places = np.empty(len(groups), np.int64)
    places[members] = np.arange(len(members))
    later = np.cumsum(sizes * (is_listed & (sizes > 1)))[groups[rows]] - places[rows] - 1
    first = np.repeat(rows, later)
    second = np.arange(len(first)) + np.repeat(places[rows] + 1 - np.cumsum(later) + later, later)
    pairs = pair_table(first, members[second])
    scores, owners = np.asarray(known["score"]), groups[np.asarray(known["left"])]
    totals = np.bincount(owners, scores.clip(0), len(groups))
    means = totals / np.bincount(owners, minlength=len(groups)).clip(1)
    rows = find_pairs(pairs, known)
    filled = np.where(rows >= 0, scores[rows], means[groups[first]])
    listed = pairs.append_column("score", pa.array(filled))
    return pa.concat_tables([listed, known.filter(~is_listed[owners])])


def _listed_whole(sizes: NDArray) -> NDArray[np.bool_]:
    """All clusters but the largest, if there would be too many pairs."""
    clusters = np.bincount(sizes)
    size = np.arange(len(clusters))
    pairs = np.cumsum(clusters * size * (size - 1) // 2)
    is_listed = pairs[sizes] <= max(MAX_LISTED, MAX_LISTED_A_RECORD * sizes.sum())
    if not is_listed.all():
        log.warning(
            f"The clusters hold {pairs[-1]:,} pairs, too many to list. For those of "
            f"{sizes[~is_listed].min():,} records or more, the matches are only the pairs that "
            "were scored or labelled. The clusters are whole."
        )
    return is_listed


def _clusters(sides: Sides, groups: NDArray) -> pa.Table:
    """Clusters are numbered in the order of their first record, by side and id."""
    ids = [side.ids.cast(pa.string()) for side in sides.collections]
    order = np.concatenate([_text_order(part) + n * len(ids[0]) for n, part in enumerate(ids)])
    numbers = pa.array(groups[order]).dictionary_encode().indices.to_numpy()
    by_cluster = np.sort(numbers.astype(np.int64) << 32 | np.arange(len(order)))
    order = order[by_cluster & 0xFFFFFFFF]
    on_right = order >= len(ids[0])
    return pa.table(
        {
            "side": pa.array(["left", "right"]).take(on_right.astype(np.int8)),
            "id": pa.concat_arrays(ids).take(order),
            "cluster": (by_cluster >> 32).astype(np.int32),
            "row": (order - on_right * len(ids[0])).astype(np.int32),
        }
    )


def _text_order(texts: pa.Array) -> NDArray[np.intp]:
    """By the first eight bytes as a number, which is far quicker, and then by the rest."""
    heads = pc.binary_slice(pc.ascii_rpad(texts, 8, "\0").cast(pa.binary()), 0, 8)
    numbers = np.frombuffer(heads.buffers()[2], ">u8", len(texts)).astype(np.uint64)
    order = np.argsort(numbers)
    same = np.diff(numbers[order]) == 0
    tied = np.append(same, False) | np.append(False, same)
    order[tied] = order[tied][pc.sort_indices(texts.take(order[tied]))]
    return order

"""Average-link clustering over scored pairs, so that one bad edge cannot join two groups."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from machop_pipeline.matchers.graph import adjacency
from machop_pipeline.runtime.compiled import compiled

MUST, CANNOT = 2.0, -1.0  # the scores that stand for labels
_UNSEEN_WEIGHT = 0.5
_LINK_SHARE = 0.8  # of the cut-off, which the mean score between two clusters must reach


def cluster(
    count: int, a: NDArray, b: NDArray, scores: NDArray, threshold: float, *, linking: bool
) -> NDArray[np.int32]:
    """Each record's cluster, named by one of its members. Edges merge best first."""
    offsets, partners, edges = adjacency(count, a, b)
    scores = scores.astype(np.float32)
    accepted = np.flatnonzero(scores >= threshold)
    best_first = accepted[np.argsort(-scores[accepted], kind="stable")]
    return _merge(
        (a[best_first], b[best_first], scores[best_first]),
        (offsets, partners, scores[edges]),
        np.float32(threshold),
        0.0 if linking else _UNSEEN_WEIGHT,
    )


@compiled
def _merge(
    edges: tuple, graph: tuple, threshold: np.float32, unseen_weight: float
) -> NDArray[np.int32]:
    offsets, partners, scores = graph
    count = len(offsets) - 1
    clusters = np.arange(count, dtype=np.int32)
    next_member = np.arange(count, dtype=np.int32)  # a ring through each cluster
    sizes = np.ones(count, np.int64)
    for edge in range(len(edges[0])):
        small, large = clusters[edges[0][edge]], clusters[edges[1][edge]]
        if small == large:
            continue
        if sizes[small] > sizes[large]:
            small, large = large, small
        total, seen, accepted, forbidden, member = 0.0, 0, 0, False, small
        for _ in range(sizes[small]):
            for place in range(offsets[member], offsets[member + 1]):
                if clusters[partners[place]] == large:
                    forbidden |= scores[place] == CANNOT
                    total += min(scores[place], 1.0)
                    seen += 1
                    accepted += scores[place] >= threshold
            member = next_member[member]
        # Pairs that blocking left out count against a merge, but for less: k cuts large
        # clusters, so no more are expected than a few for each record of the smaller one.
        unseen = max(sizes[small] * min(sizes[large], 4) - seen, 0)
        holds = total >= _LINK_SHARE * threshold * (seen + unseen_weight * unseen)
        holds &= accepted > 1 or sizes[small] == 1
        if edges[2][edge] == MUST or (holds and not forbidden):
            for _ in range(sizes[small]):
                clusters[member] = large
                member = next_member[member]
            next_member[small], next_member[large] = next_member[large], next_member[small]
            sizes[large] += sizes[small]
    return clusters

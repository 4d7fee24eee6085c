"""Pairs as a graph: each record's partners, side by side in memory."""

from __future__ import annotations

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from machop_pipeline.processing.bags import fetch_ahead
from machop_pipeline.runtime.compiled import compiled


def adjacency(count: int, a: NDArray, b: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Where each record's partners start, those partners, and the pair that each comes from."""
    ends = np.concatenate([a, b]).astype(np.int32, copy=False)
    offsets = np.append(0, np.cumsum(np.bincount(ends, minlength=count)))
    partners, pairs = _deal(ends, offsets[:-1].copy())
    return offsets, partners, pairs


@compiled
def _deal(ends: NDArray, free: NDArray) -> tuple[NDArray, NDArray]:
    partners, edges, pairs = np.empty_like(ends), np.empty_like(ends), len(ends) // 2
    for place in range(len(ends)):
        spot, is_first = free[ends[place]], place < pairs
        partners[spot] = ends[place + pairs if is_first else place - pairs]
        edges[spot] = place if is_first else place - pairs
        free[ends[place]] += 1
    return partners, edges


@compiled
def best_partners(
    offsets: NDArray, partners: NDArray, scores: NDArray, depth: int
) -> tuple[NDArray, NDArray]:
    """Partners and scores, with a row for each place from the best. Past the last, -1 and -inf."""
    best = np.full((depth, len(offsets) - 1), -1, np.int32)
    top = np.full(best.shape, -np.inf, np.float32)
    for record in range(len(offsets) - 1):
        for place in range(offsets[record], offsets[record + 1]):
            partner, score = partners[place], scores[place]
            for rank in range(depth):
                # The margin keeps last-bit noise from reordering ties.
                if score > top[rank, record] + 1e-6 or partner != partners[place]:
                    partner, best[rank, record] = best[rank, record], partner
                    score, top[rank, record] = top[rank, record], score
    return best, top


@compiled
def shared_partners(
    offsets: NDArray, partners: NDArray, chances: NDArray, a: NDArray, b: NDArray
) -> NDArray[np.float32]:
    """Rows: partners shared, partners disputed, each record's own, the best two-step path."""
    out = np.zeros((5, len(a)), np.float32)
    place_in_a = np.zeros(len(offsets), np.int32)  # counted from 1
    first, last, total = 0, 0, 0.0
    for pair in range(len(a)):
        fetch_ahead(offsets, partners, b, pair)
        fetch_ahead(offsets, chances, b, pair)
        if not pair or a[pair] != a[pair - 1]:
            for place in range(first, last):
                place_in_a[partners[place]] = 0
            first, last, total = offsets[a[pair]], offsets[a[pair] + 1], 0.0
            for place in range(first, last):
                place_in_a[partners[place]] = place - first + 1
                total += chances[place]
        shared = disputed = other = bridge = 0.0
        for place in range(uint64(offsets[b[pair]]), uint64(offsets[b[pair] + 1])):
            theirs, spot = chances[place], place_in_a[uint64(partners[place])]
            other += theirs * (partners[place] != a[pair])
            if spot:
                mine = chances[uint64(first + spot - 1)]
                shared += min(mine, theirs)
                disputed += abs(mine - theirs)
                bridge = max(bridge, min(mine, theirs))
        spot = place_in_a[b[pair]]
        own = max(total - chances[first + spot - 1], 0.0) if spot else total
        out[0, pair], out[1, pair], out[2, pair] = shared, disputed, own
        out[3, pair], out[4, pair] = other, bridge
    return out

"""Samples the pairs that blocking only just left out, to estimate the matches among them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from machop_pipeline.resolution.resolve import Resolution
from machop_pipeline.runtime.records import find_pairs, pair_rows

RANKS_PAST_CUT = 5
SAMPLE_SIZE = 2000


@dataclass(frozen=True)
class PastCut:
    """A uniform sample (left, right, score) of `population` pairs ranked up to `last_rank`."""

    scored: pa.Table
    population: int
    last_rank: int


def sample_past_cut(
    blocked: pa.Table, resolution: Resolution, score: Callable[[pa.Table], pa.Table], seed: int
) -> PastCut | None:
    """None where blocking left out no pair that could still become a match."""
    past = blocked.select(["left", "right", "rank"]).filter(pc.invert(blocked["in_cut"]))
    if not len(past):
        return None
    last_rank = pc.min(past["rank"]).as_py() + RANKS_PAST_CUT - 1
    past = past.filter(pc.less_equal(past["rank"], last_rank))

    addable = find_pairs(past, resolution.matches) < 0
    left, right = pair_rows(past)
    matched_left, matched_right = pair_rows(resolution.matches)
    if resolution.cardinality.endswith("-to-one"):
        addable &= ~np.isin(left, matched_left)
    if resolution.cardinality.startswith("one-to-"):
        addable &= ~np.isin(right, matched_right)
    rows = np.flatnonzero(addable)
    if not len(rows):
        return None
    drawn = np.random.default_rng(seed).choice(rows, min(len(rows), SAMPLE_SIZE), replace=False)
    sample = past.select(["left", "right"]).take(np.sort(drawn))
    return PastCut(score(sample), len(rows), last_rank)

"""Chooses the pairs that are most worth a label."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pyarrow as pa

from machop_pipeline.runtime.records import find_pairs, pair_rows

PAIRS_PER_RECORD = 2
POOL_FACTOR = 20


def label_queue(
    scored: pa.Table, labels: pa.Table, threshold: float, count: int, *, single: bool = False
) -> pa.Table:
    """Up to `count` unlabelled pairs, least certain first. `single` means one collection.

    One vague record can be uncertain against all its candidates, and those labels would teach
    the same thing, so its further pairs wait behind everyone else's.
    """
    scores = scored["score"].to_numpy().astype(np.float64)
    # Log-odds, so that a cut-off near 0 or 1 still draws pairs from both of its sides.
    certainty = np.abs(_log_odds(scores) - _log_odds(np.asarray(threshold)))
    rows = np.flatnonzero(find_pairs(scored, labels) < 0)
    pool = count * POOL_FACTOR
    if pool < len(rows):
        rows = rows[certainty[rows] <= np.partition(certainty[rows], pool)[pool]]
    left, right = pair_rows(scored)
    rows = rows[np.lexsort((right[rows], left[rows], certainty[rows]))][:pool]

    left_uses: Counter[int] = Counter()
    right_uses = left_uses if single else Counter()
    chosen: list[int] = []
    waiting: list[int] = []
    for row in rows.tolist():
        if len(chosen) == count:
            break
        if max(left_uses[left[row]], right_uses[right[row]]) >= PAIRS_PER_RECORD:
            waiting.append(row)
            continue
        chosen.append(row)
        left_uses[left[row]] += 1
        right_uses[right[row]] += 1
    picked = np.array((chosen + waiting)[:count], np.int64)
    return scored.select(["left", "right", "score"]).take(picked)


def _log_odds(probability: np.ndarray) -> np.ndarray:
    bounded = probability.clip(1e-9, 1 - 1e-9)
    return np.log(bounded / (1 - bounded))

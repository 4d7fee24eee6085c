"""Chooses the pairs that are most worth a label."""

from __future__ import annotations

import logging
from collections import Counter
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.runtime.records import find_pairs, pair_rows
from machop_pipeline.selection.strategies import BY_TRANSFORMER, STRATEGIES, Pool, certainty

log = logging.getLogger(__name__)

DEFAULT_STRATEGY = "least-confidence"
PAIRS_PER_RECORD = 2
POOL = 2000


class Probe(Protocol):
    """A transformer's view of some pairs."""

    def dropout_scores(self, pairs: pa.Table) -> NDArray: ...

    def embeddings(self, pairs: pa.Table) -> NDArray: ...


def label_queue(
    scored: pa.Table,
    labels: pa.Table,
    threshold: float,
    count: int,
    *,
    single: bool = False,
    strategy: str = DEFAULT_STRATEGY,
    probe: Probe | None = None,
    seed: int = 0,
) -> pa.Table:
    """Up to `count` unlabelled pairs, best first. `single` means one collection.

    Most candidates are plain non-matches, so every strategy but `random` chooses from a pool of
    the least certain.
    """
    if strategy in BY_TRANSFORMER and probe is None:
        log.warning(
            f"The strategy {strategy} needs a trained transformer, and this task has none, so "
            f"{DEFAULT_STRATEGY} chose the pairs to label. Label some, then set matcher to "
            "sequenced or siamese, or list sources."
        )
        strategy = DEFAULT_STRATEGY
    rng = np.random.default_rng([seed, len(labels)])
    free = scored.select(["left", "right", "score"]).filter(find_pairs(scored, labels) < 0)
    if not (count := min(count, len(free))):
        return free[:0]
    scores = np.asarray(free["score"], np.float64)
    rank = rng.random(len(free)) if strategy == "random" else certainty(scores, threshold)
    rows = _lowest(free, rank, max(POOL, 2 * count))
    pairs = free.take(rows)

    def dropout_scores() -> NDArray:
        assert probe
        return probe.dropout_scores(pairs)

    def embeddings() -> tuple[NDArray, NDArray]:
        assert probe
        known = labels.select(["left", "right"]).take(rng.permutation(len(labels))[:POOL])
        both = probe.embeddings(pa.concat_tables([pairs.select(["left", "right"]), known]))
        return both[: len(pairs)], both[len(pairs) :]

    pool = Pool(scores[rows], threshold, dropout_scores, embeddings)
    return _spread_over_records(pairs.take(STRATEGIES[strategy](pool, count, rng)), count, single)


def _lowest(pairs: pa.Table, rank: NDArray, count: int) -> NDArray[np.intp]:
    rows = np.arange(len(rank))
    if count < len(rows):
        rows = rows[rank <= np.partition(rank, count)[count]]
    left, right = pair_rows(pairs)
    return rows[np.lexsort((right[rows], left[rows], rank[rows]))][:count]


def _spread_over_records(ranked: pa.Table, count: int, single: bool) -> pa.Table:
    """One vague record can be uncertain against all its candidates, and those labels would teach
    the same thing, so its further pairs wait behind everyone else's.
    """
    left_uses: Counter[int] = Counter()
    right_uses = left_uses if single else Counter()
    chosen: list[int] = []
    waiting: list[int] = []
    for row, (left, right) in enumerate(np.transpose(pair_rows(ranked)).tolist()):
        if len(chosen) == count:
            break
        if max(left_uses[left], right_uses[right]) >= PAIRS_PER_RECORD:
            waiting.append(row)
            continue
        chosen.append(row)
        left_uses[left] += 1
        right_uses[right] += 1
    return ranked.take((chosen + waiting)[:count])

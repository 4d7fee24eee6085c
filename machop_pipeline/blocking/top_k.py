"""Each record's nearest neighbours by rare words and trigrams, in near-linear time.

A record looks up its rarest keys until it has read a fixed number of index entries. The
records that it met most are then ranked by their full cosine.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.blocking.search_index import SearchIndex
from machop_pipeline.blocking.search_keys import KeyMaker, Keys
from machop_pipeline.blocking.similarity import cosines
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime import limits
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.records import pair_table

LOOKAHEAD = 3  # ranks go to this many times k, for widening and for the audit
_SHORTLIST = 1.5, 6  # times k: for very many records, and for few
_THOROUGH_UP_TO = 30_000  # records that seek
_ENTRIES_A_SHORTLISTED = 30
_ALIKE = 0.6
_NEARLY_BEST = 0.9
_TOO_FAR, _FAR_BEHIND = 0.3, 0.8  # of many records, a pair that is both is not listed


class Index(Protocol):
    def search(
        self, sought: list[Keys], own: NDArray[np.int32], budget: int, count: int
    ) -> NDArray[np.int32]: ...


IndexOf = Callable[[KeyMaker, NDArray[np.int32], Executor], Index]


def top_k_pairs(
    corpus: Corpus,
    k: int,
    executor: Executor = LOCAL,
    *,
    only: NDArray[np.bool_] | None = None,
    index_of: IndexOf = SearchIndex.build,
) -> pa.Table:
    """Neighbours of each record of the smaller side. `in_cut` marks the candidates.

    With `only`, the pairs that hold one of those records, at a cost that follows their number.
    """
    everyone = np.arange(len(corpus), dtype=np.int32)
    left, right = everyone[: corpus.left_count], everyone[corpus.right_start :]
    seekers, sought = (right, left) if len(left) > len(right) else (left, right)
    if corpus.single:  # copies find their original, but are not found: they would fill every list
        sought = sought[corpus.is_original]
    limits.check_candidates(len(seekers), min(k, len(sought)), "blocking.k")
    k = min(k, max(len(sought), limits.CANDIDATES_A_RECORD))  # the search sets aside room for k
    maker = KeyMaker(corpus, len(sought))
    effort = np.clip(_SHORTLIST[1] * _THOROUGH_UP_TO / len(seekers), *_SHORTLIST)
    searches = [(seekers, sought)]
    if only is not None:
        turned = [] if corpus.single else [(sought[only[sought]], seekers)]
        searches = [(seekers[only[seekers]], sought), *turned]
    found = [
        _neighbours(corpus, maker, *ends, k, int(effort * k), executor, index_of)
        for ends in searches
    ]
    if corpus.single:
        copy, earlier = _between_copies(corpus.originals)
        if only is not None:
            copy, earlier = (ends[only[copy] | only[earlier]] for ends in (copy, earlier))
        ones = np.ones(len(copy), np.int32)
        found.append([copy, earlier, ones, ones.astype(np.float32), ones > 0])
    one, other, *findings = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return better_findings(
        np.minimum(one, other), np.maximum(one, other) - corpus.right_start, *findings
    )


def thorough_search(k: int) -> tuple[int, int]:
    """The index entries to read, and the records to keep, where few records seek."""
    return _SHORTLIST[1] * k * _ENTRIES_A_SHORTLISTED, LOOKAHEAD * k


def better_findings(
    left: NDArray, right: NDArray, rank: NDArray, similarity: NDArray, in_cut: NDArray
) -> pa.Table:
    """Each pair once, sorted. Both its ends may have found it, and the better finding stands."""
    keys = left.astype(np.int64) << 32 | right
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return pair_table(
        keys[starts] >> 32,
        keys[starts] & 0xFFFFFFFF,
        rank=np.minimum.reduceat(rank[order], starts).astype(np.int32),
        similarity=np.maximum.reduceat(similarity[order], starts),
        in_cut=np.logical_or.reduceat(in_cut[order], starts),
    )


def _neighbours(
    corpus: Corpus,
    maker: KeyMaker,
    seekers: NDArray[np.int32],
    sought: NDArray[np.int32],
    k: int,
    shortlist: int,
    executor: Executor,
    index_of: IndexOf,
) -> list[NDArray]:
    """Seeker, record found, rank, cosine, and whether the pair is a candidate."""
    index = index_of(maker, sought if len(seekers) else sought[:0], executor)
    is_indexed = corpus.is_original & corpus.single
    budget = shortlist * _ENTRIES_A_SHORTLISTED // (2 if maker.is_selective else 1)
    least = _TOO_FAR if shortlist < _SHORTLIST[1] * k else 0

    def search(start: int, stop: int) -> list[NDArray]:
        rows = seekers[start:stop]
        met = index.search(
            maker.keys(rows), np.where(is_indexed[rows], rows, -1), budget, shortlist
        )
        cosine = cosines(corpus, np.repeat(rows, met.shape[1]), met.ravel()).reshape(met.shape)
        # Rounded, so that last-bit noise cannot reorder ties.
        order = np.argsort(-cosine.round(6), axis=1, kind="stable")[:, : k * LOOKAHEAD]
        met, cosine = np.take_along_axis(met, order, 1), np.take_along_axis(cosine, order, 1)
        row, place = np.nonzero(
            (met >= 0) & ((cosine >= least) | (cosine >= _FAR_BEHIND * cosine[:, :1]))
        )
        rank = place.astype(np.int32) + 1
        return [rows[row], met[row, place], rank, cosine[row, place], cosine[row, 0]]

    size = int(np.clip(len(seekers) // 16, 256, 8192))
    shards = executor.map_shards(search, len(seekers), size=size, title="Blocking")
    seeker, met, rank, cosine, best = (np.concatenate(parts) for parts in zip(*shards, strict=True))
    return [seeker, met, rank, cosine, (rank <= k) | _widened(cosine, best, met, corpus)]


def _between_copies(originals: NDArray) -> tuple[NDArray, NDArray]:
    """Each copy with the three before it, which is enough to hold their cluster together."""
    copied = np.flatnonzero(np.bincount(originals)[originals] > 1).astype(np.int32)
    order = copied[np.argsort(originals[copied], kind="stable")]
    later, earlier = np.hstack([(order[gap:], order[:-gap]) for gap in (1, 2, 3)])
    same = originals[later] == originals[earlier]
    return later[same], earlier[same]


def _widened(
    cosine: NDArray, best_of_query: NDArray, target: NDArray, corpus: Corpus
) -> NDArray[np.bool_]:
    """Pairs past the k-th that may still match, as they do where a record has many copies."""
    if corpus.single:
        return cosine >= _ALIKE
    best_of_target = np.zeros(len(corpus), np.float32)
    np.maximum.at(best_of_target, target, cosine)
    return (cosine >= _NEARLY_BEST * best_of_target[target]) & (cosine >= _ALIKE * best_of_query)

"""Each record's nearest neighbours by rare words and trigrams, in near-linear time.

A record looks up its rarest terms until it has read a fixed number of index entries. The
records that it met most are then ranked by their full cosine.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from machop_pipeline.processing.corpus import Bags, Corpus
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.records import pair_table

LOOKAHEAD = 3  # ranks go to this many times k, for widening and for the audit
ENTRIES_PER_NEIGHBOUR = 60
SHORTLIST = 2
_ALIKE = 0.6
_NEARLY_BEST = 0.9


def top_k_pairs(corpus: Corpus, k: int, executor: Executor = LOCAL) -> pa.Table:
    """Neighbours of each record of the smaller side. `in_cut` marks the candidates."""
    vectors = term_vectors(corpus)
    left, right = vectors[: corpus.left_count], vectors[corpus.right_start :]
    swapped = left.shape[0] > right.shape[0]
    queries, targets = (right, left) if swapped else (left, right)
    if corpus.single:
        # Copies find their original, but are not found: they would fill every list.
        targets = targets.multiply(corpus.is_original[:, None]).tocsr()
        targets.eliminate_zeros()
    depth = min(k * LOOKAHEAD, targets.shape[0])
    neighbours = np.full((queries.shape[0], depth), -1, np.int32)
    cosines = np.zeros(neighbours.shape, np.float32)
    parts = _arrays(queries), _arrays(targets), _arrays(targets.tocsc())
    budget = depth * ENTRIES_PER_NEIGHBOUR
    own_entry = corpus.is_original & corpus.single  # whether a query is itself in the index

    def search(start: int, stop: int) -> None:
        _search(*parts, start, stop, own_entry, budget, depth * SHORTLIST, neighbours, cosines)

    executor.map_shards(search, len(neighbours), size=1024, title="Blocking")
    query, place = np.nonzero(neighbours >= 0)
    target, cosine = neighbours[query, place], cosines[query, place]
    in_cut = (place < k) | _widened(cosine, cosines[query, 0], target, targets.shape[0], corpus)
    if corpus.single:
        copy, earlier = _between_copies(corpus.originals)
        query, target = np.append(query, copy), np.append(target, earlier)
        place, ones = np.pad(place, (0, len(copy))), np.ones(len(copy), bool)
        cosine, in_cut = np.append(cosine, ones), np.append(in_cut, ones)
        ends = np.minimum(query, target), np.maximum(query, target)
    else:
        ends = (target, query) if swapped else (query, target)
    keys = ends[0].astype(np.int64) << 32 | ends[1]
    # In one collection both ends may find a pair; the better finding stands.
    order = np.lexsort((place, ~in_cut, keys))
    kept = order[np.diff(keys[order], prepend=-1) > 0]
    return pair_table(
        ends[0][kept],
        ends[1][kept],
        rank=(place[kept] + 1).astype(np.int32),
        similarity=cosine[kept],
        in_cut=in_cut[kept],
    )


def _between_copies(originals: NDArray) -> tuple[NDArray, NDArray]:
    """Each copy with the three before it, which is enough to hold their cluster together."""
    order = np.argsort(originals, kind="stable")
    later, earlier = np.hstack([(order[gap:], order[:-gap]) for gap in (1, 2, 3)])
    same = originals[later] == originals[earlier]
    return later[same], earlier[same]


def _widened(
    cosine: NDArray, best_of_query: NDArray, target: NDArray, target_count: int, corpus: Corpus
) -> NDArray[np.bool_]:
    """Pairs past the k-th that may still match, as they do where a record has many copies."""
    if corpus.single:
        return cosine >= _ALIKE
    best_of_target = np.zeros(target_count, np.float32)
    np.maximum.at(best_of_target, target, cosine)
    return (cosine >= _NEARLY_BEST * best_of_target[target]) & (cosine >= _ALIKE * best_of_query)


def term_vectors(corpus: Corpus) -> sparse.csr_array:
    views = [(corpus.core_grams, 1.0), (corpus.title_grams, 0.6), (corpus.words, 0.7)]
    return _unit(sparse.hstack([_unit(_weighted(bags)) * w for bags, w in views], format="csr"))


def _weighted(bags: Bags) -> sparse.csr_array:
    shape = (len(bags.offsets) - 1, len(bags.rarity))
    return sparse.csr_array((bags.rarity[bags.terms], bags.terms, bags.offsets), shape=shape)


def _unit(vectors: sparse.csr_array) -> sparse.csr_array:
    squares = sparse.csr_array((vectors.data**2, vectors.indices, vectors.indptr), vectors.shape)
    vectors.data /= np.repeat(np.sqrt(squares.sum(axis=1)), np.diff(vectors.indptr))
    return vectors


def _arrays(matrix: sparse.sparray) -> tuple[NDArray, NDArray, NDArray]:
    return (
        matrix.indptr.astype(np.int64, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


@njit(cache=True, nogil=True)
def _search(
    queries: tuple,
    targets: tuple,
    index: tuple,
    start: int,
    stop: int,
    own_entry: NDArray,
    budget: int,
    shortlist_size: int,
    neighbours: NDArray,
    cosines: NDArray,
) -> None:
    query_offsets, query_terms, query_weights = queries
    target_offsets, target_terms, target_weights = targets
    index_offsets, index_targets, index_weights = index
    partial = np.zeros(len(target_offsets), np.float32)
    spread = np.zeros(len(index_offsets), np.float32)
    met = np.zeros(budget + 1, np.int32)
    shortlist, partials = np.zeros(shortlist_size, np.int32), np.zeros(shortlist_size, np.float32)
    longest = 1
    for query in range(start, stop):
        longest = max(longest, query_offsets[query + 1] - query_offsets[query])
    by_rarity, rarities = np.zeros(longest, np.int32), np.zeros(longest, np.float32)

    for query in range(start, stop):
        first, last = query_offsets[query], query_offsets[query + 1]
        rarities[:] = 0
        usable = 0
        for place in range(first, last):
            term = query_terms[place]
            spread[term] = query_weights[place]
            holders = index_offsets[term + 1] - index_offsets[term]
            if holders > own_entry[query]:
                usable = _insert(by_rarity, rarities, usable, term, np.float32(1 / holders))
        count, left_to_read = 0, budget
        for term in by_rarity[:usable]:
            begin, end = index_offsets[term], index_offsets[term + 1]
            if end - begin > left_to_read:
                if left_to_read < budget:
                    break
                # Even the rarest term is common. Sorted order puts like records close together.
                begin += (end - begin - budget) * query // len(neighbours)
                end = begin + budget
            left_to_read -= end - begin
            for entry in range(begin, end):
                target = index_targets[entry]
                met[count] = target
                count += partial[target] == 0
                partial[target] += spread[term] * index_weights[entry]
        listed = 0
        for target in met[:count]:
            worthy = listed < shortlist_size or partial[target] > partials[-1]
            if worthy and not (own_entry[query] and target == query):
                listed = _insert(shortlist, partials, listed, target, partial[target])
            partial[target] = 0
        found = 0
        for target in shortlist[:listed]:
            cosine = np.float32(0)
            for place in range(target_offsets[target], target_offsets[target + 1]):
                cosine += spread[target_terms[place]] * target_weights[place]
            found = _insert(neighbours[query], cosines[query], found, target, cosine)
        for place in range(first, last):
            spread[query_terms[place]] = 0


@njit(cache=True, nogil=True, inline="always")
def _insert(items: NDArray, scores: NDArray, count: int, item: int, score: Any) -> int:
    """Put an item into a list kept best first, dropping the worst when it is full."""
    place = count
    while place > 0 and scores[place - 1] < score:
        if place < len(items):
            items[place], scores[place] = items[place - 1], scores[place - 1]
        place -= 1
    if place < len(items):
        items[place], scores[place] = item, score
    return min(count + 1, len(items))

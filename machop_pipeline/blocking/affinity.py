"""How related any two records are before a label is seen, by meaning and by rare terms.

Each record borrows from its nearest neighbours, which fills out a short text. A record that is
close to everything then pays for it, so that it does not head every list.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logsumexp, ndtri

from machop_pipeline.blocking.top_k import LOOKAHEAD, term_vectors
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.processing.embeddings import unit
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.records import pair_table

Result = TypeVar("Result")

START = "related_start"
_TERM_SHARE = 0.45
_NEIGHBOURS, _BORROWED = 5, 0.24
_RIVALRY, _TEMPERATURE = 0.5, 0.1
_IMAGINED_RECORDS = 20  # so that a tiny task does not take its own subject for the average
_PARTNERS_OF_LARGER_SIDE = 10
_CELLS = 2_000_000


@dataclass(frozen=True)
class _Space:
    """Records as vectors with a sparse and a dense part."""

    terms: sparse.csr_array
    meanings: NDArray

    def map_rows(
        self,
        work: Callable[[NDArray, NDArray], Result],
        records: NDArray,
        others: NDArray,
        executor: Executor,
    ) -> list[Result]:
        """Call `work(some records, their similarity to all others)`. Each is -inf to itself."""
        terms, meanings = self.terms[others].T.tocsr(), self.meanings[others].T

        def shard(start: int, stop: int) -> Result:
            rows = records[start:stop]
            similarity = (self.terms[rows] @ terms).toarray() + self.meanings[rows] @ meanings
            similarity[rows[:, None] == others] = -np.inf
            return work(rows, similarity)

        size = _CELLS // len(others) + 1
        return executor.map_shards(shard, len(records), size=size, title="Comparing")


@dataclass(frozen=True)
class RelatedCorpus(Corpus):
    """A corpus with each record's sentence vector, numbered as its records are."""

    encoder: str
    vectors: NDArray[np.float32]  # zero where a record was not encoded
    neighbours: NDArray[np.int32]  # (records, neighbours)
    borrowed: NDArray[np.float32]  # likewise: the weight of each
    discounts: NDArray[np.float32]
    scale: NDArray[np.float64]  # the similarity at even odds, and its spread

    @cached_property
    def meanings(self) -> NDArray[np.float32]:
        return _centred(self.vectors)

    def further_features(self, pairs: pa.Table, executor: Executor) -> dict[str, NDArray]:
        a, b = self.records_of(pairs)
        order, others = np.argsort(a, kind="stable"), _ends(self)[1]
        in_order = a[order]
        similarity, cosine = np.zeros((2, len(a)), np.float32)

        def gather(rows: NDArray, block: NDArray) -> None:
            wanted = order[slice(*np.searchsorted(in_order, [rows[0], rows[-1] + 1]))]
            similarity[wanted] = block[np.searchsorted(rows, a[wanted]), b[wanted] - others[0]]
            for part in np.array_split(wanted, len(wanted) // 8192 + 1):
                cosine[part] = np.einsum("ij,ij->i", self.vectors[a[part]], self.vectors[b[part]])

        if len(a):
            self._space.map_rows(gather, np.unique(a), others, executor)
        even, spread = self.scale
        standing = (similarity - self.discounts[a] - self.discounts[b] - even) / spread
        return {
            START: _logit(standing),
            "encoder_cosine": np.where(cosine == 0, np.nan, cosine),
            "neighbourhood_cosine": similarity,
        }

    def parts_of_start(self, pairs: pa.Table, rest: str) -> dict[str, NDArray]:
        """The starting logit of a few pairs, split by its causes against an average pair."""
        (a, b), (left, right) = self.records_of(pairs), _ends(self)
        terms, meanings = self._space.terms, self._space.meanings
        usual = {
            "terms": terms[left].mean(axis=0) @ terms[right].mean(axis=0),
            "meaning": meanings[left].mean(axis=0) @ meanings[right].mean(axis=0),
            "rivals": -self.discounts[left].mean() - self.discounts[right].mean(),
        }
        found = {
            "terms": (terms[a] * terms[b]).sum(axis=1),
            "meaning": (meanings[a] * meanings[b]).sum(axis=1),
            "rivals": -self.discounts[a] - self.discounts[b],
        }
        even, spread = self.scale
        base = np.full(len(a), _logit((sum(usual.values()) - even) / spread))
        gaps = {name: found[name] - usual[name] for name in found}
        slope = (np.asarray(pairs[START]) - base) / (sum(gaps.values()) + 1e-12)
        return {name: gap * slope for name, gap in gaps.items()} | {rest: base}

    def best_partners(self, k: int, all_pairs: int, executor: Executor = LOCAL) -> pa.Table:
        """left, right, rank, in_cut. Ranks are among the partners of the smaller side's record."""
        smaller, larger = sorted(_ends(self), key=len)
        small = len(smaller) * len(larger) <= all_pairs * (1 + self.single)
        cut = len(larger) if small else k
        found = [self._ranked(smaller, larger, cut, cut * LOOKAHEAD, executor)]
        if not (small or self.single):
            few = min(k, _PARTNERS_OF_LARGER_SIDE)
            encoded = larger[self.vectors[larger].any(axis=1)]
            found.append(self._ranked(encoded, smaller, few, few, executor))
        one, other, rank, in_cut = map(np.concatenate, zip(*found, strict=True))
        left, right = np.minimum(one, other), np.maximum(one, other) - self.right_start
        keys = left.astype(np.int64) << 32 | right
        order = np.lexsort((rank, ~in_cut, keys))
        kept = order[np.diff(keys[order], prepend=-1) > 0]
        return pair_table(left[kept], right[kept], rank=rank[kept], in_cut=in_cut[kept])

    def _ranked(
        self, records: NDArray, others: NDArray, cut: int, depth: int, executor: Executor
    ) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        depth = min(depth, len(others) - self.single)

        def best(_: NDArray, block: NDArray) -> NDArray:
            return others[_top(block - self.discounts[others], depth)].ravel()

        partners = np.concatenate(self._space.map_rows(best, records, others, executor))
        rank = np.tile(np.arange(1, depth + 1, dtype=np.int32), len(records))
        return np.repeat(records, depth), partners, rank, rank <= cut

    @cached_property
    def _space(self) -> _Space:
        return _filled_out(_plain_space(self, self.meanings), self.neighbours, self.borrowed)


def relate(corpus: Corpus, vectors: NDArray, executor: Executor = LOCAL) -> dict[str, Any]:
    """The arrays that make a RelatedCorpus of a corpus."""
    plain, encoded = _plain_space(corpus, _centred(vectors)), np.flatnonzero(vectors.any(axis=1))
    neighbours = np.zeros((len(corpus), min(_NEIGHBOURS, len(encoded) - 1)), np.int32)
    borrowed = np.zeros(neighbours.shape, np.float32)

    def find_neighbours(rows: NDArray, block: NDArray) -> None:
        nearest = _top(block, neighbours.shape[1])
        neighbours[rows] = encoded[nearest]
        borrowed[rows] = _BORROWED * np.take_along_axis(block, nearest, 1).clip(0)

    plain.map_rows(find_neighbours, encoded, encoded, executor)
    space, (left, right) = _filled_out(plain, neighbours, borrowed), _ends(corpus)
    discounts = np.zeros(len(corpus), np.float32)

    def discount(rows: NDArray, block: NDArray) -> None:
        rivals = logsumexp(block.clip(-1) / _TEMPERATURE, axis=1)
        discounts[rows] = _RIVALRY * _TEMPERATURE * rivals

    for ends in [(left, right), (right, left)][: 2 - corpus.single]:
        space.map_rows(discount, *ends, executor)

    def discounted(rows: NDArray, block: NDArray) -> NDArray:
        return (block - discounts[rows, None] - discounts[right])[np.isfinite(block)]

    drawn = left[:: len(left) * len(right) // _CELLS + 1]
    sample = np.concatenate(space.map_rows(discounted, drawn, right, executor))
    sample = sample if len(sample) else np.zeros(1)
    # Even odds stand where about one partner is expected for each record of the larger side.
    related_share = min(1 / min(len(left), len(right)), 0.25)
    spread = max(float(sample.std()), 0.01)
    return {
        "vectors": vectors,
        "neighbours": neighbours,
        "borrowed": borrowed,
        "discounts": discounts,
        "scale": np.array([sample.mean() - spread * ndtri(related_share), spread]),
    }


def _logit(standing: NDArray) -> NDArray:
    # Flattened, or the scores of the best pairs would all round to 1.
    return 2.5 * np.arcsinh(standing)


def _ends(corpus: Corpus) -> tuple[NDArray, NDArray]:
    records = np.arange(len(corpus), dtype=np.int32)
    return records[: corpus.left_count], records[corpus.right_start :]


def _centred(vectors: NDArray) -> NDArray[np.float32]:
    """Less what all of the task's records have in common."""
    encoded = vectors.any(axis=1, keepdims=True)
    common = vectors.sum(axis=0) / np.float32(encoded.sum() + _IMAGINED_RECORDS)
    return unit(vectors - common * encoded)


def _plain_space(corpus: Corpus, meanings: NDArray) -> _Space:
    return _Space(term_vectors(corpus) * _TERM_SHARE**0.5, meanings * (1 - _TERM_SHARE) ** 0.5)


def _filled_out(space: _Space, neighbours: NDArray, borrowed: NDArray) -> _Space:
    count, width = neighbours.shape
    places = np.repeat(np.arange(count), width), neighbours.ravel()
    mixing = sparse.csr_array((borrowed.ravel(), places), (count, count))
    mixing += sparse.eye_array(count, dtype=np.float32)
    terms, meanings = mixing @ space.terms, mixing @ space.meanings
    lengths = np.sqrt((terms * terms).sum(axis=1) + (meanings**2).sum(axis=1)).clip(1e-6)
    return _Space(sparse.diags_array(1 / lengths).tocsr() @ terms, meanings / lengths[:, None])


def _top(block: NDArray, count: int) -> NDArray[np.intp]:
    """The columns of each row's largest values, best first."""
    best = np.argpartition(-block, max(count - 1, 0), axis=1)[:, :count]
    order = np.lexsort((best, -np.take_along_axis(block, best, 1)))
    return np.take_along_axis(best, order, 1)

"""How related any two records are before a label is seen, by meaning and by rare terms.

Each record borrows from its nearest neighbours, which fills out a short text. A record that is
close to everything then pays for it, so that it does not head every list.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri

from machop_pipeline.blocking.dense_search import CELLS_A_SHARD, Block, exactly, search
from machop_pipeline.blocking.similarity import term_vectors
from machop_pipeline.blocking.spaces import Space, discounts_for, top
from machop_pipeline.blocking.top_k import LOOKAHEAD, better_findings
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.processing.embeddings import unit
from machop_pipeline.runtime import limits
from machop_pipeline.runtime.executor import LOCAL, Executor
from machop_pipeline.runtime.records import Sides, pair_rows, pair_table

START = "related_start"
_NEIGHBOURS, _BORROWED = 5, 0.24
_IMAGINED_RECORDS = 20  # so that a tiny task does not take its own subject for the average
_PARTNERS_OF_LARGER_SIDE = 10
_MOST_PAST_CUT, _LEAST_RANKS_PAST_CUT = 2_000_000, 10


@dataclass(frozen=True)
class RelatedCorpus(Corpus):
    """A corpus with each record's sentence vector. Of a shortlisted side it holds only some rows.

    A guest is a record from outside the shortlist, taken in because a pair names it. It is
    measured against the members, and changes nothing for them.
    """

    encoder: str
    passages: int
    rows: NDArray[np.int32]  # each record's row in its collection, rising within a side
    is_member: NDArray[np.bool_]
    vectors: NDArray[np.float32]  # zero where a record was not encoded
    neighbours: NDArray[np.int32]  # (records, neighbours)
    borrowed: NDArray[np.float32]  # likewise: the weight of each
    discounts: NDArray[np.float32]
    scale: NDArray[np.float64]  # the similarity at even odds, and its spread

    @cached_property
    def meanings(self) -> NDArray[np.float32]:
        return centred(self.vectors, self.vectors[self.is_member])

    @property
    def held_rows(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        return self.rows[: self.left_count], self.rows[self.right_start :]

    def records_of(self, pairs: pa.Table) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        ends = []
        for held, rows in zip(self.held_rows, pair_rows(pairs), strict=True):
            ends.append(np.searchsorted(held, rows).astype(np.int32))
            if (held.take(ends[-1], mode="clip") != rows).any():
                raise LookupError("A record is outside the shortlist. Call `covering` first.")
        return ends[0], ends[1] + np.int32(self.right_start)

    def save(self, folder: Path) -> None:
        Corpus.save(replace(self), folder)  # a copy, without what is cached

    def holds(self, pairs: pa.Table) -> NDArray[np.bool_]:
        left, right = map(np.isin, pair_rows(pairs), self.held_rows)
        return left & right

    def held(self, sides: Sides) -> Sides:
        """The records of these collections that the corpus holds."""
        return only_rows(sides, self.held_rows)

    def in_collections(self, pairs: pa.Table) -> pa.Table:
        """Pairs of the `held` records, as rows of the whole collections."""
        left, right = (h[rows] for h, rows in zip(self.held_rows, pair_rows(pairs), strict=True))
        return pair_table(left, right, **{name: pairs[name] for name in pairs.column_names[2:]})

    def further_features(self, pairs: pa.Table, executor: Executor) -> dict[str, NDArray]:
        (a, b), space, vectors = self.records_of(pairs), self.space, self.vectors

        def shard(start: int, stop: int) -> NDArray:
            one, other = a[start:stop], b[start:stop]
            cosine = np.einsum("ij,ij->i", vectors[one], vectors[other])
            return np.stack([space.paired(one, other), cosine])

        shards = executor.map_shards(shard, len(a), size=4096, title="Comparing")
        (similarity, cosine), (even, spread) = np.hstack(shards), self.scale
        standing = (similarity - self.discounts[a] - self.discounts[b] - even) / spread
        return {
            START: _logit(standing),
            "encoder_cosine": np.where(cosine == 0, np.nan, cosine),
            "neighbourhood_cosine": similarity,
        }

    def parts_of_start(self, pairs: pa.Table, rest: str) -> dict[str, NDArray]:
        """The starting logit of a few pairs, split by its causes against an average pair."""
        (a, b), (left, right) = self.records_of(pairs), _ends(self)
        terms, meanings = self.space.terms, self.space.meanings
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
        """left, right, rank, in_cut, as rows of the `held` records.

        Ranks are among the partners of the smaller side's record.
        """
        smaller, larger = sorted(_ends(self), key=len)
        small = takes_all_pairs([len(smaller), len(larger)], self.single, k, all_pairs)
        cut = len(larger) if small else k
        past_cut = max(_MOST_PAST_CUT // len(smaller), _LEAST_RANKS_PAST_CUT)
        found = [self._ranked(smaller, larger, cut, min(cut * LOOKAHEAD, cut + past_cut), executor)]
        if not (small or self.single):
            few = min(k, _PARTNERS_OF_LARGER_SIDE)
            encoded = larger[self.vectors[larger].any(axis=1)]
            found.append(self._ranked(encoded, smaller, few, few, executor))
        one, other, rank, in_cut = map(np.concatenate, zip(*found, strict=True))
        left, right = np.minimum(one, other), np.maximum(one, other) - self.right_start
        return better_findings(left, right, rank, -rank, in_cut).drop_columns("similarity")

    def _ranked(
        self, records: NDArray, others: NDArray, cut: int, depth: int, executor: Executor
    ) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        depth, discounts = min(depth, len(others) - self.single), self.discounts

        def best(block: Block) -> NDArray:
            return block.columns[top(block.similarity - discounts[block.columns], depth)]

        partners = search(self.space, records, others, best, executor, depth).ravel()
        rank = np.tile(np.arange(1, depth + 1, dtype=np.int32), len(records))
        return np.repeat(records, depth), partners, rank, rank <= cut

    @cached_property
    def _plain_space(self) -> Space:
        return Space.blend(term_vectors(self), self.meanings)

    @cached_property
    def space(self) -> Space:
        return filled_out(self._plain_space, self.neighbours, self.borrowed)


def takes_all_pairs(sizes: list[int], single: bool, k: int, all_pairs: int) -> bool:
    """Whether every pair is a candidate, and not the k best. Refuses too many of either."""
    few, many = min(sizes), max(sizes)
    small = few * many <= all_pairs * (1 + single)
    each = many // (1 + single) if small else min(k, many)
    limits.check_candidates(few, each, "related.all_pairs" if small else "blocking.k")
    return small


def relate(
    corpus: Corpus,
    rows: NDArray,
    vectors: NDArray,
    encoder: str,
    passages: int,
    executor: Executor = LOCAL,
) -> RelatedCorpus:
    count = len(corpus)
    shape = count, min(_NEIGHBOURS, int(vectors.any(axis=1).sum()) - 1)
    related = RelatedCorpus(
        **_fields(corpus),
        encoder=encoder,
        passages=passages,
        rows=rows.astype(np.int32),
        is_member=np.ones(count, bool),
        vectors=vectors,
        neighbours=np.zeros(shape, np.int32),
        borrowed=np.zeros(shape, np.float32),
        discounts=np.zeros(count, np.float32),
        scale=np.zeros(2),
    )
    _place(related, related.is_member, executor)
    related.scale[:] = _scale(related, executor)
    return related


def with_guests(
    known: RelatedCorpus,
    corpus: Corpus,
    rows: NDArray,
    is_new: NDArray[np.bool_],
    new_vectors: NDArray,
    executor: Executor = LOCAL,
) -> RelatedCorpus:
    """`corpus` indexes the records of `known`, in their order, and the new ones among them."""

    def widened(values: NDArray, new: Any = 0) -> NDArray:
        wide = np.empty((len(corpus), *values.shape[1:]), values.dtype)
        wide[~is_new], wide[is_new] = values, new
        return wide

    related = RelatedCorpus(
        **_fields(corpus),
        encoder=known.encoder,
        passages=known.passages,
        rows=rows.astype(np.int32),
        is_member=widened(known.is_member, False),
        vectors=widened(known.vectors, new_vectors),
        neighbours=widened(np.flatnonzero(~is_new).astype(np.int32)[known.neighbours]),
        borrowed=widened(known.borrowed),
        discounts=widened(known.discounts),
        scale=known.scale,
    )
    _place(related, is_new, executor)
    return related


def only_rows(sides: Sides, rows: Sequence[NDArray]) -> Sides:
    named = zip((sides.left, sides.right), rows, strict=False)
    return Sides(*(c if len(kept) == len(c) else c.take(kept) for c, kept in named if c))


def centred(vectors: NDArray, among: NDArray) -> NDArray[np.float32]:
    """Less what all of the task's records have in common."""
    common = among.sum(axis=0) / np.float32(among.any(axis=1).sum() + _IMAGINED_RECORDS)
    return unit(vectors - common * vectors.any(axis=1, keepdims=True))


def nearest_neighbours(
    space: Space, records: NDArray, others: NDArray, executor: Executor
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Whom each record borrows from, and how much."""
    count = min(_NEIGHBOURS, len(others) - 1)

    def nearest(block: Block) -> NDArray:
        best = top(block.similarity, count)
        return np.stack([block.columns[best], np.take_along_axis(block.similarity, best, 1)], 1)

    neighbours, similarity = search(space, records, others, nearest, executor).swapaxes(0, 1)
    return neighbours.astype(np.int32), _BORROWED * similarity.clip(0).astype(np.float32)


def filled_out(space: Space, neighbours: NDArray, borrowed: NDArray) -> Space:
    count, width = neighbours.shape
    places = np.repeat(np.arange(count), width), neighbours.ravel()
    mixing = sparse.csr_array((borrowed.ravel(), places), (count, count))
    return space.mixed(mixing + sparse.eye_array(count, dtype=np.float32))


def _place(related: RelatedCorpus, is_new: NDArray[np.bool_], executor: Executor) -> None:
    """Fills in the neighbours and then the discounts of new records, among the members."""
    is_encoded = related.vectors.any(axis=1)
    new, members = (np.flatnonzero(is_encoded & among) for among in (is_new, related.is_member))
    found = nearest_neighbours(related._plain_space, new, members, executor)
    related.neighbours[new], related.borrowed[new] = found

    def discount(block: Block) -> NDArray:
        return discounts_for(block.similarity, block.stands_for)

    new = np.flatnonzero(is_new)
    new_ends = np.split(new, [np.searchsorted(new, related.right_start)])
    for records, others in zip(new_ends, _ends(related)[::-1], strict=True):
        if len(records):
            related.discounts[records] = search(related.space, records, others, discount, executor)


def _scale(related: RelatedCorpus, executor: Executor) -> tuple[float, float]:
    (left, right), discounts = _ends(related), related.discounts
    # At least a few dozen rows, each against an even sample of the other side.
    columns = right[:: len(right) * min(len(left), 40) // CELLS_A_SHARD + 1]
    rows = left[:: len(left) * len(columns) // CELLS_A_SHARD + 1]
    similarity = exactly(related.space, rows, columns, lambda block: block.similarity, executor)
    sample = (similarity - discounts[rows, None] - discounts[columns])[np.isfinite(similarity)]
    sample = sample if len(sample) else np.zeros(1)
    # Even odds stand where about one partner is expected for each record of the larger side.
    related_share = min(1 / min(len(left), len(right)), 0.25)
    spread = max(float(sample.std()), 0.01)
    return sample.mean() - spread * ndtri(related_share), spread


def _logit(standing: NDArray) -> NDArray:
    # Flattened, or the scores of the best pairs would all round to 1.
    return 2.5 * np.arcsinh(standing)


def _ends(corpus: RelatedCorpus) -> tuple[NDArray, NDArray]:
    """The members of each side."""
    records = np.flatnonzero(corpus.is_member).astype(np.int32)
    return records[records < corpus.left_count], records[records >= corpus.right_start]


def _fields(corpus: Corpus) -> dict[str, Any]:
    return {field.name: getattr(corpus, field.name) for field in fields(corpus)}

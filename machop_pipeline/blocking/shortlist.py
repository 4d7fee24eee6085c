"""Picks the records of a large collection that are worth encoding, by skimming all of them.

A skim imitates the full score at a small part of its cost: a text's meaning is taken to be the
mean of its words' own vectors. It works shard by shard, and keeps only each shard's best.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from machop_pipeline.blocking.affinity import filled_out, nearest_neighbours
from machop_pipeline.blocking.dense_search import CELLS_A_SHARD
from machop_pipeline.blocking.spaces import Space, Targets, discounts_for, top, unit_rows
from machop_pipeline.processing.embeddings import TITLE_SHARE, title_column, unit
from machop_pipeline.processing.shingles import texts_a_shard, word_sets
from machop_pipeline.runtime.encoders import SentenceEncoder
from machop_pipeline.runtime.executor import Executor
from machop_pipeline.runtime.records import Collection

_SAMPLED_SHARDS = 3
_ENCODED_WORDS = 8000
_DEPTH = 4  # times an equal share of the shortlist, since many want the same records


def shortlist(
    many: Collection, few: Collection, size: int, encoder: SentenceEncoder, executor: Executor
) -> NDArray[np.int64]:
    """The `size` rows of `many` that rank highest for some record of `few`, in rising order."""
    best, own_best = skim(many, few, _DEPTH * size // len(few) + 1, encoder, executor)
    return in_turns(best, own_best, size)


def in_turns(best: NDArray, own_best: NDArray, size: int) -> NDArray[np.int64]:
    """Every first choice, then every second, and so on."""
    ranks = np.full(len(own_best), best.shape[1])
    np.minimum.at(ranks, best, np.indices(best.shape)[1])
    return np.sort(np.lexsort((-own_best, ranks))[:size])


def skim(
    many: Collection, few: Collection, depth: int, encoder: SentenceEncoder, executor: Executor
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The best `depth` rows of `many` for each of `few`, and each row's highest score."""
    size, title = texts_a_shard(many.attributes.nbytes, len(many)), title_column(many)
    sample = many.take(np.arange(0, len(many), len(many) // (_SAMPLED_SHARDS * size) + 1))
    reader = _Reader.fitted(sample.attributes, few.attributes, encoder)
    targets = Targets(reader.space(few.attributes, title_column(few)))

    def shard(start: int, stop: int) -> tuple[NDArray, NDArray, NDArray]:
        similarity = targets.similarity_of(reader.space(many.attributes[start:stop], title))
        scores = (similarity - discounts_for(similarity)[:, None]).T.copy()
        best = top(scores, min(depth, stop - start))
        return (best + start).astype(np.int32), np.take_along_axis(scores, best, 1), scores.max(0)

    size = min(size, 2 * CELLS_A_SHARD // len(few) + 1)
    shards = executor.map_shards(shard, len(many), size=size, title="Shortlisting", local=True)
    rows, scores, own_best = map(np.hstack, zip(*shards, strict=True))
    return np.take_along_axis(rows, top(scores, min(depth, len(many))), 1), own_best


def _words_of(table: pa.Table) -> tuple[sparse.csr_array, pa.Array]:
    return word_sets(pc.binary_join_element_wise(*table.columns, " ", null_handling="replace"))


@dataclass(frozen=True)
class _Reader:
    words: pa.Array
    rarity: NDArray[np.float32]
    meanings: NDArray[np.float32]

    @classmethod
    def fitted(cls, sample: pa.Table, few: pa.Table, encoder: SentenceEncoder) -> _Reader:
        found = [_words_of(table) for table in (sample, few)]
        joined = pa.concat_arrays([words for _, words in found]).dictionary_encode()
        counts = np.concatenate([held.sum(axis=0) for held, _ in found])
        holders = np.bincount(joined.indices, counts)
        order = np.argsort(-holders, kind="stable")
        words, total = joined.dictionary.take(order), len(sample) + len(few) + 20
        rarity = np.log(total / holders[order].clip(2)).astype(np.float32)
        return cls(words, rarity, encoder.encode(words[:_ENCODED_WORDS].to_pylist()))

    def bags(self, table: pa.Table) -> sparse.csr_array:
        held, words = _words_of(table)
        places = pc.index_in(words, self.words).fill_null(-1).to_numpy()
        known = np.flatnonzero(places >= 0)
        shape = len(words), len(self.words)
        return held @ sparse.csr_array((self.rarity[places[known]], (known, places[known])), shape)

    def space(self, table: pa.Table, title: str | None) -> Space:
        bags = unit_rows(self.bags(table))
        return Space.blend(bags, unit(bags[:, : len(self.meanings)] @ self.meanings))

"""Picks the records of a large collection that are worth encoding, by skimming all of them.

A skim imitates the full score at a small part of its cost. From the small collection and a sample
of the large one, a ridge regression learns to guess the encoder's vector from a record's terms.
The records are then read shard by shard, and only each shard's best are kept.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from machop_pipeline.blocking.affinity import centred
from machop_pipeline.blocking.dense_search import CELLS_A_SHARD
from machop_pipeline.blocking.spaces import Space, Targets, discounts_for, top, unit_rows
from machop_pipeline.processing import tokens
from machop_pipeline.processing.bags import rarity_of
from machop_pipeline.processing.embeddings import title_column, unit
from machop_pipeline.processing.shingles import texts_a_shard, word_sets
from machop_pipeline.runtime.blas import one_blas_thread
from machop_pipeline.runtime.executor import Executor
from machop_pipeline.runtime.records import Collection, evenly_spaced

Embed = Callable[[Collection, NDArray], NDArray[np.float32]]  # the vectors of some rows
_Terms = tuple[sparse.csr_array, pa.Array]  # which of the terms each record holds, and the terms

_COUNTED_SHARDS = 3
_EXAMPLES_OF_MANY, _EXAMPLES_OF_FEW = 600, 1500
_RIDGE = 0.2
_DEPTH = 4  # times an equal share of the shortlist, since many want the same records


def shortlist(
    many: Collection, few: Collection, size: int, embed: Embed, executor: Executor
) -> NDArray[np.int64]:
    """The `size` rows of `many` that rank highest for some record of `few`, in rising order."""
    best, own_best = skim(many, few, _DEPTH * size // len(few) + 1, embed, executor)
    return in_turns(best, own_best, size)


def in_turns(best: NDArray, own_best: NDArray, size: int) -> NDArray[np.int64]:
    """Every first choice, then every second, and so on."""
    ranks = np.full(len(own_best), best.shape[1])
    np.minimum.at(ranks, best, np.indices(best.shape)[1])
    return np.sort(np.lexsort((-own_best, ranks))[:size])


def skim(
    many: Collection, few: Collection, depth: int, embed: Embed, executor: Executor
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The best `depth` rows of `many` for each of `few`, and each row's highest score."""
    size, title = texts_a_shard(many.attributes.nbytes, len(many)), title_column(many)
    counted = many.attributes.take(evenly_spaced(len(many), _COUNTED_SHARDS * size))
    found = _terms_in(counted, title), _terms_in(few.attributes, title_column(few))
    vocabularies = [_Vocabulary.of(*kind) for kind in zip(*found, strict=True)]

    def weighted(terms: list[_Terms]) -> sparse.csr_array:
        kinds = [v.weighted(*kind) for v, kind in zip(vocabularies, terms, strict=True)]
        return unit_rows(sparse.hstack(kinds, format="csr"))

    examples = evenly_spaced(len(many), _EXAMPLES_OF_MANY)
    example_terms = weighted(_terms_in(many.attributes.take(examples), title))
    vectors = embed(many, examples)
    sought = Space(weighted(found[1]), centred(embed(few, np.arange(len(few))), vectors))
    further = sought[evenly_spaced(len(few), _EXAMPLES_OF_FEW)]
    meanings = _meanings_of_terms(
        sparse.vstack([example_terms, further.terms], format="csr"),
        np.vstack([centred(vectors, vectors), further.meanings]),
    )
    targets = Targets(Space.blend(sought.terms, sought.meanings))

    def shard(start: int, stop: int) -> tuple[NDArray, NDArray, NDArray]:
        terms = weighted(_terms_in(many.attributes[start:stop], title))
        similarity = targets.similarity_of(Space.blend(terms, unit(terms @ meanings)))
        scores = (similarity - discounts_for(similarity)[:, None]).T.copy()
        best = top(scores, min(depth, stop - start))
        return (best + start).astype(np.int32), np.take_along_axis(scores, best, 1), scores.max(0)

    size = min(size, 2 * CELLS_A_SHARD // len(few) + 1)
    shards = executor.map_shards(shard, len(many), size=size, title="Shortlisting", local=True)
    rows, scores, own_best = map(np.hstack, zip(*shards, strict=True))
    return np.take_along_axis(rows, top(scores, min(depth, len(many))), 1), own_best


def _terms_in(table: pa.Table, title: str | None) -> list[_Terms]:
    """The words of each whole record, and the trigrams of its title."""
    whole = pc.binary_join_element_wise(*table.columns, " ", null_handling="replace")
    titles = table[title].combine_chunks() if title else pa.nulls(len(table), pa.string())
    grams, letters = tokens.trigrams(tokens.squash(tokens.fold(titles.fill_null(""))))
    return [word_sets(whole), (grams, pa.array(letters))]


@one_blas_thread()
def _meanings_of_terms(terms: sparse.csr_array, meanings: NDArray) -> NDArray[np.float32]:
    """Ridge regression, solved by record, since there are far fewer records than terms."""
    likeness = (terms @ terms.T).toarray() + _RIDGE * np.eye(len(meanings))
    return terms.T @ np.linalg.solve(likeness, meanings).astype(np.float32)


@dataclass(frozen=True)
class _Vocabulary:
    terms: pa.Array
    rarity: NDArray[np.float32]

    @classmethod
    def of(cls, *samples: _Terms) -> _Vocabulary:
        joined = pa.concat_arrays([terms for _, terms in samples]).dictionary_encode()
        counts = np.concatenate([held.sum(axis=0) for held, _ in samples])
        holders = np.bincount(joined.indices.to_numpy(), counts)
        return cls(joined.dictionary, rarity_of(holders, sum(held.shape[0] for held, _ in samples)))

    def weighted(self, held: sparse.csr_array, terms: pa.Array) -> sparse.csr_array:
        """Unit vectors. A term that is not in the vocabulary is passed over."""
        places = pc.index_in(terms, self.terms).fill_null(-1).to_numpy()
        known = np.flatnonzero(places >= 0)
        entries = self.rarity[places[known]], (known, places[known])
        return unit_rows(held @ sparse.csr_array(entries, (len(terms), len(self.terms))))

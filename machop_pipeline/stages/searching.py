"""Finds a new record's candidates in collections that are indexed once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from machop_pipeline.blocking.affinity import START, RelatedCorpus
from machop_pipeline.blocking.search_index import SearchIndex
from machop_pipeline.blocking.search_keys import KeyMaker
from machop_pipeline.blocking.top_k import thorough_search
from machop_pipeline.processing.corpus import Corpus, index_text
from machop_pipeline.processing.rarities import Rarities
from machop_pipeline.runtime.records import Collection, Sides, pair_table
from machop_pipeline.runtime.settings import TaskSettings
from machop_pipeline.stages.preparing import Workplace, covering, index_related


@dataclass(frozen=True)
class Found:
    """All that a matcher needs to score the record against its candidates."""

    sides: Sides
    corpus: Corpus
    pairs: pa.Table
    ids: pa.Array  # of the candidate in each pair


class Searcher(Protocol):
    def find(self, record: Collection, on_right: bool) -> Found:
        """`record` is processed. In one collection it is always on the right, as the last row."""


def searcher(sides: Sides, task: TaskSettings, place: Workplace) -> Searcher:
    return _Related(sides, task, place) if task.relation == "related" else _Same(sides, task)


class _Same:
    """Works on the record and its neighbours alone, with the rarities of the whole."""

    def __init__(self, sides: Sides, task: TaskSettings) -> None:
        corpus = index_text(sides, keep_constants=task.keep_constants)
        self._sides, self._k, self._size = sides, task.blocking.k, len(corpus)
        self._layout, self._rarities = corpus.layout, Rarities(corpus)
        everyone = np.arange(len(corpus), dtype=np.int32)
        searched = np.split(everyone, [] if sides.single else [corpus.left_count])
        self._indexes = [SearchIndex.build(KeyMaker(corpus, len(rows)), rows) for rows in searched]

    def find(self, record: Collection, on_right: bool) -> Found:
        searched = self._sides.left if on_right else self._sides.partner
        alone = self._corpus(self._beside(record, searched.take([]), on_right))
        keys = KeyMaker(alone, len(searched), self._size).keys(np.zeros(1, np.int32))
        index, nobody = self._indexes[not on_right], np.full(1, -1, np.int32)
        [met] = index.search(keys, nobody, *thorough_search(self._k))
        neighbours = searched.take(met[met >= 0] - (0 if on_right else len(self._sides.left)))
        sides = self._beside(record, neighbours, on_right)
        pairs = _pairs(sides, np.arange(len(neighbours)), on_right)
        return Found(sides, self._corpus(sides), pairs, neighbours.ids)

    def _beside(self, record: Collection, others: Collection, on_right: bool) -> Sides:
        if self._sides.single:
            return Sides(others.with_records(record))
        return Sides(others, record) if on_right else Sides(record, others)

    def _corpus(self, sides: Sides) -> Corpus:
        return self._rarities.lend(index_text(sides, layout=self._layout))


class _Related:
    """Takes the record in as a guest, which only it has to be encoded for."""

    def __init__(self, sides: Sides, task: TaskSettings, place: Workplace) -> None:
        self._sides, self._task, self._place = sides, task, place
        self._corpus = index_related(sides, task, place)

    def find(self, record: Collection, on_right: bool) -> Found:
        left, right = self._sides.left, self._sides.right
        if right is None:
            sides = Sides(left.with_records(record))
        elif on_right:
            sides = Sides(left, right.with_records(record))
        else:
            sides = Sides(left.with_records(record), right)
        rows = self._corpus.held_rows[not on_right]
        pairs = _pairs(sides, rows, on_right)
        if right is None:
            corpus: Corpus = index_related(sides, self._task, self._place)
        else:
            corpus = covering(self._corpus, sides, pairs, self._place)
        assert isinstance(corpus, RelatedCorpus)
        start = corpus.further_features(pairs, self._place.executor)[START]
        best = np.sort(np.argsort(-start, kind="stable")[: self._task.blocking.k])
        searched = left if on_right else self._sides.partner
        return Found(sides, corpus, pairs.take(best), searched.ids.take(rows[best]))


def _pairs(sides: Sides, rows: NDArray, on_right: bool) -> pa.Table:
    """The last record of its side, with each of these rows of the other."""
    own = np.full(len(rows), len(sides.partner if on_right else sides.left) - 1)
    return pair_table(rows, own) if on_right else pair_table(own, rows)

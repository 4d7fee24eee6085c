"""Keeps large search indexes between runs. Only the records that one lacks are indexed again."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from machop_pipeline.blocking.search_index import SearchIndex
from machop_pipeline.blocking.search_keys import KeyMaker, Keys
from machop_pipeline.processing.identity import Hashes, places_of
from machop_pipeline.runtime.executor import Executor

_PARTS = ("entries", "directory", "rows", "keys")


@dataclass(frozen=True)
class GrownIndex:
    kept: SearchIndex
    today: NDArray[np.int32]  # for each of its record numbers, and for -1
    then: NDArray[np.int32]  # the other way round
    added: SearchIndex

    def search(
        self, sought: list[Keys], own: NDArray[np.int32], budget: int, count: int
    ) -> NDArray[np.int32]:
        """Up to `count` records from each index."""
        then = self.then[own]
        kept = self.today[self.kept.search(sought, then, budget, count)]
        own = np.where(then < 0, own, np.int32(-1))
        return np.hstack([kept, self.added.search(sought, own, budget, count)])


@dataclass(frozen=True)
class KeptIndexes:
    folder: Path
    keys: list[Hashes]  # of each side's records

    def index_of(
        self, maker: KeyMaker, rows: NDArray[np.int32], executor: Executor
    ) -> SearchIndex | GrownIndex:
        if not (maker.is_selective and len(rows)):
            return SearchIndex.build(maker, rows, executor)
        side = self.folder / ("left" if rows[0] < len(self.keys[0]) else "right")
        files, keys = [side / f"{part}.npy" for part in _PARTS], np.concatenate(self.keys)
        if not side.exists():
            index = SearchIndex.build(maker, rows, executor)
            side.mkdir(parents=True)
            parts: list[NDArray] = [index.entries, index.directory, rows, keys[rows]]
            for file, part in zip(files, parts, strict=True):
                np.save(file, part)
            return index
        entries, directory, held, held_keys = (np.asarray(np.load(file, "c")) for file in files)
        kept = SearchIndex(entries, directory, int(held.max()) + 1)
        places = places_of(keys[rows], held_keys)
        stay, were = rows[places >= 0], held[places[places >= 0]]
        today, then = (np.full(size + 1, -1, np.int32) for size in (kept.records, len(keys)))
        today[were], then[stay] = stay, were
        return GrownIndex(kept, today, then, SearchIndex.build(maker, rows[places < 0], executor))

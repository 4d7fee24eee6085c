"""The keys under which a record is filed and sought. They are hashes, the same in any corpus.

In a small collection every trigram and word is a key. In a large one nearly all of those are
too common to single out a record, so only the rare ones stay, and the common words and values are
taken two at a time: a surname with a birth date, a brand with a size.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from machop_pipeline.blocking.similarity import VIEWS
from machop_pipeline.processing.bags import Bags, rarity_of, scramble, text_keys
from machop_pipeline.processing.corpus import Corpus
from machop_pipeline.runtime.compiled import compiled

LARGE = 30_000  # records on the searched side
_RARE_HOLDERS = 30  # a term with more is no key by itself
_COMMON_HOLDERS = 8  # one with more is combined with others
_COMBINED = 7  # the rarest of a record's common words and values
_VALUE_WEIGHT, _PAIR_WEIGHT = 0.45, 0.25


class Keys(NamedTuple):
    """Row by row. Two records are as alike as the products of their shared keys' weights."""

    offsets: NDArray[np.int64]
    keys: NDArray[np.uint64]
    weights: NDArray[np.float32]


class KeyMaker:
    def __init__(self, corpus: Corpus, searched: int, population: int | None = None) -> None:
        """`searched` records are in the index, and rarity was measured over `population`."""
        self.is_selective = searched > LARGE
        population = population or len(corpus)
        self._single = rarity_of(_RARE_HOLDERS, population) * np.float32(self.is_selective)
        self._combined = rarity_of(_COMMON_HOLDERS, population)
        names = {"core_grams": corpus.gram_letters, "title_grams": ~corpus.gram_letters}
        names["words"] = corpus.word_hashes.astype(np.int64) << 32
        self._views = [(getattr(corpus, n), _scrambled(names[n].astype(np.int64))) for n in VIEWS]
        if self.is_selective:
            self._cells = corpus.cells, corpus.cell_rarity, text_keys(corpus.value_texts)
            self._words = corpus.core_words, text_keys(corpus.word_texts)

    def keys(self, rows: NDArray[np.int32]) -> list[Keys]:
        views = zip(self._views, VIEWS.values(), strict=True)
        found = [Keys(*_rare_terms(*view, rows, self._single, weight)) for view, weight in views]
        if self.is_selective:
            limits = self._single, self._combined
            found.append(Keys(*_combinations(*self._cells, *self._words, rows, *limits)))
        return found


@compiled
def _scrambled(numbers: NDArray[np.int64]) -> NDArray[np.uint64]:
    keys = np.empty(len(numbers), np.uint64)
    for place in range(len(keys)):
        keys[place] = scramble(uint64(numbers[place]))
    return keys


@compiled
def _rare_terms(bags: Bags, term_keys: NDArray, rows: NDArray, least: float, share: float) -> tuple:
    starts, terms, rarity = bags
    room = 1
    for row in rows:
        room += starts[row + 1] - starts[row]
    offsets, kept = np.zeros(len(rows) + 1, np.int64), np.empty(room, np.int32)
    keys, weights = np.empty(room, np.uint64), np.empty(room, np.float32)
    count = 0
    for number, row in enumerate(rows):
        squares = 1e-20
        for place in range(uint64(starts[row]), uint64(starts[row + 1])):
            weight = rarity[uint64(terms[place])]
            kept[uint64(count)] = terms[place]
            count += weight >= least
            squares += weight * weight
        for place in range(offsets[number], count):
            keys[place] = term_keys[kept[place]]
            weights[place] = share * rarity[kept[place]] / np.sqrt(squares)
        offsets[number + 1] = count
    return offsets, keys[:count], weights[:count]


@compiled
def _combinations(
    cells: NDArray,
    cell_rarity: NDArray,
    value_keys: NDArray,
    words: Bags,
    word_keys: NDArray,
    rows: NDArray,
    least_single: float,
    most_combined: float,
) -> tuple:
    """A record's rare values, and every two of its rarest common values and words."""
    starts, terms, word_rarity = words
    room = len(rows) * (cells.shape[1] + _COMBINED * (_COMBINED + 1) // 2)
    offsets, keys = np.zeros(len(rows) + 1, np.int64), np.empty(room, np.uint64)
    weights = np.full(room, _PAIR_WEIGHT, np.float32)
    units, rarities = np.zeros(_COMBINED + 1, np.uint64), np.zeros(_COMBINED + 1, np.float32)
    count = 0
    for number, row in enumerate(rows):
        held = 0
        for place in range(cells.shape[1] + starts[row + 1] - starts[row]):
            if place >= cells.shape[1]:
                word = terms[starts[row] + place - cells.shape[1]]
                key, rarity = word_keys[word], word_rarity[word]
            elif cells[row, place] >= 0:
                key, rarity = value_keys[cells[row, place]], cell_rarity[row, place]
            else:
                continue
            if rarity >= least_single and place < cells.shape[1]:
                keys[count], weights[count] = key, _VALUE_WEIGHT * rarity**3
                count += 1
            is_new = rarity < most_combined
            for other in range(held):
                is_new &= units[other] != key
            if is_new:
                spot, held = held, min(held + 1, _COMBINED)
                while spot > 0 and rarities[spot - 1] < rarity:
                    units[spot], rarities[spot] = units[spot - 1], rarities[spot - 1]
                    spot -= 1
                units[spot], rarities[spot] = key, rarity
        for one in range(held):
            keys[count] = units[one]
            count += one < 2
            for other in range(one):
                keys[count] = scramble(units[one] + units[other])
                count += 1
        offsets[number + 1] = count
    return offsets, keys[:count], weights[:count]
